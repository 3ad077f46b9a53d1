// What the compiler model fuses, lays out and keeps on the chip, seen in the ops that a run reports.
#include <string.h>

#include "support/testing.h"

constexpr int MIB = 1 << 20;

static const char *const combiners = "sum {\n x = f32[] parameter(0)\n y = f32[] parameter(1)\n"
                                     "ROOT z = f32[] add(x, y)\n}\n";
static const char *const dot_dimensions = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";

static json_t *run_entry(Context *ctx, const char *options, const char *body) {
    return run_command_json(ctx, format_string(ctx, "run %s", options),
                            format_string(ctx, "HloModule m\n%sENTRY main {\n%s\n}\n", combiners, body));
}

static int count_ops(const json_t *report, const char *opcode) {
    int count = 0;
    const json_t *ops = get_json(report, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++)
        count += !strcmp(get_string(json_array_get(ops, i), "opcode"), opcode);
    return count;
}

TEST(a_chain_of_elementwise_ops_moves_its_operands_and_result_once) {
    json_t *report = run_entry(ctx, "--on v3-8",
                               "a = f32[1024,1024] parameter(0)\n b = f32[1024,1024] parameter(1)\n"
                               "c = f32[1024,1024] add(a, b)\n d = f32[1024,1024] tanh(c)\n"
                               "ROOT e = f32[1024,1024] multiply(c, d)");
    assert_int_equal(json_array_size(get_json(report, "ops")), 1);
    assert_near(get_number(report, "hbm_bytes"), 3 * 4 * MIB, 0);
}

TEST(a_widened_array_is_never_stored) {
    json_t *report =
        run_entry(ctx, "--on v3-8",
                  "a = bf16[1024,1024] parameter(0)\n w = f32[1024,1024] convert(a)\n"
                  "zero = f32[] constant(0)\n s = f32[1024] reduce(w, zero), dimensions={1}, to_apply=sum\n"
                  "b = f32[1024,1024] broadcast(s), dimensions={0}\n d = f32[1024,1024] divide(w, b)\n"
                  "ROOT r = bf16[1024,1024] convert(d)");
    assert_near(get_number(report, "hbm_bytes"), 3 * 2 * MIB, 0.01); // two reads and one write
}

static const char *make_gated_block(Context *ctx) {
    return format_string(ctx,
                         "x = bf16[256,256] parameter(0)\n g = bf16[256,1024] parameter(1)\n"
                         "u = bf16[256,1024] parameter(2)\n o = bf16[1024,256] parameter(3)\n"
                         "gate = bf16[256,1024] dot(x, g), %s\n up = bf16[256,1024] dot(x, u), %s\n"
                         "t = bf16[256,1024] tanh(gate)\n h = bf16[256,1024] multiply(t, up)\n"
                         "ROOT y = bf16[256,256] dot(h, o), %s",
                         dot_dimensions, dot_dimensions, dot_dimensions);
}

TEST(activations_fuse_into_the_matmuls_and_stay_in_vmem) {
    json_t *report = run_entry(ctx, "--on v5e-1", make_gated_block(ctx));
    assert_int_equal(count_ops(report, "fusion"), 3);
    double weights = 3 * 256 * 1024 * 2, row_block = 256 * 256 * 2;
    assert_near(get_number(report, "hbm_bytes"), weights + 3 * row_block, 0); // x twice, and y

    // With no free VMEM, one matmul's result and the product of both are written to HBM and read back.
    json_t *spilled = run_entry(ctx, "--on v5e-1 --set vmem.scoped_share=1", make_gated_block(ctx));
    assert_near(get_number(spilled, "hbm_bytes") - get_number(report, "hbm_bytes"), 4 * 256 * 1024 * 2, 0);
}

static json_t *run_matmul(Context *ctx, int m, int n) {
    return run_entry(ctx, "--on v5e-1",
                     format_string(ctx,
                                   "a = bf16[%d,4096] parameter(0)\n b = bf16[4096,%d] parameter(1)\n"
                                   "ROOT c = bf16[%d,%d] dot(a, b), %s",
                                   m, n, m, n, dot_dimensions));
}

// NPUsim measured these three on a v5e; only in the first does the copy of the weights show.
TEST(cross_program_prefetch_skips_large_weights_and_single_rows) {
    assert_near(get_number(run_matmul(ctx, 128, 4096), "step_time_s"), 71.70e-6, 0.06);
    assert_near(get_number(run_matmul(ctx, 128, 28672), "step_time_s"), 327.77e-6, 0.06);
    assert_near(get_number(run_matmul(ctx, 1, 4096), "step_time_s"), 46.24e-6, 0.06);
}

TEST(less_vmem_never_speeds_up_single_matmul) {
    static const char *const products[] = {"32x4096x4096", "512x8192x4096", "4096x4096x4096"};
    for (int i = 0; i < COUNT_OF(products); i++) {
        double previous_s = 0;
        for (int mib = 512; mib >= 1; mib /= 2) {
            const char *line =
                format_string(ctx, "gemm %s --on v6e-1 --set vmem.size=%dMiB", products[i], mib);
            double time_s = get_number(run_command_json(ctx, line, nullptr), "step_time_s");
            assert_true(time_s >= previous_s);
            previous_s = time_s;
        }
    }
}

TEST(a_loop_fetches_its_weights_while_a_collective_runs) {
    const char *line = "run llama3-8b --phase decode --on v6e-8 --batch 8";
    json_t *large_memory = run_command_json(ctx, line, nullptr);
    json_t *full =
        run_command_json(ctx, format_string(ctx, "%s --set vmem.scoped_share=0.99", line), nullptr);
    assert_true(get_number(large_memory, "step_time_s") < 0.95 * get_number(full, "step_time_s"));
    assert_near(get_number(large_memory, "hbm_bytes"), get_number(full, "hbm_bytes"),
                0.01); // the same bytes, earlier
}

TEST(a_narrow_array_is_laid_out_without_padding) {
    json_t *report =
        run_entry(ctx, "--on v6e-1", "a = f32[131072,8] parameter(0)\n ROOT b = f32[131072,8] negate(a)");
    assert_near(get_number(report, "hbm_bytes"), 2 * 4 * MIB, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_elementwise_ops_moves_its_operands_and_result_once),
        cmocka_unit_test(a_widened_array_is_never_stored),
        cmocka_unit_test(activations_fuse_into_the_matmuls_and_stay_in_vmem),
        cmocka_unit_test(cross_program_prefetch_skips_large_weights_and_single_rows),
        cmocka_unit_test(less_vmem_never_speeds_up_single_matmul),
        cmocka_unit_test(a_loop_fetches_its_weights_while_a_collective_runs),
        cmocka_unit_test(a_narrow_array_is_laid_out_without_padding),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
