// Schema of a `diff` report.
import { declareKeys, declareNumbers, declareStrings } from "./coerce.js";

const DIFF_SIDE_SCHEMA = {
  ...declareStrings("input slice"),
  ...declareNumbers("slices step_time_s flops hbm_bytes hbm_peak_bytes hbm_size_bytes unlisted_ops"),
  ...declareKeys(Boolean, "saved fits compiles step_time_is_lower_bound"),
  flags: [String],
  breakdown: declareNumbers("compute_s memory_s communication_s overhead_s"),
};

export const DIFF_SCHEMA = {
  ...declareNumbers("step_time_ratio step_time_change_s hbm_peak_change_bytes unexplained_s"),
  ...declareKeys(DIFF_SIDE_SCHEMA, "a b"),
  gate: { passed: Boolean, reason: String },
  by_status: declareKeys(declareNumbers("ops change_s"), "added removed changed retimed unchanged"),
  ops: [{
    ...declareStrings("status how name_a name_b category scope source_a source_b"),
    ...declareNumbers("change_s total_a_s total_b_s"),
  }],
};
