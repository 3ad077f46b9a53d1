// Assigns spans to lanes and rows, and builds a time axis that compresses fast-forwarded iterations.
import { searchFirstIndex, groupBy, findMax, sum } from "../numbers.js";
import { getResourceStyle } from "../theme.js";

const LANE_ORDER = ["core", "dma", "ici", "dcn", "sparsecore", "host"];
const MAX_ROWS = 6;

// Spans that overlap take separate rows; past MAX_ROWS they share the last one.
function packRows(spans) {
  const rows = [];
  for (const span of spans) {
    const isFree = (row) => row[row.length - 1].maxEnd <= span.start * (1 + 1e-12);
    const row = rows.find(isFree) || rows[MAX_ROWS - 1];
    // `maxEnd` is monotonic along a row, which allows binary search.
    span.maxEnd = Math.max(span.end, row ? row[row.length - 1].maxEnd : 0);
    if (row) row.push(span);
    else rows.push([span]);
  }
  return rows;
}

function decodeSpans(spans, ops) {
  return spans
    .filter((span) => span.start_s >= 0 && span.duration_s >= 0 && (span.repeats > 0 || ops[span.op]))
    .map((span) => ({ ...span, op: ops[span.op], start: span.start_s, end: span.start_s + span.duration_s }))
    .sort((a, b) => a.start - b.start);
}

// One core lane per device class. Unless the classes are synchronized, it includes their fast-forwarded spans.
function buildDeviceLanes({ devices, spans: watchedSpans }, ops, areSynchronized) {
  const isShown = (span) => span.lane === "core" && !(areSynchronized && span.repeats > 0);
  return devices.map(({ device, watched, spans }) => ({
    name: "core",
    watched,
    label: `Device ${device}${watched ? " *" : ""}`,
    rows: packRows(decodeSpans(watched ? watchedSpans : spans, ops).filter(isShown)),
  })).filter((lane) => lane.rows.length);
}

// HBM traffic of the ops that occupy the core. Reuses the core's spans, adding `hbmUtilization` to each.
function buildTrafficLane(core, bandwidth, mark) {
  const spans = core.rows[0].filter(({ op }) => op && op.hbm_bytes > 0 && !(op.background_s > 0));
  for (const span of spans) span.hbmUtilization = Math.min(span.op.hbm_bytes / span.duration_s / bandwidth, 1);
  return spans.length && bandwidth > 0 ? [{ name: "traffic", label: `HBM${mark}`, rows: [spans] }] : [];
}

// Returns `lanes` as {name, label, rows}, the spans of fast-forwarded iterations, and the `end` time.
export function layOutTimeline({ timeline, ops, placement, device, step_time_s: stepTime }) {
  const spans = decodeSpans(timeline.spans, ops);
  const byLane = groupBy(spans.filter((span) => !(span.repeats > 0)), (span) => span.lane);
  const areSynchronized = !(placement.parts > 1);
  const devices = buildDeviceLanes(timeline, ops, areSynchronized);
  const mark = devices.length ? " *" : "";
  const units = LANE_ORDER.filter((name) => byLane.has(name) && !(devices.length && name === "core"))
    .map((name) => ({ name, label: getResourceStyle(name).label + mark, rows: packRows(byLane.get(name)) }));
  const cores = [...devices, ...units.filter((lane) => lane.name === "core")];
  const watched = devices.length ? devices.find((lane) => lane.watched) : cores[0];
  const traffic = watched ? buildTrafficLane(watched, device.hbm_bandwidth, mark) : [];
  return {
    lanes: [...cores, ...traffic, ...units.filter((lane) => lane.name !== "core")],
    fastForwards: areSynchronized ? spans.filter((span) => span.repeats > 0) : [],
    end: findMax([stepTime, 1e-12, findMax(spans.map((span) => span.end))]),
  };
}

// Returns a piecewise linear map from time to a position in [0, 1].
export function createTimeAxis({ fastForwards, end }, toScale) {
  const drawn = Math.max(end - sum(fastForwards.map((fastForward) => fastForward.duration_s)), end * 1e-12);
  const maxFastForwardWidth = toScale ? Infinity : drawn * Math.min(0.1, 0.3 / fastForwards.length);
  const pieces = [];
  let time = 0;
  let length = 0;
  const extend = (until, maxWidth) => {
    if (until <= time) return;
    const width = Math.min(until - time, maxWidth);
    pieces.push({ start: time, end: until, from: length, slope: width / (until - time) });
    [time, length] = [until, length + width];
  };
  for (const fastForward of fastForwards.filter((candidate) => candidate.duration_s > maxFastForwardWidth)) {
    extend(fastForward.start, Infinity);
    extend(fastForward.end, maxFastForwardWidth);
  }
  extend(end, Infinity);
  const getPosition = (when) => {
    const piece = pieces[Math.min(searchFirstIndex(pieces, (p) => p.end >= when), pieces.length - 1)];
    return (piece.from + (when - piece.start) * piece.slope) / length;
  };
  return { getPosition, length, uncompressed: pieces.filter((piece) => piece.slope === 1) };
}
