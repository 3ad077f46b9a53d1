// Goodput, against published rates, Young's formula and a Monte Carlo simulation.
#include <math.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "study/failures.h"
#include "support/testing.h"

static const json_t *run_training(Context *ctx, const char *flags) {
    return get_json(
        run_command_json(ctx, format_string(ctx, "run llama3-8b --layers 1 --tokens 15T %s", flags), nullptr),
        "workload");
}

static Goodput compute_slice_goodput(Context *ctx, const char *slice, const char *flag, const char *value) {
    const Machine *machine = build_named_machine(ctx, slice);
    Request request = {0};
    add_request_option(ctx, &request, flag, value);
    FailureConfig config = parse_failure_config(ctx, &request);
    return compute_goodput(ctx, machine, machine->slice.chip_count, 1e6, &config);
}

TEST(host_failures_give_v4_pod_mtbf_of_29_hours) {
    assert_near(compute_slice_goodput(ctx, "v4:16x16x16", "cable-failures", "0").mtbf_s, 86400 / 0.8192,
                1e-9);
    assert_near(compute_slice_goodput(ctx, "v4:16x16x16", "restart-time", "1s").mtbf_s,
                86400 / (0.8192 + 3 * 4096 * 5e-5), 1e-9);
}

TEST(optimal_interval_matches_youngs_formula) {
    const json_t *workload =
        run_training(ctx, "--on v5e-4 --mtbf 29.3h --checkpoint-time 60s --restart-time 10min");
    assert_near(get_number(workload, "checkpoint_every_s"), 59 * 60, 0.015);
    assert_near(1 - get_number(workload, "goodput"), 0.039, 0.01);
    assert_near(get_number(workload, "elapsed_time_s") * get_number(workload, "goodput"),
                get_number(workload, "total_time_s"), 1e-9);
}

TEST(goodput_matches_monte_carlo_simulation) {
    const double mtbf_s = 3000, checkpoint_s = 200, restart_s = 500, interval_s = 1500;
    uint64_t state = 1;
    double elapsed_s = 0, useful_s = 0;
    for (int failure = 0; failure < 200000; failure++) {
        double up_s = -mtbf_s * log(1 - draw_random_fraction(&state));
        elapsed_s += up_s;
        useful_s += interval_s * floor(fmax(up_s - restart_s, 0) / (interval_s + checkpoint_s));
    }
    const char *flags = "--on v5e-4 --mtbf 3000s --checkpoint-time 200s --restart-time 500s";
    assert_near(
        get_number(run_training(ctx, format_string(ctx, "%s --checkpoint-every 1500s", flags)), "goodput"),
        useful_s / elapsed_s, 0.005);
    assert_true(get_number(run_training(ctx, flags), "goodput") > useful_s / elapsed_s);
}

// Binomial sums over the 64 cubes of a v4 pod, as in Figure 4 of Jouppi et al., ISCA 2023.
TEST(pod_utilization_matches_binomial_sums) {
    static const char *const slices[] = {"v4:4x4x4", "v4:8x8x16", "v4:8x16x16", "v4:12x16x16"};
    static const struct {
        const char *availability;
        double utilizations[4], availability_without_spares;
    } rows[] = {{"99%", {0.851, 0.747, 0.500, 0.742}, 0.076},
                {"99.5%", {0.923, 0.751, 0.503, 0.750}, 0.277},
                {"99.9%", {0.984, 0.840, 0.679, 0.750}, 0.774}};
    for (int row = 0; row < COUNT_OF(rows); row++) {
        for (int i = 0; i < COUNT_OF(slices); i++)
            assert_near(compute_slice_goodput(ctx, slices[i], "host-availability", rows[row].availability)
                            .pod_utilization,
                        rows[row].utilizations[i], 0.002);
        const char *flags =
            format_string(ctx, "--on v4:8x8x16 --host-availability %s", rows[row].availability);
        double without_spares =
            get_number(run_training(ctx, format_string(ctx, "%s --spare-cubes 0", flags)), "goodput");
        assert_near(without_spares / get_number(run_training(ctx, flags), "goodput"),
                    rows[row].availability_without_spares, 0.005);
    }
}

TEST(inapplicable_flags_are_rejected) {
    assert_contains(run_command_error(ctx, "run llama3-8b --on v5e-4 --mtbf 1h", nullptr),
                    "for training with --tokens");
    assert_contains(run_command_error(ctx, "run llama3-8b --on v5e-4 --tokens 1T --spare-cubes 1", nullptr),
                    "not made of cubes");
    assert_contains(run_command_error(ctx, "run llama3-8b --on v5e-4 --tokens 1T --mtbf 5s", nullptr),
                    "never end");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_failures_give_v4_pod_mtbf_of_29_hours),
        cmocka_unit_test(optimal_interval_matches_youngs_formula),
        cmocka_unit_test(goodput_matches_monte_carlo_simulation),
        cmocka_unit_test(pod_utilization_matches_binomial_sums),
        cmocka_unit_test(inapplicable_flags_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
