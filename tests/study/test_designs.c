// Hypothetical chips: several config files in one study, resource scaling, energy and area.
#include <math.h>

#include "base/text.h"
#include "support/testing.h"

#define SMALL_MODEL "transformer --layers 2 --d-model 1024 --heads 8 --d-ff 4096 --vocab 8192 --seq 1024"

static json_t *run_with_arguments(Context *ctx, const char *arguments) {
    return run_command_json(ctx, format_string(ctx, "run %s", arguments), nullptr);
}

static const char *write_chip_file(Context *ctx, const char *name, int mxu_count) {
    return write_scratch_file(
        ctx, format_string(ctx, "%s.ini", name),
        format_string(ctx, "[config]\nname = %s\nbase = v6e\n[mxu]\ncount = %d\n", name, mxu_count));
}

TEST(each_config_file_defines_its_own_chip) {
    const char *one = write_chip_file(ctx, "one", 1), *four = write_chip_file(ctx, "four", 4);
    const char *compare_format =
        "compare " SMALL_MODEL " --batch 8 --on one-1,four-1 --config %s --config %s";
    const char *sweep_format = "sweep " SMALL_MODEL " --batch 8 --on v6e-1 --vary config=%s,%s";
    json_t *compared =
        get_json(run_command_json(ctx, format_string(ctx, compare_format, one, four), nullptr), "results");
    json_t *swept =
        get_json(run_command_json(ctx, format_string(ctx, sweep_format, one, four), nullptr), "rows");
    for (size_t i = 0; i < 2; i++) {
        json_t *single_run = run_with_arguments(
            ctx, format_string(ctx, SMALL_MODEL " --batch 8 --on v6e-1 --set mxu.count=%d", i ? 4 : 1));
        double expected = get_number(single_run, "step_time_s");
        assert_near(get_number(json_array_get(compared, i), "step_time_s"), expected, 1e-9);
        assert_near(get_number(json_array_get(swept, i), "step_time_s"), expected, 1e-9);
    }
}

TEST(more_of_a_resource_never_slows_a_step_or_shrinks_the_chip) {
    static const char *const resources[] = {
        "mxu.count",  "vpu.alus",      "vpu.sublanes", "vmem.size",  "vmem.bandwidth",
        "hbm.stacks", "hbm.bandwidth", "ici.links",    "core.clock", "ici.link_bandwidth"};
    static const char *const slices[] = {"v4-8", "v5e-4", "v5p-16", "v6e-8", "tpu7x-8"};
    static const char *const phases[] = {"train", "prefill", "decode"};
    for (uint64_t iteration = 0; iteration < 120; iteration++) {
        uint64_t seed = iteration;
        const char *slice = slices[draw_random_integer(&seed, 0, COUNT_OF(slices) - 1)];
        const char *phase = phases[draw_random_integer(&seed, 0, COUNT_OF(phases) - 1)];
        int batch = 8 << draw_random_integer(&seed, 0, 3), factor = 2 << draw_random_integer(&seed, 0, 2);
        const char *baseline =
            format_string(ctx, SMALL_MODEL " --on %s --phase %s --batch %d", slice, phase, batch);
        const char *scaled = format_string(ctx, "%s --set %s=%dx", baseline,
                                           resources[iteration % COUNT_OF(resources)], factor);
        json_t *report = run_with_arguments(ctx, scaled);
        double ratio =
            get_number(report, "step_time_s") / get_number(run_with_arguments(ctx, baseline), "step_time_s");
        if (ratio > 1.01 || get_number(report, "relative_area") < 1)
            fail_test("%s: %g times as long, with an area of %g", scaled, ratio,
                      get_number(report, "relative_area"));
    }
}

TEST(unit_energies_sum_to_power_times_step_time) {
    static const char *const units[] = {"mxu", "vpu", "vmem", "hbm", "links", "static"};
    static const char *const slices[] = {"v2-8", "v4-16", "v6e-8", "tpu7x-8", "tpu8i-8"};
    for (int s = 0; s < COUNT_OF(slices); s++) {
        json_t *report = run_with_arguments(ctx, format_string(ctx, SMALL_MODEL " --on %s", slices[s]));
        double joules = 0;
        for (int unit = 0; unit < COUNT_OF(units); unit++) {
            assert_true(get_number(get_json(report, "energy.by_unit_j"), units[unit]) > 0);
            joules += get_number(get_json(report, "energy.by_unit_j"), units[unit]);
        }
        assert_near(get_number(report, "energy_per_step_j"), joules, 1e-9);
        assert_near(get_number(report, "energy.watts_per_chip") * get_number(report, "slice.chips") *
                        get_number(report, "step_time_s"),
                    joules, 1e-9);
    }
}

