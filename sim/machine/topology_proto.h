// Readers of TensorFlow's TopologyProto and XLA's DeviceAssignmentProto.
#pragma once

#include "machine/slice.h"

typedef struct {
    int size[MAX_AXES];
    int devices_per_chip;
    int task_count; // hosts; 0 if unspecified
} TopologyProto;

TopologyProto read_topology_proto(Context *ctx, Source source);

// Returns the device ids, indexed by replica * partition count + partition.
IntList read_device_assignment(Context *ctx, Source source);
