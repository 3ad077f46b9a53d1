// The page of `diff`: two runs, and the ops that explain the change between them.
import { createBarSection } from "../bars.js";
import { describeCaveats, formatStepTime } from "../caveats.js";
import { createCaption, createClippedText, createColumns, html, createMenu, createSection } from "../dom.js";
import { formatBytes, formatCount, formatQuantity, formatSeconds, formatSi, formatRatio } from "../format.js";
import { getBreakdownParts, createHeading, createMetricCards, createWarningList } from "../header.js";
import { groupBy, findMax, sum } from "../numbers.js";
import { Table, createNumberColumn } from "../table.js";

const createSignedFormatter = (format) => (change) => {
  if (!change) return Number.isNaN(change) ? "–" : "0";
  return `${change > 0 ? "+" : "−"}${format(Math.abs(change))}`;
};

function describeSide(sideName, side) {
  const slice = side.slices > 1 ? `${side.slices} × ${side.slice}` : side.slice;
  const flags = side.flags.length > 0 && ` with ${side.flags.join(" ")}`;
  return html("p", { class: "subtitle" }, html("b", {}, `${sideName} `), side.input, side.saved && ", a saved run",
    ` on ${slice}`, flags, describeCaveats(side) && html("span", { class: "alarm" }, `: ${describeCaveats(side)}`));
}

function describeGate({ passed, reason }) {
  if (passed === undefined) return null;
  return html("p", { class: passed ? "gate" : "gate alarm" }, html("b", {}, passed ? "Passed: " : "Failed: "), reason);
}

function createDiffMetrics(diff) {
  const { a, b } = diff;
  const peakChange = diff.hbm_peak_change_bytes ? createSignedFormatter(formatBytes)(diff.hbm_peak_change_bytes) :
    "as in A";
  return createMetricCards([
    { name: "Step time of A", value: a.step_time_s, format: () => formatStepTime(a) },
    { name: "Step time of B", value: b.step_time_s, format: () => formatStepTime(b),
      aside: createSignedFormatter(formatSeconds)(diff.step_time_change_s) },
    { name: "B over A", value: diff.step_time_ratio, format: formatRatio, alarm: diff.gate.passed === false },
    { name: "Peak HBM of B", value: b.hbm_peak_bytes, format: formatBytes, alarm: b.fits === false,
      aside: b.fits === false ? `${peakChange}; does not fit in ${formatBytes(b.hbm_size_bytes)}` : peakChange },
  ]);
}

function createPartsSection({ a, b }) {
  const partsOfB = getBreakdownParts(b);
  const rows = [
    ...getBreakdownParts(a).map((part, index) =>
      ({ name: part.label, a: part.value, b: partsOfB[index].value, format: formatSeconds })),
    { name: "Matmul work", a: a.flops, b: b.flops, format: (flops) => formatSi(flops, "FLOP") },
    { name: "HBM traffic", a: a.hbm_bytes, b: b.hbm_bytes, format: formatBytes },
    { name: "Peak HBM", a: a.hbm_peak_bytes, b: b.hbm_peak_bytes, format: formatBytes },
  ];
  const createAmountColumn = (sideName) => ({
    title: sideName.toUpperCase(), value: (row) => row[sideName], show: (value, row) => row.format(value), number: true,
  });
  const computeChange = (row) =>
    (Math.abs(row.b - row.a) < 1e-9 * row.a ? 0 : row.b - row.a); // stored values are rounded
  return createSection("Parts", null, new Table([
    { title: "Part", value: (row) => row.name },
    { title: "Change", value: computeChange, show: (change, row) =>
      createSignedFormatter(row.format)(change), number: true },
    createAmountColumn("a"),
    createAmountColumn("b"),
  ], rows).element);
}

const STATUS_LABELS = new Map([
  ["added", "Only in B"], ["removed", "Only in A"], ["changed", "Different work"],
  ["retimed", "Same work, different time"], ["unchanged", "Unchanged"],
]);

function createStatusSection(diff) {
  const rows = [...STATUS_LABELS].map(([status, name]) => ({ name, ...diff.by_status[status] }))
    .filter((row) => row.ops > 0);
  const isPartial = diff.a.unlisted_ops > 0 || diff.b.unlisted_ops > 0;
  if (isPartial || diff.unexplained_s) {
    rows.push({ name: isPartial ? "Not listed by A or B" : "Outside the ops", ops: NaN, change_s: diff.unexplained_s });
  }
  return createSection("Ops by status", null, new Table([
    { title: "Ops", value: (row) => row.name },
    createNumberColumn("Count", (row) => row.ops, formatCount),
    createNumberColumn("Change", (row) => row.change_s, createSignedFormatter(formatSeconds)),
  ], rows).element);
}

