// Widens a loop's state tuple.
#pragma once

#include "compiler/rewriter.h"

// Returns true if the state of `loop` is built, read and returned element by element. `users` are those of
// `computation`.
bool can_widen_loop_state(Context *ctx, const Computation *computation, const InstructionList *users,
                          const Instruction *loop);

// Adds elements with the shapes of `carried`. The caller appends operands to the initial tuple and to the
// body's root.
void widen_loop_state(Context *ctx, Instruction *loop, InstructionList carried);

static inline bool is_loop_state_element(const Instruction *instruction) {
    return instruction->opcode == OP_GET_TUPLE_ELEMENT && get_operand(instruction, 0)->opcode == OP_PARAMETER;
}
