// Cost analysis: an op's usage of each hardware resource, before conversion to time.
#pragma once

#include "chip/hbm.h"
#include "chip/model.h"
#include "chip/mxu.h"
#include "chip/vpu.h"

typedef struct {
    Traffic traffic;
    VectorWork vector;
} RoleUsage;

typedef struct {
    RoleUsage roles[OPERAND_ROLE_COUNT]; // with each operand read once
    GemmShape gemm;                      // the tiled matmul; batch is 0 if there is none
    GemmShape recorded_tile;             // the tile that XLA chose; batch is 0 if unknown
    VectorWork gemm_on_vpu;              // `gemm` on the VPU; zero if it must use the MXUs
    Traffic extra_passes;                // of a multi-pass algorithm; not overlapped
    double flops;
    double other_mxu_cycles;         // of any further matmuls, on one core
    double serial_cycles;            // of the scalar unit: DMA issue and loop control
    const char *serial_note;         // describes serial_cycles
    int64_t unmeasured_op_count;     // of ops whose model no measurement has checked
    const Instruction *unmodeled_op; // see OpCost
} OpResourceUsage;

// `op` is a fusion with a body, or a single op.
OpResourceUsage analyze_op_usage(ChipModel *model, const Instruction *op);

// `op` is a fusion without a body. Uses its shapes and its declared FLOPs and bytes.
OpResourceUsage infer_declared_usage(ChipModel *model, const Instruction *op);

// Adds the usage of a KIND_SPECIAL op beyond reading its operands and writing its result once.
void add_special_op_usage(ChipModel *model, const Instruction *op, RoleUsage *role_usage,
                          OpResourceUsage *usage);

// Adds the extra memory passes of a reduce-window that is a scan, such as a cumsum.
void add_scan_passes(const Instruction *op, OpResourceUsage *usage);

// Each adds the memory traffic and register loads or stores of `fraction` of an array to `role_usage`.
void add_input(const Chip *chip, RoleUsage *role_usage, const Shape *shape, double fraction,
               bool has_arithmetic_user);
void add_output(const Chip *chip, RoleUsage *role_usage, const Shape *shape, double fraction,
                bool is_computed);

// Returns true if `call` is an annotation or an alias that executes no instructions.
bool is_free_custom_call(const Instruction *call);
