// Which values the fusion pass stores, as HBM traffic that is counted by hand. No buffer stays in VMEM.
#include "support/testing.h"

#include "support/programs.h"

constexpr double F32_ARRAY_BYTES = 4.0 * 4096 * 4096;
static const char NO_VMEM_OPTIONS[] = "--on v6e-1 --set vmem.scoped_share=1";

#define ARRAY "f32[4096,4096]"
#define CONTRACTION "lhs_contracting_dims={1}, rhs_contracting_dims={0}"

static const json_t *run_entry(Context *ctx, const char *lines, const char *options) {
    return run_program(ctx,
                       format_string(ctx,
                                     "HloModule m\n"
                                     "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                                     "ROOT c = f32[] add(a, b)\n}\n"
                                     "max {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n"
                                     "ROOT c = f32[] maximum(a, b)\n}\n"
                                     "ENTRY e {\n zero = f32[] constant(0)\n%s\n}",
                                     lines),
                       options);
}

// In units of one f32[4096,4096].
static double count_array_transfers(Context *ctx, const char *lines) {
    return get_number(run_entry(ctx, lines, NO_VMEM_OPTIONS), "hbm_bytes") / F32_ARRAY_BYTES;
}

static size_t count_ops(const json_t *report) {
    return json_array_size(get_json(report, "ops"));
}

TEST(a_softmax_reads_its_rows_twice) {
    const char *lines =
        "x = " ARRAY " parameter(0)\n m = f32[4096] reduce(x, zero), dimensions={1}, to_apply=max\n"
        "mb = " ARRAY " broadcast(m), dimensions={0}\n d = " ARRAY " subtract(x, mb)\n"
        "e = " ARRAY " exponential(d)\n s = f32[4096] reduce(e, zero), dimensions={1}, to_apply=sum\n"
        "sb = " ARRAY " broadcast(s), dimensions={0}\n ROOT y = " ARRAY " divide(e, sb)";
    assert_near(count_array_transfers(ctx, lines), 3, 0.01);
}

TEST(independent_reduces_share_a_read_even_if_the_first_is_used_in_between) {
    const char *lines =
        "x = " ARRAY " parameter(0)\n s = f32[4096] reduce(x, zero), dimensions={1}, to_apply=sum\n"
        "r = f32[4096] rsqrt(s)\n q = " ARRAY " multiply(x, x)\n"
        "t = f32[4096] reduce(q, zero), dimensions={1}, to_apply=sum\n"
        "ROOT y = (f32[4096], f32[4096]) tuple(r, t)";
    assert_near(count_array_transfers(ctx, lines), 1, 0.01);
}

TEST(a_reduce_ends_its_fusion) {
    const char *lines =
        "x = " ARRAY " parameter(0)\n s = f32[4096] reduce(x, zero), dimensions={1}, to_apply=sum\n"
        "ROOT y = %s";
    assert_int_equal(
        count_ops(run_entry(ctx, format_string(ctx, lines, "f32[4096] rsqrt(s)"), NO_VMEM_OPTIONS)), 2);
    assert_int_equal(
        count_ops(run_entry(ctx, format_string(ctx, lines, "bf16[4096] convert(s)"), NO_VMEM_OPTIONS)), 1);
}

TEST(a_matrix_vector_product_fuses_like_a_reduce) {
    const char *lines = "w = " ARRAY " parameter(0)\n v = f32[4096] parameter(1)\n n = f32[4096] negate(v)\n"
                        "d = f32[4096] dot(w, n), " CONTRACTION "\n ROOT y = f32[4096] tanh(d)";
    assert_int_equal(count_ops(run_entry(ctx, lines, NO_VMEM_OPTIONS)), 3);
}

TEST(a_matmul_that_replaces_its_loop_state_reads_a_copy) {
    const char *body = "d = bf16[1024,1024] dot(x, w), " CONTRACTION "\n y = bf16[1024,1024] add(d, x)";
    assert_non_null(find_report_op(
        run_program(ctx, build_loop_program(ctx, 1, 1024, 4, body), NO_VMEM_OPTIONS), "x.kept"));
}

