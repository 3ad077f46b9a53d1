// Simulates a module on a machine. Every command that predicts a time calls this.
#pragma once

#include "compiler/memory/memory.h"
#include "engine/engine.h"
#include "engine/lower_bound.h"

// A zeroed config has the defaults.
typedef struct {
    PlacementConfig placement;
    NetworkConfig network;
    CostModelConfig cost_model;
    bool is_exact;         // no symmetry reduction and no fast-forwarding
    bool disables_overlap; // of collectives with compute, in a module that is not yet scheduled
    bool recompiles;       // discard the fusions, layouts and schedule of a module compiled for a TPU
    bool records_timeline;
} SimulationConfig;

typedef struct {
    const Module *input_module; // before compilation
    const Module *compiled;     // as simulated
    const Machine *machine;
    SimulationConfig config;
    const Placement *placement;
    Network *network;
    const Executable *executable;
    Timing timing;
    MemoryUse memory;
    EnergyAndArea energy_and_area;
    // The step time at the earliest exit of each loop and the fastest of each undecided branch, and at the
    // bounds; both include the error of loops that were extrapolated without a steady state.
    double min_path_time_s, max_path_time_s;
    LowerBoundCauses lower_bound_causes; // the step time is a lower bound if there are any
} SimulationResult;

// Places, compiles and runs `module`. Does not modify it, so threads may share one module.
const SimulationResult *simulate(Context *ctx, const Module *module, const Machine *machine,
                                 const SimulationConfig *config);
