// Builds the executable of a module, and chooses the straggler slice.
#include "engine/executable/executable.h"

#include <math.h>

#include "base/arithmetic.h"
#include "engine/executable/builder.h"

// Returns the expected maximum M of `count` standard normal variables: the integral of P(M > x) - P(M < -x)
// over x > 0, by the midpoint rule.
static double compute_expected_normal_maximum(int64_t count) {
    constexpr int POINT_COUNT = 400;
    constexpr int UPPER_LIMIT = 8;
    double sum = 0;
    for (int i = 0; i < POINT_COUNT; i++) {
        double tail_probability = erfc((i + 0.5) * UPPER_LIMIT / POINT_COUNT / M_SQRT2) / 2;
        sum += 1 - pow(1 - tail_probability, (double)count) - pow(tail_probability, (double)count);
    }
    return sum * UPPER_LIMIT / POINT_COUNT;
}

static bool uses_dcn(const Executable *executable) {
    for (int i = 0; i < executable->tasks.count; i++) {
        const CommunicationOp *communication = executable->tasks.items[i].communication;
        for (int k = 0; communication && k < communication->cost->variant_count; k++)
            if (is_cross_slice(&communication->cost->variants[k]))
                return true;
    }
    return false;
}

// Slices desynchronize because each has its own hosts. The last slice represents the slowest.
static void choose_straggler(Context *ctx, Executable *executable, const Machine *machine,
                             const Placement *placement) {
    if (machine->chip.slice_spread == 0 || !uses_dcn(executable))
        return;
    int devices_per_slice = machine->slice.device_count, last_slice = 0;
    for (int device = 0; device < executable->device_count; device++)
        last_slice = (int)max_int(last_slice, placement->device[device] / devices_per_slice);
    bool *is_straggler = NEW_ARRAY(ctx, bool, executable->device_count);
    for (int device = 0; device < executable->device_count; device++)
        is_straggler[device] = placement->device[device] / devices_per_slice == last_slice;
    executable->is_straggler = is_straggler;
    executable->straggler_factor =
        1 + machine->chip.slice_spread * compute_expected_normal_maximum(max_int(
                                             ceil_div(executable->device_count, devices_per_slice), 2));
}

const Executable *build_executable(Context *ctx, const Module *module, const Machine *machine,
                                   const Placement *placement, CostModel *cost_model, Network *network) {
    Executable *executable = NEW(ctx, Executable);
    *executable = (Executable){.module = module,
                               .network = network,
                               .device_count = get_module_device_count(module),
                               .traces = trace_control_flow(ctx, module),
                               .issue_time = to_time(machine->chip.dma_issue),
                               .overhead = to_time(machine->chip.program_overhead)};
    RESERVE(ctx, &executable->tasks, module->entry->instructions.count);
    ExecutableBuilder builder = {ctx, executable, cost_model,
                                 .contents = NEW_ARRAY(ctx, ComputationSummary, module->computations.count),
                                 .sequences = NEW_ARRAY(ctx, TaskSequence, module->computations.count)};
    find_channels(&builder);
    executable->entry = get_task_sequence(&builder, module->entry);
    require_custom_algorithm_used(network);
    choose_straggler(ctx, executable, machine, placement);
    return executable;
}
