// Property tests on random programs with overlapping collectives, branches and faults.
#include "support/testing.h"

#include <math.h>

#include "support/programs.h"

static const char *const machines[] = {
    "--on v5e-16",
    "--on v4:2x2x4 --slow-chip 1,0,2=1.3",
    "--on v6e-16 --dead-link 1,1:x",
    "--on v3-32 --jitter 0.05 --seed 7",
    "--on v5p-8 --slices 4",
    "--on tpu7x:2x2x2",
    "--on v5e-16 --slow-link 2,1:y=3",
};

constexpr int PROGRAM_COUNT = 210;

static const char *select_machine(int seed) {
    return machines[seed % COUNT_OF(machines)];
}

static double simulate_random_program(Context *ctx, int seed, const char *machine, const char *extra_flags) {
    return simulate_step_time(ctx, generate_random_program(ctx, seed).text,
                              format_string(ctx, "%s %s --top 1", machine, extra_flags));
}

TEST(folded_is_within_one_percent_of_exact) {
    for (int seed = 0; seed < PROGRAM_COUNT; seed++)
        assert_near(simulate_random_program(ctx, seed, select_machine(seed), ""),
                    simulate_random_program(ctx, seed, select_machine(seed), "--exact"), 0.01);
}

// A flow uses all its links at the rate of the slowest, while packets advance independently on each link.
// With shared links and detours that occasionally changes which transfers contend; see docs/engine.md.
TEST(flow_model_approximates_packet_model) {
    int outlier_count = 0;
    for (int seed = 0; seed < 14; seed++) {
        double flows_s = simulate_random_program(ctx, seed, select_machine(seed), "--trip-count loop=2");
        double packets_s =
            simulate_random_program(ctx, seed, select_machine(seed), "--trip-count loop=2 --network packet");
        assert_near(flows_s, packets_s, 0.1);
        outlier_count += fabs(flows_s - packets_s) > 0.05 * packets_s;
    }
    assert_true(outlier_count <= 1);
}

TEST(no_resource_is_busy_for_longer_than_the_step) {
    static const char *const resources[] = {"flops", "hbm", "mxu", "vpu", "ici", "dcn"};
    double busiest_link = 0;
    for (int seed = 0; seed < PROGRAM_COUNT; seed++) {
        json_t *report = run_program(ctx, generate_random_program(ctx, seed).text, select_machine(seed));
        for (int i = 0; i < COUNT_OF(resources); i++)
            if (get_number(get_json(report, "utilization"), resources[i]) > 1)
                fail_test("seed %d: %s is busy for longer than the step", seed, resources[i]);
        busiest_link = fmax(busiest_link, get_number(report, "utilization.ici"));
    }
    assert_true(busiest_link > 0.9);
}

// Each category sums its ops' times, while the step time comes from the event queue's clock.
TEST(breakdown_sums_to_step_time_and_flops_are_conserved) {
    for (int seed = 0; seed < PROGRAM_COUNT; seed++) {
        RandomProgram program = generate_random_program(ctx, seed);
        json_t *report = run_program(ctx, program.text, select_machine(seed)),
               *parts = get_json(report, "breakdown");
        assert_near(get_number(parts, "compute_s") + get_number(parts, "memory_s") +
                        get_number(parts, "communication_s") + get_number(parts, "overhead_s"),
                    get_number(report, "step_time_s"), 1e-9);
        assert_near(get_number(report, "flops"), program.matmul_flops, 1e-12);
    }
}

static const char *const healthy[] = {"--on v5e-16", "--on v4:2x2x4", "--on tpu7x:2x2x2"};
static const char *const faults[] = {"--slow-link 0,1,0:x=2", "--dead-link 0,0,0:y", "--slow-chip 1,1,0=1.2",
                                     "--jitter 3%", "--slow-link 1,0,0:y=1.1"};

// Loosely synchronized groups that share a link can speed up when a fault desynchronizes them, so that one
// computes while the other sends. Every shared-link model has this anomaly, but it must be rare.
TEST(fault_rarely_speeds_up_random_program) {
    int speedup_count = 0;
    for (int seed = 0; seed < PROGRAM_COUNT; seed++) {
        const char *machine = healthy[seed % COUNT_OF(healthy)], *fault = faults[seed % COUNT_OF(faults)];
        double ratio = simulate_random_program(ctx, seed, machine, fault) /
                       simulate_random_program(ctx, seed, machine, "");
        assert_true(ratio > 0.85);
        speedup_count += ratio < 0.99;
    }
    assert_true(speedup_count <= 0.03 * PROGRAM_COUNT);
}

TEST(a_fault_never_speeds_up_a_model) {
    static const char *const models[] = {"llama3-8b --layers 4",
                                         "llama3-8b --layers 4 --tensor 4 --phase decode",
                                         "llama3-8b --layers 8 --pipeline 2 --tensor 2",
                                         "mixtral-8x7b --layers 2 --expert-parallel 4", "dlrm"};
    for (int m = 0; m < COUNT_OF(models); m++)
        for (int h = 0; h < COUNT_OF(healthy); h++) {
            const char *line = format_string(ctx, "run %s %s --top 1", models[m], healthy[h]);
            double healthy_s = get_number(run_command_json(ctx, line, nullptr), "step_time_s");
            for (int f = 0; f < COUNT_OF(faults); f++)
                if (get_number(run_command_json(ctx, format_string(ctx, "%s %s", line, faults[f]), nullptr),
                               "step_time_s") < 0.99 * healthy_s)
                    fail_test("%s is faster with %s", line, faults[f]);
        }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_is_within_one_percent_of_exact),
        cmocka_unit_test(flow_model_approximates_packet_model),
        cmocka_unit_test(no_resource_is_busy_for_longer_than_the_step),
        cmocka_unit_test(breakdown_sums_to_step_time_and_flops_are_conserved),
        cmocka_unit_test(fault_rarely_speeds_up_random_program),
        cmocka_unit_test(a_fault_never_speeds_up_a_model),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
