// Decodes the messages with protobuf-c, and checks that their counts and coordinates are consistent.
#include "machine/topology_proto.h"

#include "base/arithmetic.h"
#include "base/groups.h"
#include "topology.pb-c.h"

constexpr int MAX_PROTO_BYTES = 32 << 20;

static void release_message(void *message) {
    protobuf_c_message_free_unpacked(message, nullptr);
}

static const void *unpack_message(Context *ctx, Source source, const ProtobufCMessageDescriptor *type) {
    if (source.size > MAX_PROTO_BYTES)
        fail(ctx, "%s: larger than the limit of 32 MiB for a %s", source.name, type->short_name);
    ProtobufCMessage *message =
        protobuf_c_message_unpack(type, nullptr, source.size, (const uint8_t *)source.data);
    if (!message)
        fail(ctx, "%s: not a binary %s, as SerializeToString() writes it", source.name, type->short_name);
    defer(ctx, release_message, message);
    return message;
}

static void check_coordinates(Context *ctx, const char *file, const Tpu__TopologyProto *proto,
                              int64_t device_count) {
    size_t rank = proto->n_mesh_shape;
    int64_t listed_count = (int64_t)proto->num_tasks * proto->num_tpu_devices_per_task;
    if (proto->num_tasks < 0 || listed_count < 0 || listed_count > device_count ||
        proto->num_tasks > device_count)
        fail(ctx, "%s: %d tasks of %d devices do not fit its mesh_shape", file, proto->num_tasks,
             proto->num_tpu_devices_per_task);
    if (proto->n_device_coordinates && proto->n_device_coordinates != (size_t)listed_count * rank)
        fail(ctx, "%s: has %zu device_coordinates, but its tasks need %zu", file, proto->n_device_coordinates,
             (size_t)listed_count * rank);
    bool *is_used = NEW_ARRAY(ctx, bool, device_count);
    for (size_t device = 0; device < proto->n_device_coordinates / rank; device++) {
        int64_t linear_index = 0;
        for (size_t axis = 0; axis < rank; axis++) {
            int32_t coordinate = proto->device_coordinates[device * rank + axis];
            if (coordinate < 0 || coordinate >= proto->mesh_shape[axis])
                fail(ctx, "%s: device %zu lies outside the mesh_shape", file, device);
            linear_index = linear_index * proto->mesh_shape[axis] + coordinate;
        }
        if (is_used[linear_index])
            fail(ctx, "%s: device %zu has the coordinates of an earlier one", file, device);
        is_used[linear_index] = true;
    }
}

TopologyProto read_topology_proto(Context *ctx, Source source) {
    const Tpu__TopologyProto *proto = unpack_message(ctx, source, &tpu__topology_proto__descriptor);
    size_t rank = proto->n_mesh_shape;
    if (rank != MAX_AXES && rank != MAX_AXES + 1)
        fail(ctx,
             "%s: a TopologyProto's mesh_shape is [x, y, z, cores] or [x, y, cores], but this has %zu sizes",
             source.name, rank);
    int64_t device_count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (proto->mesh_shape[axis] < 1)
            fail(ctx, "%s: mesh_shape has a size of %d", source.name, proto->mesh_shape[axis]);
        device_count = saturating_multiply(device_count, proto->mesh_shape[axis]);
    }
    if (device_count > MAX_DEVICES)
        fail(ctx, "%s: more devices than the limit of %d", source.name, MAX_DEVICES);
    check_coordinates(ctx, source.name, proto, device_count);
    const int32_t *shape = proto->mesh_shape;
    int depth = rank > MAX_AXES ? shape[2] : 1;
    return (TopologyProto){.size = {shape[0], shape[1], depth},
                           .devices_per_chip = shape[rank - 1],
                           .task_count = proto->num_tasks};
}

IntList read_device_assignment(Context *ctx, Source source) {
    const Tpu__DeviceAssignmentProto *proto =
        unpack_message(ctx, source, &tpu__device_assignment_proto__descriptor);
    int replica_count = proto->replica_count, partition_count = proto->computation_count;
    if (replica_count < 1 || partition_count < 1 || (int64_t)replica_count * partition_count > MAX_DEVICES)
        fail(ctx, "%s: a DeviceAssignmentProto of %d replicas and %d computations; expected 1 to %d devices",
             source.name, replica_count, partition_count, MAX_DEVICES);
    if (proto->n_computation_devices != (size_t)partition_count)
        fail(ctx, "%s: computation_count is %d, but %zu are listed", source.name, partition_count,
             proto->n_computation_devices);
    for (int partition = 0; partition < partition_count; partition++)
        if (proto->computation_devices[partition]->n_replica_device_ids != (size_t)replica_count)
            fail(ctx, "%s: replica_count is %d, but computation %d lists %zu", source.name, replica_count,
                 partition, proto->computation_devices[partition]->n_replica_device_ids);
    IntList ids = {0};
    for (int replica = 0; replica < replica_count; replica++)
        for (int partition = 0; partition < partition_count; partition++)
            PUSH(ctx, &ids, proto->computation_devices[partition]->replica_device_ids[replica]);
    return ids;
}
