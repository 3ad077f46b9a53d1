// Goodput in closed form. Failures are a Poisson process, and each costs a restart and the work since the
// last checkpoint. Start at compute_goodput().
#include "study/failures.h"

#include <math.h>

#include "base/units.h"

typedef struct {
    double mtbf_s, checkpoint_s, restart_s;
} FailureModel;

// A chip has two bidirectional links per axis, each shared with a neighbor.
static double compute_mtbf_s(const Machine *machine, double chip_count, const FailureConfig *config) {
    double host_count = ceil(chip_count * machine->slice.host_count / machine->slice.chip_count);
    double edge_count = chip_count > 1 ? chip_count * machine->slice.axis_count : 0;
    double host_failures = host_count * config->host_failures_per_day;
    double link_failures = edge_count * config->link_failures_per_day;
    return SECONDS_PER_DAY / (host_failures + link_failures);
}

// Daly's formula (2006): the expected time to complete and checkpoint `work_s`, when restarts can also fail.
static double compute_expected_interval_s(const FailureModel *model, double work_s) {
    double mtbf_s = model->mtbf_s;
    return mtbf_s * exp(model->restart_s / mtbf_s) * expm1((work_s + model->checkpoint_s) / mtbf_s);
}

// With C the checkpoint time, M the MTBF and x = interval / M, the expected time per second of work is
// minimal where x = 1 - exp(-x - C/M), solved by bisection. For small C this approaches Young's sqrt(2CM).
static double find_optimal_interval_s(const FailureModel *model) {
    constexpr int BISECTION_COUNT = 60;
    double low = 0, high = 1;
    for (int i = 0; i < BISECTION_COUNT; i++) {
        double x = (low + high) / 2;
        double right_side = -expm1(-x - model->checkpoint_s / model->mtbf_s);
        if (x < right_side)
            low = x;
        else
            high = x;
    }
    return high * model->mtbf_s;
}

// Returns the probability that exactly `healthy_count` of `cube_count` cubes are healthy.
static double compute_binomial_pmf(int cube_count, int healthy_count, double probability) {
    if (probability == 1)
        return healthy_count == cube_count ? 1 : 0;
    double logarithm = healthy_count * log(probability) + (cube_count - healthy_count) * log1p(-probability);
    for (int i = 1; i <= cube_count - healthy_count; i++)
        logarithm += log((double)(healthy_count + i) / i);
    return exp(logarithm);
}

typedef struct {
    int per_slice, per_pod; // 0 where a slice is not made of whole cubes
    double availability;    // probability that all hosts of a cube are healthy
} CubeCounts;

static CubeCounts count_cubes(const Machine *machine, const FailureConfig *config) {
    const Slice *slice = &machine->slice;
    int side = machine->chip.cube_side;
    int cube_chips = side * side * side;
    if (!side || slice->chip_count % cube_chips)
        return (CubeCounts){0};
    double cube_hosts = (double)slice->host_count / slice->chip_count * cube_chips;
    return (CubeCounts){.per_slice = slice->chip_count / cube_chips,
                        .per_pod = machine->chip.pod_chips / cube_chips,
                        .availability = pow(config->host_availability, cube_hosts)};
}

// Optical circuit switches can connect any healthy cubes into a slice.
static double compute_pod_utilization(const CubeCounts *cubes) {
    if (!cubes->per_slice)
        return 0;
    double utilization = 0;
    for (int healthy_count = cubes->per_slice; healthy_count <= cubes->per_pod; healthy_count++) {
        double probability = compute_binomial_pmf(cubes->per_pod, healthy_count, cubes->availability);
        int usable_count = healthy_count - healthy_count % cubes->per_slice;
        utilization += probability * usable_count / cubes->per_pod;
    }
    return utilization;
}

// The job waits for a repair whenever a slice has more failed cubes than spare cubes.
static double compute_job_availability(Context *ctx, const Machine *machine, const CubeCounts *cubes,
                                       const FailureConfig *config) {
    if (!config->spare_cubes.is_set)
        return 1;
    if (!cubes->per_slice)
        fail_usage(ctx, "--spare-cubes: %s is not made of cubes that optical switches join",
                   machine->slice.name);
    int total_count = cubes->per_slice + (int)config->spare_cubes.value;
    double slice_availability = 0;
    for (int healthy_count = cubes->per_slice; healthy_count <= total_count; healthy_count++)
        slice_availability += compute_binomial_pmf(total_count, healthy_count, cubes->availability);
    return pow(fmin(slice_availability, 1), machine->slice_count);
}

Goodput compute_goodput(Context *ctx, const Machine *machine, double chip_count, double work_s,
                        const FailureConfig *config) {
    FailureModel model = {.mtbf_s = config->mtbf_s > 0 ? config->mtbf_s
                                                       : compute_mtbf_s(machine, chip_count, config),
                          .checkpoint_s = config->checkpoint_s,
                          .restart_s = config->restart_s};
    double interval_s =
        config->checkpoint_interval_s > 0 ? config->checkpoint_interval_s : find_optimal_interval_s(&model);
    CubeCounts cubes = count_cubes(machine, config);
    double availability = compute_job_availability(ctx, machine, &cubes, config);
    double goodput = availability * interval_s / compute_expected_interval_s(&model, interval_s);
    if (!(goodput > 1e-6))
        fail(ctx,
             "the run would never end: with an MTBF of %s, it almost never completes a checkpoint interval%s",
             format_seconds(ctx, model.mtbf_s), availability < 0.01 ? ", or has enough healthy cubes" : "");

    // A failure costs a restart plus lost work that is uniform over the interval, with variance length^2 /
    // 12. The total is compound Poisson, so its variance is the expected failure count times the mean square
    // cost.
    double failure_count = work_s / goodput * availability / model.mtbf_s;
    double max_lost_s = fmin(interval_s, work_s);
    double mean_cost_s = model.restart_s + max_lost_s / 2;
    double mean_square = pow(mean_cost_s, 2) + max_lost_s * max_lost_s / 12;
    return (Goodput){.mtbf_s = model.mtbf_s,
                     .checkpoint_interval_s = interval_s,
                     .goodput = goodput,
                     .elapsed_s = work_s / goodput,
                     .elapsed_deviation_s = sqrt(failure_count * mean_square) / availability,
                     .pod_utilization = compute_pod_utilization(&cubes)};
}
