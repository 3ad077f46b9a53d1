// How much HBM a scheduled module needs on one device, from the lifetimes of its buffers.
#pragma once

#include "hlo/ir.h"

typedef struct {
    const Instruction *definition;
    const Shape *shape;
    double bytes;
} LiveBuffer;

typedef struct {
    int computation, position; // by their indices
} ProgramPoint;

typedef struct {
    double peak_bytes;
    LIST(ProgramPoint) peak;  // its location: in the entry, then in each nested computation
    double argument_bytes;    // entry parameters, which are live throughout
    LIST(LiveBuffer) at_peak; // largest first
    double *live_bytes;       // while each instruction of the entry computation runs, by its index
} MemoryUse;

MemoryUse analyze_memory(Context *ctx, const Module *module);
