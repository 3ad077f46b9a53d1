// Computes the prediction interval of a step from the time fraction of each kind of work and that kind's
// residuals on held-out programs.
#include "study/result/range.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/table/csv_reader.h"

// Uncertainties are ln(measured / predicted). These are estimates, not fitted.
constexpr double MODIFIED_CHIP_UNCERTAINTY = 0.1;
constexpr double DEPLOYMENT_UNCERTAINTY = 0.15; // few deployments were measured
constexpr double OTHER_BACKEND_UNCERTAINTY =
    0.4; // the rewrites of a CPU or GPU compiler cannot all be undone
constexpr int UNVALIDATED_FACTOR = 2;
// Relative increase in uncertainty per decade by which op times lie outside the measured range.
constexpr double EXTRAPOLATION_GROWTH = 0.5;

typedef struct {
    double below, above;
    double min_op_time_s, max_op_time_s; // of the ops that were measured
} ResidualBounds;

typedef struct {
    const char *const *kind_names;
    int kind_count;
    ResidualBounds *residuals; // for each of kind_names
} ResidualQuery;

static ResidualBounds parse_residual_row(const CsvReader *reader) {
    return (ResidualBounds){.below = strtod(get_csv_field(reader, 1), nullptr),
                            .above = strtod(get_csv_field(reader, 2), nullptr),
                            .min_op_time_s = strtod(get_csv_field(reader, 3), nullptr),
                            .max_op_time_s = strtod(get_csv_field(reader, 4), nullptr)};
}

// The row "anything else" applies to the kinds that have no row.
static void read_residual_table(Context *ctx, void *argument) {
    const ResidualQuery *query = argument;
    const EmbeddedFile *file = find_embedded_file("configs/ranges.csv");
    CsvReader reader = open_csv_reader(ctx, (Source){file->name, file->data, file->size});
    while (read_csv_row(&reader)) {
        const char *name = get_csv_field(&reader, 0);
        bool is_fallback = !strcmp(name, "anything else");
        for (int i = 0; i < query->kind_count; i++)
            if (is_fallback ? isnan(query->residuals[i].below) : !strcmp(name, query->kind_names[i]))
                query->residuals[i] = parse_residual_row(&reader);
    }
}

// Parses in a temporary context, so that a sweep's memory does not grow. If out of memory, `residuals` are
// NaN.
static void load_residual_bounds(const char *const *kind_names, int kind_count, ResidualBounds *residuals) {
    for (int i = 0; i < kind_count; i++)
        residuals[i] = (ResidualBounds){NAN, NAN, NAN, NAN};
    Context *ctx = context_new();
    if (ctx)
        context_try(ctx, read_residual_table, &(ResidualQuery){kind_names, kind_count, residuals});
    context_free(ctx);
}

static double compute_extrapolation_factor(const ResidualBounds *residuals, double op_time_s) {
    double ratio = fmax(residuals->min_op_time_s / op_time_s, op_time_s / residuals->max_op_time_s);
    return 1 + EXTRAPOLATION_GROWTH * log10(fmax(ratio, 1));
}

static void compute_time_fractions(const SimulationResult *result, Range *range) {
    double total_s = 0, log_sums[WORK_KIND_COUNT] = {0};
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const TaskTotals *timing = &result->timing.reported_record->tasks[i];
        if (timing->core_s <= 0)
            continue;
        WorkKind kind = classify_task(&result->executable->tasks.items[i]);
        range->time_fractions[kind] += timing->core_s;
        log_sums[kind] += timing->core_s * log(timing->core_s / fmax(timing->count, 1));
        total_s += timing->core_s;
    }
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (range->time_fractions[kind] > 0) {
            range->op_time_s[kind] = exp(log_sums[kind] / range->time_fractions[kind]);
            range->time_fractions[kind] /= total_s;
        }
}

