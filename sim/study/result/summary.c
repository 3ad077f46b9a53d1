// The summary metrics of one simulation.
#include "study/result/summary.h"
#include "kernel/report.h"

static double divide_or_zero(double numerator, double denominator) {
    return denominator > 0 ? numerator / denominator : 0;
}

SummaryMetrics compute_summary_metrics(const SimulationResult *result) {
    const Chip *chip = &result->machine->chip;
    const Timing *timing = &result->timing;
    double chip_count = (double)result->placement->count / chip->devices,
           chip_seconds = chip_count * timing->step_time_s;
    double rate = divide_or_zero(timing->flops * chip->devices, timing->step_time_s);
    return (SummaryMetrics){
        .chip_count = chip_count,
        .flops_utilization = rate / compute_chip_peak_flops(chip),
        .flops_per_s_per_chip = rate,
        .cost_per_step_usd = chip_seconds * chip->price_per_hour / SECONDS_PER_HOUR,
        .energy_per_step_j = result->energy_and_area.total_j * result->placement->count,
        .fits = result->memory.peak_bytes <= get_device_hbm_size(chip),
        .is_lower_bound = result->lower_bound_causes.count > 0,
    };
}

void add_generation_warning(Context *ctx, const Chip *chip) {
    if (chip->provisional)
        add_warning(ctx,
                    "%s is provisional: its parameters are from announcements, with estimates for the rest, "
                    "which `tpusim show` marks",
                    chip->generation);
    else if (!chip->validated)
        add_warning(ctx, "%s is not validated against real ops, so take its times as estimates",
                    chip->generation);
}

bool can_compile_kernels(const SimulationResult *result) {
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const KernelReport *kernel = result->executable->tasks.items[i].cost.kernel;
        if (kernel && !is_within_vmem_limit(kernel->vmem_bytes, kernel->vmem_limit_bytes))
            return false;
    }
    return true;
}
