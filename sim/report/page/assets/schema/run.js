// Schema of one run in a report.
import { GRAPH_SCHEMA } from "./collective.js";
import { declareNumbers, declareStrings } from "./coerce.js";
import { TILE_TRACE_SCHEMA } from "./tile_trace.js";

const SPANS_SCHEMA = [{ ...declareStrings("lane loop"), ...declareNumbers("op start_s duration_s repeats") }];

export const RUN_SCHEMA = {
  ...declareStrings("name summary validation"),
  ...declareNumbers("step_time_s flops hbm_bytes hbm_peak_bytes flops_per_s_per_chip"),
  ...declareNumbers("cost_per_step_usd speedup slice_wait_s relative_area"),
  step_time_range_s: [Number],
  step_time_is_lower_bound: Boolean,
  compiles: Boolean,
  lower_bound_causes: [{ message: String }],
  changes: [String],
  slice: {
    ...declareStrings("name generation shape"),
    ...declareNumbers("chips slices devices_per_chip cables"),
    twisted: Boolean,
  },
  placement: { description: String, ...declareNumbers("devices chips parts") },
  device: declareNumbers("peak_flops_per_s hbm_bandwidth hbm_size_bytes"),
  breakdown: declareNumbers("compute_s memory_s communication_s overhead_s"),
  utilization: declareNumbers("flops hbm mxu vpu ici dcn"),
  energy: { ...declareNumbers("watts_per_chip flops_per_j"),
    by_unit_j: declareNumbers("mxu vpu vmem hbm links static") },
  workload: {
    ...declareNumbers("tokens_per_s tokens_per_s_per_chip cost_per_million_tokens_usd mfu batch"),
    ...declareNumbers("samples_per_s samples_per_s_per_chip cost_per_million_samples_usd"),
    sharding: { description: String },
  },
  memory: { fits: Boolean, largest: [{ ...declareStrings("name shape"), bytes: Number }] },
  sensitivity: [{ resource: String, ...declareNumbers("step_time_s speedup") }],
  ops: [{
    ...declareStrings("name opcode shape category bound note scope source text"),
    ...declareNumbers("count time_s total_s flops hbm_bytes background_s device"),
  }],
  timeline: {
    spans: SPANS_SCHEMA,
    devices: [{ ...declareNumbers("device stands_for"), watched: Boolean, spans: SPANS_SCHEMA }],
    hbm: [[Number]],
  },
  ...GRAPH_SCHEMA,
  inside: TILE_TRACE_SCHEMA,
  links: [{ from: [Number], to: [Number], wraps: Boolean, ...declareStrings("axis state"),
    ...declareNumbers("bytes busy_s") }],
};
