// The options for running and sharding a model. User options override the model file's settings.
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "workload/dtype.h"

typedef ModelConfig Config;

int find_dtype(Context *ctx, const char *option_name, const char *text, const ElementType *types, int count) {
    const char *names[DTYPE_ALIAS_COUNT + 1] = {};
    int indices[DTYPE_ALIAS_COUNT] = {}, name_count = 0;
    for (int i = 0; i < DTYPE_ALIAS_COUNT; i++)
        for (int j = 0; j < count; j++)
            if (types[j] == dtype_aliases[i].type) {
                names[name_count] = dtype_aliases[i].name;
                indices[name_count++] = j;
            }
    return indices[find_choice(ctx, option_name, text, names)];
}

static void parse_compute_type(Context *ctx, const Option *option, const char *text, void *field) {
    static const ElementType types[] = {TYPE_BF16, TYPE_S8, TYPE_F8E4M3FN};
    *(ElementType *)field = types[find_dtype(ctx, option->name, text, types, COUNT_OF(types))];
}

static void parse_weight_type(Context *ctx, const Option *option, const char *text, void *field) {
    static const ElementType types[] = {TYPE_BF16, TYPE_S8, TYPE_F8E4M3FN, TYPE_S4, TYPE_F4E2M1FN};
    *(ElementType *)field = types[find_dtype(ctx, option->name, text, types, COUNT_OF(types))];
}

// Accepts '+' as well as ',' between names, because --vary splits its values at commas.
static void parse_tensors(Context *ctx, const Option *option, const char *text, void *field) {
    StringList names = split_string(ctx, join_strings(ctx, split_string(ctx, text, '+'), ","), ',');
    int64_t mask = 0;
    for (int i = 0; i < names.count; i++)
        if (*names.items[i] && strcasecmp(names.items[i], "none") != 0)
            mask |= TENSOR_BIT(find_choice(ctx, option->name, names.items[i], layer_tensor_names));
    *(OptionalInteger *)field = (OptionalInteger){true, mask};
}

const Option model_options[] = {
    {"phase", "PHASE",
     "train (default), prefill, decode or serve; for models that generate no text, train or forward",
     CHOICE_FIELD(phase, phase_names)},
    {"batch", "N", "global batch size, in sequences or samples (default: depends on the device count)",
     INTEGER_FIELD(step.batch, 1, MAX_BATCH)},
    {"seq", "N", "sequence length; for decode, the length of the cache (default 2048)",
     INTEGER_FIELD(transformer.base.seq_len, 1, MAX_WIDTH)},
    {"attention", "KIND", "splash (default) or plain",
     CHOICE_FIELD(transformer.has_plain_attention, NAMES("splash", "plain"))},
    {"dtype", "TYPE", "type of the layers' matmuls: bf16 (default), int8 or fp8",
     PARSED_FIELD(precision, parse_compute_type)},
    {"weight-dtype", "TYPE",
     "stored weights for inference: bf16, int8, fp8, int4 or fp4 (default: as released, or as --dtype)",
     PARSED_FIELD(weight_type, parse_weight_type)},
    {"expert-dtype", "TYPE", "like --weight-dtype, for the experts only",
     PARSED_FIELD(expert_type, parse_weight_type)},
    {"kv-dtype", "TYPE", "bf16 (default), int8 or fp8",
     PARSED_FIELD(transformer.base.cache_type, parse_compute_type)},
    {"remat", "POLICY",
     "full (default) saves each layer's input, minimal each matmul's output, none all activations",
     CHOICE_FIELD(step.remat.policy, remat_policy_names)},
    {"keep", "TENSORS", "also save these activations, such as query_proj,context",
     PARSED_FIELD(step.remat.saved_tensors, parse_tensors)},
    {"offload", "TENSORS", "offload these activations to host memory, such as decoder_layer_input",
     PARSED_FIELD(step.remat.offloaded_tensors, parse_tensors)},
    {"accumulate", "N", "gradient accumulation steps", INTEGER_FIELD(step.accumulation_steps, 1, MAX_WIDTH)},
    {"image-size", "N", "ResNet, ViT and FLUX: image height and width (default 224; 1024 for FLUX)",
     INTEGER_FIELD(image_size, 32, MAX_COUNT)},
    {"patch-size", "N", "ViT and FLUX: patch height and width in pixels (default 16)",
     INTEGER_FIELD(patch_size, 1, MAX_COUNT)},
    {"classes", "N", "ViT: classes (default 1000)", INTEGER_FIELD(class_count, 1, MAX_WIDTH)},
    {"text-tokens", "N", "FLUX: tokens of the prompt (default 512)",
     INTEGER_FIELD(text_tokens, 1, MAX_WIDTH)},
    {"text-width", "N", "FLUX: width of a text embedding (default 4096)",
     INTEGER_FIELD(text_width, 1, MAX_WIDTH)},
    {"joint-layers", "N", "FLUX: leading layers with separate text and image weights",
     INTEGER_FIELD(joint_layer_count, 0, MAX_COUNT)},
    {"tables", "N", "DLRM: embedding tables (default 26)",
     INTEGER_FIELD(embeddings.table_count, 1, MAX_COUNT)},
    {"table-rows", "N", "DLRM: rows of each table (default 4194304)",
     INTEGER_FIELD(embeddings.row_count, 1, (int64_t)1 << 40)},
    {"table-width", "N", "DLRM: width of a row (default 128)", INTEGER_FIELD(embeddings.width, 1, MAX_COUNT)},
    {"lookups", "N", "DLRM: ids of a sample in each table (default 4)",
     INTEGER_FIELD(embeddings.lookup_count, 1, MAX_COUNT)},
    {},
};

