// Draws the charts of a report. Hovering or the arrow keys show a point's values, and dragging zooms in.

/** @typedef {{name: string, values: (number | null)[], limit: number | null}} Line */
/** @typedef {{title: string, unit: "count" | "bytes", labels: string[], stacked: boolean, lines: Line[]}} Chart */
/**
 * The state that the charts of one section share. `end` is exclusive.
 * @typedef {{start: number, end: number, lineIndex: number, setRange: (start: number, end: number) => void}} View
 */

const COLORS = [
  "#2f7ed8", "#f28e2b", "#3fa45b", "#e15759", "#9a6fc4", "#2bb5b8",
  "#d9b430", "#e377c2", "#9c755f", "#7f9c2e", "#5e6bd0", "#98a2ae",
];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TARGET_TICK_COUNT = 4;
const AXIS_HEADROOM_FACTOR = 1.05;
// In pixels.
const HEIGHT = 190;
const MARGIN = { left: 64, top: 10, bottom: 22 };
const PLOT_HEIGHT = HEIGHT - MARGIN.top - MARGIN.bottom;
const CHARACTER_WIDTH = 7;
const LABEL_GAP = 30;
const MAX_GAPLESS_BAR_WIDTH = 5;

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} text
 * @returns {Element}
 */
function appendElement(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return parent.appendChild(element);
}

/** @type {(value: number | null, unit: Chart["unit"]) => string} */
function formatValue(value, unit) {
  if (value === null) return "unknown";
  const isScaled = unit === "bytes" && value >= 1;
  const exponent = isScaled ? Math.min(Math.floor(Math.log2(value) / 10), BYTE_UNITS.length - 1) : 0;
  const amount = value / 1024 ** exponent;
  const precision = amount < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  const digits = amount.toLocaleString("en", precision);
  return unit === "bytes" ? `${digits} ${BYTE_UNITS[exponent]}` : digits;
}

/** Returns a round distance between the ticks of an axis. @type {(axisMax: number, unit: Chart["unit"]) => number} */
function computeTickStep(axisMax, unit) {
  const minStep = axisMax / TARGET_TICK_COUNT;
  if (unit === "bytes") return 2 ** Math.ceil(Math.log2(minStep));
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  return magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= minStep) ?? 10);
}

/** @type {(lineIndex: number) => string} */
const getColor = (lineIndex) => COLORS[lineIndex % COLORS.length];

