// Gantt chart of a tile trace: a lane per unit, a bar per event, and a cursor at the current time.
import { createDetailList, svg } from "../dom.js";
import { createFigure, drawLabel, drawLegend, measureText } from "../figure.js";
import { formatBytes, formatCount, formatSeconds, trimZeros } from "../format.js";
import { groupBy, findMax } from "../numbers.js";
import { listMultiples, roundTickInterval } from "../scales.js";
import { getCssColor } from "../theme.js";
import { STALL_CAUSES, getBlockColor, describeSkippedRange } from "./events.js";

const TILE_LANE_PITCH = 26;
const TILE_LANES = [
  { name: "DMA in", kinds: ["in"], color: getBlockColor },
  { name: "In VMEM", kinds: ["move"], color: getBlockColor, isOptional: true },
  { name: "MXU", kinds: ["mxu"], color: () => "blue" },
  { name: "Vector", kinds: ["vector"], color: () => "teal" },
  { name: "DMA out", kinds: ["out"], color: getBlockColor },
  { name: "Links", kinds: ["send"], color: getBlockColor, isOptional: true },
  { name: "Stalls", kinds: [...STALL_CAUSES.keys()], color: (event) => STALL_CAUSES.get(event.kind).color },
];

function describeTileEvent(lane, event) {
  const cause = STALL_CAUSES.get(event.kind);
  return createDetailList(cause ? `Stall: ${cause.label}` : lane.name, [
    ["Iteration", formatCount(event.step + 1)],
    ["Time", `${formatSeconds(event.end_s - event.start_s)} from ${formatSeconds(event.start_s, 5)}`],
    ["Copies", event.bytes > 0 && `${formatBytes(event.bytes)}${event.array ? ` of ${event.array.name}` : ""}`],
    ["Why", cause && cause.now],
  ]);
}

function buildTileLegend(trace) {
  const copied = trace.operands.filter((operand) =>
    trace.events.some((event) => event.array === operand && event.kind !== "use"));
  const causes = [...STALL_CAUSES]
    .filter(([kind]) => trace.total(kind).time_s > trace.time_s / 10000).map(([, cause]) => cause);
  const groupByColor = (items, name) => [...groupBy(items, (item) => item.color)]
    .map(([color, group]) => ({ color, label: name(group) }));
  return [
    ...groupByColor(copied, (group) => `Copy of ${group.map((operand) => operand.name).join(", ")}`),
    ...trace.events.some((event) => event.kind === "in" && !event.array) ?
      [{ color: "gray", label: trace.kind === "matmul" ? "Prefetch" : "Other copies" }] : [],
    ...groupByColor(causes, (group) => `Stall: ${group.map((cause) => cause.label).join(", ")}`),
  ];
}

// The parts of an event that lie outside the gap, as [start, end].
function getVisibleIntervals({ start_s: start, end_s: end }, skipped) {
  const parts = skipped ? [[start, Math.min(end, skipped.start)], [Math.max(start, skipped.end), end]] : [[start, end]];
  return parts.filter(([from, to]) => to > from);
}

function drawTileLane(trace, lane, x, y) {
  const marks = [];
  const bars = trace.events.filter((event) => lane.kinds.includes(event.kind)).map((event) =>
    getVisibleIntervals(event, trace.skipped).map(([from, to]) => {
      const width = x(to) - x(from);
      const middle = x(from) + width / 2;
      const step = formatCount(event.step + 1);
      const isNumbered = lane.name !== "Stalls" && width > measureText(step) + 5;
      marks.push({ x: middle, y, halfWidth: width / 2, describe: () => describeTileEvent(lane, event) });
      // A thin gap separates adjacent bars.
      const box = { x: x(from), y: y - 10, width: width > 4 ? width - 0.6 : Math.max(width, 0.3), height: 20 };
      return [
        svg("rect", { ...box, style: { fill: getCssColor(lane.color(event)) } }),
        isNumbered && drawLabel(step, middle, y, "middle", { class: "on-color" }),
      ];
    }));
  const shapes = svg("g", { "data-lane": lane.name }, bars);
  return { shapes: [drawLabel(lane.name, 0, y, "start", { class: "strong" }), shapes], marks };
}

