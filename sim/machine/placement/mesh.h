// Logical meshes: JAX's mapping onto chips, and inference from a program's replica groups.
#pragma once

#include "base/groups.h"
#include "machine/slice.h"

constexpr int MAX_MESH_AXES = 32;

// The families of fixed orders that JAX tries before its general method.
typedef enum {
    ORDER_NONE,
    ORDER_TRAY,
    ORDER_LITE,
    ORDER_CUBE,
    ORDER_CHIPLET,
    ORDER_QUAD,
    MESH_ORDER_COUNT
} MeshOrder;

MeshOrder find_mesh_order(const char *name); // MESH_ORDER_COUNT for an unknown name

typedef struct {
    const int32_t *device; // ids within the slice, in the mesh's row-major order
    bool splits_axes;      // JAX needs allow_split_physical_axes for it
} DeviceMesh;

// As JAX's create_device_mesh, on as many of the slice's first devices as the mesh has.
DeviceMesh create_device_mesh(Context *ctx, const Chip *chip, const Slice *slice, IntList mesh,
                              bool contiguous_submeshes);

// Returns the coarsest mesh, outermost axis first, such that each of `groups` spans a set of its axes.
IntList recover_mesh(Context *ctx, int device_count, const Groups *const *groups, int group_count);
