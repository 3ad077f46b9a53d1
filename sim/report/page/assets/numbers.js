// Array utilities for any length. NaN is ignored.

export const sum = (values) => values.reduce((total, value) => total + (value || 0), 0);
export const findMax = (values) => values.reduce((found, value) => (value > found ? value : found), -Infinity);
export const findMin = (values) => values.reduce((found, value) => (value < found ? value : found), Infinity);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const getUnique = (values) => [...new Set(values)];

// The first item with the highest score; undefined if none has a score.
export function maxBy(items, score) {
  const scores = items.map(score);
  return items[scores.indexOf(findMax(scores))];
}

export function groupBy(items, getKey) {
  const groups = new Map();
  for (const item of items) {
    const key = getKey(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Binary search for the first item that satisfies `predicate`, which all later items must satisfy too.
export function searchFirstIndex(items, predicate) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (predicate(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
