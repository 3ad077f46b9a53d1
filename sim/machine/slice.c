// Derives slice shapes, wraparound links and host counts from the chip's `slice.` keys. The file has the
// topology rules, then the enumeration of Cloud TPU shapes, then the parser of slice names.
#include "machine/slice.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/groups.h"
#include "base/text.h"

constexpr int BOARD_SIDE = 2; // a VM of a multi-host slice has a board of 2 x 2 chips
constexpr int BOARD_CHIPS = BOARD_SIDE * BOARD_SIDE;
constexpr int MAX_CLOUD_AXIS_LENGTH = 256;

const char *format_slice_shape(Context *ctx, const Slice *slice) {
    const int *size = slice->size;
    if (slice->graph_topology)
        return slice->graph_topology->name;
    return slice->axis_count == 2 ? format_string(ctx, "%dx%d", size[0], size[1])
                                  : format_string(ctx, "%dx%dx%d", size[0], size[1], size[2]);
}

static bool is_whole_cubes(const Chip *chip, const Slice *slice) {
    for (int axis = 0; axis < slice->axis_count; axis++)
        if (!chip->cube_side || slice->size[axis] % chip->cube_side)
            return false;
    return true;
}

// k x k x 2k, or k x 2k x 2k.
static bool has_twistable_shape(const Slice *slice) {
    int k = slice->size[0];
    return k > 2 && slice->size[2] == 2 * k && (slice->size[1] == k || slice->size[1] == 2 * k);
}

bool can_twist_slice(const Chip *chip, const Slice *slice) {
    return is_whole_cubes(chip, slice) && has_twistable_shape(slice);
}

static int count_hosts(const Chip *chip, int x, int y, int z) {
    if (x * y * z <= chip->single_host_chips)
        return 1;
    return (int)(ceil_div(x, BOARD_SIDE) * ceil_div(y, BOARD_SIDE) * z);
}

// Optical switches provide wraparound for whole cubes. Without them, only an axis that spans the pod wraps.
static bool has_wraparound(const Chip *chip, const Slice *slice, int axis) {
    if (slice->size[axis] <= 2) // the two ends are already adjacent
        return false;
    bool spans_pod = chip->wrap_length && slice->size[axis] >= chip->wrap_length;
    return is_whole_cubes(chip, slice) || spans_pod;
}

static Slice create_torus_slice(const Chip *chip, int x, int y, int z) {
    Slice slice = {.axis_count = z > 1 ? 3 : chip->slice_axes, .size = {x, y, z}, .chip_count = x * y * z};
    slice.device_count = slice.chip_count * chip->devices;
    slice.host_count = count_hosts(chip, x, y, z);
    for (int axis = 0; axis < slice.axis_count; axis++)
        slice.wraps[axis] = has_wraparound(chip, &slice, axis);
    return slice;
}

bool is_axis_twisted(const Slice *slice, int axis) {
    int64_t longest = max_int(slice->size[0], max_int(slice->size[1], slice->size[2]));
    return slice->is_twisted && slice->size[axis] < longest;
}

int find_torus_neighbor(const Slice *slice, const int32_t *coordinates, int axis, bool down) {
    int next[MAX_AXES] = {coordinates[0], coordinates[1], coordinates[2]};
    next[axis] += down ? -1 : 1;
    if (next[axis] < 0 || next[axis] == slice->size[axis]) {
        if (!slice->wraps[axis])
            return -1;
        next[axis] = down ? slice->size[axis] - 1 : 0;
        for (int other = 0; other < MAX_AXES; other++)
            if (is_axis_twisted(slice, axis) && !is_axis_twisted(slice, other))
                next[other] = (coordinates[other] + slice->size[other] / 2) % slice->size[other];
    }
    return next[0] + slice->size[0] * (next[1] + slice->size[1] * next[2]);
}

