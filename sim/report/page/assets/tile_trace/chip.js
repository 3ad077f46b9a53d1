// Draws the chip's state at a given time: arrays in HBM, their blocks in VMEM buffers, the MXU and the vector unit.
import { replaceContent, svg } from "../dom.js";
import { createFigure, drawLabel } from "../figure.js";
import { formatBytes } from "../format.js";
import { clamp } from "../numbers.js";
import { getCssColor } from "../theme.js";
import { getBufferState, findActiveEvents, getProgress, formatShape } from "./events.js";

const OPERAND_PITCH = 72;
const ARRAY_SIDE = 46;
const MAX_GRID_BLOCKS = 16; // per side; with more, grid lines are omitted

const drawBox = (box, color, fillOpacity = 1) =>
  svg("rect", { ...box, style: { fill: getCssColor(color), fillOpacity } });

function layOutChip(width, operands) {
  const isWide = width >= 640;
  const [hbm, vmem, core] = (isWide ? [0.24, 0.28, 0.2] : [0.26, 0.37, 0.22]).map((fraction) => fraction * width);
  const gap = (width - hbm - vmem - core) / 2;
  const height = 30 + Math.max(2, operands.length) * OPERAND_PITCH;
  const createPanelBox = (x, panelWidth) => ({ x, y: 0, width: panelWidth, height });
  const panels = { hbm: createPanelBox(0, hbm), vmem: createPanelBox(hbm + gap, vmem),
    core: createPanelBox(width - core, core) };
  const rows = operands.map((operand, index) => {
    const y = 44 + index * OPERAND_PITCH;
    const each = (vmem - 22) / 2;
    const getBufferBox = (i) =>
      ({ x: panels.vmem.x + 8 + i * (each + 6), y: y + 6, width: each, height: ARRAY_SIDE - 12 });
    const array = { x: hbm - ARRAY_SIDE - 10, y, width: ARRAY_SIDE, height: ARRAY_SIDE };
    return { operand, y, middle: y + ARRAY_SIDE / 2, array, buffer: getBufferBox };
  });
  return { ...panels, rows, height, isWide };
}

// Returns the box of an event's block within its array, at least 3 pixels on each side.
function getBlockBox({ operand, array }, event) {
  const [width, height] = [operand.columns, operand.rows].map((blocks) => Math.max(3, ARRAY_SIDE / blocks));
  const computeOffset = (index, blocks, size) => clamp(((index || 0) / blocks) * ARRAY_SIDE, 0, ARRAY_SIDE - size);
  const x = array.x + computeOffset(event.column, operand.columns, width);
  return { x, y: array.y + computeOffset(event.row, operand.rows, height), width, height };
}

function drawArray({ operand, array }) {
  const listGridOffsets = (blocks) => Array.from({ length: blocks > MAX_GRID_BLOCKS ? 0 : blocks - 1 },
    (_, i) => ((i + 1) * ARRAY_SIDE) / blocks);
  const rules = [...listGridOffsets(operand.columns).map((x) => `M${array.x + x} ${array.y}v${ARRAY_SIDE}`),
    ...listGridOffsets(operand.rows).map((y) => `M${array.x} ${array.y + y}h${ARRAY_SIDE}`)];
  return [drawBox(array, operand.color, 0.25), svg("path", { class: "grid-lines", d: rules.join("") })];
}

function formatArrowPath(from, to, y, pointsLeft) {
  const head = pointsLeft ? `M${from + 6} ${y - 4}l-6 4l6 4` : `M${to - 6} ${y - 4}l6 4l-6 4`;
  return `M${from} ${y}H${to}${head}`;
}

const formatCoreArrowPath = (layout, row) =>
  formatArrowPath(layout.vmem.x + layout.vmem.width + 2, layout.core.x - 2, row.middle, row.operand.is_result);

