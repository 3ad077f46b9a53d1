// Draws a device's buffer as a grid of chunks. Hue identifies the chunk, and opacity the number of reduced terms.
import { createDetailList, svg } from "../dom.js";
import { drawLabel } from "../figure.js";
import { formatCount } from "../format.js";
import { clamp, getUnique, groupBy, findMax } from "../numbers.js";

const MAX_HUES = 16;
const OPACITY_LEVEL_COUNT = 6;

// Returns a function from {chunk, total} to a color. A permute has one chunk, colored by its sender.
export function createChunkColorMap(playback, groupSize, devices) {
  const pieces = playback.chunks > 1 ? clamp(groupSize || 1, 1, playback.chunks) : devices;
  const hues = Math.min(pieces, MAX_HUES);
  return ({ chunk, total }) => {
    const piece = playback.chunks > 1 ? Math.floor((chunk * pieces) / playback.chunks) : total - 1;
    const hue = Math.floor((piece * hues) / pieces) / hues || 0;
    return `oklch(var(--chunk-tone) ${Math.round(250 + 360 * hue)})`;
  };
}

export const formatRectanglePath = (x, y, width, height) =>
  `M${x.toFixed(1)} ${y.toFixed(1)}h${width.toFixed(1)}v${height.toFixed(1)}h${(-width).toFixed(1)}z`;

export const canFitNumber = (value, width, height) => height >= 11 && String(value).length * 7.3 + 1 <= width;

// Returns a column count that gives nearly square cells, preferring a divisor of `chunks`.
function chooseColumnCount(chunks, { width, height }) {
  const ideal = Math.sqrt((chunks * width) / height);
  for (let columns = Math.ceil(ideal); columns <= ideal * 1.6; columns++) if (chunks % columns === 0) return columns;
  return Math.ceil(ideal);
}

// Returns the sum in every chunk of `buffer` if all are fully reduced and equal, otherwise undefined.
export function getCommonSum(buffer, fullTerms) {
  const isUniform = buffer.every(({ terms, total }) => terms === fullTerms && total === buffer[0].total);
  return isUniform ? buffer[0].total : undefined;
}

export function describeBuffer(name, buffer, fullTerms) {
  const held = buffer.filter((cell) => cell.terms > 0);
  const describeSums = (cells) => {
    const totals = getUnique(cells.map((cell) => cell.total));
    const listed = `${totals.slice(0, 8).join(", ")}${totals.length > 8 ? ", …" : ""}`;
    return cells.length > 0 && `${formatCount(cells.length)} of ${formatCount(buffer.length)} chunks: ${listed}`;
  };
  return createDetailList(name, [
    [fullTerms > 1 ? "Full sums" : "Holds", describeSums(held.filter((cell) => cell.terms === fullTerms))],
    ["Partial sums", describeSums(held.filter((cell) => cell.terms !== fullTerms))],
    ["Holds", !held.length && "nothing"],
  ]);
}

function computeOpacity(terms, fullTerms) {
  const fraction = Math.floor((OPACITY_LEVEL_COUNT * terms) / fullTerms) / OPACITY_LEVEL_COUNT;
  return terms === fullTerms ? 1 : 0.35 + 0.4 * fraction;
}

// Labels each cell with its sum if the full sum fits. Otherwise labels the box, if all chunks have the same sum.
function drawSumLabels(cells, { width, height }, box, fullTerms) {
  const totals = getUnique(cells.map(({ cell }) => cell.total));
  const maxWidth = findMax([...totals, (fullTerms * (fullTerms + 1)) / 2]);
  if (canFitNumber(maxWidth, width - 2, height)) {
    return cells.map(({ cell, x, y }) =>
      drawLabel(String(cell.total), x + width / 2, y + height / 2, "middle", { class: "strong" }));
  }
  return totals.length === 1 && canFitNumber(totals[0], box.width + 18, box.height) &&
    drawLabel(String(totals[0]), box.x + box.width / 2, box.y + box.height / 2, "middle", { class: "strong halo" });
}

// `box` is {x, y, width, height}. Chunks with the same style share one path, to limit the element count.
export function drawBuffer(buffer, box, fullTerms, getColor) {
  const columns = chooseColumnCount(buffer.length, box);
  const [width, height] = [box.width / columns, box.height / Math.ceil(buffer.length / columns)];
  const gap = Math.min(width, height) > 7 ? 0.5 : 0;
  const getOrigin = (index) =>
    ({ x: box.x + (index % columns) * width, y: box.y + Math.floor(index / columns) * height });
  const cells = buffer.map((cell, index) => ({ cell, ...getOrigin(index) })).filter(({ cell }) => cell.terms > 0);
  const getOpacity = ({ terms }) => computeOpacity(terms, fullTerms);
  const fills = [...groupBy(cells, ({ cell }) => `${getColor(cell)} ${getOpacity(cell)}`).values()].map((group) =>
    svg("path", {
      class: group[0].cell.terms === fullTerms ? "finished" : "partial",
      d: group.map(({ x, y }) => formatRectanglePath(x + gap, y + gap, width - 2 * gap, height - 2 * gap)).join(""),
      style: { fill: getColor(group[0].cell), fillOpacity: getOpacity(group[0].cell) },
    }));
  const numbers = drawSumLabels(cells, { width, height }, box, fullTerms);
  const isDone = fullTerms > 1 && getCommonSum(buffer, fullTerms) !== undefined;
  return svg("g", { class: isDone ? "buffer done" : "buffer" },
    svg("rect", { class: "background", ...box }), fills, svg("rect", { class: "border", ...box }), numbers);
}
