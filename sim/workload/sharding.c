// Shards a model over devices: validates the user's parallelism degrees and chooses defaults for the rest.
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/groups.h"
#include "base/text.h"
#include "workload/model.h"

constexpr int DEFAULT_DECODE_BATCH = 32;
constexpr int DEFAULT_RESNET_BATCH = 128;
constexpr int DEFAULT_DLRM_BATCH = 1024;

const char *const schedule_names[] = {"circular", "gpipe", "1f1b", nullptr};

static const AxisSet degree_axes[DEGREE_COUNT] = {AXIS(MESH_DATA),    AXIS(MESH_PIPELINE), AXIS(MESH_FSDP),
                                                  AXIS(MESH_CONTEXT), TENSOR_AXES,         AXIS(MESH_EXPERT)};

constexpr int MAX_MPMD_MICROBATCHES = 512;

static int64_t compute_gcd(int64_t a, int64_t b) {
    return b ? compute_gcd(b, a % b) : a;
}

// Sets degrees[degree], if unset, to the largest divisor of the unused devices that is at most `max_degree`.
static void fill_degree(int64_t *degrees, int degree, const Machine *machine, int64_t max_degree) {
    int64_t unused_factor = count_machine_devices(machine) / multiply_degrees(degrees);
    if (degrees[degree] || !unused_factor)
        return;
    int64_t divisor = max_int(min_int(max_degree, unused_factor), 1);
    while (unused_factor % divisor)
        divisor--;
    degrees[degree] = divisor;
}

static bool can_shard_kv_heads(const Transformer *model, int64_t tensor) {
    return model->kv_head_count % tensor == 0 || tensor % model->kv_head_count == 0;
}

// Returns the largest divisor of `device_count` that divides the query heads, and divides or is a multiple of
// the KV heads.
static int64_t find_max_tensor_degree(const Transformer *model, int64_t device_count) {
    int64_t max_degree = compute_gcd(device_count, model->head_count);
    int64_t tensor = max_degree;
    while (max_degree % tensor || !can_shard_kv_heads(model, tensor))
        tensor--;
    return tensor;
}

static int64_t choose_tensor_degree(const Model *model, const int64_t *degrees, const Machine *machine) {
    int64_t unused_factor = max_int(count_machine_devices(machine) / multiply_degrees(degrees), 1);
    if (degrees[DEGREE_FSDP] && degrees[DEGREE_DATA])
        return compute_gcd(unused_factor, model->transformer.head_count);
    if (model->phase == PHASE_FORWARD)
        return 1;
    if (model->phase != PHASE_TRAIN)
        return find_max_tensor_degree(&model->transformer,
                                      compute_gcd(unused_factor, machine->slice.device_count));
    // Training uses the smallest degree that gives each batch shard whole sequences.
    int64_t batch_shard_count = model->accumulation_steps;
    for (int i = 0; i < DEGREE_COUNT; i++)
        if (degree_axes[i] & BATCH_AXES)
            batch_shard_count = saturating_multiply(batch_shard_count, max_int(degrees[i], 1));
    if (model->batch < batch_shard_count)
        return 1;
    return unused_factor / compute_gcd(unused_factor, model->batch / batch_shard_count);
}

// Unless --data is set, FSDP stays within a slice and leaves each shard at least one tile of rows.
static int64_t get_max_fsdp_degree(const Model *model, const int64_t *degrees, const Machine *machine) {
    constexpr int MIN_SHARD_ROWS = 8; // of a weight's shard: one tile
    if (degrees[DEGREE_DATA])
        return MAX_DEVICES;
    int64_t available_in_slice = machine->slice.device_count;
    for (int i = DEGREE_FSDP; i < DEGREE_COUNT; i++)
        available_in_slice /= max_int(degrees[i], 1);
    return min_int(available_in_slice, model->transformer.d_model / MIN_SHARD_ROWS);
}

