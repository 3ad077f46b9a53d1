// Estimates the time of every kind of collective on a machine. Aborts if a time is not finite or is below its
// lower bound.
#pragma once

#include <math.h>
#include <stdlib.h>

#include "fuzz/try_reader.h"
#include "network/network.h"

static inline void check_collectives(Context *ctx, const Machine *machine, const NetworkConfig *config) {
    constexpr int MAX_FUZZED_DEVICES = 256;
    int device_count = count_machine_devices(machine);
    if (device_count > MAX_FUZZED_DEVICES)
        return;
    const Placement *placement = place_program(ctx, machine, &(PlacementConfig){}, device_count, nullptr, 0);
    Network *network = create_network(ctx, machine, placement, config);
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT && device_count > 1; kind++) {
        int group_size = kind == COLLECTIVE_PERMUTE ? 2 : device_count;
        Collective collective = {
            .kind = kind,
            .groups = create_uniform_groups(ctx, placement->device, device_count / group_size, group_size),
            .bytes = 1e6};
        double time_s = estimate_collective_cost(network, &collective)->variants[0].time_s;
        double lower_bound_s = compute_collective_limits(ctx, network, &collective).lower_bound_s;
        if (!isfinite(time_s) || time_s < lower_bound_s || get_device_slowdown(network, device_count - 1) < 1)
            abort();
    }
}
