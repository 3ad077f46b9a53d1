// Validates and decodes a collective's trace, and reconstructs the buffers at any round.
import { searchFirstIndex, findMax } from "../numbers.js";

const MAX_TRACED_CHUNKS = 1024;
const MAX_TRACED_DEVICES = 64;

export const isIndexBelow = (value, length) => Number.isInteger(value) && value >= 0 && value < length;

// Returns null if the network is empty, invalid or too large to draw.
export function decodeNetwork({ nodes, devices, links }) {
  const isNode = (node) => isIndexBelow(node, nodes.length);
  if (!devices.length || devices.length > MAX_TRACED_DEVICES || !devices.every(isNode)) return null;
  return { nodes, devices, links: links.filter((link) => isNode(link.from) && isNode(link.to)) };
}

// Returns the hop count from `start` to each node, treating dead links as working.
function computeFaultFreeHops({ nodes, links }, start) {
  const hops = nodes.map((_, node) => (node === start ? 0 : Infinity));
  for (let hop = 0; hops.includes(hop); hop++) {
    for (const { from, to } of links) if (hops[from] === hop) hops[to] = Math.min(hops[to], hop + 1);
  }
  return hops;
}

function decodeRoutes(routes, network) {
  const { devices, links } = network;
  const indexOfLink = new Map(links.map((link, index) => [link.id, index]));
  const hasDead = links.some((link) => link.state === "dead");
  const hopsFrom = hasDead && devices.map((node) => computeFaultFreeHops(network, node));
  return routes.map(({ from, to, legs: rows }) => {
    if (!isIndexBelow(from, devices.length) || !isIndexBelow(to, devices.length)) return null;
    const legs = rows.filter(([id, hop]) => indexOfLink.has(id) && isIndexBelow(hop, links.length))
      .map(([id, hop, fraction]) => ({ link: indexOfLink.get(id), hop, share: fraction }));
    const hops = 1 + findMax([0, ...legs.map((leg) => leg.hop)]);
    return { from, to, legs, hops, isDetour: hasDead && legs.length > 0 && hops > hopsFrom[from][devices[to]] };
  });
}

function decodeChanges(rows, devices, chunks) {
  return rows
    .map(([device, container, length, chunk = 0, terms = 0, total = 0]) =>
      ({ device, offset: container, length, chunk, terms, total }))
    .filter(({ device, offset: container, length }) =>
      isIndexBelow(device, devices) && isIndexBelow(container, chunks) && isIndexBelow(length - 1, chunks - container));
}

// Returns null if `row` has no valid trace.
export function createTracePlayback(row, network) {
  const { chunks, full_terms: fullTerms, inputs } = row.film;
  const times = row.film.steps.filter((step) => step.start_s >= 0 && step.end_s >= step.start_s);
  if (!isIndexBelow(chunks - 1, MAX_TRACED_CHUNKS) || !(fullTerms > 0) || !(times.at(-1)?.end_s > 0)) return null;
  const routes = decodeRoutes(row.film.routes, network);
  const steps = times.map((step) => ({
    ...step,
    moves: step.moves.filter(([route]) => routes[route])
      .map(([route, chunk, terms, total, size]) => ({ route: routes[route], chunk, terms, total, size })),
    changes: decodeChanges(step.changes, network.devices.length, chunks),
  }));
  return {
    algorithm: row.algorithm,
    length: steps.at(-1).end_s,
    inputs: decodeChanges(inputs, network.devices.length, chunks),
    hasDetour: routes.some((route) => route?.isDetour),
    chunks, fullTerms, steps,
  };
}

// Returns the index of the round in progress at `now`, or the round count after the last.
export const findCurrentRound = (playback, now) => searchFirstIndex(playback.steps, (step) => step.end_s > now);

// Returns a list of {chunk, terms, total} per device. Chunks that a round moves out are cleared when it starts.
export function reconstructBuffers(playback, devices, step) {
  const buffers = Array.from({ length: devices }, () =>
    new Array(playback.chunks).fill({ chunk: 0, terms: 0, total: 0 }));
  const apply = ({ device, offset: container, length, chunk, terms, total }) => {
    for (let i = 0; i < length; i++) buffers[device][container + i] = { chunk: chunk + i, terms, total };
  };
  playback.inputs.forEach(apply);
  for (const { changes } of playback.steps.slice(0, step)) changes.forEach(apply);
  playback.steps[step]?.changes.filter((change) => !change.terms).forEach(apply);
  return buffers;
}