// Tensor parallelism would replicate the cache of latent attention, so serving prefers expert parallelism for
// it.
static void fill_unset_degrees(const Model *model, int64_t *degrees, const Machine *machine) {
    if (has_attention_layers(model->family)) {
        if (model->phase == PHASE_SERVE && model->transformer.latent.kv_rank && !degrees[DEGREE_TENSOR])
            fill_degree(degrees, DEGREE_EXPERT, machine,
                        compute_gcd(machine->slice.device_count, model->transformer.expert_count));
        fill_degree(degrees, DEGREE_TENSOR, machine, choose_tensor_degree(model, degrees, machine));
        if (model->phase == PHASE_TRAIN)
            fill_degree(degrees, DEGREE_FSDP, machine, get_max_fsdp_degree(model, degrees, machine));
    }
    fill_degree(degrees, DEGREE_DATA, machine, MAX_DEVICES);
}

static int64_t get_default_device_batch(const Model *model) {
    constexpr int TRAINING_TOKENS = 8192;
    if (!has_attention_layers(model->family))
        return model->family == FAMILY_RESNET ? DEFAULT_RESNET_BATCH : DEFAULT_DLRM_BATCH;
    if (model->phase == PHASE_TRAIN || model->phase == PHASE_FORWARD)
        return max_int(TRAINING_TOKENS / model->transformer.seq_len, 1);
    return model->phase == PHASE_DECODE ? DEFAULT_DECODE_BATCH : 1;
}

static void require_divides(Context *ctx, const char *flag, int64_t divisor, int64_t dividend,
                            const char *noun) {
    if (dividend % divisor)
        fail_usage(ctx, "--%s %" PRId64 " does not divide the %" PRId64 " %s", flag, divisor, dividend, noun);
}

static void choose_batch(Context *ctx, Model *model, int64_t microbatch_count) {
    int64_t stage_count = model->mesh.size[MESH_PIPELINE];
    bool is_circular = model->schedule == SCHEDULE_CIRCULAR;
    int64_t min_microbatches = is_circular ? stage_count : 1;
    int64_t max_microbatches = is_circular ? MAX_MICROBATCHES : MAX_MPMD_MICROBATCHES;
    model->microbatch_count =
        get_in_range(ctx, "microbatches", microbatch_count, stage_count, min_microbatches, max_microbatches);
    if (stage_count == 1 && model->microbatch_count > 1)
        fail_usage(ctx, "--microbatches needs --pipeline; without one, use --accumulate");
    if (is_circular)
        require_divides(ctx, "pipeline", stage_count, model->microbatch_count, "microbatches");
    int64_t replica_count = count_mesh_devices(&model->mesh, BATCH_AXES) / stage_count;
    int64_t batch_multiple = replica_count * model->microbatch_count * model->accumulation_steps;
    if (!model->batch)
        model->batch = batch_multiple * get_default_device_batch(model);
    if (model->batch % batch_multiple)
        fail_usage(ctx,
                   "--batch %" PRId64 " is not a multiple of %" PRId64
                   " (data x fsdp x expert-parallel x microbatches x accumulate); change it, or move devices "
                   "to --tensor or --context-parallel",
                   model->batch, batch_multiple);
}

static void check_circular_schedule(Context *ctx, const Model *model) {
    int64_t stage_count = model->mesh.size[MESH_PIPELINE];
    int64_t layer_count = stage_count > 1 ? get_pipelined_kind(&model->transformer)->count : 1;
    if (model->layers_per_stage.count)
        fail_usage(ctx, "--layers-per-stage needs --pipeline-schedule gpipe or 1f1b");
    require_divides(ctx, "pipeline", stage_count, layer_count,
                    model->transformer.kinds.count > 1 ? "layers of the most frequent kind" : "layers");
    if (stage_count == 1 && model->layers_per_repeat > 1)
        fail_usage(ctx, "--stage-layers needs --pipeline");
    require_divides(ctx, "stage-layers", model->layers_per_repeat, layer_count / stage_count,
                    "layers of a stage");
}

