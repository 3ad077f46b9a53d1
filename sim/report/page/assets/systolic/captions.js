// Captions for the systolic page's dataflows, phases and processing elements (PEs).
import { html } from "../dom.js";

// For C = A × B: the matrices that enter at the left and at the top, and whether C is stationary.
export const DATAFLOWS = new Map([
  ["ws", { title: "Weight-stationary", left: "A", top: "B", isOutputStationary: false }],
  ["os", { title: "Output-stationary", left: "A", top: "B", isOutputStationary: true }],
  ["is", { title: "Input-stationary", left: "B", top: "A", isOutputStationary: false }],
]);

export const PHASES = new Map([
  ["load", "a tile is loading"],
  ["stream", "operands are entering"],
  ["drain", "the last operands are crossing"],
  ["readout", "sums are shifting out"],
]);

const IDLE_REASONS = new Map([
  ["rest", "Nothing has started."],
  ["load", "Idle: the tile is still loading."],
  ["fill", "Idle: operands are in flight, and move one PE per cycle."],
  ["drain", "Idle: the last operands have passed, and are still crossing other PEs."],
  ["readout", "Idle: finished sums are shifting down and out."],
  ["padding", "Wasted: the matrices do not reach this PE, so it multiplies by a padding zero."],
]);

export const formatRounded = (value, digits) =>
  typeof value === "number" ? String(Number(value.toPrecision(digits))) : String(value);

// An operand is [value, row, column], or just [0] if it is padding.
export const isPadding = (operand) => operand.length < 3;

function formatOperand(matrix, operand) {
  if (isPadding(operand)) return "padding";
  return `${matrix}[${operand[1]},${operand[2]}] = ${formatRounded(operand[0], 9)}`;
}

// Lists the terms of a partial sum, from the start of its tile along K to `lastK`.
function describePartialSum(view, sum, lastK) {
  const [value, m, n] = sum;
  const firstK = view.flow.isOutputStationary ? 0 : lastK - (lastK % view.rows);
  const terms = [];
  for (let k = firstK; k <= lastK; k++) {
    terms.push(`${formatRounded(view.trace.inputs[m][k], 6)}×${formatRounded(view.trace.weights[k][n], 6)}`);
  }
  const whole = terms.length === view.trace.weights.length;
  const name = `${whole ? "" : "Part of "}C[${m},${n}]`;
  return html("p", { class: "working" }, `${name} = ${terms.join(" + ")} = ${formatRounded(value, 9)}`);
}

// Returns the K index of the last term added to a PE's sums. Idle and padding PEs hold complete sums.
function getLastTermIndex(view, cell) {
  if (cell.state !== "multiply") return view.trace.weights.length - 1;
  return cell.left[0][view.flow.left === "A" ? 2 : 1];
}

export function describePe(view, cycle, index) {
  const cell = view.frames[cycle].cells[index];
  const { left, top, isOutputStationary } = view.flow;
  const lines = [];
  if (cell.state === "multiply") {
    const factor = formatOperand(top, isOutputStationary ? cell.top[0] : cell.held);
    const passing = cell.left.filter((operand) => !isPadding(operand));
    const names = passing.map((operand) => formatOperand(left, operand)).join(" and ");
    const target = isOutputStationary ? "its own sum" : "the sum from above";
    lines.push(`Multiplies ${names} by ${factor}, and adds that to ${target}.`);
  } else {
    lines.push(IDLE_REASONS.get(cell.state));
    if (cell.held) lines.push(`Holds ${formatOperand(top, cell.held)}.`);
  }
  if (cell.shadow) lines.push(`Its shadow register has ${formatOperand(top, cell.shadow)}, for the next tile.`);
  if (cell.top && !isOutputStationary) {
    lines.push(`Passes down ${cell.top.map((operand) => formatOperand(top, operand)).join(" and ")}.`);
  }
  const sums = (cell.sums || []).filter((sum) => !isPadding(sum));
  const title = `PE ${Math.floor(index / view.columns)},${index % view.columns} in cycle ${cycle}`;
  return [
    html("p", {}, html("b", {}, title)),
    html("p", {}, lines.join(" ")),
    sums.map((sum) => describePartialSum(view, sum, getLastTermIndex(view, cell))),
  ];
}