static double get_gemm_watts(Context *ctx, const char *options) {
    const char *line = format_string(ctx, "gemm 8192x8192x8192 %s", options);
    return get_number(run_command_json(ctx, line, nullptr), "energy.watts_per_chip");
}

// Jouppi et al., ISCA 2023, table 4: measured mean power per chip.
TEST(power_matches_published_values_and_grows_with_mxu_count) {
    assert_near(get_gemm_watts(ctx, "--on v4-8"), 170, 0.13);
    assert_near(get_gemm_watts(ctx, "--on v3-8"), 220, 0.2);
    assert_true(get_gemm_watts(ctx, "--on v6e-1 --set mxu.count=8x") >
                1.5 * get_gemm_watts(ctx, "--on v6e-1"));
}

TEST(weights_that_fit_in_vmem_are_not_read_from_hbm) {
    const char *baseline = SMALL_MODEL " --phase decode --batch 1 --on v5e-1";
    double layer_bytes = 2 * 2 * (4.0 * 1024 * 1024 + 3.0 * 1024 * 4096);
    json_t *large_vmem = run_with_arguments(ctx, format_string(ctx, "%s --set vmem.size=64x", baseline));
    assert_true(get_number(run_with_arguments(ctx, baseline), "hbm_bytes") -
                    get_number(large_vmem, "hbm_bytes") >=
                layer_bytes);
}

TEST(smaller_chips_stay_on_area_pareto_front) {
    json_t *sweep = run_command_json(
        ctx, "sweep " SMALL_MODEL " --on v6e-1 --vary mxu.count=1,2,4 --front area", nullptr);
    for (size_t i = 0; i < 3; i++)
        assert_true(json_is_true(get_json(json_array_get(get_json(sweep, "rows"), i), "pareto")));
}

TEST(provisional_chip_is_labeled_in_every_report) {
    static const char *const lines[] = {"run " SMALL_MODEL " --on tpu8t-4",
                                        "gemm 512x512x512 --on tpu8i-2",
                                        "collective all-reduce --bytes 1MiB --on tpu8i-16",
                                        "compare " SMALL_MODEL " --on v6e-4,tpu8t-4",
                                        "sweep " SMALL_MODEL " --vary on=v6e-4,tpu8t-4",
                                        "plan " SMALL_MODEL " --on tpu8t-4",
                                        "serve llama3-8b --on tpu8i-2 --num-prompts 4",
                                        "list"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_contains(run_command_output(ctx, lines[i], nullptr, "text"), "provisional");
}

// Jouppi et al., ISCA 2023, give 2.1 and 2.7 over Google's own programs. These three are of the same kinds.
TEST(v4_speedup_over_v3_matches_published_values) {
    static const char *const models[] = {"bert-large --seq 512 --batch 1024", "resnet50 --batch 4096",
                                         "dlrm --batch 65536"};
    double speedup = 1, work_per_watt = 1;
    for (int i = 0; i < COUNT_OF(models); i++) {
        json_t *older = run_with_arguments(ctx, format_string(ctx, "%s --on v3-128", models[i]));
        json_t *newer = run_with_arguments(ctx, format_string(ctx, "%s --on v4-128", models[i]));
        speedup *= cbrt(get_number(older, "step_time_s") / get_number(newer, "step_time_s"));
        work_per_watt *=
            cbrt(get_number(older, "energy_per_step_j") / get_number(newer, "energy_per_step_j"));
    }
    assert_near(speedup, 2.1, 0.15);
    assert_near(work_per_watt, 2.7, 0.15);
}

TEST(resident_weights_leave_vmem_capacity_for_prefetches) {
    const char *baseline =
        "deepseek-v3 --layers 12 --phase decode --batch 8 --seq 1024 --on tpu7x-8 --tensor 8";
    double baseline_s = get_number(run_with_arguments(ctx, baseline), "step_time_s");
    for (int factor = 2; factor <= 8; factor *= 2) {
        json_t *large_vmem =
            run_with_arguments(ctx, format_string(ctx, "%s --set vmem.size=%dx", baseline, factor));
        assert_true(get_number(large_vmem, "step_time_s") <= baseline_s * 1.001);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_config_file_defines_its_own_chip),
        cmocka_unit_test(more_of_a_resource_never_slows_a_step_or_shrinks_the_chip),
        cmocka_unit_test(unit_energies_sum_to_power_times_step_time),
        cmocka_unit_test(power_matches_published_values_and_grows_with_mxu_count),
        cmocka_unit_test(weights_that_fit_in_vmem_are_not_read_from_hbm),
        cmocka_unit_test(smaller_chips_stay_on_area_pareto_front),
        cmocka_unit_test(provisional_chip_is_labeled_in_every_report),
        cmocka_unit_test(v4_speedup_over_v3_matches_published_values),
        cmocka_unit_test(resident_weights_leave_vmem_capacity_for_prefetches),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
