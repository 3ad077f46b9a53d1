// Prefetches within a program, across loop iterations and across programs.
#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "support/programs.h"
#include "support/testing.h"

#define CONTRACTION "lhs_contracting_dims={1}, rhs_contracting_dims={0}"

// With these options, HBM transfers exactly HBM_RATE bytes a second.
#define CHIP "--on v5e-1 --set hbm.bandwidth=800GB/s --set hbm.efficiency=1"
constexpr double HBM_RATE = 800e9;
constexpr double MIB = 1 << 20;

// x0 times `matmul_count` different square weights, in sequence.
static const char *make_chain(Context *ctx, int row_count, int width, int matmul_count) {
    Buffer text = buffer_new(ctx);
    buffer_printf(&text, "HloModule m\nENTRY e {\n x0 = bf16[%d,%d] parameter(0)\n", row_count, width);
    for (int i = 1; i <= matmul_count; i++)
        buffer_printf(&text, " w%d = bf16[%d,%d] parameter(%d)\n %sx%d = bf16[%d,%d] dot(x%d, w%d), %s\n", i,
                      width, width, i, i == matmul_count ? "ROOT " : "", i, row_count, width, i - 1, i,
                      CONTRACTION);
    buffer_puts(&text, "}\n");
    return text.data;
}

// On v5e, each further matmul of such a chain was measured to add only the transfer time of its weights.
TEST(a_chain_of_memory_bound_matmuls_keeps_hbm_busy) {
    double added_s = simulate_step_time(ctx, make_chain(ctx, 96, 1536, 24), CHIP) -
                     simulate_step_time(ctx, make_chain(ctx, 96, 1536, 8), CHIP);
    assert_near(added_s, 16 * 2.0 * 1536 * 1536 / HBM_RATE, 0.1);
}

// A compute-bound matmul is followed by a memory-bound one, whose weights are 256 MiB.
static const char *const large_weights =
    "HloModule m\nENTRY e {\n x = bf16[2048,2048] parameter(0)\n u = bf16[2048,2048] parameter(1)\n"
    " w = bf16[2048,65536] parameter(2)\n h = bf16[2048,2048] dot(x, u), " CONTRACTION "\n"
    " s = bf16[16,2048] slice(h), slice={[0:16], [0:2048]}\n"
    " y = bf16[16,65536] dot(s, w), " CONTRACTION "\n"
    " ROOT r = (bf16[2048,2048], bf16[16,65536]) tuple(h, y)\n}";

TEST(an_operand_larger_than_vmem_is_prefetched_in_part) {
    json_t *report = run_program(ctx, large_weights, CHIP " --set vmem.prefetch_limit=0");
    double array_bytes = 2.0 * 2048 * 2048, weight_bytes = 2.0 * 2048 * 65536;
    double total_bytes = 3 * array_bytes + weight_bytes + 2.0 * 16 * 65536;
    assert_true(get_number(find_report_op(report, "y"), "hbm_bytes") < weight_bytes - 16 * MIB);
    assert_near(get_number(report, "step_time_s"), get_number(report, "hbm_bytes") / HBM_RATE, 0.03);
    assert_true(get_number(report, "hbm_bytes") >= total_bytes);
}

static const char *dump_plan(Context *ctx, const char *text) {
    const char *path = get_scratch_path(ctx, "plan.hlo");
    run_command_json(ctx, format_string(ctx, "run " CHIP " --dump-plan %s", path), text);
    return read_source(ctx, path).data;
}

TEST(a_dumped_plan_keeps_its_partial_prefetches) {
    const char *plan = dump_plan(ctx, large_weights);
    assert_contains(plan, "prefetched_bytes");
    assert_near(simulate_step_time(ctx, plan, CHIP), simulate_step_time(ctx, large_weights, CHIP), 1e-6);
    assert_near(simulate_step_time(ctx, plan, CHIP " --recompile"),
                simulate_step_time(ctx, large_weights, CHIP), 0.01);
    json_t *with_less_vmem = run_program(ctx, plan, CHIP " --set vmem.size=16MiB");
    assert_true(get_number(with_less_vmem, "hbm_bytes") >= 256 * MIB);
}

static const char *make_single_matmul(Context *ctx, const char *weight_type, int width) {
    return format_string(ctx,
                         "HloModule m\nENTRY e {\n x = bf16[256,4096] parameter(0)\n"
                         " w = %s[4096,%d] parameter(1)\n c = bf16[4096,%d] convert(w)\n"
                         " ROOT y = bf16[256,%d] dot(x, c), " CONTRACTION "\n}",
                         weight_type, width, width, width);
}

static double get_mxu_time(int width) {
    return 2.0 * 256 * 4096 * width / 197e12;
}

