// All-to-all link loads. A pair crosses a link if its source precedes the link and its target follows it, so
// prefix sums of device counts along each line of chips give the loads in time linear in the chip count.
#include "machine/topology/router.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

// Device counts by coordinate along one axis, with one row per key (a value of the other coordinates).
typedef struct {
    int32_t *row_ids; // by key: row index + 1, or 0
    int32_t *key;     // by row
    double *counts;
    int row_count;
} CoordinateHistogram;

struct AllPairsScratch {
    CoordinateHistogram sources, targets;
    double *source_prefix_sums, *target_prefix_sums, *pair_counts; // along a line that is unrolled twice
};

// A line of chips, seen in one direction.
typedef struct {
    int first_chip, axis, size;
    bool wraps, down;
    const double *sources, *targets;
} DirectedLine;

static CoordinateHistogram create_histogram(Context *ctx, int chip_count) {
    return (CoordinateHistogram){.row_ids = NEW_ARRAY(ctx, int32_t, chip_count),
                                 .key = NEW_ARRAY(ctx, int32_t, chip_count),
                                 .counts = NEW_ARRAY(ctx, double, chip_count)};
}

static AllPairsScratch *get_scratch(Router *router) {
    if (!router->all_pairs) {
        Context *ctx = router->ctx;
        const int *size = router->fabric->size;
        int64_t unrolled_size = 2 * max_int(size[0], max_int(size[1], size[2])) + 1;
        router->all_pairs = NEW(ctx, AllPairsScratch);
        *router->all_pairs =
            (AllPairsScratch){.sources = create_histogram(ctx, router->fabric->chips_per_slice),
                              .targets = create_histogram(ctx, router->fabric->chips_per_slice),
                              .source_prefix_sums = NEW_ARRAY(ctx, double, unrolled_size),
                              .target_prefix_sums = NEW_ARRAY(ctx, double, unrolled_size),
                              .pair_counts = NEW_ARRAY(ctx, double, unrolled_size)};
    }
    return router->all_pairs;
}

static void add_to_histogram(CoordinateHistogram *histogram, int key, int position, int size) {
    if (!histogram->row_ids[key]) {
        memset(histogram->counts + histogram->row_count * size, 0, (size_t)size * sizeof(double));
        histogram->key[histogram->row_count] = key;
        histogram->row_ids[key] = ++histogram->row_count;
    }
    int row = histogram->row_ids[key] - 1;
    histogram->counts[row * size + position]++;
}

static void clear_histogram(CoordinateHistogram *histogram) {
    for (int row = 0; row < histogram->row_count; row++)
        histogram->row_ids[histogram->key[row]] = 0;
    histogram->row_count = 0;
}

// Returns the coordinate of the chip at `index` along the unrolled `line`.
static int get_coordinate(const DirectedLine *line, int index) {
    int position = index < line->size ? index : index - line->size;
    return line->down ? line->size - 1 - position : position;
}

// Returns the sum of the elements `first` through `last`.
static double sum_range(const double *prefix_sums, int64_t first, int64_t last) {
    return last < first ? 0 : prefix_sums[last + 1] - prefix_sums[first];
}

// The load on a link is the number of pairs that departed before it minus those that arrived. A ring is
// unrolled twice. An antipodal pair sends half in each direction, which is the mean of the loads for
// `min_distance` and `max_distance`.
static void route_directed_line(Router *router, const DirectedLine *line, double bytes) {
    AllPairsScratch *scratch = router->all_pairs;
    int size = line->size, unrolled_size = line->wraps ? 2 * size : size;
    int min_distance = line->wraps ? (size - 1) / 2 : size;
    int max_distance = line->wraps ? size / 2 : size;
    for (int index = 0; index < unrolled_size; index++) {
        int position = get_coordinate(line, index);
        double sources = index < size ? line->sources[position] : 0; // sources are in the first copy only
        scratch->source_prefix_sums[index + 1] = scratch->source_prefix_sums[index] + sources;
        scratch->target_prefix_sums[index + 1] = scratch->target_prefix_sums[index] + line->targets[position];
    }
    double load = 0;
    for (int index = 0; index < unrolled_size; index++) {
        double ahead = sum_range(scratch->target_prefix_sums, index + 1,
                                 min_int(index + min_distance, unrolled_size - 1)) +
                       sum_range(scratch->target_prefix_sums, index + 1,
                                 min_int(index + max_distance, unrolled_size - 1));
        double behind = sum_range(scratch->source_prefix_sums, max_int(index - min_distance, 0), index - 1) +
                        sum_range(scratch->source_prefix_sums, max_int(index - max_distance, 0), index - 1);
        double departing = sum_range(scratch->source_prefix_sums, index, index) * ahead;
        double arriving = sum_range(scratch->target_prefix_sums, index, index) * behind;
        load += (departing - arriving) / 2;
        scratch->pair_counts[index] = load;
    }
    for (int index = 0; index < size; index++) {
        int chip = line->first_chip + get_coordinate(line, index) * router->fabric->stride[line->axis];
        double pairs = scratch->pair_counts[index] + (line->wraps ? scratch->pair_counts[index + size] : 0);
        if (pairs > 0)
            add_link_load(router, get_chip_link(chip, get_axis_port(line->axis, line->down)), pairs * bytes);
    }
}

