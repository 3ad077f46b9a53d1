// Reads a Hugging Face config.json. model_type selects an architecture file, which lists the flags to
// read, and `known_keys` maps each flag to its JSON keys. Start at read_huggingface_flags().
#include "formats/model/config.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/units.h"

constexpr char ARCHITECTURE_DIRECTORY[] = "architectures";

// The JSON keys of each flag, in order of preference. `feature` describes the key in the error for an
// architecture that does not support it.
static const struct {
    const char *flag, *keys[2], *feature;
} known_keys[] = {
    {"layers", .keys = {"num_hidden_layers", "n_layer"}},
    {"d-model", .keys = {"hidden_size", "n_embd"}},
    {"heads", .keys = {"num_attention_heads", "n_head"}},
    {"vocab", .keys = {"vocab_size"}},
    {"d-ff", .keys = {"intermediate_size", "n_inner"}},
    {"seq", .keys = {"max_position_embeddings", "n_positions"}},
    {"learned-positions", .keys = {"max_position_embeddings", "n_positions"}},
    {"kv-heads", .keys = {"num_key_value_heads"}},
    {"head-dim", .keys = {"head_dim"}},
    {"qk-norm", .keys = {"use_qk_norm"}},
    {"rotary-share", .keys = {"partial_rotary_factor", "rope_parameters.partial_rotary_factor"}},
    {"sliding-window", .keys = {"sliding_window"}},
    {"full-attention-every", .keys = {"full_attention_interval", "sliding_window_pattern"}},
    {"full-attention-layers", .keys = {"max_window_layers"}},
    {"experts", .keys = {"num_local_experts", "num_experts"}},
    {"experts-per-token", .keys = {"num_experts_per_tok", "experts_per_token"}},
    {"experts-every", .keys = {"decoder_sparse_step", "interleave_moe_layer_step"}},
    {"dense-d-ff", .keys = {"intermediate_size"}},
    {"shared-experts", {"n_shared_experts"}, "shared experts"},
    {"shared-d-ff", {"shared_expert_intermediate_size"}, "shared experts"},
    {"dense-layers", {"first_k_dense_replace", "mlp_only_layers"}, "dense layers among its expert layers"},
    {"attention-chunk", {"attention_chunk_size"}, "chunked attention"},
    {"kv-rank", {"kv_lora_rank"}, "latent attention"},
    {"q-rank", .keys = {"q_lora_rank"}},
    {"rope-dim", .keys = {"qk_rope_head_dim"}},
    {"value-dim", .keys = {"v_head_dim"}},
    {"linear-heads", {"linear_num_value_heads"}, "linear attention"},
    {"linear-key-heads", .keys = {"linear_num_key_heads"}},
    {"linear-key-dim", .keys = {"linear_key_head_dim"}},
    {"linear-value-dim", .keys = {"linear_value_head_dim"}},
    {"linear-taps", .keys = {"linear_conv_kernel_dim"}},
    {"image-size", .keys = {"image_size"}},
    {"patch-size", .keys = {"patch_size"}},
    {"classes", .keys = {"num_labels", "id2label"}},
    // No architecture reads these.
    {"", {"is_encoder_decoder"}, "an encoder before its decoder"},
    {"", {"add_cross_attention"}, "cross-attention"},
    {"", {"index_topk"}, "sparse attention with an indexer"},
    {"", {"num_kv_shared_layers"}, "layers that share a cache"},
};

typedef struct {
    Context *ctx;
    const char *file, *type;
    const json_t *config;
    const Settings *sizes, *key_overrides; // from the architecture's file
    Settings *flags;
} ModelReader;

static bool is_set(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_array_size(value) ||
           json_object_size(value);
}

static const char *find_architecture(Context *ctx, const char *type, const char *file) {
    StringList names = list_builtin_files(ctx, ARCHITECTURE_DIRECTORY);
    for (int i = 0; i < names.count; i++) {
        const Settings *implied_flags =
            read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, names.items[i], "");
        StringList types = split_string(ctx, get_setting(implied_flags, "also", ""), ',');
        PUSH(ctx, &types, names.items[i]);
        for (int j = 0; j < types.count; j++)
            if (!strcmp(types.items[j], to_lowercase(ctx, type)))
                return names.items[i];
    }
    fail(ctx, "%s: tpusim would model the architecture '%s' wrongly; it supports %s", file, type,
         join_strings(ctx, names, ", "));
}

