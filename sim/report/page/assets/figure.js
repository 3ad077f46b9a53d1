// SVG figures, redrawn at their container's width so that text is not scaled, and downloadable.
import { createButton, html, replaceContent, svg } from "./dom.js";
import { getCssColor, getThemeValue } from "./theme.js";
import { attachTooltips } from "./tooltip.js";

const SAVED_STYLES = [
  "fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "stroke-linejoin",
  "paint-order", "font-family", "font-size",
];

export function downloadBlob(name, blob) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// A saved SVG has no style sheet, so computed styles are inlined as attributes.
function serializeSvg(diagram) {
  const copy = diagram.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  diagram.querySelectorAll("*").forEach((original, index) => {
    const style = getComputedStyle(original);
    copies[index].removeAttribute("style");
    for (const name of SAVED_STYLES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  copy.prepend(svg("rect", { width: "100%", height: "100%", fill: getThemeValue("background") }));
  return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
}

export function watchWidth(element, onResize) {
  let width = 0;
  new ResizeObserver(() => {
    if (element.clientWidth === width || !element.clientWidth) return;
    width = element.clientWidth;
    // Redrawing changes the height, which is not allowed inside a ResizeObserver callback.
    requestAnimationFrame(() => onResize(width));
  }).observe(element);
}

// `draw(width)` returns {height, shapes}, and optionally `marks` for tooltips.
export function createFigure(title, draw) {
  const element = html("div", { class: "figure" });
  const redraw = () => {
    const width = Math.max(element.clientWidth, 240);
    const { height, shapes, marks = [] } = draw(width);
    const viewBox = `0 0 ${width} ${height}`;
    const diagram = svg("svg", { width, height, viewBox, role: "img", "aria-label": title }, shapes);
    attachTooltips(diagram, marks);
    replaceContent(element, diagram);
  };
  watchWidth(element, redraw);
  const name = `${title.toLowerCase().replace(/\W+/g, "-")}.svg`;
  const save = createButton("SVG", () => downloadBlob(name, serializeSvg(element.firstChild)), `Save ${name}`);
  return { element, redraw, save };
}

export function drawLabel(text, x, y, anchor = "start", attributes = {}) {
  return svg("text", { x, y, dy: "0.35em", "text-anchor": anchor, ...attributes }, text);
}

const measuringContext = html("canvas").getContext("2d");

export function measureText(text) {
  if (!measuringContext.font.startsWith("11.5px")) measuringContext.font = `11.5px ${getThemeValue("sans")}`;
  return measuringContext.measureText(text).width;
}

// Lays out {label, color} items in rows from the top left. Adds each item's left `x` and center `y`.
export function layOutLegend(items, left, width) {
  let x = left;
  let y = 9;
  const placed = items.map((item) => {
    const availableWidth = measureText(item.label) + 15;
    if (x > left && x + availableWidth > width) [x, y] = [left, y + 18];
    x += availableWidth + 14;
    return { ...item, x: x - availableWidth - 14, y };
  });
  return { placed, height: items.length ? y + 13 : 0 };
}

export function drawLegend(items, left, width) {
  const { placed, height } = layOutLegend(items, left, width);
  const shapes = placed.map(({ x, y, color, label: text }) => [
    svg("rect", { x, y: y - 5, width: 10, height: 10, rx: 2, style: { fill: getCssColor(color) } }),
    drawLabel(text, x + 15, y, "start", { class: "strong" }),
  ]);
  return { shapes, height };
}
