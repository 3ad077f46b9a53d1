// Shortest-path routing on a GraphTopology. Each node splits traffic among its next hops in proportion to
// their bandwidth (weighted ECMP). A healthy grid uses dimension-order routing, like the built-in torus.
#pragma once

#include "machine/topology/router.h"

typedef struct GraphRouter GraphRouter;

// Indexes the live links. Fails if a chip is unreachable.
GraphRouter *create_graph_router(Context *ctx, const Fabric *fabric);

// Both add link loads to `router` and return the maximum wire latency in seconds. In the second, each of
// `devices` (sorted by id) sends `bytes` to every other.
double route_on_graph(Router *router, int from_chip, int to_chip, double bytes);
double route_all_pairs_on_graph(Router *router, const int32_t *devices, int count, double bytes);

// Appends the links of one shortest path to `links`. Consecutive values of `path_index` select paths
// round-robin.
void append_graph_path(Context *ctx, const Fabric *fabric, int from_chip, int to_chip, int path_index,
                       IntList *links);
