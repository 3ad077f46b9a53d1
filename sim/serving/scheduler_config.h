// A serving engine's batching parameters and overheads: a file of configs/engines/, overridden by flags.
// Names follow vLLM's.
#pragma once

#include "workload/architecture.h"

constexpr int MAX_STEP_TOKENS = 1 << 20;

typedef struct {
    const char *engine;
    int64_t max_num_batched_tokens; // per rank
    int64_t max_num_seqs;           // per rank, after resolve_max_num_seqs()
    bool is_max_num_seqs_per_replica;
    bool pads_prefill_to_max_num_seqs;
    double window_pool_ratio; // sliding-window pool tokens / full-attention pool tokens; or 0
    int64_t max_model_len;    // in tokens
    int64_t page_size;
    double memory_utilization;      // fraction of HBM for the weights and the KV cache
    double output_reserve_fraction; // of the remaining output tokens, reserved on admission
    bool prioritizes_prefill;       // prefill and decode never share a step
    bool caches_prefixes;
    bool caches_linear_prefixes; // also for a model with linear attention
    bool is_async;               // the host schedules a step while the previous step runs
    int64_t min_bucket, min_prefill_bucket, bucket_gap, min_logit_rows;
    int64_t num_speculative_tokens;     // draft tokens verified per step
    double acceptance_rate;             // per draft token
    double acceptance_rate_uncertainty; // half-width; 0 if the user set the rate
    double host_s, step_overhead_s, sequence_overhead_s, cache_read_efficiency, prefill_efficiency;
} SchedulerConfig;

// The values of the keys that an engine's file omits.
extern const SchedulerConfig DEFAULT_SCHEDULER_CONFIG;

// Fills in `max_model_len`, `page_size` and `bucket_gap` where they are 0. `max_request_tokens` is the length
// of the load's longest request.
SchedulerConfig resolve_scheduler_config(SchedulerConfig scheduler, const Transformer *model,
                                         int64_t max_request_tokens);

// Converts `max_num_seqs` to a per-rank limit. Its default depends on the replica's `cache_tokens`.
void resolve_max_num_seqs(SchedulerConfig *scheduler, int64_t cache_tokens, int rank_count);

// Programs are compiled for a few bucket sizes, so a step's token and logit row counts are padded.
int64_t pad_token_count(const SchedulerConfig *scheduler, int64_t token_count, bool has_prefill);
int64_t pad_logit_row_count(const SchedulerConfig *scheduler, int64_t row_count);
