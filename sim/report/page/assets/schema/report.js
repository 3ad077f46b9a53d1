// Schema of a report of any command.
import { COLLECTIVE_SCHEMA } from "./collective.js";
import { coerceToSchema, declareKeys, declareNumbers, declareStrings } from "./coerce.js";
import { DIFF_SCHEMA } from "./diff.js";
import { RUN_SCHEMA } from "./run.js";

const LATENCY_SCHEMA = { ...declareNumbers("mean median p99"),
  ...declareKeys([Number], "mean_range median_range p99_range") };

const REQUEST_TRACE_SCHEMA = { ...declareStrings("format time_unit"), block_tokens: Number };

const SERVICE_SCHEMA = {
  ...declareStrings("engine error"),
  ...declareNumbers("replicas requests_per_s output_tokens_per_s cost_per_million_tokens_usd"),
  ...declareKeys(LATENCY_SCHEMA, "ttft_s tpot_s itl_s e2el_s"),
  output_tokens_per_s_range: [Number],
  overloaded: Boolean,
  goodput: { attainment: Number },
  sharding: { description: String },
  load: {
    ...declareNumbers("prompts request_rate max_concurrency mean_input_tokens mean_output_tokens"),
    trace: REQUEST_TRACE_SCHEMA,
  },
  history: [declareNumbers("time_s waiting running cache_share")],
  curve: [declareNumbers("concurrency output_tokens_per_s_per_chip ttft_median_s tpot_median_s")],
};

const PLAN_SCHEMA = {
  ...declareStrings("flags sharding_description generation reason limit error"),
  ...declareNumbers("step_time_s step_time_low_s step_time_high_s tokens_per_s mfu hbm_peak_bytes"),
  ...declareNumbers("compute_s memory_s communication_s overhead_s"),
  ...declareNumbers("chips price_per_hour_usd ttft_p99_s tpot_p99_s attainment"),
  ...declareKeys(Boolean, "fits compiles step_time_is_lower_bound too_close_to_call"),
};

const REPORT_SCHEMA = {
  ...RUN_SCHEMA,
  ...SERVICE_SCHEMA,
  ...declareNumbers("chips batch request_rate attainment"),
  ...declareStrings("command version baseline phase targets"),
  trace: REQUEST_TRACE_SCHEMA,
  warnings: [String],
  results: [{ ...RUN_SCHEMA, ...SERVICE_SCHEMA, collective: COLLECTIVE_SCHEMA }],
  collective: COLLECTIVE_SCHEMA,
  front: String,
  fixed: [String],
  varied: [String],
  rows: [Object],
};

export function readReport(text) {
  const source = JSON.parse(text);
  return {
    ...coerceToSchema(source, REPORT_SCHEMA),
    plans: coerceToSchema(source.command === "plan" && source.rows, [PLAN_SCHEMA]),
    diff: coerceToSchema(source.command === "diff" && source, DIFF_SCHEMA),
  };
}
