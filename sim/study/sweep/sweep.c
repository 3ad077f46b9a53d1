// Runs each point of a sweep.
#include "study/sweep/sweep.h"

#include <string.h>

#include "base/map.h"
#include "study/result/metrics.h"
#include "study/service_metrics.h"

static Metrics evaluate_config(Context *ctx, const Sweep *sweep, const RunConfig *config) {
    const Machine *machine = build_machine(ctx, &config->machine);
    if (config->is_serving) {
        if (sweep->objective != OBJECTIVE_COST)
            fail_usage(ctx, "--front %s: the energy and area of serving are not modeled",
                       objective_names[sweep->objective]);
        Service service = prepare_service(ctx, sweep->workload, machine, config);
        run_service(ctx, &service, (Progress){});
        warn_if_not_steady(ctx, &service);
        Metrics metrics = compute_service_metrics(ctx, &service);
        set_service_error(&metrics, &machine->chip);
        return metrics;
    }
    Simulation simulation = simulate_workload(ctx, sweep->workload, machine, config);
    return compute_metrics(ctx, &simulation);
}

static Metrics evaluate_point(Context *ctx, void *user_data, int index) {
    const Sweep *sweep = user_data;
    SweepPoint point = sweep->configure_point(ctx, sweep, index);
    point.config.simulation.records_timeline = false;
    Metrics metrics = evaluate_config(ctx, sweep, &point.config);
    metrics.flags = point.flags;
    return metrics;
}

const char point_warnings_notice[] = "some points have warnings of their own, which --csv and --json show";

void add_point_warnings(Context *ctx, const PointResult *const *results, int count) {
    Map occurrence_counts = {0};
    StringList warnings = {0};
    int successful_count = 0;
    for (int point_index = 0; point_index < count; point_index++) {
        successful_count += !results[point_index]->error;
        for (int i = 0; !results[point_index]->error && i < results[point_index]->warnings.count; i++) {
            const char *warning = results[point_index]->warnings.items[i];
            int *occurrence_count = map_add(ctx, &occurrence_counts, warning, strlen(warning), NEW(ctx, int));
            if (!(*occurrence_count)++)
                PUSH(ctx, &warnings, warning);
        }
    }
    bool has_other_warnings = false;
    for (int i = 0; i < warnings.count; i++)
        if (*(const int *)map_get(&occurrence_counts, warnings.items[i], strlen(warnings.items[i])) ==
            successful_count)
            add_warning(ctx, "%s", warnings.items[i]);
        else
            has_other_warnings = true;
    if (has_other_warnings)
        add_warning(ctx, "%s", point_warnings_notice);
}

static bool notify_observer(Context *ctx, void *user_data, int point_index, const PointResult *result) {
    const Sweep *sweep = user_data;
    return !sweep->on_point_finished || sweep->on_point_finished(ctx, sweep->observer, point_index, result);
}

bool run_sweep(Context *ctx, Sweep *sweep) {
    PointEvaluator evaluator = {.user_data = sweep,
                                .evaluate = evaluate_point,
                                .on_finished = notify_observer,
                                .total_count = sweep->grid.point_count};
    if (!evaluate_points(ctx, sweep->workers, evaluator, sweep->results, sweep->grid.point_count))
        return false;
    add_point_warnings(ctx, sweep->results, sweep->grid.point_count);
    return true;
}
