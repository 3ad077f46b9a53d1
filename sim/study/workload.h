// A workload: a program file, a collective, or a model that is generated for each machine.
#pragma once

#include "engine/simulate.h"
#include "formats/program.h"
#include "serving/deployment.h"
#include "serving/load.h"
#include "study/failures.h"
#include "workload/collective.h"
#include "workload/preset.h"

// A model's generated program, which depends only on the machine's device and slice counts.
typedef struct {
    int devices_per_slice, slice_count;
    GeneratedProgram generated;
    const Module *module;
} CachedModel;

// Immutable, so threads may share it.
typedef struct {
    const char *name;
    const Module *module;            // set for a program file
    const Preset *preset;            // set for a model; if both are nullptr, `name` is a collective
    Source source;                   // the input's content; empty for a built-in model or a directory
    const CachedModel *cached_model; // nullptr unless set by cache_workload_model()
} Workload;

// All settings that determine a workload's result. A study copies it and modifies the copy.
typedef struct {
    MachineConfig machine;
    SimulationConfig simulation;
    ModelConfig model; // if the workload is a model

    double total_tokens; // of a whole run; 0 to time only one step
    FailureConfig failures;

    CollectiveConfig collective; // if the workload is a collective
    double collective_bytes;

    bool is_serving; // simulate serving `load` instead of one step
    LoadConfig load;
    DeploymentConfig deployment;
} RunConfig;

// Returns a copy of `workload` that caches the module for `config`. Simulations with the same model config
// and machine size share that module.
const Workload *cache_workload_model(Context *ctx, const Workload *workload, const RunConfig *config);

// One simulation of a workload on one machine.
typedef struct {
    const RunConfig *config;
    const Model *model; // nullptr for a file
    GeneratedProgram generated;
    const Module *module; // nullptr until the generated HLO is parsed
    const SimulationResult *result;
} Simulation;

// simulate_workload() is prepare_simulation() followed by run_simulation(). Call them separately to check the
// model's size before simulating.
Simulation prepare_simulation(Context *ctx, const Workload *workload, const Machine *machine,
                              const RunConfig *config);
void run_simulation(Context *ctx, Simulation *simulation, const Workload *workload, const Machine *machine);
Simulation simulate_workload(Context *ctx, const Workload *workload, const Machine *machine,
                             const RunConfig *config);
