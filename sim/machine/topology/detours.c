// Detours around the dead links of a torus. A breadth-first search from a dead link's target gives each
// chip's distance. One byte is then propagated from the link's source, split evenly among the next hops at
// each chip.
#include "machine/topology/fabric.h"

#include <math.h>

static int get_live_target(const Fabric *fabric, int link) {
    return isinf(fabric->slowdown[link]) ? -1 : get_link_target(fabric, link);
}

// A breadth-first search over the live links. `distance` counts from 1, and is 0 for a chip not reached.
typedef struct {
    int32_t *distance, *reached;
    double *flow;
    int count;
} DetourSearch;

static void search_until(const Fabric *fabric, DetourSearch *search, int start, int goal) {
    search->count = 1;
    search->reached[0] = start;
    search->distance[start] = 1;
    for (int i = 0; i < search->count && search->reached[i] != goal; i++)
        for (int port = 0; port < ICI_PORT_COUNT; port++) {
            int chip = search->reached[i];
            int next = get_live_target(fabric, get_chip_link(chip, port));
            if (next >= 0 && !search->distance[next]) {
                search->distance[next] = search->distance[chip] + 1;
                search->reached[search->count++] = next;
            }
        }
}

// Fills `next_links` with the live links of `chip` that reduce the distance, and returns their count.
static int find_next_links(const Fabric *fabric, const DetourSearch *search, int chip, int *next_links) {
    int count = 0;
    for (int port = 0; port < ICI_PORT_COUNT; port++) {
        int link = get_chip_link(chip, port);
        int next = get_live_target(fabric, link);
        if (next >= 0 && search->distance[next] == search->distance[chip] - 1)
            next_links[count++] = link;
    }
    return count;
}

static const RouteLoads *find_detour(Context *ctx, const Fabric *fabric, DetourSearch *search,
                                     int dead_link) {
    int from = dead_link / LINKS_PER_CHIP, to = get_link_target(fabric, dead_link);
    search_until(fabric, search, to, from);
    if (!search->distance[from])
        fail(ctx, "the dead links cut the network: no route is left from chip %s to chip %s",
             format_chip_name(ctx, fabric, from), format_chip_name(ctx, fabric, to));
    RouteLoads *detour = NEW(ctx, RouteLoads);
    search->flow[from] = 1;
    for (int i = search->count - 1; i > 0; i--) {
        int chip = search->reached[i];
        if (search->flow[chip] == 0)
            continue;
        int next_links[ICI_PORT_COUNT];
        int count = find_next_links(fabric, search, chip, next_links);
        for (int j = 0; j < count; j++) {
            PUSH(ctx, detour, (RouteLoad){next_links[j], (float)(search->flow[chip] / count)});
            search->flow[get_link_target(fabric, next_links[j])] += search->flow[chip] / count;
        }
    }
    for (int i = 0; i < search->count; i++) {
        search->flow[search->reached[i]] = 0;
        search->distance[search->reached[i]] = 0;
    }
    return detour;
}

void find_detours(Context *ctx, Fabric *fabric) {
    int chip_count = count_fabric_chips(fabric);
    DetourSearch search = {.distance = NEW_ARRAY(ctx, int32_t, chip_count),
                           .reached = NEW_ARRAY(ctx, int32_t, chip_count),
                           .flow = NEW_ARRAY(ctx, double, chip_count)};
    for (int32_t link = 0; link < count_links(fabric); link++)
        if (isinf(fabric->slowdown[link]))
            map_put(ctx, &fabric->detours, copy_array(ctx, &link, 1, sizeof link), sizeof link,
                    find_detour(ctx, fabric, &search, link));
}