static const Settings *load_default_sizes(Context *ctx, const char *architecture, const char *type) {
    size_t length = strlen(type) - (ends_with(type, "_text") ? strlen("_text") : 0);
    const Settings *overrides = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture,
                                                      to_lowercase(ctx, copy_string(ctx, type, length)));
    Settings *sizes = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture, "sizes");
    for (int i = 0; i < sizes->count; i++) {
        Setting *size = &sizes->items[i];
        size->value = get_setting(overrides, size->name, size->value);
    }
    return sizes;
}

static void reject_unsupported_features(const ModelReader *reader) {
    for (int i = 0; i < COUNT_OF(known_keys); i++) {
        if (!known_keys[i].feature || has_setting(reader->sizes, known_keys[i].flag))
            continue;
        for (int k = 0; k < 2 && known_keys[i].keys[k]; k++)
            if (is_set(get_json(reader->config, known_keys[i].keys[k])))
                fail(reader->ctx, "%s: %s has %s (%s), which tpusim does not model for it", reader->file,
                     reader->type, known_keys[i].feature, known_keys[i].keys[k]);
    }
}

static const char *find_config_key(const ModelReader *reader, const char *flag) {
    const char *override_key = get_setting(reader->key_overrides, flag, nullptr);
    if (override_key)
        return override_key;
    for (int i = 0; i < COUNT_OF(known_keys); i++) {
        if (strcmp(known_keys[i].flag, flag) != 0)
            continue;
        const char *first = known_keys[i].keys[0];
        const char *second = known_keys[i].keys[1];
        if (json_is_number(get_json(reader->config, first)))
            return first;
        return second && get_json(reader->config, second) ? second : first;
    }
    return nullptr;
}

// Returns true if 0 or an empty list is valid for `flag`, and disables the feature.
static bool can_be_zero(const char *flag) {
    return starts_with(flag, "shared-") || !strcmp(flag, "dense-layers") || !strcmp(flag, "q-rank") ||
           !strcmp(flag, "full-attention-layers");
}

// Returns the value at `key` as a flag value, or nullptr for 0. An array or an object gives its size.
static const char *format_flag_value(const ModelReader *reader, const char *flag, const char *key) {
    const json_t *value = get_json(reader->config, key);
    if (!strcmp(flag, "qk-norm") && json_is_boolean(value))
        return json_is_true(value) ? "on" : "off";
    double number =
        json_number_value(value) + (double)json_array_size(value) + (double)json_object_size(value);
    if (!strcmp(flag, "rotary-share") && json_is_number(value))
        return format_string(reader->ctx, "%g", number);
    bool is_countable =
        json_is_number(value) || strcmp(flag, "classes") == 0 || (json_is_array(value) && can_be_zero(flag));
    double min_value = can_be_zero(flag) ? 0 : 1;
    if (!is_countable || number < min_value || number > INT32_MAX || number != (double)(int64_t)number)
        fail(reader->ctx, "%s: %s must be a positive integer", reader->file, key);
    return number > 0 ? format_string(reader->ctx, "%.0f", number) : nullptr;
}

static bool is_required_flag(const char *flag) {
    static const char *const flags[] = {"layers", "d-model", "heads", "vocab", "d-ff"};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (!strcmp(flag, flags[i]))
            return true;
    return false;
}

