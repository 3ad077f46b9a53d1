// The physical shape of a replica group.
#pragma once

#include "base/groups.h"
#include "machine/topology/fabric.h"

// The members, in order of device id, form an array [slices][chips][cores].
typedef struct {
    int devices_per_chip, chips_per_slice, slice_count;
    int extent[MAX_AXES]; // sizes if the chips are a Cartesian product of x, y and z values; else zeros
    int is_ring_ordered;  // 1 if consecutive ranks are adjacent, as are the last and the first
} GroupShape;

// Returns `device_groups` with the members of each group sorted by device id.
const Groups *sort_groups_by_device(Context *ctx, const Groups *device_groups, int device_count);

// `sorted` and `ranked` are the same `size` devices, in order of id and of rank.
GroupShape compute_group_shape(const Fabric *fabric, const int32_t *sorted, const int32_t *ranked, int size);

static inline int count_group_members(const GroupShape *shape) {
    return shape->devices_per_chip * shape->chips_per_slice * shape->slice_count;
}

// Returns the number of axes with an extent above 1.
static inline int count_group_axes(const GroupShape *shape) {
    return (shape->extent[0] > 1) + (shape->extent[1] > 1) + (shape->extent[2] > 1);
}

// Returns true if the group has no grid or hierarchy, so that algorithms can only use its rank order.
static inline bool is_unstructured(const GroupShape *shape) {
    return !shape->extent[0] && shape->devices_per_chip == 1 && shape->slice_count == 1;
}
