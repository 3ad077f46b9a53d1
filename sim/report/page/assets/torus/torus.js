// Link load of a torus. The half of a link next to a chip shows that chip's outgoing traffic.
import { createCaption, createDetailList, createMenu, createSection, svg } from "../dom.js";
import { createFigure, drawLabel } from "../figure.js";
import { formatBytes, formatCount, formatPercent, formatSeconds } from "../format.js";
import { maxBy, clamp, getUnique, groupBy, findMax, sum } from "../numbers.js";
import { formatPath } from "../plot.js";
import { Table, createNumberColumn } from "../table.js";
import { createGraphLoadSection } from "./graph.js";
import { layOutOblique, layOutLayers } from "./layout.js";
import { FAULT_SYMBOLS, computeLoadRange, drawLoadLegend, formatPoint, getShadeColor, quantizeLoad } from "./load.js";

const AXIS_NAMES = ["x", "y", "z"];
const MAX_AXIS_LENGTH = 1024;

function decodeTorusLinks({ links, step_time_s: stepTime }) {
  const padTo3d = (coordinates) => AXIS_NAMES.map((_, axis) => coordinates[axis] || 0);
  const isCoordinate = (value) => Number.isInteger(value) && value >= 0 && value < MAX_AXIS_LENGTH;
  return links
    .filter((link) => AXIS_NAMES.includes(link.axis) && link.from.every(isCoordinate) && link.to.every(isCoordinate))
    .map((link) => {
      const [from, to] = [padTo3d(link.from), padTo3d(link.to)];
      const axis = AXIS_NAMES.indexOf(link.axis);
      const sign = (to[axis] > from[axis]) === Boolean(link.wraps) ? -1 : 1;
      return { ...link, from, to, axis, sign, load: clamp(link.busy_s / stepTime || 0, 0, 1) };
    });
}

function describeLink(link) {
  return createDetailList(`(${link.from.join(", ")}) → (${link.to.join(", ")})`, [
    ["Axis", AXIS_NAMES[link.axis] + (link.wraps ? ", wraps around" : "")],
    ["State", link.state !== "ok" && link.state],
    ["Bytes", formatBytes(link.bytes)],
    ["Busy", `${formatSeconds(link.busy_s)}, ${formatPercent(link.load)} of the time`],
  ]);
}

// Links of one shade and depth share a path, to limit the element count for a pod's 50,000 links.
function drawLinks(halves, range, thickness) {
  const getShade = ({ link }) => quantizeLoad(link.load, range);
  return [...groupBy(halves, (half) => `${getShade(half)} ${half.link.wraps}`).values()].map((group) =>
    svg("path", {
      class: "links",
      d: group.map(({ start, end }) => `M${formatPoint(start)}L${formatPoint(end)}`).join(""),
      "stroke-width": thickness,
      "stroke-dasharray": group[0].link.wraps && `${thickness * 0.9} ${thickness * 0.5}`,
      style: { stroke: getShadeColor(getShade(group[0])) },
    }));
}

function drawTorus(width, links, shape, { view: { layOut, only }, axis }) {
  const range = computeLoadRange(links);
  const key = drawLoadLegend(range, links);
  const { at, steps, pitch, layers, height, depth } = layOut(shape, width, key.height, only);
  const isShown = (link) => (axis < 0 || link.axis === axis) && (only === undefined || link.from[2] === only);
  const halves = links.filter(isShown).map((link) => {
    const start = at(link.from);
    const interpolate = (fraction) =>
      start.map((value, index) => value + fraction * link.sign * steps[link.axis][index]);
    return { link, start, end: interpolate(0.5), middle: interpolate(0.3) };
  });
  const thickness = clamp(pitch / 8, 1.2, 5);
  const planes = [...groupBy(halves, ({ link }) => depth(link.from))].sort((a, b) => a[0] - b[0]);
  const drawn = planes.map(([, plane]) => [
    drawLinks(plane.filter(({ link }) => link.state !== "dead"), range, thickness),
    svg("path", { class: "chips", "stroke-width": thickness * 2.2,
      d: getUnique(plane.map(({ start }) => `M${formatPoint(start)}h0`)).join("") }),
  ]);
  const faults = FAULT_SYMBOLS.map(([state, symbol]) => svg("path",
    { class: state, d: halves.filter(({ link }) => link.state === state).map(({ end }) => symbol(end)).join("") }));
  const backdrops = layers.map(({ z, title, corners }) =>
    [svg("path", { class: "layer", d: formatPath(corners) }), drawLabel(`z = ${z}`, ...title, "middle")]);
  return {
    height,
    shapes: [key.shapes, backdrops, drawn, faults],
    marks: halves.map(({ link, middle: [x, y] }) => ({ x, y, describe: () => describeLink(link) })),
  };
}

function createAxisTable(links) {
  const getLoads = (members) => members.map((link) => link.load);
  return new Table([
    { title: "Axis", value: ([axis]) => AXIS_NAMES[axis] },
    { title: "Wraps", value: ([, members]) => (members.some((link) => link.wraps) ? "yes" : "no") },
    createNumberColumn("One-way links", ([, members]) => members.length, formatCount),
    createNumberColumn("Mean busy", ([, members]) => sum(getLoads(members)) / members.length, formatPercent),
    createNumberColumn("Busiest", ([, members]) => findMax(getLoads(members)), formatPercent),
    createNumberColumn("Max bytes", ([, members]) => findMax(members.map((link) => link.bytes)), formatBytes),
  ], [...groupBy(links, (link) => link.axis)].sort((a, b) => a[0] - b[0])).element;
}

// Selects the 3D view if it is legible, else all layers if they fit, else the layer with the highest load or a fault.
function chooseInitialView(links, [across, down, deep]) {
  if (deep > 1 && across * deep <= innerWidth / 32 && down <= 8) return 0;
  if (deep === 1 || across * down * deep <= innerWidth * 0.8) return 1;
  return 2 + maxBy(links, (link) => link.load + (link.state !== "ok")).from[2];
}

export function createLinkLoadSection(run) {
  if (run.cables.length) return createGraphLoadSection(run);
  const links = decodeTorusLinks(run);
  if (!links.some((link) => link.load > 0 || link.state !== "ok")) return null;
  const shape = AXIS_NAMES.map((_, axis) => 1 + findMax(links.map((link) => link.from[axis])));
  const is3d = shape[2] > 1;
  const views = [
    { name: "3D", layOut: layOutOblique },
    { name: "All layers", layOut: layOutLayers },
    ...Array.from({ length: shape[2] }, (_, z) => ({ name: `z = ${z}`, layOut: layOutLayers, only: z })),
  ];
  const options = { view: views[chooseInitialView(links, shape)], axis: -1 };
  const { element, redraw, save } = createFigure("Link load", (width) => drawTorus(width, links, shape, options));
  const onSelect = (change) => (index) => {
    Object.assign(options, change(index));
    redraw();
  };
  const controls = [
    is3d && createMenu("View", views.map(({ name }) => name), onSelect((index) => ({ view: views[index] })),
      views.indexOf(options.view)),
    createMenu("Axis", ["all", ...AXIS_NAMES.slice(0, is3d ? 3 : 2)], onSelect((index) => ({ axis: index - 1 }))),
    save,
  ];
  return createSection("Link load", controls, element, createCaption(
    "A dot is a chip, and the half of a link that touches it shows what that chip sends. ",
    is3d && "In the views of layers, links along z are short diagonals. ",
    links.some((link) => link.wraps) && "Dotted links wrap around to the far side. ",
    run.slice.twisted && "The torus is twisted, so some arrive at a shifted position."), createAxisTable(links));
}
