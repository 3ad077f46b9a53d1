// Splash and flash attention. The score matrix is tiled into blocks. Each block that is not fully masked is
// one grid step: matmuls on the MXUs, overlapped with the softmax or its gradient on the vector unit.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "kernel/analytical/call.h"
#include "kernel/analytical/grid.h"

typedef enum { PASS_FORWARD, PASS_DQ, PASS_DKV, PASS_FUSED } AttentionPass; // fused: dkv and dq together

typedef struct {
    AttentionPass pass;
    const Shape *q, *k, *v;
    const Shape *block_table; // JAX's Splash has one: s8[1, rows of blocks, columns of blocks]
    bool is_splash;
    bool is_placeholder;      // has only q, k, v and gradients; models JAX's kernel in MaxText
    bool is_segmented;        // packed sequences, whose ids mask every block
    double batch, head_count; // head_count covers the whole batch
    double q_length, kv_length, qk_head_dim, v_head_dim;
    double block_q, block_kv;
    bool is_causal;
    bool is_mask_assumed;
    double window; // maximum keys that a query attends to
} Attention;

// Block counts of one head.
typedef struct {
    double active;           // not fully masked
    double partially_masked; // active blocks on the mask's boundary
    double in_grid;          // grid steps, active or not
} BlockCounts;

// The passes that compute dk and dv keep a key block stationary and iterate over the query blocks.
static bool is_kv_major(const Attention *attention) {
    return attention->pass == PASS_DKV || attention->pass == PASS_FUSED;
}

static bool read_pass(Context *ctx, const Instruction *call, Attention *attention) {
    const char *pass = match_kernel_name(call, "splash_mha_");
    if (!pass)
        pass = match_kernel_name(call, "splash_mqa_");
    attention->is_splash = pass != nullptr;
    if (!pass)
        pass = match_kernel_name(call, "flash_mha_bwd_");
    attention->pass = PASS_FORWARD;
    if (!pass)
        return match_kernel_name(call, "flash_attention") ||
               has_symbol_in_body(ctx, call, "_flash_attention_kernel");
    if (starts_with(pass, "dkv"))
        attention->pass = PASS_DKV;
    else if (starts_with(pass, "dq"))
        attention->pass = PASS_DQ;
    return true;
}

static void read_sizes(const Instruction *call, const Shape *shape, const char *layout_key, double *length,
                       double *head_dim) {
    constexpr int WIDTH_LAST = 1;
    constexpr int SEQUENCE_LAST = 2; // Splash's QKVLayout
    bool sequence_last = get_kernel_parameter(call, layout_key, WIDTH_LAST) == SEQUENCE_LAST;
    *length = get_size_from_last(shape, sequence_last ? 0 : 1);
    *head_dim = get_size_from_last(shape, sequence_last ? 1 : 0);
}

// A fused kernel returns partial sums of dq, with one more dimension than q. A placeholder returns dq
// reduced.
static bool has_dq_result(const Shape *result, const Attention *attention) {
    if (attention->is_placeholder && result->element_count == 3)
        return true;
    for (int i = 0; i < result->element_count; i++)
        if (result->elements[i]->rank == attention->q->rank + 1)
            return true;
    return false;
}

static bool read_shapes(const Instruction *call, Attention *attention) {
    attention->q = find_data_operand(call, 0, 2);
    attention->k = find_data_operand(call, 1, 2);
    attention->v = find_data_operand(call, 2, 2);
    if (!attention->v || attention->q->rank < 3)
        return false;
    double k_head_dim, v_length;
    read_sizes(call, attention->q, "q_layout", &attention->q_length, &attention->qk_head_dim);
    read_sizes(call, attention->k, "k_layout", &attention->kv_length, &k_head_dim);
    read_sizes(call, attention->v, "v_layout", &v_length, &attention->v_head_dim);
    attention->head_count =
        (double)count_shape_elements(attention->q) / (attention->q_length * attention->qk_head_dim);
    attention->batch = attention->head_count / get_size_from_last(attention->q, 2);

    const Shape *first = get_operand(call, 0)->shape;
    attention->is_placeholder =
        attention->is_splash && first == attention->q && !get_frontend_attribute(call, "kernel_metadata");
    if (first->type != TYPE_S32 && first != attention->q && first->rank == 3)
        attention->block_table = first;
    attention->is_segmented = attention->is_placeholder || match_kernel_name(call, "_segmented");
    if (attention->pass == PASS_DKV && has_dq_result(call->shape, attention))
        attention->pass = PASS_FUSED;
    return k_head_dim == attention->qk_head_dim && v_length == attention->kv_length;
}

