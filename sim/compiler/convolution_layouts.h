// The layouts of the inputs and outputs of convolutions, and of the arrays connected to them.
#pragma once

#include "base/map.h"
#include "hlo/ir.h"
#include "machine/chip.h"

typedef uint32_t DimensionSet; // one bit for each dimension

// Returns a map from an array's dimensions to its minor-to-major order. `must_be_major` maps dimensions to
// the DimensionSet that other ops exclude from the tile.
Map choose_convolution_layouts(Context *ctx, const Chip *chip, ComputationList computations,
                               const Map *must_be_major);

// Writes a minor-to-major order that starts with `minor` and `second`, and is otherwise row-major.
void make_minor_to_major(int8_t *order, int rank, int minor, int second);

// The dimension of `to` that a reshape makes of `dimension` of `from`, or -1 if it is split or merged.
int map_reshaped_dimension(const Shape *from, const Shape *to, int dimension);
