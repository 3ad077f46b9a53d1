// Max-min fair allocation of resources among flows.
//
// At its full rate, a flow uses a fraction of each of its resources. If the fractions of a resource sum to
// more than 1, flows below the fair share keep their demand and the others split the remainder evenly. A
// slowed flow also uses less of its other resources.
#pragma once

#include "event/queue.h"

typedef struct MaxMinSolver MaxMinSolver;

typedef struct {
    int32_t resource;   // relative to the flow's first_resource
    float fraction;     // of the capacity, at the flow's full rate; above 0
    float multiplicity; // number of equivalent flows on this resource that the flow represents
} ResourceUsage;

// Allocated by the caller, which sets the first seven fields. Its address must not change while it is active.
typedef struct {
    const ResourceUsage *usages; // at most one per resource
    int usage_count, first_resource;
    void (*on_finished)(void *user_data);
    void *user_data;
    double idle_fraction; // of its full-rate duration in which it uses no resource; below 1
    bool is_low_priority; // gets only the capacity that other flows leave unused

    MaxMinSolver *solver;
    Event end_event;
    Time update_time; // when `remaining` was last updated
    double remaining; // picoseconds, at the full rate
    double rate;      // from 0 to 1
    // Temporary state of the solver.
    double weight; // largest fraction of a contended resource; 0 once the flow is frozen
    double level;  // allocation of that resource; once frozen, the flow's rate
    int64_t epoch;
} Flow;

[[nodiscard]] MaxMinSolver *create_max_min_solver(EventQueue *queue, int resource_count);

[[nodiscard]] int get_active_flow_count(const MaxMinSolver *solver);

// `duration` is the flow's time at its full rate.
void start_flow(MaxMinSolver *solver, Flow *flow, Time duration);
