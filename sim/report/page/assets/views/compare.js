// The page of `compare`: one program on several slices.
import { createBarSection } from "../bars.js";
import { describeCaveats, formatStepTime, markLowerBounds } from "../caveats.js";
import { renderCollectiveComparison } from "../collective/comparison.js";
import { createCaption, createColumns, html, createMenu, replaceContent, createSection } from "../dom.js";
import { formatBytes, formatCount, formatDollars, formatPercent, formatSeconds, formatRatio } from "../format.js";
import { getBreakdownParts, createHeading, formatSliceName, createMetricCards, createWarningList } from "../header.js";
import { maxBy, getUnique } from "../numbers.js";
import { createRunDetails } from "./run.js";
import { Table, createNumberColumn, createTimeColumn } from "../table.js";
import { getWorkMetrics } from "../work_metrics.js";

// Labels results that use half a chip, since they are compared with whole chips.
const formatResultName = (run) => formatSliceName(run) + (run.placement.chips < 1 ? " (½ chip)" : "");

// As in the text report: MFU, which excludes recomputation, for a model; hardware utilization for a program.
const getUtilization = (run) => (run.workload.mfu > 0 ? run.workload.mfu : run.utilization.flops);

function createMetricSection(title, results, value, format, color) {
  const rows = results.map((run) =>
    ({ label: formatResultName(run), parts: [{ label: title, color, value: value(run) }], text: format(value(run)) }));
  return createBarSection(title, rows, format);
}

function createResultsTable(results, unit) {
  const showCaveats = (text) => html("span", { class: "alarm" }, text);
  return new Table([
    { title: "Slice", value: formatResultName },
    createNumberColumn("Chips", (run) => run.placement.chips, (chips) => (chips < 1 ? "½" : formatCount(chips))),
    markLowerBounds(createTimeColumn("Step time", (run) => run.step_time_s, (run) => run.step_time_range_s)),
    createNumberColumn("Speed-up", (run) => run.speedup, formatRatio),
    createNumberColumn(unit.noun ? "MFU" : "Utilisation", getUtilization, formatPercent),
    createNumberColumn(`Cost of ${unit.costUnit}`, (run) => getWorkMetrics(run).cost, formatDollars),
    createNumberColumn("HBM peak", (run) => run.hbm_peak_bytes, formatBytes),
    { title: "Bottleneck", value: (run) => run.summary.split(":")[0] },
    ...(results.some(describeCaveats) ? [{ title: "Note", value: describeCaveats, show: showCaveats }] : []),
  ], results).element;
}

function createDetailSection(results) {
  const container = html("div");
  const show = (index) => replaceContent(container, createRunDetails(results[index]));
  show(0);
  return [createSection("One slice in detail", createMenu("Slice", results.map(formatResultName), show)), container];
}

function createBestMetrics(results, unit) {
  const rankable = results.filter((run) => !describeCaveats(run));
  const createMetric = (name, value, sign, format) => {
    const run = maxBy(rankable, (candidate) => (value(candidate) > 0 ? sign * value(candidate) : NaN));
    return run ? { name, value: value(run), format, aside: formatResultName(run) } : {};
  };
  return createMetricCards([
    unit.noun ? createMetric("Fastest", (run) => getWorkMetrics(run).rate, 1, unit.formatRate) :
      createMetric("Fastest step", (run) => run.step_time_s, -1, formatSeconds),
    createMetric("Peak throughput per chip", (run) => getWorkMetrics(run).perChip, 1, unit.formatRate),
    createMetric(unit.noun ? "Best MFU" : "Best utilisation", getUtilization, 1, formatPercent),
    createMetric(`Lowest cost of ${unit.costUnit}`, (run) => getWorkMetrics(run).cost, -1, formatDollars),
  ]);
}

export function renderComparison(report) {
  if (report.results.some((run) => run.collective.rows.length)) return renderCollectiveComparison(report);
  const results = report.results.filter((run) => run.step_time_s > 0);
  const unit = getWorkMetrics(results[0] || report);
  const batchesDiffer = getUnique(results.map((run) => run.workload.batch)).length > 1;
  const steps = results.map((run) => ({
    label: formatResultName(run),
    parts: getBreakdownParts(run),
    text: [
      formatStepTime(run),
      batchesDiffer && `batch ${formatCount(run.workload.batch)}`,
      describeCaveats(run),
    ].filter(Boolean).join(", "),
  }));
  return [
    createHeading(`Comparison of ${report.name}`, [...results.map(formatSliceName), ...(results[0] || report).changes],
      report.summary),
    createBestMetrics(results, unit),
    createWarningList(report.warnings),
    createBarSection("Step time", steps, formatSeconds, { keys: getBreakdownParts(report) }),
    createColumns(
      createMetricSection("Throughput per chip", results, (run) =>
        getWorkMetrics(run).perChip, unit.formatRate, "blue"),
      createMetricSection(`Cost of ${unit.costUnit}`, results, (run) =>
        getWorkMetrics(run).cost, formatDollars, "teal")),
    createSection("Results", null, createResultsTable(results, unit),
      report.baseline && createCaption(`A speed-up is throughput against that of ${report.baseline}.`)),
    results.some((run) => run.ops.length) && createDetailSection(results),
  ];
}
