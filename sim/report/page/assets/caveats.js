// Conditions that exclude a result from rankings and gates, worded as in the text reports.
import { formatSeconds } from "./format.js";

// `result` is a run, a plan or a side of a diff.
export const describeCaveats = (result) => [
  (result.memory ?? result).fits === false && "does not fit",
  result.compiles === false && "would not compile",
  result.step_time_is_lower_bound === true && "has only a lower bound",
].filter(Boolean).join("; ");

export const formatStepTime = (result) =>
  `${result.step_time_is_lower_bound === true ? "at least " : ""}${formatSeconds(result.step_time_s)}`;

// Returns a step time `column` that marks lower bounds with "at least".
export const markLowerBounds = (column) => ({
  ...column,
  show: (time, result) =>
    (result.step_time_is_lower_bound === true ? formatStepTime(result) : column.show(time, result)),
});
