// The state shared by the passes that lower MLIR to a KernelProgram.
#pragma once

#include "base/map.h"
#include "kernel/body/program.h"

// When a vector value is available, counted from the start of its basic block.
typedef struct {
    int block_index;
    double cycle;
} ReadyTime;

typedef struct {
    Context *ctx;
    const Chip *chip;
    KernelProgram *kernel;
    VectorCostModel cost_model;
    int64_t *canonical_values; // by value: the value whose register it shares
    bool *is_constant;         // by value
    bool *is_read_only;        // by value: a scalar prefetch operand
    const KernelInstruction *
        *definitions;       // by value: the pure scalar instruction that computes it, or nullptr
    ReadyTime *ready_times; // by value
    Map available_values;   // for common subexpression elimination
    LIST(bool) is_in_scope; // by region index
    int region_index;
    KernelRegion *region; // being lowered
    CoreWork work;        // of the current basic block
    double allocated_bytes;
} Lowering;

// In lower_region.c.
const KernelRegion *lower_region(Lowering *lowering, const MlirRegion *region);
int32_t get_register(const Lowering *lowering, int64_t value);

// In lower_scalar.c. Returns false for an op that is not scalar arithmetic.
bool lower_scalar_op(Lowering *lowering, const MlirOp *op);

// Aliases `result` to the value in scope that has the same `key` and returns true, or else records it.
bool try_reuse_result(Lowering *lowering, const void *key, size_t key_size, int64_t result);

// In branches.c. Fills the `list` of each KERNEL_OP_IF of `region`.
void find_exclusive_branches(const Lowering *lowering, KernelRegion *region);

// Emits an instruction without side effects, unless an equal instruction's result is in scope.
void emit_pure_instruction(Lowering *lowering, KernelInstruction instruction, double cycles);

// In lower_memory.c. Returns false unless `op` is a memory, DMA or semaphore op.
bool lower_memory_op(Lowering *lowering, const MlirOp *op);
KernelBuffer *add_buffer(Lowering *lowering, int64_t value);

// Ends the current basic block, and then emits `instruction`.
void emit_barrier_instruction(Lowering *lowering, KernelInstruction instruction);

// Returns the registers of `values`, from index `first` on.
IntList get_registers(const Lowering *lowering, IntList values, int first);
