// Schemas of a collective's results and traces, and of a graph topology.
import { declareNumbers, declareStrings } from "./coerce.js";

const NODES_SCHEMA = [{ name: String, is_switch: Boolean, at: [Number], group: Number }];

export const GRAPH_SCHEMA = {
  nodes: NODES_SCHEMA,
  cables: [{ ...declareStrings("from to state"), ...declareNumbers("bytes busy_s") }],
};

const COLLECTIVE_TRACE_SCHEMA = {
  refusal: String,
  ...declareNumbers("chunks full_terms"),
  inputs: [[Number]],
  routes: [{ ...declareNumbers("from to"), legs: [[Number]] }],
  steps: [{ label: String, ...declareNumbers("start_s end_s"), moves: [[Number]], changes: [[Number]] }],
};

export const COLLECTIVE_SCHEMA = {
  ...declareStrings("kind xla_algorithm"),
  ...declareNumbers("group_size groups"),
  rows: [{
    algorithm: String,
    ...declareNumbers("bytes time_s latency_s transfer_s lower_bound_s algorithm_bandwidth bus_bandwidth"),
    time_range_s: [Number],
    busiest_link: { name: String, ...declareNumbers("bytes busy_s") },
    phases: [{ label: String, ...declareNumbers("latency_s transfer_s") }],
    "film": COLLECTIVE_TRACE_SCHEMA,
  }],
  network: { nodes: NODES_SCHEMA, devices: [Number], links: [{ state: String, ...declareNumbers("id from to") }] },
};