// A default of "none", or a JSON null, leaves the flag unset: the size is derived or the feature is absent.
// format_flag_value() rejects a null for a required flag.
static void read_size(const ModelReader *reader, Setting size) {
    const char *key = find_config_key(reader, size.name);
    const json_t *value = get_json(reader->config, key);
    bool has_default = strcmp(size.value, "none") != 0;
    bool is_required = has_default && is_required_flag(size.name);
    if (!strcmp(size.value, "required") && (!value || json_is_null(value)))
        fail(reader->ctx, "%s: %s is missing, and %s has no default for it", reader->file, key, reader->type);
    const char *text = nullptr;
    if (!value && has_default) {
        add_warning(reader->ctx, "%s: there is no %s, so it is %s's default, %s", reader->file, key,
                    reader->type, size.value);
        text = size.value;
    } else if (value && (is_required || !json_is_null(value))) {
        text = format_flag_value(reader, size.name, key);
    }
    if (text)
        add_setting(reader->ctx, reader->flags, size.name, text);
}

static void set_count(const ModelReader *reader, const char *flag, int64_t count) {
    add_setting(reader->ctx, reader->flags, flag, format_string(reader->ctx, "%lld", (long long)count));
}

int64_t get_model_size(Context *ctx, const Settings *flags, const char *name) {
    const char *text = get_setting(flags, name, "0");
    int64_t size;
    if (!parse_integer(text, &size) || size < 0 || size > INT32_MAX)
        fail_usage(ctx, "--%s %s: expected an integer from 0 to %d", name, text, INT32_MAX);
    return size;
}

static int64_t get_count(const ModelReader *reader, const char *flag) {
    return get_model_size(reader->ctx, reader->flags, flag);
}

static bool is_full_attention_layer(const ModelReader *reader, const json_t *entry) {
    static const char *const other_types = " sliding_attention chunked_attention linear_attention ";
    if (json_is_number(entry)) // an entry of no_rope_layers
        return json_number_value(entry) == 0;
    const char *kind = get_string(entry, "");
    if (strcmp(kind, "full_attention") != 0 && !strstr(other_types, format_string(reader->ctx, " %s ", kind)))
        fail(reader->ctx, "%s: layer_types has '%s', which tpusim does not model", reader->file, kind);
    return !strcmp(kind, "full_attention");
}

// A periodic pattern is stored as its period, so that it remains valid when --layers overrides the count.
static void read_layer_list(const ModelReader *reader, const json_t *list) {
    int64_t count = (int64_t)json_array_size(list);
    int64_t full_layer_count = 0;
    int64_t period = 0; // 1 + the index of the first full-attention layer
    bool is_periodic = true;
    for (int64_t layer = 0; layer < count; layer++) {
        bool is_full = is_full_attention_layer(reader, json_array_get(list, (size_t)layer));
        if (is_full)
            full_layer_count++;
        if (is_full && !period)
            period = layer + 1;
        bool ends_period = period && (layer + 1) % period == 0;
        if (is_full != ends_period)
            is_periodic = false;
    }
    bool has_other_kind = get_count(reader, "sliding-window") || get_count(reader, "attention-chunk") ||
                          get_count(reader, "linear-heads");
    if (full_layer_count < count && !has_other_kind && get_json(reader->config, "layer_types") == list)
        fail(reader->ctx,
             "%s: layer_types has layers without full attention, which tpusim does not model for %s",
             reader->file, reader->type);
    if (is_periodic && period)
        set_count(reader, "full-attention-every", period);
    else
        set_count(reader, "full-attention-layers", full_layer_count);
}

static void read_layer_pattern(const ModelReader *reader) {
    const json_t *types = get_json(reader->config, "layer_types");
    const json_t *rotary = get_json(reader->config, "no_rope_layers");
    if (json_array_size(types))
        read_layer_list(reader, types);
    else if (json_array_size(rotary))
        read_layer_list(reader, rotary);
    else if (get_count(reader, "sliding-window") && has_setting(reader->flags, "window-alternates")) {
        // Every second layer among the first max_window_layers uses the sliding window.
        int64_t layer_count = get_count(reader, "layers");
        int64_t windowed_count =
            ceil_div(min_int(get_count(reader, "full-attention-layers"), layer_count), 2);
        set_count(reader, "full-attention-layers", layer_count - windowed_count);
    }
}