// With dimension-order routing, a route traverses `axis` at its target's lower-axis coordinates and its
// source's higher-axis coordinates. Each pair of a source row and a target row therefore uses exactly one
// line.
static void route_axis(Router *router, const int32_t *devices, int count, int axis, bool wraps,
                       double bytes) {
    const Fabric *fabric = router->fabric;
    AllPairsScratch *scratch = get_scratch(router);
    int size = fabric->size[axis], stride = fabric->stride[axis];
    for (int i = 0; i < count; i++) {
        const TorusNode *node = get_device_node(fabric, devices[i]);
        int chip = (int)(node - fabric->nodes), position = node->coordinates[axis];
        // The contributions of the lower and higher axes to the chip index.
        int minor_offset = chip % stride;
        int major_offset = chip - minor_offset - position * stride;
        add_to_histogram(&scratch->sources, major_offset, position, size);
        add_to_histogram(&scratch->targets, minor_offset, position, size);
    }
    int first_chip = get_device_slice(fabric, devices[0]) * fabric->chips_per_slice;
    for (int source = 0; source < scratch->sources.row_count; source++)
        for (int target = 0; target < scratch->targets.row_count; target++)
            for (int down = 0; down < 2; down++) {
                DirectedLine line = {.first_chip = first_chip + scratch->sources.key[source] +
                                                   scratch->targets.key[target],
                                     .axis = axis,
                                     .size = size,
                                     .wraps = wraps,
                                     .down = down,
                                     .sources = scratch->sources.counts + source * size,
                                     .targets = scratch->targets.counts + target * size};
                route_directed_line(router, &line, bytes);
            }
    clear_histogram(&scratch->sources);
    clear_histogram(&scratch->targets);
}

int route_all_pairs_by_axis(Router *router, const int32_t *devices, int count, double bytes) {
    const Fabric *fabric = router->fabric;
    int64_t hops = 0;
    for (int axis = 0; axis < MAX_AXES; axis++) {
        int64_t low = fabric->size[axis], high = 0;
        for (int i = 0; i < count; i++) {
            low = min_int(low, get_device_node(fabric, devices[i])->coordinates[axis]);
            high = max_int(high, get_device_node(fabric, devices[i])->coordinates[axis]);
        }
        bool wraps = fabric->wraps[axis] && !fabric->is_axis_twisted[axis];
        if (high > low)
            route_axis(router, devices, count, axis, wraps, bytes);
        hops += wraps ? min_int(high - low, fabric->size[axis] / 2) : high - low;
    }
    return (int)hops;
}

// The torus is vertex-transitive, so each link's load equals the total that one chip's routes put on links of
// that port.
int route_all_pairs_by_symmetry(Router *router, const int32_t *devices, int count, double bytes) {
    const Fabric *fabric = router->fabric;
    double per_chip = (double)count / fabric->chips_per_slice, load[ICI_PORT_COUNT] = {0};
    int64_t max_hops = 0;
    for (int target = 1; target < fabric->chips_per_slice; target++) {
        TorusPath paths[MAX_TORUS_PATHS];
        int path_count = find_shortest_paths(fabric, 0, target, true, paths);
        for (int i = 0; i < path_count; i++) {
            for (int axis = 0; axis < MAX_AXES; axis++) {
                int hops = paths[i].hops[axis];
                load[get_axis_port(axis, hops < 0)] += abs(hops) / (double)path_count;
            }
            max_hops = max_int(max_hops, count_path_hops(&paths[i]));
        }
    }
    int first_chip = get_device_slice(fabric, devices[0]) * fabric->chips_per_slice;
    for (int chip = first_chip; chip < first_chip + fabric->chips_per_slice; chip++)
        for (int port = 0; port < ICI_PORT_COUNT; port++)
            add_link_load(router, get_chip_link(chip, port), load[port] * per_chip * per_chip * bytes);
    return (int)max_hops;
}
