// The layouts of convolutions and dots, against those that XLA chose for v6e, and the copies that follow from
// them.
#include "support/testing.h"

#include <math.h>

#include "support/programs.h"

typedef struct {
    int batch, side, input_features, output_features;
} ConvolutionSize;

// An NCHW program that transposes to NHWC and back around a 3x3 convolution. `tail` reads `y`.
static const char *make_program(Context *ctx, ConvolutionSize size, const char *tail) {
    int b = size.batch, s = size.side, c = size.input_features, f = size.output_features;
    return format_string(
        ctx,
        "HloModule m\nsum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
        "ENTRY e {\n x = f32[%d,%d,%d,%d] parameter(0)\n w = f32[3,3,%d,%d] parameter(1)\n"
        "t = f32[%d,%d,%d,%d] transpose(x), dimensions={0,2,3,1}\n"
        "c = f32[%d,%d,%d,%d] convolution(t, w), window={size=3x3}, dim_labels=b01f_01io->b01f\n"
        "y = f32[%d,%d,%d,%d] transpose(c), dimensions={0,3,1,2}\n%s\n}",
        b, c, s, s, c, f, b, s, s, c, b, s - 2, s - 2, f, b, f, s - 2, s - 2, tail);
}

static const char *dump_plan(Context *ctx, const char *program) {
    return run_command_output(ctx, "run --on v6e-1 --dump-plan /dev/null", program, "dump-plan");
}

// As in a profiled training step: f32[256,32,222,222]{0,1,3,2}, from an argument that is not copied.
TEST(a_large_batch_of_rgb_images_lies_in_the_lanes) {
    const char *program = make_program(ctx, (ConvolutionSize){256, 224, 3, 32}, "");
    assert_contains(dump_plan(ctx, program), "f32[256,32,222,222]{0,1,3,2:");
    assert_null(find_report_op(run_program(ctx, program, "--on v6e-1"), "x.relaid"));
}

// XLA copies an f32[8,32,32,16] argument to bf16, with the features in the lanes and the batch in the
// sublanes.
TEST(a_small_batch_lies_in_the_sublanes_and_its_copy_is_bf16) {
    const char *program = make_program(ctx, (ConvolutionSize){8, 32, 16, 32}, "");
    const char *plan = dump_plan(ctx, program);
    assert_contains(plan, "bf16[8,16,32,32]{1,0,3,2:");
    assert_near(simulate_step_time(ctx, plan, "--on v6e-1"), simulate_step_time(ctx, program, "--on v6e-1"),
                1e-9);
}

TEST(a_copy_that_the_vector_unit_reads_stays_f32) {
    const char *program = make_program(ctx, (ConvolutionSize){8, 32, 16, 32},
                                       "n = f32[8,16,32,32] negate(x)\n"
                                       "ROOT r = (f32[8,32,30,30], f32[8,16,32,32]) tuple(y, n)");
    assert_contains(dump_plan(ctx, program), "x.relaid = f32[8,16,32,32]{1,0,3,2:");
}

TEST(the_reshape_of_a_group_norm_moves_no_data) {
    const char *program = make_program(ctx, (ConvolutionSize){256, 66, 8, 48},
                                       "g = f32[256,8,24576] reshape(y)\n z = f32[] constant(0)\n"
                                       "ROOT r = f32[256,8] reduce(g, z), dimensions={2}, to_apply=sum");
    const json_t *report = run_program(ctx, program, "--on v6e-1");
    double output_bytes = 4.0 * 256 * 48 * 64 * 64;
    assert_true(get_number(report, "hbm_bytes") < output_bytes);
}

TEST(more_of_a_unit_never_slows_a_convolution) {
    static const char *const keys[] = {"mxu.count", "xlu.count", "vpu.alus", "hbm.bandwidth"};
    static const char *const slices[] = {"v5e-1", "v6e-1", "v5p-8"};
    uint64_t seed = 23;
    for (int i = 0; i < 100; i++) {
        ConvolutionSize size = {
            (int)pow(2, 8 * draw_random_fraction(&seed)), (int)draw_random_integer(&seed, 8, 96),
            (int)pow(2, 8 * draw_random_fraction(&seed)), (int)pow(2, 8 * draw_random_fraction(&seed))};
        const char *program = make_program(ctx, size, "");
        const char *options = format_string(ctx, "--on %s", slices[i % COUNT_OF(slices)]);
        const char *doubled = format_string(ctx, "%s --set %s=2x", options, keys[i % COUNT_OF(keys)]);
        if (simulate_step_time(ctx, program, doubled) > 1.01 * simulate_step_time(ctx, program, options))
            fail_test("%s slows\n%s", doubled, program);
    }
}

TEST(a_transpose_before_a_dot_costs_what_the_transposed_dot_does) {
    const char *operands =
        "HloModule m\nENTRY e {\n a = f32[4096,1024] parameter(0)\n b = f32[4096,8192] parameter(1)\n";
    const char *folded =
        "ROOT d = f32[1024,8192] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}";
    const char *transposed =
        "t = f32[1024,4096] transpose(a), dimensions={1,0}\n"
        "ROOT d = f32[1024,8192] dot(t, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    assert_near(simulate_step_time(ctx, format_string(ctx, "%s%s\n}", operands, transposed), "--on v6e-1"),
                simulate_step_time(ctx, format_string(ctx, "%s%s\n}", operands, folded), "--on v6e-1"), 1e-9);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_batch_of_rgb_images_lies_in_the_lanes),
        cmocka_unit_test(a_small_batch_lies_in_the_sublanes_and_its_copy_is_bf16),
        cmocka_unit_test(a_copy_that_the_vector_unit_reads_stays_f32),
        cmocka_unit_test(the_reshape_of_a_group_norm_moves_no_data),
        cmocka_unit_test(a_transpose_before_a_dot_costs_what_the_transposed_dot_does),
        cmocka_unit_test(more_of_a_unit_never_slows_a_convolution),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
