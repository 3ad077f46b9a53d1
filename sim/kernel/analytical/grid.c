// Step time is max(compute, DMA). Compute time is max(MXU, VPU), plus a stall proportional to min(MXU, VPU),
// plus a fixed overhead.
#include "kernel/analytical/grid.h"

#include <math.h>

#include "chip/double_buffer.h"
#include "chip/hbm.h"
#include "chip/mxu.h"

double estimate_block_matmul_cycles(const Chip *chip, ElementType type, double m, double k, double n) {
    GemmShape gemm = {.batch = 1, .m = (int64_t)ceil(m), .n = (int64_t)ceil(n), .k = (int64_t)ceil(k)};
    set_gemm_types(chip, &gemm, type, type, 1);
    return estimate_pipelined_matmul(chip, &gemm).cycles;
}

KernelGrid make_kernel_grid(const Chip *chip, double parallel_size) {
    double parts = fmax(parallel_size, 1);
    double round_count = ceil(parts / get_cores_per_device(chip));
    return (KernelGrid){.chip = chip, .core_count = parts / round_count};
}

void add_grid_steps(KernelGrid *grid, GridSteps steps) {
    const Chip *chip = grid->chip;
    double mxu_s = steps.mxu_cycles / chip->clock;
    double alu_cycles = steps.vector_ops / chip->vpu_alus;
    double transcendental_cycles = steps.transcendentals * chip->vpu_transcendental_cycles;
    double vpu_s = fmax(alu_cycles, transcendental_cycles) / get_register_scale(chip) / chip->clock;
    double hbm_s =
        steps.bytes * grid->core_count / get_device_hbm_bandwidth(chip); // the busy cores share HBM
    double overhead_s = chip->kernel_step_cycles / chip->clock;
    double compute_s = fmax(mxu_s, vpu_s) + chip->kernel_unit_stall * fmin(mxu_s, vpu_s) + overhead_s;

    double steps_per_core = steps.count / grid->core_count;
    grid->overhead_s += steps_per_core * overhead_s;
    // kernel.startup covers the prologue, and kernel.step_cycles the stalls.
    grid->cost.time_s += steps_per_core * estimate_steady_state_time(hbm_s, compute_s, 0);
    grid->cost.mxu_s += steps_per_core * mxu_s;
    grid->cost.vpu_s += steps_per_core * vpu_s;
    grid->cost.hbm_s += steps_per_core * hbm_s;
    grid->cost.hbm_bytes += steps.count * steps.bytes;
}

void add_grid_hbm_pass(KernelGrid *grid, double bytes) {
    double hbm_s = bytes / get_device_hbm_bandwidth(grid->chip);
    grid->cost.time_s += hbm_s;
    grid->cost.hbm_s += hbm_s;
    grid->cost.hbm_bytes += bytes;
}

OpCost finalize_grid_cost(const KernelGrid *grid, double useful_flops) {
    OpCost cost = grid->cost;
    cost.flops = useful_flops;
    cost.startup_s = grid->chip->kernel_startup;
    cost.time_s += cost.startup_s;
    double max_busy_s = fmax(fmax(cost.mxu_s, cost.vpu_s), cost.hbm_s);
    const double min_overhead_fraction = 0.6;
    if (cost.startup_s + grid->overhead_s > fmax(max_busy_s, min_overhead_fraction * cost.time_s))
        cost.bound = BOUND_LATENCY;
    else if (max_busy_s == cost.mxu_s)
        cost.bound = BOUND_MXU;
    else if (max_busy_s == cost.vpu_s)
        cost.bound = BOUND_VPU;
    else
        cost.bound = BOUND_HBM;
    return cost;
}

const char *describe_idle_core(const KernelGrid *grid) {
    return grid->core_count == 1 && get_cores_per_device(grid->chip) > 1 ? "; on one core" : "";
}
