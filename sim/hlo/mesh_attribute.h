// A module's logical mesh, declared by the frontend attribute tpusim_mesh="64,4".
#pragma once

#include "base/buffer.h"
#include "hlo/ir.h"

// Sets module->mesh if `header`, the module's attributes, declares a mesh. A module without device counts
// takes its partition count from the mesh.
void read_mesh_attribute(Context *ctx, Module *module, const Attributes *header, Position position);

// Prints the attribute for the HloModule line, unless `mesh` is empty.
void print_mesh_attribute(Buffer *out, IntList mesh);
