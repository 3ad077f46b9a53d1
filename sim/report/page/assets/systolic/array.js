// Draws the array for one dataflow: the processing elements (PEs), their registers, and the input queues.
import { html, replaceContent, svg } from "../dom.js";
import { describePe, isPadding, formatRounded } from "./captions.js";

const PITCH = 72;
const QUEUE_STEP = 25;
const QUEUE_LENGTH = 3;
const MARGIN = QUEUE_STEP * QUEUE_LENGTH + 4;
const TOKEN_HEIGHT = 18;

// Position of each register within a PE.
const SLOTS = {
  top: { x: 50, y: 15, width: 30 },
  shadow: { x: 18, y: 15, width: 26 },
  left: { x: 18, y: 35, width: 26 },
  held: { x: 50, y: 35, width: 30 },
  sums: { x: 35, y: 56, width: 50 },
};

function drawToken(operand, matrix, kind, { x, y, width }, [fromX, fromY] = [0, 0]) {
  const text = formatRounded(operand[0], width > 40 ? 6 : 3);
  const group = svg(
    "g",
    { class: `token of-${matrix} ${kind} ${isPadding(operand) ? "padding" : ""}` },
    svg("rect", { x: x - width / 2, y: y - TOKEN_HEIGHT / 2, width, height: TOKEN_HEIGHT, rx: 5 }),
    svg("text", { x, y, style: { fontSize: `${Math.min(12, (1.55 * width) / text.length)}px` } }, text)
  );
  group.style.setProperty("--from", `translate(${fromX}px, ${fromY}px)`);
  return group;
}

const getPeOrigin = (view, index) => [
  MARGIN + (index % view.columns) * PITCH,
  MARGIN + Math.floor(index / view.columns) * PITCH,
];

function getRegisterBox(view, index, register) {
  const [x, y] = getPeOrigin(view, index);
  return { x: x + SLOTS[register].x, y: y + SLOTS[register].y, width: SLOTS[register].width };
}

// With several rows per cycle, only the first is drawn; the tooltip lists all.
function drawRegisters(view, frame, index) {
  const cell = frame.cells[index];
  const { left, top, isOutputStationary } = view.flow;
  const getBox = (register) => getRegisterBox(view, index, register);
  const fromLeft = [index % view.columns ? -PITCH : -QUEUE_STEP - 8, 0];
  const fromAbove = [0, index < view.columns ? -QUEUE_STEP - 5 : -PITCH];
  const sumMoves = isOutputStationary ? frame.phase === "readout" : index >= view.columns;
  return [
    cell.held && drawToken(cell.held, top, "stationary", getBox("held")),
    cell.shadow && drawToken(cell.shadow, top, "shadow", getBox("shadow")),
    cell.top && drawToken(cell.top[0], top, "", getBox("top"), fromAbove),
    cell.left && drawToken(cell.left[0], left, "", getBox("left"), fromLeft),
    cell.sums &&
      drawToken(cell.sums[0], "C", isOutputStationary ? "stationary" : "", getBox("sums"), [0, sumMoves ? -PITCH : 0]),
  ];
}

// Reads the values queued for the edge PEs from the following frames.
function drawInputQueues(view, cycle) {
  return view.frames.slice(cycle + 1, cycle + 1 + QUEUE_LENGTH).map((frame, ahead) => {
    const distance = MARGIN - QUEUE_STEP * (ahead + 0.6);
    const before = view.frames[cycle + ahead].cells;
    return frame.cells.map((cell, index) => {
      const waiting = [];
      if (cell.left && index % view.columns === 0) {
        const position = { x: distance, y: getRegisterBox(view, index, "left").y, width: QUEUE_STEP - 3 };
        waiting.push(drawToken(cell.left[0], view.flow.left, "", position, [-QUEUE_STEP, 0]));
      }
      const entering = index < view.columns && findTopInput(cell, before[index]);
      if (entering) {
        const position = { ...getRegisterBox(view, index, "top"), y: distance };
        waiting.push(drawToken(entering, view.flow.top, "", position, [0, -QUEUE_STEP]));
      }
      return waiting;
    });
  });
}

// The top row's own operand never appears in its `top` register, so it is detected as a register change.
function findTopInput(cell, before) {
  const hasChanged = (register) => cell[register] && String(cell[register]) !== String(before[register]);
  if (cell.top) return cell.top[0];
  if (hasChanged("shadow")) return cell.shadow;
  return !before.shadow && hasChanged("held") && cell.held;
}

