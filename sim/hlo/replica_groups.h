// Expands HLO's three forms of replica groups (list, iota and mesh axes), and resolves them to device ids.
#pragma once

#include "hlo/module_builder.h"

// Adds `count` to the module's total of expanded ids. Fails if the total exceeds MAX_GROUP_IDS.
void reserve_group_ids(ModuleBuilder *builder, Position position, int64_t count);

// Returns 0, 1, 2, ... reshaped to `dims`, transposed by `permutation` (empty for none), in row-major order.
IntList expand_iota_ids(ModuleBuilder *builder, Position position, IntList dims, IntList permutation);

// Splits `ids` into groups of `sizes`. Returns nullptr, meaning all devices, if `ids` is empty.
const Groups *create_listed_groups(ModuleBuilder *builder, Position position, IntList ids, IntList sizes);
const Groups *split_ids_into_groups(ModuleBuilder *builder, Position position, IntList ids, int64_t count,
                                    int64_t size);

// A sub-axis: the middle factor of a mesh axis reshaped to [pre_size, size, rest]. Size 0 is the whole axis.
typedef struct {
    int64_t axis, pre_size, size;
} SubAxis;
typedef LIST(SubAxis) SubAxisList;

// Returns the groups that span `group_axes`, major to minor. `device_ids` lists the mesh's devices, or is
// empty.
const Groups *create_mesh_groups(ModuleBuilder *builder, Position position, IntList mesh, IntList device_ids,
                                 SubAxisList group_axes);

// Infers the module's replica and partition counts, and converts each collective's ids to device ids.
void resolve_groups(ModuleBuilder *builder);
