// Fusion and memory space decisions, checked by a program's HBM traffic and peak.
#include "support/testing.h"

#include "support/programs.h"

static const json_t *run_entry(Context *ctx, const char *lines) {
    return run_program(ctx, format_string(ctx, "HloModule m\nENTRY e {\n%s\n}", lines), "--on v6e-1");
}

TEST(reshape_merging_short_dimension_into_lanes_is_unfused) {
    const json_t *report =
        run_entry(ctx, "x = f32[65536,128] parameter(0)\n w = f32[128,3,512] parameter(1)\n"
                       "d = f32[65536,3,512] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n "
                       "r = f32[65536,1536] reshape(d)\n ROOT n = f32[65536,1536] negate(r)");
    assert_near(get_number(find_report_op(report, "r"), "hbm_bytes"), 2 * 4.0 * 65536 * 1536, 0);
}

TEST(channels_first_input_needs_relayout_copy) {
    const json_t *report =
        run_entry(ctx, "x = bf16[64,128,16384] parameter(0)\n w = bf16[3,128,128] parameter(1)\n"
                       "t = bf16[64,16384,128] transpose(x), dimensions={0,2,1}\n ROOT c = "
                       "bf16[64,16382,128] convolution(t, w), window={size=3}, dim_labels=b0f_0io->b0f");
    assert_near(get_number(find_report_op(report, "x.relaid"), "hbm_bytes"), 2 * 2.0 * 64 * 128 * 16384, 0);
}

TEST(a_depthwise_convolution_leaves_the_mxus_idle) {
    const json_t *report =
        run_entry(ctx, "x = f32[16,64,64,256] parameter(0)\n w = f32[3,3,1,256] parameter(1)\n"
                       "ROOT c = f32[16,62,62,256] convolution(x, w), window={size=3x3}, "
                       "dim_labels=b01f_01io->b01f, feature_group_count=256");
    assert_near(get_number(report, "utilization.mxu"), 0, 0);
    assert_true(get_number(report, "utilization.hbm") > 0.5);
}

TEST(a_ragged_dot_never_stores_its_wide_sums) {
    const json_t *report = run_entry(
        ctx,
        "x = bf16[65536,1024] parameter(0)\n w = bf16[16,1024,4096] parameter(1)\n g = s32[16] parameter(2)\n"
        "d = f32[65536,4096] ragged-dot(x, w, g), lhs_contracting_dims={1}, rhs_contracting_dims={1}, "
        "lhs_ragged_dims={0}, rhs_group_dims={0}\n ROOT n = bf16[65536,4096] convert(d)");
    assert_near(get_number(report, "hbm_peak_bytes"), 2.0 * (65536 * 1024 + 16 * 1024 * 4096 + 65536 * 4096),
                0.001);
}

TEST(decoding_reads_only_the_experts_that_it_uses) {
    const json_t *report =
        run_command_json(ctx, "run mixtral-8x7b --on v5p-16 --phase decode --batch 1", nullptr);
    double active_bytes = 2 * 12.9e9 / 8; // Mistral's count of active parameters, over eight chips
    assert_near(get_number(report, "hbm_bytes"), active_bytes, 0.1);
}

TEST(loop_fusion_reuses_dead_operand_buffer) {
    const json_t *report = run_entry(
        ctx,
        "x = f32[16384,16384] parameter(0)\n a = f32[16384,16384] custom-call(x), custom_call_target=\"k\"\n"
        "b = f32[16384,16384] negate(a)\n c = f32[16384,16384] exponential(b)\n ROOT s = f32[8] "
        "custom-call(c), custom_call_target=\"k\"");
    assert_near(get_number(report, "hbm_peak_bytes"), 2 * 4.0 * 16384 * 16384, 0.001);
}

TEST(small_loop_state_stays_on_the_chip) {
    const char *body = "y = bf16[1024,1024] multiply(x, x)";
    assert_near(
        get_number(run_program(ctx, build_loop_program(ctx, 1, 1024, 200, body), "--on v6e-1"), "hbm_bytes"),
        get_number(run_program(ctx, build_loop_program(ctx, 1, 1024, 2, body), "--on v6e-1"), "hbm_bytes"),
        0);
}

TEST(factorization_time_has_per_column_lower_bound) {
    static const char *const targets[] = {"Qr", "LuDecomposition", "Eigh",
                                          "ProductOfElementaryHouseholderReflectors"};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        const json_t *report =
            run_entry(ctx, format_string(ctx,
                                         "x = f32[512,512] parameter(0)\n ROOT q = f32[512,512] "
                                         "custom-call(x), custom_call_target=\"%s\"",
                                         targets[i]));
        assert_true(get_number(report, "step_time_s") > 512 * 100 / get_number(report, "device.clock_hz"));
        assert_contains(get_string(report, "warnings.0"), "textbook algorithm");
    }
}

static const char adder[] =
    "HloModule m\nsum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n";

static const json_t *run_entry_with_reducer(Context *ctx, const char *lines, const char *options) {
    return run_program(ctx, format_string(ctx, "%sENTRY e {\n zero = f32[] constant(0)\n%s\n}", adder, lines),
                       options);
}

