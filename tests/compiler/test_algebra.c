// Each program must cost the same as its manually simplified form.
#include "support/testing.h"

#include "support/programs.h"

static const json_t *run_entry(Context *ctx, const char *lines) {
    return run_program(ctx,
                       format_string(ctx,
                                     "HloModule m\nENTRY e {\n x = bf16[8192,2048] parameter(0)\n"
                                     "w = bf16[8192,2048] parameter(1)\n%s\n}",
                                     lines),
                       "--on v5e-1");
}

static void assert_same_cost(Context *ctx, const char *original, const char *simplified) {
    static const char *const keys[] = {"step_time_s", "hbm_bytes", "utilization.vpu"};
    const json_t *actual = run_entry(ctx, original), *expected = run_entry(ctx, simplified);
    for (int i = 0; i < COUNT_OF(keys); i++)
        assert_near(get_number(actual, keys[i]), get_number(expected, keys[i]), 1e-9);
}

TEST(reshapes_cancel_across_a_convert) {
    assert_same_cost(ctx,
                     "r = bf16[8192,4,512] reshape(x)\n c = f32[8192,4,512] convert(r)\n"
                     "ROOT y = f32[8192,2048] reshape(c)",
                     "ROOT y = f32[8192,2048] convert(x)");
}

TEST(an_exact_convert_is_dropped_before_another) {
    assert_same_cost(ctx,
                     "c = f64[8192,2048] convert(x)\n n = bf16[8192,2048] convert(c)\n"
                     "ROOT y = bf16[8192,2048] add(n, w)",
                     "ROOT y = bf16[8192,2048] add(x, w)");
}

TEST(a_division_by_a_constant_is_a_multiply) {
    const char *lines = "c = bf16[] constant(%s)\n b = bf16[8192,2048] broadcast(c), dimensions={}\n"
                        "ROOT y = bf16[8192,2048] %s(x, b)";
    assert_same_cost(ctx, format_string(ctx, lines, "4", "divide"),
                     format_string(ctx, lines, "0.25", "multiply"));
}

TEST(a_maximum_with_minus_infinity_is_dropped) {
    assert_same_cost(ctx,
                     "c = bf16[] constant(-inf)\n b = bf16[8192,2048] broadcast(c), dimensions={}\n"
                     "m = bf16[8192,2048] maximum(b, x)\n ROOT y = bf16[8192,2048] negate(m)",
                     "ROOT y = bf16[8192,2048] negate(x)");
}

TEST(a_select_with_a_constant_predicate_reads_one_branch) {
    assert_same_cost(ctx,
                     "c = pred[] constant(false)\n p = pred[8192,2048] broadcast(c), dimensions={}\n"
                     "t = bf16[8192,2048] tanh(x)\n s = bf16[8192,2048] select(p, t, w)\n"
                     "ROOT y = bf16[8192,2048] negate(s)",
                     "ROOT y = bf16[8192,2048] negate(w)");
}

TEST(a_slice_of_a_concatenate_reads_the_operand_that_contains_it) {
    const char *lines =
        "t = bf16[8192,2048] tanh(x)\n c = bf16[16384,2048] concatenate(t, w), dimensions={0}\n"
        "s = bf16[4096,2048] slice(c), slice={[%s], [0:2048]}\n ROOT y = bf16[4096,2048] negate(s)";
    assert_same_cost(ctx, format_string(ctx, lines, "12288:16384"),
                     "s = bf16[4096,2048] slice(w), slice={[4096:8192], [0:2048]}\n"
                     "ROOT y = bf16[4096,2048] negate(s)");
    assert_non_null(find_report_op(run_entry(ctx, format_string(ctx, lines, "6144:10240")), "t"));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes_cancel_across_a_convert),
        cmocka_unit_test(an_exact_convert_is_dropped_before_another),
        cmocka_unit_test(a_division_by_a_constant_is_a_multiply),
        cmocka_unit_test(a_maximum_with_minus_infinity_is_dropped),
        cmocka_unit_test(a_select_with_a_constant_predicate_reads_one_branch),
        cmocka_unit_test(a_slice_of_a_concatenate_reads_the_operand_that_contains_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
