// The events of an op's tile trace: their kinds, and queries by time.
import { formatQuantity } from "../format.js";
import { clamp, findMax, findMin } from "../numbers.js";

const OPERAND_COLORS = ["orange", "purple", "green", "brown"];
const MAX_OPERANDS = 12;
const MAX_BUFFERS = 2;

// The core is either computing or in one of these stalls. `now` describes an instant, and `why` the whole op.
export const STALL_CAUSES = new Map([
  ["startup", { label: "Launch", color: "gray", now: "The op is launching.",
    why: "launch overhead and HBM latency precede the first transfer" }],
  ["fill", { label: "Prologue", color: "alarm", now: "Prologue: the core waits for its first blocks.",
    why: "no compute overlaps the first DMAs" }],
  ["input", { label: "DMA wait", color: "alarm", now: "The core waits for the DMA of its next block.",
    why: "a DMA takes longer than the compute that overlaps it" }],
  ["output", { label: "Write-back wait", color: "pink", now: "The core waits for a free output buffer.",
    why: "results are written back more slowly than they are computed" }],
  ["drain", { label: "Epilogue", color: "pink", now: "Epilogue: the last results are being written back.",
    why: "no compute overlaps the last DMA" }],
  ["vmem", { label: "VMEM contention", color: "contention", now: "The core contends with DMAs for VMEM.",
    why: "the core shares VMEM's ports with the DMAs" }],
  ["scalar", { label: "Scalar unit", color: "gray", now: "The scalar unit computes indices and issues DMAs.",
    why: "the scalar unit computes indices and issues DMAs" }],
  ["link", { label: "Remote wait", color: "brown", now: "The core waits for another device.",
    why: "data is still in flight on the links" }],
  ["slowed", { label: "External slowdown", color: "muted", now: "Another transfer or a slow chip delays the core.",
    why: "the op takes longer in the program than in isolation" }],
]);

export const isCoreEvent = (event) => event.kind === "work" || STALL_CAUSES.has(event.kind);
export const getMidpoint = (event) => (event.start_s + event.end_s) / 2;
export const formatGemmShape = ({ batch, m, n, k }) =>
  (batch > 1 ? `${batch}×${m}×${n}×${k} (batch×M×N×K)` : `${m}×${n}×${k} (M×N×K)`);
export const formatShape = (text) => text.replace(/x/g, "×") || "scalar";
export const getBlockColor = (event) => (event.array ? event.array.color : "gray");
export const getProgress = (event, time) => clamp((time - event.start_s) / (event.end_s - event.start_s) || 0, 0, 1);

function decodeOperand(operand, index) {
  const clampInteger = (value, low, high) => clamp(Math.round(value) || 0, low, high);
  return {
    ...operand,
    color: OPERAND_COLORS[index % OPERAND_COLORS.length],
    rows: clampInteger(operand.rows, 1, Infinity),
    columns: clampInteger(operand.columns, 1, Infinity),
    buffers: clampInteger(operand.buffers, 0, MAX_BUFFERS),
  };
}

// Decodes an entry of `inside.drawn`. An event's `array` is its operand; `skipped` is undefined if no range is skipped.
export function decodeTileTrace(drawn) {
  const operands = drawn.operands.slice(0, MAX_OPERANDS).map(decodeOperand);
  const events = drawn.events
    .filter((event) => event.start_s >= 0 && event.end_s >= event.start_s)
    .map((event) => ({ ...event, array: operands[event.operand] }));
  const { start_s: start, end_s: end } = drawn.skipped;
  const skipped = start >= 0 && end > start && end <= drawn.time_s ? { start, end } : undefined;
  const getTotal = (kind) => drawn.totals.find((entry) => entry.kind === kind) || { time_s: 0, bytes: 0 };
  return { ...drawn, operands, events, skipped, total: getTotal };
}

export const isSkipped = ({ skipped }, time) => Boolean(skipped) && time >= skipped.start && time < skipped.end;

export const findActiveEvents = (trace, time) =>
  (isSkipped(trace, time) ? [] : trace.events.filter((event) => event.start_s <= time && time < event.end_s));

// Describes the skipped range by the number of iterations that it contains, if any.
export function describeSkippedRange({ events, skipped }) {
  // A kernel's iteration may contain only scalar work.
  const work = events.filter((event) => event.kind === "work" || event.kind === "scalar");
  const before = findMax(work.filter((event) => event.start_s < skipped.start).map((event) => event.step));
  const after = findMin(work.filter((event) => event.end_s > skipped.end).map((event) => event.step));
  const steps = after - before - 1;
  return steps > 0 && steps < Infinity ? formatQuantity(steps, "iteration") : "the middle";
}

// Returns {state, fill, block} at `time`. `state` is "empty", "filling", "full", "in use" or "emptying".
export function getBufferState(trace, operand, buffer, time) {
  const own = trace.events.filter((event) => event.array === operand && event.block % operand.buffers === buffer);
  const next = own.find((event) => event.end_s > time);
  if (!next || isSkipped(trace, time)) return { state: "empty", fill: 0 };
  const { block, kind } = next;
  const arrives = kind !== "use" && !operand.is_result;
  if (next.start_s <= time) {
    if (kind === "use") return { state: "in use", fill: 1, block };
    const done = getProgress(next, time);
    return arrives ? { state: "filling", fill: done, block } : { state: "emptying", fill: 1 - done, block };
  }
  const hasStarted = kind !== "use" || own.some((event) => event.block === block && event.end_s <= time);
  return (operand.is_result ? hasStarted : !arrives) ? { state: "full", fill: 1, block } : { state: "empty", fill: 0 };
}
