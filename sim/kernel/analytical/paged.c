// Each query block reads its sequence's pages, one key block per grid step. estimate_paged_attention_cost()
// is the model; the other functions read its parameters from a call.
#include "kernel/analytical/paged.h"

#include <math.h>

#include "base/units.h"
#include "kernel/analytical/call.h"
#include "kernel/analytical/grid.h"

constexpr int DEFAULT_KEY_BLOCK = 2048;

// The first s32 operand holds the sequence lengths, and the largest is the page table.
static bool read_tables(const Instruction *call, double *sequence_count, double *page_count) {
    *sequence_count = *page_count = 0;
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        if (shape->type != TYPE_S32 || !shape->rank)
            continue;
        if (*sequence_count == 0)
            *sequence_count = (double)count_shape_elements(shape);
        *page_count = fmax(*page_count, (double)count_shape_elements(shape));
    }
    return *sequence_count > 0;
}

// A ragged kernel has one cache, [pages, page size, keys and values of each head..., head_dim], as its last
// array. The non-ragged kernel has separate keys and values, each [heads, pages, page size, head_dim].
static bool read_shapes(const Instruction *call, PagedAttention *paged, double *maximum_context) {
    const Shape *q = find_data_operand(call, 0, 3);
    const Shape *cache = find_data_operand(call, 1, 3);
    const Shape *third = find_data_operand(call, 2, 4);
    if (paged->is_ragged && third)
        cache = third;
    double listed_pages;
    if (!q || !cache || cache->rank < 4 || !read_tables(call, &paged->sequence_count, &listed_pages))
        return false;
    int pages_axis = paged->is_ragged ? 0 : 1;
    double page_count = (double)cache->dims[pages_axis];
    double page_size = (double)cache->dims[pages_axis + 1]; // in tokens
    double array_count = paged->is_ragged ? 1 : 2;
    paged->is_interleaved = paged->is_ragged && cache->rank == 4;
    paged->head_dim = get_size_from_last(cache, 0);
    paged->token_bytes = array_count * (double)get_shape_bytes(cache) / (page_count * page_size);
    paged->kv_head_count =
        array_count * (double)count_shape_elements(cache) / (page_count * page_size * paged->head_dim * 2);
    bool has_key_heads_first = paged->is_ragged && q->rank == 5;
    paged->token_count = (double)q->dims[has_key_heads_first ? 1 : 0];
    paged->head_count = (double)count_shape_elements(q) / (paged->token_count * get_size_from_last(q, 0));
    paged->type = q->type;
    paged->query_bytes = count_shape_hbm_bytes(q);
    paged->query_block = get_kernel_parameter(call, "bq", DEFAULT_QUERY_BLOCK);
    // In a full cache, a sequence has the minimum of one page table row and an equal fraction of all pages.
    double table_pages = listed_pages / paged->sequence_count;
    paged->sequence_count = fmin(paged->sequence_count, paged->token_count);
    paged->context_length = page_size * fmin(table_pages, page_count / paged->sequence_count);
    *maximum_context = page_size * fmin(table_pages, page_count);
    return true;
}

// vLLM makes one call for decode sequences (RPAd), one for full prefill chunks (RPAp), and one for mixed
// sequences (RPAm). All sequences are assumed to decode, except one that has all remaining queries.
static void select_call_sequences(const Instruction *call, PagedAttention *paged) {
    bool has_prefill = paged->token_count > paged->sequence_count;
    double decode_count = has_prefill ? paged->sequence_count - 1 : paged->sequence_count;
    if (match_kernel_name(call, "RPAd")) {
        paged->sequence_count = paged->token_count = decode_count;
    } else if (match_kernel_name(call, "RPAm")) {
        paged->sequence_count -= decode_count;
        paged->token_count -= decode_count;
    } else if (match_kernel_name(call, "RPAp")) {
        paged->sequence_count = paged->token_count = 0;
    }
}

