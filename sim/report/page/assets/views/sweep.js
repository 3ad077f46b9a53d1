// The page of `sweep`: any result against any parameter, the Pareto front, and the table.
import { describeCaveats } from "../caveats.js";
import { createCaption, createColumns, createDetailList, html, createMenu, createSection } from "../dom.js";
import { createFigure } from "../figure.js";
import { formatBytes, formatCount, formatQuantity, formatDollars } from "../format.js";
import { formatPercent, formatSeconds, formatSi, formatThroughput, formatRatio } from "../format.js";
import { createHeading, createMetricCards, createWarningList } from "../header.js";
import { maxBy, getUnique, groupBy, findMax, findMin } from "../numbers.js";
import { drawLineChart } from "../plot.js";
import { createCategoryScale, createLinearScale, createLogScale } from "../scales.js";
import { coerceNumber } from "../schema/coerce.js";
import { Table, createNumberColumn } from "../table.js";
import { getSeriesColor } from "../theme.js";

const METRICS = [
  { key: "step_time_s", title: "Step time", format: formatSeconds },
  { key: "e2el_median_s", title: "End-to-end latency", format: formatSeconds },
  { key: "step_time_low_s", title: "90% interval, low", format: formatSeconds },
  { key: "step_time_high_s", title: "90% interval, high", format: formatSeconds },
  { key: "hbm_peak_bytes", title: "HBM peak", format: formatBytes, base: 1024 },
  { key: "flops_utilization", title: "FLOP utilisation", format: formatPercent },
  { key: "tokens_per_s", title: "Tokens/s", format: formatThroughput },
  { key: "samples_per_s", title: "Samples/s", format: formatThroughput },
  { key: "output_tokens_per_s", title: "Output tokens/s", format: formatThroughput },
  { key: "ttft_median_s", title: "First token", format: formatSeconds },
  { key: "tpot_median_s", title: "Time per token", format: formatSeconds },
  { key: "goodput", title: "Goodput", format: formatPercent },
  { key: "mfu", title: "MFU", format: formatPercent },
  { key: "communication_s", title: "Exposed communication", format: formatSeconds },
  { key: "watts_per_chip", title: "Power per chip", format: (value) => formatSi(value, "W") },
  { key: "flops_per_j", title: "Energy efficiency", format: (value) => formatSi(value, "FLOP/J") },
  { key: "relative_area", title: "Relative area", format: formatRatio },
];

const getString = (row, key) =>
  (["string", "number", "boolean"].includes(typeof row.get(key)) ? `${row.get(key)}` : "");
const getNumber = (row, { key, factor = 1 }) => coerceNumber(row.get(key)) * factor;
const formatSettings = (row, names) => names.map((name) => `${name} ${getString(row, name)}`).join(", ");
const fitsInHbm = (row) => row.get("fits") !== false;
const describeRowCaveats = (row) => describeCaveats({
  fits: row.get("fits"), compiles: row.get("compiles"), step_time_is_lower_bound: row.get("step_time_is_lower_bound"),
});
const isRankable = (row) => !describeRowCaveats(row);

function formatMetric(row, metric) {
  const isBound = row.get("step_time_is_lower_bound") === true && metric.key === "step_time_s";
  return `${isBound ? "at least " : ""}${metric.format(getNumber(row, metric))}`;
}

const COST_WORDING = { noun: "Cost", less: "cheaper" };

// Returns the two Pareto objectives. A model's cost, and its training time, are per token or sample.
function getParetoObjectives(rows, front) {
  if (rows.some((row) => row.has("e2el_median_s"))) {
    return {
      time: { key: "pareto_time_s", format: formatSeconds, title: "End-to-end latency" },
      cost: { key: "pareto_cost_usd", format: formatDollars, title: "Cost of a million tokens", factor: 1e6,
        ...COST_WORDING },
    };
  }
  const noun = ["tokens", "samples"].find((name) => rows.some((row) => coerceNumber(row.get(`${name}_per_s`)) > 0));
  const isTimePerUnit = rows.some((row) => row.get("pareto_time_s") !== row.get("step_time_s"));
  const describePerUnit = (subject) => ({ title: `${subject} of a million ${noun}`, factor: 1e6 });
  const describeCost = (subject) => (noun ? describePerUnit(subject) : { title: `${subject} of a step` });
  const costs = new Map([
    ["energy",
      { key: "pareto_energy_j", format: (value) => formatSi(value, "J"), noun: "Energy", less: "more energy-efficient",
        ...describeCost("Energy") }],
    ["area", { key: "pareto_area_mm2", format: (value) => `${formatCount(value)} mm²`, noun: "Area", less: "smaller",
      title: "Area of the chips" }],
  ]);
  return {
    time: { key: "pareto_time_s", format: formatSeconds,
      ...(isTimePerUnit ? describePerUnit("Time") : { title: "Step time" }) },
    cost: costs.get(front) ||
      { key: "pareto_cost_usd", format: formatDollars, ...COST_WORDING, ...describeCost("Cost") },
  };
}

