// Partition ids are row-major in the mesh. All-gather and reduce-scatter are each other's gradient, and the
// gradient of replication is an all-reduce.
#include "workload/graph/mesh.h"

#include <inttypes.h>

#include "base/arithmetic.h"

// Returns the partition id stride of the innermost of `axes`.
static int64_t get_axis_stride(const Mesh *mesh, AxisSet axes) {
    int64_t stride = 1;
    for (int axis = MESH_AXIS_COUNT - 1; axis >= 0 && !(axes & AXIS(axis)); axis--)
        stride *= mesh->size[axis];
    return stride;
}

Value *emit_axis_index(Graph *graph, const Mesh *mesh, AxisSet axes) {
    if (count_mesh_devices(mesh, axes) == 1)
        return emit_constant(graph, TYPE_S32, 0);
    Value *id =
        emit_convert(emit_value(graph, "partition-id", TYPE_U32, SCALAR, (ValueList){0}, nullptr), TYPE_S32);
    Value *outer = emit_binary("divide", id, emit_scalar_like(id, (double)get_axis_stride(mesh, axes)));
    return emit_binary("remainder", outer, emit_scalar_like(id, (double)count_mesh_devices(mesh, axes)));
}

// In the iota form, whose length does not grow with the devices: [groups,size]<=[mesh]T(others,axes).
static const char *format_replica_groups(Graph *graph, const Mesh *mesh, AxisSet axes) {
    Buffer out = buffer_new(graph->ctx);
    buffer_printf(&out, ", channel_id=%d, replica_groups=[%" PRId64 ",%" PRId64 "]<=", graph->last_id,
                  count_mesh_devices(mesh, ~axes), count_mesh_devices(mesh, axes));
    bool is_group_axis[MESH_AXIS_COUNT]; // for each axis of size above 1
    int count = 0;
    for (int axis = 0; axis < MESH_AXIS_COUNT; axis++)
        if (mesh->size[axis] > 1) {
            buffer_printf(&out, "%c%" PRId64, count ? ',' : '[', mesh->size[axis]);
            is_group_axis[count++] = axes & AXIS(axis);
        }
    if (count == 1) { // XLA's parser takes no transposition of one axis
        buffer_puts(&out, "]");
        return out.data;
    }
    const char *separator = "]T(";
    for (int in_group = 0; in_group < 2; in_group++)
        for (int i = 0; i < count; i++)
            if (is_group_axis[i] == in_group) {
                buffer_printf(&out, "%s%d", separator, i);
                separator = ",";
            }
    buffer_puts(&out, ")");
    return out.data;
}

typedef struct {
    const Mesh *mesh;
    AxisSet axes;
    char dim;
} MeshCollective;

static Value *attach_collective_pullback(Value *y, Pullback *pullback, Value *x, MeshCollective collective) {
    return attach_pullback(y, pullback, VALUES(x),
                           copy_array(x->graph->ctx, &collective, 1, sizeof collective));
}

static Value *emit_collective_on_dim(const char *opcode, MeshCollective collective, Value *x, int64_t size,
                                     const char *extra_attributes) {
    Graph *graph = x->graph;
    return emit_value(graph, opcode, x->type, resize_dim(x->dims, collective.dim, size), VALUES(x),
                      format_string(graph->ctx, "%s, dimensions={%d}%s",
                                    format_replica_groups(graph, collective.mesh, collective.axes),
                                    find_dim(x->dims, collective.dim), extra_attributes));
}

static const char *format_reducer_attributes(const Value *x, const char *opcode) {
    return format_string(x->graph->ctx, ", use_global_device_ids=true%s",
                         declare_reducer(x->graph, opcode, x->type));
}

static Value *differentiate_all_gather(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    const MeshCollective *collective = y->saved;
    return emit_reduce_scatter(collective->mesh, collective->axes, gradient, collective->dim);
}

Value *emit_all_gather(const Mesh *mesh, AxisSet axes, Value *x, char dim) {
    MeshCollective collective = {mesh, axes, dim};
    int64_t device_count = count_mesh_devices(mesh, axes);
    if (device_count == 1)
        return x;
    Value *y = emit_collective_on_dim("all-gather", collective, x, get_dim_size(x, dim) * device_count,
                                      ", use_global_device_ids=true");
    return attach_collective_pullback(y, differentiate_all_gather, x, collective);
}

