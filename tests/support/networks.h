// Machines, replica groups and faults for network tests, specified or random.
#pragma once

#include "network/routes.h"

typedef struct {
    NetworkConfig config;
    const Machine *machine;
    const Fabric *fabric;
    Collective collective;      // in the machine's device ids
    const Algorithm *algorithm; // nullptr for XLA's choice
    const char *description;
} NetworkCase;

// Returns a case with one group of all devices. `options` is like "on=v4-32 dead-link=0,0,0:x".
NetworkCase create_network_case(Context *ctx, const char *options, CollectiveKind kind, double bytes);

// Returns a small machine, possibly with faults, with strided or shuffled groups and a random kind and
// algorithm.
NetworkCase create_random_network_case(Context *ctx, uint64_t seed);

const Routes *find_case_routes(Context *ctx, const NetworkCase *test);
Network *create_case_network(Context *ctx, const NetworkCase *test);
const GroupCost *estimate_case_cost(Context *ctx, const NetworkCase *test); // of the slowest group