// Sets has_experts[i] to `value` for each layer index i in the array at `key`.
static void mark_listed_layers(const ModelReader *reader, const char *key, bool *has_experts, bool value) {
    const json_t *list = get_json(reader->config, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        double layer =
            json_is_number(json_array_get(list, i)) ? json_number_value(json_array_get(list, i)) : -1;
        if (layer < 0)
            fail(reader->ctx, "%s: %s must be a list of layer indices", reader->file, key);
        if (layer < (double)get_count(reader, "layers"))
            has_experts[(int64_t)layer] = value;
    }
}

static bool is_sparse_layer(const ModelReader *reader, const json_t *types, int64_t layer) {
    const char *type = get_string(json_array_get(types, (size_t)layer), "");
    if (strcmp(type, "sparse") != 0 && strcmp(type, "dense") != 0)
        fail(reader->ctx, "%s: mlp_layer_types must have dense or sparse for layer %lld", reader->file,
             (long long)layer);
    return !strcmp(type, "sparse");
}

// Reads the lists of MoE and dense layers. The periodic flags are kept if they describe the same layers, so
// that they remain valid with --layers. Otherwise only the count is kept, since equivalent layers are
// grouped.
static void read_expert_layers(const ModelReader *reader) {
    constexpr int MAX_LISTED_LAYERS = 1 << 20;
    int64_t layer_count = get_count(reader, "layers");
    if (get_count(reader, "experts") < 2 || layer_count > MAX_LISTED_LAYERS)
        return;
    const json_t *types = get_json(reader->config, "mlp_layer_types");
    bool lists_sparse_layers = json_is_array(get_json(reader->config, "moe_layers"));
    bool lists_dense_layers = json_array_size(get_json(reader->config, "mlp_only_layers"));
    int64_t leading_count = get_count(reader, "dense-layers"),
            period = max_int(get_count(reader, "experts-every"), 1);
    bool *has_experts = NEW_ARRAY(reader->ctx, bool, layer_count);
    for (int64_t layer = 0; layer < layer_count && !lists_sparse_layers; layer++)
        has_experts[layer] = json_array_size(types) ? is_sparse_layer(reader, types, layer)
                                                    : (lists_dense_layers || layer >= leading_count) &&
                                                          (layer + 1) % period == 0;
    mark_listed_layers(reader, "moe_layers", has_experts, true);
    mark_listed_layers(reader, "mlp_only_layers", has_experts, false);
    int64_t dense_count = 0;
    bool is_periodic = true;
    for (int64_t layer = 0; layer < layer_count; layer++) {
        dense_count += !has_experts[layer];
        is_periodic &= has_experts[layer] == (layer >= leading_count && (layer + 1) % period == 0);
    }
    if (!is_periodic) {
        set_count(reader, "dense-layers", dense_count);
        set_count(reader, "experts-every", 1);
    }
}

static bool is_window_flag(const char *flag) {
    return !strcmp(flag, "sliding-window") || !strcmp(flag, "full-attention-layers");
}

// Returns true if a per-layer list in the configuration overrides `flag`.
static bool is_replaced_by_list(const ModelReader *reader, const char *flag) {
    if (!strcmp(flag, "dense-layers"))
        return json_array_size(get_json(reader->config, "mlp_layer_types"));
    return !strcmp(flag, "full-attention-layers") && json_array_size(get_json(reader->config, "layer_types"));
}

static void read_boolean_flag(const ModelReader *reader, const json_t *value, const char *flag,
                              const char *true_value, const char *false_value) {
    if (json_is_boolean(value))
        add_setting(reader->ctx, reader->flags, flag, json_is_true(value) ? true_value : false_value);
}

