// The pages of `serve`, and of a comparison of serving.
import { createCaption, createColumns, createDetailList } from "../dom.js";
import { html, createMenu, replaceContent, createSection } from "../dom.js";
import { createFigure } from "../figure.js";
import { formatCount, formatQuantity, formatDollars } from "../format.js";
import { formatTimeWithInterval, formatPercent, formatSeconds, formatThroughput } from "../format.js";
import { createHeading, formatSliceName, createMetricCards, createWarningList } from "../header.js";
import { drawCurve, drawLineChart, drawPlotFrame } from "../plot.js";
import { createLinearScale, createLogScale } from "../scales.js";
import { Table, createNumberColumn, createTimeColumn } from "../table.js";
import { getSeriesColor } from "../theme.js";

const LATENCIES = [
  { key: "ttft_s", title: "Time to first token" },
  { key: "tpot_s", title: "Time per output token" },
  { key: "itl_s", title: "Inter-token latency" },
  { key: "e2el_s", title: "End-to-end latency" },
];

const formatReplicaName = (service) => `${service.slice.name}, ${service.sharding.description}`;

function createCurveSection(services, key, title) {
  const series = services.map((service, index) => ({
    label: formatReplicaName(service),
    color: getSeriesColor(index),
    points: service.curve.filter((point) => point[key] > 0 && point.output_tokens_per_s_per_chip > 0).map((point) => ({
      x: point.output_tokens_per_s_per_chip,
      y: point[key],
      describe: () => createDetailList(formatReplicaName(service), [
        ["Concurrency", formatCount(point.concurrency)],
        ["Output tokens/s per chip", formatThroughput(point.output_tokens_per_s_per_chip)],
        [title, formatSeconds(point[key])],
      ]),
    })),
  }));
  const points = series.flatMap((line) => line.points);
  if (!points.length) return null;
  const axes = {
    xScale: createLinearScale(points.map(({ x }) => x), formatThroughput),
    yScale: createLogScale(points.map(({ y }) => y), formatSeconds),
    xTitle: "Output tokens/s per chip",
    yTitle: `${title}, median`,
  };
  const name = `${title} against throughput`;
  const { element, save } = createFigure(name, (width) => drawLineChart(width, axes, series));
  return createSection(name, save, element,
    createCaption("One replica, with 1, 2, 4 and more concurrent requests. Lower and further right is better."));
}

export const createLatencyCurves = (services) => createColumns(
  createCurveSection(services, "tpot_median_s", "Time per token"),
  createCurveSection(services, "ttft_median_s", "First token"));

// Each of `lines` is {label, color, key}.
function createHistorySection(title, history, lines, yScale) {
  const xScale = createLinearScale(history.map((row) => row.time_s), formatSeconds, { headroom: 1 });
  const draw = (width) => {
    const keys = lines.length > 1 ? lines : [];
    const frame = drawPlotFrame(width, { xScale, yScale, xTitle: "Time", yTitle: title, keys });
    const projectLine = (line) => history.map((row) => [frame.x(row.time_s), frame.y(row[line.key])]);
    const marks = history.map((row) => ({
      x: frame.x(row.time_s),
      y: frame.y(row[lines[0].key]),
      describe: () => createDetailList(`At ${formatSeconds(row.time_s)}`,
        lines.map((line) => [line.label, yScale.format(row[line.key])])),
    }));
    return { ...frame, shapes: [frame.shapes, lines.map((line) => drawCurve(projectLine(line), line.color))], marks };
  };
  const { element, save } = createFigure(title, draw);
  return createSection(`${title} over time`, save, element);
}

function createHistoryCharts(service) {
  const isValid = (row) => Object.values(row).every((value) => value >= 0) && row.cache_share <= 1;
  const history = service.history.filter(isValid);
  const requests = [
    { label: "Running", color: "blue", key: "running" },
    { label: "Waiting", color: "orange", key: "waiting" },
  ];
  const requestCounts = history.flatMap((row) => [row.running, row.waiting, 5]);
  return history.length > 1 && createColumns(
    createHistorySection("Requests", history, requests, createLinearScale(requestCounts, formatCount)),
    createHistorySection("Cache in use", history, [{ label: "In use", color: "teal", key: "cache_share" }],
      createLinearScale([1], formatPercent, { headroom: 1 })));
}

