// Reads the architecture in a MaxText file by renaming its keys to Hugging Face's. An absent key has the
// value in MaxText's base.yml.
#include <string.h>

#include "base/text.h"
#include "formats/model/config.h"

typedef struct {
    const char *key, *huggingface_key;
    double fallback;
} SizeKey;

static const SizeKey common_sizes[] = {
    {"base_emb_dim", "hidden_size", 2048},
    {"base_num_query_heads", "num_attention_heads", 16},
    {"base_num_kv_heads", "num_key_value_heads", 16},
    {"base_num_decoder_layers", "num_hidden_layers", 16},
    {"base_mlp_dim", "intermediate_size", 7168},
    {"head_dim", "head_dim", 128},
    {"vocab_size", "vocab_size", 32000},
    {"max_target_length", "max_position_embeddings", 2048},
    {"num_experts", "num_experts", 1},
    {"num_experts_per_tok", "num_experts_per_tok", 1},
    {"first_num_dense_layers", "first_k_dense_replace", 0},
    {"interleave_moe_layer_step", "interleave_moe_layer_step", 1},
    {"partial_rotary_factor", "partial_rotary_factor", 1},
    {},
};

static const SizeKey deepseek_sizes[] = {
    {"num_experts", "n_routed_experts", 1},
    {"shared_experts", "n_shared_experts", 0},
    {"kv_lora_rank", "kv_lora_rank", 512},
    {"q_lora_rank", "q_lora_rank", 0},
    {"qk_nope_head_dim", "qk_nope_head_dim", 128},
    {"qk_rope_head_dim", "qk_rope_head_dim", 64},
    {"v_head_dim", "v_head_dim", 128},
    {},
};

static const SizeKey llama4_sizes[] = {{"base_mlp_dim", "intermediate_size_mlp", 7168}, {}};

static const SizeKey linear_attention_sizes[] = {
    {"gdn_num_value_heads", "linear_num_value_heads", 32},
    {"gdn_num_key_heads", "linear_num_key_heads", 16},
    {"gdn_key_head_dim", "linear_key_head_dim", 128},
    {"gdn_value_head_dim", "linear_value_head_dim", 128},
    {"gdn_conv_kernel_dim", "linear_conv_kernel_dim", 4},
    {"inhomogeneous_layer_cycle_interval", "full_attention_interval", 1},
    {},
};

typedef struct {
    const char *name;
    const char *dense_type,
        *moe_type;                    // model_type without and with experts; nullptr if unsupported
    const char *expert_width_keys[2]; // Hugging Face's keys for base_moe_mlp_dim
    const SizeKey *sizes;
    bool has_sliding_window;
} DecoderBlock;

static const DecoderBlock blocks[] = {
    {"llama2", .dense_type = "llama"},
    {"default", .dense_type = "llama"},
    {"mistral", .dense_type = "mistral"},
    {"mixtral", .moe_type = "mixtral", .expert_width_keys = {"intermediate_size"}},
    {"gemma", .dense_type = "gemma"},
    {"gemma2", .dense_type = "gemma2", .has_sliding_window = true},
    {"gemma3", .dense_type = "gemma3", .has_sliding_window = true},
    {"gpt3", .dense_type = "gpt2"},
    {"qwen2", .dense_type = "qwen2"},
    {"qwen3", .dense_type = "qwen3"},
    {"qwen3_moe", .moe_type = "qwen3_moe", .expert_width_keys = {"moe_intermediate_size"}},
    {"gpt_oss", .moe_type = "gpt_oss", .expert_width_keys = {"intermediate_size"},
     .has_sliding_window = true},
    {"deepseek", .moe_type = "deepseek_v3", .expert_width_keys = {"moe_intermediate_size"},
     .sizes = deepseek_sizes},
    {"llama4", .moe_type = "llama4", .expert_width_keys = {"intermediate_size"}, .sizes = llama4_sizes},
    {"qwen3_next", .moe_type = "qwen3_next",
     .expert_width_keys = {"moe_intermediate_size", "shared_expert_intermediate_size"},
     .sizes = linear_attention_sizes},
    {"qwen3_5", .dense_type = "qwen3_5", .moe_type = "qwen3_5_moe",
     .expert_width_keys = {"moe_intermediate_size", "shared_expert_intermediate_size"},
     .sizes = linear_attention_sizes},
};

static void copy_sizes(const MaxTextFile *file, json_t *config, const SizeKey *sizes) {
    for (; sizes && sizes->key; sizes++) {
        double size = get_maxtext_number(file, sizes->key, sizes->fallback);
        if (size < 0 || (size == 0 && sizes->fallback > 0))
            fail_maxtext_setting(file, sizes->key, "must be above 0");
        put_number(file->ctx, config, sizes->huggingface_key, size);
    }
}

