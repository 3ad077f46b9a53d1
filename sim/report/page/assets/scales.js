// A scale is {at(value) in [0, 1], ticks(maxCount), format}.
import { trimZeros } from "./format.js";
import { findMax, findMin } from "./numbers.js";

const LOG_MARGIN = 1.5;

// 1, 2 or 5 times a power of ten, and at least `rough`.
export function roundTickInterval(minimum) {
  const power = 10 ** Math.floor(Math.log10(minimum));
  return power * ([1, 2, 5].find((factor) => power * factor >= minimum) || 10);
}

export function listMultiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.min(1000, Math.max(0, Math.floor(high / step + 1e-9) - first + 1));
  return Array.from({ length }, (_, index) => (first + index) * step);
}

const createTickFormatter = (format) => (value) => trimZeros(format(value));
const subsampleItems = (items, maxCount) =>
  items.filter((_, index) => index % Math.ceil(items.length / maxCount) === 0);

// With `base` 1024, ticks are round in KiB, MiB and so on.
export function createLinearScale(values, format, { base = 10, headroom = 1.08, fromZero = true } = {}) {
  const high = findMax(values) > 0 ? findMax(values) * headroom : 1;
  const low = fromZero ? 0 : Math.max(0, findMin(values) - (high - findMax(values)));
  const unit = base ** Math.floor(Math.log(high) / Math.log(base));
  const listTicks = (maxCount) => listMultiples(low, high, unit * roundTickInterval((high - low) / unit / maxCount));
  return { at: (value) => (value - low) / (high - low), ticks: listTicks, format: createTickFormatter(format) };
}

export function createLogScale(values, format, { base = 10 } = {}) {
  const getExponent = (value) => Math.log(value) / Math.log(base);
  const positive = values.some((value) => value > 0) ? values.filter((value) => value > 0) : [1];
  const low = getExponent(findMin(positive) / LOG_MARGIN);
  const high = getExponent(findMax(positive) * LOG_MARGIN);
  const listTicks = (maxCount) => {
    const factors = base === 10 && high - low < maxCount / 2 ? [1, 2, 5] : [1];
    const powers = listMultiples(low - 1, high, 1).flatMap((power) => factors.map((f) => f * base ** power));
    const inRange = powers.filter((value) => getExponent(value) >= low && getExponent(value) <= high);
    return factors.length > 1 ? inRange : subsampleItems(inRange, maxCount);
  };
  const at = (value) => (getExponent(value) - low) / (high - low);
  return { at, ticks: listTicks, format: createTickFormatter(format), low: base ** low };
}

// Evenly spaced, in the order given.
export function createCategoryScale(names) {
  const positions = new Map(names.map((name, index) => [name, (index + 0.5) / names.length]));
  return { at: (name) => positions.get(name), ticks: (maxCount) => subsampleItems(names, maxCount), format: String };
}
