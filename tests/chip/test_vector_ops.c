// The costs of elementwise ops, reductions, sorts and factorizations.
#include <math.h>

#include "chip/vpu.h"
#include "support/op_cost.h"
#include "support/testing.h"

static const char *const callees =
    "sum {\n x = f32[] parameter(0)\n y = f32[] parameter(1)\n ROOT z = f32[] add(x, y)\n}\n"
    "less {\n x = s32[] parameter(0)\n y = s32[] parameter(1)\n"
    " ROOT z = pred[] compare(x, y), direction=LT\n}\n"
    "less64 {\n x = s64[] parameter(0)\n y = s64[] parameter(1)\n"
    " ROOT z = pred[] compare(x, y), direction=LT\n}\n"
    "quotient {\n x = s32[512,512] parameter(0)\n c = s32[] constant(7)\n"
    " b = s32[512,512] broadcast(c), dimensions={}\n ROOT q = s32[512,512] divide(x, b)\n}\n";

static OpCost get_cost(Context *ctx, const char *generation, const char *body) {
    Chip chip = load_chip(ctx, generation);
    return estimate_root_cost(ctx, &chip, callees, body);
}

static const char *format_sort(Context *ctx, int rows, int length, const char *type, const char *attributes) {
    return format_string(ctx, "a = %s[%d,%d] parameter(0)\n ROOT s = %s[%d,%d] sort(a), dimensions={1}, %s",
                         type, rows, length, type, rows, length, attributes);
}

static const char *format_top_k(Context *ctx, const char *type, int rows, int length, int k) {
    return format_string(ctx, "a = %s[%d,%d] parameter(0)\n ROOT t = (%s[%d,%d], s32[%d,%d]) topk(a), k=%d",
                         type, rows, length, type, rows, k, rows, k, k);
}

static const char *format_window_sum(Context *ctx, int rows, int length, int size) {
    return format_string(ctx,
                         "a = f32[%d,%d] parameter(0)\n z = f32[] constant(0)\n"
                         "ROOT w = f32[%d,%d] reduce-window(a, z), window={size=1x%d}, to_apply=sum",
                         rows, length + size - 1, rows, length, size);
}

static const char *format_cumsum(Context *ctx, int rows, int length) {
    return format_string(ctx,
                         "a = f32[%d,%d] parameter(0)\n z = f32[] constant(0)\n ROOT w = f32[%d,%d] "
                         "reduce-window(a, z), window={size=1x%d pad=0_0x%d_0}, to_apply=sum",
                         rows, length, rows, length, length, length - 1);
}

static const char *format_cholesky(Context *ctx, const char *type, int order) {
    return format_string(ctx, "a = %s[%d,%d] parameter(0)\n ROOT c = %s[%d,%d] cholesky(a), lower=true", type,
                         order, order, type, order, order);
}

// Cycles for 128 registers less those for one, from ayaka14732/pallas-tpu-tutorial.
TEST(v4_elementwise_ops_match_the_cycle_counter) {
    const struct {
        Opcode opcode;
        ElementType type;
        double expected_cycles;
    } cases[] = {{OP_EXPONENTIAL, TYPE_F32, 305 - 44}, {OP_DIVIDE, TYPE_F32, 941 - 54},
                 {OP_SQRT, TYPE_F32, 817 - 52},        {OP_LOGISTIC, TYPE_F32, 1148 - 56},
                 {OP_SINE, TYPE_F32, 12342 - 150},     {OP_MULTIPLY, TYPE_S32, 2156 - 60}};
    Chip chip = load_chip(ctx, "v4");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        VectorWork work = count_register_work(&chip, cases[i].opcode, cases[i].type);
        double cycles = 127 * estimate_vector_time(&chip, &work) * chip.clock * get_cores_per_device(&chip);
        assert_near(cycles, cases[i].expected_cycles, 0.15);
    }
}

TEST(integer_division_by_a_constant_needs_no_long_division) {
    OpCost by_array =
        get_cost(ctx, "v6e", "a = s32[512,512] parameter(0)\n ROOT q = s32[512,512] divide(a, a)");
    OpCost by_constant = get_cost(
        ctx, "v6e",
        "a = s32[512,512] parameter(0)\n ROOT q = s32[512,512] fusion(a), kind=kLoop, calls=quotient");
    assert_true(by_array.vpu_s > 32 * by_constant.vpu_s);
}

TEST(stable_and_64_bit_sorts_move_more_words) {
    double plain_s = get_cost(ctx, "v6e", format_sort(ctx, 64, 4096, "s32", "to_apply=less")).vpu_s;
    const char *stable = format_sort(ctx, 64, 4096, "s32", "is_stable=true, to_apply=less");
    assert_true(get_cost(ctx, "v6e", stable).vpu_s > 1.9 * plain_s);
    assert_true(get_cost(ctx, "v6e", format_sort(ctx, 64, 4096, "s64", "to_apply=less64")).vpu_s >
                1.9 * plain_s);
}

