// Tests a matmul's time against rooflines and I/O lower bounds.
#include <math.h>

#include "formats/program.h"
#include "support/op_cost.h"
#include "support/testing.h"

static int64_t draw_size(uint64_t *seed) {
    return (int64_t)pow(2, 15 * draw_random_fraction(seed));
}

static Chip draw_chip(Context *ctx, uint64_t *seed) {
    StringList names = list_generations(ctx);
    return load_chip(ctx, names.items[draw_random_integer(seed, 0, names.count - 1)]);
}

TEST(matmul_time_is_at_least_roofline) {
    uint64_t seed = 1;
    for (int i = 0; i < 150; i++) {
        Chip chip = draw_chip(ctx, &seed);
        int64_t m = draw_size(&seed), n = draw_size(&seed), k = draw_size(&seed);
        OpCost cost = estimate_dot_cost(ctx, &chip, "bf16", m, n, k, "");
        double flops = 2.0 * (double)(m * n * k), bytes = 2.0 * (double)(m * k + k * n + m * n);
        assert_near(cost.flops, flops, 1e-12);
        assert_true(cost.hbm_bytes >= bytes);
        assert_true(fmax(cost.mxu_s, cost.vpu_s) >= flops * chip.devices / compute_chip_peak_flops(&chip));
        assert_true(cost.hbm_s >= bytes * chip.devices / chip.hbm_bandwidth);
        assert_true(cost.time_s - cost.startup_s >= fmax(cost.mxu_s, cost.hbm_s) * (1 - 1e-9));
    }
}

TEST(matmul_time_is_monotonic_in_resources) {
    static const char *const resources[] = {"hbm.bandwidth", "core.clock", "vmem.size"};
    uint64_t seed = 2;
    for (int i = 0; i < 150; i++) {
        Chip chip = draw_chip(ctx, &seed);
        chip.vmem_size /= (double)draw_random_integer(&seed, 1, 32);
        Chip upgraded = chip;
        const char *factor = format_string(ctx, "%fx", 1 + draw_random_fraction(&seed));
        set_chip_key(ctx, &upgraded, resources[i % COUNT_OF(resources)], factor);
        int64_t m = draw_size(&seed), n = draw_size(&seed), k = draw_size(&seed);
        const char *type = i % 2 ? "bf16" : "f16";
        assert_true(estimate_dot_cost(ctx, &upgraded, type, m, n, k, "").time_s <=
                    estimate_dot_cost(ctx, &chip, type, m, n, k, "").time_s * (1 + 1e-12));
    }
}

// Hong and Kung: with S words of fast memory, a product moves at least 2 m n k / sqrt(S) words, less 2 S.
TEST(small_vmem_increases_hbm_traffic) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost large_vmem = estimate_dot_cost(ctx, &chip, "bf16", 8192, 8192, 8192, "");
    set_chip_key(ctx, &chip, "vmem.size", "16MiB");
    OpCost small_vmem = estimate_dot_cost(ctx, &chip, "bf16", 8192, 8192, 8192, "");
    double words = chip.vmem_size * chip.vmem_scoped_share / 2;
    assert_true(small_vmem.hbm_bytes / 2 >= 2 * pow(8192, 3) / sqrt(words) - 2 * words);
    assert_true(small_vmem.time_s > 2 * large_vmem.time_s);
    assert_contains(small_vmem.note, "VMEM");
}

TEST(types_run_at_their_published_rates) {
    Chip chip = load_chip(ctx, "v5e");
    double bf16 = estimate_dot_cost(ctx, &chip, "bf16", 8192, 8192, 8192, "").mxu_s;
    assert_near(bf16, 2 * pow(8192, 3) / 197e12, 0.08);
    assert_near(estimate_dot_cost(ctx, &chip, "s8", 8192, 8192, 8192, "").mxu_s, bf16 / 2, 0.04);
    assert_near(estimate_dot_cost(ctx, &chip, "f32", 8192, 8192, 8192, "").mxu_s, bf16, 0.08);
    OpCost highest =
        estimate_dot_cost(ctx, &chip, "f32", 8192, 8192, 8192, ", operand_precision={highest,highest}");
    assert_near(highest.mxu_s, 6 * bf16, 0.04);
    assert_contains(highest.note, "6 bf16 passes");
}

TEST(mxu_padding_is_timed_and_noted) {
    Chip chip = load_chip(ctx, "v6e");
    set_chip_key(ctx, &chip, "hbm.bandwidth", "100x");
    OpCost full = estimate_dot_cost(ctx, &chip, "bf16", 8192, 8192, 256, "");
    OpCost small_k = estimate_dot_cost(ctx, &chip, "bf16", 8192, 8192, 16, "");
    assert_near(small_k.mxu_s, full.mxu_s, 0.05);
    assert_contains(small_k.note, "K=16");
    assert_contains(estimate_dot_cost(ctx, &chip, "bf16", 8, 8192, 8192, "").note, "M is only 8");
}

