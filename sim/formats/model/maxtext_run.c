// Converts MaxText's run settings to flags. Flags that depend on the machine or the phase are resolved later,
// in workload/run_settings.c.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "formats/model/config.h"

#define QKV "query_proj,key_proj,value_proj"

static void add_number(const MaxTextFile *file, Settings *flags, const char *flag, double value) {
    add_setting(file->ctx, flags, flag, format_string(file->ctx, "%.15g", value));
}

// Returns a positive integer, or -1 (automatic) if `allows_automatic`.
static double get_count(const MaxTextFile *file, const char *key, double fallback, bool allows_automatic) {
    double count = get_maxtext_number(file, key, fallback);
    if ((count < 1 || count > INT32_MAX || count != floor(count)) && !(allows_automatic && count == -1))
        fail_maxtext_setting(file, key, "must be a positive integer");
    return count;
}

// `network` is "ici" or "dcn". A parallelism degree is the product of the sizes of its MaxText mesh axes.
static void add_degrees(const MaxTextFile *file, Settings *flags, const char *network,
                        const char *automatic_axis) {
    static const struct {
        const char *flag, *axes[4];
    } degrees[] = {
        {"data", {"data"}},
        {"pipeline", {"pipeline"}},
        {"fsdp", {"fsdp", "fsdp_transpose"}},
        {"context-parallel", {"context", "sequence", "context_autoregressive", "context_usp_ulysses"}},
        {"tensor", {"tensor", "tensor_sequence", "tensor_transpose", "autoregressive"}},
        {"expert-parallel", {"expert"}},
    };
    const char *automatic_flag = format_string(file->ctx, "%s-automatic", network), *default_flag = nullptr;
    for (int i = 0; i < COUNT_OF(degrees); i++) {
        double degree = 1;
        for (int j = 0; j < COUNT_OF(degrees[i].axes) && degrees[i].axes[j]; j++) {
            const char *key = format_string(file->ctx, "%s_%s_parallelism", network, degrees[i].axes[j]);
            double size = get_count(file, key, 1, true);
            if (size < 0 && has_setting(flags, automatic_flag))
                fail_maxtext_setting(file, key,
                                     "is the second axis of its network with size -1; only one may have it");
            if (size < 0)
                add_setting(file->ctx, flags, automatic_flag, degrees[i].flag);
            if (!strcmp(degrees[i].axes[j], automatic_axis) && !find_maxtext_setting(file, key))
                default_flag = degrees[i].flag;
            degree *= fabs(size);
        }
        add_number(file, flags, format_string(file->ctx, "%s-%s", network, degrees[i].flag), degree);
    }
    if (default_flag && !has_setting(flags, automatic_flag))
        add_setting(file->ctx, flags, automatic_flag, default_flag);
    const char *diloco_key = format_string(file->ctx, "%s_diloco_parallelism", network);
    if (get_maxtext_number(file, diloco_key, 1) != 1)
        fail_maxtext_setting(file, diloco_key, "is not modelled");
}

static void add_parallelism(const MaxTextFile *file, Settings *flags) {
    bool has_mesh = false;
    for (int i = 0; i < file->settings.count; i++) {
        const char *key = file->settings.items[i].key;
        has_mesh |= (starts_with(key, "ici_") || starts_with(key, "dcn_")) && ends_with(key, "_parallelism");
    }
    if (has_mesh) {
        add_degrees(file, flags, "ici", "fsdp");
        add_degrees(file, flags, "dcn", "data");
    }
    double microbatch_count = get_count(file, "num_pipeline_microbatches", -1, true);
    if (microbatch_count > 0)
        add_number(file, flags, "microbatches", microbatch_count);
    add_number(file, flags, "stage-layers", get_count(file, "num_layers_per_pipeline_stage", 1, false));
}

// Returns the comma-separated tensors that remat_policy: custom assigns to `location`.
static const char *list_custom_tensors(const MaxTextFile *file, const char *location) {
    static const char *const tensors[][2] = {
        {"decoder_layer_input", "decoder_layer_input"},
        {"context", "context"},
        {"query_proj", "query_proj"},
        {"key_proj", "key_proj"},
        {"value_proj", "value_proj"},
        {"kv_proj", "key_proj,value_proj"},
        {"qkv_proj", QKV},
        {"out_proj", "out_proj"},
        {"mlpwi", "mlpwi"},
        {"mlpwi_0", "mlpwi"},
        {"mlpwi_1", "mlpwi"},
        {"mlpwo", "mlpwo"},
        {"moe_mlpwi_0", "mlpwi"},
        {"moe_mlpwi_1", "mlpwi"},
        {"moe_mlpwo", "mlpwo"},
    };
    StringList names = {};
    for (int i = 0; i < COUNT_OF(tensors); i++) {
        const char *value = get_maxtext_string(file, tensors[i][0], "remat");
        if (strcmp(value, "remat") != 0 && strcmp(value, "device") != 0 && strcmp(value, "offload") != 0)
            fail_maxtext_setting(file, tensors[i][0], "must be remat, device or offload");
        if (!strcmp(value, location))
            PUSH(file->ctx, &names, tensors[i][1]);
    }
    return join_strings(file->ctx, names, ",");
}

