// Creates the chip and kernel cost models, and dispatches each op to one of them.
#include "engine/executable/cost_model.h"

#include <string.h>

#include "chip/layout.h"

CostModel *create_cost_model(Context *ctx, const Chip *chip, const CostModelConfig *config,
                             const Module *input_module) {
    CostModel *cost_model = NEW(ctx, CostModel);
    cost_model->chip = create_chip_model(ctx, chip, config->is_stepped, config->thread_count);
    cost_model->values = create_operand_values(ctx, config->operand_values, input_module);
    cost_model->kernels =
        create_kernel_model(ctx, chip, config->kernel_costs, input_module, cost_model->values);
    return cost_model;
}

// Returns true if `instruction` runs on the host, or is incomplete in its profile.
static bool has_unknown_cost(const Instruction *instruction) {
    const Attributes *attributes = instruction->attributes;
    const char *unit = get_frontend_attribute(instruction, COMPUTE_TYPE);
    return (attributes->thread && !strcmp(attributes->thread, "host")) || (unit && !strcmp(unit, "host")) ||
           get_frontend_attribute(instruction, INCOMPLETE_IN_PROFILE);
}

// A callback that returns no array, such as debug.print, waits only for its transfers.
static bool has_callback_result(const Instruction *instruction, const OpCost *cost) {
    bool is_callback = instruction->opcode == OP_RECV || (instruction->opcode == OP_CUSTOM_CALL &&
                                                          !is_custom_call(instruction, "MoveToDevice"));
    return is_callback && cost->from_host_s > 0 && find_largest_array(instruction->shape)->rank > 0;
}

OpCost estimate_op_cost(CostModel *cost_model, const Instruction *instruction) {
    OpCost cost;
    if (can_be_kernel(instruction) && estimate_kernel_cost(cost_model->kernels, instruction, &cost))
        return cost;
    cost = estimate_chip_op_cost(cost_model->chip, instruction);
    if (!cost.unmodeled_op && cost.time_s > 0)
        cost.unmodeled_op = has_callback_result(instruction, &cost)
                                ? instruction
                                : find_wrapped_op(instruction, has_unknown_cost);
    return cost;
}
