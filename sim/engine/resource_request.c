// Converts a cost to a resource request: a latency, a duration and a fraction of each resource.
#include "engine/resource_request.h"

#include <math.h>

static void add_usage(ResourceRequest *request, int resource, double busy_s, double duration_s) {
    if (busy_s > 0 && duration_s > 0)
        request->usages[request->usage_count++] =
            (ResourceUsage){resource, (float)fmin(fmax(busy_s / duration_s, 1e-9), 1), 1};
}

ResourceRequest make_op_request(const OpCost *cost, double slowdown_factor) {
    double transfer_s = fmax(cost->time_s - cost->startup_s, 0);
    ResourceRequest request = {.duration = to_time(transfer_s * slowdown_factor)};
    request.latency = to_time(cost->time_s * slowdown_factor) - request.duration;
    add_usage(&request, RESOURCE_HBM, cost->hbm_s, transfer_s);
    add_usage(&request, RESOURCE_TO_HOST, cost->to_host_s, transfer_s);
    add_usage(&request, RESOURCE_FROM_HOST, cost->from_host_s, transfer_s);
    add_usage(&request, RESOURCE_SPARSECORE, cost->sparsecore_s, transfer_s);
    // A profile of host offloading shows that each PCIe direction serializes its copies.
    request.serial_resource_mask = (cost->to_host_s > 0) << RESOURCE_TO_HOST | (cost->from_host_s > 0)
                                                                                   << RESOURCE_FROM_HOST;
    return request;
}

ResourceRequest make_collective_request(const GroupCost *cost, double fraction, double min_duration_s,
                                        double slowdown_factor) {
    double hbm_s = 0, pcie_s = 0;
    for (int i = 0; i < cost->phases.count; i++) {
        hbm_s += fraction * slowdown_factor * cost->phases.items[i].hbm_busy_s;
        pcie_s += cost->phases.items[i].pcie_busy_s;
    }
    double duration_s = fmax(min_duration_s, hbm_s);
    pcie_s *= duration_s / fmax(compute_group_transfer_time(cost), duration_s);
    ResourceRequest request = {cost->phases.count ? to_time(cost->phases.items[0].latency_s) : 0,
                               .duration = to_time(duration_s)};
    add_usage(&request, RESOURCE_HBM, hbm_s, duration_s);
    add_usage(&request, RESOURCE_TO_HOST, fraction * pcie_s, duration_s);
    add_usage(&request, RESOURCE_FROM_HOST, fraction * pcie_s, duration_s);
    return request;
}

double compute_group_transfer_time(const GroupCost *cost) {
    double total_s = 0;
    for (int i = 0; i < cost->phases.count; i++) {
        const Phase *phase = &cost->phases.items[i];
        total_s += (i ? phase->latency_s : 0) + phase->uncontended_s + phase->uncontended_endpoint_s;
    }
    return total_s;
}
