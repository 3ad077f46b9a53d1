// Marks the points that are on the Pareto front, and those statistically tied with the fastest.
#include "study/sweep/ranking.h"

#include <stdlib.h>

#include "base/arithmetic.h"

const char *const objective_names[] = {"cost", "energy", "area", nullptr};

typedef struct {
    double time, cost;
    int index;
} ParetoPoint;

static int compare_by_time_then_cost(const void *left, const void *right) {
    const ParetoPoint *a = left, *b = right;
    if (a->time != b->time)
        return compare_numbers(a->time, b->time);
    return compare_numbers(a->cost, b->cost);
}

// Returns, for each point, whether it is rankable and not dominated by another rankable point.
static const bool *find_pareto_front(Context *ctx, const PointResult *const *results, int count,
                                     ParetoObjective objective) {
    bool *is_on_front = NEW_ARRAY(ctx, bool, count);
    LIST(ParetoPoint) points = {0};
    for (int point = 0; point < count; point++) {
        const Metrics *metrics = &results[point]->metrics;
        const double costs[] = {metrics->pareto_cost_usd, metrics->pareto_energy_j, metrics->pareto_area_mm2};
        if (is_rankable(metrics))
            PUSH(ctx, &points, (ParetoPoint){metrics->pareto_time_s, costs[objective], point});
    }
    if (!points.count)
        return is_on_front;
    SORT(&points, compare_by_time_then_cost);
    const ParetoPoint *cheapest = points.items;
    for (int i = 0; i < points.count; i++) {
        const ParetoPoint *point = &points.items[i];
        cheapest = point->cost < cheapest->cost ? point : cheapest;
        is_on_front[point->index] = !compare_by_time_then_cost(point, cheapest);
    }
    return is_on_front;
}

static const Metrics *find_fastest_rankable(const PointResult *const *results, int count) {
    const Metrics *fastest = nullptr;
    for (int point = 0; point < count; point++) {
        const Metrics *metrics = &results[point]->metrics;
        if (is_rankable(metrics) && (!fastest || metrics->pareto_time_s < fastest->pareto_time_s))
            fastest = metrics;
    }
    return fastest;
}

const PointRank *rank_points(Context *ctx, const PointResult *const *results, int count,
                             ParetoObjective objective) {
    const bool *is_on_front = find_pareto_front(ctx, results, count, objective);
    const Metrics *fastest = find_fastest_rankable(results, count);
    PointRank *ranks = NEW_ARRAY(ctx, PointRank, count);
    for (int point = 0; point < count; point++)
        ranks[point] =
            (PointRank){is_on_front[point], fastest && is_statistical_tie(&results[point]->metrics, fastest)};
    return ranks;
}
