// Captions for an op's tile trace.
import { createCaption, html } from "../dom.js";
import { formatBytes, formatCount, formatQuantity, formatPercent, formatSeconds } from "../format.js";
import { maxBy, getUnique } from "../numbers.js";
import { Table, createNumberColumn } from "../table.js";
import { createSwatch } from "../theme.js";
import { STALL_CAUSES, findActiveEvents, isCoreEvent } from "./events.js";
import { isSkipped, formatGemmShape, describeSkippedRange } from "./events.js";

const MIN_REPORTED_DIFFERENCE = 0.001;

export function createTraceSummary(trace) {
  const { steps, cores, cells, total, time_s: length } = trace;
  const formatFractionOfOp = (kind) => formatPercent(total(kind).time_s / length);
  const cut = trace.kind === "kernel" ?
    `${formatQuantity(steps, "grid step")}${cores > 1 ? ` on the slowest of ${formatCount(cores)} cores` : ""}` :
    `${formatQuantity(steps, "tile iteration")}, with a tile of ${formatGemmShape(cells)}` +
    (cores > 1 ? ` on each of ${cores} cores` : "");
  const busy = [["mxu", "the MXUs work"], ["in", "HBM is read"], ["send", "the links send"]]
    .filter(([kind]) => total(kind).time_s > 0)
    .map(([kind, activity]) => `${activity} for ${formatFractionOfOp(kind)}`);
  const largestStall = maxBy([...STALL_CAUSES.keys()], (kind) => total(kind).time_s);
  return html("p", { class: "trace-summary" }, html("strong", {}, trace.op),
    ` takes ${formatSeconds(length)} in ${cut}. `,
    busy.length > 0 && `Of that time, ${busy.join(" and ")}. `,
    `The largest stall, ${formatFractionOfOp(largestStall)}, is because ${STALL_CAUSES.get(largestStall).why}.`);
}

export function createTraceHelp({ kind, operands, events }) {
  const listNames = (predicate) => operands.filter(predicate).map((operand) => operand.name).join(" and ");
  const resident = listNames((operand) => operand.home === "VMEM" && !operand.is_result);
  return createCaption(
    kind === "matmul" && "C is A (M×K) times B (K×N). ",
    listNames((operand) => operand.name === "Others") && "“Others” are inputs of the ops fused after the product. ",
    listNames((operand) => operand.buffers > 1) &&
      "With two buffers, one fills or empties while the core uses the other. ",
    resident && `An earlier op, which is on the timeline, put ${resident} in VMEM. `,
    kind === "matmul" && events.some((event) => event.kind === "in" && !event.array) &&
      "A real pipeline starts slowly. That is drawn as a prefetch, which shortens the later copies. ",
    kind === "kernel" && events.some((event) => event.kind === "mxu") &&
      "Where neither a unit nor a stall has a bar, the MXUs fill and drain, or scalar work goes on. ",
    "A bar's number is its tile iteration. Click the lanes to seek.");
}

function describeCopy(event) {
  const subject = event.array ? `a block of ${event.array.name}` : "data";
  if (event.kind === "in")
    return event.block >= 0 ? `${subject} arrives for iteration ${formatCount(event.step + 1)}` :
      `${subject} arrives for later use`;
  return new Map([["out", `${subject} leaves for HBM`], ["move", `${subject} moves within VMEM`],
    ["send", `${subject} goes to another device`]]).get(event.kind);
}

export function describeState(trace, time) {
  if (isSkipped(trace, time)) return `Skipped: ${describeSkippedRange(trace)}. The totals below count every iteration.`;
  const now = findActiveEvents(trace, time);
  const core = now.find(isCoreEvent);
  if (!core) return time > 0 ? `Done after ${formatSeconds(trace.time_s)}.` : "";
  const units = [["mxu", "the MXUs"], ["vector", "the vector unit"]]
    .filter(([kind]) => now.some((event) => event.kind === kind)).map(([, name]) => name);
  const activity = core.kind === "work" ? `The core computes${units.length ? ` on ${units.join(" and ")}` : ""}.` :
    STALL_CAUSES.get(core.kind).now;
  const copies = getUnique(now.map(describeCopy).filter(Boolean));
  return `Iteration ${formatCount(core.step + 1)}. ` +
    `${activity}${copies.length ? ` Meanwhile ${copies.join(", and ")}.` : ""}`;
}

export function createStallTable(trace) {
  const { total, time_s: length } = trace;
  const rows = [["work", { label: "Computing", color: "blue" }], ...STALL_CAUSES]
    .map(([kind, cause]) => ({ ...cause, kind, time: total(kind).time_s }))
    .filter((row) => row.time > 0);
  const table = new Table([
    { title: "Core", value: (row) => row.label, show: (text, row) => [createSwatch(row.color), text] },
    createNumberColumn("Time", (row) => row.time, formatSeconds),
    createNumberColumn("Share", (row) => row.time / length, formatPercent),
    { title: "Why it waits", value: (row) => row.why || "", prose: true },
  ], rows, { sortedBy: 1 });
  return html("div", { class: "stalls" }, html("h3", {}, "Work and stalls, over all iterations"), table.element,
    createCaption(describeTraffic(trace), "The breakdown of the step counts all of an op's work and stalls under what ",
      "bounds it. ", describeScaling(trace)));
}

function describeTraffic({ total, is_of_one_core: isSingleCore }) {
  const moved = [["in", "reads", "from HBM"], ["out", "writes", "to HBM"], ["send", "sends", "over the links"]]
    .filter(([kind]) => total(kind).bytes > 0)
    .map(([kind, verb, where]) => `${verb} ${formatBytes(total(kind).bytes)} ${where}`);
  return moved.length > 0 && `${isSingleCore ? "This core" : "The op"} ${moved.join(" and ")}. `;
}

// An op's time comes from the cost model and the engine; its events are scaled to match.
function describeScaling({ time_s: length, alone_s: alone, events_s: events, kind }) {
  const differ = (a, b) => Math.abs(a / b - 1) > MIN_REPORTED_DIFFERENCE;
  if (!differ(events, length)) return "";
  const model = kind === "kernel" ? "With all its cores at HBM it takes" : "The formula for the whole op gives";
  return [
    `Played one by one, these events take ${formatSeconds(events)}. `,
    differ(events, alone) && `${model} ${formatSeconds(alone)}. `,
    differ(alone, length) &&
      `In this program, beside other transfers or on a slow chip, it takes ${formatSeconds(length)}. `,
    `The picture is scaled to ${formatSeconds(length)}.`,
  ];
}

// Returns why the op `name` has no trace, or "" if it is neither a matmul nor a kernel.
export function explainMissingTrace({ cheaper, too_long: tooLong, untiled, "most_drawn": maxCount }, name) {
  if (cheaper.includes(name)) return `Only the ${formatCount(maxCount)} longest-running distinct ops have their ` +
    `tiles drawn.`;
  if (tooLong.includes(name)) return "It has too many iterations to draw.";
  return untiled.includes(name) ? "It is timed from its name or its counts, so it has no tiles to draw." : "";
}
