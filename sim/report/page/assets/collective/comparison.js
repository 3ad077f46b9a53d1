// The `compare` page for a collective: one series per machine.
import { createBarSection } from "../bars.js";
import { createCaption, createSection } from "../dom.js";
import { formatByteRate, formatCount, formatQuantity, formatSeconds } from "../format.js";
import { createHeading, formatSliceName, createMetricCards, createWarningList } from "../header.js";
import { maxBy, getUnique, groupBy } from "../numbers.js";
import { Table, createNumberColumn, createTimeColumn } from "../table.js";
import { getSeriesColor } from "../theme.js";
import { createSizeCharts, createSizeColumn, sortRowsBySize, getTimeParts, TIME_PART_KEYS } from "./sizes.js";

// With --algorithm all, the series has the machine's fastest algorithm at each size.
function buildMachineSeries(run, index) {
  const label = formatSliceName(run);
  const all = sortRowsBySize(run.collective)
    .map((row) => ({ ...row, machine: label, members: run.collective.group_size }));
  const findFastest = (group) => maxBy(group, (row) => -row.time_s) || group[0];
  const rows = [...groupBy(all, (row) => row.size).values()].map(findFastest);
  return { label, color: getSeriesColor(index), rows, all };
}

function createMachineMetrics(lines, hasRange) {
  const createMetric = (name, rows, score, value, format) => {
    const row = maxBy(rows, score);
    return row ? { name, value: value(row), format, aside: `${row.machine}, ${row.sizeText}` } : {};
  };
  const findFastest = (name, index) =>
    createMetric(name, lines.map((line) => line.rows.at(index)), (row) => -row.time_s, (row) =>
      row.time_s, formatSeconds);
  const getBandwidth = (row) => row.bus_bandwidth;
  return createMetricCards([
    hasRange ? findFastest("Fastest when small", 0) : {},
    findFastest(hasRange ? "Fastest when large" : "Fastest", -1),
    createMetric("Highest bus bandwidth", lines.flatMap((line) => line.rows), getBandwidth, getBandwidth,
      formatByteRate),
  ]);
}

function createMachineTable(rows) {
  return new Table([
    { title: "Slice", value: (row) => row.machine },
    createNumberColumn("Devices", (row) => row.members, formatCount),
    createSizeColumn(),
    { title: "Algorithm", value: (row) => row.algorithm },
    createTimeColumn("Time", (row) => row.time_s, (row) => row.time_range_s),
    createNumberColumn("Lower bound", (row) => row.lower_bound_s, formatSeconds),
    createNumberColumn("Bus bandwidth", (row) => row.bus_bandwidth, formatByteRate),
  ], rows, { firstPage: 24 }).element;
}

export function renderCollectiveComparison(report) {
  const lines = report.results.map(buildMachineSeries).filter((line) => line.rows.length);
  const hasRange = lines.some((line) => line.rows.length > 1);
  const machines = report.results.map((run) =>
    `${formatSliceName(run)}: ${formatQuantity(run.collective.group_size, "device")}`);
  const bars = lines.map(({ label, rows }) => ({ label, parts: getTimeParts(rows.at(-1)) }));
  const sizes = getUnique(lines.map((line) => line.rows.at(-1).sizeText));
  const after = createCaption(`For ${sizes.join(", ")}`, sizes.length > 1 ? ", since the groups differ in size." : ".");
  const [first] = report.results;
  return [
    createHeading(`Comparison of ${first.collective.kind || report.name}`, [...machines, ...first.changes]),
    createMachineMetrics(lines, hasRange),
    createWarningList(report.warnings),
    hasRange && createSizeCharts(lines, []),
    createBarSection(hasRange ? "Time at the largest size" : "Time", bars, formatSeconds,
      { keys: TIME_PART_KEYS, after }),
    createSection("Results", null,
      createMachineTable(lines.flatMap((line) => line.all).sort((a, b) => a.bytes - b.bytes))),
  ];
}