const GraphTopology *convert_slice_to_graph(Context *ctx, const Chip *chip, const Slice *slice) {
    if (slice->graph_topology)
        return slice->graph_topology;
    if (slice->chip_count > MAX_GRAPH_NODES)
        fail_usage(ctx, "%s has more chips than the %d that a graph can have", slice->name, MAX_GRAPH_NODES);
    GraphTopology *graph = NEW(ctx, GraphTopology);
    *graph = (GraphTopology){.name = format_slice_shape(ctx, slice), .chip_count = slice->chip_count};
    double bandwidth = compute_edge_bandwidth(chip, 2 * chip->slice_axes);
    for (int from = 0; from < slice->chip_count; from++) {
        int row = from / slice->size[0];
        int32_t coordinates[MAX_AXES] = {from % slice->size[0], row % slice->size[1], row / slice->size[1]};
        if (slice->size[2] > 1)
            PUSH(ctx, &graph->node_names,
                 format_string(ctx, "(%d,%d,%d)", coordinates[0], coordinates[1], coordinates[2]));
        else
            PUSH(ctx, &graph->node_names, format_string(ctx, "(%d,%d)", coordinates[0], coordinates[1]));
        for (int axis = 0; axis < MAX_AXES; axis++) {
            int to = find_torus_neighbor(slice, coordinates, axis, false);
            if (to < 0)
                continue;
            GraphEdge edge = {.from = from,
                              .to = to,
                              .bandwidth = bandwidth,
                              .latency_s = chip->ici_hop_latency,
                              .axis = axis};
            PUSH(ctx, &graph->edges, edge);
        }
    }
    return graph;
}

// Axes beyond the third are merged into the third.
Slice create_graph_slice(Context *ctx, const Chip *chip, const GraphTopology *graph) {
    Slice slice = {.name = format_string(ctx, "%s:%s", chip->generation, graph->name),
                   .axis_count = graph->axis_count > 2 ? 3 : 2,
                   .size = {1, 1, 1},
                   .chip_count = graph->chip_count,
                   .device_count = graph->chip_count * chip->devices,
                   .graph_topology = graph};
    slice.host_count =
        slice.chip_count <= chip->single_host_chips ? 1 : (int)ceil_div(slice.chip_count, BOARD_CHIPS);
    for (int axis = 0; axis < graph->axis_count; axis++) {
        slice.size[min_int(axis, MAX_AXES - 1)] *= graph->size[axis];
        slice.wraps[min_int(axis, MAX_AXES - 1)] = graph->wraps[axis];
    }
    return slice;
}

// Slices that are not made of cubes double one axis at a time: 2x2x1, 2x2x2, 2x2x4, 2x4x4.
static void add_doubled_shape(Context *ctx, const Chip *chip, int chip_count, SliceList *slices) {
    // A slice of two boards exists only as one VM, or stacked along z.
    bool needs_one_host = chip_count == 2 * BOARD_CHIPS && chip->slice_axes == 2;
    bool is_power_of_two = (chip_count & (chip_count - 1)) == 0;
    if (!is_power_of_two || chip_count == 2 || (needs_one_host && chip_count > chip->single_host_chips))
        return;
    int side = chip_count == 1 ? 1 : BOARD_SIDE;
    int size[MAX_AXES] = {side, side, 1};
    while (size[0] * size[1] * size[2] < chip_count) {
        int shortest = 0;
        for (int axis = 1; axis < MAX_AXES && axis < chip->slice_axes; axis++)
            if (size[axis] <= size[shortest])
                shortest = axis;
        size[shortest] *= 2;
    }
    PUSH(ctx, slices, create_torus_slice(chip, size[0], size[1], size[2]));
}

// Adds every shape of whole cubes with x <= y <= z, the most compact first.
static void add_cube_shapes(Context *ctx, const Chip *chip, int chip_count, SliceList *slices) {
    int side = chip->cube_side;
    int longest = MAX_CLOUD_AXIS_LENGTH / side * side;
    for (int x = longest; x > 0; x -= side) {
        if (chip_count % x)
            continue;
        for (int y = longest; y >= x; y -= side) {
            int z = chip_count / (x * y);
            if (x * y * z == chip_count && z >= y && z % side == 0 && z <= MAX_CLOUD_AXIS_LENGTH)
                PUSH(ctx, slices, create_torus_slice(chip, x, y, z));
        }
    }
}

