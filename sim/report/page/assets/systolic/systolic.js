// The page of tpusim systolic.
import { createCaption, createClippedText, html, replaceContent, createSection } from "../dom.js";
import { initializeTheme } from "../theme.js";
import { createTracePlayer } from "./player.js";
import { DATAFLOWS, PHASES } from "./captions.js";

const MAX_LAYERS = 1000;

const formatGrouped = (count) => Number(count).toLocaleString("en-US");
const formatFraction = (fraction) => (fraction === null ? "–" : `${Number((100 * fraction).toPrecision(3))}%`);

function formatHeading({ array, layers }) {
  const work = layers.length > 1 ? `${layers.length} layers` : `${layers[0].m}×${layers[0].n}×${layers[0].k}`;
  const mxu = array.generation ? ` (one ${array.generation} MXU)` : "";
  return `${work} on ${array.rows}×${array.columns} PEs${mxu}`;
}

function createCycleBar(counts, longest) {
  const parts = [...PHASES.keys()].map((phase) => {
    const cycles = counts[`${phase}_cycles`];
    const style = { width: `${(100 * cycles) / longest}%` };
    return html("span", { class: phase, style, title: `${phase}: ${formatGrouped(cycles)} cycles` });
  });
  return html("td", { class: "bar-cell" }, html("div", { class: "bar" }, parts));
}

// Each of `metrics` is [heading, key]. Every table also has cycles, utilization and a bar of the phases.
function createCycleTable(heading, rows, getName, metrics) {
  const longest = Math.max(1, ...rows.map((row) => row.cycles));
  const createNumberCells = (tag, texts) => texts.map((text) => html(tag, { class: "number" }, text));
  const head = html("tr", {}, html("th", {}, heading), createNumberCells("th", ["Cycles", "Utilisation"]),
    html("th", {}, "Phases"), createNumberCells("th", metrics.map(([title]) => title)));
  const body = rows.map((row) => html("tr", {}, html("td", {}, createClippedText(getName(row))),
    createNumberCells("td", [formatGrouped(row.cycles), formatFraction(row.cell_utilization)]),
    createCycleBar(row, longest),
    createNumberCells("td", metrics.map(([, key]) => formatGrouped(row[key])))));
  return html("div", { class: "scroller" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

function createDataflowSection({ dataflows }) {
  const traffic = [
    ["Input reads", "input_reads"], ["Weight reads", "weight_reads"], ["Output writes", "output_writes"],
  ];
  const keys = [...PHASES].map(([phase, meaning]) =>
    [html("span", { class: `key ${phase}` }, html("span", { class: "swatch" }), `${phase}: ${meaning}`), " "]);
  const table = createCycleTable("Dataflow", dataflows, (row) => DATAFLOWS.get(row.dataflow).title, traffic);
  return createSection("Where the cycles go", [], table, createCaption(keys));
}

function createLayerSection({ layers }) {
  const sizes = [["M", "m"], ["N", "n"], ["K", "k"], ["Folds", "folds"]];
  const table = createCycleTable("Layer", layers.slice(0, MAX_LAYERS), (layer) => layer.name, sizes);
  const cut = layers.length > MAX_LAYERS && createCaption(`The first ${MAX_LAYERS}; --csv has them all.`);
  return createSection("Layers", [], table, cut);
}

function createWarningList({ warnings }) {
  const list = html("ul", {}, warnings.map((warning) => html("li", {}, warning)));
  return html("details", { class: "warnings", open: "" }, html("summary", {}, "Warnings"), list);
}

function drawReport(report) {
  const { title } = DATAFLOWS.get(report.dataflow);
  const result =
    `${title}, ${report.dtype}: ${formatGrouped(report.cycles)} cycles at ${formatFraction(report.cell_utilization)}`;
  document.title = `${formatHeading(report)} · tpusim`;
  return [
    html("div", { class: "masthead" }, html("span", {}, html("b", {}, "tpusim"), " systolic"), initializeTheme()),
    html("h1", {}, formatHeading(report)),
    html("p", { class: "subtitle" }, `${result} utilisation. ${report.summary}`),
    report.warnings.length > 0 && createWarningList(report),
    report.film && createTracePlayer(report),
    createDataflowSection(report),
    report.layers.length > 1 && createLayerSection(report),
  ];
}

const root = document.querySelector("main");
try {
  replaceContent(root, drawReport(JSON.parse(document.getElementById("report").textContent)));
} catch (error) {
  replaceContent(root, html("p", { class: "alarm" }, `This report is damaged: ${error.message}`));
}
