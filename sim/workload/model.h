// A model with its phase and sharding, and the config that it is built from.
#pragma once

#include "hlo/shape.h"
#include "workload/graph/axes.h"
#include "workload/graph/role.h"
#include "workload/run_settings.h"

// FAMILY_TRANSFORMER is the decoder of a language model.
typedef enum {
    FAMILY_TRANSFORMER,
    FAMILY_BERT,
    FAMILY_VIT,
    FAMILY_FLUX,
    FAMILY_RESNET,
    FAMILY_DLRM
} ModelFamily;

// PHASE_SERVE is one serving step: `seq_len` tokens from any sequences, without attention to the KV cache.
typedef enum { PHASE_TRAIN, PHASE_PREFILL, PHASE_DECODE, PHASE_FORWARD, PHASE_SERVE } ModelPhase;

static inline bool has_attention_layers(ModelFamily family) {
    return family != FAMILY_RESNET && family != FAMILY_DLRM;
}

// Returns true if `phase` attends to an existing KV cache.
static inline bool uses_kv_cache(ModelPhase phase) {
    return phase == PHASE_DECODE || phase == PHASE_SERVE;
}

static inline bool is_text_model(ModelFamily family) {
    return family == FAMILY_TRANSFORMER || family == FAMILY_BERT;
}

typedef struct {
    int64_t table_count, row_count, width, lookup_count;
} EmbeddingTables;

typedef enum { SCHEDULE_CIRCULAR, SCHEDULE_GPIPE, SCHEDULE_1F1B } PipelineSchedule;

typedef struct {
    const char *name;
    ModelFamily family;
    ModelPhase phase;
    Transformer transformer;
    EmbeddingTables embeddings;
    int64_t image_size, patch_size, class_count;
    int64_t text_tokens, text_width, joint_layer_count; // of FLUX
    int64_t logit_row_count;                            // tokens of a serving step that need logits
    ElementType precision;                              // of the layers' matmuls
    ElementType weight_type, expert_type;               // as stored
    int64_t batch;                                      // global, over all accumulation steps
    int64_t accumulation_steps, microbatch_count;
    int64_t layers_per_repeat; // consecutive layers of a stage in the circular schedule
    PipelineSchedule schedule;
    IntList layers_per_stage; // empty for the circular schedule, whose stages are equal
    Mesh mesh;
} Model;

constexpr int MAX_BATCH = 1 << 30;
constexpr int MAX_MICROBATCHES = 1 << 14;

// Fields have the same meaning as in Model.
typedef struct {
    const char *name;
    ModelFamily family;
    ModelPhase phase;
    TransformerConfig transformer;
    EmbeddingTables embeddings;
    int64_t image_size, patch_size, class_count, text_tokens, text_width, joint_layer_count;
    ElementType precision, weight_type, expert_type;
    PipelineSchedule schedule;
    IntList layers_per_stage; // empty for an even split
    StepConfig step;          // set by the user or a study; overrides `file`
    RunSettings file;
} ModelConfig;

extern const ModelConfig DEFAULT_MODEL_CONFIG; // for training; without `name`, `layer_count` and `d_model`
extern const char *const phase_names[], *const family_names[], *const schedule_names[];

// Assigns the devices of `machine`, which may be nullptr, to the degrees that `config` leaves unset.
const Model *build_model(Context *ctx, const ModelConfig *config, const Machine *machine);

// Sets the mesh, batch and microbatch count of `model`. Fails if `step` is not a valid sharding of it.
void shard_model(Context *ctx, Model *model, const StepConfig *step, const Machine *machine);

// Only the largest group of identical layers is pipelined. As in MaxText, the others run outside the
// pipeline.
static inline const LayerKind *get_pipelined_kind(const Transformer *model) {
    return &model->kinds.items[model->kinds.count - 1];
}

int64_t get_max_stage_layers(const Model *model);

// The axes that split the batch.
#define BATCH_AXES (AXIS(MESH_DATA) | AXIS(MESH_PIPELINE) | AXIS(MESH_FSDP) | AXIS(MESH_EXPERT))

// Returns the samples per device per accumulation step.
static inline int64_t get_device_batch(const Model *model) {
    return model->batch / model->accumulation_steps / count_mesh_devices(&model->mesh, BATCH_AXES);
}

// Counts tokens for a text model, and samples otherwise.
static inline double count_items_per_step(const Model *model) {
    bool whole_sequences = is_text_model(model->family) && model->phase != PHASE_DECODE;
    return (double)model->batch * (whole_sequences ? (double)model->transformer.seq_len : 1);
}

const char *describe_sharding(Context *ctx, const Model *model); // "fsdp 64, tensor 4"
IntList list_mesh_axis_sizes(Context *ctx, const Model *model);  // the sizes above 1, outermost first

typedef struct {
    const char *hlo;
    double parameter_count;        // of the whole model
    double model_flops;            // of a step on all devices, without recomputation or padding
    double role_bytes[ROLE_COUNT]; // on one device
} GeneratedProgram;

GeneratedProgram generate_model(Context *ctx, const Model *model);

// Data, pipeline, FSDP, context, tensor and expert parallelism, in that order.
IntList list_parallelism_degrees(Context *ctx, const Model *model);
