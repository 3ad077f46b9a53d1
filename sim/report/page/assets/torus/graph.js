// Link load of a graph topology. As on a torus, the half of a link next to a node shows that node's outgoing traffic.
import { layOutNetwork } from "../collective/layout.js";
import { samplePolyline, slicePolyline } from "../collective/polyline.js";
import { drawFaults, routeLinks, drawNodeLabels, drawSwitches } from "../collective/links.js";
import { createCaption, createDetailList, createSection, svg } from "../dom.js";
import { createFigure } from "../figure.js";
import { formatBytes, formatCount, formatPercent, formatSeconds } from "../format.js";
import { clamp, groupBy } from "../numbers.js";
import { formatPath } from "../plot.js";
import { Table, createNumberColumn } from "../table.js";
import { computeLoadRange, drawLoadLegend, getShadeColor, quantizeLoad } from "./load.js";

const MAX_DRAWN_LINKS = 6000; // counted per direction

// Sorts faulty links first, then by load, descending.
function rankGraphLinks({ nodes, cables: links, step_time_s: stepTime }) {
  const indexOf = new Map(nodes.map((node, index) => [node.name, index]));
  const getRank = (link) => link.load + (link.state !== "ok");
  return links.filter((link) => indexOf.has(link.from) && indexOf.has(link.to))
    .map((link) => ({
      ...link,
      name: `${link.from} → ${link.to}`,
      from: indexOf.get(link.from),
      to: indexOf.get(link.to),
      load: clamp(link.busy_s / stepTime || 0, 0, 1),
    }))
    .sort((a, b) => getRank(b) - getRank(a));
}

function describeGraphLink(link) {
  return createDetailList(link.name, [
    ["State", link.state !== "ok" && link.state],
    ["Bytes", formatBytes(link.bytes)],
    ["Busy", `${formatSeconds(link.busy_s)}, ${formatPercent(link.load)} of the time`],
  ]);
}

function drawGraph(width, nodes, links) {
  const range = computeLoadRange(links);
  const key = drawLoadLegend(range, links);
  const drawn = links.slice(0, MAX_DRAWN_LINKS);
  const layout = layOutNetwork(nodes, links, width);
  const thickness = clamp(Math.min(layout.side / 10, 400 / drawn.length), 0.6, 4);
  const polylines = routeLinks(nodes, drawn, { ...layout, side: thickness });
  const halves = drawn.map((link, index) =>
    ({ cable: link, half: slicePolyline(polylines[index], 0, polylines[index].length / 2) }));
  const alive = halves.filter(({ cable: link }) => link.state !== "dead");
  const shades = groupBy(alive, ({ cable: link }) => quantizeLoad(link.load, range));
  const paths = [...shades].sort((a, b) => a[0] - b[0]).map(([shade, group]) => svg("path", {
    class: "links",
    d: group.map(({ half }) => formatPath(half.points)).join(""),
    "stroke-width": thickness,
    style: { stroke: getShadeColor(shade) },
  }));
  const chips = layout.centers.filter((_, node) => !nodes[node].is_switch).map((center) => `${formatPath([center])}h0`);
  const dotSize = clamp(layout.side / 3, 2, 14);
  const dots = svg("path", { class: "chips", "stroke-width": dotSize, d: chips.join("") });
  const diagram = svg("g", { transform: `translate(0 ${key.height})` },
    paths, dots, drawSwitches(nodes, layout), drawNodeLabels(nodes, layout, dotSize), drawFaults(drawn, polylines));
  const marks = halves.map(({ cable: link, half }) => {
    const [x, y] = samplePolyline(half, half.length * 0.6).point;
    return { x, y: y + key.height, describe: () => describeGraphLink(link) };
  });
  return { height: key.height + layout.height, shapes: [key.shapes, diagram], marks };
}

export function createGraphLoadSection(run) {
  const links = rankGraphLinks(run);
  if (!links.some((link) => link.load > 0 || link.state !== "ok")) return null;
  const { element, save } = createFigure("Link load", (width) => drawGraph(width, run.nodes, links));
  const table = new Table([
    { title: "Link", value: (link) => link.name },
    { title: "State", value: (link) => link.state },
    createNumberColumn("Bytes", (link) => link.bytes, formatBytes),
    createNumberColumn("Busy", (link) => link.load, formatPercent),
  ], links, { firstPage: 6 });
  return createSection("Link load", save, element, createCaption(
    "A dot is a chip", run.nodes.some((node) => node.is_switch) && " and a ring a switch",
    ", and the half of a link that touches it shows what it sends. ",
    links.length > MAX_DRAWN_LINKS &&
      `Only the ${formatCount(MAX_DRAWN_LINKS)} busiest of ${formatCount(links.length)} one-way links are drawn.`),
  table.element);
}
