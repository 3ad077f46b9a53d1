// Static FLOP and byte counts of a program, before compilation.
#pragma once

#include "hlo/ir.h"

// Returns the logical size of `dimension` of a matmul's operand 0 or 1, including a sparse operand's zeros.
int64_t get_dense_size(const Instruction *matmul, int operand_index, int dimension);

// Returns the FLOPs of a dot, ragged-dot or convolution, at 2 per multiply-add; 0 for any other op.
double count_matmul_flops(const Instruction *instruction);
// Like count_matmul_flops(), but excludes convolution taps on padding or in dilation holes.
double count_useful_matmul_flops(const Instruction *instruction);

// Returns the operand bytes of `collective` on one device, excluding a dynamic root operand. For an in-place
// permute, returns the bytes of its slices.
double get_collective_operand_bytes(const Instruction *collective);

constexpr int COUNTED_COLLECTIVE_KINDS = 8;
extern const Opcode counted_collectives[COUNTED_COLLECTIVE_KINDS];

enum {
    MATMUL_FLOPS,
    USEFUL_FLOPS,
    KERNEL_FLOPS,
    GATHERED_BYTES,
    FIRST_COLLECTIVE, // then an execution count and a byte count per kind
    TOTAL_COUNT = FIRST_COLLECTIVE + 2 * COUNTED_COLLECTIVE_KINDS
};

// A total over one execution of a computation. A long double is exact beyond 2^53 FLOPs, which a large step
// exceeds. Context memory is aligned to 8 bytes.
typedef long double Total __attribute__((aligned(8)));

typedef Total Totals[TOTAL_COUNT];

typedef struct {
    int64_t instruction_count, unknown_loop_count, parameter_bytes;
    const Total *totals; // of the entry computation, indexed by the enum above
} ProgramCounts;

ProgramCounts count_program(Context *ctx, const Module *module);
