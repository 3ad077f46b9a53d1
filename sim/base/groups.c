// Creates, sorts and renumbers replica groups.
#include "base/groups.h"

#include <stdlib.h>

const Groups *create_uniform_groups(Context *ctx, const int32_t *ids, int count, int size) {
    int32_t *starts = NEW_ARRAY(ctx, int32_t, count + 1);
    for (int group = 0; group <= count; group++)
        starts[group] = group * size;
    return copy_array(ctx, &(Groups){count, starts, ids}, 1, sizeof(Groups));
}

const Groups *map_group_ids(Context *ctx, const Groups *groups, const int32_t *new_id) {
    int total = groups->starts[groups->count];
    int32_t *ids = NEW_ARRAY(ctx, int32_t, total);
    for (int i = 0; i < total; i++)
        ids[i] = new_id[groups->ids[i]];
    return copy_array(ctx, &(Groups){groups->count, groups->starts, ids}, 1, sizeof(Groups));
}

static int compare_device_ids(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

const Groups *sort_group_members(Context *ctx, const Groups *groups) {
    int32_t *ids = copy_array(ctx, groups->ids, (size_t)groups->starts[groups->count], sizeof *ids);
    for (int group = 0; group < groups->count; group++)
        qsort(ids + groups->starts[group], (size_t)get_group_size(groups, group), sizeof *ids,
              compare_device_ids);
    return copy_array(ctx, &(Groups){groups->count, groups->starts, ids}, 1, sizeof(Groups));
}
