// The report of a search for the fastest sharding, with the reason for each rank.

#include "report/caveats.h"
#include "report/json/writers.h"

// Describes the component of step time in which `candidate` exceeds `best` by the most.
static const char *describe_slowdown(Context *ctx, const ShardingRow *candidate, const Metrics *best) {
    const Metrics *metrics = &candidate->result->metrics;
    if (metrics->step_time_s < 1.0005 * best->step_time_s)
        return metrics == best ? "the fastest" : "as fast as the best";
    const struct {
        double growth_s;
        const char *activity;
    } parts[] = {
        {metrics->breakdown.compute_s - best->breakdown.compute_s, "computing"},
        {metrics->breakdown.memory_s - best->breakdown.memory_s, "waiting for memory"},
        {metrics->breakdown.communication_s - best->breakdown.communication_s, "waiting for communication"},
        {metrics->breakdown.overhead_s - best->breakdown.overhead_s, "in fixed overheads"},
    };
    int largest_index = 0;
    for (int i = 1; i < COUNT_OF(parts); i++)
        largest_index = parts[i].growth_s > parts[largest_index].growth_s ? i : largest_index;
    const char *reason =
        format_string(ctx, "%s longer %s", format_seconds(ctx, parts[largest_index].growth_s),
                      parts[largest_index].activity);
    double extra_flops_fraction = metrics->flops / best->flops - 1;
    bool is_computing = largest_index == 0;
    if (!is_computing)
        return reason;
    if (extra_flops_fraction < 0.01)
        return format_string(ctx, "%s: the same work in less efficient shapes", reason);
    const char *cause = candidate->step.degrees[DEGREE_PIPELINE] > 1 ? "pipeline bubbles or recomputation"
                                                                     : "recomputed or repeated work";
    return format_string(ctx, "%s: %s more FLOPs, in %s", reason, format_percent(ctx, extra_flops_fraction),
                         cause);
}

static const char *describe_hbm_overflow(Context *ctx, const Metrics *metrics, const Chip *chip) {
    return format_string(ctx, "does not fit: needs %s%s of a device's %s of HBM",
                         metrics->is_simulated ? "" : "over ", format_bytes(ctx, metrics->hbm_peak_bytes),
                         format_bytes(ctx, get_device_hbm_size(chip)));
}

static const char *explain_rank(Context *ctx, const ShardingSearchResult *plan,
                                const ShardingRow *candidate) {
    const Metrics *metrics = &candidate->result->metrics;
    if (is_rankable(metrics))
        return describe_slowdown(ctx, candidate, &plan->rows.items[0].result->metrics);
    return metrics->fits ? describe_caveats(ctx, true, !metrics->exceeds_vmem, metrics->is_lower_bound)
                         : describe_hbm_overflow(ctx, metrics, &plan->machine->chip);
}

void put_sharding_plan(Context *ctx, json_t *report, const ShardingSearchResult *plan) {
    put_string(ctx, report, "name", plan->name);
    put_string(ctx, report, "phase", phase_names[plan->model->phase]);
    put_count(ctx, report, "batch", (double)plan->model->batch);
    put_count(ctx, report, "seq", (double)plan->model->transformer.seq_len);
    put_count(ctx, report, "chips", (double)plan->machine->slice.chip_count * plan->machine->slice_count);
    json_t *rows = put_array(ctx, report, "rows");
    for (int i = 0; i < plan->rows.count; i++) {
        const ShardingRow *candidate = &plan->rows.items[i];
        const Metrics *metrics = &candidate->result->metrics;
        json_t *row = put_object(ctx, rows, nullptr);
        put_string(ctx, row, "flags", candidate->flags);
        put_point_result(ctx, row, candidate->result, false);
        if (metrics->is_simulated)
            put_number(ctx, row, "flops", metrics->flops);
        put_bool(ctx, row, "too_close_to_call",
                 is_statistical_tie(metrics, &plan->rows.items[0].result->metrics));
        put_string(ctx, row, "reason", explain_rank(ctx, plan, candidate));
    }
}
