// Color scale for link utilization, fault symbols, and their legend.
import { svg } from "../dom.js";
import { drawLabel } from "../figure.js";
import { formatPercent, trimZeros } from "../format.js";
import { findMax, findMin } from "../numbers.js";
import { getCssColor } from "../theme.js";

const SHADES = 12;

export const quantizeLoad = (load, { low, high }) =>
  (load > 0 ? 1 + Math.round(((load - low) / (high - low)) * (SHADES - 1)) : 0);

// Shade 0 is an idle link.
export function getShadeColor(shade) {
  if (!shade) return getCssColor("rule");
  const along = (2 * (shade - 1)) / (SHADES - 1);
  const end = getCssColor(along < 1 ? "load-low" : "load-high");
  return `color-mix(in srgb, ${end} ${Math.round(Math.abs(along - 1) * 100)}%, ${getCssColor("load-mid")})`;
}

export const formatPoint = (point) => point.map((value) => value.toFixed(1)).join(" ");
export const FAULT_SYMBOLS = [
  ["dead", ([x, y]) => `M${formatPoint([x - 5, y - 5])}l10 10m0-10l-10 10`],
  ["slow", ([x, y]) => `M${formatPoint([x - 6, y])}a6 6 0 1 0 12 0a6 6 0 1 0-12 0`],
];

// Spans the range of nonzero loads, to show hot spots. A uniform load uses the range [0, 1].
export function computeLoadRange(links) {
  const loads = links.map((link) => link.load).filter((load) => load > 0);
  const [low, high] = [findMin(loads), findMax(loads)];
  return high > 1.05 * low ? { low, high } : { low: 0, high: 1 };
}

export function drawLoadLegend({ low, high }, links) {
  const drawSwatch = (shade, x) =>
    svg("rect", { x, y: 4, width: 10, height: 10, style: { fill: getShadeColor(shade) } });
  const scale = [
    drawSwatch(0, 0),
    drawLabel("idle", 15, 9),
    drawLabel(trimZeros(formatPercent(low)), 95, 9, "end"),
    Array.from({ length: SHADES }, (_, index) => drawSwatch(index + 1, 100 + index * 10)),
    drawLabel(`${trimZeros(formatPercent(high))} busy`, 105 + SHADES * 10, 9),
  ];
  const faults = FAULT_SYMBOLS
    .filter(([state]) => links.some((link) => link.state === state))
    .map(([state, symbol], index) =>
      [svg("path", { class: state, d: symbol([8 + index * 95, 28]) }),
        drawLabel(`${state} link`, 20 + index * 95, 28)]);
  return { shapes: [scale, faults], height: faults.length ? 42 : 24 };
}
