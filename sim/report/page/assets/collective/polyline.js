// Polylines with arc-length parameterization, for drawing links and moving markers along them.
import { clamp, searchFirstIndex } from "../numbers.js";

export const interpolatePoint = (a, b, fraction) => a.map((value, axis) => value + (b[axis] - value) * fraction);
export const translatePoint = (point, direction, distance) =>
  point.map((value, axis) => value + direction[axis] * distance);
export const computeDistance = (a, b) => Math.hypot(b[0] - a[0], b[1] - a[1]);
export const computeDirection = (a, b) => a.map((value, axis) => (b[axis] - value) / (computeDistance(a, b) || 1));
export const rotateRight = ([x, y]) => [-y, x];

export function createPolyline(points) {
  const arcLengths = [0]; // arc length at each point
  for (let i = 1; i < points.length; i++) arcLengths.push(arcLengths[i - 1] +
    computeDistance(points[i - 1], points[i]));
  return { points, arcLengths, length: arcLengths.at(-1) };
}

// Returns the point at arc length `distance` and the unit direction there.
export function samplePolyline({ points, arcLengths }, distance) {
  const end = clamp(searchFirstIndex(arcLengths, (value) => value > distance), 1, points.length - 1);
  const direction = computeDirection(points[end - 1], points[end]);
  return { point: translatePoint(points[end - 1], direction, distance - arcLengths[end - 1]), direction };
}

export function slicePolyline(polyline, start, end) {
  const inner = polyline.points.filter((_, i) =>
    polyline.arcLengths[i] > start + 0.5 && polyline.arcLengths[i] < end - 0.5);
  return createPolyline([samplePolyline(polyline, start).point, ...inner, samplePolyline(polyline, end).point]);
}

// Offsets a polyline to its right by `distance`, which separates the two directions of a link.
export function offsetPolyline({ points }, distance) {
  const getDirection = (i) => computeDirection(points[Math.max(i - 1, 0)], points[Math.min(i + 1, points.length - 1)]);
  return createPolyline(points.map((point, i) => translatePoint(point, rotateRight(getDirection(i)), distance)));
}

// Quadratic Bézier curve from `a` to `b` with the control point `control`.
export function createBezierPolyline(a, control, b) {
  const pieces = 8;
  const getPoint = (fraction) =>
    interpolatePoint(interpolatePoint(a, control, fraction), interpolatePoint(control, b, fraction), fraction);
  return createPolyline(Array.from({ length: pieces + 1 }, (_, i) => getPoint(i / pieces)));
}

// Wraparound link: leaves `a` outward, runs parallel to its row at `offset`, and enters `b` from the outside.
export function createWraparoundPolyline(a, b, extension, offset) {
  const out = computeDirection(b, a);
  const radius = Math.hypot(...offset) / 2;
  const createArc = (end, sign) => [0, 1, 2, 3, 4, 5, 6].map((sixths) => {
    const angle = (Math.PI * sixths) / 6;
    return translatePoint(translatePoint(end, out, sign * (extension + radius * Math.sin(angle))), offset,
      (1 - Math.cos(angle)) / 2);
  });
  const back = createArc(b, -1).reverse();
  const [start, end] = [createArc(a, 1).at(-1), back[0]];
  const straight = [interpolatePoint(start, end, 0.03), interpolatePoint(start, end, 0.97)];
  return createPolyline([a, ...createArc(a, 1), ...straight, ...back, b]);
}
