// The state of a CollectiveTrace while it is recorded.
#pragma once

#include "network/routes.h"
#include "network/trace/trace.h"

typedef struct {
    Context *ctx;
    const Fabric *fabric;
    const Routes *routes;
    const GroupCost *cost; // of the slowest group
    CollectiveKind kind;
    double bytes;     // of the whole buffer
    int device_count; // of the machine
    CollectiveTrace *trace;
    PartialSum *recorded; // by device and slot, as the trace has them so far
    int32_t *route_ids;   // by pair of devices: 1 + the index of its route, or 0
    int event_count;
} TraceBuilder;

// Appends to `updates` what differs in `buffers`, which is indexed by device and slot.
void record_updates(TraceBuilder *builder, const PartialSum *buffers, BufferUpdates *updates);

// Appends a transfer of `fraction` of the buffer between two devices to `round`.
void record_transfer(TraceBuilder *builder, TracedRound *round, int from, int to, PartialSum first,
                     double fraction);

// Records the inputs and the rounds of all groups, or sets the trace's `unsupported_reason`.
void record_rounds(TraceBuilder *builder);