static void read_blocks(const Chip *chip, const Instruction *call, Attention *attention) {
    static const struct {
        const char *q, *kv;
    } keys[] = {[PASS_FORWARD] = {"block_q", "block_kv"},
                [PASS_DQ] = {"block_q_dq", "block_kv_dq"},
                [PASS_DKV] = {"block_q_dkv", "block_kv_dkv"},
                [PASS_FUSED] = {"block_q_dkv", "block_kv_dkv"}};
    constexpr int MIN_BLOCK_SIZE = 128;
    constexpr int BYTES_PER_SCORE = 12; // scores, probabilities and their gradients
    int64_t default_size = chip->kernel_attention_block;
    while (default_size > MIN_BLOCK_SIZE &&
           (double)(default_size * default_size * BYTES_PER_SCORE) > chip->vmem_size)
        default_size /= 2;
    double block_q = get_kernel_parameter(call, "block_q_major", (double)default_size);
    double block_kv = get_kernel_parameter(call, "block_k_major", (double)default_size);
    if (attention->block_table && get_size_from_last(attention->block_table, 1) > 0)
        block_q = block_kv = ceil(attention->q_length / get_size_from_last(attention->block_table, 1));
    attention->block_q =
        fmin(get_kernel_parameter(call, keys[attention->pass].q, block_q), attention->q_length);
    attention->block_kv =
        fmin(get_kernel_parameter(call, keys[attention->pass].kv, block_kv), attention->kv_length);
}

// For any mask except a full one, Splash takes positions or mask blocks, in addition to two segment id
// operands.
static bool has_mask_operand(const Instruction *call, const Attention *attention) {
    int integer_operand_count = 0;
    bool after_q = false;
    for (int i = 0; i < call->operands.count; i++) {
        const Shape *shape = get_operand(call, i)->shape;
        if (after_q && element_types[shape->type].kind != NUMBER_FLOAT)
            integer_operand_count++;
        if (shape == attention->q)
            after_q = true;
    }
    return integer_operand_count > (attention->is_segmented ? 2 : 0);
}

// For a sliding window, JAX shrinks the block table to the band of active blocks.
static double infer_window_size(const Attention *attention) {
    bool by_column = is_kv_major(attention);
    double block = by_column ? attention->block_q : attention->block_kv;
    double length = by_column ? attention->q_length : attention->kv_length;
    double band = get_size_from_last(attention->block_table, by_column ? 1 : 0);
    if (band * block >= length)
        return attention->kv_length;
    return fmax(band - 1, 1) * block;
}

static void read_mask(Context *ctx, const Instruction *call, Attention *attention) {
    const char *declared_mask = get_frontend_attribute(call, "mask");
    if (declared_mask)
        attention->is_causal = strcmp(declared_mask, "full") != 0;
    else
        attention->is_causal =
            !attention->is_splash || attention->is_placeholder || has_mask_operand(call, attention);
    double window =
        attention->block_table && attention->is_causal ? infer_window_size(attention) : attention->kv_length;
    attention->window = fmin(get_kernel_parameter(call, "window", window), attention->kv_length);
    attention->is_mask_assumed = !declared_mask && !attention->is_placeholder && attention->is_causal;
    if (attention->is_mask_assumed)
        add_warning(ctx,
                    "the HLO does not contain the masks of attention kernels; they are assumed to be causal");
}

// Fewer queries than keys imply a sharded sequence, striped across devices to balance the causal work.
static double get_keys_per_query(const Attention *attention) {
    return fmax(attention->kv_length / attention->q_length, 1);
}

// Counts the blocks in one row under a causal mask. A query attends to the last `window` keys up to its
// position.
static BlockCounts count_row_blocks(const Attention *attention, double row) {
    double first_query = floor((row + 0.5) * get_keys_per_query(attention)) * attention->block_q;
    double last_query = fmin(first_query + attention->block_q, attention->kv_length) - 1;

    // The keys that any query of the row attends to.
    double first_key = fmax(fmin(first_query, last_query) - attention->window + 1, 0);
    double active = floor(last_query / attention->block_kv) - floor(first_key / attention->block_kv) + 1;

    // The keys that all queries of the row attend to. A block within that range needs no mask.
    double first_common_key = fmax(last_query - attention->window + 1, 0);
    double unmasked =
        floor((first_query + 1) / attention->block_kv) - ceil(first_common_key / attention->block_kv);
    return (BlockCounts){.active = active, .partially_masked = active - fmin(fmax(unmasked, 0), active)};
}