function drawPe(view, cell, index) {
  const [x, y] = getPeOrigin(view, index);
  const labeled = cell.state !== "multiply" && cell.state !== "rest";
  const position = view.flow.isOutputStationary ? { ...SLOTS.held, x: cell.left ? 49 : 35 } : SLOTS.sums;
  const covered = !view.flow.isOutputStationary && cell.sums;
  return svg(
    "g",
    { class: `cell ${cell.state}` },
    svg("rect", { x: x + 1, y: y + 1, width: PITCH - 4, height: PITCH - 4, rx: 7 }),
    labeled && svg("text", { class: "idle", x: x + (covered ? 18 : position.x), y: y + (covered ? 15 : position.y) },
      cell.state === "padding" ? "pad" : cell.state)
  );
}

function positionTooltip(explanation, box) {
  Object.assign(explanation.style, { left: 0, top: 0 });
  const { width, height } = explanation.getBoundingClientRect();
  const below = box.bottom + height + 8 < innerHeight;
  const left = Math.max(4, Math.min(box.left, document.documentElement.clientWidth - width - 4));
  const top = below ? box.bottom + 4 : Math.max(4, box.top - height - 4);
  Object.assign(explanation.style, { left: `${left}px`, top: `${top}px` });
}

// Calls `onSelect` with the index of the PE that the pointer or the up and down keys select, or with -1.
function listenForSelection(view, diagram, selected, onSelect) {
  const onPointer = (event) => {
    const box = diagram.getBoundingClientRect();
    const scale = diagram.viewBox.baseVal.width / box.width;
    const interpolate = (distance) => Math.floor((distance * scale - MARGIN) / PITCH);
    const [row, column] = [interpolate(event.clientY - box.top), interpolate(event.clientX - box.left)];
    const trace = row >= 0 && row < view.rows && column >= 0 && column < view.columns;
    onSelect(trace ? row * view.columns + column : -1);
  };
  diagram.addEventListener("pointermove", onPointer);
  diagram.addEventListener("pointerdown", onPointer);
  diagram.addEventListener("pointerleave", (event) => event.pointerType === "touch" || onSelect(-1));
  diagram.addEventListener("blur", () => onSelect(-1));
  addEventListener("scroll", () => onSelect(-1));
  diagram.addEventListener("keydown", (event) => {
    const count = view.rows * view.columns;
    if (event.key === "Escape") onSelect(-1);
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    onSelect((event.key === "ArrowDown" ? selected() + 1 : Math.max(0, selected()) + count - 1) % count);
  });
}

// Returns the element, and show(cycle, advancing).
export function createArrayDiagram(view) {
  const [width, height] = [MARGIN + view.columns * PITCH, MARGIN + view.rows * PITCH];
  const [boxes, tokens] = [svg("g"), svg("g")];
  const diagram = svg("svg", {
    class: "grid", viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: "img",
    "aria-label": `${view.flow.title} array. The up and down keys select a PE.`,
    style: { maxWidth: `${1.25 * width}px`, minWidth: `${0.6 * width}px` },
  }, boxes, tokens);
  const explanation = html("div", { class: "explanation", role: "status", hidden: "" });
  let [shown, selected] = [0, -1];

  function updateTooltip() {
    [...boxes.children].forEach((box, index) => box.classList.toggle("selected", index === selected));
    explanation.hidden = selected < 0;
    if (selected < 0) return;
    replaceContent(explanation, describePe(view, shown, selected));
    positionTooltip(explanation, boxes.children[selected].getBoundingClientRect());
  }
  listenForSelection(view, diagram, () => selected, (index) => {
    selected = index;
    updateTooltip();
  });

  function show(cycle, advancing) {
    const frame = view.frames[cycle];
    diagram.classList.toggle("advancing", advancing && cycle !== shown);
    shown = cycle;
    replaceContent(boxes, frame.cells.map((cell, index) => drawPe(view, cell, index)));
    replaceContent(tokens, drawInputQueues(view, cycle), frame.cells.map((_, i) => drawRegisters(view, frame, i)));
    updateTooltip();
  }
  return { element: html("div", { class: "scroller" }, diagram, explanation), show };
}
