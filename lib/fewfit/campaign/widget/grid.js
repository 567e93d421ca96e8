// View of EntryGrid, appended to components.js. Rows are updated in place, so that updates keep the focus.

const ACTIONS = {
  fail: ["Failed", "The experiment gave no result"],
  repeat: ["Again", "Measure this row again, as a replicate"],
  dismiss: ["✕", "Take this row out of the batch"],
};
const UNACKNOWLEDGED_TITLE = "Not saved yet: the kernel has not answered.";
const LOCKED_TITLE = "This result stands in your table. Change it there.";

/** The input for one target. It shows the kernel's text unless it has an unsent or unacknowledged edit. */
class EntryInput {
  constructor(row, target) {
    const cell = appendElement(row.element, "td");
    this.grid = row.grid;
    this.input = appendElement(cell, "input", { type: "text", autocomplete: "off", spellcheck: false });
    this.input.setAttribute("aria-label", `${target} of ${row.label}`);
    const sendAction = (action) => {
      this.isDirty = false;
      this.requestId = row.sendMessage({ action, target, text: this.input.value });
      this.update(this.state);
    };
    this.input.oninput = () => (this.isDirty = true);
    this.input.onblur = () => this.isDirty && sendAction("enter");
    this.input.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Escape") return sendAction("discard");
      if (this.isDirty || (event.key === "Enter" && this.state.error)) sendAction("enter");
      this.grid.moveFocus(this.input, event.key === "ArrowUp" ? -1 : 1, event.key !== "Enter");
    };
  }

  update(state) {
    const { input } = this;
    const isSent = this.grid.pendingRequestIds.includes(this.requestId);
    this.state = state;
    if (!isSent && !this.isDirty && input.value !== state.text) input.value = state.text;
    input.placeholder = state.placeholder;
    input.readOnly = state.locked && !state.error;
    input.title = isSent ? UNACKNOWLEDGED_TITLE : state.locked ? LOCKED_TITLE : "";
    input.dataset.state = isSent ? "sent" : state.error ? "rejected" : state.text && !state.locked ? "saved" : "";
    input.setAttribute("aria-invalid", Boolean(state.error));
  }
}

/** One replicate of an experiment, above a table row for its validation errors. */
class GridRow {
  constructor(grid, { id, replicate, inputs }) {
    this.grid = grid;
    this.label = replicate > 1 ? `${id}, replicate ${replicate}` : id;
    this.sendMessage = (message) => grid.sendMessage({ id, replicate, ...message });
    this.root = document.createElement("tbody");
    this.element = appendElement(this.root, "tr");
    appendElement(appendElement(this.element, "th", { scope: "row" }), "span", { textContent: this.label });
    this.inputs = inputs.map(({ target }) => new EntryInput(this, target));
    const actions = appendElement(this.element, "td", { className: "fewfit-actions" });
    this.buttons = Object.entries(ACTIONS).map(([name, [textContent, title]]) =>
      appendElement(actions, "button", { textContent, title, name, onclick: () => this.sendMessage({ action: name }) }),
    );
    // Failed replaces a typed value: the input keeps the focus, so that no blur saves it first.
    this.buttons[0].onmousedown = (event) => event.preventDefault();
    this.buttons[0].addEventListener("click", () => this.inputs.forEach((input) => (input.isDirty = false)));
    this.cells = [];
    this.errorRow = appendElement(this.root, "tr", { className: "fewfit-error-row" });
    appendElement(appendElement(this.errorRow, "td", { colSpan: 1000 }), "div", { className: "fewfit-alert" });
  }

  update({ inputs, enabled, cells }) {
    inputs.forEach((state, index) => this.inputs[index].update(state));
    for (const button of this.buttons) button.disabled = !enabled[button.name];
    while (this.cells.length > cells.length) this.cells.pop().parentNode.remove();
    cells.forEach((text, index) => {
      this.cells[index] ??= appendElement(appendElement(this.element, "td"), "span");
      if (this.cells[index].textContent !== text) this.cells[index].textContent = text;
    });
    const errors = inputs.map((state) => state.error).filter(Boolean);
    this.errorRow.hidden = !errors.length;
    this.errorRow.querySelector("div").textContent = errors.length ? `Not saved. ${errors.join(" ")}` : "";
  }
}

class Grid {
  constructor(model, el) {
    Object.assign(this, { model, rows: new Map(), pendingRequestIds: [] });
    const root = appendElement(el, "div", { className: "fewfit-grid" });
    root.dataset.lmSuppressShortcuts = true; // disables JupyterLab's keyboard shortcuts inside the grid
    this.table = appendElement(root, "table");
    this.headerRow = appendElement(appendElement(this.table, "thead"), "tr");
    this.moreButton = appendElement(root, "button", { onclick: () => this.sendMessage({ action: "more" }) });
  }

  sendMessage(message) {
    const requestId = String(Math.random());
    this.pendingRequestIds.push(requestId);
    try {
      this.model.send({ ...message, request_id: requestId });
    } catch (error) {
      console.warn(error); // no kernel: the request stays pending, so its input stays marked as unsaved
    }
    return requestId;
  }

  /** Focus the editable input at `offset` from `current`, in document order or within its column. */
  moveFocus(current, offset, withinColumn) {
    const isReachable = (input) =>
      !input.readOnly && (!withinColumn || input.parentNode.cellIndex === current.parentNode.cellIndex);
    const inputs = [...this.table.querySelectorAll("input")].filter((input) => input === current || isReachable(input));
    const next = inputs[inputs.indexOf(current) + offset];
    next?.focus();
    next?.select();
  }

  draw() {
    const { header, rows, hidden_count: hiddenCount, source } = this.model.get("table");
    this.pendingRequestIds.splice(0, this.pendingRequestIds.indexOf(this.model.get("acknowledged_id")) + 1);
    this.headerRow.replaceChildren();
    for (const textContent of header) {
      appendElement(appendElement(this.headerRow, "th", { scope: "col" }), "span", { textContent });
    }
    this.table.hidden = !rows.length;
    this.moreButton.hidden = !hiddenCount;
    this.moreButton.textContent = `Show more (${hiddenCount?.toLocaleString("en")} rows left)`;

    const getKey = ({ id, replicate, inputs }) => JSON.stringify([source, id, replicate, inputs.map((i) => i.target)]);
    const previous = this.rows;
    this.rows = new Map(rows.map((state) => [getKey(state), previous.get(getKey(state)) ?? new GridRow(this, state)]));
    for (const [key, row] of previous) if (!this.rows.has(key)) row.root.remove();
    [...this.rows.values()].forEach((row, index) => {
      const current = this.table.tBodies[index] ?? null;
      if (current !== row.root) this.table.insertBefore(row.root, current);
      row.update(rows[index]);
    });
  }
}

function renderGrid({ model, el }) {
  const grid = new Grid(model, el);
  model.on("change:table", () => grid.draw());
  model.on("change:acknowledged_id", () => grid.draw());
  grid.draw();
}
