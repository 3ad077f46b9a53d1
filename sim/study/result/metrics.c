// Computes the metrics that studies compare from one simulation: throughput, cost and goodput.
#include "study/result/metrics.h"

#include <math.h>

#include "study/failures.h"
#include "study/result/range.h"
#include "study/result/summary.h"

static double get_items_per_step(const Simulation *simulation) {
    return simulation->model ? count_items_per_step(simulation->model) : 1;
}

double compute_throughput(const Simulation *simulation) {
    return get_items_per_step(simulation) / simulation->result->timing.step_time_s;
}

static ThroughputMetrics compute_throughput_metrics(const Simulation *simulation) {
    SummaryMetrics summary = compute_summary_metrics(simulation->result);
    double step_s = simulation->result->timing.step_time_s, rate = compute_throughput(simulation);
    double token_count = simulation->config->total_tokens,
           step_count = token_count / get_items_per_step(simulation);
    return (ThroughputMetrics){
        .counts_tokens = is_text_model(simulation->model->family),
        .per_s = rate,
        .per_s_per_chip = rate / summary.chip_count,
        .mfu = simulation->generated.model_flops / step_s / summary.chip_count /
               compute_chip_peak_flops(&simulation->result->machine->chip),
        .cost_per_million_usd = summary.cost_per_step_usd / get_items_per_step(simulation) * 1e6,
        .total_tokens = token_count,
        .total_time_s = step_count * step_s,
        .total_cost_usd = step_count * summary.cost_per_step_usd,
        .total_energy_j = step_count * summary.energy_per_step_j,
    };
}

// The error of the step time and the variation of the failures are independent, so they add in quadrature.
static void estimate_elapsed_time(Context *ctx, WorkloadMetrics *metrics, const SimulationResult *result,
                                  const FailureConfig *failures) {
    constexpr double Z_SCORE = 1.645; // of a 90% interval
    double work_s = metrics->throughput.total_time_s;
    Goodput estimate = metrics->goodput =
        compute_goodput(ctx, result->machine, compute_summary_metrics(result).chip_count, work_s, failures);
    double margin_s = Z_SCORE * estimate.elapsed_deviation_s, slowdown = estimate.elapsed_s / work_s;
    double earliest_s =
        estimate.elapsed_s - hypot(estimate.elapsed_s - slowdown * metrics->total_time_low_s, margin_s);
    metrics->elapsed_time_low_s = fmax(earliest_s, metrics->total_time_low_s);
    metrics->elapsed_time_high_s =
        estimate.elapsed_s + hypot(slowdown * metrics->total_time_high_s - estimate.elapsed_s, margin_s);
}

WorkloadMetrics compute_workload_metrics(Context *ctx, const Simulation *simulation) {
    WorkloadMetrics metrics = {.throughput = simulation->model ? compute_throughput_metrics(simulation)
                                                               : (ThroughputMetrics){}};
    if (metrics.throughput.total_tokens == 0)
        return metrics;
    Range range = compute_step_time_range(simulation->result);
    double step_count = metrics.throughput.total_time_s / simulation->result->timing.step_time_s;
    metrics.total_time_low_s = step_count * range.low_s;
    metrics.total_time_high_s = step_count * range.high_s;
    if (simulation->model->phase == PHASE_TRAIN)
        estimate_elapsed_time(ctx, &metrics, simulation->result, &simulation->config->failures);
    return metrics;
}

Metrics compute_metrics(Context *ctx, const Simulation *simulation) {
    const Timing *timing = &simulation->result->timing;
    SummaryMetrics summary = compute_summary_metrics(simulation->result);
    // Training is ranked by time per token, independent of batch size; inference by step latency.
    bool is_training = simulation->model && simulation->model->phase == PHASE_TRAIN;
    Range range = compute_step_time_range(simulation->result);
    add_generation_warning(ctx, &simulation->result->machine->chip);
    Metrics metrics = {
        .is_simulated = true,
        .fits = summary.fits,
        .exceeds_vmem = !can_compile_kernels(simulation->result),
        .is_lower_bound = summary.is_lower_bound,
        .error = make_prediction_error(simulation->result->machine->chip.generation, range.low_s,
                                       range.high_s, range.errors),
        .step_time_s = timing->step_time_s,
        .step_time_low_s = range.low_s,
        .step_time_high_s = range.high_s,
        .cost_per_step_usd = summary.cost_per_step_usd,
        .energy_per_step_j = summary.energy_per_step_j,
        .hbm_peak_bytes = simulation->result->memory.peak_bytes,
        .chip_count = summary.chip_count,
        .flops_utilization = summary.flops_utilization,
        .flops = timing->flops,
        .breakdown = timing->reported_record->breakdown,
        .pareto_time_s = timing->step_time_s / (is_training ? get_items_per_step(simulation) : 1),
        .pareto_cost_usd = summary.cost_per_step_usd / get_items_per_step(simulation),
        .pareto_energy_j = summary.energy_per_step_j / get_items_per_step(simulation),
        .pareto_area_mm2 = summary.chip_count * simulation->result->energy_and_area.area_mm2,
        .watts_per_chip = summary.energy_per_step_j / timing->step_time_s / summary.chip_count,
        .flops_per_j = timing->flops / simulation->result->energy_and_area.total_j,
        .relative_area = simulation->result->energy_and_area.relative_area,
    };
    if (simulation->model) {
        metrics.sharding = describe_sharding(ctx, simulation->model);
        metrics.batch_size = (double)simulation->model->batch;
        WorkloadMetrics workload_metrics = compute_workload_metrics(ctx, simulation);
        metrics.throughput = workload_metrics.throughput;
        metrics.goodput = workload_metrics.goodput.goodput;
        metrics.elapsed_time_s = workload_metrics.goodput.elapsed_s;
    }
    return metrics;
}