// XLA's v5e programs copy in weights of up to 112 MiB, int8 ones too, before the matmul starts. Measured, a
// 256x8192x8192 matmul takes 272 us with int8 weights, the sum of its copy and its compute, and only 200 us
// with bf16 weights, which are over the limit.
TEST(a_matmul_waits_for_a_cross_program_prefetch_up_to_the_limit) {
    double below_s = simulate_step_time(ctx, make_single_matmul(ctx, "bf16", 14336), CHIP);
    double above_s = simulate_step_time(ctx, make_single_matmul(ctx, "bf16", 14464), CHIP);
    assert_near(below_s, 112 * MIB / HBM_RATE + get_mxu_time(14336), 0.1);
    assert_true(above_s < 0.75 * below_s);
    assert_near(simulate_step_time(ctx, make_single_matmul(ctx, "s8", 14336), CHIP),
                56 * MIB / HBM_RATE + get_mxu_time(14336), 0.1);
}

TEST(compiled_module_time_includes_cross_program_prefetch) {
    const char *text =
        "HloModule m, is_scheduled=true\nENTRY e {\n"
        " w = f32[2048,2048]{1,0:T(8,128)} parameter(0)\n"
        " start = (f32[2048,2048]{1,0:T(8,128)S(1)}, f32[2048,2048]{1,0:T(8,128)}, u32[]{:S(2)})"
        " copy-start(w), cross_program_prefetch_index=0\n"
        " ROOT done = f32[2048,2048]{1,0:T(8,128)S(1)} copy-done(start)\n}";
    assert_near(simulate_step_time(ctx, text, CHIP), 16 * MIB / HBM_RATE, 0.05);
}

// Each iteration starts with a memory-bound matmul, and ends with a compute-bound one that depends on it.
static const char *make_layer_loop(Context *ctx, int iteration_count) {
#define STATE "(s32[], bf16[2048,2048], bf16[64,2048,8192])"
    return format_string(
        ctx,
        "HloModule m\nbody {\n s = " STATE " parameter(0)\n i = s32[] get-tuple-element(s), index=0\n"
        " x = bf16[2048,2048] get-tuple-element(s), index=1\n"
        " stack = bf16[64,2048,8192] get-tuple-element(s), index=2\n zero = s32[] constant(0)\n"
        " layer = bf16[1,2048,8192] dynamic-slice(stack, i, zero, zero), dynamic_slice_sizes={1,2048,8192}\n"
        " w = bf16[2048,8192] reshape(layer)\n rows = bf16[16,2048] slice(x), slice={[0:16], [0:2048]}\n"
        " h = bf16[16,8192] dot(rows, w), " CONTRACTION "\n"
        " part = bf16[16,2048] slice(h), slice={[0:16], [0:2048]}\n"
        " updated = bf16[2048,2048] dynamic-update-slice(x, part, zero, zero)\n"
        " y = bf16[2048,2048] dot(updated, updated), " CONTRACTION "\n"
        " one = s32[] constant(1)\n next = s32[] add(i, one)\n ROOT t = " STATE " tuple(next, y, stack)\n}\n"
        "condition {\n s = " STATE " parameter(0)\n i = s32[] get-tuple-element(s), index=0\n"
        " n = s32[] constant(%d)\n ROOT c = pred[] compare(i, n), direction=LT\n}\n"
        "ENTRY e {\n x = bf16[2048,2048] parameter(0)\n stack = bf16[64,2048,8192] parameter(1)\n"
        " zero = s32[] constant(0)\n s = " STATE " tuple(zero, x, stack)\n"
        " loop = " STATE " while(s), condition=condition, body=body\n"
        " ROOT r = bf16[2048,2048] get-tuple-element(loop), index=1\n}",
        iteration_count);
}

TEST(an_iteration_prefetches_the_weights_of_the_next) {
    double compute_s = 2.0 * 2048 * 2048 * 2048 / 197e12, weights_s = 32 * MIB / HBM_RATE;
    json_t *report = run_program(ctx, make_layer_loop(ctx, 64), CHIP);
    assert_true(get_number(report, "step_time_s") < 64 * (compute_s + 0.6 * weights_s));
    assert_true(get_number(report, "hbm_bytes") >= 64 * 32 * MIB);
    // The first iteration has no predecessor.
    assert_true(simulate_step_time(ctx, make_layer_loop(ctx, 2), CHIP) > 2 * compute_s + weights_s);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_memory_bound_matmuls_keeps_hbm_busy),
        cmocka_unit_test(an_operand_larger_than_vmem_is_prefetched_in_part),
        cmocka_unit_test(a_dumped_plan_keeps_its_partial_prefetches),
        cmocka_unit_test(a_matmul_waits_for_a_cross_program_prefetch_up_to_the_limit),
        cmocka_unit_test(compiled_module_time_includes_cross_program_prefetch),
        cmocka_unit_test(an_iteration_prefetches_the_weights_of_the_next),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
