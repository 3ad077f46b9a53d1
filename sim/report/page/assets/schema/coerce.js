// A report is untrusted input, so it is coerced to a schema before the views read it. A missing or mistyped value
// becomes NaN, "" or [].

// The bounds keep products and ratios of a few numbers finite.
export function coerceNumber(value) {
  if (typeof value !== "number" || Math.abs(value) > 1e40) return NaN;
  return Math.abs(value) < 1e-40 ? 0 : value;
}

export function coerceToSchema(value, schema) {
  if (schema === Number) return coerceNumber(value);
  if (schema === String) return typeof value === "string" ? value : "";
  if (schema === Boolean) return typeof value === "boolean" ? value : undefined;
  if (Array.isArray(schema)) return Array.isArray(value) ? value.map((item) => coerceToSchema(item, schema[0])) : [];
  const source = value !== null && typeof value === "object" ? value : {};
  if (schema === Object) return new Map(Object.entries(source));
  const result = {};
  for (const key in schema) result[key] = coerceToSchema(source[key], schema[key]);
  return result;
}

export const declareKeys = (type, names) => Object.fromEntries(names.split(" ").map((name) => [name, type]));
export const declareNumbers = (names) => declareKeys(Number, names);
export const declareStrings = (names) => declareKeys(String, names);