static Value *differentiate_reduce_scatter(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    const MeshCollective *collective = y->saved;
    return emit_all_gather(collective->mesh, collective->axes, gradient, collective->dim);
}

Value *emit_reduce_scatter(const Mesh *mesh, AxisSet axes, Value *x, char dim) {
    MeshCollective collective = {mesh, axes, dim};
    int64_t device_count = count_mesh_devices(mesh, axes),
            shard_size = ceil_div(get_dim_size(x, dim), device_count);
    if (device_count == 1)
        return x;
    x = emit_pad(x, dim, 0, shard_size * device_count - get_dim_size(x, dim));
    Value *y = emit_collective_on_dim("reduce-scatter", collective, x, shard_size,
                                      format_reducer_attributes(x, "add"));
    return attach_collective_pullback(y, differentiate_reduce_scatter, x, collective);
}

static Value *differentiate_all_to_all(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    const MeshCollective *collective = y->saved;
    return emit_all_to_all(collective->mesh, collective->axes, gradient, collective->dim);
}

Value *emit_all_to_all(const Mesh *mesh, AxisSet axes, Value *x, char dim) {
    MeshCollective collective = {mesh, axes, dim};
    if (count_mesh_devices(mesh, axes) == 1)
        return x;
    return attach_collective_pullback(
        emit_collective_on_dim("all-to-all", collective, x, get_dim_size(x, dim), ""),
        differentiate_all_to_all, x, collective);
}

static Value *emit_all_reduce(const Mesh *mesh, AxisSet axes, Value *x, const char *opcode) {
    Graph *graph = x->graph;
    return emit_value(graph, "all-reduce", x->type, x->dims, VALUES(x),
                      format_string(graph->ctx, "%s%s", format_replica_groups(graph, mesh, axes),
                                    format_reducer_attributes(x, opcode)));
}

Value *emit_psum(const Mesh *mesh, AxisSet axes, Value *x) {
    if (count_mesh_devices(mesh, axes) == 1)
        return x;
    return attach_pullback(emit_all_reduce(mesh, axes, x, "add"), pass_gradient, VALUES(x), nullptr);
}

Value *emit_pmax(const Mesh *mesh, AxisSet axes, Value *x) {
    return count_mesh_devices(mesh, axes) == 1 ? x : emit_all_reduce(mesh, axes, x, "maximum");
}

static Value *differentiate_replicated(Value *y, int input_index, Value *gradient) {
    (void)input_index;
    const MeshCollective *collective = y->saved;
    return emit_psum(collective->mesh, collective->axes, gradient);
}

Value *mark_replicated(const Mesh *mesh, AxisSet axes, Value *x) {
    return attach_collective_pullback(stop_gradient(x), differentiate_replicated, x,
                                      (MeshCollective){mesh, axes, 0});
}

const char *format_source_target_pairs(Context *ctx, const Mesh *mesh, MeshAxis axis, int distance,
                                       bool wraps) {
    int64_t stride = get_axis_stride(mesh, AXIS(axis)), size = mesh->size[axis];
    Buffer pairs = buffer_new(ctx);
    for (int64_t id = 0, device_count = count_mesh_devices(mesh, ALL_AXES); id < device_count; id++) {
        int64_t coordinate = id / stride % size;
        int64_t target = (coordinate + size + distance) % size;
        bool has_wrapped = target != coordinate + distance;
        if (wraps || !has_wrapped)
            buffer_printf(&pairs, "%c{%" PRId64 ",%" PRId64 "}", pairs.size ? ',' : '{', id,
                          id + (target - coordinate) * stride);
    }
    buffer_puts(&pairs, "}");
    return pairs.data;
}

Value *emit_axis_shift(const Mesh *mesh, MeshAxis axis, Value *x, int distance) {
    Graph *graph = x->graph;
    const char *attributes =
        format_string(graph->ctx, ", channel_id=%d, source_target_pairs=%s", graph->last_id,
                      format_source_target_pairs(graph->ctx, mesh, axis, distance, true));
    return emit_value(graph, "collective-permute", x->type, x->dims, VALUES(x), attributes);
}