static void read_model(ModelReader *reader, const char *architecture) {
    constexpr int MAX_DEFAULT_SEQUENCE_LENGTH = 4096; // max_position_embeddings is an inference limit
    Context *ctx = reader->ctx;
    reader->flags = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture, "");
    add_setting(ctx, reader->flags, "architecture", architecture);
    const json_t *use_window = get_json(reader->config, "use_sliding_window");
    bool has_window = json_is_boolean(use_window) ? json_is_true(use_window)
                                                  : !has_setting(reader->flags, "window-is-optional");
    for (int i = 0; i < reader->sizes->count; i++) {
        Setting size = reader->sizes->items[i];
        if ((has_window || !is_window_flag(size.name)) && !is_replaced_by_list(reader, size.name))
            read_size(reader, size);
    }
    if (get_count(reader, "seq") > MAX_DEFAULT_SEQUENCE_LENGTH)
        set_count(reader, "seq", MAX_DEFAULT_SEQUENCE_LENGTH);
    read_layer_pattern(reader);
    read_expert_layers(reader);
    read_boolean_flag(reader, get_json(reader->config, "use_parallel_residual"), "block", "parallel",
                      "serial");
    read_boolean_flag(reader, get_json(reader->config, "is_gated_act"), "mlp", "gated", "plain");
    if (!has_setting(reader->flags, "biases"))
        read_boolean_flag(reader, get_json(reader->config, "attention_bias"), "biases",
                          get_bool(reader->config, "mlp_bias") ? "all" : "qkv", "none");
    // FLUX counts its two kinds of layer separately, and has no hidden size.
    if (has_setting(reader->sizes, "joint-layers")) {
        set_count(reader, "layers", get_count(reader, "layers") + get_count(reader, "joint-layers"));
        set_count(reader, "d-model", get_count(reader, "heads") * get_count(reader, "head-dim"));
    }
}

// Prefers the model_type of text_config to that of the multimodal root. Diffusers files have _class_name.
static const char *get_model_type(const ModelReader *reader, const json_t *root) {
    const char *const types[] = {get_string(reader->config, "model_type"), get_string(root, "model_type"),
                                 get_string(root, "_class_name")};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (*types[i])
            return types[i];
    fail(reader->ctx, "%s: model_type is missing", reader->file);
}

Settings *read_huggingface_flags(Context *ctx, const json_t *root, const char *file) {
    const json_t *text_config = get_json(root, "text_config");
    ModelReader reader = {
        .ctx = ctx, .file = file, .config = json_is_object(text_config) ? text_config : root};
    reader.type = get_model_type(&reader, root);
    const char *architecture = find_architecture(ctx, reader.type, file);
    reader.sizes = load_default_sizes(ctx, architecture, reader.type);
    reader.key_overrides = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture, "keys");
    reject_unsupported_features(&reader);
    read_model(&reader, architecture);
    read_boolean_flag(&reader, get_json(root, "tie_word_embeddings"), "embeddings", "tied", "separate");
    read_boolean_flag(&reader, get_json(reader.config, "tie_word_embeddings"), "embeddings", "tied",
                      "separate");
    const json_t *quantization = get_json(root, "quantization_config");
    if (!quantization)
        quantization = get_json(text_config, "quantization_config");
    add_quantization_flags(ctx, reader.flags, quantization, file);
    if (text_config || is_set(get_json(root, "vision_config")))
        add_warning(
            ctx, "%s: this is its language model alone, on text; its encoders of images and sound do not run",
            file);
    return reader.flags;
}

// Matches substrings, so that a malformed config.json gets a JSON syntax error.
static bool is_huggingface_config(const char *text) {
    return strstr(text, "\"model_type\"") || strstr(text, "\"num_hidden_layers\"") ||
           strstr(text, "\"_class_name\"");
}

const Settings *read_model_config_flags(Context *ctx, Source source) {
    Source text = convert_to_utf8(ctx, source);
    if (strstr(text.data, "HloModule") || strstr(text.data, "\"traceEvents\""))
        return nullptr;
    if (is_huggingface_config(text.data))
        return read_huggingface_flags(ctx, parse_json(ctx, text), source.name);
    return read_maxtext_flags(ctx, text);
}

Settings *load_default_model_flags(Context *ctx, const char *architecture) {
    Settings *flags = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture, "");
    const Settings *sizes = read_builtin_settings(ctx, ARCHITECTURE_DIRECTORY, architecture, "sizes");
    for (int i = 0; i < sizes->count; i++) {
        Setting size = sizes->items[i];
        bool is_off = is_window_flag(size.name) && has_setting(flags, "window-is-optional");
        if (strcmp(size.value, "none") != 0 && !is_off)
            add_setting(ctx, flags, size.name, size.value);
    }
    return flags;
}
