// Expands replica groups that are given as a list, an iota or mesh axes.
#include "hlo/replica_groups.h"

#include "base/arithmetic.h"

// A short iota can expand to a million ids, so the total per module is limited too.
constexpr int MAX_GROUP_IDS = 1 << 25;
constexpr int MAX_AXES = 32;

void reserve_group_ids(ModuleBuilder *builder, Position position, int64_t count) {
    builder->group_id_count = saturating_add(builder->group_id_count, count);
    if (builder->group_id_count > MAX_GROUP_IDS)
        fail_at(builder->ctx, position, "the distinct replica groups exceed the limit of %d ids in total",
                MAX_GROUP_IDS);
}

static int count_devices(ModuleBuilder *builder, Position position, IntList dims) {
    int64_t count = 1;
    for (int i = 0; i < dims.count; i++)
        count = dims.items[i] < 1 ? 0 : saturating_multiply(count, dims.items[i]);
    if (count < 1 || count > MAX_DEVICES || dims.count > MAX_AXES)
        fail_at(builder->ctx, position, "replica groups must span from 1 to %d devices, on at most %d axes",
                MAX_DEVICES, MAX_AXES);
    return (int)count;
}

typedef struct {
    int64_t size, stride;
} IotaAxis;

// Returns the sum of index * stride over `axes` for every index tuple, with the first axis most major.
static IntList enumerate_ids(ModuleBuilder *builder, Position position, const IotaAxis *axes, int axis_count,
                             int total) {
    reserve_group_ids(builder, position, total);
    int64_t *ids = NEW_ARRAY(builder->ctx, int64_t, total), filled_count = 1;
    for (int axis_index = axis_count - 1; axis_index >= 0; axis_index--) {
        for (int64_t i = filled_count; i < filled_count * axes[axis_index].size; i++)
            ids[i] = ids[i - filled_count] + axes[axis_index].stride;
        filled_count *= axes[axis_index].size;
    }
    return (IntList){ids, total, total};
}

static int64_t compute_axis_stride(IntList dims, int64_t axis) {
    int64_t stride = 1;
    for (int64_t i = axis + 1; i < dims.count; i++)
        stride *= dims.items[i];
    return stride;
}

IntList expand_iota_ids(ModuleBuilder *builder, Position position, IntList dims, IntList permutation) {
    int total = count_devices(builder, position, dims);
    IotaAxis axes[MAX_AXES];
    for (int i = 0; permutation.count && i < dims.count; i++)
        if (permutation.count != dims.count || !int_list_contains(permutation, i))
            fail_at(builder->ctx, position,
                    "the T(...) of replica groups must name each of their %d axes once", dims.count);
    for (int i = 0; i < dims.count; i++) {
        int64_t axis = permutation.count ? permutation.items[i] : i;
        axes[i] = (IotaAxis){dims.items[axis], compute_axis_stride(dims, axis)};
    }
    return enumerate_ids(builder, position, axes, dims.count, total);
}

static const int32_t *convert_ids_to_int32(ModuleBuilder *builder, Position position, IntList ids) {
    int32_t *converted = NEW_ARRAY(builder->ctx, int32_t, ids.count);
    for (int i = 0; i < ids.count; i++) {
        if (ids.items[i] < 0 || ids.items[i] >= MAX_DEVICES)
            fail_at(builder->ctx, position, "device id %lld is not from 0 to %d", (long long)ids.items[i],
                    MAX_DEVICES - 1);
        converted[i] = (int32_t)ids.items[i];
    }
    return converted;
}

const Groups *create_listed_groups(ModuleBuilder *builder, Position position, IntList ids, IntList sizes) {
    if (!ids.count)
        return nullptr;
    int32_t *starts = NEW_ARRAY(builder->ctx, int32_t, sizes.count + 1);
    for (int group = 0; group < sizes.count; group++) {
        if (!sizes.items[group])
            fail_at(builder->ctx, position, "a replica group is empty");
        starts[group + 1] = starts[group] + (int32_t)sizes.items[group];
    }
    Groups groups = {sizes.count, starts, convert_ids_to_int32(builder, position, ids)};
    return copy_array(builder->ctx, &groups, 1, sizeof groups);
}

