// The cost model of the vector unit (VPU), the transcendental unit and the cross-lane unit (XLU).
#pragma once

#include "hlo/ir.h"
#include "machine/chip.h"

// Instruction counts. Each instruction operates on one 8 x 128 register.
typedef struct {
    double alu, transcendental, cross_lane, shuffles, loads, stores;
    double stall_cycles; // dependence stalls, in which all units are idle
} VectorWork;

void add_vector_work(VectorWork *total, const VectorWork *addend, double multiplier);

// Returns the seconds for `work` on a device's cores. The units run in parallel, so the busiest sets the
// time.
double estimate_vector_time(const Chip *chip, const VectorWork *work);

// Returns a note on the bottleneck of `work`, or nullptr if it is ALU ops, loads or stores.
const char *describe_vector_bottleneck(const Chip *chip, const VectorWork *work);

// Returns the work of an elementwise `opcode` on one register's worth of elements (8 x 128).
VectorWork count_register_work(const Chip *chip, Opcode opcode, ElementType type);

// `instruction` is an elementwise op, a data movement op or a reduction.
VectorWork count_vector_work(const Chip *chip, const Instruction *instruction);

// Returns the ALU ops that widen one register of `type` to 32 bits, or narrow it.
double count_conversion_ops(const Chip *chip, ElementType type);

// Returns the work per register of `combiner`, the computation called by a reduce, a sort or a scatter.
VectorWork count_computation_work(const Chip *chip, const Computation *combiner);

// Returns the work per register of called computation `index` of `op`; one ALU op if it has none.
VectorWork count_combiner_work(const Chip *chip, const Instruction *op, int index);

// Returns the work per register of the result.
VectorWork count_elementwise_work(const Chip *chip, const Instruction *instruction);

VectorWork count_reduce_work(const Chip *chip, const Instruction *reduce);
VectorWork count_reduce_window_work(const Chip *chip, const Instruction *reduce_window);

// Returns the XLU ops of a reduction or broadcast along the lanes of `array`. `rows` is the reduced shape.
double count_cross_lane_ops(const Shape *array, const Shape *rows);

// The dimension along which a reduce-window is a cumulative reduction, such as a cumsum, or -1.
int find_scan_dimension(const Instruction *reduce_window);

// Cycles from the issue of a cross-lane op to its result.
static inline double get_cross_lane_latency(const Chip *chip) {
    return chip->kernel_cross_lane_latency_cycles;
}
