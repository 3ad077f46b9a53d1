// Kernels that are timed from their names and shapes.
#include "commands/options/options.h"
#include "support/testing.h"

#include <math.h>

#include "base/text.h"
#include "chip/mxu.h"
#include "engine/executable/cost_model.h"
#include "formats/program.h"
#include "support/op_cost.h"

// `operands` is a space-separated list of shapes.
static const char *format_call(Context *ctx, const char *name, const char *result, const char *operands,
                               const char *attributes) {
    StringList shapes = split_string(ctx, operands, ' '), names = {0};
    Buffer out = buffer_new(ctx);
    for (int i = 0; i < shapes.count; i++) {
        buffer_printf(&out, "p%d = %s parameter(%d)\n", i, shapes.items[i], i);
        PUSH(ctx, &names, format_string(ctx, "p%d", i));
    }
    buffer_printf(&out, "ROOT %s = %s custom-call(%s), custom_call_target=\"tpu_custom_call\"%s", name,
                  result, join_strings(ctx, names, ", "), attributes);
    return out.data;
}

static OpCost estimate_call_cost(Context *ctx, const char *generation, const char *name, const char *result,
                                 const char *operands, const char *attributes) {
    Chip chip = load_chip(ctx, generation);
    return estimate_root_cost(ctx, &chip, "", format_call(ctx, name, result, operands, attributes));
}

static OpCost estimate_splash_cost(Context *ctx, const char *generation, bool backward, const char *dims,
                                   const char *attributes) {
    const char *x = format_string(ctx, "bf16[%s]", dims);
    return estimate_call_cost(ctx, generation, backward ? "splash_mha_dkv.1" : "splash_mha_fwd.1",
                              backward ? format_string(ctx, "(%s, %s, %s)", x, x, x) : x,
                              format_string(ctx, "%s %s %s", x, x, x),
                              format_string(ctx, ", frontend_attributes={%s}", attributes));
}

TEST(attention_visits_the_blocks_that_its_mask_touches) {
    uint64_t seed = 3;
    for (int trial = 0; trial < 60; trial++) {
        int block_q = 8 << draw_random_integer(&seed, 0, 2), block_kv = 8 << draw_random_integer(&seed, 0, 2);
        int length = 32 * (int)draw_random_integer(&seed, 1, 6),
            window = (int)draw_random_integer(&seed, 1, 2 * length);
        bool touched[24][24] = {0};
        int blocks = 0, scores = 0;
        for (int q = 0; q < length; q++)
            for (int k = q; k >= 0 && k > q - window; k--, scores++) {
                blocks += !touched[q / block_q][k / block_kv];
                touched[q / block_q][k / block_kv] = true;
            }
        OpCost cost = estimate_splash_cost(
            ctx, "v5e", false, format_string(ctx, "2,3,%d,128", length),
            format_string(ctx, "block_q=\"%d\",block_kv=\"%d\",window=\"%d\"", block_q, block_kv, window));
        assert_true(starts_with(cost.note, format_string(ctx, "%d block", blocks)));
        assert_near(cost.flops, 2 * 3 * 4.0 * scores * 128, 1e-12);
    }
}

TEST(attention_respects_roofline_and_is_monotonic_in_bandwidth) {
    StringList generations = list_generations(ctx);
    uint64_t seed = 4;
    for (int trial = 0; trial < 70; trial++) {
        Chip chip = load_chip(ctx, generations.items[trial % generations.count]);
        int heads = (int)draw_random_integer(&seed, 1, 32), length = (int)draw_random_integer(&seed, 1, 9000);
        int width = 32 * (int)draw_random_integer(&seed, 1, 8);
        const char *x = format_string(ctx, "bf16[1,%d,%d,%d]", heads, length, width);
        const char *text = format_call(ctx, trial % 2 ? "splash_mha_fwd" : "flash_mha_bwd_dq", x,
                                       format_string(ctx, "%s %s %s", x, x, x), "");
        OpCost cost = estimate_root_cost(ctx, &chip, "", text);
        assert_true(cost.mxu_s >= cost.flops / get_device_peak_flops(&chip));
        assert_true(cost.hbm_s >= 4 * 2.0 * heads * length * width / (chip.hbm_bandwidth / chip.devices));
        assert_true(cost.time_s - cost.startup_s >= fmax(fmax(cost.mxu_s, cost.vpu_s), cost.hbm_s));
        set_chip_key(ctx, &chip, "hbm.bandwidth", "2x");
        assert_true(estimate_root_cost(ctx, &chip, "", text).time_s <= cost.time_s);
    }
}

