// The operand values that control a kernel, user-specified or assumed.
#include "support/testing.h"

#include <math.h>

#include "commands/options/options.h"
#include "kernel/data/user_values.h"
#include "support/programs.h"

static const double *expand_setting(Context *ctx, const char *setting, int64_t count) {
    Request request = {0};
    add_request_option(ctx, &request, "operand-values", setting);
    return expand_user_values(ctx, parse_simulation_config(ctx, &request).cost_model.operand_values.items,
                              "x", count, 0);
}

TEST(value_list_accepts_python_syntax) {
    static const char *const settings[] = {"x=5,0,-2,7", "x = [5, 0, -2, 7]", "%x=[[5 0] [-2 7]]",
                                           "x=5,0,-2,7,"};
    for (int i = 0; i < COUNT_OF(settings); i++)
        assert_memory_equal(expand_setting(ctx, settings[i], 4), ((double[]){5, 0, -2, 7}),
                            4 * sizeof(double));
}

TEST(split_preserves_total_and_proportions) {
    uint64_t seed = 13;
    for (int trial = 0; trial < 200; trial++) {
        int count = 1 + (int)(draw_random_bits(&seed) % 300),
            total = 1 + (int)(draw_random_bits(&seed) % 100000);
        const double *even = expand_setting(ctx, format_string(ctx, "x=even:%d", total), count);
        const double *zipf = expand_setting(ctx, format_string(ctx, "x=Zipf:%d", total), count);
        double sums[2] = {0}, harmonic = 0;
        for (int i = 0; i < count; i++)
            harmonic += 1.0 / (i + 1);
        for (int i = 0; i < count; i++) {
            assert_true(fabs(even[i] - (double)total / count) <= 1 &&
                        fabs(zipf[i] - total / harmonic / (i + 1)) <= 1);
            sums[0] += even[i], sums[1] += zipf[i];
        }
        assert_true(sums[0] == total && sums[1] == total);
    }
}

TEST(uniform_values_cover_their_range) {
    const double *values = expand_setting(ctx, "x=uniform:3..6", 4000);
    int counts[4] = {0};
    for (int i = 0; i < 4000; i++) {
        assert_true(values[i] >= 3 && values[i] <= 6);
        counts[(int)values[i] - 3]++;
    }
    for (int i = 0; i < 4; i++)
        assert_near(counts[i], 1000, 0.1);
}

static const char *format_ragged_program(Context *ctx, int input_rows, int output_rows) {
    return format_string(ctx,
                         "HloModule m, replica_count=4\nENTRY e {\n in = bf16[%d,4096] parameter(0)\n out = "
                         "bf16[%d,4096] parameter(1)\n"
                         "offsets = s32[4] parameter(2)\n sizes = s32[4] parameter(3)\n"
                         "ROOT swap = bf16[%d,4096] ragged-all-to-all(in, out, offsets, sizes, offsets, "
                         "sizes), replica_groups={{0,1,2,3}}\n}",
                         input_rows, output_rows, output_rows);
}

static const char *get_ragged_note(Context *ctx, int input_rows, int output_rows, const char *options) {
    return get_string(
        find_report_op(run_program(ctx, format_ragged_program(ctx, input_rows, output_rows), options),
                       "swap"),
        "note");
}

TEST(ragged_all_to_all_bytes_follow_send_sizes) {
    assert_contains(get_ragged_note(ctx, 1024, 8192, "--on v5e-4"), "of 8.00 MiB");
    assert_contains(get_ragged_note(ctx, 8192, 1024, "--on v5e-4"), "of 8.00 MiB");
    assert_contains(get_ragged_note(ctx, 8192, 1024, "--on v5e-4 --operand-values sizes=64"), "of 2.00 MiB");
    assert_contains(get_ragged_note(ctx, 8192, 1024, "--on v5e-4 --operand-values swap:3=even:512"),
                    "of 4.00 MiB");
    assert_contains(run_command_output(ctx, "run --on v5e-4", format_ragged_program(ctx, 8192, 1024), "json"),
                    "--operand-values 'swap:3=VALUES'");
}

TEST(invalid_values_are_rejected_with_cause) {
    static const char *const cases[][2] = {
        {"sizes", "expected NAME=VALUES"},
        {"sizes=", "it has no values"},
        {"sizes=1,2,3", "sizes has 4 elements, and 3 are given"},
        {"sizes=1-2", "'1-2' is not a whole number"},
        {"sizes=uniform:9..2", "uniform:LOW..HIGH"},
        {"sizes=even", "specify the sum of sizes"},
        {"sizes=absent.npy", "absent.npy"},
        {"sizes=1.5,2", "'1.5' is not a whole number"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            run_command_error(ctx, format_string(ctx, "run --on v5e-4 --operand-values %s", cases[i][0]),
                              format_ragged_program(ctx, 64, 64)),
            cases[i][1]);
    assert_contains(
        run_command_error(ctx, "run --on v5e-4 --operand-values size=1", format_ragged_program(ctx, 64, 64)),
        "nothing is named 'size'; did you mean 'sizes'?");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(value_list_accepts_python_syntax),
        cmocka_unit_test(split_preserves_total_and_proportions),
        cmocka_unit_test(uniform_values_cover_their_range),
        cmocka_unit_test(ragged_all_to_all_bytes_follow_send_sizes),
        cmocka_unit_test(invalid_values_are_rejected_with_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
