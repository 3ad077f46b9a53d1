// The algorithm and the unit that a collective gets by default, as docs/network.md lists them.
#include "support/testing.h"

static json_t *get_result_rows(Context *ctx, const char *options) {
    return get_json(run_command_json(ctx, format_string(ctx, "collective %s", options), nullptr),
                    "collective.rows");
}

TEST(default_algorithms_match_the_manual) {
    static const char *const cases[][2] = {
        {"all-to-all --on v5p-128", "direct"},
        {"all-to-all --on tpu7x-16", "direct"},
        {"permute --on v6e-16", "direct"},
        {"all-reduce --on v4:2x2x2", "multi-color"},
        {"all-reduce --on v5p:2x2x2", "multi-color"},
        {"all-gather --on v5p:2x2x2 --devices 0,1,3,2,6,7,5,4", "multi-color"},
        {"reduce-scatter --on v5p:2x2x2 --slices 2", "multi-color"},
        {"all-reduce --on v3-32", "multi-color"},
        {"all-reduce --on v6e-16 --devices 0-15", "multi-color"},
        {"all-reduce --on v4:4x4x8:twisted", "multi-color"},
        {"all-gather --on v6e-256 --mesh 16,16 --axes 0", "multi-color"},
        {"all-reduce --on v5e-4", "two-way-ring"},
        {"all-reduce --on v6e-16", "two-way-ring"},
        {"all-reduce --on v5p:2x2x4 --devices 0-7", "two-way-ring"},
        {"all-reduce --on v6e-16 --devices 0,1,2,7", "two-way-ring"},
        {"all-reduce --on tpu7x:2x2x4 --devices 0-15", "multi-color on SparseCores"},
        {"all-reduce --on tpu7x:2x2x2 --devices 0,2,4", "two-way-ring on SparseCores"},
        {"all-reduce --on tpu7x:2x2x2 --set compiler.offload=never", "multi-color"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *row =
            json_array_get(get_result_rows(ctx, format_string(ctx, "%s --bytes 1GiB", cases[i][0])), 0);
        assert_string_equal(format_string(ctx, "%s: %s", cases[i][0], get_string(row, "algorithm")),
                            format_string(ctx, "%s: %s", cases[i][0], cases[i][1]));
    }
}

static const char *const kinds[] = {"all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast"};

// A time of the form alpha + beta * size grows by a factor of 1 to 2 when the size doubles.
TEST(time_is_monotonic_and_sublinear_in_size) {
    static const char *const slices[] = {"tpu7x:4x4x4", "tpu7x:2x2x1", "tpu7x:1x1x1",
                                         "v6e-16",      "v5p-32",      "v2-8"};
    for (int k = 0; k < COUNT_OF(kinds); k++)
        for (int s = 0; s < COUNT_OF(slices); s++) {
            json_t *rows = get_result_rows(
                ctx, format_string(ctx, "%s --on %s --bytes 4KiB..1GiB", kinds[k], slices[s]));
            for (size_t i = 1; i < json_array_size(rows); i++) {
                double growth = get_number(json_array_get(rows, i), "time_s") /
                                get_number(json_array_get(rows, i - 1), "time_s");
                if (growth < 1 || growth > 2.001)
                    fail_test("%s on %s: size %zu takes %g times as long", kinds[k], slices[s], i, growth);
            }
        }
}

TEST(a_blocking_collective_takes_the_faster_unit) {
    static const char sizes[] = "--on tpu7x:4x4x4 --bytes 4KiB..4GiB --factor 4";
    json_t *chosen = get_result_rows(ctx, format_string(ctx, "all-reduce %s", sizes));
    json_t *never =
        get_result_rows(ctx, format_string(ctx, "all-reduce %s --set compiler.offload=never", sizes));
    json_t *always =
        get_result_rows(ctx, format_string(ctx, "all-reduce %s --set compiler.offload=always", sizes));
    size_t offloaded_count = 0, count = json_array_size(chosen);
    for (size_t i = 0; i < count; i++) {
        double never_s = get_number(json_array_get(never, i), "time_s");
        double always_s = get_number(json_array_get(always, i), "time_s");
        assert_near(get_number(json_array_get(chosen, i), "time_s"), always_s < never_s ? always_s : never_s,
                    0);
        offloaded_count += always_s < never_s;
    }
    assert_true(offloaded_count > 0 && offloaded_count < count);
}

TEST(overlap_slows_a_model_by_under_two_percent) {
    static const char *const runs[] = {
        "llama3-8b --on v5p-128 --phase decode", "llama3-8b --on tpu7x-32 --phase decode --batch 8",
        "mixtral-8x7b --on tpu7x:2x2x1 --phase prefill", "llama3-8b --on v6e-16 --seq 256"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        double chosen_s = get_number(
            run_command_json(ctx, format_string(ctx, "run %s --top 1", runs[i]), nullptr), "step_time_s");
        const char *without_overlap = format_string(ctx, "run %s --top 1 --no-overlap", runs[i]);
        assert_true(chosen_s <=
                    1.02 * get_number(run_command_json(ctx, without_overlap, nullptr), "step_time_s"));
    }
}

// The program has 32 of the slice's 64 chips, where a TensorCore runs one ring and SparseCores use every
// axis.
TEST(collective_below_the_offload_threshold_runs_as_without_offloading) {
    const char *command =
        "collective all-gather --bytes 1KiB..1MiB --factor 1024 --on v5p-128 --devices 0-31";
    json_t *baseline = run_command_json(ctx, command, nullptr);
    json_t *report =
        run_command_json(ctx, format_string(ctx, "%s --set collective.offload_bytes=1MiB", command), nullptr);
    assert_string_equal(get_string(report, "collective.rows.0.algorithm"), "two-way-ring");
    assert_near(get_number(report, "collective.rows.0.time_s"),
                get_number(baseline, "collective.rows.0.time_s"), 1e-9);
    assert_string_equal(get_string(report, "collective.rows.1.algorithm"), "multi-color on SparseCores");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collective_below_the_offload_threshold_runs_as_without_offloading),
        cmocka_unit_test(default_algorithms_match_the_manual),
        cmocka_unit_test(time_is_monotonic_and_sublinear_in_size),
        cmocka_unit_test(a_blocking_collective_takes_the_faster_unit),
        cmocka_unit_test(overlap_slows_a_model_by_under_two_percent),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