static BlockCounts count_blocks(const Attention *attention) {
    constexpr int MAX_SAMPLED_ROWS = 4096; // more block rows are sampled
    double rows = ceil(attention->q_length / attention->block_q);
    double columns = ceil(attention->kv_length / attention->block_kv);
    if (!attention->is_causal)
        return (BlockCounts){.active = rows * columns, .in_grid = rows * columns};
    BlockCounts blocks = {0};
    int sample_count = (int)fmin(rows, MAX_SAMPLED_ROWS);
    double weight = rows / sample_count;
    double max_row_blocks = 0;
    for (int sample = 0; sample < sample_count; sample++) {
        BlockCounts row = count_row_blocks(attention, floor(sample * weight));
        blocks.active += weight * row.active;
        blocks.partially_masked += weight * row.partially_masked;
        max_row_blocks = fmax(max_row_blocks, row.active);
    }
    blocks.in_grid = rows * (attention->pass == PASS_FUSED ? columns : max_row_blocks);
    return blocks;
}

// Excludes the scores that a backward pass recomputes.
static double count_useful_flops(const Attention *attention) {
    // The first `window` queries attend to a triangle of keys, and each later query to a full window.
    double unmasked_scores = attention->window * (attention->window + 1) / 2 +
                             (attention->kv_length - attention->window) * attention->window;
    double scores = attention->is_causal ? unmasked_scores / get_keys_per_query(attention)
                                         : attention->q_length * attention->kv_length;
    return 2 * attention->head_count * scores * (attention->qk_head_dim + attention->v_head_dim) *
           (attention->pass == PASS_FUSED ? 2 : 1);
}

// Every pass multiplies q by k. The forward pass then multiplies the probabilities by v. A backward pass
// computes their gradient dp, and from it dq, dk and dv as required.
static double estimate_block_mxu_cycles(const Chip *chip, const Attention *attention) {
    ElementType type = attention->q->type;
    double q = attention->block_q, kv = attention->block_kv;
    double scores = estimate_block_matmul_cycles(chip, type, q, attention->qk_head_dim, kv);
    if (attention->pass == PASS_FORWARD)
        return scores + estimate_block_matmul_cycles(chip, type, q, kv, attention->v_head_dim);
    double dp = estimate_block_matmul_cycles(chip, type, q, attention->v_head_dim, kv);
    double dq = estimate_block_matmul_cycles(chip, type, q, kv, attention->qk_head_dim);
    double dkv = estimate_block_matmul_cycles(chip, type, kv, q, attention->qk_head_dim) +
                 estimate_block_matmul_cycles(chip, type, kv, q, attention->v_head_dim);
    if (attention->pass == PASS_DQ)
        return scores + dp + dq;
    if (attention->pass == PASS_DKV)
        return scores + dp + dkv;
    return scores + dp + dq + dkv;
}

// The operands indexed by the grid's inner axis are reread for each block; the others are transferred once.
static double count_hbm_bytes(const Instruction *call, const Attention *attention, BlockCounts blocks) {
    constexpr int FIRST_EXTRA_OPERAND = 3;
    constexpr int MAX_OPERAND_COUNT = 8;
    double q = count_shape_hbm_bytes(attention->q);
    double kv = count_shape_hbm_bytes(attention->k) + count_shape_hbm_bytes(attention->v);
    double extra_bytes = 0; // backward pass: the output's gradient and per-row statistics
    for (int i = FIRST_EXTRA_OPERAND; i < MAX_OPERAND_COUNT && find_data_operand(call, i, 2); i++)
        extra_bytes += count_shape_hbm_bytes(find_data_operand(call, i, 2));
    if (is_kv_major(attention))
        return count_shape_hbm_bytes(call->shape) + kv +
               (q + extra_bytes) * blocks.active * attention->block_q / attention->q_length;

    double kv_heads =
        (double)count_shape_elements(attention->k) / (attention->kv_length * attention->qk_head_dim);
    double read_count = 1; // keys that fill only one block stay in VMEM
    if (attention->block_kv < attention->kv_length)
        read_count =
            blocks.active * attention->block_kv / attention->kv_length * attention->head_count / kv_heads;
    return count_shape_hbm_bytes(call->shape) + q + extra_bytes + kv * read_count;
}

