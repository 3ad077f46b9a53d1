// A replica's steps: each rank schedules a batch, the slowest rank sets the step time, and tokens are
// emitted.
#include <math.h>

#include "base/arithmetic.h"
#include "serving/cluster.h"

// One rank's batch, or the fieldwise maximum over the ranks.
typedef struct {
    int64_t token_count, logit_row_count, decode_count;
    bool has_prefill;
    double attention_s, draft_attention_s;
} StepBatch;

// A draft model also runs prefill, and decodes one token per pass.
static double compute_draft_attention_time(StepLatencyCache *draft, const Sequence *sequence) {
    int64_t context_length = sequence->num_computed_tokens + sequence->num_scheduled_tokens;
    return is_decoding(sequence) ? (double)draft->scheduler->num_speculative_tokens *
                                       get_attention_time(draft, 1, context_length)
                                 : get_attention_time(draft, sequence->num_scheduled_tokens, context_length);
}

static StepBatch summarize_batch(const ReplicaPool *pool, const RankScheduler *rank) {
    StepBatch batch = {0};
    for (int index = 0; index < rank->running.count; index++) {
        const Sequence *sequence = rank->running.items[index];
        if (!sequence->num_scheduled_tokens)
            continue;
        bool is_decode = is_decoding(sequence);
        batch.token_count += sequence->num_scheduled_tokens;
        if (is_decode) {
            batch.logit_row_count += sequence->num_scheduled_tokens;
            batch.decode_count++;
        } else {
            batch.logit_row_count++; // only a prompt's last token needs logits
            batch.has_prefill = true;
        }
        batch.attention_s +=
            get_attention_time(pool->latencies, sequence->num_scheduled_tokens,
                               sequence->num_computed_tokens + sequence->num_scheduled_tokens);
        if (pool->draft_latencies)
            batch.draft_attention_s += compute_draft_attention_time(pool->draft_latencies, sequence);
    }
    return batch;
}

static StepBatch schedule_batches(Replica *replica, Time arrival_cutoff) {
    StepBatch max_batch = {0};
    for (int i = 0; i < replica->pool->rank_count; i++) {
        RankScheduler *rank = &replica->ranks[i];
        if (!rank->running.count && !rank->waiting.count) // fast path for idle ranks
            continue;
        schedule_batch(rank, arrival_cutoff);
        StepBatch batch = summarize_batch(replica->pool, rank);
        // record_step() adds the padded size, so the difference is the padding.
        replica->cluster->metrics->padding_tokens -= (double)batch.token_count;
        replica->cluster->metrics->computed_tokens += (double)batch.token_count;
        max_batch =
            (StepBatch){.token_count = max_int(max_batch.token_count, batch.token_count),
                        .logit_row_count = max_int(max_batch.logit_row_count, batch.logit_row_count),
                        .decode_count = max_int(max_batch.decode_count, batch.decode_count),
                        .has_prefill = max_batch.has_prefill || batch.has_prefill,
                        .attention_s = fmax(max_batch.attention_s, batch.attention_s),
                        .draft_attention_s = fmax(max_batch.draft_attention_s, batch.draft_attention_s)};
    }
    return max_batch;
}

static double get_padded_program_time(StepLatencyCache *latencies, int64_t token_count,
                                      int64_t logit_row_count, bool has_prefill) {
    return get_program_time(latencies, pad_token_count(latencies->scheduler, token_count, has_prefill),
                            pad_logit_row_count(latencies->scheduler, logit_row_count));
}

// The draft model's first pass covers all tokens of the step; each later pass covers one token per decoding
// request.
static double compute_model_time(const ReplicaPool *pool, const StepBatch *batch) {
    double time_s = get_padded_program_time(pool->latencies, batch->token_count, batch->logit_row_count,
                                            batch->has_prefill);
    if (!pool->draft_latencies)
        return time_s;
    time_s += get_padded_program_time(pool->draft_latencies, batch->token_count, batch->decode_count,
                                      batch->has_prefill);
    if (batch->decode_count)
        time_s +=
            (double)(pool->draft_latencies->scheduler->num_speculative_tokens - 1) *
            get_padded_program_time(pool->draft_latencies, batch->decode_count, batch->decode_count, false);
    return time_s;
}

// Adds the step to the metrics and returns its seconds. With asynchronous scheduling, host time overlaps the
// previous step if `overlaps_previous_step` is set.
static double record_step(const Replica *replica, const StepBatch *batch, bool overlaps_previous_step) {
    const SchedulerConfig *scheduler = replica->pool->latencies->scheduler;
    ServingMetrics *metrics = replica->cluster->metrics;
    double slowdown_factor = replica->cluster->slowdown_factor;
    double model_s = compute_model_time(replica->pool, batch);
    double attention_s = batch->attention_s + batch->draft_attention_s;
    double device_s = model_s + attention_s + scheduler->step_overhead_s;
    double host_s = scheduler->host_s;
    if (scheduler->is_async && overlaps_previous_step)
        host_s = fmax(host_s - device_s, 0);
    double step_s = slowdown_factor * (device_s + host_s);

    bool blocked_on_kv_cache = false, blocked_on_max_seqs = false;
    for (int i = 0; i < replica->pool->rank_count; i++) {
        blocked_on_kv_cache |= replica->ranks[i].blocked_on_kv_cache;
        blocked_on_max_seqs |= replica->ranks[i].blocked_on_max_seqs;
    }
    metrics->step_count++;
    metrics->padding_tokens += replica->pool->rank_count *
                               (double)pad_token_count(scheduler, batch->token_count, batch->has_prefill);
    metrics->time.model_s += slowdown_factor * model_s;
    metrics->time.attention_s += slowdown_factor * attention_s;
    metrics->time.overhead_s += slowdown_factor * scheduler->step_overhead_s;
    metrics->time.host_s += slowdown_factor * host_s;
    if (batch->has_prefill)
        metrics->time.with_prefill_s += step_s;
    if (blocked_on_kv_cache)
        metrics->time.blocked_on_kv_cache_s += step_s;
    if (blocked_on_max_seqs)
        metrics->time.blocked_on_max_seqs_s += step_s;
    return step_s;
}

