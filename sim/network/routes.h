// The link loads of all groups of a collective, per byte of its buffer.
#pragma once

#include "network/schedule/schedule.h"

// The critical path of messages in a custom algorithm's graph.
typedef struct {
    float forwarded_count, forwarded_wire_s; // messages that are forwarded, and their wire latency
    float handshake_count, handshake_wire_s; // messages that first wait for the receiver's ready signal
    float issued_count;                      // handshake messages, plus those issued ahead of them
} MessageChain;

// A group's load in one stage, including the traffic of the other groups.
typedef struct {
    float busy_s[PORT_COUNT]; // per buffer byte, of the most loaded link that it uses, by port
    float wire_s[MAX_COLORS]; // wire latency of one step, by color
    float uncontended_s;      // per byte: bottleneck time without other groups; set only for `variants`
    MessageChain chain;       // custom algorithms only
    float flows_s;            // custom algorithms only: flow completion time per byte
} StageLoad;

typedef struct {
    const Schedule *schedule;
    const int32_t *devices; // the members, as the schedule numbers them
    int first_dimension;    // the index of its first dimension in `load_starts`
    StageLoad *stages;
} GroupRoutes;

typedef struct Routes {
    int group_count, stage_count; // `stage_count` is the maximum over groups
    GroupRoutes *groups;
    const RouteLoad *loads; // concatenated by group, then by dimension
    const int32_t *load_starts;
    IntList variants; // one representative of each class of groups with equal loads
    int32_t *variant_of_group;
    const float *link_bytes; // by link, of all groups and stages
} Routes;

// Schedules and routes `device_groups`, which are in physical device ids. Uses XLA's choice if `algorithm` is
// nullptr or cannot run `kind`.
const Routes *find_routes(Context *ctx, const Fabric *fabric, const Groups *device_groups,
                          CollectiveKind kind, const Algorithm *algorithm, XlaConditions conditions);

typedef struct {
    const RouteLoad *first, *end;
} LoadRange;

// Returns the loads per byte that a member holds. A link may appear more than once.
static inline LoadRange get_dimension_loads(const Routes *routes, const GroupRoutes *group, int dimension) {
    const int32_t *start = &routes->load_starts[group->first_dimension + dimension];
    return (LoadRange){routes->loads + start[0], routes->loads + start[1]};
}

static inline LoadRange get_stage_loads(const Routes *routes, const GroupRoutes *group, int stage,
                                        int color) {
    return get_dimension_loads(routes, group, group->schedule->stages.items[stage].dimension[color]);
}

// Both add the loads for a buffer of `bytes` to `link_bytes`: those of one stage of one group, or of all.
void add_stage_bytes(const Routes *routes, const GroupRoutes *group, int stage, double bytes,
                     double *link_bytes);
void add_link_bytes(const Fabric *fabric, const Routes *routes, double bytes, double *link_bytes);

// Returns the busy time per byte of the most loaded link that the group uses, including other groups'
// traffic.
double get_bottleneck_time(const StageLoad *load);

// Returns the ratio of a custom algorithm's flow completion time to its bottleneck link time. It exceeds 1
// when dependencies stall messages.
double compute_stall_factor(const StageLoad *load);

double compute_busy_time(const Fabric *fabric, const double *link_bytes, int link);

typedef struct {
    double ici_s, dcn_s;
} BottleneckTimes;

// The link between a chip's two devices counts as ICI.
BottleneckTimes compute_bottleneck_times(const Fabric *fabric, const double *bytes);

// Returns a lower bound in seconds on the time of a collective under any algorithm and routing: the maximum
// of the injection bounds of devices, chips and slices and the bisection bound of each axis. Reads only the
// groups of `routes`.
double compute_collective_lower_bound(Context *ctx, const Fabric *fabric, const Routes *routes,
                                      CollectiveKind kind, double buffer_bytes);
