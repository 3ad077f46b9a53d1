// Serializes a point's metrics as a row, and deserializes them from a journal, using the same column tables.
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "report/json/writers.h"

// Maps a JSON key to the offset of a double in a struct.
typedef struct {
    const char *key;
    size_t offset;
    bool is_count;
} RowColumn;

#define NUMBER(Type, key, field) {key, offsetof(Type, field), false}

static const RowColumn cost_columns[] = {
    NUMBER(Metrics, "step_time_s", step_time_s),
    NUMBER(Metrics, "cost_per_step_usd", cost_per_step_usd),
    NUMBER(Metrics, "energy_per_step_j", energy_per_step_j),
    {0},
};

static const RowColumn peak_columns[] = {{"hbm_peak_bytes", offsetof(Metrics, hbm_peak_bytes), true}, {0}};

static const RowColumn utilization_columns[] = {
    NUMBER(Metrics, "chips", chip_count),
    NUMBER(Metrics, "flops_utilization", flops_utilization),
    NUMBER(Metrics, "compute_s", breakdown.compute_s),
    NUMBER(Metrics, "memory_s", breakdown.memory_s),
    NUMBER(Metrics, "communication_s", breakdown.communication_s),
    NUMBER(Metrics, "overhead_s", breakdown.overhead_s),
    {0},
};

static const RowColumn range_columns[] = {
    NUMBER(Metrics, "step_time_low_s", step_time_low_s),
    NUMBER(Metrics, "step_time_high_s", step_time_high_s),
    {0},
};

static const RowColumn batch_columns[] = {{"batch", offsetof(Metrics, batch_size), true}, {0}};

static const RowColumn pareto_columns[] = {
    NUMBER(Metrics, "pareto_time_s", pareto_time_s),
    NUMBER(Metrics, "pareto_cost_usd", pareto_cost_usd),
    {0},
};

static const RowColumn token_columns[] = {
    NUMBER(ThroughputMetrics, "tokens_per_s", per_s),
    NUMBER(ThroughputMetrics, "tokens_per_s_per_chip", per_s_per_chip),
    NUMBER(ThroughputMetrics, "mfu", mfu),
    NUMBER(ThroughputMetrics, "cost_per_million_tokens_usd", cost_per_million_usd),
    {0},
};

static const RowColumn sample_columns[] = {
    NUMBER(ThroughputMetrics, "samples_per_s", per_s),
    NUMBER(ThroughputMetrics, "samples_per_s_per_chip", per_s_per_chip),
    NUMBER(ThroughputMetrics, "mfu", mfu),
    NUMBER(ThroughputMetrics, "cost_per_million_samples_usd", cost_per_million_usd),
    {0},
};

static const RowColumn total_columns[] = {
    NUMBER(ThroughputMetrics, "total_tokens", total_tokens),
    NUMBER(ThroughputMetrics, "total_time_s", total_time_s),
    NUMBER(ThroughputMetrics, "total_cost_usd", total_cost_usd),
    NUMBER(ThroughputMetrics, "total_energy_j", total_energy_j),
    {0},
};

static const RowColumn energy_and_area_columns[] = {
    NUMBER(Metrics, "watts_per_chip", watts_per_chip),   NUMBER(Metrics, "flops_per_j", flops_per_j),
    NUMBER(Metrics, "relative_area", relative_area),     NUMBER(Metrics, "pareto_energy_j", pareto_energy_j),
    NUMBER(Metrics, "pareto_area_mm2", pareto_area_mm2), {0},
};

static const RowColumn failure_columns[] = {
    NUMBER(Metrics, "goodput", goodput),
    NUMBER(Metrics, "elapsed_time_s", elapsed_time_s),
    {0},
};

static const RowColumn service_columns[] = {
    NUMBER(Metrics, "chips", chip_count),
    {"replicas", offsetof(Metrics, service.replica_count), true},
    NUMBER(Metrics, "price_per_hour_usd", service.price_per_hour_usd),
    NUMBER(Metrics, "requests_per_s", service.requests_per_s),
    NUMBER(Metrics, "output_tokens_per_s", service.output_tokens_per_s),
    NUMBER(Metrics, "cost_per_million_tokens_usd", service.cost_per_million_usd),
    NUMBER(Metrics, "ttft_median_s", service.ttft_median_s),
    NUMBER(Metrics, "ttft_p99_s", service.ttft_p99_s),
    NUMBER(Metrics, "tpot_median_s", service.tpot_median_s),
    NUMBER(Metrics, "tpot_p99_s", service.tpot_p99_s),
    NUMBER(Metrics, "e2el_median_s", step_time_s),
    NUMBER(Metrics, "e2el_low_s", step_time_low_s),
    NUMBER(Metrics, "e2el_high_s", step_time_high_s),
    NUMBER(Metrics, "attainment", service.attainment),
    {0},
};

static const char fits_key[] = "fits", sharding_key[] = "sharding_description", warnings_key[] = "warnings";

static void put_columns(Context *ctx, json_t *row, const void *values, const RowColumn *columns) {
    for (; columns->key; columns++) {
        double value;
        memcpy(&value, (const char *)values + columns->offset, sizeof value);
        if (columns->is_count)
            put_count(ctx, row, columns->key, value);
        else
            put_number(ctx, row, columns->key, value);
    }
}

