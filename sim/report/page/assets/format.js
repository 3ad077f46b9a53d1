// Number formatting. A non-finite value is formatted as a dash.

const guardNonFinite = (format) => (value, ...rest) => (Number.isFinite(value) ? format(value, ...rest) : "–");

// At least `digits` significant figures.
export const formatSignificant = guardNonFinite((value, digits = 3) => {
  const text = value.toPrecision(digits);
  return value === 0 || text.includes("e+") ? String(Math.round(value)) : text;
});

// For round numbers, such as ticks: "1.50 s" becomes "1.5 s", and "2.00 s" "2 s".
export const trimZeros = (text) => text.replace(/\.0+(?!\d)|(\.\d*[1-9])0+(?!\d)/, "$1");

function formatWithPrefix(value, base, names, digits) {
  let power = 0;
  const getRoundedMagnitude = () => Math.abs(Number(formatSignificant(value / base ** power, digits)));
  while (power < names.length - 1 && getRoundedMagnitude() >= base) power++;
  return `${formatSignificant(value / base ** power, digits)} ${names[power]}`.trim();
}

export const formatSeconds = guardNonFinite((value, digits) =>
  (value === 0 ? "0" : formatWithPrefix(value * 1e9, 1000, ["ns", "µs", "ms", "s"], digits)));
export const formatBytes = guardNonFinite((value) =>
  formatWithPrefix(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]).replace(/\.0+ /, " "));
export const formatSi = guardNonFinite((value, unit = "") =>
  formatWithPrefix(value, 1000, ["", "k", "M", "G", "T", "P", "E", "Z"].map((prefix) => prefix + unit)));
export const formatFlopRate = (value) => formatSi(value, "FLOP/s");
export const formatByteRate = (value) => formatSi(value, "B/s");
export const formatPercent = guardNonFinite((value) => `${(value * 100).toFixed(1)}%`);
export const formatRatio = guardNonFinite((value) => `${formatSignificant(value)}×`);

const integerFormat = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
// Three significant figures or whole dollars, whichever is more precise.
const currencyFormat = new Intl.NumberFormat("en-US",
  { minimumSignificantDigits: 3, maximumSignificantDigits: 3, maximumFractionDigits: 0,
    roundingPriority: "morePrecision" });
export const formatCount = guardNonFinite((value) => integerFormat.format(value));
export const formatThroughput = (value) => (value < 100 ? formatSignificant(value) : formatCount(value));
export const formatDollars = guardNonFinite((value) =>
  `$${value > 0 && value < 1e-5 ? value.toExponential(2) : currencyFormat.format(value)}`);
export const formatQuantity = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;

// Uses an SI prefix from 10,000 up, to keep tick labels short.
export const formatTick = (value) => (Math.abs(value) >= 1e4 ? formatSi(value) : formatSignificant(value));

export function truncateText(text, length) {
  return text.length > length ? `${text.slice(0, Math.max(1, length - 1))}…` : text;
}

// "4.30 s (3.90 s to 4.90 s)". Results stored by release 1.0 have no interval.
export const formatTimeWithInterval = (value, [low, high]) =>
  formatSeconds(value) + (high > 0 ? ` (${formatSeconds(low)} to ${formatSeconds(high)})` : "");
