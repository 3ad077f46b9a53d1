// The mapping of small dots and of convolutions to the MXUs or the vector unit.
#include "support/testing.h"

#include <math.h>

#include "support/op_cost.h"

static OpCost get_batched_dot_cost(Context *ctx, const Chip *chip, const int sizes[4]) {
    int batch = sizes[0], m = sizes[1], n = sizes[2], k = sizes[3];
    return estimate_root_cost(
        ctx, chip, "",
        format_string(ctx,
                      "a = bf16[%d,%d,%d] parameter(0)\n b = bf16[%d,%d,%d] parameter(1)\n"
                      "ROOT c = bf16[%d,%d,%d] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}, "
                      "lhs_contracting_dims={2}, rhs_contracting_dims={1}",
                      batch, m, k, batch, k, n, batch, m, n));
}

TEST(tiny_matmuls_use_vpu_and_large_matmuls_use_mxus) {
    Chip chip = load_chip(ctx, "v5e");
    OpCost tiny = get_batched_dot_cost(ctx, &chip, (int[]){4096, 2, 1024, 3});
    assert_true(tiny.mxu_s == 0 && tiny.vpu_s > 0);
    assert_true(get_batched_dot_cost(ctx, &chip, (int[]){16, 256, 1024, 256}).mxu_s > 0);
}

// XLA's v6e code for 128 x 128 tiles issues one vmatmul for two registers of input.
TEST(a_quarter_size_tile_runs_at_half_of_the_peak_rate) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost = estimate_root_cost(
        ctx, &chip, "",
        "a = bf16[131072,128]{1,0:S(1)} parameter(0)\n b = bf16[128,128] parameter(1)\n"
        "ROOT c = bf16[131072,128]{1,0:S(1)} dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}");
    assert_near(cost.mxu_s, 2 * cost.flops / compute_chip_peak_flops(&chip), 0.25);
}

// A 3x3 convolution of 128 images of 34 x 34 with 8 features.
static OpCost get_convolution_cost(Context *ctx, const Chip *chip, const char *layout) {
    return estimate_root_cost(
        ctx, chip, "",
        format_string(ctx,
                      "x = bf16[128,34,34,8]{%s:S(1)} parameter(0)\n w = bf16[3,3,8,16] parameter(1)\n"
                      "ROOT c = bf16[128,32,32,16]{%s:S(1)} convolution(x, w), window={size=3x3}, "
                      "dim_labels=b01f_01io->b01f",
                      layout, layout));
}

TEST(few_features_are_faster_with_batch_minor_layout) {
    Chip chip = load_chip(ctx, "v6e");
    assert_true(2 * get_convolution_cost(ctx, &chip, "0,3,2,1").time_s <
                get_convolution_cost(ctx, &chip, "3,0,2,1").time_s);
}

// XLA's v6e code for this convolution, in a fusion with a sum, is about 4,800 bundles.
TEST(packing_taps_into_the_lanes_takes_as_long_as_in_compiled_code) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost = estimate_root_cost(ctx, &chip, "",
                                     "x = bf16[8,32,32,16]{3,0,2,1:S(1)} parameter(0)\n"
                                     "w = f32[3,3,16,32]{3,2,1,0:S(1)} parameter(1)\n"
                                     "ROOT c = f32[8,32,32,32]{3,0,2,1:S(1)} convolution(x, w), "
                                     "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f");
    assert_near((cost.time_s - cost.startup_s) * chip.clock, 4800, 0.2);
}

TEST(batched_dot_time_is_monotonic_in_sizes) {
    static const char *const generations[] = {"v4", "v5e", "v6e", "tpu7x"};
    uint64_t seed = 23;
    for (int i = 0; i < 400; i++) {
        Chip chip = load_chip(ctx, generations[draw_random_integer(&seed, 0, COUNT_OF(generations) - 1)]);
        int sizes[4];
        for (int d = 0; d < COUNT_OF(sizes); d++)
            sizes[d] = 1 + (int)pow(2, 9 * draw_random_fraction(&seed));
        double smaller_s = get_batched_dot_cost(ctx, &chip, sizes).time_s;
        sizes[i % 4] += (int)draw_random_integer(&seed, 1, 4);
        double larger_s = get_batched_dot_cost(ctx, &chip, sizes).time_s;
        if (larger_s < 0.95 * smaller_s)
            fail_test("%d x (%dx%dx%d) takes %g s, and %g s with dimension %d smaller", sizes[0], sizes[1],
                      sizes[2], sizes[3], larger_s, smaller_s, i % 4);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_matmuls_use_vpu_and_large_matmuls_use_mxus),
        cmocka_unit_test(a_quarter_size_tile_runs_at_half_of_the_peak_rate),
        cmocka_unit_test(few_features_are_faster_with_batch_minor_layout),
        cmocka_unit_test(packing_taps_into_the_lanes_takes_as_long_as_in_compiled_code),
        cmocka_unit_test(batched_dot_time_is_monotonic_in_sizes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
