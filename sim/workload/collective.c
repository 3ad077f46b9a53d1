// Replica groups are formed by transposing the selected mesh axes last, which makes each group contiguous.
#include "workload/collective.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "hlo/shape.h"

static IntList select_axes(Context *ctx, IntList requested, IntList mesh) {
    IntList axes = {};
    for (int i = 0; i < (requested.count ? requested.count : mesh.count); i++) {
        int64_t axis = requested.count ? requested.items[i] : i;
        if (axis < 0 || axis >= mesh.count || int_list_contains(axes, axis))
            fail_usage(ctx, "--axes %s: expected distinct indices from 0 to %d, for the axes of the mesh",
                       join_integers(ctx, requested, ","), mesh.count - 1);
        PUSH(ctx, &axes, axis);
    }
    return axes;
}

// Returns the device id at the row-major `index` of `mesh` transposed by `order`.
static int64_t get_transposed_device_id(IntList mesh, IntList order, int64_t index) {
    int64_t device = 0;
    for (int i = order.count - 1; i >= 0; i--) {
        int64_t axis = order.items[i];
        int64_t offset = index % mesh.items[axis];
        index /= mesh.items[axis];
        for (int64_t inner = axis + 1; inner < mesh.count; inner++)
            offset *= mesh.items[inner];
        device += offset;
    }
    return device;
}

static const char *format_shifted_pairs(Context *ctx, const CollectiveSpec *spec, IntList mesh, IntList order,
                                        int64_t shift) {
    Buffer out = buffer_new(ctx);
    int size = spec->group_size;
    int64_t positive_shift = (shift % size + size) % size; // the shift may be negative
    buffer_puts(&out, "source_target_pairs={");
    for (int index = 0; index < spec->device_count; index++) {
        int rank = index % size;
        int64_t target = index - rank + (rank + positive_shift) % size;
        buffer_printf(&out, "%s{%" PRId64 ",%" PRId64 "}", index ? "," : "",
                      get_transposed_device_id(mesh, order, index),
                      get_transposed_device_id(mesh, order, target));
    }
    buffer_puts(&out, "}");
    return out.data;
}

CollectiveSpec resolve_collective(Context *ctx, const Machine *machine, const PlacementConfig *placement,
                                  const CollectiveConfig *config) {
    CollectiveSpec spec = {.kind = config->kind, .group_size = 1};
    spec.device_count = count_placed_devices(ctx, machine, placement);
    IntList mesh = {0}, order = {0};
    if (config->axes.count && !placement->mesh.count)
        fail_usage(ctx, "--axes indexes the axes of a mesh, so it needs one, such as --mesh 16,4");
    if (placement->mesh.count)
        mesh = place_program(ctx, machine, placement, spec.device_count, nullptr, 0)->mesh;
    else
        PUSH(ctx, &mesh, spec.device_count);
    IntList axes = select_axes(ctx, config->axes, mesh);
    for (int axis = 0; axis < mesh.count; axis++)
        if (!int_list_contains(axes, axis))
            PUSH(ctx, &order, axis);
    for (int i = 0; i < axes.count; i++) {
        PUSH(ctx, &order, axes.items[i]);
        spec.group_size *= (int)mesh.items[axes.items[i]];
    }
    if (spec.group_size < 2)
        fail(ctx, "a group of one device has nothing to exchange; name a larger slice or axis");
    if (spec.kind == COLLECTIVE_PERMUTE)
        spec.groups = format_shifted_pairs(ctx, &spec, mesh, order, VALUE_OR(config->shift, 1));
    else
        spec.groups =
            format_string(ctx, "replica_groups=[%d,%d]<=[%s]T(%s)", spec.device_count / spec.group_size,
                          spec.group_size, join_integers(ctx, mesh, ","), join_integers(ctx, order, ","));
    return spec;
}

const char *generate_collective_hlo(Context *ctx, const CollectiveSpec *spec, double bytes) {
    static const char *const attributes[COLLECTIVE_KIND_COUNT] = {
        [COLLECTIVE_ALL_REDUCE] = ", use_global_device_ids=true, to_apply=sum",
        [COLLECTIVE_ALL_GATHER] = ", use_global_device_ids=true, dimensions={0}",
        [COLLECTIVE_REDUCE_SCATTER] = ", use_global_device_ids=true, dimensions={0}, to_apply=sum",
        [COLLECTIVE_ALL_TO_ALL] = ", dimensions={0}",
        [COLLECTIVE_PERMUTE] = "",
        [COLLECTIVE_BROADCAST] = "",
    };
    CollectiveKind kind = spec->kind;
    bool splits = kind == COLLECTIVE_REDUCE_SCATTER || kind == COLLECTIVE_ALL_TO_ALL;
    constexpr int BF16_BYTES = 2;
    int64_t operand = round_up((int64_t)ceil(bytes / BF16_BYTES), splits ? spec->group_size : 1);
    int64_t result = operand;
    if (kind == COLLECTIVE_ALL_GATHER)
        result = saturating_multiply(operand, spec->group_size);
    if (kind == COLLECTIVE_REDUCE_SCATTER)
        result = operand / spec->group_size;
    if (result > MAX_ARRAY_BYTES / BF16_BYTES)
        fail_usage(ctx, "--bytes is each device's operand, so the result would be %s",
                   format_bytes(ctx, BF16_BYTES * (double)result));
    const char *sum =
        "sum {\n  a = bf16[] parameter(0)\n  b = bf16[] parameter(1)\n  ROOT c = bf16[] add(a, b)\n}\n";
    const char *name = get_collective_name(kind);
    return format_string(ctx,
                         "HloModule %s, num_partitions=%d\n%sENTRY main {\n"
                         "  operand = bf16[%" PRId64 "] parameter(0)\n"
                         "  ROOT %s = bf16[%" PRId64 "] %s(operand), channel_id=1, %s%s\n}\n",
                         name, spec->device_count, strstr(attributes[kind], "sum") ? sum : "", operand, name,
                         result, name, spec->groups, attributes[kind]);
}