// A placeholder omits arrays that the real kernel writes and XLA then reduces: the log-sum-exp replicated
// over 128 lanes, and one partial dq per key block.
static double count_implicit_result_bytes(const Instruction *call, const Attention *attention) {
    if (!attention->is_placeholder)
        return 0;
    if (attention->pass == PASS_FORWARD && call->shape->element_count > 1)
        return attention->head_count * attention->q_length * LANES * sizeof(float);
    double parts = ceil(attention->kv_length / attention->block_kv);
    if (attention->pass == PASS_FUSED && parts > 1)
        return parts * (double)get_stored_bytes(attention->q);
    return 0;
}

static const char *describe_blocks(Context *ctx, const KernelGrid *grid, const Attention *attention,
                                   BlockCounts blocks) {
    int mxu_rows = grid->chip->mxu_rows;
    const char *narrow_heads = "";
    if (attention->qk_head_dim < mxu_rows)
        narrow_heads =
            format_string(ctx, "; heads fill %.0f of %d MXU rows", attention->qk_head_dim, mxu_rows);
    return format_string(ctx, "%.0f block%s of %.0f x %.0f per head%s%s", blocks.active,
                         blocks.active > 1 ? "s" : "", attention->block_q, attention->block_kv, narrow_heads,
                         describe_idle_core(grid));
}

static OpCost estimate_attention_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                      const Attention *attention) {
    BlockCounts blocks = count_blocks(attention);
    // Splash's backward kernels sum over heads, so a megacore can split only the batch between its cores.
    bool sums_over_heads = attention->is_splash && attention->pass != PASS_FORWARD;
    KernelGrid grid = make_kernel_grid(chip, sums_over_heads ? attention->batch : attention->head_count);
    // JAX's kernels mask every active block and spend a grid step on each inactive one; Tokamax's does
    // neither.
    bool visits_whole_grid = !attention->is_splash || attention->is_placeholder || attention->block_table;
    double masked = attention->is_causal && visits_whole_grid ? blocks.active : blocks.partially_masked;
    double skipped = visits_whole_grid || attention->pass == PASS_FUSED ? blocks.in_grid - blocks.active : 0;

    double registers = attention->block_q * attention->block_kv / REGISTER_VALUES;
    double implicit_bytes = count_implicit_result_bytes(call, attention);
    double ops = attention->pass == PASS_FORWARD ? chip->kernel_softmax_ops : chip->kernel_gradient_ops;
    GridSteps steps = {
        .count = attention->head_count * (blocks.active - masked),
        .mxu_cycles = estimate_block_mxu_cycles(chip, attention),
        .vector_ops = registers * (ops + (attention->is_segmented ? chip->kernel_mask_ops : 0)),
        .transcendentals = registers,
        .bytes = (count_hbm_bytes(call, attention, blocks) + implicit_bytes) /
                 (attention->head_count * blocks.active),
    };
    add_grid_steps(&grid, steps);
    steps.count = attention->head_count * masked;
    steps.vector_ops += registers * chip->kernel_mask_ops;
    add_grid_steps(&grid, steps);
    add_grid_steps(&grid, (GridSteps){.count = attention->head_count * skipped});
    add_grid_hbm_pass(&grid, implicit_bytes);

    OpCost cost = finalize_grid_cost(&grid, count_useful_flops(attention));
    cost.note = describe_blocks(ctx, &grid, attention, blocks);
    return cost;
}

// The densest mask is full, or fills the band that the table of blocks shows. A Splash call without that
// table may also have a window as narrow as one block.
static void add_mask_bounds(Context *ctx, const Chip *chip, const Instruction *call,
                            const Attention *attention, OpCost *cost) {
    Attention densest = *attention, sparsest = *attention;
    densest.is_causal = attention->window < attention->kv_length;
    densest.window = fmin(attention->window + attention->block_kv, attention->kv_length);
    if (attention->is_splash && !attention->block_table)
        sparsest.window = fmin(attention->window, attention->block_kv);
    widen_cost_bounds(&cost->bounds, ASSUMPTION_MASK,
                      estimate_attention_cost(ctx, chip, call, &densest).time_s / cost->time_s);
    widen_cost_bounds(&cost->bounds, ASSUMPTION_MASK,
                      estimate_attention_cost(ctx, chip, call, &sparsest).time_s / cost->time_s);
}

bool estimate_attention_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call, OpCost *cost) {
    Attention attention = {0};
    if (!read_pass(ctx, call, &attention) || !read_shapes(call, &attention))
        return false;
    read_blocks(chip, call, &attention);
    read_mask(ctx, call, &attention);
    *cost = estimate_attention_cost(ctx, chip, call, &attention);
    if (attention.is_mask_assumed)
        add_mask_bounds(ctx, chip, call, &attention, cost);
    return true;
}
