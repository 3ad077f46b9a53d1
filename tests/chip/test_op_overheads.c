// Costs that depend on how an op's operands are stored, against profiles of Qwen3 on TPU7x.
#include "support/testing.h"

#include "support/op_cost.h"

static double estimate_linear_time(Context *ctx, const Chip *chip, int row_count, bool is_transposed) {
    return estimate_root_cost(
               ctx, chip, "",
               format_string(ctx,
                             "x = bf16[%d,8192] parameter(0)\n w = bf16[8192,8192] parameter(1)\n"
                             "ROOT y = bf16[%d,8192] dot(x, w), lhs_contracting_dims={1}, "
                             "rhs_contracting_dims={%d}",
                             row_count, row_count, is_transposed))
        .time_s;
}

// With 32 rows, weights stored as N x K take 1.3 times as long as weights stored as K x N.
TEST(transposed_weights_slow_only_a_matmul_with_few_rows) {
    Chip chip = load_chip(ctx, "tpu7x");
    double ratio = estimate_linear_time(ctx, &chip, 32, true) / estimate_linear_time(ctx, &chip, 32, false);
    assert_true(ratio > 1.05 && ratio < 1.4);
    assert_near(estimate_linear_time(ctx, &chip, 8192, true), estimate_linear_time(ctx, &chip, 8192, false),
                0.01);
}

// A fusion with 17 scalar operands in HBM takes 10 us.
TEST(scalar_operands_in_hbm_are_loaded_one_at_a_time) {
    constexpr int SCALAR_COUNT = 17;
    const char *callee = "v0 = f32[256] parameter(0)\n", *entry = "x = f32[256] parameter(0)\n",
               *operands = "x";
    for (int i = 1; i <= SCALAR_COUNT; i++) {
        callee = format_string(ctx,
                               "%s s%d = f32[] parameter(%d)\n b%d = f32[256] broadcast(s%d), dimensions={}\n"
                               "v%d = f32[256] add(v%d, b%d)\n",
                               callee, i, i, i, i, i, i - 1, i);
        entry = format_string(
            ctx, "%s e%d = f32[1] fusion(x), kind=kLoop, calls=first\n t%d = f32[] bitcast(e%d)\n", entry, i,
            i, i);
        operands = format_string(ctx, "%s, t%d", operands, i);
    }
    const char *callees = format_string(
        ctx, "first { p = f32[256] parameter(0)\n ROOT q = f32[1] slice(p), slice={[0:1]} }\nsums { %s }",
        callee);
    const char *body =
        format_string(ctx, "%s ROOT y = f32[256] fusion(%s), kind=kLoop, calls=sums", entry, operands);
    Chip chip = load_chip(ctx, "tpu7x");
    assert_near(estimate_root_cost(ctx, &chip, callees, body).time_s, 10e-6, 0.2);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposed_weights_slow_only_a_matmul_with_few_rows),
        cmocka_unit_test(scalar_operands_in_hbm_are_loaded_one_at_a_time),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