/** @type {(parent: Element, chart: Chart, view: View) => void} */
function drawChart(parent, chart, view) {
  const lines = chart.stacked ? chart.lines : [chart.lines[view.lineIndex]];
  const { limit } = lines[0];
  const indexes = Array.from({ length: view.end - view.start }, (_, offset) => view.start + offset);
  const figure = appendElement(parent, "figure");
  const caption = appendElement(figure, "figcaption");
  const width = figure.clientWidth;
  const svgAttributes = { width, height: HEIGHT, tabindex: 0, role: "img", "aria-label": chart.title };
  const svg = /** @type {SVGElement} */ (appendElement(figure, "svg", svgAttributes));
  const sums = indexes.map((index) => lines.reduce((sum, line) => sum + (line.values[index] ?? 0), 0));
  const axisMax = sums.reduce((a, b) => Math.max(a, b), limit ?? 0) * AXIS_HEADROOM_FACTOR || 1;
  const pointWidth = (width - MARGIN.left) / indexes.length;
  const scaleX = (/** @type {number} */ index) => MARGIN.left + (index - view.start) * pointWidth;
  const scaleY = (/** @type {number} */ value) => MARGIN.top + PLOT_HEIGHT * (1 - value / axisMax);

  for (let tick = 0; tick <= axisMax; tick += computeTickStep(axisMax, chart.unit)) {
    appendElement(svg, "path", { class: "gridline", d: `M${MARGIN.left} ${scaleY(tick)}H${width}` });
    const position = { x: MARGIN.left - 6, y: scaleY(tick) + 4, "text-anchor": "end" };
    appendElement(svg, "text", position, formatValue(tick, chart.unit));
  }
  const labelWidth = CHARACTER_WIDTH * chart.labels[view.start].length;
  const labelStride = Math.ceil((labelWidth + LABEL_GAP) / pointWidth);
  for (let index = view.start; scaleX(index) + labelWidth < width && index < view.end; index += labelStride) {
    appendElement(svg, "text", { x: scaleX(index), y: HEIGHT - 6 }, chart.labels[index]);
  }
  const stackHeights = indexes.map(() => 0);
  const barWidth = chart.stacked && pointWidth > MAX_GAPLESS_BAR_WIDTH ? pointWidth - 1 : pointWidth;
  for (const [lineIndex, line] of lines.entries()) {
    let path = "";
    for (const [offset, index] of indexes.entries()) {
      const bottom = stackHeights[offset];
      const top = bottom + (line.values[index] ?? 0);
      if (top > bottom) path += `M${scaleX(index)} ${scaleY(bottom)}V${scaleY(top)}h${barWidth}V${scaleY(bottom)}z`;
      stackHeights[offset] = top;
    }
    appendElement(svg, "path", { class: "data", fill: getColor(lineIndex), d: path });
  }
  if (limit) appendElement(svg, "path", { class: "limit", d: `M${MARGIN.left} ${scaleY(limit)}H${width}` });

  const cursor = appendElement(svg, "rect", { class: "cursor", y: MARGIN.top, height: PLOT_HEIGHT, width: 0 });
  /** @type {number | null} */
  let cursorIndex = null;
  /** @type {number | null} */
  let dragStartIndex = null;
  const moveCursor = (/** @type {number | null} */ targetIndex) => {
    const index = targetIndex === null ? null : Math.max(view.start, Math.min(view.end - 1, targetIndex));
    cursorIndex = index;
    caption.replaceChildren();
    appendElement(caption, "b", {}, chart.title);
    if (index !== null) appendElement(caption, "span", { class: "dim" }, chart.labels[index]);
    for (const [lineIndex, line] of lines.entries()) {
      const entry = appendElement(caption, "span");
      appendElement(entry, "i", { style: `background:${getColor(lineIndex)}` });
      entry.append(index === null ? line.name : `${line.name}: ${formatValue(line.values[index], chart.unit)}`);
    }
    if (limit) appendElement(caption, "span", { class: "poor" }, `limit ${formatValue(limit, chart.unit)}`);
    const selectedCount = index === null ? 0 : Math.abs(index - (dragStartIndex ?? index)) + 1;
    cursor.setAttribute("x", String(scaleX(Math.min(index ?? 0, dragStartIndex ?? Infinity))));
    cursor.setAttribute("width", String(selectedCount && Math.max(1, selectedCount * pointWidth)));
  };
  moveCursor(null);
  svg.onpointermove = (event) => {
    const plotX = event.clientX - svg.getBoundingClientRect().left - MARGIN.left;
    moveCursor(view.start + Math.floor(plotX / pointWidth));
  };
  svg.onpointerdown = () => (dragStartIndex = cursorIndex);
  svg.onpointerleave = () => {
    dragStartIndex = null;
    moveCursor(null);
  };
  svg.onpointerup = () => {
    if (dragStartIndex !== null && cursorIndex !== null && dragStartIndex !== cursorIndex) {
      view.setRange(Math.min(dragStartIndex, cursorIndex), Math.max(dragStartIndex, cursorIndex) + 1);
    }
    dragStartIndex = null;
  };
  svg.onkeydown = (event) => {
    if (event.key === "ArrowRight") moveCursor((cursorIndex ?? view.start - 1) + 1);
    if (event.key === "ArrowLeft") moveCursor((cursorIndex ?? view.end) - 1);
  };
}

for (const section of document.querySelectorAll(".charts")) {
  /** @type {Chart[]} */
  const charts = JSON.parse(section.querySelector("script")?.textContent ?? "");
  const pointCount = charts[0].labels.length;
  const controls = appendElement(section, "div");
  const figures = appendElement(section, "div");
  /** @type {View} */
  const view = {
    start: 0,
    end: pointCount,
    lineIndex: 0,
    setRange(start, end) {
      view.start = start;
      view.end = end;
      redrawCharts();
    },
  };
  const redrawCharts = () => {
    zoomOutButton.toggleAttribute("hidden", view.end - view.start === pointCount);
    figures.replaceChildren();
    for (const chart of charts) drawChart(figures, chart, view);
  };
  if (!charts[0].stacked && charts[0].lines.length > 1) {
    const nodeSelect = /** @type {HTMLSelectElement} */ (appendElement(controls, "select", { "aria-label": "Node" }));
    for (const line of charts[0].lines) appendElement(nodeSelect, "option", {}, line.name);
    nodeSelect.onchange = () => {
      view.lineIndex = nodeSelect.selectedIndex;
      redrawCharts();
    };
  }
  const zoomOutButton = appendElement(controls, "button", {}, "Zoom out");
  zoomOutButton.addEventListener("click", () => view.setRange(0, pointCount));
  window.addEventListener("resize", redrawCharts);
  redrawCharts();
}
