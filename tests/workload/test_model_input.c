// Flags, default shardings and Hugging Face configurations.
#include <string.h>

#include "base/text.h"
#include "support/testing.h"

static const char *get_sharding_description(Context *ctx, const char *flags) {
    return get_string(run_command_json(ctx, format_string(ctx, "model %s", flags), nullptr),
                      "workload.sharding.description");
}

TEST(unset_degrees_fill_the_slice) {
    static const char *const cases[][2] = {
        {"llama3-8b", "one device"},
        {"llama3-8b --on v6e-64", "fsdp 64"},
        {"llama3-8b --on v6e-64 --slices 4", "data 4, fsdp 64"},
        {"llama3-8b --on v6e-64 --tensor 4", "fsdp 16, tensor 4"},
        {"llama3-8b --on v6e-64 --fsdp 16", "data 4, fsdp 16"},
        {"llama3-8b --on v6e-64 --data 2", "data 2, fsdp 32"},
        {"llama3-8b --on v6e-64 --batch 16", "fsdp 16, tensor 4"},
        {"llama3-8b --on v6e-64 --slices 2 --pipeline 2", "pipeline 2, fsdp 64"},
        {"llama3-8b --on v6e-64 --phase decode", "data 2, tensor 32"},
        {"llama3-8b --on tpu7x-8", "fsdp 8"},
        {"llama3-8b --on v5p-4096", "data 4, fsdp 512"},
        {"mixtral-8x7b --on v6e-64 --expert-parallel 8", "fsdp 8, expert-parallel 8"},
        {"resnet50 --on v3-32", "data 32"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(get_sharding_description(ctx, cases[i][0]), cases[i][1]);
}

TEST(invalid_flags_give_specific_errors) {
    static const char *const cases[][2] = {
        {"model llama3-7b", "did you mean 'llama3-"},
        {"model", "llama3-70b"},
        {"model transformer --d-model 64", "--layers is needed"},
        {"model llama3-8b --layers 0", "--layers 0"},
        {"model llama3-8b --fsdp 8 --batch 12", "not a multiple of 8"},
        {"model llama3-8b --tensor 3", "does not divide the 32 heads"},
        {"model llama3-8b --kv-heads 5", "does not divide the 32 query heads"},
        {"model llama3-8b --pipeline 5", "does not divide the 32 layers"},
        {"model llama3-8b --expert-parallel 2", "needs a model with --experts"},
        {"model llama3-8b --keep querry_proj", "did you mean 'query_proj'"},
        {"model llama3-8b --weight-dtype int8", "--weight-dtype does not apply"},
        {"model llama3-8b --phase decode --remat none", "--remat does not apply"},
        {"model resnet50 --tensor 2", "--tensor does not apply"},
        {"model resnet50 --phase decode", "train and forward"},
        {"model llama3-8b --on v5e-4 --fsdp 8", "needs 8 devices"},
        {"model llama3-8b --data 1048576 --fsdp 1048576 --tensor 32", "the limit is 1,048,576"},
        {"model llama3-8b --seq 16777216 --attention plain", "shard it further"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, cases[i][0], nullptr), cases[i][1]);
    assert_contains(run_command_error(ctx, "run x.hlo --on v5e-1 --batch 8", "HloModule m"),
                    "--batch is for a model");
}

#define LLAMA_SIZES                                                                                          \
    "\"hidden_size\": 4096, \"intermediate_size\": 14336, \"num_attention_heads\": 32,\r\n"                  \
    "\"num_hidden_layers\": 32, \"num_key_value_heads\": 8"

static const char *format_llama_config(Context *ctx, const char *type, const char *extra_keys) {
    return format_string(ctx, "{\"model_type\": \"%s\", " LLAMA_SIZES ", %s}", type, extra_keys);
}

static const char *get_hlo_without_header(Context *ctx, const char *line, const char *content) {
    return strchr(get_string(run_command_json(ctx, line, content), "hlo"), '\n');
}

TEST(config_json_generates_same_hlo_as_preset) {
    const char *llama = format_llama_config(ctx, "llama", "\"vocab_size\": 128256, \"head_dim\": null");
    assert_string_equal(get_hlo_without_header(ctx, "model config.json --seq 8192",
                                               format_string(ctx, "\xef\xbb\xbf%s", llama)),
                        get_hlo_without_header(ctx, "model llama3-8b", nullptr));
    const char *mixtral =
        format_llama_config(ctx, "mixtral",
                            "\"vocab_size\": 32000, \"num_local_experts\": 8, \"num_experts_per_tok\": 2, "
                            "\"sliding_window\": null, \"max_position_embeddings\": 32768");
    assert_string_equal(get_hlo_without_header(ctx, "model config.json", mixtral),
                        get_hlo_without_header(ctx, "model mixtral-8x7b", nullptr));
}

TEST(gpt2_has_its_published_size) {
    json_t *report =
        run_command_json(ctx, "model config.json",
                         "{\"model_type\": \"gpt2\", \"n_embd\": 768, \"n_head\": 12, \"n_layer\": 12, "
                         "\"n_positions\": 1024, \"vocab_size\": 50257}");
    assert_near(get_number(report, "workload.parameters"), 124439808, 0);
}

TEST(unsupported_config_is_rejected_with_key_name) {
    static const char *const cases[][3] = {
        {"mamba", "\"vocab_size\": 9", "architecture 'mamba'"},
        {"llama", "\"vocab_size\": 9, \"kv_lora_rank\": 512", "llama has latent attention"},
        {"deepseek_v3", "\"vocab_size\": 9, \"index_topk\": 2048", "index_topk"},
        {"gemma3", "\"vocab_size\": 9, \"layer_types\": [\"mamba\"]", "layer_types has 'mamba'"},
        {"llama", "\"vocab_size\": NaN", ": vocab_size must be a positive integer"},
        {"llama", "\"vocab_size\": 1.5", "vocab_size must be a positive integer"},
        {"llama", "\"vocab_size\": 2000000000", "vocab"},
        {"llama", "\"vocab_size\": 9,", ":2:"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            run_command_error(ctx, "model config.json", format_llama_config(ctx, cases[i][0], cases[i][1])),
            cases[i][2]);
}

TEST(buffers_are_named_and_assumptions_warn) {
    const char *hlo = get_string(run_command_json(ctx, "model llama3-8b --accumulate 32768", nullptr), "hlo");
    assert_contains(hlo, "saved_decoder_layer_input.");
    assert_contains(hlo, "mlp_down_gradient.");
    assert_contains(
        get_string(run_command_json(ctx, "model transformer --layers 2 --d-model 512 --heads 3", nullptr),
                   "warnings.0"),
        "assumed to be 170");
    assert_contains(run_command_error(ctx, "model llama3-7b", nullptr), "'llama3-8b'");
}

// Mistral 7B, Mixtral 8x7B and Gemma 7B are their families' defaults, and these are their published sizes.
TEST(minimal_config_uses_family_defaults) {
    static const struct {
        const char *type;
        double parameters;
    } cases[] = {
        {"llama", 6738415616}, {"mistral", 7241732096}, {"mixtral", 46702792704}, {"gemma", 8537680896}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *report = run_command_json(ctx, "model config.json",
                                          format_string(ctx, "{\"model_type\": \"%s\"}", cases[i].type));
        assert_near(get_number(report, "workload.parameters"), cases[i].parameters, 1e-6);
        assert_contains(get_string(report, "warnings.0"), "there is no num_hidden_layers");
    }
}

TEST(config_accepts_large_size_and_non_finite_numbers) {
    const char *extra_keys = format_string(
        ctx, "\"vocab_size\": 128256, \"limits\": [-Infinity, NaN], \"note\": \"\\\" NaN%*s\"", 3 << 20, "");
    assert_string_equal(get_hlo_without_header(ctx, "model config.json --seq 8192",
                                               format_llama_config(ctx, "llama", extra_keys)),
                        get_hlo_without_header(ctx, "model llama3-8b", nullptr));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unset_degrees_fill_the_slice),
        cmocka_unit_test(invalid_flags_give_specific_errors),
        cmocka_unit_test(config_json_generates_same_hlo_as_preset),
        cmocka_unit_test(gpt2_has_its_published_size),
        cmocka_unit_test(unsupported_config_is_rejected_with_key_name),
        cmocka_unit_test(buffers_are_named_and_assumptions_warn),
        cmocka_unit_test(minimal_config_uses_family_defaults),
        cmocka_unit_test(config_accepts_large_size_and_non_finite_numbers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
