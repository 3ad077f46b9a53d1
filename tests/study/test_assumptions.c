// The range covers what was assumed. Kernels with a body are tested in tests/python/test_assumptions.py.
#include "support/testing.h"

#include <math.h>

#include "support/programs.h"

static void assert_range_contains(const json_t *report, double time_s) {
    double low_s = get_number(report, "step_time_range_s.0"),
           high_s = get_number(report, "step_time_range_s.1");
    if (time_s < low_s || time_s > high_s)
        fail_test("%g s is outside the range from %g to %g s", time_s, low_s, high_s);
}

static double get_range_width(const json_t *report) {
    return get_number(report, "step_time_range_s.1") / get_number(report, "step_time_range_s.0");
}

static const char *make_attention_program(Context *ctx, const char *name, int length,
                                          const char *attributes) {
    const char *shape = format_string(ctx, "bf16[2,8,%d,128]", length);
    return format_string(
        ctx,
        "HloModule m\nENTRY e {\n q = %s parameter(0)\n k = %s parameter(1)\n v = %s parameter(2)\n"
        "mask = s32[%d] parameter(3)\n ROOT %s = %s custom-call(q, k, v, mask), "
        "custom_call_target=\"tpu_custom_call\", frontend_attributes={kernel_metadata=\"{}\"%s}\n}",
        shape, shape, shape, length, name, shape, attributes);
}

TEST(an_assumed_mask_covers_the_full_and_the_narrowest_mask) {
    uint64_t seed = 21;
    for (int iteration = 0; iteration < 10; iteration++) {
        int length = 2048 * (int)draw_random_integer(&seed, 2, 16);
        const char *options = iteration % 2 ? "--on v5e-1" : "--on v6e-1";
        const json_t *assumed =
            run_program(ctx, make_attention_program(ctx, "splash_mha_fwd", length, ""), options);
        assert_string_equal(get_string(assumed, "least_sure_of"), "assumed attention masks");
        const char *masks[] = {",mask=\"full\"", ",mask=\"causal\"", ",mask=\"causal\",window=\"512\""};
        for (int i = 0; i < COUNT_OF(masks); i++) {
            const json_t *specified =
                run_program(ctx, make_attention_program(ctx, "splash_mha_fwd", length, masks[i]), options);
            assert_range_contains(assumed, get_number(specified, "step_time_s"));
            assert_true(get_range_width(specified) < get_range_width(assumed));
            assert_null(get_json(specified, "dominant_assumption"));
        }
    }
}

static const char *make_paged_program(Context *ctx, int page_count) {
    return format_string(
        ctx,
        "HloModule m\nENTRY e {\n lengths = s32[16] parameter(0)\n pages = s32[%d] parameter(1)\n"
        "q = bf16[16,32,128] parameter(2)\n k = bf16[8,%d,16,128] parameter(3)\n"
        "v = bf16[8,%d,16,128] parameter(4)\n ROOT paged_attention = bf16[16,32,128] "
        "custom-call(lengths, pages, q, k, v), custom_call_target=\"tpu_custom_call\"\n}",
        page_count, page_count, page_count);
}

TEST(an_assumed_full_cache_covers_one_page_for_each_sequence) {
    const json_t *report = run_program(ctx, make_paged_program(ctx, 16384), "--on v6e-1");
    assert_range_contains(report, simulate_step_time(ctx, make_paged_program(ctx, 16), "--on v6e-1"));
    assert_near(get_number(report, "assumption_range_s.1"), get_number(report, "step_time_s"), 1e-6);
    assert_string_equal(get_string(report, "dominant_assumption"), "assumed lengths in kernels");
}

static const char *make_grouped_program(Context *ctx, int group_count) {
    return format_string(
        ctx,
        "HloModule m\nENTRY e {\n a = bf16[512,4096] parameter(0)\n b = bf16[%d,4096,4096] parameter(1)\n"
        "ROOT gmm = bf16[512,4096] custom-call(a, b), custom_call_target=\"tpu_custom_call\"\n}",
        group_count);
}

TEST(assumed_group_sizes_cover_all_rows_in_one_group) {
    const json_t *report = run_program(ctx, make_grouped_program(ctx, 64), "--on v5e-1");
    assert_range_contains(report, simulate_step_time(ctx, make_grouped_program(ctx, 1), "--on v5e-1"));
    assert_string_equal(get_string(report, "dominant_assumption"), "assumed group sizes");
}

TEST(a_ragged_all_to_all_covers_empty_and_full_buffers) {
    const char *program =
        "HloModule m, replica_count=4\nENTRY e {\n in = bf16[8192,4096] parameter(0)\n"
        "out = bf16[1024,4096] parameter(1)\n offsets = s32[4] parameter(2)\n sizes = s32[4] parameter(3)\n"
        "ROOT swap = bf16[1024,4096] ragged-all-to-all(in, out, offsets, sizes, offsets, sizes), "
        "replica_groups={{0,1,2,3}}\n}";
    const json_t *assumed = run_program(ctx, program, "--on v5e-4");
    for (int row_count = 1; row_count <= 2048; row_count *= 2) {
        const json_t *specified =
            run_program(ctx, program, format_string(ctx, "--on v5e-4 --operand-values sizes=%d", row_count));
        assert_range_contains(assumed, get_number(specified, "step_time_s"));
        assert_null(get_json(specified, "dominant_assumption"));
    }
}

TEST(unvalidated_op_range_spans_factor_of_two) {
    const json_t *report = run_program(
        ctx,
        "HloModule m\nENTRY e {\n a = f32[4096,4096] parameter(0)\n ROOT c = f32[4096,4096] cholesky(a)\n}",
        "--on v5e-1");
    double op_s = get_number(find_report_op(report, "c"), "total_s"),
           step_s = get_number(report, "step_time_s");
    assert_near(get_number(report, "assumption_range_s.0"), step_s - op_s / 2, 1e-6);
    assert_near(get_number(report, "assumption_range_s.1"), step_s + op_s, 1e-6);
}

TEST(slow_chips_widen_the_range) {
    const char *program =
        "HloModule m\nENTRY e {\n a = f32[8192,8192] parameter(0)\n ROOT n = f32[8192,8192] negate(a)\n}";
    assert_true(get_range_width(run_program(ctx, program, "--on v5e-1 --slow-chip 0,0=2")) >
                1.01 * get_range_width(run_program(ctx, program, "--on v5e-1")));
}

TEST(an_unvalidated_collective_has_twice_the_uncertainty) {
    const char *command = "collective all-reduce --bytes 64MiB --on v5e-16";
    double healthy = get_range_width(run_command_json(ctx, command, nullptr));
    double faulty = get_range_width(
        run_command_json(ctx, format_string(ctx, "%s --slow-link 0,0:x=2", command), nullptr));
    assert_near(log(faulty), 2 * log(healthy), 0.01);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_assumed_mask_covers_the_full_and_the_narrowest_mask),
        cmocka_unit_test(an_assumed_full_cache_covers_one_page_for_each_sequence),
        cmocka_unit_test(assumed_group_sizes_cover_all_rows_in_one_group),
        cmocka_unit_test(a_ragged_all_to_all_covers_empty_and_full_buffers),
        cmocka_unit_test(unvalidated_op_range_spans_factor_of_two),
        cmocka_unit_test(slow_chips_widen_the_range),
        cmocka_unit_test(an_unvalidated_collective_has_twice_the_uncertainty),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
