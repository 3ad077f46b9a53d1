// Timeline interaction: viewport and selection.
import { createButton, createCaption, createDetailList, html, replaceContent, createSection } from "../dom.js";
import { downloadBlob, watchWidth } from "../figure.js";
import { formatCount, formatSeconds } from "../format.js";
import { listenForGestures } from "../gestures.js";
import { clamp } from "../numbers.js";
import { describeOp } from "../ops/tooltip.js";
import { getResourceStyle } from "../theme.js";
import { TimelineCanvas } from "./canvas.js";
import { layOutTimeline, createTimeAxis } from "./layout.js";
import { hideTooltip, showTooltip } from "../tooltip.js";

const MIN_VIEW_SIZE = 1e-9;

function describeSpan(span) {
  const when = `${formatSeconds(span.duration_s)} from ${formatSeconds(span.start, 5)}`;
  if (!(span.repeats > 0)) return describeOp(span.op, [[`This run (${getResourceStyle(span.lane).label})`, when]]);
  const each =
    `${formatCount(span.repeats)} more, each ${formatSeconds(span.duration_s / span.repeats)} like the last one drawn`;
  return createDetailList(span.loop, [["Iterations", each], ["Time", when]]);
}

class Timeline {
  constructor(layout, onOpSelected) {
    this.layout = layout;
    this.onOpSelected = onOpSelected;
    this.spans = layout.lanes.filter((lane) => lane.name !== "traffic").flatMap((lane) => lane.rows.flat())
      .sort((a, b) => a.start - b.start);
    this.view = { axis: createTimeAxis(layout, false), from: 0, size: 1, selected: undefined };
    this.canvas = html("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline" });
    this.painter = new TimelineCanvas(this.canvas, layout);
    this.element = html("div", { class: "figure" }, this.canvas);
    this.details = html("div", { class: "details", "aria-live": "polite" });
    this.inView = html("output", { class: "caption" });
    watchWidth(this.element, (width) => {
      this.painter.resize(width);
      this.paint();
    });
    document.addEventListener("repaint", () => this.paint());
    listenForGestures(this.canvas, this);
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("dblclick", () => this.view.selected && this.zoomToSpan(this.view.selected));
    this.canvas.addEventListener("keydown", (event) => this.handleKey(event));
  }

  paint() {
    if (this.painter.width) this.painter.paint(this.view);
    this.inView.value = this.view.size < 1 ? `Zoom ${formatCount(1 / this.view.size)}×` : "";
  }

  show(from, size) {
    this.view.size = clamp(size, MIN_VIEW_SIZE, 1);
    this.view.from = clamp(from, 0, 1 - this.view.size);
    hideTooltip();
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.paint());
  }

  pan(pixels) {
    const { width, left } = this.painter;
    this.show(this.view.from - (pixels / (width - left)) * this.view.size, this.view.size);
  }

  // Zooms about `x`, which defaults to the center.
  zoom(factor, x) {
    const { width, left } = this.painter;
    const pivot = x === undefined ? 0.5 : (x - left) / (width - left);
    const size = clamp(this.view.size / factor, MIN_VIEW_SIZE, 1);
    this.show(this.view.from + pivot * (this.view.size - size), size);
  }

  center(span, size) {
    const { getPosition: container } = this.view.axis;
    this.show((container(span.start) + container(span.end) - size) / 2, size);
  }

  zoomToSpan(span) {
    const { getPosition: container } = this.view.axis;
    this.center(span, Math.max(8 * (container(span.end) - container(span.start)), MIN_VIEW_SIZE));
  }

  hover(x, y) {
    const span = this.painter.findSpan(x, y);
    const box = this.canvas.getBoundingClientRect();
    if (span) showTooltip(describeSpan(span), box.left + x, box.top + y);
    else hideTooltip();
  }

  tap(x, y) {
    this.select(this.painter.findSpan(x, y));
  }

  select(span) {
    this.view.selected = span;
    const op = span && span.op;
    replaceContent(this.details, span && describeSpan(span),
      op && [op.text && html("pre", {}, op.text), this.onOpSelected(op)]);
    this.show(this.view.from, this.view.size);
  }

  step(direction) {
    const index = this.spans.indexOf(this.view.selected) + direction;
    this.select(this.spans[clamp(index, 0, this.spans.length - 1)]);
    this.center(this.view.selected, this.view.size);
  }

  // Selects the first execution of `op`, preferring its asynchronous span.
  reveal(op) {
    const runs = this.spans.filter((span) => span.op === op);
    const span = runs.find((run) => run.lane !== "core") || runs[0];
    this.select(span);
    if (span) this.zoomToSpan(span);
    else replaceContent(this.details, describeOp(op), this.onOpSelected(op));
    this.canvas.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "center" });
  }

  setToScale(toScale) {
    this.view.axis = createTimeAxis(this.layout, toScale);
    this.show(0, 1);
  }

  handleKey(event) {
    const stride = this.painter.width / 8;
    const bindings = [
      [["+", "=", "w", "arrowup"], () => this.zoom(2)],
      [["-", "s", "arrowdown"], () => this.zoom(0.5)],
      [["a", "arrowleft"], () => this.pan(stride)],
      [["d", "arrowright"], () => this.pan(-stride)],
      [["0", "home"], () => this.show(0, 1)],
      [["n"], () => this.step(1)],
      [["p"], () => this.step(-1)],
      [["escape"], () => this.select(undefined)],
    ];
    const binding = bindings.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!binding || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    binding[1]();
  }
}

// Returns the `element`, and reveal(op); neither if the run has no timeline.
// `onOpSelected(op)` returns additional content for the details panel.
export function createTimelineSection(run, onOpSelected) {
  const layout = layOutTimeline(run);
  if (!layout.lanes.length) return {};
  const timeline = new Timeline(layout, onOpSelected);
  const onchange = (event) => timeline.setToScale(event.target.checked);
  const controls = [
    timeline.inView,
    layout.fastForwards.length > 0 &&
      html("label", {}, html("input", { type: "checkbox", onchange }), "Loops to scale"),
    createButton("−", () => timeline.zoom(0.5), "Zoom out"),
    createButton("+", () => timeline.zoom(2), "Zoom in"),
    createButton("Fit", () => timeline.show(0, 1)),
    createButton("PNG", () => timeline.canvas.toBlob((blob) => downloadBlob("timeline.png", blob)),
      "Save timeline.png"),
  ];
  const help = createCaption("The core is coloured by what bounds each op. ",
    layout.lanes.some((lane) => lane.name === "traffic") &&
      "An op copies while it computes: the HBM lane is as high as the mean share of the bandwidth that it uses. ",
    layout.fastForwards.length > 0 && "Hatching stands for loop iterations that repeat the one before. ",
    run.timeline.devices.length > 0 && "Each device stands for all that run the same ops, and the rest of this " +
      "page is about the one marked *. ",
    run.placement.parts > 1 && "Pale spans are loop iterations that repeat the one before. ",
    run.slice_wait_s > 0 && `It waits ${formatSeconds(run.slice_wait_s)} in all for the slowest slice. `,
    "Drag to pan; pinch or Ctrl+scroll to zoom; click an op for its HLO and its tiles. ",
    "Keys: arrows, N and P for ops, 0 to fit.");
  const element = createSection("Timeline", controls, timeline.element, help, timeline.details);
  return { element, reveal: (op) => timeline.reveal(op) };
}