function drawOperand(layout, row) {
  const { operand, middle, y } = row;
  const isResident = operand.home === "VMEM" && !operand.buffers;
  const size = layout.isWide && operand.block_bytes > 0 ? `, ${formatBytes(operand.block_bytes)}` : "";
  const bufferArea = { ...row.buffer(0), width: layout.vmem.width - 16 };
  const drawCenteredLabel = (text) =>
    drawLabel(text, bufferArea.x + bufferArea.width / 2, middle, "middle", { class: "strong" });
  const name = operand.home === "HBM" || isResident ? "" : ` (${operand.home})`;
  const isCopiedByKernel = !operand.buffers && !isResident;
  return [
    svg("path", { class: "axis", d: formatCoreArrowPath(layout, row) }),
    drawLabel(isCopiedByKernel ? operand.name : `${operand.name}: ${formatShape(operand.block_shape)}${size}`,
      bufferArea.x, y - 4),
    !isResident && [
      drawArray(row),
      drawLabel(operand.name + name, layout.hbm.width - 10, y - 8, "end", { class: "strong" }),
      layout.isWide && operand.buffers > 0 &&
        drawLabel(`${operand.rows} × ${operand.columns} blocks`, row.array.x - 10, middle, "end"),
      svg("path",
        { class: "axis", d: formatArrowPath(layout.hbm.width + 2, layout.vmem.x - 2, middle, operand.is_result) }),
    ],
    Array.from({ length: operand.buffers }, (_, i) => svg("rect", { class: "empty", ...row.buffer(i) })),
    isResident && [drawBox(bufferArea, operand.color, 0.35), drawCenteredLabel("stays in VMEM")],
    isCopiedByKernel && [svg("rect", { class: "empty", ...bufferArea }), drawCenteredLabel("the op's own buffers")],
  ];
}

function drawBuffers(trace, row, time) {
  return Array.from({ length: row.operand.buffers }, (_, index) => {
    const { state, fill } = getBufferState(trace, row.operand, index, time);
    const box = row.buffer(index);
    const isInUse = state === "in use";
    const textClass = isInUse ? "on-color" : fill > 0 && "strong";
    return svg("g", { "data-buffer": `${row.operand.name} ${index}` },
      drawBox({ ...box, width: box.width * fill }, row.operand.color, isInUse ? 1 : 0.35),
      drawLabel(state, box.x + box.width / 2, row.middle, "middle", { class: textClass }));
  });
}

// A block in flight is interpolated between its position in the array and VMEM.
function drawTraffic(layout, row, event, time) {
  const { color } = row.operand;
  const block = row.operand.buffers > 0 && getBlockBox(row, event);
  if (event.kind === "use") {
    const coreArrow = svg("path",
      { class: "line", d: formatCoreArrowPath(layout, row), style: { stroke: getCssColor(color) } });
    return [block && drawBox(block, color), coreArrow];
  }
  const along = event.kind === "out" ? 1 - getProgress(event, time) : getProgress(event, time);
  const x = layout.hbm.width + along * (layout.vmem.x - layout.hbm.width) - 8;
  return [
    block && svg("rect", { class: "in-flight", ...block }),
    drawBox({ class: "dot", x, y: row.middle - 8, width: 16, height: 16, rx: 2 }, color),
  ];
}

function drawUnits({ core }, now) {
  const side = Math.min(core.width - 16, core.height - 84);
  const x = core.x + (core.width - side) / 2;
  const drawUnit = (kind, name, color, box) => {
    const isBusy = now.some((event) => event.kind === kind);
    return svg("g", { "data-unit": name, "data-busy": String(isBusy) },
      isBusy ? drawBox(box, color) : svg("rect", { class: "empty", ...box }),
      drawLabel(name, box.x + box.width / 2, box.y + box.height / 2, "middle", { class: isBusy && "on-color" }));
  };
  const top = 30 + (core.height - 84 - side) / 2;
  return [
    drawUnit("mxu", "MXU", "blue", { x, y: top, width: side, height: side }),
    drawUnit("vector", "Vector", "teal", { x, y: top + side + 10, width: side, height: 30 }),
  ];
}

// Returns a figure with show(time).
export function createChipDiagram(trace) {
  const moving = svg("g");
  let [layout, currentTime] = [undefined, 0];
  const show = (time) => {
    currentTime = time;
    if (!layout) return;
    const now = findActiveEvents(trace, time);
    const traffic = now.filter((event) => ["in", "out", "use"].includes(event.kind));
    replaceContent(moving, drawUnits(layout, now), layout.rows.map((row) => [
      drawBuffers(trace, row, time),
      traffic.filter((event) => event.array === row.operand).map((event) => drawTraffic(layout, row, event, time)),
    ]));
  };
  const diagram = createFigure("Tiles in the chip", (width) => {
    layout = layOutChip(width, trace.operands);
    const panels = [["HBM", layout.hbm], ["VMEM", layout.vmem], ["Core", layout.core]].map(([name, box]) => [
      drawBox({ ...box, rx: 8 }, "panel"),
      drawLabel(name, box.x + box.width / 2, 15, "middle", { class: "strong title" }),
    ]);
    show(currentTime);
    return { height: layout.height, shapes: [panels, layout.rows.map((row) => drawOperand(layout, row)), moving] };
  });
  return { ...diagram, show };
}
