// Hugging Face configurations: defaults of aliases, lists of layers, and quantization.
#include "support/testing.h"

static double get_workload_number(Context *ctx, const char *options, const char *members, const char *key) {
    json_t *report = run_command_json(ctx, options, format_string(ctx, "{%s}", members));
    return get_number(get_json(report, "workload"), key);
}

static double count_parameters(Context *ctx, const char *members) {
    return get_workload_number(ctx, "model config.json", members, "parameters");
}

TEST(an_alias_has_its_own_defaults) {
    assert_near(count_parameters(ctx, "\"model_type\": \"roberta\""), 124.7e6, 0.005);       // roberta-base
    assert_near(count_parameters(ctx, "\"model_type\": \"glm4_moe_lite\""), 29.94e9, 0.002); // GLM-4.7-Flash
    assert_near(count_parameters(ctx, "\"model_type\": \"qwen2_vl\""), 72.7e9, 0.002);       // Qwen2-72B
    assert_contains(run_command_error(ctx, "model config.json", "{\"model_type\": \"deepseek_v2\"}"),
                    "num_experts_per_tok is missing");
}

TEST(lists_give_the_number_of_layers_with_experts) {
#define QWEN "\"model_type\": \"qwen3_moe\", \"num_hidden_layers\": 4, "
#define LLAMA "\"model_type\": \"llama4\", \"num_hidden_layers\": 4, "
    static const char *const equal_pairs[][2] = {
        {QWEN "\"decoder_sparse_step\": 2, \"mlp_only_layers\": [3]", QWEN "\"decoder_sparse_step\": 4"},
        {QWEN "\"mlp_layer_types\": [\"sparse\", \"dense\", \"dense\", \"sparse\"]",
         QWEN "\"decoder_sparse_step\": 2"},
        {LLAMA "\"moe_layers\": [0]", LLAMA "\"interleave_moe_layer_step\": 4"},
        {LLAMA "\"unused\": 1000000000000000000000000000000", LLAMA "\"unused\": 1"},
    };
    for (int i = 0; i < COUNT_OF(equal_pairs); i++)
        assert_near(count_parameters(ctx, equal_pairs[i][0]), count_parameters(ctx, equal_pairs[i][1]), 0);
}

TEST(max_window_layers_has_its_default) {
    const char *qwen2 = "\"model_type\": \"qwen2\", \"use_sliding_window\": true";
    assert_near(get_workload_number(ctx, "model config.json", qwen2, "kv_bytes_per_token"),
                28 * 2 * 32 * 128 * 2, 0);
    const char *qwen2_moe = "\"model_type\": \"qwen2_moe\", \"use_sliding_window\": true";
    assert_near(get_workload_number(ctx, "model config.json", qwen2_moe, "kv_bytes_per_token"),
                12 * 2 * 16 * 128 * 2, 0);
}

TEST(an_unknown_quantization_needs_a_type_for_inference) {
    const char *config =
        "{\"model_type\": \"llama\", \"quantization_config\": {\"quant_method\": \"gptq\", \"bits\": 3}}";
    assert_contains(run_command_error(ctx, "model config.json --phase decode", config),
                    "give --weight-dtype");
    assert_non_null(run_command_json(ctx, "model config.json --phase decode --weight-dtype int4", config));
}

TEST(excluded_attention_stays_unquantized) {
    const char *line = "run config.json --on v6e-4 --phase decode", *key = "memory.weights_bytes";
    const char *quantized = QWEN "\"quantization_config\": {\"bits\": 4, \"ignore\": [\"re:.*self_attn.*\"]}";
    assert_near(get_workload_number(ctx, line, quantized, key),
                get_workload_number(ctx, format_string(ctx, "%s --expert-dtype int4", line),
                                    QWEN "\"unused\": 1", key),
                0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alias_has_its_own_defaults),
        cmocka_unit_test(lists_give_the_number_of_layers_with_experts),
        cmocka_unit_test(max_window_layers_has_its_default),
        cmocka_unit_test(an_unknown_quantization_needs_a_type_for_inference),
        cmocka_unit_test(excluded_attention_stays_unquantized),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
