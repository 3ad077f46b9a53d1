// Paints the timeline. The cost depends only on the visible range, and at most one span is painted per pixel.
import { layOutLegend } from "../figure.js";
import { formatCount, formatPercent, formatSeconds, trimZeros } from "../format.js";
import { maxBy, clamp, getUnique, searchFirstIndex, findMax, sum } from "../numbers.js";
import { listMultiples, roundTickInterval } from "../scales.js";
import { SERIES_COLORS, getResourceStyle, getResourceStyles, getThemeValue } from "../theme.js";

const LANE_GAP = 8;
const ROW_HEIGHTS = { core: 34, traffic: 24, concurrent: 17, sparse: 5 };
const PALE_COLORS = ["teal", "orange", "gray", "green"];

function getSpanColor(span) {
  if (span.repeats > 0) return "rule";
  return getResourceStyle(span.lane === "core" ? span.op.bound : span.lane).color;
}

export class TimelineCanvas {
  constructor(canvas, layout) {
    Object.assign(this, { canvas, layout, context: canvas.getContext("2d") });
    const core = layout.lanes.filter((lane) => lane.name === "core").flatMap((lane) => lane.rows.flat());
    this.keys = getResourceStyles(getUnique(core.filter((span) => span.op).map((span) => span.op.bound)));
  }

