// The costs of ops other than matmuls.
#include <math.h>

#include "engine/executable/cost_model.h"
#include "formats/program.h"
#include "support/op_cost.h"
#include "support/testing.h"

constexpr int MIB = 1 << 20;

static const char *const callee_text = "sum {\n x = f32[] parameter(0)\n y = f32[] parameter(1)\n"
                                       "ROOT z = f32[] add(x, y)\n}\n"
                                       "less {\n x = f32[] parameter(0)\n y = f32[] parameter(1)\n"
                                       "ROOT z = pred[] compare(x, y), direction=LT\n}\n";

static const char *const operands = "a = f32[1024,1024] parameter(0)\n i = s32[256,1] parameter(1)\n"
                                    "u = f32[256,1024] parameter(2)\n h = f32[512,512] parameter(3)\n"
                                    "zero = f32[] constant(0)\n at = s32[] parameter(4)\n"
                                    "t = token[] after-all()\n ROOT r = ";

static const char *const ops[] = {
    "f32[1024,1024] exponential(a)",
    "f32[1024,1024] sine(a)",
    "f16[1024,1024] convert(a)",
    "f32[1024,1024] transpose(a), dimensions={1,0}",
    "f32[1024,1024] reverse(a), dimensions={1}",
    "f32[1024,1024] iota(), iota_dimension=0",
    "f32[1026,1026] pad(a, zero), padding=1_1x1_1",
    "f32[1280,1024] concatenate(a, u), dimensions={0}",
    "f32[1024] reduce(a, zero), dimensions={1}, to_apply=sum",
    "f32[512,512] reduce-window(a, zero), window={size=2x2 stride=2x2}, to_apply=sum",
    "f32[1024,1024] select-and-scatter(a, h, zero), window={size=2x2 stride=2x2}, select=less, scatter=sum",
    "f32[1024,1024] sort(a), dimensions={1}, to_apply=less",
    "(f32[1024,8], s32[1024,8]) topk(a), k=8",
    "f32[1024,1024] cholesky(a), lower=true",
    "c64[1024,513] fft(a), fft_type=RFFT, fft_length={1024}",
    "f32[1024,1024] rng(zero, zero), distribution=rng_uniform",
    "f32[1024,1024] dynamic-update-slice(a, u, at, at)",
    "token[] outfeed(a, t)",
    "(f32[1024,1024], token[]) infeed(t)",
    ("f32[256,1024] gather(a, i), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, "
     "index_vector_dim=1, slice_sizes={1,1024}"),
    ("f32[1024,1024] scatter(a, i, u), update_window_dims={1}, inserted_window_dims={0}, "
     "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"),
};

static OpCost estimate_root_op_cost(Context *ctx, const Chip *chip, const char *op) {
    return estimate_root_cost(ctx, chip, callee_text, format_string(ctx, "%s%s", operands, op));
}

TEST(op_time_respects_roofline_and_is_monotonic_in_resources) {
    static const char *const resources[] = {"hbm.bandwidth", "core.clock", "vmem.size"};
    StringList names = list_generations(ctx);
    for (int g = 0; g < names.count; g++) {
        Chip chip = load_chip(ctx, names.items[g]);
        for (int i = 0; i < COUNT_OF(ops); i++) {
            OpCost cost = estimate_root_op_cost(ctx, &chip, ops[i]);
            assert_true(cost.hbm_bytes >= MIB);
            assert_true(cost.time_s >= cost.hbm_bytes * chip.devices / chip.hbm_bandwidth);
            assert_true(cost.time_s - cost.startup_s >= fmax(cost.vpu_s, cost.hbm_s) * (1 - 1e-9));
            for (int r = 0; r < COUNT_OF(resources); r++) {
                Chip upgraded = chip;
                set_chip_key(ctx, &upgraded, resources[r], "1.3x");
                assert_true(estimate_root_op_cost(ctx, &upgraded, ops[i]).time_s <= cost.time_s);
            }
        }
    }
}