// Device times from pytorch/helion PR 3112, and cycles from one v4 core with the operand in VMEM.
TEST(top_k_depends_on_k_as_measured) {
    assert_near(get_cost(ctx, "tpu7x", format_top_k(ctx, "bf16", 128, 32768, 5)).time_s, 59.8e-6, 0.3);
    assert_near(get_cost(ctx, "tpu7x", format_top_k(ctx, "bf16", 16, 32768, 5)).time_s, 55e-6, 0.3);
    double ratio = get_cost(ctx, "v4", format_top_k(ctx, "f32", 8, 4096, 16)).vpu_s /
                   get_cost(ctx, "v4", format_top_k(ctx, "f32", 8, 4096, 4)).vpu_s;
    assert_true(ratio > 2);
}

TEST(f64_factorizations_are_emulated) {
    for (int order = 64; order <= 4096; order *= 8)
        assert_true(get_cost(ctx, "v6e", format_cholesky(ctx, "f64", order)).time_s >
                    2 * get_cost(ctx, "v6e", format_cholesky(ctx, "f32", order)).time_s);
}

// The v6e bundles of each call bound its cycles from below.
TEST(block_factorization_calls_are_modeled) {
    const struct {
        const char *target;
        double bundle_count;
    } calls[] = {{"Cholesky", 2185},
                 {"InvertDiagBlocksLowerTriangular", 1085},
                 {"CompactWyHelper", 972},
                 {"QrDecompositionBlock", 64 * 139}};
    for (int i = 0; i < COUNT_OF(calls); i++) {
        OpCost cost = get_cost(ctx, "v6e",
                               format_string(ctx,
                                             "a = f32[64,64] parameter(0)\n"
                                             "ROOT c = f32[64,64] custom-call(a), custom_call_target=\"%s\"",
                                             calls[i].target));
        assert_true(cost.vpu_s * load_chip(ctx, "v6e").clock > calls[i].bundle_count);
        assert_true(!cost.unmodeled_op && get_warning_count(ctx) == 0);
    }
}

static int draw_size(uint64_t *state, int limit_log2) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return 2 + (int)exp2((double)(*state >> 40) / (1 << 24) * limit_log2);
}

constexpr int OP_KIND_COUNT = 5;

static const char *format_op(Context *ctx, int kind, const int sizes[static 3]) {
    int rows = sizes[0], length = sizes[1] + 128;
    switch (kind) {
    case 0:
        return format_sort(ctx, rows, length, "s32", "is_stable=true, to_apply=less");
    case 1:
        return format_top_k(ctx, "f32", rows, length, sizes[2]);
    case 2:
        return format_window_sum(ctx, rows, length, sizes[2]);
    case 3:
        return format_cumsum(ctx, rows, sizes[1]);
    default:
        return format_cholesky(ctx, "f32", rows);
    }
}

TEST(op_time_is_monotonic_in_sizes_and_resources) {
    const char *const generations[] = {"v4", "v5e", "v6e", "tpu7x"};
    const char *const resources[] = {"vpu.alus", "vpu.loads", "xlu.count", "vmem.size", "hbm.bandwidth"};
    uint64_t state = 23;
    for (int i = 0; i < 600; i++) {
        Chip chip = load_chip(ctx, generations[i % COUNT_OF(generations)]);
        int sizes[] = {draw_size(&state, 11), draw_size(&state, 17), draw_size(&state, 5)};
        int kind = i % OP_KIND_COUNT;
        const char *op = format_op(ctx, kind, sizes);
        double time_s = estimate_root_cost(ctx, &chip, callees, op).time_s;
        sizes[i % COUNT_OF(sizes)] += draw_size(&state, 3) * (1 + sizes[i % COUNT_OF(sizes)] / 16) / 2;
        assert_true(estimate_root_cost(ctx, &chip, callees, format_op(ctx, kind, sizes)).time_s >=
                    0.95 * time_s);
        set_chip_key(ctx, &chip, resources[i / OP_KIND_COUNT % COUNT_OF(resources)], "2x");
        assert_true(estimate_root_cost(ctx, &chip, callees, op).time_s <= 1.01 * time_s);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(v4_elementwise_ops_match_the_cycle_counter),
        cmocka_unit_test(integer_division_by_a_constant_needs_no_long_division),
        cmocka_unit_test(stable_and_64_bit_sorts_move_more_words),
        cmocka_unit_test(top_k_depends_on_k_as_measured),
        cmocka_unit_test(f64_factorizations_are_emulated),
        cmocka_unit_test(block_factorization_calls_are_modeled),
        cmocka_unit_test(op_time_is_monotonic_in_sizes_and_resources),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