// A profile of a v6e training step has 0.66 to 0.73 us for dynamic slices of 384 bytes to 48 KiB.
TEST(a_dynamic_slice_of_hbm_waits_for_its_dma_and_a_static_slice_does_not) {
    const char *lines =
        "x = f32[4096,128] parameter(0)\n i = s32[] parameter(1)\n origin = s32[] constant(0)\n"
        "ROOT y = f32[8,128] %s";
    const char *dynamic =
        format_string(ctx, lines, "dynamic-slice(x, i, origin), dynamic_slice_sizes={8,128}");
    assert_near(get_number(find_report_op(run_entry(ctx, dynamic, NO_VMEM_OPTIONS), "y"), "time_s"), 0.7e-6,
                0.4);
    const char *fixed = format_string(ctx, lines, "slice(x), slice={[8:16], [0:128]}");
    const char *options = format_string(ctx, "%s --set dma.dynamic_latency=1ms", NO_VMEM_OPTIONS);
    assert_true(get_number(run_entry(ctx, dynamic, options), "step_time_s") > 1e-3);
    assert_true(get_number(run_entry(ctx, fixed, options), "step_time_s") < 1e-4);
}

TEST(the_computed_operands_of_a_concatenate_are_stored) {
    const char *lines = "a = " ARRAY " parameter(0)\n b = " ARRAY " parameter(1)\n n = " ARRAY " negate(a)\n"
                        "ROOT y = f32[4096,8192] concatenate(n, b), dimensions={1}";
    assert_near(count_array_transfers(ctx, lines), 2 + 4, 0.01);
}

// `v`, a sum of `input_count` parameters, is read by a row sum and then by a division by that sum.
static const char *create_normalized_sum(Context *ctx, int input_count) {
    Buffer lines = buffer_new(ctx);
    buffer_puts(&lines, "v0 = " ARRAY " parameter(0)\n");
    for (int i = 1; i < input_count; i++)
        buffer_printf(&lines, "x%d = " ARRAY " parameter(%d)\n v%d = " ARRAY " add(v%d, x%d)\n", i, i, i,
                      i - 1, i);
    buffer_printf(&lines,
                  "s = f32[4096] reduce(v%d, zero), dimensions={1}, to_apply=sum\n"
                  "sb = " ARRAY " broadcast(s), dimensions={0}\n ROOT y = " ARRAY " divide(v%d, sb)",
                  input_count - 1, input_count - 1);
    return lines.data;
}

TEST(a_value_is_recomputed_from_few_inputs_and_stored_if_it_has_many) {
    assert_near(count_array_transfers(ctx, create_normalized_sum(ctx, 2)), 2 + 2 + 1, 0.01);
    assert_near(count_array_transfers(ctx, create_normalized_sum(ctx, 6)), 6 + 1 + 1 + 1, 0.01);
}

TEST(expensive_arithmetic_is_stored_instead_of_recomputed) {
    const json_t *report =
        run_entry(ctx, create_normalized_sum(ctx, 2),
                  format_string(ctx, "%s --set compiler.recompute_op_bytes=100", NO_VMEM_OPTIONS));
    assert_non_null(find_report_op(report, "s"));
    assert_near(get_number(find_report_op(report, "s"), "hbm_bytes"), 3 * F32_ARRAY_BYTES, 0.01);
}

TEST(siblings_share_one_read_up_to_the_output_limit) {
    constexpr int SIBLING_COUNT = 16;
    Buffer lines = buffer_new(ctx), shapes = buffer_new(ctx), names = buffer_new(ctx);
    buffer_puts(&lines, "x = " ARRAY " parameter(0)\n");
    for (int i = 0; i < SIBLING_COUNT; i++) {
        buffer_printf(&lines,
                      "c%d = f32[] constant(%d)\n b%d = " ARRAY " broadcast(c%d), dimensions={}\n"
                      "y%d = " ARRAY " add(x, b%d)\n",
                      i, i + 1, i, i, i, i);
        buffer_printf(&shapes, "%s" ARRAY, i ? ", " : "");
        buffer_printf(&names, "%sy%d", i ? ", " : "", i);
    }
    buffer_printf(&lines, "ROOT t = (%s) tuple(%s)", shapes.data, names.data);
    assert_near(count_array_transfers(ctx, lines.data), 1 + SIBLING_COUNT, 0.01);
    const char *options = format_string(ctx, "%s --set compiler.fusion_max_outputs=1", NO_VMEM_OPTIONS);
    assert_int_equal(count_ops(run_entry(ctx, lines.data, options)), SIBLING_COUNT);
}

TEST(an_f32_value_that_only_matmuls_read_is_stored_as_bf16) {
    const char *lines =
        "x = " ARRAY " parameter(0)\n w = " ARRAY " parameter(1)\n"
        "h = " ARRAY " dot(x, w), " CONTRACTION "\n ROOT y = " ARRAY " dot(h, w), " CONTRACTION "%s";
    const json_t *rounded = run_entry(ctx, format_string(ctx, lines, ""), NO_VMEM_OPTIONS);
    assert_near(get_number(rounded, "hbm_peak_bytes"), 3.5 * F32_ARRAY_BYTES, 0.01);
    const json_t *exact =
        run_entry(ctx, format_string(ctx, lines, ", operand_precision={highest,highest}"), NO_VMEM_OPTIONS);
    assert_near(get_number(exact, "hbm_peak_bytes"), 4 * F32_ARRAY_BYTES, 0.01);
}

