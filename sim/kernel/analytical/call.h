// The metadata of a kernel's custom call, and the analytical models that it selects.
#pragma once

#include "chip/cost.h"

// Returns the suffix after `substring` in the call's name, or else after its last occurrence in the op_name;
// nullptr if neither contains it.
const char *match_kernel_name(const Instruction *call, const char *substring);

// Returns true if `call` has a generic name, as before XLA inlines it, and its serialized body contains
// `substring`, which has at least 8 characters.
bool has_symbol_in_body(Context *ctx, const Instruction *call, const char *substring);

// Returns the instruction name without its numeric suffix.
const char *get_kernel_name(Context *ctx, const Instruction *call);

// Returns true if the glob `pattern` matches the instruction's name, kernel name, op_name or call target.
bool matches_name_pattern(Context *ctx, const char *pattern, const Instruction *instruction);

// Users may copy a name from HLO text, with its '%'.
static inline const char *strip_percent_prefix(const char *pattern) {
    return *pattern == '%' ? pattern + 1 : pattern;
}

// Returns the positive value of `key` in the call's metadata or name, as in "block_q": 512 or block_q_512, or
// else `fallback`.
double get_kernel_parameter(const Instruction *call, const char *key, double fallback);

// Returns the shape of the n-th nonempty operand that has at least `min_rank` dimensions and holds data
// rather than indices, or nullptr.
const Shape *find_data_operand(const Instruction *call, int n, int min_rank);

static inline const Shape *get_first_result(const Instruction *call) {
    return call->shape->element_count ? call->shape->elements[0] : call->shape;
}

// Returns the bytes of the arrays of `shape` that are in HBM.
static inline double count_shape_hbm_bytes(const Shape *shape) {
    return (double)get_bytes_in_space(shape, SPACE_HBM);
}

// AnalyticalModel functions. Each returns false if the name or the shapes of `call` do not match its kernel.
bool estimate_attention_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call, OpCost *cost);
bool estimate_grouped_matmul_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                         OpCost *cost);
bool estimate_paged_attention_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                          OpCost *cost);
bool estimate_quantized_matmul_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call,
                                           OpCost *cost);
