// MaxText configurations: each must give the same model as the flags that it stands for.
#include "support/testing.h"

#define SIZES                                                                                                \
    "base_emb_dim: 512\nbase_num_query_heads: 4\nbase_num_kv_heads: 4\nbase_num_decoder_layers: "            \
    "4\nbase_mlp_dim: 1024\nvocab_size: 1024\n"
#define FLAGS "transformer --d-model 512 --heads 4 --layers 4 --d-ff 1024 --vocab 1024"

static double count_parameters(Context *ctx, const char *text) {
    return get_number(run_command_json(ctx, "model run.yml", text), "workload.parameters");
}

TEST(run_keys_match_their_flags) {
    static const struct {
        const char *keys, *options, *flags;
    } cases[] = {
        {"max_target_length: 8192\nper_device_batch_size: 0.5\nici_tensor_parallelism: 2\n", "",
         "--seq 8192 --batch 4 --tensor 2 --fsdp 4"},
        {"per_device_batch_size: 3\ngradient_accumulation_steps: 2\nici_fsdp_parallelism: "
         "1\nici_data_parallelism: -1\n",
         "", "--batch 48 --accumulate 2 --data 8"},
        {"ici_tensor_parallelism: -1\nici_fsdp_parallelism: 4\ndcn_pipeline_parallelism: "
         "2\nnum_pipeline_microbatches: 4\n",
         "--slices 2", "--tensor 2 --fsdp 4 --pipeline 2 --microbatches 4"},
        {"ici_tensor_parallelism: 4\n", "--slices 2 --tensor 2", "--data 2 --fsdp 4"},
        {"ici_tensor_parallelism: 4\n", "--fsdp 8", ""},
        {"quantization: int8\nattention: dot_product\nremat_policy: save_qkv_proj\n", "",
         "--dtype int8 --attention plain --keep query_proj,key_proj,value_proj"},
        {"quantization: int8\nremat_policy: minimal_offloaded\n", "--dtype bf16 --remat none", ""},
        {"remat_policy: custom\ndecoder_layer_input: offload\nout_proj: device\nlearning_rate: 3.e-5\n", "",
         "--offload decoder_layer_input --keep out_proj"},
        {"per_device_batch_size: 2\ngradient_accumulation_steps: 4\nici_fsdp_parallelism: "
         "-1\nquantize_kvcache: True\n",
         "--phase decode", "--batch 16 --kv-dtype int8"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *actual =
            run_command_json(ctx, format_string(ctx, "run run.yml --on v6e-8 %s", cases[i].options),
                             format_string(ctx, SIZES "%s", cases[i].keys));
        json_t *expected = run_command_json(
            ctx, format_string(ctx, "run " FLAGS " --on v6e-8 %s %s", cases[i].options, cases[i].flags),
            nullptr);
        assert_true(
            json_equal(get_json(actual, "workload.sharding"), get_json(expected, "workload.sharding")));
        assert_near(get_number(actual, "step_time_s"), get_number(expected, "step_time_s"), 1e-9);
    }
}

// The counts are those of the models' Hugging Face releases.
TEST(model_name_replaces_the_sizes) {
    assert_near(count_parameters(ctx, SIZES "model_name: llama3.1-8b-Instruct\n"), 8030261248, 0);
    assert_near(count_parameters(ctx, "model_name: 'qwen3.5-397b-a17b'\n"), 396.35e9, 1e-4);
    assert_near(count_parameters(ctx, "model_name: deepseek3-671b\n"), 671.03e9, 1e-4);
    assert_near(count_parameters(ctx, SIZES "model_name: my-model\n"), count_parameters(ctx, SIZES), 0);
}

TEST(base_config_is_read_from_the_same_directory) {
    write_scratch_file(ctx, "parent.yml", SIZES "max_target_length: 512\n");
    const char *path =
        write_scratch_file(ctx, "child.yml", "base_config: parent.yml\nmax_target_length: 256\n");
    json_t *report = run_command_json(ctx, format_string(ctx, "model %s", path), nullptr);
    assert_near(get_number(report, "workload.seq"), 256, 0);
    assert_near(get_number(report, "workload.parameters"), count_parameters(ctx, SIZES), 0);
}

TEST(absent_keys_have_the_values_of_base_yml) {
    const char *text = SIZES "decoder_block: deepseek\nnum_experts: 4\nbase_moe_mlp_dim: 256\n";
    json_t *actual = run_command_json(ctx, "model run.yml", text);
    json_t *expected = run_command_json(
        ctx, "model " FLAGS " --d-ff 256 --kv-rank 512 --experts 4 --experts-per-token 1", nullptr);
    assert_near(get_number(actual, "workload.active_parameters"),
                get_number(expected, "workload.active_parameters"), 0);
}

TEST(errors_name_the_key) {
    static const char *const cases[][2] = {
        {SIZES "per_device_batchsize: 4\n", ":7: 'per_device_batchsize' is not a MaxText key"},
        {SIZES "remat_policy: minimum\n", ":7: remat_policy"},
        {SIZES "dtype: float32\n", "dtype 'float32' is not modelled"},
        {SIZES "ici_fsdp_parallelism: -1\nici_data_parallelism: -1\n", "size -1"},
        {SIZES "base_config: absent.yml\n", "absent.yml"},
        {"model_name: llama3.1-71b\n", "did you mean 'llama3.1-70b'"},
        {"base_config: base.yml\nsteps: 5\n", "add model_name"},
        {"model_name: gemma4-31b\n", ":1: decoder_block"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, "model run.yml", cases[i][0]), cases[i][1]);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(run_keys_match_their_flags),
        cmocka_unit_test(model_name_replaces_the_sizes),
        cmocka_unit_test(base_config_is_read_from_the_same_directory),
        cmocka_unit_test(absent_keys_have_the_values_of_base_yml),
        cmocka_unit_test(errors_name_the_key),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
