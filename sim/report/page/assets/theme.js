// Light and dark themes, and the color of each resource.
import { createButton, html } from "./dom.js";

export const getCssColor = (name) => `var(--${name})`;

// Resolves a CSS variable, which a canvas cannot reference.
export function getThemeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export const SERIES_COLORS = ["blue", "orange", "teal", "purple", "pink", "green", "brown", "gray"];
export const getSeriesColor = (index) => SERIES_COLORS[index % SERIES_COLORS.length];

// The resources that can bound an op, and the units that run concurrently with the core.
const RESOURCES = new Map([
  ["mxu", { label: "MXU", color: "blue" }],
  ["vpu", { label: "VPU", color: "teal" }],
  ["hbm", { label: "HBM", color: "orange" }],
  ["ici", { label: "ICI", color: "purple" }],
  ["dcn", { label: "DCN", color: "pink" }],
  ["sparsecore", { label: "SparseCore", color: "green" }],
  ["pcie", { label: "PCIe", color: "brown" }],
  ["latency", { label: "Latency", color: "gray" }],
  ["core", { label: "Core", color: "blue" }],
  ["dma", { label: "DMA", color: "orange" }],
  ["host", { label: "Host", color: "brown" }],
]);

export const getResourceStyle = (name) => RESOURCES.get(name) || { label: name || "Other", color: "gray" };
export const getResourceStyles = (names) =>
  [...RESOURCES].filter(([name]) => names.includes(name)).map(([, found]) => found);

export const createSwatch = (color) => html("span", { class: "swatch", style: { background: getCssColor(color) } });

function setDark(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.dispatchEvent(new Event("repaint"));
}

// Follows the system, and returns the button that overrides it.
export function initializeTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => setDark(system.matches));
  matchMedia("print").addEventListener("change", () => document.dispatchEvent(new Event("repaint")));
  setDark(system.matches);
  const toggle = () => setDark(document.documentElement.dataset.theme !== "dark");
  return createButton("◐ Theme", toggle, "Switch between light and dark theme");
}