// Returns false if `row` lacks one of `columns`. A null, which encodes a non-finite number, is read as NaN.
static bool read_columns(const json_t *row, void *values, const RowColumn *columns) {
    for (; columns->key; columns++) {
        const json_t *number = json_object_get(row, columns->key);
        if (!number)
            return false;
        double value = json_is_number(number) ? json_number_value(number) : NAN;
        memcpy((char *)values + columns->offset, &value, sizeof value);
    }
    return true;
}

void put_rates(Context *ctx, json_t *object, const ThroughputMetrics *rates) {
    put_columns(ctx, object, rates, rates->counts_tokens ? token_columns : sample_columns);
    if (rates->total_tokens > 0)
        put_columns(ctx, object, rates, total_columns);
}

static void put_metrics(Context *ctx, json_t *row, const Metrics *metrics) {
    if (metrics->is_simulated)
        put_columns(ctx, row, metrics, cost_columns);
    put_columns(ctx, row, metrics, peak_columns);
    put_bool(ctx, row, fits_key, metrics->fits);
    if (metrics->is_simulated)
        put_columns(ctx, row, metrics, utilization_columns);
    if (metrics->sharding)
        put_string(ctx, row, sharding_key, metrics->sharding);
    if (metrics->is_simulated && metrics->sharding) {
        put_columns(ctx, row, metrics, batch_columns);
        put_rates(ctx, row, &metrics->throughput);
    }
}

static void put_service_metrics(Context *ctx, json_t *row, const Metrics *metrics) {
    put_columns(ctx, row, metrics, service_columns);
    put_bool(ctx, row, fits_key, metrics->fits);
    put_string(ctx, row, sharding_key, metrics->sharding);
}

// Writes the keys that are needed to re-rank and reproduce the row.
static void put_ranking_inputs(Context *ctx, json_t *row, const Metrics *metrics) {
    put_string(ctx, row, "generation", metrics->error.generation);
    if (!metrics->is_serving)
        put_work_errors(ctx, row, metrics->error.by_kind);
    put_string(ctx, row, "flags", metrics->flags);
}

void put_point_result(Context *ctx, json_t *row, const PointResult *result, bool with_pareto) {
    if (result->error)
        put_string(ctx, row, "error", result->error);
    else if (result->metrics.is_serving)
        put_service_metrics(ctx, row, &result->metrics);
    else
        put_metrics(ctx, row, &result->metrics);
    if (with_pareto && result->metrics.is_simulated)
        put_columns(ctx, row, &result->metrics, pareto_columns);
    if (result->metrics.step_time_high_s > 0 && !result->metrics.is_serving)
        put_columns(ctx, row, &result->metrics, range_columns);
    if (result->metrics.relative_area > 0)
        put_columns(ctx, row, &result->metrics, energy_and_area_columns);
    if (result->metrics.goodput > 0)
        put_columns(ctx, row, &result->metrics, failure_columns);
    if (result->metrics.is_simulated && !result->metrics.is_serving) {
        put_bool(ctx, row, "compiles", !result->metrics.exceeds_vmem);
        put_bool(ctx, row, "step_time_is_lower_bound", result->metrics.is_lower_bound);
    }
    if (with_pareto && result->metrics.is_simulated)
        put_ranking_inputs(ctx, row, &result->metrics);
    json_t *warnings = put_array(ctx, row, warnings_key);
    put_strings(ctx, warnings, result->warnings);
    if (!result->error && result->metrics.is_serving) // a capacity plan's failed rows have this key too
        put_string(ctx, row, "error", nullptr);
    if (result->metrics.is_serving)
        put_bool(ctx, row, "overloaded", result->metrics.service.is_overloaded);
}

static bool read_rates(const json_t *row, ThroughputMetrics *rates) {
    read_columns(row, rates, total_columns);
    rates->counts_tokens = read_columns(row, rates, token_columns);
    return rates->counts_tokens || read_columns(row, rates, sample_columns);
}

PointResult *read_point_result(Context *ctx, const json_t *row) {
    PointResult *result = NEW(ctx, PointResult);
    Metrics *metrics = &result->metrics;
    *metrics = (Metrics){.is_simulated = true,
                         .fits = get_bool(row, fits_key),
                         .exceeds_vmem = json_is_false(json_object_get(row, "compiles")),
                         .is_lower_bound = get_bool(row, "step_time_is_lower_bound"),
                         .flags = json_string_value(json_object_get(row, "flags")),
                         .sharding = json_string_value(json_object_get(row, sharding_key))};
    result->warnings = get_strings(ctx, row, warnings_key);
    metrics->is_serving = read_columns(row, metrics, service_columns);
    metrics->service.is_overloaded = get_bool(row, "overloaded");
    read_columns(row, metrics, range_columns);
    metrics->error = make_prediction_error(get_string(row, "generation"), metrics->step_time_low_s,
                                           metrics->step_time_high_s, nullptr);
    read_work_errors(row, metrics->error.by_kind);
    if (metrics->is_serving)
        return metrics->sharding && read_columns(row, metrics, pareto_columns) ? result : nullptr;
    read_columns(row, metrics, failure_columns);
    read_columns(row, metrics, energy_and_area_columns);
    bool is_complete = read_columns(row, metrics, cost_columns) && read_columns(row, metrics, peak_columns) &&
                       read_columns(row, metrics, utilization_columns) &&
                       read_columns(row, metrics, pareto_columns);
    if (metrics->sharding)
        is_complete =
            is_complete && read_columns(row, metrics, batch_columns) && read_rates(row, &metrics->throughput);
    return is_complete ? result : nullptr;
}
