// Turns mouse and touch input on an element into pan(pixels), zoom(factor, x), tap(x, y) and hover(x, y).

const MAX_TAP_DISTANCE = 4;

export function listenForGestures(element, actions) {
  const pointers = new Map(); // x of each active pointer, by id
  let traveled = 0;
  const getPointerPosition = (event) => {
    const box = element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    traveled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, getPointerPosition(event)[0]);
  });
  element.addEventListener("pointermove", (event) => {
    const [x, y] = getPointerPosition(event);
    if (!pointers.has(event.pointerId)) return actions.hover(x, y);
    const before = pointers.get(event.pointerId);
    pointers.set(event.pointerId, x);
    traveled += Math.abs(x - before);
    const other = [...pointers].find(([id]) => id !== event.pointerId);
    if (!other) return actions.pan(x - before);
    const computeSpread = (finger) => Math.max(20, Math.abs(finger - other[1]));
    return actions.zoom(computeSpread(x) / computeSpread(before), other[1]);
  });
  element.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && traveled < MAX_TAP_DISTANCE) actions.tap(...getPointerPosition(event));
  });
  element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  // Without a modifier key, the wheel scrolls the page unless the element has focus.
  element.addEventListener("wheel", (event) => {
    const isHorizontal = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!isHorizontal && !event.ctrlKey && !event.metaKey && document.activeElement !== element) return;
    event.preventDefault();
    const pixelsPerUnit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (isHorizontal) actions.pan(-event.deltaX * pixelsPerUnit);
    else actions.zoom(Math.exp((-event.deltaY * pixelsPerUnit) / 250), getPointerPosition(event)[0]);
  }, { passive: false });
}
