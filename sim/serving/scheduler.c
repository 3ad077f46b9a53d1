// Running and waiting requests share a step's token budget: in mixed batches in vLLM, and prefill first in
// SGLang. A running request that cannot allocate a page causes a preemption. Start at schedule_batch().
#include "serving/scheduler.h"

#include <string.h>

#include "base/arithmetic.h"

void enqueue_sequence(SequenceQueue *queue, Sequence *sequence) {
    sequence->next = nullptr;
    if (queue->count)
        queue->tail->next = sequence;
    else
        queue->head = sequence;
    queue->tail = sequence;
    queue->count++;
}

static Sequence *dequeue_sequence(SequenceQueue *queue) {
    Sequence *head = queue->head;
    queue->head = head->next;
    queue->count--;
    return head;
}

static void push_sequence_front(SequenceQueue *queue, Sequence *sequence) {
    sequence->next = queue->head;
    queue->head = sequence;
    if (!queue->count)
        queue->tail = sequence;
    queue->count++;
}

RankScheduler create_rank_scheduler(Context *ctx, const ReplicaPool *pool, const RequestLoad *load,
                                    bool is_prefill_only) {
    const SchedulerConfig *config = pool->latencies->scheduler;
    int64_t prefix_block_size = config->caches_prefixes ? load->block_size : 0;
    return (RankScheduler){
        .config = config,
        .max_num_batched_tokens = config->max_num_batched_tokens,
        .max_num_seqs = config->max_num_seqs,
        .state_page_count = pool->state_page_count,
        .is_prefill_only = is_prefill_only,
        .cache = {.ctx = ctx,
                  .page_size = config->page_size,
                  .prefix_block_size = prefix_block_size,
                  .free_page_count = pool->page_count},
    };
}

static int64_t count_required_pages(const RankScheduler *rank, int64_t token_count) {
    return ceil_div(token_count, rank->config->page_size) + rank->state_page_count;
}

bool can_fit_request(const RankScheduler *rank, const InferenceRequest *request) {
    int64_t output_token_count = rank->is_prefill_only ? 0 : request->output_length;
    return request->input_length + request->output_length <= rank->config->max_model_len &&
           count_required_pages(rank, request->input_length + output_token_count) <=
               count_available_pages(&rank->cache);
}

static int count_remaining_outputs(const Sequence *sequence) {
    return sequence->request->output_length - sequence->num_output_tokens;
}

static int64_t count_schedulable_tokens(const RankScheduler *rank, const Sequence *sequence) {
    if (!is_decoding(sequence))
        return count_pending_tokens(sequence);
    return min_int(rank->config->num_speculative_tokens + 1, count_remaining_outputs(sequence));
}

// Preemption by recomputation: frees the pages of running[index] and returns it to the waiting queue.
static void preempt_sequence(RankScheduler *rank, int index) {
    Sequence **slot = &rank->running.items[index];
    Sequence *victim = *slot;
    rank->running.count--;
    memmove(slot, slot + 1, (size_t)(rank->running.count - index) * sizeof(Sequence *));
    free_kv_allocation(&rank->cache, &victim->allocation, victim->request);
    rank->preemption_count++;
    rank->preempted_token_count += victim->num_computed_tokens;
    victim->num_computed_tokens = victim->num_scheduled_tokens = 0;
    push_sequence_front(&rank->waiting, victim);
}

// vLLM preempts the newest request, and SGLang the one with the fewest output tokens. Sequences before
// `first_index` are already scheduled.
static int choose_victim(const RankScheduler *rank, int first_index) {
    int victim_index = rank->running.count - 1;
    if (!rank->config->prioritizes_prefill)
        return victim_index;
    for (int index = victim_index - 1; index >= first_index; index--)
        if (rank->running.items[index]->num_output_tokens <
            rank->running.items[victim_index]->num_output_tokens)
            victim_index = index;
    return victim_index;
}

// Schedules tokens of `sequence` and subtracts them from `budget`. Returns false if pages cannot be
// allocated.
static inline bool schedule_tokens(RankScheduler *rank, Sequence *sequence, int64_t *budget) {
    int64_t token_count = min_int(count_schedulable_tokens(rank, sequence), *budget);
    int64_t required_tokens = sequence->num_computed_tokens + token_count;
    int64_t capacity = (sequence->allocation.page_count - rank->state_page_count) * rank->config->page_size;
    if (required_tokens > capacity &&
        !grow_kv_allocation(&rank->cache, &sequence->allocation, count_required_pages(rank, required_tokens)))
        return false;
    sequence->num_scheduled_tokens = (int)token_count;
    *budget -= token_count;
    return true;
}