OpCost estimate_paged_attention_cost(const Chip *chip, const PagedAttention *paged) {
    double queries = paged->token_count / paged->sequence_count;
    double block_q = fmin(paged->query_block, ceil(queries));
    double q_blocks = ceil(queries / block_q);
    // The queries are the last tokens, so under the causal mask earlier query blocks attend to fewer keys.
    double attended_keys =
        fmax(paged->context_length - (q_blocks - 1) * block_q / 2, paged->context_length / 2);
    attended_keys = fmin(attended_keys, paged->window + block_q - 1);
    double kv_blocks = ceil(attended_keys / DEFAULT_KEY_BLOCK);
    double block_kv = ceil(attended_keys / kv_blocks / LANES) * LANES;

    // The heads that share keys are rows of one matmul: packed in pairs, and padded to a register of 8 rows.
    double head_pairs = ceil(paged->head_count / paged->kv_head_count / 2);
    double rows = ceil(block_q * 2 * head_pairs / 8) * 8;
    double score_cycles = estimate_block_matmul_cycles(chip, paged->type, rows, paged->head_dim, block_kv);
    double value_cycles = estimate_block_matmul_cycles(chip, paged->type, rows, block_kv, paged->head_dim);
    double score_registers = paged->kv_head_count * rows * block_kv / REGISTER_VALUES;
    double query_bytes =
        2 * paged->query_bytes / paged->sequence_count / q_blocks; // read a query block and write its result
    GridSteps steps = {
        .count = paged->sequence_count * q_blocks * kv_blocks,
        .mxu_cycles = paged->kv_head_count * (score_cycles + value_cycles),
        .vector_ops = score_registers * (chip->kernel_softmax_ops + chip->kernel_mask_ops),
        .transcendentals = score_registers,
        .bytes = (attended_keys * paged->token_bytes + query_bytes) / kv_blocks,
    };
    if (paged->is_interleaved) {
        double page_ops = steps.bytes / REGISTER_BYTES * chip->kernel_page_ops;
        double query_ops = paged->kv_head_count * rows / kv_blocks * chip->kernel_query_ops;
        steps.vector_ops += page_ops + query_ops;
    }
    KernelGrid grid = make_kernel_grid(chip, paged->is_ragged ? 1 : paged->sequence_count);
    add_grid_steps(&grid, steps);

    // Useful work is two matmuls, at two FLOPs per MAC, over the mean number of keys per query.
    double mean_keys =
        fmin(fmax(paged->context_length - (queries - 1) / 2, paged->context_length / 2), paged->window);
    return finalize_grid_cost(&grid,
                              4 * paged->token_count * paged->head_count * paged->head_dim * mean_keys);
}

static const char *describe_sequences(Context *ctx, const PagedAttention *paged) {
    return format_string(ctx, "%s sequences of %s cached tokens", format_count(ctx, paged->sequence_count),
                         format_count(ctx, paged->context_length));
}

// The minimum work is an empty batch. The maximum is a full cache in this call alone: divided equally, or
// with all queries in one sequence of `maximum_context` tokens. `batch` covers all three of vLLM's calls.
static void add_length_bounds(const Chip *chip, const Instruction *call, PagedAttention batch,
                              double maximum_context, OpCost *cost) {
    KernelGrid empty_grid = make_kernel_grid(chip, 1);
    widen_cost_bounds(&cost->bounds, ASSUMPTION_LENGTHS,
                      finalize_grid_cost(&empty_grid, 0).time_s / cost->time_s);
    bool is_decode_only = !batch.is_ragged || match_kernel_name(call, "RPAd");
    if (is_decode_only)
        batch.token_count = batch.sequence_count;
    batch.window = get_kernel_parameter(call, "sw", maximum_context);
    widen_cost_bounds(&cost->bounds, ASSUMPTION_LENGTHS,
                      estimate_paged_attention_cost(chip, &batch).time_s / cost->time_s);
    if (is_decode_only)
        return;
    batch.sequence_count = 1;
    batch.context_length = maximum_context;
    widen_cost_bounds(&cost->bounds, ASSUMPTION_LENGTHS,
                      estimate_paged_attention_cost(chip, &batch).time_s / cost->time_s);
}

bool estimate_paged_attention_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                          OpCost *cost) {
    PagedAttention paged = {.is_ragged = match_kernel_name(call, "ragged_paged_attention") ||
                                         match_kernel_name(call, "RPA")};
    bool is_plain = match_kernel_name(call, "paged_attention") ||
                    match_kernel_name(call, "paged_flash_attention") ||
                    has_symbol_in_body(ctx, call, "paged_flash_attention");
    double maximum_context;
    if (!(paged.is_ragged || is_plain) || !read_shapes(call, &paged, &maximum_context))
        return false;
    add_warning(
        ctx,
        "the HLO does not contain the lengths in paged attention; the cache is assumed to be full, with %s",
        describe_sequences(ctx, &paged));
    PagedAttention batch = paged;
    select_call_sequences(call, &paged);
    paged.window = get_kernel_parameter(call, "sw", paged.context_length);
    KernelGrid empty_grid = make_kernel_grid(chip, 1);
    *cost = paged.sequence_count > 0 ? estimate_paged_attention_cost(chip, &paged)
                                     : finalize_grid_cost(&empty_grid, 0);
    cost->note = describe_sequences(ctx, &paged);
    add_length_bounds(chip, call, batch, maximum_context, cost);
    return true;
}