TEST(only_arrays_in_hbm_cost_hbm_traffic_and_padding_counts) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost = estimate_root_cost(ctx, &chip, "",
                                     "a = f32[12,320]{1,0:T(8,128)} parameter(0)\n"
                                     "b = f32[12,320]{1,0:T(8,128)S(1)} parameter(1)\n"
                                     "ROOT c = f32[12,320]{1,0:T(8,128)S(1)} add(a, b)");
    assert_near(cost.hbm_bytes, 16 * 384 * 4, 0);
}

TEST(fusion_transfers_only_slices_and_updates) {
    Chip chip = load_chip(ctx, "v5p");
    const char *callees =
        "inner {\n p = f32[16,512,512] parameter(0)\n i = s32[] parameter(1)\n"
        "ROOT s = f32[1,512,512] dynamic-slice(p, i, i, i), dynamic_slice_sizes={1,512,512}\n}\n"
        "outer {\n p = f32[16,512,512] parameter(0)\n q = f32[16,512,512] parameter(1)\n i = s32[] "
        "constant(0)\n"
        "s = f32[1,512,512] fusion(p, i), kind=kLoop, calls=inner\n n = f32[1,512,512] negate(s)\n"
        "u = f32[16,512,512] dynamic-update-slice(q, n, i, i, i)\n"
        "ROOT t = (f32[16,512,512], f32[1,512,512]) tuple(u, n)\n}";
    OpCost cost = estimate_root_cost(
        ctx, &chip, callees,
        "a = f32[16,512,512] parameter(0)\n b = f32[16,512,512] parameter(1)\n"
        "ROOT f = (f32[16,512,512], f32[1,512,512]) fusion(a, b), kind=kLoop, calls=outer");
    assert_near(cost.hbm_bytes, 3 * MIB, 0);
}

TEST(fused_collectives_and_pass_through_operands_add_no_traffic) {
    Chip chip = load_chip(ctx, "v5p");
    const char *result = "(f32[512,512], f32[512,512], f32[512,512])";
    OpCost cost = estimate_root_cost(
        ctx, &chip,
        format_string(ctx,
                      "step {\n p = f32[512,512] parameter(0)\n q = f32[512,512] parameter(1)\n"
                      "g = f32[512,512] all-gather(p), dimensions={0}, replica_groups={{0}}\n"
                      "n = f32[512,512] negate(q)\n ROOT t = %s tuple(n, p, g)\n}",
                      result),
        format_string(ctx,
                      "a = f32[512,512] parameter(0)\n b = f32[512,512] parameter(1)\n"
                      "ROOT f = %s fusion(a, b), kind=kLoop, calls=step",
                      result));
    assert_near(cost.hbm_bytes, 2 * MIB, 0);
}

// A profile of a v5p training step shows 345 us for this update.
TEST(partial_tile_update_matches_profile) {
    Chip chip = load_chip(ctx, "v5p");
    OpCost cost =
        estimate_root_cost(ctx, &chip, "",
                           "a = f32[16,512,7168]{2,0,1:T(8,128)} parameter(0)\n"
                           "u = f32[1,512,7168]{2,0,1:T(1,128)} parameter(1)\n i = s32[] parameter(2)\n"
                           "ROOT r = f32[16,512,7168]{2,0,1:T(8,128)} dynamic-update-slice(a, u, i, i, i)");
    assert_near(cost.time_s, 345e-6, 0.15);
    assert_contains(cost.note, "part of each tile");
}

// Counted on a v4: 483.6 cycles and 1.105 for each KiB, at 1.05 GHz.
TEST(copy_to_vmem_matches_cycle_counter) {
    Chip chip = load_chip(ctx, "v4");
    OpCost cost = estimate_root_cost(ctx, &chip, "",
                                     "a = f32[1024,1024] parameter(0)\n ROOT s = (f32[1024,1024]{1,0:S(1)}, "
                                     "f32[1024,1024], u32[]) copy-start(a)");
    assert_near(cost.time_s, (483.6 + 1.105 * 4096) / 1.05e9, 0.05);
}