static void schedule_running(RankScheduler *rank, int64_t *budget) {
    int index = 0;
    while (*budget > 0 && index < rank->running.count) {
        if (schedule_tokens(rank, rank->running.items[index], budget))
            index++;
        else
            preempt_sequence(rank, choose_victim(rank, index));
    }
}

// Nothing is reserved on an idle rank, so a request that fits alone is always admitted.
static int64_t count_reserved_pages(const RankScheduler *rank, const Sequence *candidate) {
    if (rank->config->output_reserve_fraction == 0 || rank->is_prefill_only || !rank->running.count)
        return 0;
    int64_t token_count = count_remaining_outputs(candidate);
    for (int index = 0; index < rank->running.count; index++)
        token_count += count_remaining_outputs(rank->running.items[index]);
    return (int64_t)((double)token_count * rank->config->output_reserve_fraction) / rank->config->page_size;
}

// Admission allocates pages for the whole prompt, even with chunked prefill.
static void schedule_waiting(RankScheduler *rank, int64_t *budget, Time arrival_cutoff) {
    while (*budget > 0 && rank->waiting.count && rank->waiting.head->enqueue_time <= arrival_cutoff) {
        Sequence *sequence = rank->waiting.head;
        const InferenceRequest *request = sequence->request;
        rank->blocked_on_max_seqs = rank->running.count >= rank->max_num_seqs;
        if (rank->blocked_on_max_seqs)
            return;
        int64_t cached_token_count = count_cached_tokens(&rank->cache, request);
        int64_t page_count = count_required_pages(rank, request->input_length + sequence->num_output_tokens);
        int64_t reserved_page_count = count_reserved_pages(rank, sequence);
        rank->blocked_on_kv_cache = !allocate_prompt_pages(&rank->cache, &sequence->allocation, request,
                                                           page_count, reserved_page_count);
        if (rank->blocked_on_kv_cache)
            return;
        dequeue_sequence(&rank->waiting);
        if (!sequence->num_output_tokens || sequence->has_remote_kv)
            sequence->admit_time = arrival_cutoff;
        PUSH(rank->cache.ctx, &rank->running, sequence);
        if (!sequence->has_remote_kv) {
            sequence->num_computed_tokens = (int)cached_token_count;
            rank->prefix_hit_token_count += cached_token_count;
        }
        sequence->has_remote_kv = false;
        if (!rank->config->prioritizes_prefill || !is_decoding(sequence))
            schedule_tokens(rank, sequence, budget);
    }
}

// Schedules running requests, then waiting ones. A step with a preemption admits no request.
static void schedule_mixed_batch(RankScheduler *rank, Time arrival_cutoff) {
    int64_t budget = rank->max_num_batched_tokens;
    int64_t old_preemption_count = rank->preemption_count;
    schedule_running(rank, &budget);
    rank->blocked_on_kv_cache = rank->preemption_count > old_preemption_count;
    if (!rank->blocked_on_kv_cache)
        schedule_waiting(rank, &budget, arrival_cutoff);
}

// Schedules a decode batch only if no prefill can run.
static void schedule_prefill_first_batch(RankScheduler *rank, Time arrival_cutoff) {
    int64_t budget = rank->max_num_batched_tokens;
    for (int index = 0; index < rank->running.count; index++)
        if (!is_decoding(rank->running.items[index]))
            schedule_tokens(rank, rank->running.items[index], &budget);
    schedule_waiting(rank, &budget, arrival_cutoff);
    bool has_prefill = budget < rank->max_num_batched_tokens;
    int64_t unlimited = INT64_MAX;
    if (!has_prefill)
        schedule_running(rank, &unlimited);
}

void schedule_batch(RankScheduler *rank, Time arrival_cutoff) {
    rank->blocked_on_kv_cache = rank->blocked_on_max_seqs = false;
    if (rank->config->prioritizes_prefill)
        schedule_prefill_first_batch(rank, arrival_cutoff);
    else
        schedule_mixed_batch(rank, arrival_cutoff);
}
