// Animates one MXU's processing elements (PEs) during a tile: the stationary weights and the wavefronts.
import { createSkippingAxis } from "../clock.js";
import { createCaption, html, replaceContent, svg } from "../dom.js";
import { createFigure, drawLabel, drawLegend } from "../figure.js";
import { formatCount, formatQuantity, formatPercent } from "../format.js";
import { clamp, sum } from "../numbers.js";
import { getCssColor } from "../theme.js";
import { createTileClock } from "./clock.js";
import { formatGemmShape } from "./events.js";

const LEADING_FOLD_COUNT = 4;
const MAX_WAVES = 1024;
const PE_LEGEND = [
  { label: "Multiplying", color: "blue" }, { label: "Holding a weight", color: "held" },
  { label: "Padding", color: "rule" },
];

// A fold is one weight tile's pass through the array, as in SCALE-Sim. Folds iterate over K first; edge folds are
// padded.
function computeFoldSchedule(cells) {
  const { rows, columns, folds, k, load_cycles: load, stream_cycles: stream } = cells;
  const held = cells.holds_left_operand ? cells.m : cells.n;
  const [down, across] = [Math.ceil(k / rows), Math.ceil(held / columns)];
  const crossing = rows + columns - 2;
  const period = folds > 1 ? Math.max(1, (cells.cycles - load - stream - crossing) / (folds - 1)) : stream;
  const getFold = (index) => ({
    index,
    start: load + index * period,
    rows: Math.min(rows, k - (index % down) * rows),
    columns: Math.min(columns, held - (Math.floor(index / down) % across) * columns),
  });
  const findLatestFold = (cycle) => clamp(Math.floor((cycle - load) / period), 0, folds - 1);
  const listActiveFolds = (cycle) => {
    const [first, last] = [findLatestFold(cycle - stream - crossing), findLatestFold(cycle)];
    return Array.from({ length: Math.min(last - first + 1, MAX_WAVES) }, (_, i) => getFold(last - i));
  };
  return { fold: getFold, inFlight: listActiveFolds, occupancy: (k / (down * rows)) * (held / (across * columns)) };
}

// The PE in row r and column c receives an input r + c cycles after PE (0, 0).
function countActivePes(fold, stream, cycle) {
  const countTriangle = (side) => (side > 0 ? (side * (side + 1)) / 2 : 0);
  const countReached = (cycles) =>
    countTriangle(cycles) - countTriangle(cycles - fold.rows) - countTriangle(cycles - fold.columns) +
    countTriangle(cycles - fold.rows - fold.columns);
  const countReachedClamped = (cycles) => countReached(Math.min(cycles, fold.rows + fold.columns));
  return countReachedClamped(cycle - fold.start + 1) - countReachedClamped(cycle - fold.start + 1 - stream);
}

// Coordinates are in PEs. The nested SVG clips the diagonal band to the PEs that hold weights.
function drawWave(fold, stream, cycle) {
  const [back, front] = [cycle - fold.start - stream + 1.5, cycle - fold.start + 1.5]
    .map((reach) => clamp(reach, 0, fold.rows + fold.columns));
  const style = { fill: getCssColor("blue"), fillOpacity: fold.index % 2 ? 0.7 : 1 };
  return svg("svg", { width: fold.columns, height: fold.rows },
    svg("path", { d: `M${back} 0H${front}L0 ${front}V${back}z`, style }));
}