// For "no window", MaxText uses 0 and Hugging Face uses null.
static void put_window(Context *ctx, json_t *config, const char *key, double size) {
    if (size > 0)
        put_number(ctx, config, key, size);
    else
        put_string(ctx, config, key, nullptr);
}

static const DecoderBlock *find_block(const MaxTextFile *file) {
    StringList names = {};
    for (int i = 0; i < COUNT_OF(blocks); i++) {
        if (!strcmp(blocks[i].name, get_maxtext_string(file, "decoder_block", "llama2")))
            return &blocks[i];
        PUSH(file->ctx, &names, blocks[i].name);
    }
    fail_maxtext_setting(file, "decoder_block",
                         format_string(file->ctx, "is not modelled; tpusim supports %s",
                                       join_strings(file->ctx, names, ", ")));
}

// Also sets model_type, which depends on whether there are experts.
static void copy_experts(const MaxTextFile *file, json_t *config, const DecoderBlock *block) {
    bool has_experts = get_number(config, "num_experts") > 1;
    const char *type = has_experts ? block->moe_type : block->dense_type;
    if (!type)
        fail_maxtext_setting(file, "num_experts",
                             format_string(file->ctx, "must be %s for decoder_block %s",
                                           has_experts ? "1" : "above 1", block->name));
    put_string(file->ctx, config, "model_type", type);
    double width = get_maxtext_number(file, "base_moe_mlp_dim", -1);
    if (!has_experts ||
        (width <= 0 && !strcmp(block->name, "mixtral"))) // older Mixtral files use base_mlp_dim
        return;
    if (width <= 0)
        fail_maxtext_setting(file, "base_moe_mlp_dim", "must be above 0 for a model with experts");
    for (int i = 0; i < COUNT_OF(block->expert_width_keys) && block->expert_width_keys[i]; i++)
        put_number(file->ctx, config, block->expert_width_keys[i], width);
}

static const json_t *convert_to_huggingface(const MaxTextFile *file) {
    Context *ctx = file->ctx;
    const DecoderBlock *block = find_block(file);
    if (get_maxtext_number(file, "global_parameter_scale", 1) != 1 ||
        get_maxtext_bool(file, "use_sparse_indexer", false) || get_maxtext_bool(file, "use_indexer", false))
        fail(ctx, "%s: tpusim does not model global_parameter_scale or a sparse indexer", file->name);
    json_t *config = create_json_document(ctx);
    copy_sizes(file, config, common_sizes);
    copy_sizes(file, config, block->sizes);
    copy_experts(file, config, block);
    bool has_window =
        block->has_sliding_window || !strcmp(get_maxtext_string(file, "attention_type", ""), "local_sliding");
    put_window(ctx, config, "sliding_window",
               has_window ? get_maxtext_number(file, "sliding_window_size", 0) : 0);
    put_window(ctx, config, "attention_chunk_size", get_maxtext_number(file, "chunk_attn_window_size", 0));
    if (!strcmp(block->name, "gemma2")) // MaxText counts a sliding/full attention pair as one layer
        put_number(ctx, config, "num_hidden_layers", 2 * get_number(config, "num_hidden_layers"));
    put_bool(ctx, config, "tie_word_embeddings", get_maxtext_bool(file, "logits_via_embedding", false));
    const MaxTextSetting *activations = find_maxtext_setting(file, "mlp_activations");
    if (activations && activations->item_count)
        put_bool(ctx, config, "is_gated_act", activations->item_count > 1);
    return config;
}

static bool has_line_starting_with(Context *ctx, const char *text, const char *prefix) {
    return starts_with(text, prefix) || strstr(text, format_string(ctx, "\n%s", prefix));
}

const Settings *read_maxtext_flags(Context *ctx, Source text) {
    bool is_text = strlen(text.data) == text.size;
    bool has_model = strstr(text.data, "base_emb_dim") || strstr(text.data, "base_num_decoder_layers") ||
                     has_line_starting_with(ctx, text.data, "model_name:") ||
                     has_line_starting_with(ctx, text.data, "base_config:");
    if (!is_text || !has_model)
        return nullptr;
    MaxTextFile file = read_maxtext_file(ctx, text);
    Settings *flags = read_huggingface_flags(ctx, convert_to_huggingface(&file), text.name);
    add_maxtext_run_flags(&file, flags);
    return flags;
}