function drawTileTicks({ time_s: length, skipped }, x, top) {
  const drawn = skipped ? length - (skipped.end - skipped.start) : length;
  const step = roundTickInterval((drawn / (x(length) - x(0))) * 70);
  const last = formatSeconds(length);
  const ticks = listMultiples(0, skipped ? skipped.start : length, step)
    .map((time) => [x(time), trimZeros(formatSeconds(time))])
    .filter(([at, text]) => at + measureText(text) + 14 < x(length) - measureText(last));
  return [
    ticks.map(([at, text]) =>
      [svg("path", { class: "axis", d: `M${at} ${top}v-12` }), drawLabel(text, at + 4, top - 8)]),
    svg("path", { class: "axis", d: `M${x(0)} ${top}H${x(length)}v-12` }),
    drawLabel(last, x(length) - 4, top - 8, "end", { class: "strong length" }),
  ];
}

function drawSkippedRange(trace, x, top, bottom) {
  const [left, right] = [x(trace.skipped.start), x(trace.skipped.end)];
  const lines = [describeSkippedRange(trace), "skipped", formatSeconds(trace.skipped.end - trace.skipped.start)];
  const middle = `translate(${(left + right) / 2} ${(top + bottom) / 2})`;
  const fits = findMax(lines.map(measureText)) < right - left - 6;
  return [
    svg("rect", { class: "gap", x: left + 1, y: top + 1, width: Math.max(0, right - left - 2), height: bottom - top }),
    fits ? svg("g", { transform: middle }, lines.map((text, i) => drawLabel(text, 0, 15 * (i - 1), "middle"))) :
      drawLabel(`${lines[0]} skipped`, 0, 0, "middle", { transform: `${middle} rotate(-90)` }),
  ];
}

// Returns a figure with show(time). A click calls onSelect(position).
export function createTileLanes(trace, axis, onSelect) {
  const lanes = TILE_LANES.filter((lane) => !lane.isOptional || trace.total(lane.kinds[0]).time_s > 0);
  const left = 62;
  const timeCursor = svg("path", { class: "time-cursor" });
  let [now, availableWidth] = [0, 1];
  const x = (time) => left + axis.getPosition(time) * availableWidth;
  const show = (time) => {
    now = time;
    timeCursor.setAttribute("transform", `translate(${x(time)} 0)`);
  };
  const diagram = createFigure("Tiles over time", (width) => {
    availableWidth = width - left - 2;
    const key = drawLegend(buildTileLegend(trace), width < 600 ? 0 : left, width);
    const top = key.height + 18;
    const bottom = top + lanes.length * TILE_LANE_PITCH + 2;
    const drawn = lanes.map((lane, index) => drawTileLane(trace, lane, x, top + 2 + (index + 0.5) * TILE_LANE_PITCH));
    const rules = lanes.map((_, index) => `M0 ${top + 2 + (index + 1) * TILE_LANE_PITCH}H${width}`).join("");
    timeCursor.setAttribute("d", `M0 ${top}V${bottom}`);
    show(now);
    const shapes = [key.shapes, svg("path", { class: "grid", d: rules }), drawn.map((lane) => lane.shapes),
      trace.skipped && drawSkippedRange(trace, x, top, bottom), drawTileTicks(trace, x, top), timeCursor];
    return { height: bottom + 2, shapes, marks: drawn.flatMap((lane) => lane.marks) };
  });
  diagram.element.addEventListener("click", (event) =>
    onSelect((event.clientX - diagram.element.getBoundingClientRect().left - left) / availableWidth));
  return { ...diagram, show };
}
