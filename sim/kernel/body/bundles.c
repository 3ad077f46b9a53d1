// The time of a basic block is that of its busiest unit, plus stalls where the MXUs and the vector unit
// contend for bundles, plus the exposed latency of its critical path.
#include "kernel/body/bundles.h"

#include <math.h>

// Unrolled code has no loop overhead, so it fills the ALU slots and keeps the XLU pipelines full.
static double estimate_vector_cycles(const Chip *chip, const VectorWork *work) {
    VectorWork unrolled = *work;
    unrolled.alu *= chip->vpu_efficiency;
    unrolled.cross_lane *= chip->kernel_cross_lane_share;
    return estimate_vector_time(chip, &unrolled) * get_cores_per_device(chip) * chip->clock;
}

// With shadow weights, an MXU loads the next weight tile while it streams rows through the current one.
static double compute_explicit_mxu_cycles(const Chip *chip, const CoreWork *work) {
    double cycles = 0;
    for (int i = 0; i < MAX_EXPLICIT_MXUS; i++) {
        ExplicitMxuWork mxu = work->explicit_mxus[i];
        cycles = fmax(cycles, chip->mxu_shadow_weights ? fmax(mxu.push_cycles, mxu.stream_cycles)
                                                       : mxu.push_cycles + mxu.stream_cycles);
    }
    return cycles;
}

CoreTime estimate_core_time(const Chip *chip, const CoreWork *work) {
    double vector = estimate_vector_cycles(chip, &work->vector);
    double mxu = work->mxu_cycles + compute_explicit_mxu_cycles(chip, work);
    double busy = fmax(vector, mxu) + chip->kernel_bundle_stall * fmin(vector, mxu) +
                  chip->kernel_latency_exposure * work->critical_path_cycles;
    return (CoreTime){fmax(busy, work->scalar_cycles) / chip->clock, mxu / chip->clock, vector / chip->clock};
}
