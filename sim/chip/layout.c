// Counts the registers and contiguous memory runs of an array whose two minor dimensions are padded to whole
// tiles.
#include "chip/layout.h"

#include <math.h>

static double get_extent(const Shape *shape, int dimension) {
    return dimension < 0 ? 1 : (double)shape->dims[dimension];
}

static double compute_padding_factor(double size, double multiple) {
    return size > 0 ? ceil(size / multiple) * multiple / size : 1;
}

static double compute_register_padding(const Shape *shape, MinorDimensions minor) {
    return compute_padding_factor(get_extent(shape, minor.lane), LANES) *
           compute_padding_factor(get_extent(shape, minor.sublane), SUBLANES);
}

MinorDimensions get_minor_dimensions(const Shape *shape) {
    return (MinorDimensions){shape->rank > 0 ? get_minor_dimension(shape, 0) : -1,
                             shape->rank > 1 ? get_minor_dimension(shape, 1) : -1};
}

double count_array_registers(const Shape *shape) {
    double count = 0;
    for (int i = 0; i < shape->element_count; i++)
        count += count_array_registers(shape->elements[i]);
    if (shape->type == TYPE_TUPLE)
        return count;
    MinorDimensions minor = get_minor_dimensions(shape);
    double elements = (double)count_shape_elements(shape);
    // A single row is wrapped across the sublanes.
    if (elements == get_extent(shape, minor.lane))
        return ceil(elements / REGISTER_VALUES);
    return elements * compute_register_padding(shape, minor) / REGISTER_VALUES;
}

// Sub-word elements of consecutive rows share a 32-bit word, if the array has enough rows.
double count_packed_registers(const Shape *array) {
    double rows = get_extent(array, get_minor_dimensions(array).sublane);
    double packing = fmin(32.0 / fmax(get_element_bits(array), 4), fmax(1, ceil(rows / SUBLANES)));
    return count_array_registers(array) / packing;
}

SliceRegion compute_slice_region(const Shape *array, const Shape *slice) {
    double elements = (double)count_shape_elements(slice);
    if (array->rank != slice->rank || elements == 0 || count_shape_elements(array) == 0)
        return (SliceRegion){.fraction = elements > 0};
    MinorDimensions minor = get_minor_dimensions(array);
    double lanes = get_extent(slice, minor.lane), array_lanes = get_extent(array, minor.lane);
    double rows = get_extent(slice, minor.sublane), array_rows = get_extent(array, minor.sublane);
    double plane_count = elements / lanes / rows, tile_height = (double)get_shape_tile(array).rows;
    double tile_column_count = ceil(lanes / LANES), tile_row_count = ceil(rows / tile_height);

    SliceRegion region = {.fraction = elements / (double)count_shape_elements(array) *
                                      compute_padding_factor(lanes, LANES) /
                                      compute_padding_factor(array_lanes, LANES)};
    if (rows < array_rows && fmod(rows, tile_height) > 0)
        region.partial_tile_count += plane_count * tile_column_count;
    if (lanes < array_lanes && fmod(lanes, LANES) > 0)
        region.partial_tile_count += plane_count * tile_row_count;
    // Tiles are in row-major order, so a run ends wherever the slice skips a part of the array.
    region.run_count = region.partial_tile_count;
    if (lanes < array_lanes)
        region.run_count += plane_count * tile_row_count;
    else if (rows < array_rows)
        region.run_count += plane_count;
    else
        region.run_count += 1;
    return region;
}

const Shape *find_largest_array(const Shape *shape) {
    const Shape *largest = shape;
    for (int i = 0; i < shape->element_count; i++) {
        const Shape *candidate = find_largest_array(shape->elements[i]);
        if (i == 0 || count_shape_elements(candidate) > count_shape_elements(largest))
            largest = candidate;
    }
    return largest;
}
