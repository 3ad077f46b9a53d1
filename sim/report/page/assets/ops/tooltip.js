// Tooltip content for one op.
import { createDetailList } from "../dom.js";
import { formatByteRate, formatBytes, formatCount } from "../format.js";
import { formatFlopRate, formatSeconds, truncateText, formatSi } from "../format.js";
import { getResourceStyle } from "../theme.js";

// `first` holds [name, value] pairs to list before the op's.
export function describeOp(op, first = []) {
  const runs = op.count > 1 ? ` × ${formatCount(op.count)} = ${formatSeconds(op.total_s)}` : "";
  const busy = op.background_s > 0 ? op.background_s : op.time_s;
  return createDetailList(op.name, [
    ...first,
    ["Kind", op.category],
    ["Result", truncateText(op.shape, 160)],
    ["On the core", formatSeconds(op.time_s) + runs],
    ["In the background", op.background_s > 0 && formatSeconds(op.background_s)],
    ["Bound by", op.bound && getResourceStyle(op.bound).label],
    ["Work", op.flops > 0 && `${formatSi(op.flops, "FLOP")} at ${formatFlopRate(op.flops / busy)}`],
    ["HBM traffic", op.hbm_bytes > 0 && `${formatBytes(op.hbm_bytes)} at ${formatByteRate(op.hbm_bytes / busy)}`],
    ["Note", op.note],
    ["Scope", op.scope],
    ["Source", op.source],
  ]);
}