  resize(width) {
    this.width = width;
    this.left = Math.max(44, 8 + 7 * findMax(this.layout.lanes.map((lane) => lane.label.length)));
    this.legend = layOutLegend(this.keys, this.left, width);
    this.top = this.legend.height + 22;
    let y = this.top + LANE_GAP / 2;
    this.rows = [];
    this.bands = this.layout.lanes.map(({ name, label, rows }) => {
      const top = y;
      rows.forEach((spans, index) => {
        const isSparse = index > 0 && sum(spans.map((span) => span.duration_s)) < this.layout.end / 1000;
        const height = ROW_HEIGHTS[name] || ROW_HEIGHTS[isSparse ? "sparse" : "concurrent"];
        this.rows.push({ name, spans, y, height });
        y += height + 1;
      });
      y += LANE_GAP;
      return { label, middle: (top + y - LANE_GAP) / 2, bottom: y - LANE_GAP / 2 };
    });
    this.height = y - LANE_GAP / 2 + 1;
    // At least 2, so that a saved image prints sharply.
    this.density = Math.max(2, Math.ceil(devicePixelRatio));
    Object.assign(this.canvas, { width: width * this.density, height: this.height * this.density });
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${this.height}px` });
  }

  x(time) {
    const { axis, from, size } = this.view;
    return this.left + ((axis.getPosition(time) - from) / size) * (this.width - this.left);
  }

  // The part of a span that is in view, as [x, width].
  getVisibleExtent(span) {
    const x = clamp(this.x(span.start), this.left, this.width);
    return [x, clamp(this.x(span.end), this.left, this.width) - x];
  }

  findSpansBetween(spans, left, right) {
    return spans.slice(searchFirstIndex(spans, (span) => this.x(span.maxEnd) >= left),
      searchFirstIndex(spans, (span) => this.x(span.start) > right));
  }

  findSpan(x, y) {
    if (x < this.left || y < this.top) return undefined;
    const covers = (span) => this.x(span.start) <= x && x <= this.x(span.end);
    const row = this.rows.find((candidate) => y >= candidate.y && y <= candidate.y + candidate.height);
    const near = row ? this.findSpansBetween(row.spans, x - 2, x + 2).filter((span) => this.x(span.end) >= x - 2) : [];
    return near.find(covers) || this.layout.fastForwards.find(covers) || maxBy(near, (span) => span.duration_s);
  }

  // `view` is {axis, from, size, selected}.
  paint(view) {
    this.view = view;
    const names = [...SERIES_COLORS, "background", "panel", "foreground", "muted", "rule"];
    this.colors = Object.fromEntries(names.map((name) => [name, getThemeValue(name)]));
    this.dark = getComputedStyle(this.canvas).colorScheme === "dark";
    this.context.setTransform(this.density, 0, 0, this.density, 0, 0);
    Object.assign(this.context, { font: `11.5px ${getThemeValue("sans")}`, textBaseline: "middle" });
    this.fillBox("background", 0, 0, this.width, this.height);
    for (const { x, y, color, label } of this.legend.placed) {
      this.fillBox(color, x, y - 5, 10, 10);
      this.drawText("foreground", label, x + 15, y + 1);
    }
    this.paintTicks();
    for (const { label, middle, bottom } of this.bands) {
      this.drawText("foreground", label, 0, middle);
      this.fillBox("rule", 0, bottom, this.width, 1);
    }
    for (const fastForward of this.layout.fastForwards) this.paintFastForward(fastForward);
    for (const row of this.rows) {
      if (row.name === "traffic") this.paintTraffic(row);
      else this.paintRow(row);
    }
  }

  fillBox(color, x, y, width, height) {
    this.context.fillStyle = this.colors[color];
    this.context.fillRect(x, y, width, height);
  }

  drawText(color, text, x, y) {
    this.context.fillStyle = this.colors[color];
    this.context.fillText(text, x, y);
  }

  paintTicks() {
    const { axis, size } = this.view;
    const secondsPerPixel = (size * axis.length) / (this.width - this.left);
    const step = roundTickInterval(secondsPerPixel * 80);
    let freeFrom = 0;
    this.fillBox("muted", this.left, this.top, this.width - this.left, 1);
    for (const piece of axis.uncompressed) {
      const getTime = (x) => piece.start + (x - this.x(piece.start)) * secondsPerPixel;
      const [first, last] = [Math.max(piece.start, getTime(this.left)), Math.min(piece.end, getTime(this.width))];
      for (const time of listMultiples(first, last, step)) {
        const x = Math.round(this.x(time));
        const text = trimZeros(formatSeconds(time, clamp(Math.ceil(Math.log10(time / step)) + 2, 3, 15)));
        const end = x + 4 + this.context.measureText(text).width;
        if (x < freeFrom || end > this.width) continue;
        freeFrom = end + 6;
        this.fillBox("rule", x, this.top + 1, 1, this.height);
        this.fillBox("muted", x, this.top - 14, 1, 14);
        this.drawText("muted", text, x + 4, this.top - 8);
      }
    }
  }

  paintFastForward(fastForward) {
    const [x, width] = this.getVisibleExtent(fastForward);
    if (!(width > 0)) return;
    const { context, top, height } = this;
    context.save();
    context.beginPath();
    context.rect(x, top + 1, width, height - top - 2);
    context.clip();
    this.fillBox("panel", x, top, width, height);
    context.beginPath();
    for (let start = x - height; width > 4 && start < x + width; start += 7) {
      context.moveTo(start, height);
      context.lineTo(start + height, 0);
    }
    context.strokeStyle = this.colors.rule;
    context.stroke();
    const repeats = formatCount(fastForward.repeats);
    const text = [`${repeats} more iterations, ${formatSeconds(fastForward.duration_s)}`, `${repeats} more`,
      `+${repeats}`]
      .find((candidate) => context.measureText(candidate).width < width - 2);
    context.textAlign = "center";
    if (text) this.drawText("foreground", text, x + width / 2, this.bands[0].middle);
    context.restore();
  }

  // Each pixel column's height is the mean HBM bandwidth utilization of the ops in it.
  paintTraffic({ spans, y, height }) {
    const fractions = new Float64Array(this.width + 1);
    const labels = [];
    for (const span of this.findSpansBetween(spans, this.left, this.width)) {
      const [x, width] = this.getVisibleExtent(span);
      for (let pixel = Math.floor(x); pixel < x + width; pixel++)
        fractions[pixel] += span.hbmUtilization * (Math.min(pixel + 1, x + width) - Math.max(pixel, x));
      if (width > 260) labels.push([`HBM traffic: ${formatPercent(span.hbmUtilization)} of the bandwidth`, x + 4]);
    }
    this.context.globalAlpha = 0.55;
    fractions.forEach((fraction, x) => this.fillBox("orange", x, y + height * (1 - fraction), 1, height * fraction));
    this.context.globalAlpha = 1;
    for (const [text, x] of labels) this.drawText("foreground", text, x, y + height - 7);
  }

  // A pixel takes the color with the largest total width among the subpixel spans that start in it.
  paintRow(row) {
    const { y, height } = row;
    const colorWeights = new Map();
    const selected = [];
    let pixel = -1;
    const flushPixel = () => {
      if (colorWeights.size) this.fillBox(maxBy([...colorWeights], ([, weight]) => weight)[0], pixel, y, 0.5, height);
      colorWeights.clear();
    };
    const wide = this.findSpansBetween(row.spans, this.left, this.width).filter((span) => {
      const [x, width] = this.getVisibleExtent(span);
      if (this.view.selected && span.op && span.op === this.view.selected.op) selected.push([x, width]);
      if (width >= 0.5 || (!width && x === this.left)) return width > 0;
      if (Math.floor(2 * x) / 2 !== pixel) flushPixel();
      pixel = Math.floor(2 * x) / 2;
      colorWeights.set(getSpanColor(span), (colorWeights.get(getSpanColor(span)) || 0) + width);
      return false;
    });
    flushPixel();
    for (const span of wide) this.paintSpan(span, row);
    Object.assign(this.context, { strokeStyle: this.colors.foreground, lineWidth: 1.5 });
    for (const [x, width] of selected) this.context.strokeRect(x, y - 0.5, width, height + 1);
    this.context.lineWidth = 1;
  }

  paintSpan(span, { y, height }) {
    const [x, width] = this.getVisibleExtent(span);
    const color = getSpanColor(span);
    this.fillBox(color, x, y, width, height);
    if (width > 4) this.fillBox("background", x + width - 0.5, y, 0.5, height);
    if (width < 42 || !span.op || height === ROW_HEIGHTS.sparse) return;
    let name = span.op.name.slice(0, Math.ceil(width / 4));
    while (name.length > 1 && this.context.measureText(name).width > width - 8) name = `${name.slice(0, -2)}…`;
    this.drawText(!this.dark && PALE_COLORS.includes(color) ? "foreground" : "background", name, x + 4,
      y + height / 2 + 1);
  }
}
