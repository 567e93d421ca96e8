// Renders a recording from widgets/recording.py: a widget's controls and its precomputed views.

function mountPlayer(container, recording) {
  const { labels, pieces } = recording;
  const [selection, toggles] = structuredClone([recording.selected, recording.toggles]);
  const status = appendElement("p", "fewfit-status", container);
  status.setAttribute("role", "status");
  const controls = appendElement("div", "fewfit-controls", container);
  const createControl = (tag, text) => {
    const control = appendElement(tag, "", appendElement("label", "", controls, `${text} `));
    control.setAttribute("aria-label", text);
    return control;
  };
  const dropdowns = selection.map((_, level) => createControl("select", labels[level]));
  const slider = Object.assign(createControl("input", labels.at(-1)), { type: "range" });
  const readout = appendElement("span", "", slider.parentNode);
  const buttons = appendElement("div", "fewfit-controls", container);
  const charts = new Charts(container, recording);
  appendElement("small", "", container, `These views were computed in advance. ${recording.note}`);
  let requestedValue = recording.value; // like `selection`, it persists while the available views lack it

  /** Fill the dropdowns from the top of the tree down, and return the views at its leaf. */
  function updateDropdowns() {
    return dropdowns.reduce((branches, dropdown, level) => {
      const [name, children] = branches.find(([name]) => name === selection[level]) ?? branches[0];
      dropdown.replaceChildren(...branches.map(([option]) => new Option(option, option, false, option === name)));
      return children;
    }, recording.tree);
  }

  function renderView() {
    const views = updateDropdowns();
    Object.assign(slider, { min: views[0].value, max: views.at(-1).value });
    slider.value = requestedValue;
    const view = views[slider.value - slider.min];
    const hidden = toggles.filter((toggle) => !toggle.on).map((toggle) => toggle.strategy);
    const isVisible = ({ strategy, other_strategy }) => !hidden.includes(strategy) && !hidden.includes(other_strategy);
    [status.textContent, readout.textContent] = [view.status, view.value];
    const isEnabled = (name) => toggles.some((toggle) => toggle.on && toggle.label === name.split(" + ")[0]);
    const filterLegend = (plot) => ({ ...plot, params: { ...plot.params, shown: plot.params.shown?.filter(isEnabled) ?? [] } });
    const tiles = view.tiles.filter(([plot]) => isVisible(plot)).map((tile) => tile.map(filterLegend));
    charts.show({ tiles, pieces }, { key: String(hidden), row: isVisible });
  }

  dropdowns.forEach((dropdown, level) => {
    dropdown.onchange = () => {
      selection[level] = dropdown.value;
      renderView();
    };
  });
  slider.oninput = () => {
    requestedValue = slider.value;
    renderView();
  };
  for (const toggle of toggles) {
    const button = appendElement("button", "", buttons, toggle.label);
    button.style.borderBottomColor = toggle.colour;
    button.setAttribute("aria-pressed", toggle.on);
    button.onclick = () => {
      button.setAttribute("aria-pressed", (toggle.on = !toggle.on));
      renderView();
    };
  }
  renderView();
}

addEventListener("DOMContentLoaded", () => {
  for (const container of document.querySelectorAll("[data-recording]")) {
    mountPlayer(container, globalThis.fewfitRecordings[container.dataset.recording]);
  }
});
