// The pages of `plan`: the shardings of a step, or the ways to serve a load.
import { createBarSection } from "../bars.js";
import { describeCaveats, markLowerBounds } from "../caveats.js";
import { createCaption, createSection } from "../dom.js";
import { formatBytes, formatCount, formatQuantity } from "../format.js";
import { formatDollars, formatPercent, formatSeconds, formatThroughput } from "../format.js";
import { getBreakdownParts, createHeading, createMetricCards, createWarningList } from "../header.js";
import { Table, createNumberColumn, createTimeColumn } from "../table.js";
import { describeTrace, createLatencyCurves, createServiceSelector } from "./serving.js";

const MAX_DRAWN_PLANS = 10;

const formatPlanNote = (plan) =>
  [plan.error.split(":")[0] || plan.reason || plan.limit, plan.too_close_to_call && "too close to call"]
    .filter(Boolean).join("; ");

export function renderShardingPlan(report) {
  const plans = report.plans.filter((plan) => plan.fits && !describeCaveats(plan));
  const [fastest] = plans;
  const bars = plans.slice(0, MAX_DRAWN_PLANS).map((plan, index) =>
    ({ label: `${index + 1}. ${plan.sharding_description}`, parts: getBreakdownParts({ breakdown: plan }) }));
  const table = new Table([
    createNumberColumn("Rank", (plan) => report.plans.indexOf(plan) + 1, formatCount),
    markLowerBounds(
      createTimeColumn("Step time", (plan) => plan.step_time_s, (plan) =>
        [plan.step_time_low_s, plan.step_time_high_s])),
    createNumberColumn("MFU", (plan) => plan.mfu, formatPercent),
    createNumberColumn("HBM peak", (plan) => plan.hbm_peak_bytes, formatBytes),
    { title: "Flags", value: (plan) => plan.flags, prose: true },
    { title: "Against the fastest", value: formatPlanNote, prose: true },
  ], report.plans).element;
  return [
    createHeading(`Plans for ${report.name}`,
      [report.phase, formatQuantity(report.chips, "chip"), `batch ${formatCount(report.batch)}`],
      fastest
        ? `${plans.length} of ${formatQuantity(report.plans.length, "plan")} fit. The fastest is ${fastest.flags}.`
        : "No plan fits."),
    fastest && createMetricCards([
      { name: "Step time", value: fastest.step_time_s, format: formatSeconds,
        aside: `${formatSeconds(fastest.step_time_low_s)} to ${formatSeconds(fastest.step_time_high_s)}` },
      { name: "Tokens/s", value: fastest.tokens_per_s, format: formatThroughput },
      { name: "MFU", value: fastest.mfu, format: formatPercent },
      { name: "HBM peak", value: fastest.hbm_peak_bytes, format: formatBytes },
    ]),
    createWarningList(report.warnings),
    createBarSection("The fastest plans", bars, formatSeconds, { keys: getBreakdownParts(report) }),
    createSection("Plans", null, table),
  ];
}

export function renderCapacityPlan(report) {
  const plans = report.plans.filter((plan) => plan.price_per_hour_usd > 0);
  const bars = plans.slice(0, MAX_DRAWN_PLANS).map((plan) => ({
    label: `${formatCount(plan.chips)} ${plan.generation} chips, ${plan.sharding_description}`,
    parts: [{ label: "Cost per hour", color: "teal", value: plan.price_per_hour_usd }],
  }));
  const table = new Table([
    { title: "Flags", value: (plan) => plan.flags },
    createNumberColumn("Cost per hour", (plan) => plan.price_per_hour_usd, formatDollars),
    createNumberColumn("TTFT, P99", (plan) => plan.ttft_p99_s, formatSeconds),
    createNumberColumn("TPOT, P99", (plan) => plan.tpot_p99_s, formatSeconds),
    createNumberColumn("In target", (plan) => plan.attainment, formatPercent),
    { title: "Limited by", value: formatPlanNote, prose: true },
  ], report.plans).element;
  const targets = report.targets && `${formatPercent(report.attainment)} within ${report.targets}`;
  return [
    createHeading(`Plans for serving ${report.name}`,
      [`${formatThroughput(report.request_rate)} requests/s`, targets, describeTrace(report.trace)], report.summary),
    createWarningList(report.warnings),
    createBarSection("Cost per hour", bars, formatDollars),
    createLatencyCurves(report.results),
    createSection("Plans", null, table,
      createCaption("Slices are rented whole. Latencies are of one replica with its share of the load.")),
    report.results.length > 0 &&
      createServiceSelector(report.results, "One replica of each generation's cheapest plan"),
  ];
}
