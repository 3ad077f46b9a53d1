// Ops that XLA implements with a multi-step algorithm. Each function adds the op's resource usage beyond
// reading its operands and writing its result once.
#pragma once

#include "chip/cost_analysis/usage.h"

void add_sort_usage(const Chip *chip, const Instruction *sort, RoleUsage *role_usage, OpResourceUsage *usage);

// For a topk or a TopK custom call.
void add_top_k_usage(const Chip *chip, const Instruction *op, RoleUsage *role_usage);

// For a cholesky or a triangular-solve.
void add_triangular_usage(const Chip *chip, const Instruction *op, RoleUsage *role_usage,
                          OpResourceUsage *usage);

// Returns false if `call` is not a factorization that JAX emits.
bool add_factorization_usage(const Chip *chip, const Instruction *call, RoleUsage *role_usage,
                             OpResourceUsage *usage);

// Returns false if `call` is not one of the diagonal-block calls into which XLA expands factorizations.
bool add_block_factorization_usage(const Chip *chip, const Instruction *call, RoleUsage *role_usage);

// Adds the MXU cycles of `flops` matmul FLOPs on operands of `type` at the highest precision.
void add_highest_precision_flops(const Chip *chip, ElementType type, double flops, OpResourceUsage *usage);

// The resource usage of gathers and scatters, beyond reading their operands and writing their results once.

// The number of slices that `indices`, an operand of the gather or scatter `op`, selects.
double count_indices(const Instruction *op, const Shape *indices);

void add_gather_usage(const Chip *chip, const Instruction *gather, RoleUsage *role_usage,
                      OpResourceUsage *usage);
void add_scatter_usage(const Chip *chip, const Instruction *scatter, RoleUsage *role_usage,
                       OpResourceUsage *usage);

// Adds the traffic and scalar cycles of moving `row_count` rows from or to `table`. `moved` is the shape of
// all the rows.
void add_row_transfers(const Chip *chip, const Shape *table, const Shape *moved, double row_count,
                       RoleUsage *role_usage, OpResourceUsage *usage);

// Adds the traffic and scalar cycles of updating `row_count` rows of `table` with `updates`.
void add_row_updates(const Chip *chip, const Shape *table, const Shape *updates, double row_count,
                     RoleUsage *role_usage, OpResourceUsage *usage);
