// HLO opcodes. To add one, add a row to opcodes.def.
#pragma once

#include <stddef.h>

typedef enum : int {
    KIND_NOP,
    KIND_ELEMENTWISE,
    KIND_MOVEMENT,
    KIND_MATMUL,
    KIND_REDUCTION,
    KIND_SPECIAL,
    KIND_CALL,
    KIND_COLLECTIVE,
    KIND_START,
    KIND_DONE,
} OpKind;

typedef enum : int {
    OP_UNKNOWN, // from a newer XLA: cost is estimated from its bytes, with a warning
#define OPCODE(identifier, name, kind, operands) identifier,
#include "hlo/opcodes.def"
#undef OPCODE
    OP_COUNT
} Opcode;

typedef struct {
    const char *name;
    OpKind kind;
    int operand_count; // -1 for any number
} OpcodeInfo;

extern const OpcodeInfo opcodes[OP_COUNT];

Opcode find_opcode(const char *name, size_t length);
