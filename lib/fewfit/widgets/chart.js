// The front end of the Chart widget; it is appended to plots/browser/charts.js.

/** Vega arrives as a custom message, not as widget state, so that it is never saved in a notebook. */
function loadVega(model) {
  return new Promise((resolve) => {
    model.on("msg:custom", async ({ script }) => {
      // Import it once per page: two copies of Vega would generate the same clip path ids.
      globalThis.fewfitVegaLoading ??= import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
      await globalThis.fewfitVegaLoading;
      resolve();
    });
    model.send({ type: "load_vega" });
  });
}

function render({ model, el }) {
  const onClick = (datum) => model.send({ type: "click", datum });
  const charts = new Charts(el, { height: model.get("height"), name: model.get("name"), onClick });
  const showView = () => globalThis.fewfitVega && charts.show(model.get("view"));
  model.on("change:view", showView);
  if (globalThis.fewfitVega) {
    showView();
  } else {
    const placeholder = appendElement("p", "", el, "The charts appear as soon as the kernel is free.");
    el.prepend(placeholder);
    loadVega(model).then(() => {
      placeholder.remove();
      showView();
    });
  }
  return () => charts.remove();
}

export default { render };
