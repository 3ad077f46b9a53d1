// Formats a collective's size, and charts its results by size.
import { createColumns, createDetailList, createSection } from "../dom.js";
import { createFigure } from "../figure.js";
import { formatByteRate, formatBytes, formatCount, formatTimeWithInterval, formatSeconds } from "../format.js";
import { drawLineChart } from "../plot.js";
import { createLinearScale, createLogScale } from "../scales.js";

const KINDS_WITH_SHARDS = ["all-gather", "reduce-scatter"];

export const TIME_PART_KEYS = [{ label: "Latency", color: "gray" }, { label: "Transfer", color: "purple" }];
export const getTimeParts = (item) =>
  [item.latency_s, item.transfer_s].map((value, part) => ({ ...TIME_PART_KEYS[part], value }));

export const createSizeColumn = () =>
  ({ title: "Size", value: (row) => row.size, show: (_, row) => row.sizeText, number: true });

// Returns the rows sorted by `size`, the byte count of the whole array. For all-gather and reduce-scatter, `sizeText`
// also gives the shard size.
export function sortRowsBySize({ kind, group_size: members, rows }) {
  return rows.map((row) => {
    const size = kind === "all-gather" ? row.bytes * members : row.bytes;
    const shards = KINDS_WITH_SHARDS.includes(kind) ? ` (${formatCount(members)} × ${formatBytes(size / members)})` :
      "";
    return { ...row, size, sizeText: formatBytes(size) + shards };
  }).filter((row) => row.size > 0).sort((a, b) => a.size - b.size);
}

function createSizeChart(title, lines, key, yScale, limits) {
  const describe = (line, row) => () => createDetailList(`${line.label}, ${row.sizeText}`, [
    ["Algorithm", row.algorithm !== line.label && row.algorithm],
    ["Time", formatTimeWithInterval(row.time_s, row.time_range_s)],
    ["Lower bound", formatSeconds(row.lower_bound_s)],
    ["Bus bandwidth", formatByteRate(row.bus_bandwidth)],
  ]);
  const series = lines.map((line) => ({
    ...line,
    points: line.rows.filter((row) => row[key] > 0)
      .map((row) => ({ x: row.size, y: row[key], describe: describe(line, row) })),
  }));
  const xScale = createLogScale(lines.flatMap((line) => line.rows.map((row) => row.size)), formatBytes, { base: 2 });
  const axes = { xScale, yScale, xTitle: "Size of the whole array", yTitle: title };
  const { element, save } = createFigure(title, (width) => drawLineChart(width, axes, [...limits, ...series]));
  return createSection(title, save, element);
}

// Each of `lines` is {label, color, rows}. The dashed limits come from `boundRows`, which may be empty.
export function createSizeCharts(lines, boundRows) {
  const rows = lines.flatMap((line) => line.rows);
  const bounded = boundRows.filter((row) => row.lower_bound_s > 0 && row.time_s > 0);
  const createLimitSeries = (label, points) => (points.length ? [{ label, color: "muted", limit: true, points }] : []);
  const timeScale = createLogScale([...rows.map((row) => row.time_s), bounded.at(-1)?.lower_bound_s], formatSeconds);
  const timeBounds = bounded.map((row) => ({ x: row.size, y: row.lower_bound_s }))
    .filter(({ y }) => y >= timeScale.low);
  const bandwidthBounds = bounded.map((row) =>
    ({ x: row.size, y: (row.bus_bandwidth * row.time_s) / row.lower_bound_s }))
    .filter(({ y }) => y > 0);
  const bandwidthScale =
    createLinearScale([...rows.map((row) => row.bus_bandwidth), ...bandwidthBounds.map(({ y }) => y)], formatByteRate);
  return createColumns(createSizeChart("Time", lines, "time_s", timeScale,
    createLimitSeries("Lower bound", timeBounds)),
  createSizeChart("Bus bandwidth", lines, "bus_bandwidth", bandwidthScale,
    createLimitSeries("At the lower bound", bandwidthBounds)));
}
