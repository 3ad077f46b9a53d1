// Positions a network's chips, switches and links, on a grid or on a circle. A layout is {height, side (of a chip),
// centers, getLabelPosition(node, size), route(from, to)}.
import { clamp, getUnique, groupBy, findMax, sum } from "../numbers.js";
import { createBezierPolyline, computeDistance, createWraparoundPolyline } from "./polyline.js";
import { translatePoint, interpolatePoint, createPolyline, computeDirection } from "./polyline.js";

const MAX_CHIP_SIDE = 76;
const MAX_NETWORK_HEIGHT = 520;
const MAX_3D_HEIGHT = 720;

// The longest axis is horizontal. In 3D, the shortest is the depth axis of an oblique projection.
function layOutOnGrid(nodes, extents, width) {
  const [across, up, into] = [0, 1, 2].sort((a, b) => extents[b] - extents[a]);
  const is3d = extents[into] > 1;
  const slant = is3d ? Math.min(0.34, 0.88 / extents[into]) : 0;
  const fraction = is3d ? slant * 0.62 : 0.46; // chip side / pitch
  const getSpan = (axis) => extents[axis] - 1 + slant * (extents[into] - 1) + fraction * (is3d ? 3.2 : 2.5);
  const maxHeight = is3d ? MAX_3D_HEIGHT : MAX_NETWORK_HEIGHT;
  const maxPitches = [width / getSpan(across), maxHeight / getSpan(up)];
  // A 3D layout is dense, so its horizontal and vertical pitches may differ to fill the available space.
  const maxPitch = Math.min(Math.min(...maxPitches) * (is3d ? 1.8 : 1), MAX_CHIP_SIDE / fraction);
  const [pitchAcross, pitchUp] = maxPitches.map((availableWidth) => Math.min(availableWidth, maxPitch));
  const [side, height] = [fraction * Math.sqrt(pitchAcross * pitchUp), pitchUp * getSpan(up)];
  const getCenterOffset = (at, axis) => (at[axis] || 0) - (extents[axis] - 1) / 2;
  const centers = nodes.map(({ at }) => [
    width / 2 + pitchAcross * (getCenterOffset(at, across) + slant * getCenterOffset(at, into)),
    height / 2 - pitchUp * (getCenterOffset(at, up) + slant * getCenterOffset(at, into)),
  ]);
  const loop = side * 0.8;
  const offsets = new Map([[across, [0, loop]], [up, [loop, 0]], [into, [loop * 0.75, loop * 0.75]]]);
  const route = (from, to) => {
    const axis = [0, 1, 2].find((one) => Math.abs(nodes[from].at[one] - nodes[to].at[one]) > 1);
    if (axis === undefined) return createPolyline([centers[from], centers[to]]);
    return createWraparoundPolyline(centers[from], centers[to], side * 0.62, offsets.get(axis));
  };
  const getLabelPosition = (node, size) => !is3d && [centers[node][0] - 10, centers[node][1] - size / 2 - 8, "end"];
  return { height, side, centers, getLabelPosition, route };
}

// Returns each switch's hop count from the chips, and sets its entry in `angles` to the mean of its neighbors'.
function computeSwitchLevels(nodes, links, angles) {
  const levels = nodes.map((node) => (node.is_switch ? 0 : 1));
  for (let level = 1; ; level++) {
    const reached = groupBy(links.filter((link) => levels[link.from] === level && !levels[link.to]), (link) => link.to);
    if (!reached.size) return levels.map((one) => (one || level + 1) - 1);
    for (const [node, incomingLinks] of reached) {
      const sumComponent = (part) => sum(incomingLinks.map((link) => part(angles[link.from])));
      levels[node] = level + 1;
      angles[node] = Math.atan2(sumComponent(Math.sin), sumComponent(Math.cos));
    }
  }
}

// Spaces each level's switches evenly on a concentric circle, ordered by angle. Updates `angles`; returns radii.
function positionSwitches(nodes, links, angles) {
  const levels = computeSwitchLevels(nodes, links, angles);
  const maxLevel = findMax(levels);
  const radii = nodes.map(() => 1);
  for (const [level, group] of groupBy([...nodes.keys()].filter((node) => levels[node]), (node) => levels[node])) {
    group.sort((a, b) => (angles[a] || 0) - (angles[b] || 0));
    const first = angles[group[0]] || 0;
    group.forEach((node, position) => {
      angles[node] = first + (2 * Math.PI * position) / group.length;
      radii[node] = group.length === 1 && level === maxLevel ? 0 : 1 - level / (maxLevel + 0.6);
    });
  }
  return radii;
}

function layOutOnCircle(nodes, links, width) {
  const chips = nodes.filter((node) => !node.is_switch);
  const groups = getUnique(chips.map((node) => node.group));
  const gaps = groups.length > 1 && groups.length * 2 < chips.length ? groups.length : 0;
  const angleStep = (2 * Math.PI) / Math.max(chips.length + gaps * 0.6, 2);
  const groupOffsets = new Map(groups.map((group, position) => [group, gaps ? position * 0.6 : 0]));
  const angles = nodes.map((node, position) =>
    (position + groupOffsets.get(node.group) - 0.5) * angleStep - Math.PI / 2);
  const radii = positionSwitches(nodes, links, angles);
  const height = Math.min(width, clamp(chips.length * 45 + 150, 0, MAX_NETWORK_HEIGHT));
  const side = clamp((height / 2 - 40) * Math.sin(angleStep / 2) * 0.9, 1, MAX_CHIP_SIDE);
  const reaches = angles.slice(0, chips.length).flatMap((angle) => [Math.cos(angle), Math.sin(angle)]).map(Math.abs);
  const radius = (height / 2 - side / 2 - (side > 20 ? 28 : 6)) / findMax(reaches);
  const middle = [width / 2, height / 2];
  const centers = angles.map((angle, node) =>
    translatePoint(middle, [Math.cos(angle), Math.sin(angle)], radius * radii[node]));
  const route = (from, to) => {
    const [a, b] = [centers[from], centers[to]];
    const passesChips = radii[from] === 1 && radii[to] === 1 && computeDistance(a, b) > radius * angleStep * 1.7;
    if (!passesChips) return createPolyline([a, b]);
    return createBezierPolyline(a, interpolatePoint(interpolatePoint(a, b, 0.5), middle, chips.length > 8 ? 0.4 : 0),
      b);
  };
  const getLabelPosition = (node, size) => {
    const out = computeDirection(middle, centers[node]);
    if (chips.length > 8) return [...translatePoint(centers[node], out, size * 0.7 + 10), "middle"];
    return [centers[node][0], centers[node][1] + (out[1] > 0.01 ? 1 : -1) * (size / 2 + 10), "middle"];
  };
  return { height, side, centers, getLabelPosition, route };
}

// A link's `from` and `to` are indices into `nodes`. A 1D topology is laid out on a circle.
export function layOutNetwork(nodes, links, width) {
  const hasGridCoordinates = ({ at }) => at.length === 3 && at.every((value) => Number.isInteger(value) && value >= 0);
  const extents = [0, 1, 2].map((axis) => 1 + findMax(nodes.map((node) => node.at[axis])));
  const isGrid = nodes.every(hasGridCoordinates) && extents.filter((extent) => extent > 1).length > 1;
  return isGrid ? layOutOnGrid(nodes, extents, width) : layOutOnCircle(nodes, links, width);
}