TEST(small_head_dim_halves_mxu_utilization) {
    const char *full = "mask=\"full\"";
    OpCost narrow = estimate_splash_cost(ctx, "v6e", false, "1,8,4096,128", full),
           wide = estimate_splash_cost(ctx, "v6e", false, "1,8,4096,256", full);
    assert_near(wide.mxu_s, 4.0 * 8 * 4096 * 4096 * 256 / 918e12, 0.003);
    assert_near(narrow.mxu_s, wide.mxu_s, 1e-12);
    assert_contains(narrow.note, "128 of 256");
    assert_near(estimate_splash_cost(ctx, "v6e", true, "1,8,4096,256", full).mxu_s, wide.mxu_s * 5 / 2,
                1e-12);
}

TEST(only_the_batch_splits_a_backward_pass_over_a_megacore) {
    assert_near(estimate_splash_cost(ctx, "v5p", true, "1,16,2048,128", "").mxu_s,
                2 * estimate_splash_cost(ctx, "v5p", true, "2,8,2048,128", "").mxu_s, 1e-12);
    assert_near(estimate_splash_cost(ctx, "v5p", false, "1,16,2048,128", "").time_s,
                estimate_splash_cost(ctx, "v5p", false, "2,8,2048,128", "").time_s, 1e-12);
}

TEST(block_sizes_come_from_metadata_names_or_the_table_of_blocks) {
    const char *x = "bf16[8,4096,128]",
               *qkv = "bf16[8,4096,128] bf16[2,4096,128] bf16[2,4096,128] s32[4096,128]";
    const char *metadata =
        ", frontend_attributes={kernel_metadata={\n\"xprof_metadata\":\"{\\\"block_q_dkv\\\": 128, "
        "\\\"block_q\\\": 2048, \\\"block_kv\\\": 1024}\"\n}}";
    assert_contains(estimate_call_cost(ctx, "v5p", "splash_mha_fwd_residuals.2", x, qkv, metadata).note,
                    "6 blocks of 2048 x 1024");
    const char *with_table = format_string(ctx, "s8[1,4,4] %s", qkv);
    assert_contains(estimate_call_cost(ctx, "v5p",
                                       "splash_mha_fwd_block_kv_compute_128_block_kv_2048_block_q_1024", x,
                                       with_table, "")
                        .note,
                    "6 blocks of 1024 x 2048");
    assert_contains(estimate_call_cost(ctx, "v5p", "custom-call.7", x, with_table,
                                       ", metadata={op_name=\"jit(f)/splash_mqa_fwd/pallas_call\"}")
                        .note,
                    "10 blocks of 1024 x 1024");
    assert_contains(
        estimate_call_cost(ctx, "v5p", "splash_mha_fwd", x, format_string(ctx, "s8[1,4,2] %s", qkv), "").note,
        "7 blocks");
    assert_contains(get_warning(ctx, 0), "assumed to be causal");
}

TEST(unnamed_call_is_identified_by_its_body) {
    // Base64 of "_flash_attention_kernel" at byte offsets 0, 1 and 2.
    const char *const bodies[] = {"X2ZsYXNoX2F0dGVudGlvbl9rZXJuZWw=", "eF9mbGFzaF9hdHRlbnRpb25fa2VybmVs",
                                  "eHhfZmxhc2hfYXR0ZW50aW9uX2tlcm5lbA=="};
    const char *x = "bf16[1,8,1024,128]";
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        const char *config =
            format_string(ctx, ", backend_config={\"custom_call_config\": {\"body\": \"%s\"}}", bodies[i]);
        assert_contains(estimate_call_cost(ctx, "v5p", "pallas_call.4", x,
                                           format_string(ctx, "%s %s %s", x, x, x), config)
                            .note,
                        "3 blocks");
    }
}