function drawPeArray(width, cells, waves) {
  const key = drawLegend(PE_LEGEND, 0, width);
  const [left, top] = [22, key.height + 20];
  const scale = Math.min(width - left - 2, 250) / Math.max(cells.rows, cells.columns);
  const [across, down] = [cells.columns * scale, cells.rows * scale];
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(12 / scale)));
  const listGridOffsets = (side) => Array.from({ length: Math.floor(side / every) }, (_, i) => (i + 1) * every * scale);
  const held = cells.holds_left_operand ? "M" : "N";
  const rules = [...listGridOffsets(cells.columns).map((x) => `M${left + x} ${top}v${down}`),
    ...listGridOffsets(cells.rows).map((y) => `M${left} ${top + y}h${across}`)];
  waves.setAttribute("transform", `translate(${left} ${top}) scale(${scale})`);
  const shapes = [
    key.shapes,
    svg("rect", { x: left, y: top, width: across, height: down, style: { fill: getCssColor("rule") } }),
    waves,
    svg("path", { class: "grid-lines", d: rules.join("") }),
    drawLabel(`${cells.columns} columns of ${held}`, left + across / 2, top - 10, "middle"),
    drawLabel(`${cells.rows} rows of K`, 0, 0, "middle", { transform: `translate(9 ${top + down / 2}) rotate(-90)` }),
  ];
  return { height: top + down + 2, shapes };
}

function describePeArray(cells, { occupancy }, isKernel) {
  const { folds, load_cycles: load, stream_cycles: stream } = cells;
  return createCaption(
    `${isKernel ? "The kernel's longest-running matmul" : "A tile"} is ${formatGemmShape(cells)}. `,
    cells.mxus > 1 ? `The busiest of a core's ${formatCount(cells.mxus)} MXUs takes ` : "The MXU takes ",
    `${formatQuantity(folds, "fold")} of it. `,
    cells.holds_left_operand && "Here the left operand serves as the weights. ",
    "A fold is one weight per processing element (PE). ",
    `The weights load in ${formatQuantity(load, "cycle")}, and it takes `,
    `${formatQuantity(stream, "cycle")} to stream ${formatQuantity(cells.streamed_rows, "row")} through them. `,
    html("strong", {}, `${formatPercent(occupancy)} of the PEs hold a weight, and on average ` +
      `${formatPercent((occupancy * folds * stream) / cells.cycles)} multiply.`),
    " To see the numbers in a few PEs, try ",
    html("code", {}, "tpusim systolic --array 4x4 --gemm 4x8x8 --shadow-weights on --watch"), ".");
}

export function createPeArrayPanel({ cells, kind }) {
  const sizes = "m n k rows columns folds load_cycles stream_cycles cycles".split(" ").map((key) => cells[key]);
  if (!sizes.every((size) => size >= 1)) return null;
  const schedule = computeFoldSchedule(cells);
  const [waves, status] = [svg("g"), html("p", { class: "playback-status" })];
  const show = (time) => {
    const cycle = Math.floor(time);
    const folds = schedule.inFlight(cycle);
    const { columns: width, rows: height, index } = folds[0];
    replaceContent(waves, svg("rect", { width, height, style: { fill: getCssColor("held") } }),
      folds.map((fold) => drawWave(fold, cells.stream_cycles, cycle)));
    const active = sum(folds.map((fold) => countActivePes(fold, cells.stream_cycles, cycle)));
    status.textContent = cycle < cells.load_cycles ? "The first weights are loading." :
      `Fold ${formatCount(index + 1)}: ${formatCount(active)} of ${formatCount(cells.rows * cells.columns)} PEs ` +
        `multiply.`;
  };
  const [start, end] = [schedule.fold(LEADING_FOLD_COUNT).start, schedule.fold(cells.folds - 1).start];
  const axis = createSkippingAxis(cells.cycles, end > start && end < cells.cycles ? { start, end } : undefined);
  const describe = (time) => `cycle ${formatCount(Math.floor(time))} of ${formatCount(cells.cycles)}`;
  const firstFolds = Array.from({ length: Math.min(cells.folds, LEADING_FOLD_COUNT) }, (_, index) =>
    schedule.fold(index));
  const stops = [...firstFolds.map((fold) => fold.start), end];
  const clock = createTileClock({ title: "Cycle", axis, stops, show, describe });
  clock.goTo(axis.getPosition(cells.load_cycles + 0.75 * cells.rows));
  return html("div", { class: "cells" }, html("h3", {}, "Systolic array"),
    createFigure("The PEs of one MXU", (width) => drawPeArray(width, cells, waves)).element,
    status, clock.element, describePeArray(cells, schedule, kind === "kernel"));
}
