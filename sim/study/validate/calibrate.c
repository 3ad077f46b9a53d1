// Coordinate descent: each parameter is sampled over its range, then over narrower ranges around the best
// value. It keeps its baseline value unless the error drops by MIN_IMPROVEMENT, so a profile without
// collectives does not change the link parameters.
#include "study/validate/calibrate.h"

#include <math.h>

constexpr int ROUND_COUNT = 3;
constexpr int PROBE_COUNT = 5;
constexpr double MIN_IMPROVEMENT = 0.002; // as a fraction of the ops' measured time

// Overheads and efficiencies, which depend on software and chip settings. Published values are never fitted.
static const struct {
    const char *key;
    double low, high;
} fitted_parameters[] = {
    {"hbm.efficiency", 0.5, 1},    {"hbm.vector_efficiency", 0.5, 1}, {"mxu.pop_overhead", 0, 0.4},
    {"vpu.efficiency", 0.3, 1},    {"vpu.shuffle_cycles", 1, 9},      {"dma.latency", 0, 2e-6},
    {"ici.efficiency", 0.5, 1},    {"collective.startup", 0, 16e-6},  {"pcie.efficiency", 0.3, 1},
    {"kernel.bundle_stall", 0, 1},
};

typedef struct {
    const Profile *profile;
    const SimulationConfig *config;
    Machine machine;
    double op_error, step_time_s;
} CalibrationPoint;

static double *get_parameter_pointer(CalibrationPoint *point, const ChipKey *key) {
    return (double *)(void *)((char *)&point->machine.chip + key->offset);
}

static void evaluate_error(Context *ctx, void *argument) {
    CalibrationPoint *point = argument;
    const SimulationResult *result = simulate(ctx, point->profile->module, &point->machine, point->config);
    TimeComparison total = compare_with_profile(ctx, result, point->profile).total;
    point->op_error = total.absolute_error_s / total.measured_s;
    point->step_time_s = result->timing.step_time_s - point->machine.chip.program_overhead;
}

// Samples `key` from `low` to `high`, and updates `best` if the error drops by at least `min_improvement`.
static void search_parameter(Context *ctx, CalibrationPoint *best, const ChipKey *key, double low,
                             double high, double min_improvement) {
    CalibrationPoint best_probe = *best;
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        CalibrationPoint candidate = *best;
        *get_parameter_pointer(&candidate, key) = low + (high - low) * probe / (PROBE_COUNT - 1);
        run_in_child_context(ctx, evaluate_error, &candidate);
        best_probe = candidate.op_error < best_probe.op_error ? candidate : best_probe;
    }
    if (best_probe.op_error <= best->op_error - min_improvement)
        *best = best_probe;
}

Calibration calibrate_chip(Context *ctx, const Profile *profile, const Machine *machine,
                           const SimulationConfig *config, Progress progress) {
    CalibrationPoint best = {profile, config, .machine = *machine};
    run_in_child_context(ctx, evaluate_error, &best);
    CalibrationPoint baseline = best;
    for (int round = 0; round < ROUND_COUNT; round++)
        for (int i = 0; i < COUNT_OF(fitted_parameters); i++) {
            int finished_count = round * COUNT_OF(fitted_parameters) + i;
            if (!report_progress(progress, finished_count,
                                 (int64_t)ROUND_COUNT * COUNT_OF(fitted_parameters)))
                fail_as(ctx, FAILURE_CANCELLED, "the calibration was stopped");
            const ChipKey *key = find_chip_key(fitted_parameters[i].key);
            double current_value = *get_parameter_pointer(&best, key),
                   search_radius =
                       (fitted_parameters[i].high - fitted_parameters[i].low) / pow(PROBE_COUNT, round);
            bool is_adjusted = current_value != *get_parameter_pointer(&baseline, key);
            search_parameter(ctx, &best, key, fmax(fitted_parameters[i].low, current_value - search_radius),
                             fmin(fitted_parameters[i].high, current_value + search_radius),
                             is_adjusted ? 0 : MIN_IMPROVEMENT);
        }
    Calibration calibration = {.op_error = best.op_error, .step_time_s = best.step_time_s};
    for (int i = 0; i < COUNT_OF(fitted_parameters); i++) {
        const ChipKey *key = find_chip_key(fitted_parameters[i].key);
        if (*get_parameter_pointer(&best, key) != *get_parameter_pointer(&baseline, key))
            PUSH(ctx, &calibration.adjustments,
                 (Adjustment){key, *get_parameter_pointer(&baseline, key),
                              *get_parameter_pointer(&best, key)});
    }
    return calibration;
}