TEST(a_copy_to_the_host_is_bound_by_pcie) {
    Chip chip = load_chip(ctx, "v6e");
    OpCost cost = estimate_root_cost(ctx, &chip, "",
                                     "a = f32[8192,8192] parameter(0)\n ROOT s = (f32[8192,8192]{1,0:S(5)}, "
                                     "f32[8192,8192], u32[]) copy-start(a)");
    assert_int_equal(cost.bound, BOUND_PCIE);
    assert_near(cost.to_host_s, 256.0 * MIB / 28.4e9, 0.05); // as measured
    assert_near(cost.from_host_s, 0, 0);
}

TEST(tanh_is_bound_by_transcendental_unit) {
    Chip chip = load_chip(ctx, "v4");
    OpCost cost = estimate_root_cost(ctx, &chip, "",
                                     "a = f32[1024,1024]{1,0:T(8,128)S(1)} parameter(0)\n"
                                     "ROOT r = f32[1024,1024]{1,0:T(8,128)S(1)} tanh(a)");
    assert_near(cost.vpu_s, 1024 * 2 / 1.05e9 / 2, 1e-9); // 1,024 registers at 2 cycles, on 2 cores
    assert_contains(cost.note, "transcendental");
}

TEST(bodiless_fusion_matches_dot_cost) {
    Chip chip = load_chip(ctx, "tpu7x");
    const Module *module =
        parse_program_text(ctx, "test",
                           "HloModule m\nENTRY e {\n a = bf16[64,4096] parameter(0)\n"
                           "b = bf16[4096,8192] parameter(1)\n ROOT c = bf16[64,8192] dot(a, b), "
                           "lhs_contracting_dims={1}, rhs_contracting_dims={0}\n}");
    Instruction fusion = *module->entry->root;
    fusion.opcode = OP_FUSION;
    fusion.attributes = &(Attributes){.has_declared_cost = true,
                                      .declared_flops = 2.0 * 64 * 4096 * 8192,
                                      .declared_category = "convolution fusion"};
    assert_near(estimate_op_cost(create_cost_model(ctx, &chip, &(CostModelConfig){}, module), &fusion).time_s,
                estimate_dot_cost(ctx, &chip, "bf16", 64, 8192, 4096, "").time_s, 0.04);
}

TEST(unknown_custom_call_is_timed_by_bytes_with_warning) {
    Chip chip = load_chip(ctx, "v5e");
    assert_near(
        estimate_root_op_cost(ctx, &chip, "f32[8] custom-call(), custom_call_target=\"AllocateBuffer\"")
            .time_s,
        0, 0);
    assert_int_equal(get_warning_count(ctx), 0);
    assert_near(
        estimate_root_op_cost(ctx, &chip, "f32[1024,1024] custom-call(a), custom_call_target=\"mine\"")
            .hbm_bytes,
        8 * MIB, 0);
    assert_contains(get_warning(ctx, 0), "mine");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(op_time_respects_roofline_and_is_monotonic_in_resources),
        cmocka_unit_test(only_arrays_in_hbm_cost_hbm_traffic_and_padding_counts),
        cmocka_unit_test(fusion_transfers_only_slices_and_updates),
        cmocka_unit_test(fused_collectives_and_pass_through_operands_add_no_traffic),
        cmocka_unit_test(partial_tile_update_matches_profile),
        cmocka_unit_test(copy_to_vmem_matches_cycle_counter),
        cmocka_unit_test(a_copy_to_the_host_is_bound_by_pcie),
        cmocka_unit_test(tanh_is_bound_by_transcendental_unit),
        cmocka_unit_test(bodiless_fusion_matches_dot_cost),
        cmocka_unit_test(unknown_custom_call_is_timed_by_bytes_with_warning),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
