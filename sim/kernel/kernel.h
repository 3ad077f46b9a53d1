// Pallas kernels. Each is timed from its body; without one, from its name, shapes and block sizes.
#pragma once

#include "chip/cost.h"
#include "kernel/data/operands.h"
#include "kernel/overrides.h"

typedef struct KernelModel KernelModel;

// `source_module` is the module before compilation. Fails if an override matches no custom call in it.
KernelModel *create_kernel_model(Context *ctx, const Chip *chip, CostOverrideList overrides,
                                 const Module *source_module, OperandValues *values);

// Returns false and leaves `cost` unchanged unless `instruction` is a Pallas kernel or a custom call with an
// override.
bool estimate_kernel_cost(KernelModel *model, const Instruction *instruction, OpCost *cost);
