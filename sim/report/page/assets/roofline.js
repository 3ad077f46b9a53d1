// Roofline chart: each op's FLOP/s against its arithmetic intensity.
import { createCaption, createDetailList, createSection, svg } from "./dom.js";
import { createFigure } from "./figure.js";
import { formatByteRate, formatQuantity, formatSignificant } from "./format.js";
import { formatFlopRate, formatPercent, formatTick, formatSi } from "./format.js";
import { groupBy, sum } from "./numbers.js";
import { describeOp } from "./ops/tooltip.js";
import { drawDot, drawAnnotation, drawPlotFrame, formatPath } from "./plot.js";
import { createLogScale } from "./scales.js";
import { getCssColor, getResourceStyles, getResourceStyle } from "./theme.js";

const MAX_DOTS = 500;

// Merges ops at the same point, such as those of unrolled layers, into one dot. Sorts by total time, descending.
function mergeRooflineDots(ops) {
  const getPointKey = (op) =>
    [op.bound, formatSignificant(op.flops / op.hbm_bytes, 2), formatSignificant(op.flops / op.time_s, 2)].join();
  const dots = [...groupBy(ops, getPointKey).values()].map((group) => ({
    op: group[0],
    others: group.length - 1,
    intensity: group[0].flops / group[0].hbm_bytes,
    rate: group[0].flops / group[0].time_s,
    total: sum(group.map((op) => Math.max(0, op.total_s))),
  }));
  return dots.sort((a, b) => b.total - a.total).slice(0, MAX_DOTS);
}

function drawRoof(frame, device, xScale, yScale) {
  const { peak_flops_per_s: peak, hbm_bandwidth: bandwidth } = device;
  const first = Math.max(xScale.low, yScale.low / bandwidth);
  const slopeStart = [frame.x(first), frame.y(first * bandwidth)];
  const ridge = [frame.x(peak / bandwidth), frame.y(peak)];
  const degrees = (Math.atan2(ridge[1] - slopeStart[1], ridge[0] - slopeStart[0]) * 180) / Math.PI;
  const transform = `translate(${(slopeStart[0] + ridge[0]) / 2} ${(slopeStart[1] + ridge[1]) / 2}) rotate(${degrees})`;
  return [
    svg("path", { class: "limit", d: formatPath([ridge, [ridge[0], frame.bottom]]) }),
    svg("path", { class: "roof", d: formatPath([slopeStart, ridge, [frame.right, ridge[1]]]) }),
    drawAnnotation(`HBM ${formatByteRate(bandwidth)}`, 0, -11, "middle", { transform }),
    drawAnnotation(`bf16 peak ${formatFlopRate(peak)}`, frame.right - 4, ridge[1] - 16, "end"),
    drawAnnotation(`ridge point ${formatSignificant(peak / bandwidth)}`, ridge[0] + 5, frame.bottom - 10, "start",
      { class: "halo" }),
  ];
}

function drawRoofline(width, run, dots) {
  const { peak_flops_per_s: peak, hbm_bandwidth: bandwidth } = run.device;
  const whole = { intensity: run.flops / run.hbm_bytes, rate: run.flops / run.step_time_s };
  const hasWhole = [whole.intensity, whole.rate].every((value) => value > 0 && value < Infinity);
  const all = hasWhole ? [...dots, whole] : dots;
  const xScale = createLogScale([peak / bandwidth / 8, (peak / bandwidth) * 4, ...all.map((d) => d.intensity)],
    formatTick);
  const yScale = createLogScale([peak * 1.2, peak / 10, ...all.map((d) => d.rate)], formatSi);
  const keys = getResourceStyles(dots.map(({ op }) => op.bound));
  const titles = { xTitle: "Arithmetic intensity (FLOP/B of HBM traffic)", yTitle: "FLOP/s" };
  const frame = drawPlotFrame(width, { xScale, yScale, keys, ...titles });
  const getPosition = (item) => ({ x: frame.x(item.intensity), y: frame.y(item.rate) });
  const marks = dots.map((item) => ({ ...getPosition(item), describe: () => describeOp(item.op, [
    ["Share of step", formatPercent(item.total / run.step_time_s)],
    ["Together with", item.others && formatQuantity(item.others, "similar op")],
  ]) }));
  const shapes = dots.map((item, index) => drawDot(marks[index].x, marks[index].y,
    3 + 8 * Math.sqrt(item.total / dots[0].total || 0), getResourceStyle(item.op.bound).color, 0.8));
  if (hasWhole) {
    const { x, y } = getPosition(whole);
    const pairs = [["Speed", formatFlopRate(whole.rate)], ["Arithmetic intensity", formatSignificant(whole.intensity)]];
    shapes.push(svg("path",
      { class: "dot", d: `M${x} ${y - 6}l6 6-6 6-6-6z`, style: { fill: getCssColor("foreground") } }),
    drawAnnotation("whole step", x, y + 17, "middle"));
    marks.push({ x, y, describe: () => createDetailList("The whole step", pairs) });
  }
  return { height: frame.height, shapes: [frame.shapes, drawRoof(frame, run.device, xScale, yScale), shapes], marks };
}

export function createRooflineSection(run) {
  const computeOps = run.ops.filter((op) => op.flops > 0 && op.time_s > 0);
  const placed = computeOps.filter((op) => op.hbm_bytes > 0);
  if (!placed.length || !(run.device.peak_flops_per_s > 0 && run.device.hbm_bandwidth > 0)) return null;
  const dots = mergeRooflineDots(placed);
  const { element, save } = createFigure("Roofline", (width) => drawRoofline(width, run, dots));
  const resident = computeOps.length - placed.length;
  return createSection("Roofline", save, element, createCaption(
    "Ops with matmul FLOPs, coloured by what bounds them. A larger dot takes more of the step.",
    resident > 0 && ` Not drawn: ${formatQuantity(resident, "op")} with no HBM traffic.`,
    dots.length === MAX_DOTS && ` Only the ${MAX_DOTS} largest dots are drawn.`));
}
