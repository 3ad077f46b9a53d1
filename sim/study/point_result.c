// Copies and compares the results of points.
#include "study/point_result.h"

#include <math.h>
#include <string.h>

static const char *copy_optional_string(Context *ctx, const char *text) {
    return text ? copy_string(ctx, text, strlen(text)) : nullptr;
}

PointResult *copy_point_result(Context *ctx, const PointResult *result) {
    PointResult *copy = NEW(ctx, PointResult);
    copy->metrics = result->metrics;
    copy->metrics.sharding = copy_optional_string(ctx, result->metrics.sharding);
    copy->metrics.flags = copy_optional_string(ctx, result->metrics.flags);
    copy->error = copy_optional_string(ctx, result->error);
    for (int i = 0; i < result->warnings.count; i++)
        PUSH(ctx, &copy->warnings, copy_optional_string(ctx, result->warnings.items[i]));
    return copy;
}

bool is_rankable(const Metrics *metrics) {
    return metrics->fits && !metrics->exceeds_vmem && !metrics->is_lower_bound &&
           !metrics->service.is_overloaded;
}

bool is_statistical_tie(const Metrics *other, const Metrics *best) {
    if (other == best || !is_rankable(other) || !is_rankable(best))
        return false;
    return fabs(log(other->pareto_time_s / best->pareto_time_s)) <=
           estimate_ratio_error(&other->error, &best->error);
}

void set_service_error(Metrics *metrics, const Chip *chip) {
    metrics->error =
        make_prediction_error(chip->generation, metrics->step_time_low_s, metrics->step_time_high_s, nullptr);
}