// Remainder layers go to the first stages, since the last stage also has the output layer.
static IntList split_layers_evenly(Context *ctx, int64_t layer_count, int64_t stage_count) {
    IntList split = {0};
    for (int stage = 0; stage < stage_count; stage++) {
        int64_t extra_layer = stage < layer_count % stage_count ? 1 : 0;
        PUSH(ctx, &split, layer_count / stage_count + extra_layer);
    }
    return split;
}

static void check_split(Context *ctx, IntList split, int64_t layer_count, int64_t stage_count) {
    bool is_valid = split.count == stage_count;
    int64_t total = 0;
    for (int i = 0; i < split.count && is_valid; i++) {
        is_valid = split.items[i] >= 1 && split.items[i] <= layer_count;
        total += is_valid ? split.items[i] : 0;
    }
    if (!is_valid || total != layer_count)
        fail_usage(ctx,
                   "--layers-per-stage %s: expected %" PRId64 " counts above 0 that add up to the %" PRId64
                   " layers",
                   join_integers(ctx, split, ","), stage_count, layer_count);
}

static IntList split_layers(Context *ctx, const Model *model) {
    int64_t stage_count = model->mesh.size[MESH_PIPELINE], layer_count = model->transformer.layer_count;
    if (stage_count == 1 || stage_count > layer_count)
        fail_usage(
            ctx, "--pipeline-schedule %s needs --pipeline, with at least 2 stages and at most one per layer",
            schedule_names[model->schedule]);
    if (model->transformer.kinds.count > 1)
        fail_usage(ctx, "%s has several kinds of layer, which only the circular schedule supports",
                   model->name);
    if (model->layers_per_repeat > 1 || model->accumulation_steps > 1)
        fail_usage(ctx, "--stage-layers and --accumulate are for the circular schedule; use "
                        "--layers-per-stage and --microbatches");
    if (!model->layers_per_stage.count)
        return split_layers_evenly(ctx, layer_count, stage_count);
    check_split(ctx, model->layers_per_stage, layer_count, stage_count);
    return model->layers_per_stage;
}

int64_t get_max_stage_layers(const Model *model) {
    int64_t max_layer_count =
        get_pipelined_kind(&model->transformer)->count / model->mesh.size[MESH_PIPELINE];
    for (int stage = 0; stage < model->layers_per_stage.count; stage++)
        max_layer_count = max_int(max_layer_count, model->layers_per_stage.items[stage]);
    return max_layer_count;
}

static void check_transformer(Context *ctx, const Model *model, const int64_t *degrees) {
    const Transformer *transformer = &model->transformer;
    require_divides(ctx, "context-parallel", degrees[DEGREE_CONTEXT], transformer->seq_len,
                    "positions of a sequence");
    if (degrees[DEGREE_EXPERT] > 1 && transformer->expert_count == 1)
        fail_usage(ctx, "--expert-parallel needs a model with --experts");
    require_divides(ctx, "expert-parallel", degrees[DEGREE_EXPERT], transformer->expert_count, "experts");
    bool is_imbalance_valid = transformer->expert_imbalance >= 1 &&
                              transformer->expert_imbalance <= (double)degrees[DEGREE_EXPERT] &&
                              transformer->capacity_factor <= 0;
    if (transformer->expert_imbalance != 1 && !is_imbalance_valid)
        fail_usage(ctx,
                   "--expert-imbalance is from 1 to --expert-parallel, which is %" PRId64
                   ", and not for --capacity-factor",
                   degrees[DEGREE_EXPERT]);
    if (transformer->linear.head_count && degrees[DEGREE_CONTEXT] > 1)
        fail_usage(ctx, "tpusim does not model --context-parallel for linear attention");
    if (transformer->kv_head_count > 1)
        require_divides(ctx, "tensor", degrees[DEGREE_TENSOR], transformer->head_count, "heads");
    else if (transformer->head_count % degrees[DEGREE_TENSOR])
        add_warning(ctx, "--tensor %" PRId64 " pads the %" PRId64 " heads to %" PRId64,
                    degrees[DEGREE_TENSOR], transformer->head_count,
                    round_up(transformer->head_count, degrees[DEGREE_TENSOR]));
    if (!can_shard_kv_heads(transformer, degrees[DEGREE_TENSOR]))
        fail_usage(
            ctx, "one of --tensor %" PRId64 " and the %" PRId64 " key and value heads must divide the other",
            degrees[DEGREE_TENSOR], transformer->kv_head_count);
}

