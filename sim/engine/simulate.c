// The simulation pipeline: placement, compilation, lowering to an executable, and execution.
#include "engine/simulate.h"

#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "compiler/compile.h"
#include "formats/program.h"

typedef struct {
    const Groups *groups;
    double bytes;
    int order;
} GroupBytes;
typedef LIST(GroupBytes *) GroupBytesList;

// Returns the bytes per training step of each distinct set of replica groups.
static GroupBytesList find_traffic(Context *ctx, const Module *module) {
    GroupBytesList traffic_list = {0};
    Map by_groups = {0};
    double *execution_counts = NEW_ARRAY(ctx, double, module->computations.count);
    execution_counts[module->entry->index] = 1;
    for (int c = module->computations.count - 1; c >= 0; c--)
        for (int i = 0; i < module->computations.items[c]->instructions.count; i++) {
            const Instruction *instruction = module->computations.items[c]->instructions.items[i];
            double trip_count = instruction->opcode == OP_WHILE ? fmax((double)instruction->number, 1) : 1;
            for (int k = 0; k < instruction->called.count; k++)
                execution_counts[instruction->called.items[k]->index] += execution_counts[c] * trip_count;
            const Groups *groups = instruction->attributes->groups;
            Opcode kind = groups ? get_collective_opcode(instruction->opcode) : OP_UNKNOWN;
            if (kind == OP_UNKNOWN || kind == OP_COLLECTIVE_PERMUTE)
                continue;
            GroupBytes *traffic = map_get(&by_groups, &groups, sizeof groups);
            if (!traffic) {
                traffic = copy_array(ctx, &(GroupBytes){groups, 0, traffic_list.count}, 1, sizeof *traffic);
                map_put(ctx, &by_groups, &traffic->groups, sizeof groups, traffic);
                PUSH(ctx, &traffic_list, traffic);
            }
            traffic->bytes += execution_counts[c] * (double)get_shape_bytes(instruction->shape);
        }
    return traffic_list;
}

static int compare_by_bytes_descending(const void *a, const void *b) {
    const GroupBytes *first = *(GroupBytes *const *)a, *second = *(GroupBytes *const *)b;
    if (first->bytes != second->bytes)
        return compare_numbers(second->bytes, first->bytes);
    return first->order - second->order;
}

// Ignores groups with under 1% of the largest traffic: the partitioner also reshards over groups that are not
// a mesh axis.
static const Placement *place_module(Context *ctx, const Module *module, const Machine *machine,
                                     const PlacementConfig *config) {
    if (module->mesh.count)
        return place_declared_mesh(ctx, machine, config, get_module_device_count(module), module->mesh);
    GroupBytesList traffic_list = find_traffic(ctx, module);
    SORT(&traffic_list, compare_by_bytes_descending);
    LIST(const Groups *) main_groups = {0};
    for (int i = 0;
         i < traffic_list.count && traffic_list.items[i]->bytes >= traffic_list.items[0]->bytes / 100; i++)
        PUSH(ctx, &main_groups, traffic_list.items[i]->groups);
    return place_program(ctx, machine, config, get_module_device_count(module), main_groups.items,
                         main_groups.count);
}

static void run_shortest_path(Context *ctx, void *argument) {
    SimulationResult *result = argument;
    result->min_path_time_s =
        run_executable(ctx, result->executable, (EngineOptions){.takes_shortest_path = true}).step_time_s;
}

static void compute_path_times(Context *ctx, SimulationResult *result) {
    double step_time_s = result->timing.step_time_s, error_s = 0;
    bool has_shorter_path = false;
    for (int i = 0; i < result->executable->tasks.count; i++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every run sets control_flow
        has_shorter_path |= result->timing.control_flow[i].has_shorter_path;
        error_s += result->timing.control_flow[i].extrapolation_error_s;
    }
    // The shortest path can skip one end of a send and deadlock. The minimum then stays 0.
    Context *child = has_shorter_path ? create_child_context(ctx) : nullptr;
    if (!child)
        result->min_path_time_s = step_time_s;
    else if (!context_try(child, run_shortest_path, result) && get_context_failure(child) != FAILURE_INPUT)
        fail_as(ctx, get_context_failure(child), get_context_error(child));
    result->min_path_time_s =
        fmax(fmin(result->min_path_time_s, step_time_s - error_s), to_seconds(result->executable->overhead));
    result->max_path_time_s = step_time_s + error_s;
}

const SimulationResult *simulate(Context *ctx, const Module *module, const Machine *machine,
                                 const SimulationConfig *config) {
    require_per_device(ctx, module);
    CostModel *cost_model = create_cost_model(ctx, &machine->chip, &config->cost_model, module);
    SimulationResult *result = NEW(ctx, SimulationResult);
    *result = (SimulationResult){.input_module = module, .machine = machine, .config = *config};
    result->placement = place_module(ctx, module, machine, &config->placement);
    result->network = create_network(ctx, machine, result->placement, &config->network);
    if (config->recompiles && module->stage == STAGE_TPU)
        module = run_despecializer(ctx, module);
    CompiledModule compiled = compile_module(ctx, module, &machine->chip,
                                             get_healthy_network(result->network), !config->disables_overlap);
    result->compiled = compiled.module;
    result->memory = compiled.memory;
    result->executable =
        build_executable(ctx, result->compiled, machine, result->placement, cost_model, result->network);
    result->timing = run_executable(
        ctx, result->executable,
        (EngineOptions){.is_exact = config->is_exact, .records_timeline = config->records_timeline});
    compute_path_times(ctx, result);
    result->lower_bound_causes = find_lower_bound_causes(ctx, result->executable, &result->timing);
    result->energy_and_area =
        estimate_energy_and_area(ctx, &machine->chip, &result->timing.activity, result->timing.step_time_s);
    return result;
}