function createPoint(row, x, metric, { varied, metrics }) {
  const describe = () => createDetailList(formatSettings(row, varied), [
    ...metrics.map((shown) => [shown.title, formatMetric(row, shown)]),
    ["Note", describeRowCaveats(row) || false],
  ]);
  return { x, y: getNumber(row, metric), hollow: !isRankable(row), describe };
}

// Logarithmic only when a linear axis would cluster most points near zero.
function createMetricScale(rows, metric, fromZero) {
  const values = rows.map((row) => getNumber(row, metric));
  if (findMin(values) > 0 && findMax(values) > 30 * findMin(values))
    return createLogScale(values, metric.format, { base: metric.base ? 2 : 10 });
  return createLinearScale(values, metric.format, { base: metric.base, fromZero });
}

function drawTrend(width, sweep, { setting, metric }) {
  const rows = sweep.rows.filter((row) => getNumber(row, metric) >= 0);
  const others = sweep.varied.filter((name) => name !== setting);
  const xScale = createCategoryScale(getUnique(sweep.rows.map((row) => getString(row, setting))));
  const series = [...groupBy(rows, (row) => formatSettings(row, others))].map(([label, members], index) => ({
    label,
    color: getSeriesColor(index),
    points: members.map((row) => createPoint(row, getString(row, setting), metric, sweep)),
  }));
  const yScale = createMetricScale(rows, metric, true);
  return drawLineChart(width, { xScale, yScale, xTitle: setting, yTitle: metric.title }, series);
}

function createTrendSection(sweep) {
  const { varied, metrics, rows } = sweep;
  const setting = maxBy(varied, (name) => getUnique(rows.map((row) => getString(row, name))).length);
  const options = { setting, metric: metrics[0] };
  const { element, redraw, save } = createFigure("Trend", (width) => drawTrend(width, sweep, options));
  const onSelect = (key, choices) => (index) => {
    options[key] = choices[index];
    redraw();
  };
  const menus = html("div", { class: "controls" },
    createMenu("Show", metrics.map(({ title }) => title), onSelect("metric", metrics)),
    varied.length > 1 && createMenu("Against", varied, onSelect("setting", varied), varied.indexOf(setting)));
  return createSection("Trend", save, element, menus,
    createCaption("Settings are evenly spaced, in the order of the sweep.",
      !rows.every(isRankable) && " A hollow point does not fit, would not compile or is only a lower bound."));
}

function createParetoSection(sweep) {
  const { time, cost } = sweep;
  const rows = sweep.rows.filter((row) => getNumber(row, time) > 0 && getNumber(row, cost) > 0);
  if (rows.length < 2) return null;
  const listPoints = (onFront) => rows.filter((row) => (row.get("pareto") === true) === onFront)
    .map((row) => createPoint(row, getNumber(row, time), cost, sweep)).sort((a, b) => a.x - b.x);
  const series = [
    { label: "Other points", color: "gray", points: listPoints(false), scattered: true },
    { label: "Pareto front", color: "blue", points: listPoints(true) },
  ];
  const axes = { xScale: createMetricScale(rows, time, false), yScale: createMetricScale(rows, cost, false),
    xTitle: time.title, yTitle: cost.title };
  const title = `${cost.noun} against time`;
  const { element, save } = createFigure(title, (width) => drawLineChart(width, axes, series));
  return createSection(title, save, element,
    createCaption(`No point that is ranked is both faster and ${cost.less} than one on the front.`));
}

