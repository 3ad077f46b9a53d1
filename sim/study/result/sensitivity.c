// Sensitivity analysis: simulates the step again with each resource doubled in turn.
#include "study/result/sensitivity.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    const char *key; // the configuration key to double
} SensitivityParameter;

static const SensitivityParameter parameters[] = {
    {"MXU", "mxu.count"},  {"VPU", "vpu.alus"},           {"HBM", "hbm.bandwidth"},
    {"VMEM", "vmem.size"}, {"ICI", "ici.link_bandwidth"}, {"DCN", "dcn.bandwidth"},
};

typedef struct {
    const SimulationResult *baseline;
    const SensitivityParameter *parameter;
    double step_time_s;
} SensitivityRun;

static void simulate_doubled_parameter(Context *ctx, void *argument) {
    SensitivityRun *run = argument;
    const SimulationResult *baseline = run->baseline;
    const Machine *machine = override_machine_key(ctx, baseline->machine, run->parameter->key, "2x");
    SimulationConfig config = baseline->config;
    config.records_timeline = false;
    const SimulationResult *result = simulate(ctx, baseline->input_module, machine, &config);
    run->step_time_s = result->timing.step_time_s;
}

static int compare_by_step_time(const void *a, const void *b) {
    const SensitivityRun *first = a, *second = b;
    if (first->step_time_s != second->step_time_s)
        return first->step_time_s < second->step_time_s ? -1 : 1;
    return (int)(first->parameter - second->parameter);
}

Sensitivities analyze_sensitivity(Context *ctx, const SimulationResult *result) {
    SensitivityRun runs[COUNT_OF(parameters)];
    for (int i = 0; i < COUNT_OF(parameters); i++) {
        runs[i] = (SensitivityRun){result, &parameters[i], 0};
        run_in_child_context(ctx, simulate_doubled_parameter, &runs[i]);
    }
    qsort(runs, COUNT_OF(runs), sizeof *runs, compare_by_step_time);
    Sensitivities sensitivities = {};
    for (int i = 0; i < COUNT_OF(runs); i++)
        PUSH(ctx, &sensitivities,
             (Sensitivity){runs[i].parameter->name, runs[i].step_time_s,
                           result->timing.step_time_s / runs[i].step_time_s});
    return sensitivities;
}