static SliceList enumerate_slice_shapes(Context *ctx, const Chip *chip, int64_t chip_count) {
    SliceList slices = {0};
    int cube = chip->slice_axes == 3 ? chip->cube_side * chip->cube_side * chip->cube_side : 0;
    if (chip_count < chip->smallest_slice || chip_count > chip->pod_chips ||
        chip_count * chip->devices > MAX_DEVICES)
        return slices;
    if (!cube || chip_count < cube)
        add_doubled_shape(ctx, chip, (int)chip_count, &slices);
    else if (chip_count % cube == 0)
        add_cube_shapes(ctx, chip, (int)chip_count, &slices);
    return slices;
}

// The number in a name counts TensorCores.
static const char *format_core_count_name(Context *ctx, const Chip *chip, const char *prefix,
                                          int chip_count) {
    return format_string(ctx, "%s-%d", prefix, chip_count * chip->cores);
}

static const char *format_shape_name(Context *ctx, const Chip *chip, const Slice *slice) {
    return format_string(ctx, "%s:%s", chip->generation, format_slice_shape(ctx, slice));
}

SliceList list_slices_with_chip_count(Context *ctx, const Chip *chip, int chip_count) {
    SliceList slices = enumerate_slice_shapes(ctx, chip, chip_count);
    for (int i = 0; i < slices.count; i++)
        slices.items[i].name = format_shape_name(ctx, chip, &slices.items[i]);
    if (slices.count)
        slices.items[0].name = format_core_count_name(ctx, chip, chip->generation, chip_count);
    return slices;
}

Slice create_slice_with_shape(Context *ctx, const Chip *chip, const int size[MAX_AXES]) {
    Slice slice = create_torus_slice(chip, size[0], size[1], size[2]);
    SliceList cloud_slices = list_slices_with_chip_count(ctx, chip, slice.chip_count);
    if (cloud_slices.count && !memcmp(cloud_slices.items[0].size, slice.size, sizeof slice.size))
        return cloud_slices.items[0];
    slice.name = format_shape_name(ctx, chip, &slice);
    if (slice.axis_count > chip->slice_axes)
        add_warning(ctx, "%s has three axes, but a real %s has links for two", slice.name, chip->generation);
    if (slice.chip_count > chip->pod_chips)
        add_warning(ctx, "%s is larger than a real pod, which has %d chips", slice.name, chip->pod_chips);
    return slice;
}

// Returns the first valid slice size from `chip_count` in increments of `step`, or 0.
static int find_next_slice_size(Context *ctx, const Chip *chip, int64_t chip_count, int step) {
    for (; chip_count >= 1 && chip_count <= chip->pod_chips; chip_count += step)
        if (enumerate_slice_shapes(ctx, chip, chip_count).count)
            return (int)chip_count;
    return 0;
}

[[noreturn]] static void fail_unknown_slice_size(Context *ctx, const Chip *chip, const char *prefix,
                                                 const char *name, int64_t core_count) {
    const char *any_shape =
        format_string(ctx, "%s:%s", chip->generation, chip->slice_axes == 2 ? "XxY" : "XxYxZ");
    int64_t chip_count = core_count / chip->cores;
    if (chip_count > chip->pod_chips)
        fail_usage(ctx,
                   "%s is more than a pod, which is %s; join slices with --slices, or give any shape as %s",
                   name, format_core_count_name(ctx, chip, prefix, chip->pod_chips), any_shape);
    int nearest[] = {find_next_slice_size(ctx, chip, chip_count, -1),
                     find_next_slice_size(ctx, chip, chip_count + 1, 1)};
    StringList names = {0};
    for (int i = 0; i < COUNT_OF(nearest); i++)
        if (nearest[i])
            PUSH(ctx, &names,
                 format_string(ctx, "'%s'", format_core_count_name(ctx, chip, prefix, nearest[i])));
    const char *hint = "";
    if (names.count)
        hint = format_string(ctx, "; did you mean %s?", join_strings(ctx, names, " or "));
    fail_usage(ctx, "there is no slice %s (the number counts TensorCores; give any shape as %s)%s", name,
               any_shape, hint);
}

