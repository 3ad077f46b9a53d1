// Chip power by unit.
import { createBarSection } from "./bars.js";
import { createCaption } from "./dom.js";
import { formatCount, formatSignificant, formatPercent, formatSi } from "./format.js";
import { sum } from "./numbers.js";

const POWER_UNITS = [
  ["mxu", "MXUs", "blue"], ["vpu", "Vector unit", "teal"], ["vmem", "VMEM", "green"], ["hbm", "HBM", "orange"],
  ["links", "Links", "purple"], ["static", "Static", "gray"],
];

export function createPowerSection({ energy, relative_area: area }) {
  const joules = sum(Object.values(energy.by_unit_j));
  const formatWatts = (value) => `${formatSignificant(value, 2)} W`;
  const rows = POWER_UNITS.filter(([key]) => energy.by_unit_j[key] > 0).map(([key, name, color]) => {
    const fraction = energy.by_unit_j[key] / joules;
    const value = fraction * energy.watts_per_chip;
    return { label: name, parts: [{ label: "Power", color, value }],
      text: `${formatWatts(value)}, ${formatPercent(fraction)}` };
  });
  const inJoules = joules < 1 ? `${formatSignificant(joules * 1000)} mJ` : formatSi(joules, "J");
  return createBarSection("Power", rows, formatWatts, { after: createCaption(
    `Roughly ${formatCount(energy.watts_per_chip)} W per chip and ${formatSi(energy.flops_per_j, "FLOP/J")}; `,
    `a step takes ${inJoules} in all. Static power is drawn whether or not the chip works.`,
    area > 0 && area !== 1 && ` The chip has roughly ${area.toFixed(2)} times the baseline chip's area.`) });
}
