// A strided view of a kernel's buffer, produced by slices and reshapes.
#pragma once

#include "formats/mosaic/mlir.h"

constexpr int MAX_VIEW_RANK = 8;

// Offsets and strides count elements.
typedef struct {
    int buffer;
    ElementType element;
    int rank;
    bool is_out_of_bounds; // extends beyond the buffer
    int64_t offset, dims[MAX_VIEW_RANK], strides[MAX_VIEW_RANK];
} View;

// `rank` is at most MAX_VIEW_RANK, and `dims` are nonnegative.
View make_full_view(int buffer, ElementType element, int rank, const int64_t *dims);

void slice_view(View *view, int dimension, int64_t start, int64_t size);

// Returns `view` cast to `type`, whose dynamic sizes are inferred from the view's size.
View reshape_view(const View *view, const MlirType *type);

double count_view_bytes(const View *view);

// Returns the number of contiguous memory runs in `view`, with the last two dimensions tiled.
double count_view_runs(const View *view);

// Returns the bytes of an array padded to whole tiles.
double count_tiled_bytes(ElementType type, int rank, const int64_t *dims);