const Groups *split_ids_into_groups(ModuleBuilder *builder, Position position, IntList ids, int64_t count,
                                    int64_t size) {
    if (count < 1 || size < 1 || saturating_multiply(count, size) != ids.count)
        fail_at(builder->ctx, position, "%d devices do not make %lld groups of %lld", ids.count,
                (long long)count, (long long)size);
    return create_uniform_groups(builder->ctx, convert_ids_to_int32(builder, position, ids), (int)count,
                                 (int)size);
}

static IotaAxis resolve_sub_axis(ModuleBuilder *builder, Position position, IntList mesh, SubAxis sub_axis) {
    if (sub_axis.axis < 0 || sub_axis.axis >= mesh.count)
        fail_at(builder->ctx, position, "replica groups run along an axis that their mesh does not have");
    int64_t length = mesh.items[sub_axis.axis], stride = compute_axis_stride(mesh, sub_axis.axis);
    if (!sub_axis.size)
        return (IotaAxis){length, stride};
    if (sub_axis.size < 1 || sub_axis.pre_size < 1 ||
        length % saturating_multiply(sub_axis.pre_size, sub_axis.size))
        fail_at(builder->ctx, position, "a sub-axis does not divide its mesh axis of %lld",
                (long long)length);
    return (IotaAxis){sub_axis.size, stride * (length / (sub_axis.pre_size * sub_axis.size))};
}

// Fills `complement` with the axes of a mesh of `total` devices that are not in `group_axes`, major to minor.
// Returns their count.
static int find_complement_axes(ModuleBuilder *builder, Position position, const IotaAxis *group_axes,
                                int count, int64_t total, IotaAxis *complement) {
    int filled_count = 0, remaining_count = 0;
    for (int i = 0; i < count; i++)
        remaining_count += group_axes[i].size > 1;
    for (int64_t span = total;; remaining_count--) {
        IotaAxis next = {1, 1};
        for (int i = 0; i < count; i++)
            if (group_axes[i].size > 1 && group_axes[i].stride < span && group_axes[i].stride >= next.stride)
                next = group_axes[i];
        int64_t covered = next.size * next.stride;
        if (span % covered || (next.size == 1 && remaining_count))
            fail_at(builder->ctx, position, "the mesh axes of replica groups overlap");
        complement[filled_count++] = (IotaAxis){span / covered, covered};
        if (!remaining_count)
            return filled_count;
        span = next.stride;
    }
}

const Groups *create_mesh_groups(ModuleBuilder *builder, Position position, IntList mesh, IntList device_ids,
                                 SubAxisList group_axes) {
    int total = count_devices(builder, position, mesh);
    if (group_axes.count > MAX_AXES || (device_ids.count && device_ids.count != total))
        fail_at(builder->ctx, position, "the device ids or axes of replica groups do not fit their mesh");
    IotaAxis resolved_axes[MAX_AXES], axes[2 * MAX_AXES + 1];
    for (int i = 0; i < group_axes.count; i++)
        resolved_axes[i] = resolve_sub_axis(builder, position, mesh, group_axes.items[i]);
    int count = find_complement_axes(builder, position, resolved_axes, group_axes.count, total, axes);
    int64_t size = 1;
    for (int i = 0; i < group_axes.count; i++) {
        axes[count++] = resolved_axes[i];
        size *= resolved_axes[i].size;
    }
    IntList ids = enumerate_ids(builder, position, axes, count, total);
    for (int i = 0; i < device_ids.count; i++)
        ids.items[i] = device_ids.items[ids.items[i]];
    return split_ids_into_groups(builder, position, ids, total / size, size);
}