export function createServiceSelector(services, title) {
  const container = html("div");
  const show = (index) => replaceContent(container, createHistoryCharts(services[index]));
  show(0);
  return [createSection(title, createMenu("Slice", services.map(formatReplicaName), show)), container];
}

function createLatencyTable(service) {
  const createLatencyColumn = (title, kind) =>
    createTimeColumn(title, ({ key }) => service[key][kind], ({ key }) => service[key][`${kind}_range`]);
  return new Table([{ title: "Latency", value: (row) => row.title }, createLatencyColumn("Mean", "mean"),
    createLatencyColumn("Median", "median"),
    createLatencyColumn("P99", "p99")], LATENCIES.filter(({ key }) => service[key].mean > 0)).element;
}

export function describeTrace({ format, time_unit: unit, block_tokens: blockTokens }) {
  if (!format) return null;
  const times = unit === "none" ? "no times" : `times in ${unit}`;
  return `${format} trace, ${times}${blockTokens > 0 ? `, ${formatCount(blockTokens)} tokens per hash id` : ""}`;
}

function describeLoad({ load }) {
  return [
    `${formatQuantity(load.prompts, "request")} of ${formatCount(load.mean_input_tokens)} tokens in ` +
      `and ${formatCount(load.mean_output_tokens)} out`,
    load.request_rate > 0 && `${formatThroughput(load.request_rate)} requests/s`,
    load.max_concurrency > 0 && `at most ${formatCount(load.max_concurrency)} concurrent`,
    describeTrace(load.trace),
  ];
}

function createServiceMetrics(service) {
  const [low, high] = service.output_tokens_per_s_range;
  const createLatencyMetric = (name, { median, p99 }) =>
    ({ name, value: median, format: formatSeconds, aside: `median; P99 ${formatSeconds(p99)}` });
  return createMetricCards([
    { name: "Output tokens/s", value: service.output_tokens_per_s, format: formatThroughput,
      aside: `${formatThroughput(low)} to ${formatThroughput(high)}` },
    { name: "Requests/s", value: service.requests_per_s, format: formatThroughput, alarm: service.overloaded,
      aside: service.overloaded ? "overloaded"
        : service.goodput.attainment >= 0 && `${formatPercent(service.goodput.attainment)} in target` },
    createLatencyMetric("First token", service.ttft_s),
    createLatencyMetric("Time per token", service.tpot_s),
    { name: "Cost per 1M tokens", value: service.cost_per_million_tokens_usd, format: formatDollars,
      aside: "of output" },
  ]);
}

export function renderService(report) {
  const replicas = `${formatQuantity(report.replicas, "replica")} (${report.sharding.description})`;
  return [
    createHeading(`${report.name} served on ${formatSliceName(report)}`,
      [report.engine, replicas, ...describeLoad(report), ...report.changes],
      report.summary),
    createServiceMetrics(report),
    createWarningList(report.warnings),
    createHistoryCharts(report),
    createLatencyCurves([report]),
    createSection("Latencies", null, createLatencyTable(report)),
  ];
}

export function renderServiceComparison(report) {
  const services = report.results.filter((service) => service.requests_per_s > 0);
  const formatNote = (service) => service.error || (service.overloaded ? "overloaded" : "");
  const table = new Table([
    { title: "Slice", value: (service) => service.slice.name },
    createNumberColumn("Replicas", (service) => service.replicas, formatCount),
    createNumberColumn("Output tokens/s", (service) => service.output_tokens_per_s, formatThroughput),
    ...[["First token", "ttft_s"], ["Time per token", "tpot_s"]].map(([title, key]) => ({
      ...createNumberColumn(title, (service) => service[key].median, formatSeconds),
      show: (time, service) => formatTimeWithInterval(time, service[key].median_range),
    })),
    createNumberColumn("Cost per 1M tokens", (service) => service.cost_per_million_tokens_usd, formatDollars),
    { title: "Note", value: formatNote, prose: true },
  ], report.results).element;
  return [
    createHeading(`Serving ${report.name}`, services.length ? describeLoad(services[0]) : [], report.summary),
    createWarningList(report.warnings),
    createLatencyCurves(services),
    createSection("Under this load", null, table, createCaption("Latencies are medians.")),
    services.length > 0 && createServiceSelector(services, "One slice in detail"),
  ];
}