function createPointsTable({ varied, metrics, rows }) {
  // Settings sort in the order of the sweep, which is right for "512KiB, 1MiB" too.
  const createSettingColumn = (name) => {
    const ranks = new Map(getUnique(rows.map((row) => getString(row, name))).map((text, rank) => [text, rank]));
    return { title: name, value: (row) => getString(row, name), order: (row) => `${ranks.get(getString(row, name))}` };
  };
  const formatNote = (row) =>
    getString(row, "error") || describeRowCaveats(row) || (row.get("pareto") === true && "Pareto front") || "";
  const showNote = (text, row) => html("span", { class: row.get("pareto") !== true && "alarm" }, text);
  return new Table([
    ...varied.map(createSettingColumn),
    ...metrics.map((metric) => ({
      ...createNumberColumn(metric.title, (row) => getNumber(row, metric)), show: (_, row) => formatMetric(row, metric),
    })),
    { title: "Note", value: formatNote, show: showNote, prose: true },
  ], rows, { firstPage: 50 }).element;
}

function createSweepMetrics({ varied, rows, time, cost }) {
  const createMinimumMetric = (metric) => {
    const name = `${metric.title}, at best`;
    const row = maxBy(rows.filter(isRankable), (candidate) => -getNumber(candidate, metric));
    return row ? { name, value: getNumber(row, metric), format: metric.format, aside: formatSettings(row, varied) } :
      {};
  };
  const createCountMetric = (name, predicate) =>
    ({ name, value: rows.filter(predicate).length, format: formatCount,
      aside: `of ${formatQuantity(rows.length, "point")}` });
  return createMetricCards([
    createMinimumMetric(time),
    createMinimumMetric(cost),
    createCountMetric("On the Pareto front", (row) => row.get("pareto") === true),
    createCountMetric("Do not fit in HBM", (row) => !fitsInHbm(row) && !getString(row, "error")),
    { ...createCountMetric("Failed", (row) => getString(row, "error")), alarm: true },
  ]);
}

// Describes the parameter with the largest effect on time when the others are held constant.
function describeDominantParameter({ varied, rows, time }) {
  const timed = rows.filter((row) => getNumber(row, time) > 0);
  const computeSpread = (group) => {
    const values = group.map((row) => getNumber(row, time));
    return findMax(values) / findMin(values);
  };
  const computeEffect = (setting) => {
    const others = varied.filter((name) => name !== setting);
    return findMax([...groupBy(timed, (row) => formatSettings(row, others)).values()].map(computeSpread));
  };
  const setting = maxBy(varied, computeEffect);
  const isSignificant = (name) => computeEffect(name) > 1.005;
  if (!isSignificant(setting)) return timed.length > 1 && "No setting changes the time.";
  const subject = setting === "on" ? "The slice" : setting;
  const idle = varied.filter((name) =>
    !isSignificant(name) && getUnique(timed.map((row) => getString(row, name))).length > 1);
  return `${subject} ${varied.length > 1 ? "matters most, and " : ""}changes the time by up to ` +
    `${formatRatio(computeEffect(setting))}.${idle.map((name) => ` ${name} changes it by under 0.5%.`).join("")}`;
}

function mergePointWarnings(warnings, rows) {
  const texts = rows.flatMap((row) => row.get("warnings")).filter((text) => typeof text === "string");
  const pointWarnings = [...groupBy(texts, String)].filter(([text]) => !warnings.includes(text));
  return [...warnings, ...pointWarnings.map(([text, all]) => `${formatQuantity(all.length, "point")}: ${text}`)];
}

export function renderSweep({ name, warnings, fixed, varied, rows, front }) {
  const { time, cost } = getParetoObjectives(rows, front);
  const isPresent = (metric) => rows.some((row) => getNumber(row, metric) > 0);
  const present = METRICS.filter(isPresent);
  const metrics = [...present.slice(0, 1), ...[cost].filter(isPresent), ...present.slice(1)];
  const sweep = { varied, rows, metrics, time, cost };
  return [
    createHeading(`Sweep of ${name}`, [formatQuantity(rows.length, "point"), varied.join(" × "), fixed.join(" ")],
      describeDominantParameter(sweep)),
    createSweepMetrics(sweep),
    createWarningList(mergePointWarnings(warnings, rows)),
    createColumns(varied.length > 0 && metrics.length > 0 && createTrendSection(sweep), createParetoSection(sweep)),
    createSection("Points", null, createPointsTable(sweep)),
  ];
}
