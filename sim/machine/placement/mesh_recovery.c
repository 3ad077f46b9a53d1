// Recovers a program's mesh from its replica groups. A collective over some axes of a mesh has groups that
// are strided runs of ids. In mesh [2, 8, 4], the group of device 0 along the middle axis is 0, 4, ..., 28,
// which shows boundaries at strides 4 and 32.
#include "machine/placement/mesh.h"

#include <string.h>

// Strides at which one axis ends and the next begins, ascending. Each divides the next.
typedef struct {
    int strides[2 * MAX_MESH_AXES];
    int count;
} Boundaries;

// Inserts `stride`. Returns false if no mesh has both `stride` and the existing boundaries.
static bool add_boundary(Boundaries *boundaries, int stride) {
    int i = 0;
    while (i < boundaries->count && boundaries->strides[i] < stride)
        i++;
    if (i == boundaries->count)
        return false;
    if (boundaries->strides[i] == stride)
        return true;
    if (boundaries->strides[i] % stride || stride % boundaries->strides[i - 1])
        return false;
    memmove(boundaries->strides + i + 1, boundaries->strides + i,
            (size_t)(boundaries->count - i) * sizeof(int));
    boundaries->strides[i] = stride;
    boundaries->count++;
    return true;
}

// Returns the index of the group that contains device 0, or -1 unless `groups` partitions the devices evenly.
static int find_group_of_first_device(const Groups *groups, int device_count) {
    int found = -1;
    if (groups->count < 2 || groups->starts[groups->count] != device_count)
        return -1;
    for (int group = 0; group < groups->count; group++) {
        if (get_group_size(groups, group) != get_group_size(groups, 0))
            return -1;
        for (int i = 0; i < get_group_size(groups, group); i++) {
            int32_t id = get_group_members(groups, group)[i];
            if (id < 0 || id >= device_count)
                return -1;
            if (id == 0)
                found = group;
        }
    }
    return found;
}

// Adds the boundaries of one group. Returns false if its members are not strided runs or conflict with
// `boundaries`.
static bool add_runs(Boundaries *boundaries, const bool *is_member, int member_count, int device_count) {
    int matched_count = 1; // members in the runs found so far
    int span = 1;          // of those runs, in ids; divides the next run's stride
    int stride = 1;
    while (stride < device_count) {
        if (!is_member[stride]) {
            stride += span;
            continue;
        }
        int end = stride;
        while (end < device_count && is_member[end])
            end += stride;
        if (!add_boundary(boundaries, stride) || !add_boundary(boundaries, end))
            return false;
        matched_count *= end / stride;
        span = end;
        stride = end;
    }
    return matched_count == member_count;
}

IntList recover_mesh(Context *ctx, int device_count, const Groups *const *groups, int group_count) {
    Boundaries known = {.strides = {1, device_count}, .count = 2};
    bool *is_member = NEW_ARRAY(ctx, bool, device_count);
    for (int i = 0; i < group_count; i++) {
        int first = find_group_of_first_device(groups[i], device_count);
        if (first < 0)
            continue;
        int size = get_group_size(groups[i], first);
        memset(is_member, 0, (size_t)device_count);
        for (int j = 0; j < size; j++)
            is_member[get_group_members(groups[i], first)[j]] = true;
        Boundaries extended = known;
        if (add_runs(&extended, is_member, size, device_count))
            known = extended;
    }
    IntList mesh = {0};
    for (int i = known.count - 1; i > 0; i--)
        PUSH(ctx, &mesh, known.strides[i] / known.strides[i - 1]);
    return mesh;
}
