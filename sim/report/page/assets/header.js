// The page header: title, bottleneck, summary metrics and warnings.
import { drawStackedBar } from "./bars.js";
import { createDetailList, html } from "./dom.js";
import { createFigure, drawLegend } from "./figure.js";
import { formatCount, formatQuantity, formatPercent, formatSeconds } from "./format.js";
import { sum } from "./numbers.js";

export function createHeading(title, subtitle, summary) {
  document.title = `${title} · tpusim`;
  return [
    html("h1", {}, title),
    html("p", { class: "subtitle" }, subtitle.filter(Boolean).join(" · ")),
    summary && html("p", { class: "summary" }, summary),
  ];
}

// Each item is {name, value, format}, with optional `aside` and `alarm`. Items with no value are omitted.
export function createMetricCards(items) {
  return html("dl", { class: "metrics" }, items.filter((item) => item.value > 0).map((item) => html("div", {},
    html("dt", {}, item.name),
    html("dd", { class: item.alarm ? "value alarm" : "value" }, item.format(item.value)),
    html("dd", { class: "aside" }, item.aside))));
}

export function createWarningList(warnings) {
  return warnings.length > 0 && html("details", { class: "warnings", open: warnings.length <= 3 && "" },
    html("summary", {}, formatQuantity(warnings.length, "warning")),
    html("ul", {}, warnings.map((warning) => html("li", {}, warning))));
}

export const formatSliceName = ({ slice }) => (slice.slices > 1 ? `${slice.slices} × ${slice.name}` : slice.name);

export function describeMachine({ slice, placement, workload, changes }) {
  const isInName = slice.cables > 0 && slice.name.endsWith(slice.shape);
  const shape = slice.shape && slice.chips > 1 && !isInName ? ` as ${slice.shape.replace(/x/g, "×")}` : "";
  const each = slice.slices > 1 ? "each " : "";
  return [
    slice.chips > 0 && `${each}${formatQuantity(slice.chips, "chip")}${shape}${slice.twisted ? ", twisted" : ""}`,
    workload.batch > 0 && `batch ${formatCount(workload.batch)}`,
    placement.devices > 1 && (workload.sharding.description || placement.description),
    slice.devices_per_chip === 2 && "a device is half a chip",
    changes.join(" "),
  ];
}

export function getBreakdownParts({ breakdown }) {
  return [
    { label: "Compute", color: "blue", value: breakdown.compute_s },
    { label: "Memory", color: "orange", value: breakdown.memory_s },
    { label: "Exposed communication", color: "purple", value: breakdown.communication_s },
    { label: "Overhead", color: "gray", value: breakdown.overhead_s },
  ];
}

export function createBreakdownBar(run) {
  const parts = getBreakdownParts(run).filter((part) => part.value > 0);
  const total = sum(parts.map((part) => part.value));
  const keys = parts.map((part) => ({ ...part, label: `${part.label} ${formatPercent(part.value / total)}` }));
  const describe = (part) => createDetailList(part.label, [["Time", formatSeconds(part.value)]]);
  return parts.length > 0 && createFigure("Where the time goes", (width) => {
    const key = drawLegend(keys, 0, width);
    const bar = drawStackedBar(parts, { left: 0, y: key.height + 9, pixelsPerUnit: width / total, describe });
    return { height: key.height + 18, shapes: [key.shapes, bar.shapes], marks: bar.marks };
  }).element;
}
