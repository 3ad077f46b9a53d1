// Schema of a run's tile traces.
import { declareKeys, declareNumbers, declareStrings } from "./coerce.js";

export const TILE_TRACE_SCHEMA = {
  "most_drawn": Number,
  ...declareKeys([String], "cheaper too_long untiled"),
  drawn: [{
    ...declareStrings("op kind"),
    ...declareNumbers("time_s alone_s events_s steps cores"),
    stands_for: [String],
    is_of_one_core: Boolean,
    operands: [{
      ...declareStrings("name home block_shape"),
      ...declareNumbers("block_bytes buffers rows columns"),
      is_result: Boolean,
    }],
    cells: {
      ...declareNumbers("batch m n k mxus rows columns streamed_rows folds load_cycles stream_cycles cycles"),
      holds_left_operand: Boolean,
    },
    totals: [{ kind: String, ...declareNumbers("time_s bytes") }],
    skipped: declareNumbers("start_s end_s"),
    events: [{ kind: String, ...declareNumbers("step start_s end_s bytes operand block row column") }],
  }],
};
