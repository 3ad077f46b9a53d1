// Closed-form model of a Pallas grid. Each step's compute overlaps the prefetch of the next step's blocks.
#pragma once

#include "chip/cost.h"

// Identical grid steps. `count` is per device; the other fields are per step on one TensorCore.
typedef struct {
    double count;
    double mxu_cycles;
    double vector_ops, transcendentals; // in registers
    double bytes;                       // to and from HBM
} GridSteps;

typedef struct {
    const Chip *chip;
    double core_count; // mean number of busy cores
    double overhead_s;
    OpCost cost;
} KernelGrid;

// `parallel_size` is the size of the grid axes that may be split between the cores of a megacore.
KernelGrid make_kernel_grid(const Chip *chip, double parallel_size);
void add_grid_steps(KernelGrid *grid, GridSteps steps);

// Adds a pass over `bytes` of HBM that runs after the last step.
void add_grid_hbm_pass(KernelGrid *grid, double bytes);

OpCost finalize_grid_cost(const KernelGrid *grid, double useful_flops);

// Returns a suffix for OpCost.note if the grid leaves a core of a megacore idle, or else "".
const char *describe_idle_core(const KernelGrid *grid);

// Returns one TensorCore's cycles for an [m, k] x [k, n] matmul whose operands are in VMEM.
double estimate_block_matmul_cycles(const Chip *chip, ElementType type, double m, double k, double n);
