// One rank's continuous batching scheduler.
#pragma once

#include "event/time.h"
#include "serving/deployment.h"
#include "serving/kv_cache.h"

// The state of one request in a server.
typedef struct Sequence Sequence;
struct Sequence {
    const InferenceRequest *request;
    KvAllocation allocation;
    int num_computed_tokens, num_output_tokens;
    int num_scheduled_tokens; // in the current step
    bool has_remote_kv;       // a prefill replica computed its KV cache
    Time send_time, enqueue_time, admit_time, first_token_time, last_token_time;
    Sequence *next; // in a queue
};

typedef struct {
    Sequence *head, *tail;
    int count;
} SequenceQueue;

void enqueue_sequence(SequenceQueue *queue, Sequence *sequence);

typedef struct {
    const SchedulerConfig *config;
    int64_t max_num_batched_tokens, max_num_seqs, state_page_count;
    bool is_prefill_only;
    KvCache cache;
    SequenceQueue waiting;
    LIST(Sequence *) running; // oldest first
    int64_t preemption_count, preempted_token_count, prefix_hit_token_count;
    bool blocked_on_kv_cache, blocked_on_max_seqs; // why the last batch left a request waiting
} RankScheduler;

RankScheduler create_rank_scheduler(Context *ctx, const ReplicaPool *pool, const RequestLoad *load,
                                    bool is_prefill_only);

// Returns the number of tokens to compute before the next token can be sampled.
static inline int count_pending_tokens(const Sequence *sequence) {
    return sequence->request->input_length + sequence->num_output_tokens - sequence->num_computed_tokens;
}

static inline bool is_decoding(const Sequence *sequence) {
    return sequence->num_output_tokens > 0 && count_pending_tokens(sequence) == 1;
}

// Returns true if `request` is within `max_model_len` and fits in the available pages.
bool can_fit_request(const RankScheduler *rank, const InferenceRequest *request);

// Sets `num_scheduled_tokens` of each running sequence. Ignores requests enqueued after `arrival_cutoff`.
void schedule_batch(RankScheduler *rank, Time arrival_cutoff);
