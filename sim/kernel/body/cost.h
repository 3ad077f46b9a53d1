// Estimates a kernel's cost from the Mosaic body in its custom call.
#pragma once

#include "base/map.h"
#include "chip/cost.h"
#include "kernel/data/operands.h"

typedef struct {
    Context *ctx;
    const Chip *chip;
    OperandValues *values;
    int device_count;
    Map programs, costs;  // lowered KernelPrograms and their OpCosts
    Map results;          // of evaluate_kernel_result(), by call and result index
    int evaluation_depth; // of its nested calls
    Map interned;         // the first copy of each distinct body and operand array in their keys
} KernelBodyCache;

// A closed-form cost model. Returns false if it does not apply to the call.
typedef bool (*AnalyticalModel)(Context *, const Chip *, const Instruction *, OpCost *);

// A KernelResultEvaluator whose `user_data` is a KernelBodyCache.
const double *evaluate_kernel_result(void *user_data, const Instruction *call, int index);

// Returns false if `call` has no body, or, with a warning, if the body cannot be interpreted. Prefers
// `analytical_model` if control flow depends on unknown operands.
bool estimate_body_cost(KernelBodyCache *cache, const Instruction *call, AnalyticalModel analytical_model,
                        OpCost *cost);
