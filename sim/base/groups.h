// Replica groups: the sets of devices that participate in a collective.
#pragma once

#include "base/context.h"

constexpr int MAX_DEVICES = 1 << 20;

// Group g is ids[starts[g]] up to ids[starts[g + 1]], in rank order.
// For a permute, each group is one pair: source, then target.
typedef struct {
    int count;
    const int32_t *starts; // count + 1 offsets into `ids`
    const int32_t *ids;
} Groups;

static inline int get_group_size(const Groups *groups, int group) {
    return groups->starts[group + 1] - groups->starts[group];
}

static inline const int32_t *get_group_members(const Groups *groups, int group) {
    return groups->ids + groups->starts[group];
}

// Splits `ids`, which is not copied, into `count` groups of `size`.
const Groups *create_uniform_groups(Context *ctx, const int32_t *ids, int count, int size);

// Returns a copy of `groups` with the ids of each group in ascending order.
const Groups *sort_group_members(Context *ctx, const Groups *groups);

// Returns a copy of `groups` with each id replaced by new_id[id].
const Groups *map_group_ids(Context *ctx, const Groups *groups, const int32_t *new_id);
