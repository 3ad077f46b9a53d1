// Instruction hashing and equality, for common subexpression elimination (CSE).
#pragma once

#include "hlo/ir.h"

// Returns true if the next two functions support the opcode of `instruction`.
bool is_cse_candidate(const Instruction *instruction);
uint64_t hash_instruction(const Instruction *instruction);
bool is_identical_instruction(const Instruction *a, const Instruction *b);

// Returns true if `a` and `b` reduce with the same single operation, such as add.
bool has_same_reducer(const Instruction *a, const Instruction *b);

// `a` and `b` must have equal rank.
bool has_same_layout(const Shape *a, const Shape *b);
