// The buffers of a scheduled computation and when each is live, with aliases resolved.
#pragma once

#include "hlo/ir.h"

typedef struct {
    const Instruction *definition;
    const Shape *shape;
    int index;
    int first, first_use, last; // schedule indices
    bool is_parameter;          // belongs to a parameter
    bool is_live_out;           // part of the result
    bool is_passed_to_callee;   // to a loop, a call or a conditional
} Allocation;

// What an instruction's result refers to: one allocation, or a tuple of values. A token has neither.
typedef struct Aliases {
    Allocation *allocation;
    int count;
    const struct Aliases **elements;
} Aliases;

typedef struct {
    LIST(Allocation *) allocations; // in order of definition
    const Aliases **values;         // by instruction
} Buffers;

Buffers find_buffers(Context *ctx, const Computation *computation);

// Whether the instruction may write its result over an operand of the same shape that it is the last to read.
bool can_overwrite_operand(const Instruction *instruction);

// Gives every instruction's shape the memory space that its allocation's shape now has.
void apply_memory_spaces(Context *ctx, Computation *computation, const Buffers *buffers);