// Returns the fraction of ICI collective time that no measurement covers.
static double compute_unvalidated_fraction(const SimulationResult *result) {
    double total_s = 0, unvalidated_s = 0;
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const Task *task = &result->executable->tasks.items[i];
        if (!task->communication || classify_task(task) != WORK_ICI)
            continue;
        total_s += result->timing.reported_record->tasks[i].core_s;
        unvalidated_s +=
            task->communication->cost->is_unvalidated ? result->timing.reported_record->tasks[i].core_s : 0;
    }
    return total_s > 0 ? unvalidated_s / total_s : 0;
}

// A retargeted module or a slow device counts as a modified chip. A slowdown smaller than
// MODIFIED_CHIP_UNCERTAINTY bounds its own error, including that of merging devices with jitter.
static double compute_chip_uncertainty(const SimulationResult *result) {
    if (result->input_module->stage == STAGE_OTHER_BACKEND)
        return OTHER_BACKEND_UNCERTAINTY;
    bool is_retargeted = result->input_module->stage == STAGE_TPU &&
                         result->compiled != result->input_module && !result->config.recompiles;
    if (result->machine->chip.modified || is_retargeted)
        return MODIFIED_CHIP_UNCERTAINTY;
    double slowdown = 1;
    for (int device = 0; device < result->executable->device_count; device++)
        slowdown = fmax(slowdown, get_device_slowdown(result->network, device));
    return fmin(log(slowdown), MODIFIED_CHIP_UNCERTAINTY);
}

// Errors of different kinds are independent, so they add in quadrature.
Range compute_step_time_range(const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    Range range = {.largest_uncertainty = "nothing"};
    compute_time_fractions(result, &range);
    ResidualBounds residuals_by_kind[WORK_KIND_COUNT];
    load_residual_bounds(work_kind_names, WORK_KIND_COUNT, residuals_by_kind);
    double below = compute_chip_uncertainty(result), above = below, max_width = 0;
    for (int kind = 0; kind < WORK_KIND_COUNT; kind++) {
        if (range.time_fractions[kind] == 0)
            continue;
        ResidualBounds residuals = residuals_by_kind[kind];
        double weight =
            range.time_fractions[kind] * compute_extrapolation_factor(&residuals, range.op_time_s[kind]);
        double unvalidated_fraction = kind == WORK_ICI ? compute_unvalidated_fraction(result) : 0;
        weight *= chip->validated ? 1 + unvalidated_fraction * (UNVALIDATED_FACTOR - 1) : UNVALIDATED_FACTOR;
        range.errors[kind] = weight * (residuals.below + residuals.above) / 2;
        below = hypot(below, weight * residuals.below);
        above = hypot(above, weight * residuals.above);
        if (weight * (residuals.below + residuals.above) > max_width) {
            max_width = weight * (residuals.below + residuals.above);
            range.largest_uncertainty = work_kind_names[kind];
        }
    }
    range.assumed = compute_assumed_time_bounds(result);
    if (range.assumed.dominant_assumption) {
        double decrease = log(result->timing.step_time_s / range.assumed.minimum_s);
        double increase = log(range.assumed.maximum_s / result->timing.step_time_s);
        below = hypot(below, decrease);
        above = hypot(above, increase);
        if (decrease + increase > max_width)
            range.largest_uncertainty = range.assumed.dominant_assumption;
    }
    range.low_s = result->timing.step_time_s * exp(-below);
    range.high_s = result->timing.step_time_s * exp(above);
    return range;
}

Range compute_serving_range_factors(const Chip *chip, const char *work_kind_name) {
    ResidualBounds residuals;
    load_residual_bounds(&work_kind_name, 1, &residuals);
    double assumed = hypot(DEPLOYMENT_UNCERTAINTY, chip->modified ? MODIFIED_CHIP_UNCERTAINTY : 0);
    double weight = chip->validated ? 1 : UNVALIDATED_FACTOR;
    return (Range){.low_s = exp(-hypot(assumed, weight * residuals.below)),
                   .high_s = exp(hypot(assumed, weight * residuals.above)),
                   .largest_uncertainty = work_kind_name};
}
