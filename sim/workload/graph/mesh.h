// Collectives along the axes of a mesh, each with its gradient.
#pragma once

#include "workload/graph/axes.h"
#include "workload/graph/ops.h"

// Returns this device's index along `axes`, which must be adjacent in the mesh.
Value *emit_axis_index(Graph *graph, const Mesh *mesh, AxisSet axes);

// These emit nothing if `axes` has one device.
Value *emit_all_gather(const Mesh *mesh, AxisSet axes, Value *x, char dim);
Value *emit_reduce_scatter(const Mesh *mesh, AxisSet axes, Value *x, char dim);
Value *emit_all_to_all(const Mesh *mesh, AxisSet axes, Value *x, char dim);
Value *emit_psum(const Mesh *mesh, AxisSet axes, Value *x);
Value *emit_pmax(const Mesh *mesh, AxisSet axes, Value *x);

// Returns `x`, marked as replicated over `axes`, so that its gradient is all-reduced over them.
Value *mark_replicated(const Mesh *mesh, AxisSet axes, Value *x);

// Sends `x` to the device `distance` further along `axis`, with wraparound. Has no gradient.
Value *emit_axis_shift(const Mesh *mesh, MeshAxis axis, Value *x, int distance);

// Returns pairs such as "{{0,4},{1,5}}": each device and the device `distance` further along `axis`, if any.
const char *format_source_target_pairs(Context *ctx, const Mesh *mesh, MeshAxis axis, int distance,
                                       bool wraps);
