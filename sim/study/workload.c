// Builds a workload's module for a machine, and simulates it.
#include "study/workload.h"

const Workload *cache_workload_model(Context *ctx, const Workload *workload, const RunConfig *config) {
    const Machine *machine = build_machine(ctx, &config->machine);
    GeneratedProgram generated = prepare_simulation(ctx, workload, machine, config).generated;
    CachedModel cached = {machine->slice.device_count, machine->slice_count, generated,
                          parse_program_text(ctx, workload->name, generated.hlo)};
    Workload *copy = copy_array(ctx, workload, 1, sizeof *workload);
    copy->cached_model = copy_array(ctx, &cached, 1, sizeof cached);
    return copy;
}

Simulation prepare_simulation(Context *ctx, const Workload *workload, const Machine *machine,
                              const RunConfig *config) {
    if (!workload->preset)
        return (Simulation){config, .module = workload->module};
    const Model *model = build_model(ctx, &config->model, machine);
    const CachedModel *cached = workload->cached_model;
    if (cached && cached->devices_per_slice == machine->slice.device_count &&
        cached->slice_count == machine->slice_count)
        return (Simulation){config, model, cached->generated, .module = cached->module};
    return (Simulation){config, model, .generated = generate_model(ctx, model)};
}

void run_simulation(Context *ctx, Simulation *simulation, const Workload *workload, const Machine *machine) {
    const RunConfig *config = simulation->config;
    if (!simulation->module && simulation->model) {
        simulation->module = parse_program_text(ctx, workload->name, simulation->generated.hlo);
    } else if (!simulation->module) {
        CollectiveSpec spec =
            resolve_collective(ctx, machine, &config->simulation.placement, &config->collective);
        simulation->module = parse_program_text(
            ctx, "collective", generate_collective_hlo(ctx, &spec, config->collective_bytes));
    }
    simulation->result = simulate(ctx, simulation->module, machine, &config->simulation);
}

Simulation simulate_workload(Context *ctx, const Workload *workload, const Machine *machine,
                             const RunConfig *config) {
    Simulation simulation = prepare_simulation(ctx, workload, machine, config);
    run_simulation(ctx, &simulation, workload, machine);
    return simulation;
}
