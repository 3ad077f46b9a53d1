// Reads the weight and compute dtypes of a quantized checkpoint from its quantization_config.
#include <string.h>

#include "base/text.h"
#include "formats/model/config.h"

typedef struct {
    const char *weights, *compute; // nullptr for bf16
    bool is_experts_only;          // non-expert weights are not quantized
} QuantizedTypes;

static const char *select_quantized_dtype(double bits, bool is_float) {
    if (bits == 8)
        return is_float ? "fp8" : "int8";
    if (bits == 4)
        return is_float ? "fp4" : "int4";
    return nullptr;
}

static const char *get_scheme_dtype(const json_t *scheme) {
    return select_quantized_dtype(get_number(scheme, "num_bits"),
                                  !strcmp(get_string(scheme, "type"), "float"));
}

// All config_groups must have the same weight dtype. 4-bit activations are ignored: no TPU computes in 4
// bits.
static QuantizedTypes read_compressed_tensors_types(const json_t *quantization) {
    QuantizedTypes types = {};
    const char *name;
    json_t *group;
    json_object_foreach(get_json(quantization, "config_groups"), name, group) {
        const char *weights = get_scheme_dtype(get_json(group, "weights"));
        if (!weights || (types.weights && strcmp(types.weights, weights) != 0))
            return (QuantizedTypes){};
        types.weights = weights;
        const json_t *inputs = get_json(group, "input_activations");
        if (get_number(inputs, "num_bits") == 8)
            types.compute = get_scheme_dtype(inputs);
    }
    return types;
}

// Returns true if attention is excluded from quantization, by a pattern or by name in over half of the
// layers.
static bool is_attention_excluded(Context *ctx, const json_t *quantization, int64_t layer_count) {
    static const char *const keys[] = {"ignore", "ignored_layers", "exclude_modules",
                                       "modules_to_not_convert"};
    int64_t named_count = 0;
    for (int i = 0; i < COUNT_OF(keys); i++) {
        StringList modules = get_strings(ctx, quantization, keys[i]);
        for (int j = 0; j < modules.count; j++) {
            const char *module = modules.items[j], *attention = strstr(module, "self_attn");
            if (!attention || strstr(module, "vis"))
                continue;
            const char *suffix = attention + strlen("self_attn");
            if (suffix[strspn(suffix, ".*$")] && !strstr(suffix, "o_proj")) // a norm or another submodule
                continue;
            if (!strpbrk(module, "0123456789"))
                return true;
            named_count++;
        }
    }
    return 2 * named_count > layer_count;
}

static QuantizedTypes read_quantized_types(Context *ctx, const json_t *quantization) {
    const char *method = to_lowercase(ctx, get_string(quantization, "quant_method"));
    const char *algorithm = to_lowercase(ctx, get_string(quantization, "quant_algo"));
    if (!strcmp(method, "fp8") || !strcmp(method, "fbgemm_fp8") || !strcmp(algorithm, "fp8"))
        return (QuantizedTypes){.weights = "fp8", .compute = "fp8"};
    if (!strcmp(method, "mxfp4"))
        return (QuantizedTypes){.weights = "fp4", .is_experts_only = true};
    if (!strcmp(algorithm, "nvfp4"))
        return (QuantizedTypes){.weights = "fp4"};
    if (!strcmp(method, "compressed-tensors"))
        return read_compressed_tensors_types(quantization);
    if (get_bool(quantization, "load_in_4bit"))
        return (QuantizedTypes){.weights = "fp4"};
    if (get_bool(quantization, "load_in_8bit"))
        return (QuantizedTypes){.weights = "int8"};
    // AWQ, GPTQ and other integer methods.
    return (QuantizedTypes){.weights = select_quantized_dtype(get_number(quantization, "bits"), false)};
}

void add_quantization_flags(Context *ctx, Settings *flags, const json_t *quantization, const char *file) {
    if (!json_object_size(quantization))
        return;
    QuantizedTypes types = read_quantized_types(ctx, quantization);
    if (is_attention_excluded(ctx, quantization, get_model_size(ctx, flags, "layers")))
        types = (QuantizedTypes){.weights = types.weights, .is_experts_only = true};
    if (!types.weights || (types.is_experts_only && !has_setting(flags, "experts"))) {
        add_setting(
            ctx, flags, "weight-dtype-error",
            format_string(
                ctx, "%s: this quantization_config is not understood; give --weight-dtype or --dtype", file));
        return;
    }
    add_setting(ctx, flags, types.is_experts_only ? "expert-dtype" : "weight-dtype", types.weights);
    if (types.compute)
        add_setting(ctx, flags, "dtype", types.compute);
}