TEST(reshape_splitting_lanes_into_few_rows_is_unfused) {
    const json_t *report =
        run_entry(ctx, "x = f32[16384,8192] parameter(0)\n r = f32[16384,4,2048] reshape(x)\n"
                       "ROOT n = f32[16384,4,2048] negate(r)");
    assert_near(get_number(report, "hbm_bytes"), 4 * 4.0 * 16384 * 8192, 0);
}

TEST(repeated_keys_are_stored_before_a_matmul_reads_them) {
    const json_t *report = run_entry(
        ctx, "q = bf16[64,8,128] parameter(0)\n k = bf16[8,65536,128] parameter(1)\n"
             "b = bf16[8,8,65536,128] broadcast(k), dimensions={0,2,3}\n r = bf16[64,65536,128] reshape(b)\n"
             "ROOT d = bf16[64,8,65536] dot(q, r), lhs_batch_dims={0}, rhs_batch_dims={0}, "
             "lhs_contracting_dims={2}, rhs_contracting_dims={2}");
    assert_near(get_number(find_report_op(report, "b"), "hbm_bytes"), 2.0 * (8 + 64) * 65536 * 128, 0);
}

TEST(parameter_of_two_fusions_is_read_from_hbm_once) {
    const char *lines =
        "x = f32[4096,1024] parameter(0)\n s = f32[4096] reduce(x, zero), dimensions={1}, to_apply=sum\n"
        "t = f32[4096] negate(s)\n b = f32[4096,1024] broadcast(t), dimensions={0}\n ROOT y = f32[4096,1024] "
        "add(x, b)";
    double array = 4.0 * 4096 * 1024;
    assert_near(get_number(run_entry_with_reducer(ctx, lines, "--on v6e-1"), "hbm_bytes"), 2 * array, 0.01);
    assert_near(get_number(run_entry_with_reducer(ctx, lines, "--on v6e-1 --set compiler.stage_arguments=0"),
                           "hbm_bytes"),
                3 * array, 0.01);
}

TEST(degenerate_reduce_is_free) {
    const json_t *report =
        run_entry_with_reducer(ctx,
                               "x = f32[8192,8192] parameter(0)\n r = f32[8192,8192,1] reshape(x)\n"
                               "s = f32[8192,8192] reduce(r, zero), dimensions={2}, to_apply=sum\n ROOT n = "
                               "f32[8192,8192] negate(s)",
                               "--on v6e-1");
    assert_near(
        get_number(report, "step_time_s"),
        get_number(run_entry(ctx, "x = f32[8192,8192] parameter(0)\n ROOT n = f32[8192,8192] negate(x)"),
                   "step_time_s"),
        1e-9);
}

TEST(a_long_chain_from_an_iota_is_never_stored) {
    Buffer lines = buffer_new(ctx);
    buffer_puts(&lines, "x = s32[8192,8192] parameter(0)\n v0 = s32[8192,8192] iota(), iota_dimension=1\n");
    for (int i = 1; i <= 250; i++)
        buffer_printf(&lines, "v%d = s32[8192,8192] xor(v%d, v0)\n", i, i - 1);
    buffer_puts(&lines, "ROOT y = s32[8192,8192] add(x, v250)");
    assert_near(get_number(run_entry(ctx, lines.data), "hbm_peak_bytes"), 2 * 4.0 * 8192 * 8192, 0.001);
}

TEST(cumsum_hbm_traffic_depends_on_scanned_dimension) {
    const char *format = "x = f32[16384,16384] parameter(0)\n ROOT y = f32[16384,16384] reduce-window(x, "
                         "zero), window={%s}, to_apply=sum";
    double pass = 2 * 4.0 * 16384 * 16384;
    assert_near(get_number(run_entry_with_reducer(
                               ctx, format_string(ctx, format, "size=16384x1 pad=16383_0x0_0"), "--on v6e-1"),
                           "hbm_bytes"),
                2.5 * pass, 0);
    assert_near(get_number(run_entry_with_reducer(
                               ctx, format_string(ctx, format, "size=1x16384 pad=0_0x16383_0"), "--on v6e-1"),
                           "hbm_bytes"),
                6.5 * pass, 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshape_merging_short_dimension_into_lanes_is_unfused),
        cmocka_unit_test(channels_first_input_needs_relayout_copy),
        cmocka_unit_test(a_depthwise_convolution_leaves_the_mxus_idle),
        cmocka_unit_test(a_ragged_dot_never_stores_its_wide_sums),
        cmocka_unit_test(decoding_reads_only_the_experts_that_it_uses),
        cmocka_unit_test(loop_fusion_reuses_dead_operand_buffer),
        cmocka_unit_test(small_loop_state_stays_on_the_chip),
        cmocka_unit_test(factorization_time_has_per_column_lower_bound),
        cmocka_unit_test(reshape_splitting_lanes_into_few_rows_is_unfused),
        cmocka_unit_test(repeated_keys_are_stored_before_a_matmul_reads_them),
        cmocka_unit_test(parameter_of_two_fusions_is_read_from_hbm_once),
        cmocka_unit_test(degenerate_reduce_is_free),
        cmocka_unit_test(a_long_chain_from_an_iota_is_never_stored),
        cmocka_unit_test(cumsum_hbm_traffic_depends_on_scanned_dimension),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
