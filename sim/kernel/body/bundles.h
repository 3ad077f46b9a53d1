// The cost of a kernel's basic block. Mosaic unrolls each op over the registers of its operands, and the
// compiler packs the instructions into VLIW bundles, in which the units run in parallel.
#pragma once

#include "chip/mxu.h"
#include "chip/vpu.h"
#include "formats/mosaic/mlir.h"

constexpr int MAX_EXPLICIT_MXUS = 8;

// The work of the ops that name one MXU.
typedef struct {
    double push_cycles, stream_cycles;
} ExplicitMxuWork;

// The resource usage of one TensorCore.
typedef struct {
    VectorWork vector;
    double mxu_cycles;
    ExplicitMxuWork explicit_mxus[MAX_EXPLICIT_MXUS];
    double scalar_cycles;
    double critical_path_cycles; // the latencies along the longest chain of dependent ops
    double flops, padded_flops;  // of matmuls: useful, and padded to the MXU
    GemmShape longest_gemm;
    PipelinedMatmul longest_matmul;
} CoreWork;

typedef struct {
    double time_s, mxu_s, vector_s;
} CoreTime;

CoreTime estimate_core_time(const Chip *chip, const CoreWork *work);

// The replication in a vector's register layout, which reduces the registers that an op computes.
typedef struct {
    unsigned replicated_mask; // bit d: all registers along dimension d are equal
    bool is_lane_replicated;  // each value fills its row, as after a lane reduction
} VectorLayout;

typedef struct {
    Context *ctx;
    const Chip *chip;
    const MlirModule *module;
    const int *use_counts; // by value
    VectorLayout *layouts; // by value
} VectorCostModel;

// Adds the work of an op with a vector operand or result. For an unknown op, adds one ALU op per result
// register and returns false.
bool add_vector_op(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work);

// In matmul.c. Returns false for an op that does not use the MXU.
bool add_mxu_op(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work);

// Returns the number of distinct registers of `value`, with sub-word elements packed.
double count_packed_vector_registers(const VectorCostModel *cost_model, int64_t value);

static inline const MlirType *get_value_type(const MlirModule *module, int64_t value) {
    return module->value_types.items[value];
}