static Mesh create_model_mesh(const Model *model, const int64_t *degrees) {
    int64_t kv_heads = compute_gcd(degrees[DEGREE_TENSOR], max_int(model->transformer.kv_head_count, 1));
    return (Mesh){.size = {
                      [MESH_DATA] = degrees[DEGREE_DATA],
                      [MESH_PIPELINE] = degrees[DEGREE_PIPELINE],
                      [MESH_FSDP] = degrees[DEGREE_FSDP],
                      [MESH_CONTEXT] = degrees[DEGREE_CONTEXT],
                      [MESH_KV_HEADS] = kv_heads,
                      [MESH_KV_REPLICAS] = degrees[DEGREE_TENSOR] / kv_heads,
                      [MESH_EXPERT] = degrees[DEGREE_EXPERT],
                  }};
}

void shard_model(Context *ctx, Model *model, const StepConfig *step, const Machine *machine) {
    int64_t degrees[DEGREE_COUNT];
    for (int i = 0; i < DEGREE_COUNT; i++)
        degrees[i] = get_in_range(ctx, degree_names[i], step->degrees[i], 0, 1, MAX_DEVICES);
    model->batch = get_in_range(ctx, "batch", step->batch, 0, 1, MAX_BATCH);
    model->layers_per_repeat = get_or_default(step->layers_per_repeat, 1);
    if (machine)
        fill_unset_degrees(model, degrees, machine);
    for (int i = 0; i < DEGREE_COUNT; i++)
        degrees[i] = max_int(degrees[i], 1);
    model->mesh = create_model_mesh(model, degrees);
    int64_t limit = machine ? count_machine_devices(machine) : MAX_DEVICES;
    if (multiply_degrees(degrees) > limit)
        fail_usage(ctx, "%s needs %s devices, but %s %s", describe_sharding(ctx, model),
                   format_count(ctx, (double)multiply_degrees(degrees)),
                   machine ? format_string(ctx, "%s has", machine->slice.name) : "the limit is",
                   format_count(ctx, (double)limit));
    if (model->schedule != SCHEDULE_CIRCULAR)
        model->layers_per_stage = split_layers(ctx, model);
    else if (model->family == FAMILY_TRANSFORMER)
        check_circular_schedule(ctx, model);
    if (has_attention_layers(model->family))
        check_transformer(ctx, model, degrees);
    choose_batch(ctx, model, step->microbatch_count);
}

const char *describe_sharding(Context *ctx, const Model *model) {
    StringList parts = {0};
    for (int i = 0; i < DEGREE_COUNT; i++) {
        int64_t degree = count_mesh_devices(&model->mesh, degree_axes[i]);
        if (degree > 1)
            PUSH(ctx, &parts, format_string(ctx, "%s %" PRId64, degree_names[i], degree));
    }
    if (model->schedule != SCHEDULE_CIRCULAR)
        PUSH(ctx, &parts, format_string(ctx, "%s schedule", schedule_names[model->schedule]));
    return parts.count ? join_strings(ctx, parts, ", ") : "one device";
}

IntList list_mesh_axis_sizes(Context *ctx, const Model *model) {
    IntList sizes = {0};
    for (int i = 0; i < DEGREE_COUNT; i++)
        if (count_mesh_devices(&model->mesh, degree_axes[i]) > 1)
            PUSH(ctx, &sizes, count_mesh_devices(&model->mesh, degree_axes[i]));
    return sizes;
}

IntList list_parallelism_degrees(Context *ctx, const Model *model) {
    IntList degrees = {};
    for (int i = 0; i < DEGREE_COUNT; i++)
        PUSH(ctx, &degrees, count_mesh_devices(&model->mesh, degree_axes[i]));
    return degrees;
}
