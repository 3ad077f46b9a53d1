// Draws one trace: the network, the devices' buffers, and the chunks in flight.
import { createDetailList, replaceContent, svg } from "../dom.js";
import { drawLabel } from "../figure.js";
import { clamp, groupBy, findMax, sum } from "../numbers.js";
import { formatPath } from "../plot.js";
import { describeBuffer, drawBuffer, canFitNumber, formatRectanglePath } from "./buffers.js";
import { layOutNetwork } from "./layout.js";
import { samplePolyline, offsetPolyline, translatePoint, rotateRight, createPolyline } from "./polyline.js";
import { drawFaults, routeLinks, drawNodeLabels, drawSwitches } from "./links.js";

const MAX_MARKERS = 1200;
const MAX_LABELED_MARKERS = 150;
const MAX_GROUP_SIZE = 7;
const MAX_LABELED_GROUP_SIZE = 3;

// On a chip with two devices, each takes half of the chip's box.
function layOutDevices({ devices }, { centers, side }) {
  const width = devices[0] === devices[1] ? side / 2 : side;
  return devices.map((node, device) => {
    const x = centers[node][0] - side / 2 + (devices[device - 1] === node ? width : 0);
    return { x, y: centers[node][1] - side / 2, width, height: side };
  });
}

function formatDeviceTitle({ nodes, devices }, device) {
  const half = devices[0] === devices[1] ? `, device ${device % 2 ? "b" : "a"}` : "";
  return `Chip ${nodes[devices[device]].name}${half}`;
}

const getBoxCenter = ({ x, y, width, height }) => [x + width / 2, y + height / 2];

// A marker group is the moves that traverse one lane in the same interval of a round.
function groupMarkers(step, getLane) {
  const crossings = step.moves.flatMap((move) => {
    const { legs, hops } = move.route;
    const withinChip = [{ hop: 0, share: 1 }];
    return (legs.length ? legs : withinChip).map(({ link, hop, share: fraction }) => {
      const laneName = link ?? `device ${move.route.from}`;
      return { move, lane: getLane(link, move.route), key: `${laneName} ${hop} ${hops}`, hop, hops, share: fraction };
    });
  });
  const markerGroups = [...groupBy(crossings, (crossing) => crossing.key).values()];
  const maxGroupSize = clamp(Math.floor(MAX_MARKERS / markerGroups.length), 1, MAX_GROUP_SIZE);
  return markerGroups.map((all) => ({
    ...all[0],
    isDetour: all.some(({ move }) => move.route.isDetour),
    markers: all.filter((_, index) => index % Math.ceil(all.length / maxGroupSize) === 0),
  }));
}

function formatArrowHead(lane, size) {
  const { point, direction } = samplePolyline(lane, lane.length);
  const base = translatePoint(point, direction, -size);
  const getBarbPoint = (side) => translatePoint(base, rotateRight(direction), side * size * 0.42);
  return `${formatPath([getBarbPoint(1), point, getBarbPoint(-1)])}z`;
}

function drawLanes(markerGroups, headSize) {
  return [false, true].map((isDetour) => {
    const lanes = [...new Set(markerGroups.filter((markerGroup) => markerGroup.isDetour === isDetour)
      .map((markerGroup) => markerGroup.lane))];
    return svg("g", { class: isDetour ? "lanes detour" : "lanes", "stroke-width": clamp(headSize / 6, 0.6, 1.5) },
      svg("path", { class: "shafts", d: lanes.map((lane) => formatPath(lane.points)).join("") }),
      svg("path", { class: "heads", d: lanes.map((lane) => formatArrowHead(lane, headSize)).join("") }));
  });
}

// A group's markers depart in sequence, and the last arrives when its hop ends.
function positionMarkers(markerGroups, progress) {
  return markerGroups.flatMap(({ lane, hop, hops, markers }) => {
    const spread = 1 - 1 / markers.length;
    return markers.flatMap(({ move, share: fraction }, index) => {
      const along = (progress * hops - hop) * (1 + spread) - index / markers.length;
      return along >= 0 && along < 1 ? [{ move, share: fraction, ...samplePolyline(lane, along * lane.length) }] : [];
    });
  });
}