#define DEGREE_FIELD(parent, degree) INTEGER_FIELD(parent.degrees[degree], 1, MAX_DEVICES)

const Option sharding_options[] = {
    {"data", "N", "data parallelism, in JAX devices; the outermost axis, so it spans slices",
     DEGREE_FIELD(step, DEGREE_DATA)},
    {"pipeline", "N", "pipeline stages", DEGREE_FIELD(step, DEGREE_PIPELINE)},
    {"fsdp", "N", "fully sharded data parallelism", DEGREE_FIELD(step, DEGREE_FSDP)},
    {"context-parallel", "N", "devices that split each sequence", DEGREE_FIELD(step, DEGREE_CONTEXT)},
    {"tensor", "N", "tensor parallelism", DEGREE_FIELD(step, DEGREE_TENSOR)},
    {"expert-parallel", "N", "devices that split the experts", DEGREE_FIELD(step, DEGREE_EXPERT)},
    {"microbatches", "N", "microbatches in a pipeline (default: one for each stage)",
     INTEGER_FIELD(step.microbatch_count, 1, MAX_MICROBATCHES)},
    {"stage-layers", "N", "consecutive layers per pipeline stage (default 1)",
     INTEGER_FIELD(step.layers_per_repeat, 1, INT32_MAX)},
    {"pipeline-schedule", "KIND", "circular (default), gpipe or 1f1b",
     CHOICE_FIELD(schedule, schedule_names)},
    {"layers-per-stage", "N,N,...", "for gpipe and 1f1b (default: balanced)",
     INTEGER_LIST_FIELD(layers_per_stage)},
    {},
};

// The keys that formats/model/maxtext_run.c writes.
static const Option model_file_keys[] = {
    {"ici-data", DEGREE_FIELD(file.ici, DEGREE_DATA)},
    {"ici-pipeline", DEGREE_FIELD(file.ici, DEGREE_PIPELINE)},
    {"ici-fsdp", DEGREE_FIELD(file.ici, DEGREE_FSDP)},
    {"ici-context-parallel", DEGREE_FIELD(file.ici, DEGREE_CONTEXT)},
    {"ici-tensor", DEGREE_FIELD(file.ici, DEGREE_TENSOR)},
    {"ici-expert-parallel", DEGREE_FIELD(file.ici, DEGREE_EXPERT)},
    {"dcn-data", DEGREE_FIELD(file.dcn, DEGREE_DATA)},
    {"dcn-pipeline", DEGREE_FIELD(file.dcn, DEGREE_PIPELINE)},
    {"dcn-fsdp", DEGREE_FIELD(file.dcn, DEGREE_FSDP)},
    {"dcn-context-parallel", DEGREE_FIELD(file.dcn, DEGREE_CONTEXT)},
    {"dcn-tensor", DEGREE_FIELD(file.dcn, DEGREE_TENSOR)},
    {"dcn-expert-parallel", DEGREE_FIELD(file.dcn, DEGREE_EXPERT)},
    {"ici-automatic", CHOICE_FIELD(file.ici.automatic_degree, degree_names)},
    {"dcn-automatic", CHOICE_FIELD(file.dcn.automatic_degree, degree_names)},
    {"per-device-batch", NUMBER_FIELD(file.per_device_batch, UNIT_NONE, 0, INFINITY)},
    {"training-warning", STRING_FIELD(file.training_warning)},
    {},
};

// `list` has a space before and after each name.
static bool is_listed(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *found = strstr(list + 1, name); found; found = strstr(found + 1, name))
        if (found[-1] == ' ' && found[length] == ' ')
            return true;
    return false;
}

static bool is_layer_option_applicable(const ModelConfig *model, const char *flag) {
    bool is_training = model->phase == PHASE_TRAIN;
    bool is_language_model = model->family == FAMILY_TRANSFORMER;
    if (!strcmp(flag, "seq"))
        return is_text_model(model->family) && model->phase != PHASE_SERVE;
    if (is_listed(" vocab embeddings ", flag))
        return is_text_model(model->family);
    if (is_listed(" pipeline microbatches stage-layers pipeline-schedule layers-per-stage ", flag))
        return is_training && is_language_model;
    if (is_listed(" remat keep offload ", flag))
        return is_training;
    if (!strcmp(flag, "attention"))
        return !uses_kv_cache(model->phase);
    if (!strcmp(flag, "context-parallel"))
        return !uses_kv_cache(model->phase) && is_language_model;
    if (!strcmp(flag, "weight-dtype"))
        return !is_training;
    if (is_listed(" expert-dtype kv-dtype ", flag))
        return !is_training && is_language_model;
    return is_language_model || is_listed(" layers d-model d-ff heads head-dim dtype fsdp tensor ", flag);
}

