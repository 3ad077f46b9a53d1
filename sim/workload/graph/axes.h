// The logical mesh of a model's devices.
#pragma once

#include "base/arithmetic.h"

// Outermost first, in MaxText's order. Tensor parallelism has two axes: one shards the KV heads, and the
// other replicates them when the degree exceeds the KV head count.
typedef enum {
    MESH_DATA,
    MESH_PIPELINE,
    MESH_FSDP,
    MESH_CONTEXT,
    MESH_KV_HEADS,
    MESH_KV_REPLICAS,
    MESH_EXPERT,
    MESH_AXIS_COUNT
} MeshAxis;

typedef struct {
    int64_t size[MESH_AXIS_COUNT];
} Mesh;

typedef unsigned AxisSet;
#define AXIS(axis) (1U << (axis))
#define TENSOR_AXES (AXIS(MESH_KV_HEADS) | AXIS(MESH_KV_REPLICAS))
#define ALL_AXES (AXIS(MESH_AXIS_COUNT) - 1)

static inline int64_t count_mesh_devices(const Mesh *mesh, AxisSet axes) {
    int64_t size = 1;
    for (int axis = 0; axis < MESH_AXIS_COUNT; axis++)
        if (axes & AXIS(axis))
            size = saturating_multiply(size, mesh->size[axis]);
    return size;
}
