// The shared tooltip, and selection of a figure's marks by pointer, touch or keyboard.
import { html, replaceContent, svg } from "./dom.js";
import { maxBy, clamp } from "./numbers.js";

const tooltip = html("div", { class: "tooltip", role: "status", hidden: "" });
document.body.append(tooltip);

export function hideTooltip() {
  tooltip.hidden = true;
}
addEventListener("scroll", hideTooltip);

// `x` and `y` are viewport coordinates.
export function showTooltip(content, x, y) {
  replaceContent(tooltip, content).hidden = false;
  Object.assign(tooltip.style, { left: 0, top: 0 });
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${clamp(x + 14, 4, document.documentElement.clientWidth - width - 4)}px`;
  tooltip.style.top = `${y + height + 24 < innerHeight ? y + 18 : Math.max(4, y - height - 14)}px`;
}

const ARROW_STEPS = new Map([["ArrowRight", 1], ["ArrowLeft", -1]]);
const HOVER_RADIUS = 28;

// A mark is {x, y, describe()}, with `halfWidth` if it is a bar.
export function attachTooltips(diagram, marks) {
  if (!marks.length) return;
  const cursor = svg("circle", { class: "cursor", r: 6 });
  let current = -1;
  const leave = () => {
    cursor.remove();
    hideTooltip();
  };
  const visit = (mark) => {
    const box = diagram.getBoundingClientRect();
    current = marks.indexOf(mark);
    cursor.setAttribute("transform", `translate(${mark.x} ${mark.y})`);
    diagram.append(cursor);
    showTooltip(mark.describe(), box.left + mark.x, box.top + mark.y);
  };
  const onPointer = (event) => {
    const box = diagram.getBoundingClientRect();
    const getHorizontalDistance = (mark) =>
      Math.max(0, Math.abs(event.clientX - box.left - mark.x) - (mark.halfWidth || 0));
    const getDistance = (mark) => Math.hypot(getHorizontalDistance(mark), event.clientY - box.top - mark.y);
    const nearest = maxBy(marks, (mark) => -getDistance(mark));
    if (nearest && getDistance(nearest) < HOVER_RADIUS) visit(nearest);
    else leave();
  };
  diagram.setAttribute("tabindex", 0);
  diagram.addEventListener("pointermove", onPointer);
  diagram.addEventListener("pointerdown", onPointer);
  diagram.addEventListener("pointerleave", (event) => event.pointerType === "touch" || leave());
  diagram.addEventListener("blur", leave);
  diagram.addEventListener("keydown", (event) => {
    if (event.key === "Escape") leave();
    if (!ARROW_STEPS.has(event.key)) return;
    event.preventDefault();
    visit(marks[clamp(current + ARROW_STEPS.get(event.key), 0, marks.length - 1)]);
  });
}