// With asynchronous scheduling, the batch is scheduled when the previous step starts, so it excludes later
// arrivals.
static void begin_step(Replica *replica) {
    EventQueue *queue = &replica->cluster->queue;
    bool is_prepared = replica->is_stepping && replica->pool->latencies->scheduler->is_async;
    StepBatch batch = {0};
    if (is_prepared)
        batch = schedule_batches(replica, replica->step_start_time);
    bool overlaps_previous_step = batch.token_count > 0;
    if (!overlaps_previous_step)
        batch = schedule_batches(replica, queue->now);
    replica->is_stepping = batch.token_count > 0;
    replica->step_start_time = queue->now;
    if (replica->is_stepping)
        schedule_event(queue, &replica->step_event,
                       to_time(record_step(replica, &batch, overlaps_previous_step)));
}

// Draft tokens are accepted up to the first rejection.
static int sample_accepted_tokens(Cluster *cluster, const Sequence *sequence) {
    if (sequence->num_scheduled_tokens == 1 || !is_decoding(sequence))
        return sequence->num_scheduled_tokens;
    int accepted_count = 1;
    while (accepted_count < sequence->num_scheduled_tokens &&
           draw_random_fraction(&cluster->random_state) < cluster->deployment->scheduler->acceptance_rate)
        accepted_count++;
    cluster->metrics->rejected_draft_tokens += sequence->num_scheduled_tokens - accepted_count;
    return accepted_count;
}

// Returns the number of output tokens that the step generated for `sequence`.
static int advance_sequence(Cluster *cluster, RankScheduler *rank, Sequence *sequence) {
    bool is_decode = is_decoding(sequence);
    int accepted_count = sample_accepted_tokens(cluster, sequence);
    sequence->num_computed_tokens += accepted_count;
    sequence->num_scheduled_tokens = 0;
    if (is_decode)
        return accepted_count;
    cache_full_blocks(&rank->cache, &sequence->allocation, sequence->request, sequence->num_computed_tokens);
    bool completes_prefill = count_pending_tokens(sequence) == 0;
    return completes_prefill ? 1 : 0;
}

// Emits the step's tokens. Inter-token latencies of exactly one step, the common case, are recorded in bulk.
static void end_step(Replica *replica, RankScheduler *rank) {
    Cluster *cluster = replica->cluster;
    Time now = cluster->queue.now;
    int remaining_count = 0, one_step_itl_count = 0;
    for (int index = 0; index < rank->running.count; index++) {
        Sequence *sequence = rank->running.items[index];
        int new_token_count = sequence->num_scheduled_tokens ? advance_sequence(cluster, rank, sequence) : 0;
        if (new_token_count) {
            if (!sequence->num_output_tokens)
                sequence->first_token_time = now;
            else if (sequence->last_token_time == replica->step_start_time)
                one_step_itl_count++;
            else
                add_samples(&cluster->itl, to_seconds(now - sequence->last_token_time), 1);
            sequence->last_token_time = now;
            sequence->num_output_tokens += new_token_count;
        }
        if (sequence->num_output_tokens == sequence->request->output_length) {
            free_kv_allocation(&rank->cache, &sequence->allocation, sequence->request);
            finish_request(cluster, sequence);
        } else if (new_token_count && rank->is_prefill_only) {
            transfer_kv_cache((RouteTarget){replica, rank}, sequence);
        } else {
            rank->running.items[remaining_count++] = sequence;
        }
    }
    rank->running.count = remaining_count;
    add_samples(&cluster->itl, to_seconds(now - replica->step_start_time), one_step_itl_count);
}

static void on_step_event(void *user_data) {
    Replica *replica = user_data;
    for (int i = 0; i < replica->pool->rank_count && replica->is_stepping; i++)
        if (replica->ranks[i].running.count)
            end_step(replica, &replica->ranks[i]);
    begin_step(replica);
    take_snapshot(replica->cluster);
}

// The poll runs after the other events at the current time, so that simultaneous requests share a batch.
void notify_replica(Replica *replica) {
    if (!replica->is_stepping)
        schedule_event(&replica->cluster->queue, &replica->step_event, 0);
}

void submit_sequence(RouteTarget target, Sequence *sequence) {
    sequence->enqueue_time = target.replica->cluster->queue.now;
    enqueue_sequence(&target.rank->waiting, sequence);
    notify_replica(target.replica);
}

void init_fleet(Cluster *cluster, Fleet *fleet, const ReplicaPool *pool) {
    Context *ctx = cluster->ctx;
    bool is_prefill_only = fleet == &cluster->prefill;
    *fleet = (Fleet){.replica_count = pool->replica_count, .ranks_per_replica = pool->rank_count};
    fleet->replicas = NEW_ARRAY(ctx, Replica, pool->replica_count);
    for (Replica *replica = fleet->replicas; replica < fleet->replicas + fleet->replica_count; replica++) {
        *replica = (Replica){.cluster = cluster,
                             .pool = pool,
                             .step_event = {.callback = on_step_event, .user_data = replica}};
        replica->ranks = NEW_ARRAY(ctx, RankScheduler, pool->rank_count);
        for (int i = 0; i < pool->rank_count; i++)
            replica->ranks[i] = create_rank_scheduler(ctx, pool, &cluster->generator->load, is_prefill_only);
    }
}
