// The page of `run` and `gemm`.
import { createBarSection } from "../bars.js";
import { createCaption, createColumns, html } from "../dom.js";
import { formatByteRate, formatBytes, formatDollars, formatFlopRate } from "../format.js";
import { formatPercent, formatSeconds, formatThroughput, formatRatio } from "../format.js";
import { createBreakdownBar, createHeading, describeMachine } from "../header.js";
import { formatSliceName, createMetricCards, createWarningList } from "../header.js";
import { createTileTraceSection } from "../tile_trace/section.js";
import { createLargestBuffersSection, createMemorySection } from "../memory.js";
import { createOpTableSection } from "../ops/table.js";
import { createPowerSection } from "../power.js";
import { createRooflineSection } from "../roofline.js";
import { createTimelineSection } from "../timeline/timeline.js";
import { createLinkLoadSection } from "../torus/torus.js";
import { getWorkMetrics } from "../work_metrics.js";

function createRunMetrics(run) {
  const { device, utilization, workload, step_time_range_s: range } = run;
  const overflows = run.memory.fits === false;
  const hasTinyCost = run.cost_per_step_usd < 1e-4;
  const work = getWorkMetrics(run);
  const isLowerBound = run.step_time_is_lower_bound;
  const qualify = (qualifier, format) => (value) => (isLowerBound ? `${qualifier} ` : "") + format(value);
  const rangeText = range.length ? `90% prediction interval: ${range.map((end) => formatSeconds(end)).join(" to ")}` :
    "on the device";
  const timedPart = isLowerBound ? ", in the timed part" : "";
  return createMetricCards([
    { name: "Step time", value: run.step_time_s, format: qualify("at least", formatSeconds), alarm: isLowerBound,
      aside: isLowerBound ? "no upper bound is known" : rangeText },
    { name: `Throughput, ${work.noun}/s`, value: work.rate, format: qualify("at most", formatThroughput),
      aside: `${formatThroughput(work.perChip)} per chip` },
    workload.mfu > 0 ?
      { name: "Model FLOP utilisation", value: workload.mfu, format: formatPercent,
        aside: `hardware ${formatPercent(utilization.flops)}` } :
      { name: "FLOP utilisation", value: utilization.flops, format: formatPercent,
        aside: `${formatFlopRate(run.flops_per_s_per_chip)} per chip${timedPart}` },
    { name: "HBM bandwidth", value: utilization.hbm, format: formatPercent,
      aside: `of ${formatByteRate(device.hbm_bandwidth)}${timedPart}` },
    { name: "HBM peak", value: run.hbm_peak_bytes, format: formatBytes, alarm: overflows,
      aside: `${overflows ? "does not fit in" : "of"} ${formatBytes(device.hbm_size_bytes)}` },
    { name: hasTinyCost ? "Cost of a million steps" : "Cost of a step", format: qualify("at least", formatDollars),
      value: run.cost_per_step_usd * (hasTinyCost ? 1e6 : 1),
      aside: work.noun ? `${formatDollars(work.cost)} for 1M ${work.noun}` : "for the chips in use" },
  ]);
}

function createSensitivitySection({ sensitivity, step_time_s: stepTime }) {
  const rows = sensitivity.map((row) => ({
    label: row.resource,
    parts: [{ label: "Saves", color: "teal", value: stepTime - row.step_time_s }],
    text: `${formatRatio(row.speedup)}: a step of ${formatSeconds(row.step_time_s)}`,
  }));
  return createBarSection("What would help", rows, formatSeconds,
    { after: createCaption("The time that twice as much of each saves.") });
}

export function createRunDetails(run) {
  const trace = createTileTraceSection(run);
  const timeline = createTimelineSection(run, trace.selectOp);
  const reportedDeviceRun = { ...run, ops: run.ops.filter((op) => !(op.device >= 0)) }; // excludes other devices' ops
  const memory = createMemorySection(run);
  const buffers = createLargestBuffersSection(run);
  // If one op dominates the step, its tile trace is more informative than the timeline and comes first.
  const isOneOp = run.inside.drawn.some((drawn) => drawn.time_s > run.step_time_s / 2);
  return [
    isOneOp ? [trace.element, timeline.element] : [timeline.element, trace.element],
    createColumns(createRooflineSection(reportedDeviceRun), memory || buffers),
    createOpTableSection(reportedDeviceRun, timeline.reveal),
    createLinkLoadSection(run),
    createColumns(createSensitivitySection(run), memory && buffers, createPowerSection(run)),
  ];
}

export function renderRun(report) {
  return [
    createHeading(`${report.name} on ${formatSliceName(report)}`, describeMachine(report), report.summary),
    report.lower_bound_causes.map((cause) => html("p", { class: "summary" }, cause.message)),
    createRunMetrics(report),
    createBreakdownBar(report),
    createWarningList(report.warnings),
    createRunDetails(report),
  ];
}
