// Device ids are ordered by core (most minor), x, y, z and slice, so a group's sorted members form runs by
// slice, row and chip.
#include "network/schedule/group_shape.h"

// A counting sort by device id.
const Groups *sort_groups_by_device(Context *ctx, const Groups *device_groups, int device_count) {
    int32_t *group_ids = NEW_ARRAY(ctx, int32_t, device_count); // group index + 1, or 0
    for (int group = 0; group < device_groups->count; group++)
        for (int i = device_groups->starts[group]; i < device_groups->starts[group + 1]; i++) {
            if (group_ids[device_groups->ids[i]])
                fail(ctx, "device %d appears twice in the groups of one collective", device_groups->ids[i]);
            group_ids[device_groups->ids[i]] = group + 1;
        }
    int32_t *next = copy_array(ctx, device_groups->starts, (size_t)device_groups->count, sizeof *next);
    int32_t *ids = NEW_ARRAY(ctx, int32_t, device_groups->starts[device_groups->count]);
    for (int device = 0; device < device_count; device++) {
        int group = group_ids[device] - 1;
        if (group >= 0)
            ids[next[group]++] = device;
    }
    return copy_array(ctx, &(Groups){device_groups->count, device_groups->starts, ids}, 1, sizeof(Groups));
}

// Returns the number of members per slice, or 0 if slices differ.
static int count_members_per_slice(const Fabric *fabric, const int32_t *sorted, int size) {
    if (get_device_slice(fabric, sorted[0]) == get_device_slice(fabric, sorted[size - 1]))
        return size;
    int run = 1;
    while (get_device_slice(fabric, sorted[run]) == get_device_slice(fabric, sorted[0]))
        run++;
    if (size % run)
        return 0;
    for (int first = run; first < size; first += run) {
        int slice = get_device_slice(fabric, sorted[first]);
        if (slice == get_device_slice(fabric, sorted[first - 1]) ||
            slice != get_device_slice(fabric, sorted[first + run - 1]))
            return 0;
    }
    return run;
}

static bool has_whole_chips(const Fabric *fabric, const int32_t *sorted, int size) {
    for (int i = 0; i < size; i += 2)
        if (i + 1 == size || get_device_chip(fabric, sorted[i]) != get_device_chip(fabric, sorted[i + 1]))
            return false;
    return true;
}

static const int32_t *get_chip_coordinates(const Fabric *fabric, const int32_t *sorted,
                                           const GroupShape *shape, int chip) {
    return get_device_node(fabric, sorted[chip * shape->devices_per_chip])->coordinates;
}

// Sets `extent` if the chips form a subgrid. The extents are the lengths of the leading runs of constant y
// and z. Every chip is then checked against the x of its column, the y of its row and the z of its plane.
static void detect_subgrid(const Fabric *fabric, const int32_t *sorted, GroupShape *shape) {
    int row = 1, plane = 1; // the chips in each
    const int32_t *first = get_chip_coordinates(fabric, sorted, shape, 0);
    for (; plane < shape->chips_per_slice; plane++) {
        const int32_t *coordinates = get_chip_coordinates(fabric, sorted, shape, plane);
        if (coordinates[2] != first[2])
            break;
        if (coordinates[1] == first[1])
            row++;
    }
    if (plane % row || shape->chips_per_slice % plane)
        return;
    for (int z = 0, chip = 0; z < shape->chips_per_slice; z += plane)
        for (int y = 0; y < plane; y += row)
            for (int x = 0; x < row; x++, chip++) {
                const int32_t *coordinates = get_chip_coordinates(fabric, sorted, shape, chip);
                if (coordinates[0] != get_chip_coordinates(fabric, sorted, shape, x)[0] ||
                    coordinates[1] != get_chip_coordinates(fabric, sorted, shape, y)[1] ||
                    coordinates[2] != get_chip_coordinates(fabric, sorted, shape, z)[2])
                    return;
            }
    shape->extent[0] = row;
    shape->extent[1] = plane / row;
    shape->extent[2] = shape->chips_per_slice / plane;
}

static bool are_ranks_ring_ordered(const Fabric *fabric, const int32_t *ranked, int size) {
    for (int i = 0; i < size; i++) {
        const TorusNode *node = get_device_node(fabric, ranked[i]),
                        *next = get_device_node(fabric, ranked[(i + 1) % size]);
        bool adjacent = node == next;
        for (int port = 0; port < ICI_PORT_COUNT; port++)
            adjacent |= node->neighbor[port] == next - fabric->nodes;
        if (!adjacent)
            return false;
    }
    return true;
}

GroupShape compute_group_shape(const Fabric *fabric, const int32_t *sorted, const int32_t *ranked, int size) {
    GroupShape shape = {.devices_per_chip = 1, .chips_per_slice = size, .slice_count = 1};
    int per_slice = size ? count_members_per_slice(fabric, sorted, size) : 0;
    if (!per_slice)
        return shape;
    shape.slice_count = size / per_slice;
    shape.devices_per_chip = has_whole_chips(fabric, sorted, size) ? 2 : 1;
    shape.chips_per_slice = per_slice / shape.devices_per_chip;
    detect_subgrid(fabric, sorted, &shape);
    shape.is_ring_ordered = count_group_axes(&shape) > 1 && are_ranks_ring_ordered(fabric, ranked, size);
    return shape;
}
