// The settings of a step that a study may choose, and a model file's defaults for them.
#pragma once

#include "machine/machine.h"
#include "workload/architecture.h"

typedef enum : uint8_t {
    DEGREE_DATA,
    DEGREE_PIPELINE,
    DEGREE_FSDP,
    DEGREE_CONTEXT,
    DEGREE_TENSOR,
    DEGREE_EXPERT,
    DEGREE_COUNT
} ParallelismKind;

extern const char *const degree_names[]; // by ParallelismKind, ending with nullptr

// 0 selects the default.
typedef struct {
    int64_t degrees[DEGREE_COUNT];
    int64_t batch, accumulation_steps, microbatch_count, layers_per_repeat;
    RematConfig remat;
} StepConfig;

// The factors of the sharding degrees over one network, ICI or DCN.
typedef struct {
    int64_t degrees[DEGREE_COUNT];    // all 0 if the file has no mesh
    OptionalInteger automatic_degree; // the ParallelismKind that takes the network's remaining devices
} NetworkMesh;

// From a model file. The fields after `step` are resolved per machine, as in MaxText.
typedef struct {
    StepConfig step;
    NetworkMesh ici, dcn;
    double per_device_batch;      // 0 if the file has none
    const char *training_warning; // may be nullptr
} RunSettings;

// A degree of 0 counts as 1.
int64_t multiply_degrees(const int64_t *degrees);

// Returns `user`, with unset fields taken from `file` where they apply to the phase. `machine` may be
// nullptr.
StepConfig resolve_run_settings(const RunSettings *file, const StepConfig *user, const Machine *machine,
                                bool is_training, bool is_decoding);
