// Converts an op's resource usage to time, as a double-buffered pipeline: DMA in, MXU and VPU, DMA out.
#pragma once

#include "chip/cost_analysis/usage.h"

// Fails if a TensorCore's VMEM is smaller than `required_bytes`. `purpose` completes "vmem.size ... is too
// small for".
void require_vmem(Context *ctx, const Chip *chip, double required_bytes, const char *purpose);

// Returns the cost of an op that has no tiled matmul.
OpCost estimate_streaming_cost(ChipModel *model, const OpResourceUsage *usage);

// Returns the cost of an op with a matmul, using the fastest tiling that fits in VMEM.
OpCost estimate_matmul_cost(ChipModel *model, const OpResourceUsage *usage);

// Returns a note that compares the arithmetic intensity `flops_per_byte` with the roofline's ridge point.
const char *format_intensity_note(Context *ctx, const Chip *chip, double flops_per_byte, int64_t speedup);

// Returns the cost of a DMA that involves no compute.
OpCost estimate_dma_cost(const Chip *chip, const Traffic *traffic);

// Completes `cost`, in which mxu_s, vpu_s and hbm_s are set. `pipeline_s` is the pipeline's elapsed time.
void finalize_cost(const Chip *chip, const OpResourceUsage *usage, const Traffic *traffic, double pipeline_s,
                   OpCost *cost);