static Slice find_slice_by_core_count(Context *ctx, const Chip *chip, const char *prefix, const char *name,
                                      int64_t core_count) {
    SliceList slices = {0};
    if (core_count % chip->cores == 0)
        slices = enumerate_slice_shapes(ctx, chip, core_count / chip->cores);
    if (!slices.count)
        fail_unknown_slice_size(ctx, chip, prefix, name, core_count);
    Slice slice = slices.items[0];
    if (chip->slice_network == NETWORK_BOARDFLY)
        slice = create_graph_slice(ctx, chip, create_boardfly(ctx, chip, slice.chip_count));
    slice.name = format_core_count_name(ctx, chip, prefix, slice.chip_count);
    return slice;
}

static Slice parse_slice_shape(Context *ctx, const Chip *chip, const char *name, const char *shape) {
    StringList sides = split_string(ctx, shape, 'x');
    int size[MAX_AXES] = {1, 1, 1};
    int64_t devices = chip->devices;
    for (int axis = 0; axis < sides.count; axis++) {
        int64_t side;
        if (sides.count < 2 || sides.count > MAX_AXES || !parse_integer(sides.items[axis], &side) || side < 1)
            fail_usage(ctx, "%s: expected a slice such as %s or %s:%s", name,
                       format_core_count_name(ctx, chip, chip->generation, 16), chip->generation,
                       chip->slice_axes == 2 ? "4x8" : "4x4x8");
        devices = saturating_multiply(devices, side);
        if (devices > MAX_DEVICES)
            fail_usage(ctx, "%s has more devices than the limit of %d", name, MAX_DEVICES);
        size[axis] = (int)side;
    }
    return create_slice_with_shape(ctx, chip, size);
}

// Applies the `suffix` of a name such as v4:4x4x8:twisted.
static void apply_topology_suffix(Context *ctx, const Chip *chip, Slice *slice, const char *name,
                                  const char *suffix) {
    if (slice->graph_topology)
        fail_usage(ctx, "%s: %s is no torus; give a shape, as %s:4x4x4:%s", name, slice->name,
                   chip->generation, suffix);
    StringList known = split_string(ctx, "twisted,torus,mesh", ',');
    slice->is_twisted = !strcmp(suffix, "twisted");
    bool wraps = slice->is_twisted || !strcmp(suffix, "torus");
    if (!wraps && strcmp(suffix, "mesh") != 0)
        fail_usage(ctx, "%s: expected twisted, torus or mesh after the shape%s", name,
                   suggest_name(ctx, suffix, known));
    if (slice->is_twisted && !has_twistable_shape(slice))
        fail_usage(ctx,
                   "%s: only k x k x 2k and k x 2k x 2k can be twisted, with k at least 3, such as 4x4x8",
                   name);
    if (slice->is_twisted && !can_twist_slice(chip, slice))
        add_warning(ctx, "a real %s cannot be twisted: that takes whole cubes and optical switches",
                    slice->name);
    for (int axis = 0; axis < slice->axis_count; axis++)
        slice->wraps[axis] = wraps && slice->size[axis] > 2;
    slice->name = format_string(ctx, "%s:%s", format_shape_name(ctx, chip, slice), suffix);
}

Slice parse_slice_spec(Context *ctx, const Chip *chip, const char *prefix, const char *spec) {
    const char *name = format_string(ctx, "%s%s", prefix, spec);
    if (!*spec)
        return find_slice_by_core_count(ctx, chip, prefix, name, (int64_t)chip->smallest_slice * chip->cores);
    const GraphTopology *graph = parse_topology_spec(ctx, chip, spec + 1);
    if (graph)
        return create_graph_slice(ctx, chip, graph);
    const char *size = copy_string(ctx, spec + 1, strcspn(spec + 1, ":-"));
    const char *suffix = spec + 1 + strlen(size);
    int64_t core_count;
    bool is_core_count = *spec == '-' && parse_integer(size, &core_count);
    Slice slice = is_core_count ? find_slice_by_core_count(ctx, chip, prefix, name, core_count)
                                : parse_slice_shape(ctx, chip, name, size);
    if (*suffix)
        apply_topology_suffix(ctx, chip, &slice, name, suffix + 1);
    return slice;
}
