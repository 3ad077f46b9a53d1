// GEMMs on one systolic array, in closed form or cycle by cycle.
#pragma once

#include "base/list.h"
#include "machine/chip.h"
#include "systolic/mapping.h"
#include "systolic/matrix.h"

typedef struct {
    const char *name;
    GemmSize size;
} NamedGemm;

typedef struct {
    SystolicShape array;
    Dataflow dataflow;
    OperandType type;
    const Chip *chip; // nullptr without --on
    bool is_scalesim_compatible;
    LIST(NamedGemm) layers;
    Matrix inputs, weights; // user-specified; otherwise `words` is nullptr
    uint64_t seed;
} SystolicJob;

// Sets `inputs` and `weights` to the user's matrices, or to seeded random ones.
void make_operands(Context *ctx, const SystolicJob *job, int layer_index, Matrix *inputs, Matrix *weights);

// Maximum matrix dimension for a cycle trace.
constexpr int MAX_TRACED_DIMENSION = 64;

typedef enum : uint8_t { METHOD_FORMULA, METHOD_CONTROL, METHOD_SIMD, METHOD_REFERENCE } SystolicMethod;
extern const char *const systolic_method_names[];

// Returns `method`, or METHOD_CONTROL if the job is too large to step with values. Fails instead if
// `is_required`.
SystolicMethod select_feasible_method(Context *ctx, const SystolicJob *job, SystolicMethod method,
                                      bool is_required);

typedef struct {
    double fold_count;
    SystolicCounts counts;
    uint32_t checksum; // of the product, if the method computes values
    Matrix product;    // empty unless `keeps_product` was set
} LayerResult;

LayerResult simulate_layer(Context *ctx, const SystolicJob *job, int layer_index, SystolicMethod method,
                           bool keeps_product);
