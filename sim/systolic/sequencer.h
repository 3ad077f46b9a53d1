// The array's controller. In each cycle it issues whatever is ready, independently of the closed-form model.
#pragma once

#include "systolic/mapping.h"

// Identifies one cycle of one tile. The row tile index varies fastest, so the partial sums of an output are
// consecutive.
typedef struct {
    bool is_valid;
    int64_t tile_index, cycle_index;
} ControlToken;

// The tokens that enter at the top left PE in one cycle. Other rows and columns receive them with a skew.
typedef struct {
    ControlToken load, stream, readout;
} ControlSignals;

// Initialize as `Sequencer sequencer = {.mapping = mapping};`.
typedef struct {
    const SystolicMapping *mapping;
    ControlToken load, stream, readout; // the next tokens to issue
    CycleBreakdown cycles;              // elapsed
} Sequencer;

// Computes the `signals` of one cycle, or returns false when the GEMM is complete. `in_flight` is true if
// earlier operands have not yet reached their last PE.
bool step_sequencer(Sequencer *sequencer, bool in_flight, ControlSignals *signals);

constexpr double MAX_STEPPED_CYCLES = 4e9;

// Fails if `cycles` exceeds MAX_STEPPED_CYCLES.
void check_stepped_cycles(Context *ctx, double cycles);

// Simulates the sequencer and the valid bits on the array's longest path, without the datapath.
CycleBreakdown simulate_control_path(Context *ctx, const SystolicMapping *mapping);
