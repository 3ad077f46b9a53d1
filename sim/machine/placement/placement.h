// The mapping from a program's logical devices to the machine's physical devices.
#pragma once

#include "base/groups.h"
#include "machine/machine.h"

typedef struct {
    int count;
    const int32_t *device;   // the machine's device id, for each device of the program
    IntList mesh;            // the logical mesh that was placed; empty with --devices
    const char *description; // for the report: "mesh 64,4, recovered from the replica groups"
} Placement;

// At most one of `mesh`, `devices` and `assignment_path` is set.
typedef struct {
    IntList mesh; // axis sizes, of which one may be -1
    bool has_contiguous_submeshes;
    IntList devices;             // the machine's device id for each device of the program
    const char *assignment_path; // of a DeviceAssignmentProto
} PlacementConfig;

// Returns the device count that `config` specifies, for a command that generates its program. That is all of
// the machine's devices for an empty config, a mesh with a size of -1, or a mesh of exactly one slice.
int count_placed_devices(Context *ctx, const Machine *machine, const PlacementConfig *config);

// Places `device_count` devices. If `config` is empty, the mesh is inferred from `groups`: the distinct
// replica groups of the program's collectives, in program ids, excluding permutes. On a conflict the earlier
// entry takes precedence. Fails if the machine has too few devices.
const Placement *place_program(Context *ctx, const Machine *machine, const PlacementConfig *config,
                               int device_count, const Groups *const *groups, int group_count);

// As place_program(), for a program that declares its `mesh`. A non-empty `config` overrides `mesh`.
const Placement *place_declared_mesh(Context *ctx, const Machine *machine, const PlacementConfig *config,
                                     int device_count, IntList mesh);
