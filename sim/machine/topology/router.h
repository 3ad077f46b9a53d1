// Routes the transfers of an exchange pattern, and accumulates the load on each link.
#pragma once

#include "machine/topology/fabric.h"

constexpr int MAX_LINK_USES = 1 << 25; // in one collective

// How the members of one line of a device grid exchange data.
typedef enum {
    PATTERN_RING,
    PATTERN_TWO_WAY_RING,
    PATTERN_DIRECT,
    PATTERN_SEND,
    PATTERN_CUSTOM
} ExchangePattern;

static inline bool is_ring(ExchangePattern pattern) {
    return pattern == PATTERN_RING || pattern == PATTERN_TWO_WAY_RING;
}

typedef struct AllPairsScratch AllPairsScratch;

typedef struct {
    Context *ctx;
    const Fabric *fabric;
    RouteLoads loads;           // accumulated so far
    double detour_hops;         // the maximum extra hops of any detour in the current line
    AllPairsScratch *all_pairs; // allocated on first use
} Router;

// Adds the link loads of `pattern` among `devices`, per byte of each device's buffer. Returns the wire
// latency of one step in seconds. For PATTERN_DIRECT, `devices` must be sorted by id.
double route_line(Router *router, ExchangePattern pattern, const int32_t *devices, int count);

// Adds `bytes` to `link`, or to its detour if it is dead.
void add_link_load(Router *router, int link, double bytes);

// Returns true if the routes among `devices` use twisted wraparound links. A direct exchange within part of a
// slice does not, since only the whole slice is symmetric enough to balance their load.
bool uses_twisted_links(const Fabric *fabric, ExchangePattern pattern, const int32_t *devices, int count);

// Both functions add the ICI loads when each of `devices`, all in one slice, sends `bytes` to every other.
// They do not enumerate the pairs, and return the hop count of the longest route.
// For any set of devices, with dimension-order routing and no twisted links.
int route_all_pairs_by_axis(Router *router, const int32_t *devices, int count, double bytes);

// For devices that cover a torus evenly, twisted or not.
int route_all_pairs_by_symmetry(Router *router, const int32_t *devices, int count, double bytes);