TEST(small_m_matmul_is_hbm_bound) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost = estimate_dot_cost(ctx, &chip, "bf16", 32, 8192, 8192, "");
    assert_int_equal(cost.bound, BOUND_HBM);
    assert_contains(cost.note, "arithmetic intensity 32 FLOP/B");
    assert_int_equal(estimate_dot_cost(ctx, &chip, "bf16", 8, 8, 8, "").bound, BOUND_LATENCY);
}

TEST(megacore_halves_large_matmul_time) {
    Chip megacore = load_chip(ctx, "v5p"), single_core = megacore;
    single_core.devices = 2;
    assert_near(estimate_dot_cost(ctx, &single_core, "bf16", 8192, 8192, 8192, "").time_s,
                2 * estimate_dot_cost(ctx, &megacore, "bf16", 8192, 8192, 8192, "").time_s, 0.03);
}

TEST(batched_dot_and_equivalent_convolution_have_equal_cost) {
    Chip chip = load_chip(ctx, "v5e");
    const char *operands = "a = bf16[16,64,512] parameter(0)\n b = bf16[16,512,256] parameter(1)\n"
                           "ROOT c = bf16[16,64,256] ";
    OpCost dot = estimate_root_cost(ctx, &chip, "",
                                    format_string(ctx,
                                                  "%s dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}, "
                                                  "lhs_contracting_dims={2}, rhs_contracting_dims={1}",
                                                  operands));
    OpCost window = estimate_root_cost(
        ctx, &chip, "",
        format_string(
            ctx, "%s convolution(a, b), window={size=16 stride=15 lhs_dilate=16}, dim_labels=0bf_0io->0bf",
            operands));
    assert_near(window.flops, 2.0 * 16 * 64 * 512 * 256, 1e-12);
    assert_near(window.time_s, dot.time_s, 1e-12);
}

static OpCost estimate_cost_with_window(Context *ctx, const Chip *chip, const char *window) {
    const char *callee = "product {\n a = f16[1024,1024] parameter(0)\n b = f16[1024,1024] parameter(1)\n"
                         "ROOT c = f16[1024,1024] convolution(a, b), dim_labels=bf_io->bf\n}";
    return estimate_root_cost(
        ctx, chip, callee,
        format_string(ctx,
                      "a = f16[1024,1024]{1,0:S(3)} parameter(0)\n b = f16[1024,1024] parameter(1)\n"
                      "ROOT f = f16[1024,1024] fusion(a, b), kind=kOutput, calls=product, "
                      "backend_config={\"window_config\":{%s}}",
                      window));
}

// A v4 took 43.8 us for this product in the tile that XLA chose, which converts the input eight times.
TEST(window_config_sets_tile_and_estimated_cycles_is_ignored) {
    Chip chip = load_chip(ctx, "v4");
    const char *bounds = "\"kernel_window_bounds\":[\"128\",\"1\"],\"output_window_bounds\":[\"128\",\"1\"]";
    double recorded = estimate_cost_with_window(ctx, &chip, bounds).time_s;
    double searched = estimate_cost_with_window(ctx, &chip, "").time_s;
    assert_near(recorded, 43.8e-6, 0.1);
    assert_true(searched < 0.7 * recorded);
    const char *estimated = format_string(ctx, "%s,\"estimated_cycles\":\"1\"", bounds);
    assert_near(estimate_cost_with_window(ctx, &chip, estimated).time_s, recorded, 0);
    const char *invalid_bounds = "\"kernel_window_bounds\":[\"0\",\"x\"],\"output_window_bounds\":[\"-1\"]";
    assert_near(estimate_cost_with_window(ctx, &chip, invalid_bounds).time_s, searched, 0);
}

TEST(experts_without_rows_are_not_read) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost =
        estimate_root_cost(ctx, &chip, "",
                           "a = bf16[2,1024] parameter(0)\n b = bf16[8,1024,1024] parameter(1)\n"
                           "g = s32[8] parameter(2)\n ROOT c = bf16[2,1024] ragged-dot(a, b, g), "
                           "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, "
                           "rhs_group_dims={0}");
    double nonempty_probability = 1 - (7.0 / 8) * (7.0 / 8); // two rows, each to any of eight experts
    assert_near(cost.hbm_bytes, 8 * nonempty_probability * 1024 * 1024 * 2, 0.01);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_time_is_at_least_roofline),
        cmocka_unit_test(matmul_time_is_monotonic_in_resources),
        cmocka_unit_test(small_vmem_increases_hbm_traffic),
        cmocka_unit_test(types_run_at_their_published_rates),
        cmocka_unit_test(mxu_padding_is_timed_and_noted),
        cmocka_unit_test(small_m_matmul_is_hbm_bound),
        cmocka_unit_test(megacore_halves_large_matmul_time),
        cmocka_unit_test(batched_dot_and_equivalent_convolution_have_equal_cost),
        cmocka_unit_test(window_config_sets_tile_and_estimated_cycles_is_ignored),
        cmocka_unit_test(experts_without_rows_are_not_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
