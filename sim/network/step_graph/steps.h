// Operations on a StepGraph: lowering, ordering, verification, timing and export.
#pragma once

#include "base/buffer.h"
#include "formats/network/step_graph.h"
#include "network/routes.h"

// Returns the custom graph if `group` runs one. Otherwise lowers its Schedule, with a phase for each stage of
// each pass. `ranks` has the rank of each member of the Schedule; nullptr numbers ranks as members.
const StepGraph *lower_schedule(Context *ctx, const Fabric *fabric, const GroupRoutes *group,
                                CollectiveKind kind, const int32_t *ranks);

// Lowers only the messages of one stage, with ranks numbered as members. A custom graph is a single stage.
const StepGraph *lower_stage(Context *ctx, const Fabric *fabric, const GroupRoutes *group, int stage);

// The successors of step s are successors[starts[s]] up to successors[starts[s + 1]].
typedef struct {
    int32_t *starts, *successors;
    uint8_t *predecessor_counts; // by step
} SuccessorIndex;

SuccessorIndex build_successor_index(Context *ctx, const StepGraph *graph);

// Returns a depth-first topological order of each phase in turn, which starts from the phase's first ready
// step, or its last if `is_reversed`. Fails, naming a cycle, if the graph deadlocks.
const int32_t *sort_steps(Context *ctx, const StepGraph *graph, bool is_reversed);

// Returns, by step, the number of messages on the longest path that leads to it within its phase.
const int32_t *compute_step_depths(Context *ctx, const StepGraph *graph, const int32_t *order);

// Fails, naming the rank and the step, if the graph deadlocks or does not compute its collective.
void verify_step_graph(Context *ctx, const StepGraph *graph);

// Routes the messages of a group that runs a custom graph, per byte of its buffer and per pass, and finds
// their critical path.
void route_step_graph(Router *router, GroupRoutes *group);

// Simulates the messages of all groups that run a custom graph as flows, and sets their `flows_s`.
void simulate_step_flows(Context *ctx, const Fabric *fabric, Routes *routes);

// Writes a lowered graph as MSCCL's XML.
void write_msccl(Buffer *out, const StepGraph *graph);
