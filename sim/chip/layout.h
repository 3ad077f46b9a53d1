// Array layout in memory and in vector registers.
#pragma once

#include "hlo/shape.h"

// The dimensions mapped to a register's lanes and sublanes; -1 if the rank is too low.
typedef struct {
    int lane, sublane;
} MinorDimensions;

MinorDimensions get_minor_dimensions(const Shape *shape);

// Returns the vector registers that hold the array, or all arrays of a tuple, at one element per 32-bit word.
double count_array_registers(const Shape *shape);

// Returns the vector registers that hold `array` with sub-word elements packed, as in data movement.
double count_packed_registers(const Shape *array);

// The memory footprint of a slice at an unknown offset in an array.
typedef struct {
    double fraction;           // of the array's bytes that are transferred
    double run_count;          // contiguous runs
    double partial_tile_count; // tiles that the slice covers only partly
} SliceRegion;

SliceRegion compute_slice_region(const Shape *array, const Shape *slice);

// The largest array of a tuple, or the shape itself.
const Shape *find_largest_array(const Shape *shape);