static bool is_model_option_applicable(const ModelConfig *model, const char *flag) {
    ModelFamily family = model->family;
    if (!strcmp(flag, "phase"))
        return true;
    if (is_listed(" batch data ", flag))
        return model->phase != PHASE_SERVE;
    if (is_listed(" tables table-rows table-width lookups ", flag))
        return family == FAMILY_DLRM;
    if (!strcmp(flag, "image-size"))
        return family == FAMILY_RESNET || family == FAMILY_VIT || family == FAMILY_FLUX;
    if (!strcmp(flag, "patch-size"))
        return family == FAMILY_VIT || family == FAMILY_FLUX;
    if (!strcmp(flag, "classes"))
        return family == FAMILY_VIT;
    if (is_listed(" text-tokens text-width joint-layers ", flag))
        return family == FAMILY_FLUX;
    if (!strcmp(flag, "accumulate"))
        return model->phase == PHASE_TRAIN && family != FAMILY_DLRM;
    return has_attention_layers(family) && is_layer_option_applicable(model, flag);
}

// Rejects options that have no effect on this model and phase, instead of silently ignoring them.
static void reject_ineffective_options(Context *ctx, const Request *request, const ModelConfig *model) {
    const Option *const tables[] = {MODEL_OPTION_TABLES};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Option *flag = tables[i]; flag->name; flag++)
            if (has_option(request, flag->name) && !is_model_option_applicable(model, flag->name))
                fail_usage(ctx, "--%s does not apply to %s with --phase %s", flag->name, model->name,
                           phase_names[model->phase]);
}

static bool has_phase(ModelFamily family, ModelPhase phase) {
    if (phase == PHASE_TRAIN)
        return true;
    return family == FAMILY_TRANSFORMER ? phase != PHASE_FORWARD : phase == PHASE_FORWARD;
}

// A model file has the checkpoint's dtypes, which apply to inference unless a dtype option is set. Its
// `run-dtype` acts as --dtype in every phase, and its `*-error` keys explain unsupported dtypes.
static void select_file_types(Context *ctx, Settings *file, const Request *request, bool is_training) {
    bool has_dtype = has_option(request, "dtype"), has_weight_dtype = has_option(request, "weight-dtype");
    const char *error = get_setting(file, "dtype-error", nullptr),
               *run_dtype = get_setting(file, "run-dtype", nullptr);
    if (!error && !is_training && !has_weight_dtype)
        error = get_setting(file, "weight-dtype-error", nullptr);
    if (error && !has_dtype)
        fail(ctx, "%s", error);
    if (is_training || has_dtype || has_weight_dtype || run_dtype) {
        remove_setting(file, "dtype");
        remove_setting(file, "weight-dtype");
        remove_setting(file, "expert-dtype");
    }
    if (run_dtype)
        add_setting(ctx, file, "dtype", run_dtype);
}

static void parse_step_options(Context *ctx, const Settings *settings, ModelConfig *config) {
    parse_options(ctx, model_options, settings, config);
    parse_options(ctx, sharding_options, settings, config);
}

ModelConfig parse_model_config(Context *ctx, const Preset *preset, const Request *request) {
    ModelConfig config = DEFAULT_MODEL_CONFIG;
    config.name = preset->name;
    config.family = preset->family;
    config.phase = get_choice_option(ctx, request, "phase", phase_names, PHASE_TRAIN);
    if (!has_phase(config.family, config.phase))
        fail_usage(ctx, "--phase %s: the phases of %s are %s", phase_names[config.phase], config.name,
                   config.family == FAMILY_TRANSFORMER ? "train, prefill and decode" : "train and forward");
    reject_ineffective_options(ctx, request, &config);

    // A value that the user overrides is not parsed, so it cannot cause an error.
    Settings settings = {};
    append_settings(ctx, &settings, &preset->settings);
    select_file_types(ctx, &settings, request, config.phase == PHASE_TRAIN);
    for (int i = 0; i < request->settings.count; i++)
        remove_setting(&settings, request->settings.items[i].name);
    parse_options(ctx, model_file_keys, &settings, &config);
    parse_step_options(ctx, &settings, &config);
    config.file.step = config.step;
    config.step = (StepConfig){};
    parse_step_options(ctx, &request->settings, &config);

    append_settings(ctx, &settings, &request->settings);
    if (has_attention_layers(config.family))
        parse_architecture_options(ctx, &settings, &config.transformer);
    if (!has_setting(&settings, "weight-dtype")) // training updates an f32 master copy
        config.weight_type = config.phase == PHASE_TRAIN ? TYPE_F32 : config.precision;
    if (!has_setting(&settings, "expert-dtype"))
        config.expert_type = config.weight_type;
    return config;
}