TEST(a_grouped_matmul_repeats_the_tiles_between_groups) {
    // 16 tiles of 256 rows and 7 boundaries
    OpCost gmm = estimate_call_cost(ctx, "v5e", "gmm.3", "bf16[4096,2048]",
                                    "s32[9] s32[23] s32[23] bf16[4096,1024] bf16[8,1024,2048]", "");
    OpCost tgmm = estimate_call_cost(ctx, "v5e", "pallas_call.5", "bf16[8,1024,2048]",
                                     "s32[9] s32[23] s32[23] bf16[4096,1024] bf16[4096,2048]", "");
    assert_near(gmm.flops, 2.0 * 4096 * 1024 * 2048, 0);
    assert_near(gmm.mxu_s, gmm.flops * 23 / 16 / 197e12, 0.003);
    assert_near(tgmm.mxu_s, gmm.mxu_s, 1e-12);
    assert_contains(get_warning(ctx, 0), "group sizes");
}

TEST(paged_decoding_reads_the_cache_once) {
    double cache_bytes = 2.0 * 8 * 4096 * 16 * 128 * 2;
    OpCost plain =
        estimate_call_cost(ctx, "v6e", "paged_attention", "bf16[16,32,128]",
                           "s32[16] s32[4096] bf16[16,32,128] bf16[8,4096,16,128] bf16[8,4096,16,128]", "");
    OpCost ragged = estimate_call_cost(
        ctx, "v6e", "RPA-bq_32-p_16", "bf16[8,16,2,2,128]",
        "s32[] s32[16] s32[65536] bf16[8,16,2,2,128] bf16[16,8,2,128] bf16[4096,16,8,2,128]", "");
    assert_near(plain.hbm_bytes, cache_bytes, 0.01);
    assert_near(ragged.hbm_bytes, cache_bytes, 0.01);
    assert_near(ragged.flops, 4.0 * 16 * 32 * 128 * 4096, 0);
    assert_int_equal(plain.bound, BOUND_HBM);
    assert_contains(get_warning(ctx, 0), "16 sequences of 4,096");
}

TEST(unknown_kernel_uses_cost_estimate_or_bytes) {
    const char *x = "f32[4096,4096]";
    OpCost estimated = estimate_call_cost(
        ctx, "v5e", "mine", x, x,
        ", backend_config={\"custom_call_config\": {\"cost_estimate\": {\"flops\": 1970000000000, "
        "\"bytes_accessed\": 1000, \"transcendentals\": 0}}}");
    assert_near(estimated.time_s, 0.01, 0.01);
    assert_int_equal(get_warning_count(ctx), 0);
    assert_near(estimate_call_cost(ctx, "v5e", "splash_mha_fwd.4", x, x, "").hbm_bytes, 2 * 4.0 * 4096 * 4096,
                0);
    assert_contains(get_warning(ctx, 0), "--kernel-cost 'splash_mha_fwd=TIME'");
}

typedef struct {
    const char *option;
    OpCost cost;
} OverrideCase;

static void estimate_cost_with_option(Context *ctx, void *argument) {
    OverrideCase *test_case = argument;
    const char *body = format_call(ctx, "my_kernel.12", "f32[8]", "f32[8]", "");
    const Module *module =
        parse_program_text(ctx, "test", format_string(ctx, "HloModule m\nENTRY main {\n%s\n}", body));
    Request request = {0};
    add_request_option(ctx, &request, "kernel-cost", test_case->option);
    Chip chip = load_chip(ctx, "v5e");
    CostModelConfig config = parse_simulation_config(ctx, &request).cost_model;
    test_case->cost = estimate_op_cost(create_cost_model(ctx, &chip, &config, module), module->entry->root);
}

