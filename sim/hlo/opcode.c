// The opcode table, and lookup by name.
#include "hlo/opcode.h"

#include <string.h>

const OpcodeInfo opcodes[OP_COUNT] = {
    [OP_UNKNOWN] = {"unknown", KIND_SPECIAL, -1},
#define OPCODE(identifier, name, kind, operands) [identifier] = {name, kind, operands},
#include "hlo/opcodes.def"
#undef OPCODE
};

static bool is_named(const char *name, size_t length, const char *expected) {
    return strlen(expected) == length && !memcmp(expected, name, length);
}

Opcode find_opcode(const char *name, size_t length) {
    if (is_named(name, length, "cross-replica-sum")) // former name of all-reduce
        return OP_ALL_REDUCE;
    if (is_named(name, length, "dot-general")) // a dot with scales or a sparse operand
        return OP_DOT;
    for (int opcode = OP_UNKNOWN + 1; opcode < OP_COUNT; opcode++)
        if (is_named(name, length, opcodes[opcode].name))
            return opcode;
    return OP_UNKNOWN;
}
