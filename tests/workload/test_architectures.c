// Model presets, against their published sizes.
#include "base/text.h"
#include "support/testing.h"

static const json_t *get_workload_json(Context *ctx, const char *arguments, const char *content) {
    return get_json(run_command_json(ctx, format_string(ctx, "model %s", arguments), content), "workload");
}

// From each model card, in billions, to the card's precision.
TEST(presets_match_published_total_and_active_parameters) {
    static const struct {
        const char *name;
        double total, active;
    } cases[] = {{"deepseek-v3", 671, 37.5},   {"qwen3-235b-a22b", 235, 22.2}, {"qwen3-30b-a3b", 30.5, 3.35},
                 {"qwen3-32b", 32.8, 32.8},    {"gemma3-27b", 27, 27},         {"llama4-maverick", 401, 17.2},
                 {"bert-large", 0.335, 0.335}, {"vit-large", 0.304, 0.304},    {"flux1-dev", 11.9, 11.9}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const json_t *workload = get_workload_json(ctx, cases[i].name, nullptr);
        assert_near(get_number(workload, "parameters"), cases[i].total * 1e9, 0.01);
        assert_near(get_number(workload, "active_parameters"), cases[i].active * 1e9, 0.01);
    }
}

TEST(kv_bytes_per_token_counts_only_full_attention_layers) {
    static const struct {
        const char *arguments;
        double bytes;
    } cases[] = {{"deepseek-v3", 61 * (512 + 64) * 2},
                 {"gpt-oss-120b", 18 * 2 * 8 * 64 * 2},
                 {"qwen3-next-80b-a3b", 12 * 2 * 2 * 256 * 2},
                 {"llama3-8b --phase decode --kv-dtype fp8", 32 * 2 * 8 * 128}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_near(get_number(get_workload_json(ctx, cases[i].arguments, nullptr), "kv_bytes_per_token"),
                    cases[i].bytes, 0);
}

TEST(a_shared_expert_is_one_more_gated_mlp_in_each_layer) {
    const json_t *without = get_workload_json(ctx, "mixtral-8x7b", nullptr),
                 *with = get_workload_json(ctx, "mixtral-8x7b --shared-experts 1", nullptr);
    assert_near(get_number(with, "parameters") - get_number(without, "parameters"), 32.0 * 3 * 4096 * 14336,
                0);
    assert_near(get_number(with, "active_parameters") - get_number(without, "active_parameters"),
                32.0 * 3 * 4096 * 14336, 0);
}

static double get_decode_metric(Context *ctx, const char *flags, const char *content, const char *key) {
    return get_number(
        run_command_json(ctx, format_string(ctx, "run %s --on v5p:1x1x1 --phase decode --batch 4", flags),
                         content),
        key);
}

TEST(sliding_window_bounds_kv_cache) {
    const char *key = "workload.memory.kv_cache_bytes";
    assert_near(get_decode_metric(ctx, "llama3-8b --seq 32768 --sliding-window 1024", nullptr, key),
                4.0 * 1024 * 32 * 2 * 8 * 128 * 2, 0);
}

TEST(weight_dtype_flag_overrides_config_quantization) {
    const char *awq =
        "{\"model_type\": \"llama\", \"quantization_config\": {\"quant_method\": \"awq\", \"bits\": 4}}";
    const char *key = "workload.memory.weights_bytes";
    double layer_parameters = 32.0 * (4 * 4096 * 4096 + 3 * 4096 * 11008);
    double saved_bytes = get_decode_metric(ctx, "config.json --weight-dtype bf16", awq, key) -
                         get_decode_metric(ctx, "config.json", awq, key);
    assert_near(saved_bytes, 1.5 * layer_parameters, 0.05);
}

TEST(maxtext_config_defines_model) {
    const char *file =
        "# a model\r\nbase_emb_dim: 4096\r\nbase_num_query_heads: 32\r\nbase_num_kv_heads: 8\r\n"
        "base_num_decoder_layers: 32\r\nbase_mlp_dim: 14336\r\nmlp_activations: [\"silu\",\"linear\"]\r\n"
        "vocab_size: 128_256\r\nlogits_via_embedding: False\r\ndecoder_block: \"llama2\"\r\n";
    assert_near(get_number(get_workload_json(ctx, "mine.yml", file), "parameters"), 8030261248, 0);
    assert_near(get_number(get_workload_json(ctx, "mine.yml --layers 1", file), "parameters"),
                8030261248 - 31 * 218112000.0, 0);
    assert_contains(run_command_error(ctx, "model mine.yml", "base_emb_dim: 64\ndecoder_block: mamba\n"),
                    "mamba");
}

TEST(expert_imbalance_increases_step_time) {
    const char *arguments = "run mixtral-8x7b --on v5p-16 --expert-parallel 8 --layers 2";
    double balanced_s = get_number(run_command_json(ctx, arguments, nullptr), "step_time_s");
    double imbalanced_s =
        get_number(run_command_json(ctx, format_string(ctx, "%s --expert-imbalance 2", arguments), nullptr),
                   "step_time_s");
    assert_true(imbalanced_s > 1.3 * balanced_s && imbalanced_s < 2 * balanced_s);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presets_match_published_total_and_active_parameters),
        cmocka_unit_test(kv_bytes_per_token_counts_only_full_attention_layers),
        cmocka_unit_test(a_shared_expert_is_one_more_gated_mlp_in_each_layer),
        cmocka_unit_test(sliding_window_bounds_kv_cache),
        cmocka_unit_test(weight_dtype_flag_overrides_config_quantization),
        cmocka_unit_test(maxtext_config_defines_model),
        cmocka_unit_test(expert_imbalance_increases_step_time),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
