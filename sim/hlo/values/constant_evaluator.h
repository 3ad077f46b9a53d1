// Evaluates the small arrays that a program computes from constants, such as a kernel's index tables.
#pragma once

#include "hlo/ir.h"

typedef struct ConstantEvaluator ConstantEvaluator;

// Callbacks that return an instruction's elements in row-major order, or nullptr if they have none.
typedef struct {
    const double *(*get_user_values)(void *user_data, const Instruction *instruction); // overrides evaluation
    const double *(*get_assumed_values)(void *user_data, const Instruction *instruction); // if data-dependent
    void *user_data;
} ValueSources;

ConstantEvaluator *create_constant_evaluator(Context *ctx, const Module *module, ValueSources sources);

// Returns the elements of operand `index` of `user`, or nullptr if they are data-dependent or exceed
// MAX_LITERAL_ELEMENTS. If a computation has several callers, its first call is evaluated.
const double *find_operand_values(ConstantEvaluator *evaluator, const Instruction *user, int index);

// Returns the index of the branch that `conditional` takes if its first operand is `selector`.
int select_branch(const Instruction *conditional, double selector);
