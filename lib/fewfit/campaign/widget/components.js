// Views of the controls in components.py. User text is only assigned to `textContent` or `value`.

const CHUNK_BYTES = 4 * 2 ** 20;
let latestLink; // among several views of one Download, only this one starts the download

// Only the first click of a double click acts. The second would repeat the action, or hit the next row's button.
const SINGLE_CLICK_BUTTONS = ".fewfit-labeller button:not(.fewfit-repeatable)";
const ignoreRepeatedClick = (event) => event.detail > 1 && event.target.closest(SINGLE_CLICK_BUTTONS) && event.stopPropagation();
document.addEventListener("click", ignoreRepeatedClick, { capture: true });

function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function renderCheckboxList({ model, el }) {
  const root = appendElement(el, "div", { className: "fewfit-checkboxes" });
  const updateChecked = () => {
    const checked = new Set(model.get("value"));
    for (const input of root.querySelectorAll("input")) input.checked = checked.has(input.value);
  };
  const drawOptions = () => {
    root.replaceChildren();
    for (const name of model.get("options")) {
      const label = appendElement(root, "label");
      appendElement(label, "input", { type: "checkbox", value: name });
      label.append(name);
    }
    updateChecked();
  };
  root.onchange = () => {
    model.set("value", Array.from(root.querySelectorAll(":checked"), (input) => input.value));
    model.save_changes();
  };
  model.on("change:options", drawOptions);
  model.on("change:value", updateChecked);
  drawOptions();
}

function renderUpload({ model, el }) {
  const label = model.get("label");
  const button = appendElement(el, "button", { className: "jupyter-button fewfit-upload", textContent: label });
  const input = appendElement(el, "input", { type: "file", hidden: true });
  const status = appendElement(el, "span");
  const setStatus = (textContent, className = "") => Object.assign(status, { textContent, className });
  let resolveChunk, currentFile;
  model.on("msg:custom", () => resolveChunk?.());

  async function sendFile(file) {
    const maxBytes = model.get("max_bytes");
    if (file.size > maxBytes) throw Error(`it is larger than the limit of ${maxBytes / 1e9} GB.`);
    for (let start = 0; start === 0 || start < file.size; start += CHUNK_BYTES) {
      setStatus(`Sending: ${Math.round((100 * start) / (file.size || 1))}%`);
      const chunk = await file.slice(start, start + CHUNK_BYTES).arrayBuffer();
      if (file !== currentFile) return; // superseded by a newer upload
      await new Promise((resolve) => {
        resolveChunk = resolve;
        model.send({ name: file.name, size: file.size, start }, undefined, [chunk]);
      });
    }
    setStatus("");
  }

  button.onclick = () => input.click();
  input.onchange = () => {
    const file = (currentFile = input.files[0]);
    input.value = ""; // so that selecting the same file fires another change event
    if (!file) return;
    sendFile(file).catch((error) => setStatus(`${file.name} was not uploaded: ${error.message}`, "fewfit-alert"));
  };
}

function renderDownload({ model, el }) {
  const link = (latestLink = appendElement(el, "a", { className: "fewfit-download" }));
  model.on("msg:custom", ({ name }, [content]) => {
    URL.revokeObjectURL(link.href);
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    Object.assign(link, { href, download: name, textContent: `Download ${name}` });
    if (link === latestLink || !latestLink.isConnected) link.click();
  });
}
