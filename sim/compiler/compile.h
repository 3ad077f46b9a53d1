// A model of XLA's TPU back end.
#pragma once

#include "compiler/memory/memory.h"
#include "machine/chip.h"
#include "network/network.h"

typedef struct {
    const Module *module; // scheduled
    MemoryUse memory;
} CompiledModule;

// A module already compiled for a TPU keeps its fusions, layouts and schedule. Without `enables_overlap`, all
// collectives are synchronous.
CompiledModule compile_module(Context *ctx, const Module *module, const Chip *chip, Network *network,
                              bool enables_overlap);

// Returns a copy of `compiled` without its fusions, layouts and schedule.
const Module *run_despecializer(Context *ctx, const Module *compiled);
