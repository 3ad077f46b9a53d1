// The tile trace of a matmul or kernel: its tiles moving from HBM through VMEM to the core.
import { createSkippingAxis } from "../clock.js";
import { createButton, createCaption, createColumns, html, createMenu, replaceContent, createSection } from "../dom.js";
import { formatQuantity, formatSeconds, truncateText } from "../format.js";
import { createPeArrayPanel } from "./pe_array.js";
import { createChipDiagram } from "./chip.js";
import { createTileClock } from "./clock.js";
import { findActiveEvents, decodeTileTrace, isCoreEvent, isSkipped, getMidpoint } from "./events.js";
import { createTileLanes } from "./lanes.js";
import { createTraceHelp, createTraceSummary } from "./captions.js";
import { describeState, createStallTable, explainMissingTrace } from "./captions.js";

// Prefers a time at which a DMA overlaps compute, so that both buffers are in use.
function chooseInitialTime(trace) {
  const listMidpoints = (kind) => trace.events.filter((event) => event.kind === kind).map(getMidpoint);
  const active = [...listMidpoints("mxu"), ...listMidpoints("vector")];
  const overlaps = (time) => findActiveEvents(trace, time).some((event) => event.kind === "in" && event.step > 2);
  return active.find(overlaps) || active[0] || trace.time_s / 2;
}

function createTilePlayer(drawn) {
  const trace = decodeTileTrace(drawn);
  const axis = createSkippingAxis(trace.time_s, trace.skipped);
  const lanes = createTileLanes(trace, axis, (position) => clock.jump(position));
  const chip = createChipDiagram(trace);
  const status = html("p", { class: "playback-status" });
  const show = (time) => {
    lanes.show(time);
    chip.show(time);
    status.textContent = describeState(trace, time);
  };
  const describe = (time) => `${formatSeconds(time, 5)} of ${formatSeconds(trace.time_s, 5)}`;
  const stops = trace.events.filter(isCoreEvent).map(getMidpoint).filter((time) => !isSkipped(trace, time));
  const clock = createTileClock({ title: "Time in the op", axis, stops, show, describe });
  clock.goTo(axis.getPosition(chooseInitialTime(trace)));
  const content = [
    createTraceSummary(trace),
    html("div", { class: "tiles" }, lanes.element, clock.element, status, chip.element),
    createTraceHelp(trace),
    createColumns(createStallTable(trace), createPeArrayPanel(trace)),
  ];
  return { content, save: lanes.save };
}

function createSharedTraceNote(drawn, op) {
  if (op.name === drawn.op) return null;
  return createCaption(`${op.name} (${formatSeconds(op.time_s)}) has the same tiles as ${drawn.op}, which is drawn ` +
    "for both.");
}

// Returns the `element`, and selectOp(op), which shows that op's trace and returns content for its details panel.
export function createTileTraceSection({ inside: trace }) {
  const choices = trace.drawn.filter((drawn) => drawn.time_s > 0);
  const [container, saveSlot] = [html("div"), html("span")];
  const show = (index, note) => {
    const { content, save } = createTilePlayer(choices[index]);
    replaceContent(container, note, content);
    replaceContent(saveSlot, save);
  };
  const names = choices.map((drawn) => `${truncateText(drawn.op, 40)}, ${formatSeconds(drawn.time_s)}`);
  const selector = createMenu("Op", names, (index) => show(index));
  const others = trace.cheaper.length + trace.too_long.length + trace.untiled.length;
  const element = choices.length > 0 &&
    createSection("Inside an op", [choices.length > 1 && selector, saveSlot], container,
      others > 0 && createCaption(`Not drawn: ${formatQuantity(others, "other op")} with matmuls or a kernel. `,
        "Click one on the timeline to see why."));
  if (element) show(0);
  const selectOp = (op) => {
    const index = choices.findIndex((drawn) => drawn.stands_for.includes(op.name));
    if (index < 0) return explainMissingTrace(trace, op.name) && createCaption(explainMissingTrace(trace, op.name));
    selector.querySelector("select").selectedIndex = index;
    show(index, createSharedTraceNote(choices[index], op));
    return html("p", { class: "trace-link" }, createButton("See its tiles move", () => element.scrollIntoView()));
  };
  return { element, selectOp };
}
