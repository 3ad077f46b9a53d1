// Charts with two axes.
import { svg } from "./dom.js";
import { drawLabel, drawLegend, measureText } from "./figure.js";
import { truncateText } from "./format.js";
import { clamp, findMax } from "./numbers.js";
import { getCssColor } from "./theme.js";

export const formatPath = (points) =>
  points.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

export const drawCurve = (points, color) =>
  svg("path", { class: "line", d: formatPath(points), style: { stroke: getCssColor(color) } });

export const drawDot = (cx, cy, r, color, fillOpacity = 1) =>
  svg("circle", { class: "dot", cx, cy, r, style: { fill: getCssColor(color), fillOpacity } });

export const drawRing = (cx, cy, r, color) =>
  svg("circle",
    { cx, cy, r, "stroke-width": 1.5, style: { fill: getCssColor("background"), stroke: getCssColor(color) } });

export const drawAnnotation = (text, x, y, anchor, attributes) =>
  drawLabel(text, x, y, anchor, { class: "strong halo", ...attributes });

// The legend, grid and axes. Returns them as `shapes`, with functions `x` and `y` from values to pixels.
export function drawPlotFrame(width, { xScale, yScale, xTitle, yTitle, keys = [] }) {
  const yTicks = yScale.ticks(6);
  const measureTicks = (scale, ticks) => findMax([0, ...ticks.map((tick) => measureText(scale.format(tick)))]);
  const left = measureTicks(yScale, yTicks) + 30;
  const right = width - 14;
  const key = drawLegend(keys, left, width);
  const top = key.height + 8;
  const bottom = top + clamp(width * 0.5, 200, 280);
  const x = (value) => left + xScale.at(value) * (right - left);
  const y = (value) => bottom - yScale.at(value) * (bottom - top);
  const availableWidth = clamp(measureTicks(xScale, xScale.ticks(10)) + 14, 30, 130);
  const xTicks = xScale.ticks(clamp(Math.floor((right - left) / availableWidth), 2, 12));
  const drawXLabel = (tick) => {
    const text = truncateText(xScale.format(tick), 18);
    return drawLabel(text, Math.min(x(tick), width - measureText(text) / 2), bottom + 13, "middle");
  };
  const grid = [...xTicks.map((tick) => `M${x(tick)} ${top}V${bottom}`),
    ...yTicks.map((tick) => `M${left} ${y(tick)}H${right}`)];
  const rotation = `translate(8 ${(top + bottom) / 2}) rotate(-90)`;
  const shapes = [
    key.shapes,
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
    xTicks.map(drawXLabel),
    yTicks.map((tick) => drawLabel(yScale.format(tick), left - 7, y(tick), "end")),
    drawLabel(xTitle, (left + right) / 2, bottom + 32, "middle", { class: "strong" }),
    drawLabel(yTitle, 0, 0, "middle", { class: "strong", transform: rotation }),
  ];
  return { shapes, x, y, left, right, top, bottom, height: bottom + 42 };
}

// Each of `series` is {label, color, points: [{x, y, hollow, describe()}]}. With `limit` set, it is dashed and has no
// dots.
export function drawLineChart(width, axes, series) {
  const keys = series.length > 1 && series.length <= 12 ? series : [];
  const frame = drawPlotFrame(width, { ...axes, keys });
  const marks = [];
  const lines = series.map(({ points, color, limit, scattered }) => {
    const placed = points.map((point) => ({ ...point, x: frame.x(point.x), y: frame.y(point.y) }));
    const path = placed.map((point) => [point.x, point.y]);
    if (limit) return svg("path", { class: "limit", d: formatPath(path) });
    for (const mark of placed) marks.push(mark);
    const dots = placed.map((point) => (point.hollow ? drawRing : drawDot)(point.x, point.y, 3.8, color));
    return [!scattered && drawCurve(path, color), dots];
  });
  return { ...frame, shapes: [frame.shapes, lines], marks };
}