static const char *create_mlp(Context *ctx, int rows, int width, int hidden) {
    return format_string(ctx,
                         "x = bf16[%1$d,%2$d] parameter(0)\n u = bf16[%2$d,%3$d] parameter(1)\n"
                         "d = bf16[%3$d,%2$d] parameter(2)\n h = bf16[%1$d,%3$d] dot(x, u), " CONTRACTION "\n"
                         "t = bf16[%1$d,%3$d] tanh(h)\n ROOT y = bf16[%1$d,%2$d] dot(t, d), " CONTRACTION,
                         rows, width, hidden);
}

TEST(two_matmuls_with_small_weights_share_a_fusion) {
    constexpr int ROWS = 65536;
    constexpr int WIDTH = 256;
    constexpr int HIDDEN = 1024;
    const char *lines = create_mlp(ctx, ROWS, WIDTH, HIDDEN);
    const json_t *nested = run_entry(ctx, lines, NO_VMEM_OPTIONS);
    assert_int_equal(count_ops(nested), 1);
    assert_near(get_number(find_report_op(nested, "y"), "flops"), 2 * 2.0 * ROWS * WIDTH * HIDDEN, 0.01);
    assert_near(get_number(nested, "hbm_bytes"), 2 * 2.0 * (ROWS * WIDTH + WIDTH * HIDDEN), 0.05);
    const char *options = format_string(ctx, "%s --set compiler.nested_matmul_bytes=0", NO_VMEM_OPTIONS);
    assert_int_equal(count_ops(run_entry(ctx, lines, options)), 2);
}

TEST(wider_mlp_is_never_five_percent_faster) {
    static const char *const slices[] = {"--on v5e-1", "--on v6e-1", "--on v5p-8", "--on tpu7x-8"};
    uint64_t seed = 23;
    for (int trial = 0; trial < 16; trial++) {
        int rows = 8 << draw_random_integer(&seed, 0, 12), width = 256 << draw_random_integer(&seed, 0, 2);
        const char *slice =
            format_string(ctx, "%s --set vmem.scoped_share=1", slices[trial % COUNT_OF(slices)]);
        double previous_s = 0;
        for (int hidden = 512; hidden <= 4608; hidden += 256) {
            double time_s =
                get_number(run_entry(ctx, create_mlp(ctx, rows, width, hidden), slice), "step_time_s");
            if (time_s < 0.95 * previous_s)
                fail_test("%dx%dx%d %s takes %g s, and a narrower MLP %g s", rows, width, hidden, slice,
                          time_s, previous_s);
            previous_s = time_s;
        }
    }
}

TEST(fusion_limits_never_change_the_matmul_flops) {
    for (uint64_t seed = 1; seed <= 12; seed++) {
        RandomProgram program = generate_random_program(ctx, seed);
        uint64_t state = seed;
        const char *options = format_string(
            ctx, "--on v6e-16 --set compiler.fusion_max_ops=%d --set compiler.fusion_max_outputs=%d",
            (int)draw_random_integer(&state, 1, 8), (int)draw_random_integer(&state, 1, 3));
        assert_near(get_number(run_program(ctx, program.text, options), "flops"), program.matmul_flops, 1e-6);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_softmax_reads_its_rows_twice),
        cmocka_unit_test(independent_reduces_share_a_read_even_if_the_first_is_used_in_between),
        cmocka_unit_test(a_reduce_ends_its_fusion),
        cmocka_unit_test(a_matrix_vector_product_fuses_like_a_reduce),
        cmocka_unit_test(a_matmul_that_replaces_its_loop_state_reads_a_copy),
        cmocka_unit_test(a_dynamic_slice_of_hbm_waits_for_its_dma_and_a_static_slice_does_not),
        cmocka_unit_test(the_computed_operands_of_a_concatenate_are_stored),
        cmocka_unit_test(a_value_is_recomputed_from_few_inputs_and_stored_if_it_has_many),
        cmocka_unit_test(expensive_arithmetic_is_stored_instead_of_recomputed),
        cmocka_unit_test(siblings_share_one_read_up_to_the_output_limit),
        cmocka_unit_test(an_f32_value_that_only_matmuls_read_is_stored_as_bf16),
        cmocka_unit_test(two_matmuls_with_small_weights_share_a_fusion),
        cmocka_unit_test(wider_mlp_is_never_five_percent_faster),
        cmocka_unit_test(fusion_limits_never_change_the_matmul_flops),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
