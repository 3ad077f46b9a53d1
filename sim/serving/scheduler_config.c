// The defaults of serving engines that depend on the model, the load or the KV cache, and their padding
// rules.
#include "serving/scheduler_config.h"

#include "base/arithmetic.h"
#include "base/optional.h"

constexpr int LATENT_PAGE_SIZE = 1024;
constexpr int MAX_PAGE_TABLE_ENTRIES = 131072; // that fit in the attention kernel's SMEM

const SchedulerConfig DEFAULT_SCHEDULER_CONFIG = {
    .memory_utilization = 1,
    .caches_prefixes = true,
    .is_async = true,
    .min_bucket = 1,
    .min_prefill_bucket = 1,
    .min_logit_rows = 1,
    .cache_read_efficiency = 1,
    .prefill_efficiency = 1,
};

static int64_t round_up_by_doubling(int64_t bound, int64_t value) {
    while (bound < value)
        bound *= 2;
    return bound;
}

// tpu-inference's default. The page table must fit in the kernel's SMEM.
static int64_t compute_vllm_page_size(const SchedulerConfig *scheduler, const Transformer *model) {
    constexpr int MIN_PAGE_SIZE = 16;
    constexpr int MAX_PAGE_SIZE = 256;
    constexpr int LONG_CONTEXT = 8192;
    if (model->latent.kv_rank)
        return LATENT_PAGE_SIZE;
    constexpr int PAGES_PER_REQUEST = 16;
    int64_t page_size = MIN_PAGE_SIZE;
    if (scheduler->max_model_len <= LONG_CONTEXT)
        page_size = round_up_by_doubling(1, scheduler->max_model_len) / PAGES_PER_REQUEST;
    page_size = min_int(max_int(page_size, MIN_PAGE_SIZE), MAX_PAGE_SIZE);
    while (scheduler->max_num_seqs * ceil_div(scheduler->max_model_len, page_size) > MAX_PAGE_TABLE_ENTRIES)
        page_size *= 2;
    return page_size;
}

SchedulerConfig resolve_scheduler_config(SchedulerConfig scheduler, const Transformer *model,
                                         int64_t max_request_tokens) {
    scheduler.max_model_len = get_or_default(scheduler.max_model_len, max_request_tokens);
    scheduler.page_size = get_or_default(scheduler.page_size, compute_vllm_page_size(&scheduler, model));
    scheduler.bucket_gap = get_or_default(scheduler.bucket_gap, MAX_STEP_TOKENS);
    scheduler.caches_prefixes &= !model->linear.head_count || scheduler.caches_linear_prefixes;
    return scheduler;
}

// sglang-jax's default, for a replica.
static int64_t compute_default_max_num_seqs(const SchedulerConfig *scheduler, int64_t cache_tokens,
                                            int rank_count) {
    constexpr int MIN_POOL_SIZE = 2048;
    constexpr int MAX_POOL_SIZE = 4096;
    constexpr int SLOTS_PER_FULL_CONTEXT = 512;
    int64_t pool_size = saturating_multiply(cache_tokens, SLOTS_PER_FULL_CONTEXT) / scheduler->max_model_len;
    pool_size = min_int(max_int(pool_size, MIN_POOL_SIZE), MAX_POOL_SIZE);
    int64_t page_table_limit =
        MAX_PAGE_TABLE_ENTRIES / ceil_div(scheduler->max_model_len, scheduler->page_size) * rank_count;
    return max_int(min_int(pool_size, min_int(cache_tokens / 2, page_table_limit)), 1);
}

void resolve_max_num_seqs(SchedulerConfig *scheduler, int64_t cache_tokens, int rank_count) {
    if (!scheduler->max_num_seqs)
        scheduler->max_num_seqs = compute_default_max_num_seqs(scheduler, cache_tokens, rank_count);
    if (scheduler->is_max_num_seqs_per_replica)
        scheduler->max_num_seqs = ceil_div(scheduler->max_num_seqs, rank_count);
    if (scheduler->pads_prefill_to_max_num_seqs)
        scheduler->min_prefill_bucket =
            round_up_by_doubling(scheduler->min_prefill_bucket, scheduler->max_num_seqs);
}

// The largest bucket is `max_num_batched_tokens`, or follows from `max_num_seqs` for a decode-only step.
int64_t pad_token_count(const SchedulerConfig *scheduler, int64_t token_count, bool has_prefill) {
    int64_t min_bucket = has_prefill ? scheduler->min_prefill_bucket : scheduler->min_bucket;
    int64_t bucket = token_count > scheduler->bucket_gap ? round_up(token_count, scheduler->bucket_gap)
                                                         : round_up_by_doubling(min_bucket, token_count);
    bool is_decode_only = scheduler->prioritizes_prefill && !has_prefill;
    int64_t max_bucket = is_decode_only ? scheduler->max_num_seqs * (scheduler->num_speculative_tokens + 1)
                                        : scheduler->max_num_batched_tokens;
    return token_count <= max_bucket ? min_int(bucket, max_int(max_bucket, scheduler->min_bucket)) : bucket;
}

int64_t pad_logit_row_count(const SchedulerConfig *scheduler, int64_t row_count) {
    int64_t max_row_count = scheduler->max_num_seqs * (scheduler->num_speculative_tokens + 1);
    return min_int(round_up_by_doubling(scheduler->min_logit_rows, row_count), max_row_count);
}