TEST(kernel_cost_option_overrides_estimate) {
    OverrideCase cases[] = {{.option = "my_kernel=250us"}, {.option = "%my_*=flops:1.97T,bytes:1KiB"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        estimate_cost_with_option(ctx, &cases[i]);
    assert_near(cases[0].cost.time_s, 250e-6, 1e-12);
    assert_near(cases[1].cost.time_s, 0.01, 0.01);

    const char *const invalid_cases[][2] = {{"my_kernal=1s", "did you mean 'my_kernel'"},
                                            {"k", "NAME=250us"},
                                            {"k=250", "unit"},
                                            {"k=flop:2T", "expected time, flops"},
                                            {"k=-1us", "from 0"}};
    for (int i = 0; i < COUNT_OF(invalid_cases); i++)
        assert_contains(
            expect_failure(ctx, estimate_cost_with_option, &(OverrideCase){.option = invalid_cases[i][0]}),
            invalid_cases[i][1]);
}

static OpCost estimate_vllm_attention_cost(Context *ctx, const char *name, int tokens) {
    const char *q = format_string(ctx, "bf16[4,%d,2,2,128]", tokens);
    return estimate_call_cost(
        ctx, "v6e", name, q,
        format_string(ctx, "s32[32] s32[1024] %s bf16[%d,4,2,128] bf16[1024,64,4,2,128]", q, tokens), "");
}

TEST(vllm_calls_partition_cache_and_read_only_window) {
    double cache_bytes = 1024.0 * 64 * 4 * 2 * 128 * 2;
    assert_near(estimate_vllm_attention_cost(ctx, "RPAd-p_64-bq_1_1", 32).hbm_bytes, cache_bytes, 0.01);
    assert_near(estimate_vllm_attention_cost(ctx, "RPAm-p_64-bq_32_32", 32).hbm_bytes, 0, 0);
    assert_near(estimate_vllm_attention_cost(ctx, "RPAd-p_64-bq_1_1", 63).hbm_bytes +
                    estimate_vllm_attention_cost(ctx, "RPAm-p_64-bq_32_32", 63).hbm_bytes,
                cache_bytes, 0.01);
    assert_near(estimate_vllm_attention_cost(ctx, "RPAd-p_64-bq_1_1-sw_1024", 32).hbm_bytes, cache_bytes / 2,
                0.01);
}

TEST(vllm_quantized_matmul_runs_at_int8_peak) {
    OpCost cost = estimate_call_cost(ctx, "v5e", "quantized_matmul_kernel_1024_2048_4096", "bf16[2048,8192]",
                                     "bf16[2048,4096] s8[8192,4096] f32[1,8192]", "");
    assert_near(cost.flops, 2.0 * 2048 * 8192 * 4096, 0);
    assert_near(cost.mxu_s, cost.flops / 394e12, 0.02);
    assert_int_equal(get_warning_count(ctx), 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_visits_the_blocks_that_its_mask_touches),
        cmocka_unit_test(attention_respects_roofline_and_is_monotonic_in_bandwidth),
        cmocka_unit_test(small_head_dim_halves_mxu_utilization),
        cmocka_unit_test(only_the_batch_splits_a_backward_pass_over_a_megacore),
        cmocka_unit_test(block_sizes_come_from_metadata_names_or_the_table_of_blocks),
        cmocka_unit_test(unnamed_call_is_identified_by_its_body),
        cmocka_unit_test(a_grouped_matmul_repeats_the_tiles_between_groups),
        cmocka_unit_test(paged_decoding_reads_the_cache_once),
        cmocka_unit_test(unknown_kernel_uses_cost_estimate_or_bytes),
        cmocka_unit_test(kernel_cost_option_overrides_estimate),
        cmocka_unit_test(vllm_calls_partition_cache_and_read_only_window),
        cmocka_unit_test(vllm_quantized_matmul_runs_at_int8_peak),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
