// The three dataflows side by side, on one clock.
import { createCaption, html, replaceContent } from "../dom.js";
import { createPlaybackControls } from "../playback_controls.js";
import { createArrayDiagram } from "./array.js";
import { DATAFLOWS, formatRounded } from "./captions.js";

const SPEEDS = [["slow", 1600], ["normal", 800], ["fast", 250], ["fastest", 60]];
const MAX_SIDE_BY_SIDE_COLUMNS = 6;

function createMatrixTable(title, name, values, isUpdated = () => false) {
  const createEntry = (value, m, n) => html("td", { class: isUpdated(m, n) && "updated" }, formatRounded(value, 7));
  const rows = values.map((row, m) => html("tr", {}, row.map((value, n) => createEntry(value, m, n))));
  return html("div", { class: `matrix of-${name}` }, html("table", {}, html("caption", {}, title), rows));
}

function createPartialResultTable(view, cycle) {
  const values = view.trace.inputs.map(() => view.trace.weights[0].map(() => "·"));
  for (const frame of view.frames.slice(0, cycle + 1)) {
    for (const [value, m, n] of frame.outputs) values[m][n] = value;
  }
  const updated = new Set(view.frames[cycle].outputs.map(([, m, n]) => `${m},${n}`));
  return createMatrixTable("C so far", "C", values, (m, n) => updated.has(`${m},${n}`));
}

function createDataflowPanel(view, jump) {
  const last = view.frames.length - 1;
  const grid = createArrayDiagram(view);
  const [status, product] = [html("p", { class: "status" }), html("div")];
  const ticks = view.frames.slice(1).map((frame, i) =>
    html("span", { class: frame.phase, title: `Cycle ${i + 1}: ${frame.note}`, onclick: () => jump(i + 1) }));
  const element = html(
    "section",
    { class: "run", "aria-label": view.flow.title },
    html("header", {}, html("h2", {}, view.flow.title), `${last} cycles`),
    html("div", { class: `strip ${last <= 64 ? "few" : ""}` }, ticks),
    status,
    grid.element,
    product
  );

  function show(clock, advancing) {
    const cycle = Math.min(clock, last);
    const frame = view.frames[cycle];
    const busy = `${frame.busy_cells} of ${frame.cells.length} PEs multiply.`;
    if (clock > last) replaceContent(status, html("b", {}, "done"), ` after ${last} cycles.`);
    else replaceContent(status, html("b", {}, frame.phase), `: ${frame.note} ${busy}`);
    ticks.forEach((tick, i) => tick.classList.toggle("past", i < cycle));
    grid.show(cycle, advancing);
    replaceContent(product, createPartialResultTable(view, cycle));
  }
  return { element, show, last };
}

// Returns the controls' element and jump(cycle). Calls show(cycle, advancing) at each change.
function createCycleControls(last, show) {
  let [cycle, frameMs, timer] = [0, SPEEDS[1][1], 0];
  const bar = createPlaybackControls(
    { toggle: () => setPlaying(!timer), step: (direction) => jump(cycle + direction), seek: jump, setSpeed },
    { title: "Cycle", last, speeds: SPEEDS.map(([name]) => name), defaultSpeedIndex: 1 });

  function goTo(targetCycle) {
    const advancing = targetCycle === cycle + 1;
    cycle = Math.max(0, Math.min(last, targetCycle));
    bar.showPosition(cycle, `cycle ${cycle} of ${last}`);
    show(cycle, advancing);
    if (cycle === last) setPlaying(false);
  }
  function setPlaying(playing) {
    clearInterval(timer);
    timer = playing ? setInterval(() => goTo(cycle + 1), frameMs) : 0;
    bar.showPlaying(playing);
    if (playing) goTo(cycle === last ? 0 : cycle + 1);
  }
  function jump(targetCycle) {
    setPlaying(false);
    goTo(targetCycle);
  }
  function setSpeed(index) {
    frameMs = SPEEDS[index][1];
    document.body.style.setProperty("--frame-duration", `${0.5 * frameMs}ms`);
    setPlaying(Boolean(timer));
  }
  addEventListener("keydown", bar.onkeydown);
  return { element: bar.element, jump };
}

export function createTracePlayer(report) {
  const { array } = report;
  const createView = ({ dataflow, frames }) =>
    ({ trace: report.film, frames, flow: DATAFLOWS.get(dataflow), rows: array.rows, columns: array.columns });
  const panels = report.film.runs.map((run) => createDataflowPanel(createView(run), (cycle) => controls.jump(cycle)));
  const last = Math.max(...panels.map((panel) => panel.last));
  const controls = createCycleControls(last, (...args) => panels.forEach((panel) => panel.show(...args)));
  controls.jump(0);
  const layout = array.columns > MAX_SIDE_BY_SIDE_COLUMNS ? "runs wide" : "runs";
  const lanes = array.input_rows_per_cycle > 1 || array.weight_rows_per_cycle > 1;
  return html(
    "div",
    {},
    html("div", { class: "matrices" },
      createMatrixTable("A: inputs", "A", report.film.inputs), "×",
      createMatrixTable("B: weights", "B", report.film.weights)),
    controls.element,
    html("div", { class: layout }, panels.map((panel) => panel.element)),
    createCaption(
      "Values have their matrix's colour. A bold one is stationary in its processing element (PE)",
      array.shadow_weights && ", and a dashed one waits in the shadow register",
      ". An idle PE shows the cause. Point at a PE, or tap it, to see the terms of its sum. ",
      lanes && "Of the rows that move together, the first is drawn. ",
      "The arrow keys step, and the space bar plays."
    )
  );
}