// A removed op's line number refers to A, so it is grouped separately from the same line number in B.
function getChangeSource(op) {
  const sourceInA = op.status === "removed" && op.source_a;
  return (sourceInA ? `${sourceInA} (in A)` : op.source_b).split("/").pop();
}

const CHANGE_GROUPINGS = [
  { name: "Nothing" },
  { name: "Source line", getKey: getChangeSource },
  { name: "Scope", getKey: (op) => op.scope.split("/").slice(0, -1).join("/") },
  { name: "Category", getKey: (op) => op.category },
  { name: "Status", getKey: (op) => op.status },
];

function buildChangeRows(ops, { getKey }) {
  const createRow = (op) => ({
    name: op.name_b || op.name_a, status: op.status, a: op.total_a_s, b: op.total_b_s, change: op.change_s,
    details: [op.how, getChangeSource(op), op.scope].filter(Boolean).join(" · "),
  });
  if (!getKey) return ops.map(createRow);
  return [...groupBy(ops, getKey)].map(([name, members]) => {
    const children = members.map(createRow);
    const getTotal = (key) => sum(children.map((child) => child[key]));
    return { name: name || "(none)", status: formatQuantity(children.length, "op"), details: "", children,
      a: getTotal("a"), b: getTotal("b"), change: getTotal("change") };
  });
}

// A slowdown extends right of the center, and a speedup left.
function createChangeBar(change, maxWidth) {
  const width = `${50 * Math.min(1, Math.abs(change) / maxWidth) || 0}%`;
  const bar = html("span", { class: change > 0 ? "slower" : "faster", style: { width } });
  return html("span", { class: "change-bar" }, bar);
}

function createChangedOpsSection({ ops }) {
  if (!ops.length) return null;
  let maxWidth = 0;
  let grouping = CHANGE_GROUPINGS[0];
  const table = new Table([
    { title: "Name", value: (row) => row.name, show: createClippedText },
    { title: "Change", value: (row) => row.change, order: (row) => Math.abs(row.change), number: true,
      show: (change) => [createSignedFormatter(formatSeconds)(change), createChangeBar(change, maxWidth)] },
    { title: "Status", value: (row) => row.status },
    createNumberColumn("In A", (row) => row.a, formatSeconds),
    createNumberColumn("In B", (row) => row.b, formatSeconds),
    { title: "How and where", value: (row) => row.details, prose: true },
  ], [], { sortedBy: 1 });
  const status = createCaption();
  const refresh = () => {
    const query = search.value.trim().toLowerCase();
    const found = ops.filter((op) =>
      Object.values(op).some((value) => typeof value === "string" && value.toLowerCase().includes(query)));
    const rows = buildChangeRows(found, grouping);
    maxWidth = findMax(rows.map((row) => Math.abs(row.change)));
    table.setRows(rows);
    const total = createSignedFormatter(formatSeconds)(sum(found.map((op) => op.change_s)));
    status.textContent = `${formatQuantity(found.length, "op")}, ${total} together.`;
  };
  const search = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: refresh });
  const groupMenu = createMenu("Group by", CHANGE_GROUPINGS.map(({ name }) => name), (index) => {
    grouping = CHANGE_GROUPINGS[index];
    refresh();
  });
  refresh();
  return createSection("Ops that differ", [groupMenu, search], table.element, status);
}

export function renderDiff({ diff, summary, warnings }) {
  const steps = [["A", diff.a], ["B", diff.b]].map(([label, side]) =>
    ({ label, parts: getBreakdownParts(side), text: formatSeconds(side.step_time_s) }));
  return [
    createHeading("What changed from A to B", []),
    describeSide("A", diff.a),
    describeSide("B", diff.b),
    html("p", { class: "summary" }, summary),
    describeGate(diff.gate),
    createDiffMetrics(diff),
    createWarningList(warnings),
    createBarSection("Step time", steps, formatSeconds, { keys: getBreakdownParts(diff.a) }),
    createColumns(createPartsSection(diff), createStatusSection(diff)),
    createChangedOpsSection(diff),
  ];
}