// Markers are small and unlabeled when their labels would overlap.
function chooseMarkerSize(markerGroups, chipSide) {
  const side = clamp(chipSide * 0.36, 5, 22);
  const markers = markerGroups.map((markerGroup) => markerGroup.markers.length);
  const isNumbered = side >= 14 && sum(markers) <= MAX_LABELED_MARKERS && findMax(markers) <= MAX_LABELED_GROUP_SIZE;
  return { side: isNumbered ? side : Math.min(side, 8), isNumbered };
}

// A marker's area is proportional to its byte count, with a minimum size.
function drawMarkers(markers, { side, maxBytes, getColor, isNumbered }) {
  const boxes = markers.map(({ move, share: fraction, point, direction }) => {
    const height = side * clamp(Math.sqrt((move.size * fraction) / maxBytes) || 0, 0.7, 1);
    const hasNumber = isNumbered && height >= 11;
    let width = height;
    while (hasNumber && !canFitNumber(move.total, width - 3, height)) width++;
    const [x, y] = translatePoint(point, rotateRight(direction), isNumbered ? height * 0.3 : 0);
    return { move, x, y, width, height, hasNumber };
  });
  const formatBoxPath = ({ x, y, width, height }) => formatRectanglePath(x - width / 2, y - height / 2, width, height);
  const drawMarker = (group) =>
    svg("path", { class: "token", d: group.map(formatBoxPath).join(""), style: { fill: getColor(group[0].move) } });
  if (!isNumbered) return [...groupBy(boxes, ({ move }) => getColor(move)).values()].map(drawMarker);
  return boxes.map((box) =>
    [drawMarker([box]),
      box.hasNumber && drawLabel(String(box.move.total), box.x, box.y, "middle", { class: "strong" })]);
}

// Returns a drawing for createFigure(), with showStep(step, buffers) and showProgress(fraction) to animate it.
export function createScene(width, network, playback, getColor) {
  const { nodes, links } = network;
  const layout = layOutNetwork(nodes, links, width);
  const polylines = routeLinks(nodes, links, layout);
  const boxes = layOutDevices(network, layout);
  const laneGap = clamp(layout.side / 14, 1.2, 4);
  const lanes = polylines.map((polyline) => offsetPolyline(polyline, laneGap));
  const getLane = (link, { from, to }) =>
    lanes[link] ||
      offsetPolyline(createPolyline([getBoxCenter(boxes[from]), getBoxCenter(boxes[to])]), layout.side / 4);
  const [laneLayer, bufferLayer, markerLayer] = [svg("g"), svg("g"), svg("g", { class: "markers" })];
  const maxBytes = findMax(playback.steps.map((step) => findMax(step.moves.map((move) => move.size))));
  let [markerGroups, held, style] = [[], [], {}];

  function showStep(step, buffers) {
    [markerGroups, held] = [step ? groupMarkers(step, getLane) : [], buffers];
    style = { ...chooseMarkerSize(markerGroups, layout.side), maxBytes, getColor };
    replaceContent(laneLayer, drawLanes(markerGroups, clamp(layout.side / 6, 4, 10)));
    replaceContent(bufferLayer,
      buffers.map((buffer, device) => drawBuffer(buffer, boxes[device], playback.fullTerms, getColor)));
  }
  const showProgress = (progress) =>
    replaceContent(markerLayer, drawMarkers(positionMarkers(markerGroups, progress), style));
  const linkPath = svg("path",
    { class: "idle-links", d: polylines.map((polyline) => formatPath(polyline.points)).join("") });
  const createMark = ([x, y], describe) => ({ x, y, describe });
  const marks = [
    ...boxes.map((box, device) =>
      createMark(getBoxCenter(box), () =>
        describeBuffer(formatDeviceTitle(network, device), held[device], playback.fullTerms))),
    ...nodes.map((node, index) =>
      node.is_switch && createMark(layout.centers[index], () => createDetailList(node.name, []))),
  ].filter(Boolean);
  const shapes = [
    linkPath, laneLayer, drawSwitches(nodes, layout), bufferLayer, drawNodeLabels(nodes, layout, layout.side),
    markerLayer, drawFaults(links, polylines),
  ];
  return { height: layout.height, shapes, marks, showStep, showProgress };
}
