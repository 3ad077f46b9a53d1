// The static elements of a network diagram: links, faults, switches and labels.
import { svg } from "../dom.js";
import { drawLabel, measureText } from "../figure.js";
import { truncateText } from "../format.js";
import { clamp } from "../numbers.js";
import { FAULT_SYMBOLS } from "../torus/load.js";
import { samplePolyline, offsetPolyline, slicePolyline } from "./polyline.js";

const getSwitchSize = (layout) => clamp(layout.side * 0.5, 6, 22);

// Returns the distance from the center of a square to its edge in `direction`.
function computeEdgeDistance(direction, side) {
  return side / 2 / Math.max(Math.abs(direction[0]), Math.abs(direction[1]), 0.7) + 1;
}

// Returns a polyline per link, clipped to the edges of its nodes. Parallel links are offset from each other.
export function routeLinks(nodes, links, layout) {
  const parallelCounts = new Map();
  const getNodeSize = (node) => (nodes[node].is_switch ? getSwitchSize(layout) : layout.side);
  return links.map(({ from, to }) => {
    const earlier = parallelCounts.get(from * nodes.length + to) || 0;
    parallelCounts.set(from * nodes.length + to, earlier + 1);
    const whole = offsetPolyline(layout.route(from, to), Math.min(earlier, 3) * clamp(layout.side / 8, 1, 5));
    const start = computeEdgeDistance(samplePolyline(whole, 0).direction, getNodeSize(from));
    const end = whole.length - computeEdgeDistance(samplePolyline(whole, whole.length).direction, getNodeSize(to));
    return start < end ? slicePolyline(whole, start, end) : whole;
  });
}

export function drawFaults(links, polylines) {
  const listMidpoints = (state) => polylines
    .filter((_, index) => links[index].state === state && links[index].from < links[index].to)
    .map((route) => samplePolyline(route, route.length / 2).point);
  return FAULT_SYMBOLS.map(([state, symbol]) =>
    svg("path", { class: state, d: listMidpoints(state).map(symbol).join("") }));
}

export function drawSwitches(nodes, layout) {
  return layout.centers.map(([cx, cy], node) =>
    nodes[node].is_switch && svg("circle", { class: "switch", cx, cy, r: getSwitchSize(layout) / 2 }));
}

// Omits labels that would overlap. Tooltips still show the names.
export function drawNodeLabels(nodes, layout, chipSize) {
  const fewSwitches = nodes.filter((node) => node.is_switch).length <= 8;
  return nodes.map((node, index) => {
    const name = truncateText(node.name, 14);
    const [x, y] = layout.centers[index];
    if (node.is_switch) {
      return fewSwitches && drawLabel(name, x, y - getSwitchSize(layout) / 2 - 8, "middle", { class: "strong halo" });
    }
    const position = layout.side > 20 && measureText(name) < layout.side * 1.3 &&
      layout.getLabelPosition(index, chipSize);
    return position && drawLabel(name, ...position, { class: "halo" });
  });
}
