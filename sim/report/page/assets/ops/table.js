// The table of a run's ops, with sorting, grouping and filtering.
import { createButton, createCaption, createClippedText, html, createMenu, createSection } from "../dom.js";
import { formatByteRate, formatCount, formatQuantity } from "../format.js";
import { formatFlopRate, formatPercent, formatSeconds } from "../format.js";
import { clamp, sum } from "../numbers.js";
import { GROUPINGS, groupOps } from "./groups.js";
import { Table, createNumberColumn } from "../table.js";
import { getResourceStyle, createSwatch } from "../theme.js";

function createFractionMeter(fraction, row) {
  const fill = { width: `${clamp(fraction || 0, 0, 1) * 100}%`,
    background: `var(--${getResourceStyle(row.bound).color})` };
  return [formatPercent(fraction), html("span", { class: "meter" }, html("span", { style: fill }))];
}

function createOpColumns(stepTime, reveal) {
  const createRateGetter = (amount) => (row) =>
    (row[amount] > 0 ? row[amount] / Math.max(row.total, row.background) : NaN);
  const showName = (name, row) =>
    (row.op && reveal ? createButton(createClippedText(name), () => reveal(row.op)) : createClippedText(name));
  return [
    { title: "Name", value: (row) => row.name, show: showName },
    createNumberColumn("Total", (row) => row.total, formatSeconds),
    { title: "Share", value: (row) => row.total / stepTime, show: createFractionMeter, number: true },
    { title: "Bound", value: (row) => row.bound,
      show: (bound) => [createSwatch(getResourceStyle(bound).color), getResourceStyle(bound).label] },
    createNumberColumn("Runs", (row) => row.count, formatCount),
    createNumberColumn("Each", (row) => (row.op ? row.op.time_s : NaN), formatSeconds),
    createNumberColumn("Compute", createRateGetter("flops"), formatFlopRate),
    createNumberColumn("HBM", createRateGetter("bytes"), formatByteRate),
    { title: "Note", value: (row) => (row.op ? row.op.note || row.op.category : ""), prose: true },
  ];
}

// `reveal(op)`, if given, shows an op on the timeline.
export function createOpTableSection({ ops, step_time_s: stepTime }, reveal) {
  if (!ops.length) return null;
  const table = new Table(createOpColumns(stepTime, reveal), [], { sortedBy: 1 });
  const status = createCaption();
  let grouping = GROUPINGS[0];
  const refresh = () => {
    const query = search.value.trim().toLowerCase();
    const matches = (op) =>
      [op.name, op.category, op.scope, op.source, op.note].some((text) => text.toLowerCase().includes(query));
    const found = query ? ops.filter(matches) : ops;
    const total = sum(found.map((op) => op.total_s));
    table.setRows(groupOps(found, grouping));
    status.textContent = `${formatQuantity(found.length, "op")}: ${formatSeconds(total)} on the core, ` +
      `${formatPercent(total / stepTime)} of the step.`;
  };
  const search = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: refresh });
  const groupMenu = createMenu("Group by", GROUPINGS.map(({ name }) => name), (index) => {
    grouping = GROUPINGS[index];
    refresh();
  });
  refresh();
  return createSection("Ops", [groupMenu, search], table.element, status);
}
