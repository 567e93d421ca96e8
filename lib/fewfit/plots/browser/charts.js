// Lays out and draws the views that plot.py serializes. The widgets and the offline pages share this script.

const MAX_SVG_ROWS = 1000; // larger views use the canvas renderer, which is twice as fast but has no selectable text
const VEGA_LOG_ERRORS = 1;
const TILE_GAP = 8; // pixels
const MIN_PLOT_HEIGHT = 150; // pixels; a view exceeds its target height to keep this
const MAX_STACKED_TILES = 5; // a view that has more tiles and wraps shows only the first plot of each tile
const FONT_FAMILY = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";

/** Create an element and append it to `parent`. */
function appendElement(tag, className, parent, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

const computeLuma = ([red, green, blue]) => (0.3 * red + 0.59 * green + 0.11 * blue) / 255;

/** The computed colours of the element `root`. */
class Theme {
  constructor(root) {
    const style = getComputedStyle(root);
    [this.foreground, this.background] = [style.color, style.backgroundColor];
    this.isDark = computeLuma(this.foreground.match(/[\d.]+/g)) > 0.5;
  }

  /** Parse JSON, applying `resolveColour` to every value. */
  parse(text) {
    return JSON.parse(text, (_, value) => this.resolveColour(value));
  }

  /** Substitute the theme's colours, and lighten dark hex colours in a dark theme. Other values are unchanged. */
  resolveColour(value) {
    if (value === "currentColor") return this.foreground;
    if (value === "Canvas") return this.background;
    if (!this.isDark || typeof value !== "string" || !/^#[0-9a-f]{6}$/i.test(value)) return value;
    const channels = value.match(/\w\w/g).map((pair) => parseInt(pair, 16));
    const tint = Math.max(0, 0.9 - 2 * computeLuma(channels));
    return `rgb(${channels.map((channel) => Math.round(channel + tint * (255 - channel)))})`;
  }

  get config() {
    const text = { labelColor: this.foreground, titleColor: this.foreground, labelFontSize: 12, titleFontSize: 12 };
    const lines = { domainColor: "#8888", tickColor: "#8888", gridColor: "#8883" };
    return {
      aria: false, // an ARIA description of every mark would double the rendering time
      font: FONT_FAMILY,
      background: null,
      padding: 3,
      view: { stroke: "#8886" },
      axis: { ...text, ...lines, titleFontWeight: "normal", labelOverlap: true, labelSeparation: 4 },
      axisQuantitative: { tickCount: 5 },
      legend: { ...text, titleFontWeight: "normal" },
      mark: { opacity: 1 }, // overrides Vega-Lite's default; browsers paint fillOpacity much faster than opacity
      text: { color: this.foreground, fontSize: 12 },
    };
  }
}

const sumMinWidths = (tiles) => tiles.reduce((sum, [plot]) => sum + plot.min_width, 0);

/** Split `tiles` into the fewest rows of nearly equal length that give each tile its `min_width`. */
function wrapTiles(tiles, width) {
  for (let rowCount = 1; ; rowCount++) {
    const length = Math.ceil(tiles.length / rowCount);
    const rows = [];
    for (let start = 0; start < tiles.length; start += length) rows.push(tiles.slice(start, start + length));
    if (length <= 1 || rows.every((row) => sumMinWidths(row) + TILE_GAP * (row.length - 1) <= width)) return rows;
  }
}

/** Return {plot, left, top, width, height} for each visible plot. */
function computeLayout(tiles, width, targetHeight) {
  const rows = wrapTiles(tiles, width);
  const isCrowded = rows.length > 1 && tiles.length > MAX_STACKED_TILES;
  const isUniform = tiles.every(([plot]) => plot.min_width === tiles[0][0].min_width);
  const boxes = [];
  let top = 0;
  for (const row of rows) {
    const referenceRow = isUniform ? rows[0] : row; // aligns a short last row with the columns above it
    const scale = (width - TILE_GAP * (referenceRow.length - 1)) / sumMinWidths(referenceRow);
    const stacks = row.map((tile) => (isCrowded ? tile.slice(0, 1) : tile));
    const depth = Math.max(...stacks.map((stack) => stack.length));
    const minHeight = Math.max(depth * MIN_PLOT_HEIGHT, 0.9 * Math.max(...row.map(([plot]) => plot.min_width)));
    const height = Math.max(targetHeight / rows.length, minHeight);
    let left = 0;
    for (const stack of stacks) {
      const size = { width: Math.floor(scale * stack[0].min_width), height: Math.floor(height / stack.length) };
      stack.forEach((plot, index) => boxes.push({ plot, left, top: top + index * size.height, ...size }));
      left += size.width + TILE_GAP;
    }
    top += Math.floor(height);
  }
  return boxes;
}

/** One plot's element and Vega view. A new specification or theme recompiles it; new data only updates it. */
class Figure {
  constructor(charts) {
    this.charts = charts;
    this.root = appendElement("figure", "fewfit-plot", charts.area);
    this.caption = appendElement("figcaption", "", this.root);
    this.container = appendElement("div", "", this.root);
  }

  async update({ plot, ...box }, pieces, theme, renderer, filter) {
    this.box = box;
    for (const property in box) this.root.style[property] = `${box[property]}px`;
    this.caption.textContent = plot.title;
    this.caption.style.color = theme.resolveColour(plot.title_colour);
    this.root.dataset.strategy = plot.strategy;
    const params = theme.parse(JSON.stringify(plot.params));
    const specKey = pieces[plot.spec] + theme.foreground + theme.background;
    // New params can mean different data, in which the zoomed region would be misleading.
    const shouldResetZoom = JSON.stringify(params) !== this.paramsKey && this.isZoomed;
    this.paramsKey = JSON.stringify(params);
    if (specKey !== this.specKey || renderer !== this.view.renderer() || shouldResetZoom) {
      await this.compile(specKey, theme.parse(pieces[plot.spec]), params, theme, renderer);
    }
    for (const [name, value] of Object.entries(params)) {
      if (this.recordInput(`param ${name}`, JSON.stringify(value))) this.view.signal(name, value);
    }
    for (const [name, columns] of Object.entries(plot.tables)) this.updateTable(name, columns, pieces, filter);
  }

  get isZoomed() {
    return this.isZoomable && this.view.data("zoom_store").length > 0;
  }

  /** Store the serialized value of one of the view's inputs, and return whether it changed. */
  recordInput(key, text) {
    const hasChanged = text !== this.inputs.get(key);
    this.inputs.set(key, text);
    return hasChanged;
  }

  /** Render below `captionHeight`, the height of the tallest caption in this figure's row. */
  async render(captionHeight) {
    this.container.style.top = `${captionHeight}px`;
    const [width, height] = [this.box.width, this.box.height - captionHeight];
    if (this.recordInput("size", `${width} ${height}`)) this.view.width(width).height(height);
    await this.view.runAsync();
  }

  async compile(specKey, spec, params, theme, renderer) {
    const { compiledSpecs } = this.charts;
    const sizing = { width: 200, height: 200, autosize: { type: "fit", contains: "padding", resize: true } };
    spec.params = Object.entries(params).map(([name, value]) => ({ name, value }));
    const [source, options] = compiledSpecs.has(specKey)
      ? [JSON.parse(compiledSpecs.get(specKey)), { mode: "vega" }]
      : [{ ...spec, ...sizing }, { mode: "vega-lite", config: theme.config }];
    this.view?.finalize();
    const { view, vgSpec } = await globalThis.fewfitVega(this.container, source, {
      ...options,
      renderer,
      actions: false,
      logLevel: VEGA_LOG_ERRORS, // the first run has empty tables, which causes warnings
      tooltip: (_handler, event, _item, fields) => this.charts.setTooltip(event, fields),
    });
    compiledSpecs.set(specKey, JSON.stringify(vgSpec));
    this.view = this.root.vegaView = view;
    this.view.addEventListener("click", (_, item) => {
      if (item?.datum && !this.charts.wasDragged) this.charts.onClick?.(item.datum);
    });
    this.isZoomable = vgSpec.data.some(({ name }) => name === "zoom_store");
    [this.specKey, this.inputs, this.tables] = [specKey, new Map(), {}];
  }

  /** Modify only the cells that differ, so that Vega reuses its marks. */
  updateTable(name, columns, pieces, filter) {
    const fields = Object.keys(columns);
    const texts = fields.map((field) => pieces[columns[field]]);
    if (!this.recordInput(`table ${name}`, `${fields}${texts}${filter?.key}`)) return;
    const values = texts.map((text) => JSON.parse(text));
    const buildRow = (_, index) => Object.fromEntries(fields.map((field, column) => [field, values[column][index]]));
    const rows = (values[0] ?? []).map(buildRow).filter(filter?.row ?? (() => true));
    const previousRows = this.tables[name] ?? [];
    const changes = this.view.changeset();
    if (previousRows.length === rows.length && fields.every((field) => field in (previousRows[0] ?? {}))) {
      previousRows.forEach((row, index) => {
        for (const field of fields) if (row[field] !== rows[index][field]) changes.modify(row, field, rows[index][field]);
      });
    } else {
      changes.remove(() => true).insert((this.tables[name] = rows));
    }
    this.view.change(name, changes);
  }

  remove() {
    this.view?.finalize();
    this.root.remove();
  }
}

/** A view: figures that wrap to the width of `parent`, a tooltip and an SVG download button. */
class Charts {
  constructor(parent, { height, name, onClick }) {
    Object.assign(this, { height, name, onClick, figures: new Map(), compiledSpecs: new Map() });
    this.root = appendElement("div", "fewfit-charts", parent);
    this.area = appendElement("div", "fewfit-area", this.root);
    this.area.style.height = `${height}px`;
    const footer = appendElement("div", "fewfit-footer", this.root);
    appendElement("span", "", footer, "Hover for values. Ctrl + wheel zooms; a double click resets.");
    appendElement("button", "", footer, "Save SVG").onclick = () => this.downloadSvg();
    this.tooltip = appendElement("div", "fewfit-tooltip", this.root);
    this.tooltip.setAttribute("role", "tooltip");
    this.setTooltip();

    let pointerDown;
    this.area.onpointerleave = () => this.setTooltip();
    this.area.onpointerdown = (event) => (pointerDown = event);
    this.area.onpointerup = ({ x, y }) => (this.wasDragged = Math.hypot(x - pointerDown?.x, y - pointerDown?.y) > 4);
    this.resizeObserver = new ResizeObserver(() => this.root.clientWidth !== this.width && this.redraw());
    this.resizeObserver.observe(this.root);
    // JupyterLab sets the attribute while the page is hidden; the theme applies when it removes its splash screen.
    this.themeObserver = new MutationObserver(() => getComputedStyle(this.root).color !== this.foreground && this.redraw());
    this.themeObserver.observe(document.body, { attributeFilter: ["data-jp-theme-name"], childList: true });
    this.darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
    this.darkModeQuery.onchange = () => this.redraw();
  }

  /** The optional `filter` is {row, key}: a predicate on table rows, and a string that identifies the predicate. */
  show(view, filter) {
    Object.assign(this, { view, filter });
    return this.redraw();
  }

  /** Calls during a draw are coalesced into one further draw. */
  async redraw() {
    this.isStale = true;
    if (this.isDrawing) return;
    this.isDrawing = true;
    try {
      while (this.isStale) {
        this.isStale = false;
        this.width = this.root.clientWidth;
        if (this.view && this.width) await this.draw();
      }
    } finally {
      this.isDrawing = false;
    }
  }

  async draw() {
    const { tiles, pieces } = this.view;
    const theme = new Theme(this.root);
    this.foreground = theme.foreground;
    const targetHeight = this.height * Math.min(Math.max(innerHeight / 720, 1), 1.6);
    const boxes = computeLayout(tiles, this.width, targetHeight);
    const tables = boxes.flatMap((box) => Object.values(box.plot.tables));
    const rowCounts = tables.map((columns) => JSON.parse(pieces[Object.values(columns)[0]] ?? "[]").length);
    const renderer = rowCounts.reduce((sum, count) => sum + count, 0) > MAX_SVG_ROWS ? "canvas" : "svg";
    const [previousFigures, occurrences] = [this.figures, new Map()];
    this.figures = new Map();
    for (const box of boxes) {
      const plotKey = box.plot.strategy + pieces[box.plot.spec];
      occurrences.set(plotKey, (occurrences.get(plotKey) ?? 0) + 1);
      const key = occurrences.get(plotKey) + plotKey;
      const figure = previousFigures.get(key) ?? new Figure(this);
      this.figures.set(key, figure);
      await figure.update(box, pieces, theme, renderer, this.filter);
    }
    for (const [key, figure] of previousFigures) if (!this.figures.has(key)) figure.remove();
    const figures = [...this.figures.values()];
    if (figures.some((figure, index) => this.area.children[index] !== figure.root)) {
      this.area.append(...figures.map((figure) => figure.root));
    }
    this.area.style.height = `${Math.floor(Math.max(targetHeight, ...boxes.map((box) => box.top + box.height)))}px`;
    const getRow = (figure) => figures.filter(({ box }) => box.top === figure.box.top);
    const captionHeights = figures.map((figure) => Math.max(...getRow(figure).map(({ caption }) => caption.offsetHeight)));
    await Promise.all(figures.map((figure, index) => figure.render(captionHeights[index])));
    this.root.dispatchEvent(new Event("fewfit-drawn", { bubbles: true }));
  }

  /** Show `fields` beside the pointer, or hide the tooltip if `fields` is null or undefined. */
  setTooltip(event, fields) {
    this.tooltip.hidden = fields == null;
    if (fields == null) return;
    const entries = Object.entries(fields).filter(([, value]) => !["null", "NaN", ""].includes(String(value)));
    const lines = typeof fields === "object" ? entries.map(([name, value]) => `${name}: ${value}`) : [fields];
    this.tooltip.textContent = lines.join("\n");
    const bounds = this.root.getBoundingClientRect();
    const computeOffset = (pointer, size, limit) =>
      `${Math.max(0, pointer + 14 + size > limit ? pointer - 14 - size : pointer + 14)}px`;
    this.tooltip.style.left = computeOffset(event.clientX - bounds.left, this.tooltip.offsetWidth, bounds.width);
    this.tooltip.style.top = computeOffset(event.clientY - bounds.top, this.tooltip.offsetHeight, bounds.height);
  }

  /** Download all figures, with their current zoom, as one SVG file. */
  async downloadSvg() {
    const appendSvgElement = (parent, tag, attributes) => {
      const child = document.createElementNS("http://www.w3.org/2000/svg", tag);
      for (const name in attributes) child.setAttribute(name, attributes[name]);
      return parent?.appendChild(child) ?? child;
    };
    const size = { width: this.width, height: this.area.offsetHeight };
    const viewBox = `0 0 ${size.width} ${size.height}`;
    const svg = appendSvgElement(null, "svg", { ...size, viewBox, "font-family": FONT_FAMILY });
    appendSvgElement(svg, "rect", { ...size, fill: new Theme(this.root).background });
    for (const { box, caption, container, view } of this.figures.values()) {
      const group = appendSvgElement(svg, "g", { transform: `translate(${box.left} ${box.top})` });
      const style = { fill: caption.style.color, "font-size": 12, "font-weight": 600, "text-anchor": "middle" };
      getRenderedLines(caption).forEach((line, index) => {
        appendSvgElement(group, "text", { ...style, x: box.width / 2, y: 15 + 15 * index }).textContent = line;
      });
      const plotGroup = appendSvgElement(group, "g", { transform: `translate(0 ${container.offsetTop})` });
      plotGroup.append(new DOMParser().parseFromString(await view.toSVG(), "image/svg+xml").documentElement);
    }
    const href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }));
    Object.assign(document.createElement("a"), { href, download: `${this.name}.svg` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  remove() {
    this.resizeObserver.disconnect();
    this.themeObserver.disconnect();
    this.darkModeQuery.onchange = null;
    this.figures.forEach((figure) => figure.remove());
    this.root.remove();
  }
}

/** The text of `caption`, split where the browser wrapped it. */
function getRenderedLines(caption) {
  const range = document.createRange();
  const wordsByTop = Map.groupBy(caption.textContent.matchAll(/\S+/g), ({ index }) => {
    range.setStart(caption.firstChild, index);
    range.setEnd(caption.firstChild, index + 1);
    return Math.round(range.getBoundingClientRect().top);
  });
  return [...wordsByTop.values()].map((matches) => matches.map(([word]) => word).join(" "));
}

/** Draw each view that `render_charts` wrote into the page. */
function drawEmbeddedViews() {
  for (const container of document.querySelectorAll(".fewfit-view")) {
    const view = JSON.parse(container.firstChild.textContent);
    new Charts(container, view).show(view);
  }
}
