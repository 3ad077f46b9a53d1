// The rows of the op table: ops, and trees of them by category, scope or source line.
import { groupBy, sum } from "../numbers.js";
import { getResourceStyle } from "../theme.js";

const MAX_SCOPE_DEPTH = 24;

// "jit(step)/transpose(jvp(a/b))/dot" has three parts: a slash inside brackets does not count.
function splitScope(scope) {
  const parts = [""];
  let depth = 0;
  for (const character of scope) {
    if (character === "(" || character === "[") depth++;
    if (character === ")" || character === "]") depth--;
    if (character === "/" && depth <= 0 && parts.length < MAX_SCOPE_DEPTH) parts.push("");
    else parts[parts.length - 1] += character;
  }
  return parts.filter(Boolean);
}

export const GROUPINGS = [
  { name: "Op", path: () => [] },
  { name: "Category", path: (op) => [op.category || op.opcode || "(no category)"] },
  { name: "Scope", path: (op) => (op.scope ? splitScope(op.scope) : ["(no scope)"]) },
  { name: "Source line", path: (op) => [op.source || "(no source line)"] },
  { name: "Bound", path: (op) => [getResourceStyle(op.bound).label] },
];

function createOpRow(op) {
  const { name, bound, count, total_s: total } = op;
  return { op, name, bound, count, total, flops: op.flops * count, bytes: op.hbm_bytes * count,
    background: op.background_s * count || 0, times: [[bound, total]] };
}

// A group's bound is the resource that bounds the largest part of its time.
function createGroupRow(name, children) {
  const sumChildren = (key) => sum(children.map((child) => child[key]));
  const times = [...groupBy(children.flatMap((child) => child.times), ([bound]) => bound)]
    .map(([bound, parts]) => [bound, sum(parts.map(([, time]) => time))])
    .sort((a, b) => b[1] - a[1]);
  const [count, total, flops, bytes, background] = ["count", "total", "flops", "bytes", "background"].map(sumChildren);
  return { name, children, bound: times[0][0], count, total, flops, bytes, background, times };
}

function buildSubtree(entries, depth) {
  return [...groupBy(entries, ({ path }) => path[depth])].flatMap(([name, members]) => {
    if (name === undefined) return members.map(({ op }) => createOpRow(op));
    const children = buildSubtree(members, depth + 1);
    // A chain of single-child scopes is collapsed into one row.
    if (children.length === 1 && children[0].children)
      return [{ ...children[0], name: `${name}/${children[0].name}` }];
    return [createGroupRow(name, children)];
  });
}

export const groupOps = (ops, grouping) => buildSubtree(ops.map((op) => ({ op, path: grouping.path(op) })), 0);
