// groups.c merges two fusions only if nothing reads the first before the second is computed. XLA asks only
// that they be independent, so independent reduces of one shape are first made adjacent.
#include "compiler/fusion/fusion.h"

#include "base/arithmetic.h"
#include "compiler/fusion/producers.h"

static bool is_array_reduce(const Instruction *instruction) {
    return instruction->opcode == OP_REDUCE && instruction->operands.count == 2;
}

// Returns true if a reduce may move across `instruction`, which moves too if it is an operand.
static bool can_reorder_across(const Instruction *instruction) {
    return get_op_kind(instruction) == KIND_ELEMENTWISE || get_op_kind(instruction) == KIND_MOVEMENT ||
           is_nop(instruction);
}

void reorder_sibling_reduces(Context *ctx, Computation *computation) {
    InstructionList instructions = computation->instructions, ordered = {}, delayed = {};
    int *last_hero = NEW_ARRAY(ctx, int, instructions.count);
    RESERVE(ctx, &ordered, instructions.count);
    const Instruction *first_reduce = nullptr; // the reduce that its siblings follow
    bool is_changed = false;
    for (int i = 0; i < instructions.count; i++) {
        Instruction *instruction = instructions.items[i];
        int input_hero = 0;
        for (int k = 0; k < instruction->operands.count; k++)
            input_hero = (int)max_int(input_hero, last_hero[get_operand(instruction, k)->index]);
        last_hero[i] = is_hero_op(instruction) ? i + 1 : input_hero;
        if (first_reduce && can_reorder_across(instruction)) {
            PUSH(ctx, &delayed, instruction);
        } else if (first_reduce && is_array_reduce(instruction) && input_hero <= first_reduce->index &&
                   has_same_dimensions(get_operand(first_reduce, 0)->shape,
                                       get_operand(instruction, 0)->shape)) {
            PUSH(ctx, &ordered, instruction);
            is_changed = true;
        } else {
            for (int d = 0; d < delayed.count; d++)
                PUSH(ctx, &ordered, delayed.items[d]);
            delayed.count = 0;
            PUSH(ctx, &ordered, instruction);
            first_reduce = is_array_reduce(instruction) ? instruction : nullptr;
        }
    }
    if (!is_changed)
        return;
    for (int d = 0; d < delayed.count; d++)
        PUSH(ctx, &ordered, delayed.items[d]);
    computation->instructions = ordered;
    eliminate_dead_code(ctx, computation); // which moves each reduce's operands before it
}