static void add_rematerialization(const MaxTextFile *file, Settings *flags) {
    const struct {
        const char *name, *remat, *keep, *offload;
    } policies[] = {
        {"full", "full", "", ""},
        {"none", "none", "", ""},
        {"minimal", "minimal", "", ""},
        {"minimal_with_quantization", "minimal", "", ""},
        {"minimal_with_context", "minimal", "context", ""},
        {"minimal_with_context_and_quantization", "minimal", "context", ""},
        {"minimal_flash", "minimal", "context", ""},
        {"save_dot_with_context_except_mlp", "full", QKV ",context,out_proj", ""},
        {"save_dot_except_mlpwi", "full", QKV ",out_proj,mlpwo", ""},
        {"save_dot_except_mlp", "full", QKV ",out_proj", ""},
        {"save_qkv_proj", "full", QKV, ""},
        {"save_out_proj", "full", "out_proj", ""},
        {"qkv_proj_offloaded", "full", "", QKV},
        {"minimal_offloaded", "full", "", QKV ",out_proj,mlpwi,mlpwo"},
        {"custom", "full", list_custom_tensors(file, "device"), list_custom_tensors(file, "offload")},
    };
    StringList names = {};
    const char *name = get_maxtext_string(file, "remat_policy", "full");
    for (int i = 0; i < COUNT_OF(policies); i++) {
        if (!strcmp(policies[i].name, name)) {
            add_setting(file->ctx, flags, "remat", policies[i].remat);
            add_setting(file->ctx, flags, "keep", policies[i].keep);
            add_setting(file->ctx, flags, "offload", policies[i].offload);
            return;
        }
        PUSH(file->ctx, &names, policies[i].name);
    }
    fail_maxtext_setting(
        file, "remat_policy",
        format_string(file->ctx, "is not a known policy%s", suggest_name(file->ctx, name, names)));
}

static void add_types(const MaxTextFile *file, Settings *flags) {
    Context *ctx = file->ctx;
    const char *quantization = get_maxtext_string(file, "quantization", "none");
    const char *dtype = get_maxtext_string(file, "dtype", "bfloat16");
    bool is_quantized = strcmp(quantization, "none") != 0;
    if (!strcmp(quantization, "int8") || strstr(quantization, "fp8"))
        add_setting(ctx, flags, "run-dtype", strstr(quantization, "fp8") ? "fp8" : "int8");
    else if (is_quantized || (strcmp(dtype, "bfloat16") != 0 && strcmp(dtype, "float16") != 0))
        add_setting(ctx, flags, "dtype-error",
                    format_string(ctx, "%s: %s '%s' is not modelled; give --dtype", file->name,
                                  is_quantized ? "quantization" : "dtype",
                                  make_printable(ctx, is_quantized ? quantization : dtype)));
    if (starts_with(get_maxtext_string(file, "weight_dtype", ""), "float8"))
        add_setting(ctx, flags, "weight-dtype", "fp8");
    if (get_maxtext_bool(file, "quantize_kvcache", false))
        add_setting(ctx, flags, "kv-dtype", get_maxtext_string(file, "kv_quant_dtype", "int8"));
}

// Training always has f32 weights and AdamW's state in HBM, and predicts one token.
static void add_unmodeled_training_keys(const MaxTextFile *file, Settings *flags) {
    StringList keys = {};
    if (strcmp(get_maxtext_string(file, "weight_dtype", "float32"), "float32") != 0)
        PUSH(file->ctx, &keys, "weight_dtype");
    if (strcmp(get_maxtext_string(file, "mu_dtype", "float32"), "float32") != 0)
        PUSH(file->ctx, &keys, "mu_dtype");
    if (!starts_with(get_maxtext_string(file, "opt_type", "adamw"), "adam"))
        PUSH(file->ctx, &keys, "opt_type");
    if (get_maxtext_bool(file, "optimizer_memory_host_offload", false))
        PUSH(file->ctx, &keys, "optimizer_memory_host_offload");
    if (get_maxtext_bool(file, "parameter_memory_host_offload", false))
        PUSH(file->ctx, &keys, "parameter_memory_host_offload");
    if (get_maxtext_number(file, "mtp_num_layers", 0) > 0)
        PUSH(file->ctx, &keys, "mtp_num_layers");
    if (keys.count)
        add_setting(file->ctx, flags, "training-warning",
                    format_string(file->ctx,
                                  "%s: not modelled: %s; this step has f32 weights and AdamW's state in HBM, "
                                  "and predicts one token",
                                  file->name, join_strings(file->ctx, keys, ", ")));
}

void add_maxtext_run_flags(const MaxTextFile *file, Settings *flags) {
    add_number(file, flags, "seq", get_count(file, "max_target_length", 2048, false));
    add_number(file, flags, "accumulate", get_count(file, "gradient_accumulation_steps", 1, false));
    if (find_maxtext_setting(file, "per_device_batch_size")) {
        double batch = get_maxtext_number(file, "per_device_batch_size", 0);
        if (batch <= 0)
            fail_maxtext_setting(file, "per_device_batch_size", "must be above 0");
        add_number(file, flags, "per-device-batch", batch);
    }
    if (!strcmp(get_maxtext_string(file, "attention", ""), "dot_product"))
        add_setting(file->ctx, flags, "attention", "plain");
    double capacity_factor = get_maxtext_number(file, "capacity_factor", -1);
    if (capacity_factor > 0 && has_setting(flags, "experts") &&
        !get_maxtext_bool(file, "sparse_matmul", true))
        add_number(file, flags, "capacity-factor", capacity_factor);
    add_parallelism(file, flags);
    add_rematerialization(file, flags);
    add_types(file, flags);
    add_unmodeled_training_keys(file, flags);
}
