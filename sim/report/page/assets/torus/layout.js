// Layouts of a slice. Each returns at(coordinates), the pixel offset per hop on each axis, and a height.
import { clamp } from "../numbers.js";

const MAX_PITCH = 64;

// One panel for each z, side by side, or for `only` one. Links along z leave their chip diagonally.
export function layOutLayers([across, down, layerCount], width, top, only) {
  const deep = only === undefined ? layerCount : 1;
  const firstZ = only || 0;
  const margin = 1.4; // in chip pitches, for the wraparound links
  const computePitch = (perRow) => width / (perRow * (across + margin));
  let perRow = deep;
  while (perRow > 1 && computePitch(perRow) < (deep > 4 ? 15 : 30)) perRow--;
  perRow = Math.ceil(deep / Math.ceil(deep / perRow));
  const pitch = Math.min(computePitch(perRow), clamp(480 / (down + margin), 8, MAX_PITCH));
  const titleHeight = layerCount > 1 ? 16 : 0;
  const panel = [(across + margin) * pitch, (down + margin - 0.5) * pitch + titleHeight];
  const left = (width - perRow * panel[0]) / 2 + (pitch * (margin + 1)) / 2;
  const at = ([x, y, z]) => [
    left + ((z - firstZ) % perRow) * panel[0] + x * pitch,
    top + titleHeight + Math.floor((z - firstZ) / perRow) * panel[1] + (down - 0.3 - y) * pitch,
  ];
  const layers = Array.from({ length: layerCount > 1 ? deep : 0 }, (_, index) => {
    const z = firstZ + index;
    const [x, y] = at([(across - 1) / 2, down - 0.3, z]);
    return { z, title: [x, y - 8], corners: [] };
  });
  const steps = [[pitch, 0], [0, -pitch], [pitch * 0.55, -pitch * 0.55]];
  return { at, steps, pitch, layers, height: top + Math.ceil(deep / perRow) * panel[1], depth: () => 0 };
}

// Oblique projection with z horizontal, so that the z planes do not overlap.
export function layOutOblique([across, down, deep], width, top) {
  // x is the depth axis. Its slope keeps each plane's z links from overlapping.
  const slant = [0.55, across % 2 ? 0.4 : 1 / across];
  const gap = (across + 0.8) * slant[0];
  const size = [deep * gap + (across - 1) * slant[0], down + (across - 1) * slant[1] + 0.2];
  const pitch = Math.min((width - 8) / size[0], 400 / size[1], 90);
  const left = (width - size[0] * pitch + gap * pitch) / 2;
  const bottom = top + (size[1] - 0.6) * pitch;
  const at = ([x, y, z]) => [left + (z * gap + x * slant[0]) * pitch, bottom - (y + x * slant[1]) * pitch];
  const layers = Array.from({ length: deep }, (_, z) => ({
    z,
    title: [at([0, 0, z])[0], bottom + 0.5 * pitch + 12],
    corners: [[0, 0], [across - 1, 0], [across - 1, down - 1], [0, down - 1]].map(([x, y]) => at([x, y, z])),
  }));
  const steps = [[slant[0] * pitch, -slant[1] * pitch], [0, -pitch], [gap * pitch, 0]];
  return { at, steps, pitch: pitch * 0.36, layers, height: bottom + 0.5 * pitch + 22, depth: ([x]) => -x };
}
