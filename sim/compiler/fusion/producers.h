// What each value is an elementwise function of, and whether its users recompute it or read it from memory.
#pragma once

#include "compiler/rewriter.h"
#include "machine/chip.h"

typedef struct {
    // The one array that the value is an elementwise function of: itself if there are several or if it is
    // not elementwise, and nullptr if it reads only scalars, broadcasts and iotas.
    const Instruction *source;
    // Of a source: the instructions that read it or its functions, and are not functions of it alone.
    int consumer_count;
    const Instruction *last_consumer;
    int last_hero; // 1 + the index of the last matmul or reduction that the value depends on, or 0
    const Instruction *visited_from; // the last value whose recomputation cost included this one
} Producer;

typedef struct {
    const Chip *chip;
    Producer *compare_by_index;
    InstructionList *users;
} ProducerAnalysis;

ProducerAnalysis analyze_producers(Context *ctx, const Chip *chip, const Computation *computation);

// The source of `value` if it is a matmul with one consumer, whose result need not be stored; else nullptr.
const Instruction *get_exclusive_matmul(const ProducerAnalysis *producers, const Instruction *value);

// Whether computing `value` in each of `fusion_count` fusions costs less than storing it. Of those,
// `matmul_count` have a matmul, which hides their vector work.
bool is_cheaper_to_recompute(ProducerAnalysis *producers, const Instruction *value, int fusion_count,
                             int matmul_count);

// Returns true for a matmul or a reduction: the hero op, which determines a fusion's tiling.
static inline bool is_hero_op(const Instruction *instruction) {
    return get_op_kind(instruction) == KIND_MATMUL || get_op_kind(instruction) == KIND_REDUCTION;
}

static inline bool is_widening(const Instruction *instruction) {
    return instruction->opcode == OP_CONVERT &&
           get_shape_bytes(get_operand(instruction, 0)->shape) < get_shape_bytes(instruction->shape);
}

static inline bool is_reshaping(const Instruction *instruction) {
    return instruction->opcode == OP_BITCAST || instruction->opcode == OP_RESHAPE ||
           instruction->opcode == OP_TRANSPOSE;
}

static inline bool is_view(const Instruction *instruction) {
    return instruction->opcode == OP_SLICE || instruction->opcode == OP_DYNAMIC_SLICE;
}

static inline bool is_generator(const Instruction *instruction) {
    return instruction->opcode == OP_BROADCAST || instruction->opcode == OP_IOTA ||
           (instruction->opcode == OP_CONSTANT && !instruction->shape->rank);
}
