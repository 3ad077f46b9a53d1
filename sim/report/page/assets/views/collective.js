// The `collective` page: animation, algorithms, sizes, phases and link load.
import { createBarSection } from "../bars.js";
import { createSizeCharts, createSizeColumn } from "../collective/sizes.js";
import { sortRowsBySize, getTimeParts, TIME_PART_KEYS } from "../collective/sizes.js";
import { createPlayerSection } from "../collective/player.js";
import { createCaption, createSection } from "../dom.js";
import { formatByteRate, formatBytes, formatQuantity, formatPercent, formatSeconds, formatRatio } from "../format.js";
import { createHeading, describeMachine, formatSliceName, createMetricCards, createWarningList } from "../header.js";
import { maxBy, getUnique, groupBy } from "../numbers.js";
import { Table, createNumberColumn, createTimeColumn } from "../table.js";
import { getSeriesColor } from "../theme.js";
import { createLinkLoadSection } from "../torus/torus.js";

// An algorithm remains one series when larger sizes are offloaded to SparseCores.
function buildAlgorithmSeries(rows) {
  const lines = groupBy(rows, (row) => row.algorithm.replace(/ on (SparseCores|the collectives engine)$/, ""));
  return [...lines].map(([label, members], index) => ({ label, color: getSeriesColor(index), rows: members }));
}

function createAlgorithmsSection(candidates, { collective, slice }) {
  const defaultIntroduction = slice.cables > 0 ? "The default on this network is" : "XLA is expected to choose";
  const bound = candidates[0].lower_bound_s;
  const bars = candidates.map((row) => ({
    label: row.algorithm,
    parts: getTimeParts(row),
    text: formatSeconds(row.time_s) +
      (bound > 0 && row.time_s < 100 * bound ? `, ${formatRatio(row.time_s / bound)}` : ""),
  }));
  const lowerBound = { label: "Lower bound", color: "teal" };
  const after = createCaption(
    `For ${candidates[0].sizeText}. Each time is also a multiple of the lower bound, which no algorithm can beat here.`,
    collective.xla_algorithm && ` ${defaultIntroduction} ${collective.xla_algorithm}.`);
  return createBarSection("Algorithms",
    [{ label: lowerBound.label, parts: [{ ...lowerBound, value: bound }] }, ...bars], formatSeconds,
    { keys: TIME_PART_KEYS, after });
}

function createSizeTable(rows) {
  return new Table([
    createSizeColumn(),
    { title: "Algorithm", value: (row) => row.algorithm },
    createTimeColumn("Time", (row) => row.time_s, (row) => row.time_range_s),
    createNumberColumn("Latency", (row) => row.latency_s, formatSeconds),
    createNumberColumn("Transfer", (row) => row.transfer_s, formatSeconds),
    createNumberColumn("Lower bound", (row) => row.lower_bound_s, formatSeconds),
    createNumberColumn("Algorithm bandwidth", (row) => row.algorithm_bandwidth, formatByteRate),
    createNumberColumn("Bus bandwidth", (row) => row.bus_bandwidth, formatByteRate),
  ], rows, { firstPage: 50 }).element;
}

function createCollectiveMetrics(row) {
  return createMetricCards([
    { name: `Time for ${formatBytes(row.size)}`, value: row.time_s, format: formatSeconds, aside: row.algorithm },
    { name: "Lower bound", value: row.lower_bound_s, format: formatSeconds,
      aside: `${formatPercent(row.lower_bound_s / row.time_s)} of the time` },
    { name: "Algorithm bandwidth", value: row.algorithm_bandwidth, format: formatByteRate, aside: "size over time" },
    { name: "Bus bandwidth", value: row.bus_bandwidth, format: formatByteRate, aside: "through each device" },
  ]);
}

function createPhasesSection(row) {
  const phases = row.phases.map((phase) => ({ label: phase.label, parts: getTimeParts(phase) }));
  const after = createCaption(`The ${row.algorithm} algorithm on ${row.sizeText}.`);
  return createBarSection("Phases", phases, formatSeconds, { keys: TIME_PART_KEYS, after });
}

function describeBottleneck(row) {
  if (row.latency_s > row.transfer_s)
    return `Latency-bound: ${formatPercent(row.latency_s / row.time_s)} of the time is the fixed cost of starts and ` +
      `hops.`;
  const link = row.busiest_link;
  return `Bandwidth-bound: ${formatPercent(row.transfer_s / row.time_s)} of the time moves data.` +
    (link.name &&
      ` The busiest link, ${link.name}, carries ${formatBytes(link.bytes)} in ${formatSeconds(link.busy_s)}.`);
}

export function renderCollective(report) {
  const { kind, group_size: groupSize, groups } = report.collective;
  const rows = sortRowsBySize(report.collective);
  // The row that the rest of the report, such as the links' load, describes.
  const main = maxBy(rows, (row) => -Math.abs(row.time_s - report.step_time_s));
  const candidates = rows.filter((row) => row.size === rows.at(-1).size);
  const grouping = `${formatQuantity(groups, "group")} of ${formatQuantity(groupSize, "device")}`;
  const summary = main && describeBottleneck(main);
  return [
    createHeading(`${kind} on ${formatSliceName(report)}`,
      [candidates[0]?.sizeText, grouping, ...describeMachine(report)], summary),
    main && createCollectiveMetrics(main),
    createWarningList(report.warnings),
    getUnique(rows.map((row) => row.size)).length > 1 && createSizeCharts(buildAlgorithmSeries(rows), rows),
    createPlayerSection(report.collective),
    candidates.length > 1 && createAlgorithmsSection(candidates, report),
    main && createPhasesSection(main),
    createLinkLoadSection(report),
    createSection("Sizes", null, createSizeTable(rows)),
  ];
}
