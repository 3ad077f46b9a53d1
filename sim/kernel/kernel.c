// Selects the source of a kernel's cost, in order of priority: a user override, its body, an analytical model
// chosen by name, its declared cost estimate, and its bytes. Start at estimate_kernel_cost().
#include "kernel/kernel.h"

#include <math.h>

#include "chip/pipeline.h"
#include "chip/tiles/stepped.h"
#include "kernel/analytical/call.h"
#include "kernel/analytical/grid.h"
#include "kernel/body/cost.h"
#include "kernel/overrides.h"

struct KernelModel {
    CostOverrideList overrides;
    KernelBodyCache bodies;
};

static const AnalyticalModel analytical_models[] = {
    estimate_paged_attention_kernel_cost,
    estimate_attention_kernel_cost,
    estimate_grouped_matmul_kernel_cost,
    estimate_quantized_matmul_kernel_cost,
};

KernelModel *create_kernel_model(Context *ctx, const Chip *chip, CostOverrideList overrides,
                                 const Module *source_module, OperandValues *values) {
    KernelModel *model = NEW(ctx, KernelModel);
    check_cost_overrides(ctx, overrides, source_module);
    model->overrides = overrides;
    model->bodies = (KernelBodyCache){
        .ctx = ctx, .chip = chip, .values = values, .device_count = get_module_device_count(source_module)};
    set_kernel_result_evaluator(values, evaluate_kernel_result, &model->bodies);
    return model;
}

static bool is_kernel(const Instruction *instruction) {
    return is_custom_call(instruction, "tpu_custom_call");
}

// Assumes a well-tuned kernel: full MXU utilization on every core, in grid steps of STEP_BYTES.
static OpCost estimate_cost_from_counts(const Chip *chip, double flops, double transcendentals, double bytes,
                                        const char *note) {
    constexpr int STEP_BYTES = 4 << 20;
    double core_count = get_cores_per_device(chip);
    double steps_per_core = fmax(ceil(bytes / STEP_BYTES / core_count), 1);
    double count = core_count * steps_per_core;
    double flops_per_cycle = compute_chip_peak_flops(chip) / chip->cores / chip->clock;
    KernelGrid grid = make_kernel_grid(chip, count);
    add_grid_steps(&grid, (GridSteps){.count = count,
                                      .mxu_cycles = flops / flops_per_cycle / count,
                                      .transcendentals = transcendentals / REGISTER_VALUES / count,
                                      .bytes = bytes / count});
    OpCost cost = finalize_grid_cost(&grid, flops);
    cost.note = note;
    return cost;
}

static OpCost estimate_override_cost(const Chip *chip, const CostOverride *override) {
    OpCost cost = estimate_cost_from_counts(chip, override->flops, override->transcendentals, override->bytes,
                                            "from --kernel-cost");
    if (override->has_time) {
        cost.time_s = override->time_s;
        cost.startup_s = 0;
        cost.mxu_s = fmin(cost.mxu_s, cost.time_s);
        cost.vpu_s = fmin(cost.vpu_s, cost.time_s);
        cost.hbm_s = fmin(cost.hbm_s, cost.time_s);
    }
    return cost;
}

static OpCost estimate_unknown_kernel_cost(Context *ctx, const Chip *chip, const Instruction *call) {
    const Attributes *attributes = call->attributes;
    double bytes = count_shape_hbm_bytes(call->shape);
    for (int i = 0; i < call->operands.count; i++)
        bytes += count_shape_hbm_bytes(get_operand(call, i)->shape);
    if (attributes->has_declared_cost && (attributes->declared_flops > 0 || attributes->declared_bytes > 0)) {
        OpCost cost = estimate_cost_from_counts(
            chip, attributes->declared_flops, attributes->declared_transcendentals,
            attributes->declared_bytes > 0 ? attributes->declared_bytes : bytes, "from its cost estimate");
        add_unmeasured_error(&cost.bounds, ASSUMPTION_UNMEASURED_MODEL);
        return cost;
    }
    const char *kernel_name = get_kernel_name(ctx, call);
    add_warning(ctx,
                "kernel %s has no cost estimate, so it is timed by its bytes alone; specify its cost with "
                "--kernel-cost '%s=TIME'",
                kernel_name, kernel_name);
    OpCost cost = estimate_cost_from_counts(chip, 0, 0, bytes, "from its bytes alone");
    cost.unmodeled_op = call;
    return cost;
}

static bool estimate_analytical_cost(Context *ctx, const Chip *chip, const Instruction *call, OpCost *cost) {
    for (int i = 0; i < COUNT_OF(analytical_models); i++)
        if (analytical_models[i](ctx, chip, call, cost)) {
            constexpr int MIN_BLOCK_BYTES = 2 * LANES * LANES; // bf16
            if (cost->mxu_s > 0)
                require_vmem(ctx, chip, 3 * TILE_BUFFER_COUNT * MIN_BLOCK_BYTES,
                             "a kernel's smallest double-buffered matmul blocks");
            return true;
        }
    return false;
}

bool estimate_kernel_cost(KernelModel *model, const Instruction *instruction, OpCost *cost) {
    Context *ctx = model->bodies.ctx;
    const Chip *chip = model->bodies.chip;
    const Instruction *call =
        instruction->opcode == OP_CUSTOM_CALL ? instruction : find_wrapped_op(instruction, is_kernel);
    if (!call)
        return false;
    const CostOverride *override = find_cost_override(ctx, model->overrides, call);
    if (override) {
        *cost = estimate_override_cost(chip, override);
        return true;
    }
    if (!is_kernel(call))
        return false;
    if (estimate_body_cost(&model->bodies, call, estimate_analytical_cost, cost))
        return true;
    if (!estimate_analytical_cost(ctx, chip, call, cost))
        *cost = estimate_unknown_kernel_cost(ctx, chip, call);
    return true;
}
