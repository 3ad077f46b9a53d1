// The latency of a serving step: the model's program at the padded batch size, plus attention over each
// sequence's unpadded length. Both are memoized by size.
#pragma once

#include "base/map.h"
#include "engine/simulate.h"
#include "kernel/analytical/paged.h"
#include "serving/scheduler_config.h"
#include "workload/model.h"

constexpr int CONTEXT_BUCKET_SIZE = 32; // a decoding sequence's context is rounded up to a multiple of this

// Filled lazily, so only the thread that owns `ctx` may use it.
typedef struct {
    Context *ctx;
    const Machine *machine;
    SimulationConfig simulation;
    const SchedulerConfig *scheduler;
    Model model;          // of one replica
    PagedAttention layer; // with the heads of one device
    GeneratedProgram generated;
    double token_bytes, state_bytes; // per device: KV cache per token; linear state per sequence
    double per_sequence_s;           // independent of the sequence's length
    Map programs;
    LIST(double) decode_attention_s; // by context bucket; 0 until computed
} StepLatencyCache;

StepLatencyCache *create_step_latency_cache(Context *ctx, const Model *model, const Machine *machine,
                                            const SchedulerConfig *scheduler,
                                            const SimulationConfig *simulation);

// Returns the step's seconds without attention. Both counts must already be padded.
double get_program_time(StepLatencyCache *latencies, int64_t token_count, int64_t logit_row_count);

// Returns the attention seconds of one sequence over all layers, when its last `query_count` tokens attend to
// `context_length` tokens.
double compute_attention_time(StepLatencyCache *latencies, int64_t query_count, int64_t context_length);

// compute_attention_time() with an inline cache lookup, since it is called once per generated token.
static inline double get_attention_time(StepLatencyCache *latencies, int64_t query_count,
                                        int64_t context_length) {
    uint64_t bucket_index = (uint64_t)(context_length + CONTEXT_BUCKET_SIZE - 1) / CONTEXT_BUCKET_SIZE;
    if (query_count == 1 && bucket_index < (uint64_t)latencies->decode_attention_s.count &&
        latencies->decode_attention_s.items[bucket_index] > 0)
        return latencies->decode_attention_s.items[bucket_index];
    return compute_attention_time(latencies, query_count, context_length);
}
