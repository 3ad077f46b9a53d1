// Horizontal bars, plain or stacked.
import { createDetailList, createSection, svg } from "./dom.js";
import { createFigure, drawLabel, drawLegend, measureText } from "./figure.js";
import { truncateText } from "./format.js";
import { findMax, sum } from "./numbers.js";
import { getCssColor } from "./theme.js";

const BAR_PITCH = 28;

// Stacks {label, color, value} parts horizontally. Returns their rectangles and tooltip marks.
export function drawStackedBar(parts, { left, y, pixelsPerUnit, describe }) {
  let x = left;
  const marks = [];
  const shapes = parts.filter((part) => part.value > 0).map((part) => {
    const width = part.value * pixelsPerUnit;
    marks.push({ x: x + width / 2, y, halfWidth: width / 2, describe: () => describe(part) });
    x += width;
    return svg("rect", { x: x - width, y: y - 9, width, height: 18, style: { fill: getCssColor(part.color) } });
  });
  return { shapes, marks, end: x };
}

const sumBarParts = (row) => sum(row.parts.map((part) => Math.max(0, part.value)));

function drawBars(width, rows, format, keys) {
  const names = rows.map((row) => truncateText(row.label, Math.floor(width / 17)));
  const totals = rows.map((row) => row.text || format(sumBarParts(row)));
  const left = findMax(names.map(measureText)) + 10;
  const availableWidth = Math.max(20, width - left - findMax(totals.map(measureText)) - 10);
  const pixelsPerUnit = availableWidth / findMax(rows.map(sumBarParts));
  const key = drawLegend(keys, 0, width);
  const bars = rows.map((row, index) => {
    const y = key.height + (index + 0.5) * BAR_PITCH;
    const describe = (part) => createDetailList(row.label, [[part.label, format(part.value)]]);
    const { shapes, marks, end } = drawStackedBar(row.parts, { left, y, pixelsPerUnit, describe });
    const name = drawLabel(names[index], left - 8, y, "end", { class: "strong" });
    return { shapes: [name, shapes, drawLabel(totals[index], end + 6, y)], marks };
  });
  return {
    height: key.height + rows.length * BAR_PITCH,
    shapes: [key.shapes, bars.map((bar) => bar.shapes)],
    marks: bars.flatMap((bar) => bar.marks),
  };
}

// Each row is {label, parts, text}. `text` follows the bar, and defaults to the total of `parts`.
export function createBarSection(title, rows, format, { keys = [], after } = {}) {
  if (!rows.some((row) => sumBarParts(row) > 0)) return null;
  const { element, save } = createFigure(title, (width) => drawBars(width, rows, format, keys));
  return createSection(title, save, element, after);
}
