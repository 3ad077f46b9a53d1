// The cost of an op on one device, from the kernel model or the chip model.
#pragma once

#include "kernel/kernel.h"

typedef struct {
    ChipModel *chip;
    KernelModel *kernels;
    OperandValues *values; // user-specified, or derived from the program
} CostModel;

typedef struct {
    bool is_stepped;  // simulate tiles and MXU cycles instead of using closed forms
    int thread_count; // for cycle-level simulation; 0 for one per CPU core
    CostOverrideList kernel_costs;
    UserValuesList operand_values;
} CostModelConfig;

// `input_module` is the module before compilation.
CostModel *create_cost_model(Context *ctx, const Chip *chip, const CostModelConfig *config,
                             const Module *input_module);

// Accepts the same instructions as estimate_chip_op_cost().
OpCost estimate_op_cost(CostModel *cost_model, const Instruction *instruction);
