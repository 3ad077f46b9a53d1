// A request for one device's resources: a latency followed by a flow.
#pragma once

#include "chip/cost.h"
#include "event/max_min_solver.h"
#include "network/network.h"

// Per-device resources. Links are resources of the machine.
enum { RESOURCE_HBM, RESOURCE_TO_HOST, RESOURCE_FROM_HOST, RESOURCE_SPARSECORE, DEVICE_RESOURCE_COUNT };

typedef struct {
    Time latency, duration; // without contention
    ResourceUsage usages[DEVICE_RESOURCE_COUNT];
    int usage_count;
    unsigned serial_resource_mask; // resources that serve requests one at a time, in issue order
} ResourceRequest;

// `slowdown_factor` is the time multiplier relative to a healthy device.
ResourceRequest make_op_request(const OpCost *cost, double slowdown_factor);

// Returns the request for `fraction` of a member's HBM and PCIe traffic in a collective, lasting at least
// `min_duration_s`.
ResourceRequest make_collective_request(const GroupCost *cost, double fraction, double min_duration_s,
                                        double slowdown_factor);

// Returns a group's transfer time in seconds, without contention and without the first phase's latency.
double compute_group_transfer_time(const GroupCost *cost);
