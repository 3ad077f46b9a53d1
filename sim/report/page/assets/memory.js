// HBM usage over the step, and the buffers that are live at its peak.
import { createCaption, createClippedText, createDetailList, html, createSection, svg } from "./dom.js";
import { createFigure } from "./figure.js";
import { formatBytes, formatPercent, formatSeconds } from "./format.js";
import { maxBy, groupBy, findMax } from "./numbers.js";
import { drawCurve, drawDot, drawAnnotation, drawPlotFrame, formatPath } from "./plot.js";
import { createLinearScale } from "./scales.js";
import { Table, createNumberColumn } from "./table.js";
import { getCssColor } from "./theme.js";

function drawMemory(width, run, samples) {
  const [peakTime, peak] = maxBy(samples, ([, used]) => used);
  const capacity = run.device.hbm_size_bytes;
  // A capacity far above the peak would flatten the curve.
  const showsCapacity = capacity > 0 && capacity < 4 * peak;
  const xScale = createLinearScale([run.step_time_s, findMax(samples.map(([time]) => time))], formatSeconds,
    { headroom: 1 });
  const yScale = createLinearScale([peak, showsCapacity ? capacity : 0], formatBytes, { base: 1024, headroom: 1.15 });
  const frame = drawPlotFrame(width, { xScale, yScale, xTitle: "Time", yTitle: "HBM in use" });
  const outline = [];
  const marks = [...groupBy(samples, ([time]) => Math.round(frame.x(time)))].map(([x, inPixel]) => {
    const [time, used] = maxBy(inPixel, (sample) => sample[1]);
    if (outline.length) outline.push([x, outline[outline.length - 1][1]]);
    outline.push([x, frame.y(used)], [x, frame.y(inPixel[inPixel.length - 1][1])]);
    return { x, y: frame.y(used), describe: () => createDetailList(formatBytes(used), [["At", formatSeconds(time)]]) };
  });
  outline.push([frame.right, outline[outline.length - 1][1]]);
  const area = formatPath([[outline[0][0], frame.bottom], ...outline, [frame.right, frame.bottom]]);
  const onLeft = xScale.at(peakTime) < 0.5;
  const shapes = [
    frame.shapes,
    svg("path", { d: area, style: { fill: getCssColor("orange"), fillOpacity: 0.2 } }),
    drawCurve(outline, "orange"),
    showsCapacity && [
      svg("path", { class: "limit", d: `M${frame.left} ${frame.y(capacity)}H${frame.right}` }),
      drawAnnotation(`capacity ${formatBytes(capacity)}`, onLeft ? frame.right - 4 : frame.left + 6,
        frame.y(capacity) - 10,
        onLeft ? "end" : "start"),
    ],
    drawDot(frame.x(peakTime), frame.y(peak), 4, peak > capacity ? "alarm" : "foreground"),
    drawAnnotation(`peak ${formatBytes(peak)}`, frame.x(peakTime) + (onLeft ? 6 : -6), frame.y(peak) - 11,
      onLeft ? "start" : "end"),
  ];
  return { height: frame.height, shapes, marks };
}

export function createMemorySection(run) {
  const samples = run.timeline.hbm.filter(([time, used]) => time >= 0 && used >= 0).sort((a, b) => a[0] - b[0]);
  if (!samples.length) return null;
  const { element, save } = createFigure("HBM over time", (width) => drawMemory(width, run, samples));
  const fraction = formatPercent(run.hbm_peak_bytes / run.device.hbm_size_bytes);
  return createSection("HBM over time", save, element,
    createCaption(`The peak is ${fraction} of the ${formatBytes(run.device.hbm_size_bytes)} that one device has.`));
}

export function createLargestBuffersSection({ memory }) {
  const tableColumns = [
    { title: "Buffer", value: (buffer) => buffer.name, show: (name) => createClippedText(name) },
    createNumberColumn("Size", (buffer) => buffer.bytes, formatBytes),
    { title: "Shape", value: (buffer) => buffer.shape, show: (shape) => html("code", {}, createClippedText(shape)) },
  ];
  return memory.largest.length > 0 &&
    createSection("Largest buffers at the peak", null,
      new Table(tableColumns, memory.largest, { sortedBy: 1 }).element);
}
