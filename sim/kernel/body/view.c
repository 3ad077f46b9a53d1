// Views of a buffer, as an offset and strides, and the bytes and runs of memory that each covers.
#include "kernel/body/view.h"

#include <math.h>

#include "base/arithmetic.h"
#include "machine/chip.h"

View make_full_view(int buffer, ElementType element, int rank, const int64_t *dims) {
    View view = {buffer, element, .rank = rank};
    int64_t stride = 1;
    for (int d = rank; d-- > 0;) {
        view.dims[d] = dims[d];
        view.strides[d] = stride;
        stride = saturating_multiply(stride, dims[d]);
    }
    return view;
}

void slice_view(View *view, int dimension, int64_t start, int64_t size) {
    int64_t extent = view->dims[dimension];
    view->is_out_of_bounds |= start < 0 || size < 0 || size > extent || start > extent - size;
    view->dims[dimension] = min_int(max_int(size, 0), extent);
    if (start > 0 && start < extent)
        view->offset = saturating_add(view->offset, saturating_multiply(start, view->strides[dimension]));
}

// Adding or dropping dimensions of size 1 keeps the others' strides.
static bool match_dimensions(const View *from, const MlirType *type, View *to) {
    int next = from->rank - 1, extra_rank = from->rank - type->rank;
    for (int d = type->rank - 1; d >= 0; d--) {
        for (; extra_rank > 0 && next >= 0 && from->dims[next] == 1 && type->dims[d] != 1; extra_rank--)
            next--;
        bool matches = next >= 0 && (type->dims[d] == MLIR_DYNAMIC || type->dims[d] == from->dims[next]);
        if (!matches && type->dims[d] != 1)
            return false;
        to->dims[d] = matches ? from->dims[next] : 1;
        to->strides[d] = matches ? from->strides[next--] : 0;
    }
    while (next >= 0 && from->dims[next] == 1)
        next--;
    return next < 0;
}

View reshape_view(const View *view, const MlirType *type) {
    View to = {view->buffer, type->element, .rank = type->rank};
    if (element_types[type->element].bits != element_types[view->element].bits ||
        !match_dimensions(view, type, &to)) {
        int64_t dims[MAX_VIEW_RANK] = {0};
        double remaining = 8 * count_view_bytes(view) / fmax(element_types[type->element].bits, 1);
        for (int d = 0; d < type->rank; d++)
            remaining /= (double)max_int(type->dims[d], 1);
        for (int d = 0; d < type->rank; d++) {
            dims[d] = type->dims[d] == MLIR_DYNAMIC ? (int64_t)fmin(remaining, INT32_MAX) : type->dims[d];
            remaining = type->dims[d] == MLIR_DYNAMIC ? 1 : remaining;
        }
        to = make_full_view(view->buffer, type->element, type->rank, dims);
    }
    to.offset = view->offset;
    to.is_out_of_bounds = view->is_out_of_bounds;
    return to;
}

double count_view_bytes(const View *view) {
    double bytes = element_types[view->element].bits / 8.0;
    for (int d = 0; d < view->rank; d++)
        bytes *= (double)view->dims[d];
    return bytes;
}

double count_view_runs(const View *view) {
    int d = view->rank - 1;
    for (double run = 1; d >= 0 && (view->dims[d] == 1 || (double)view->strides[d] == run); d--)
        run *= (double)view->dims[d];
    double run_count = 1;
    for (; d >= 0; d--)
        run_count *= (double)(d == view->rank - 2 ? ceil_div(view->dims[d], SUBLANES) : view->dims[d]);
    return run_count;
}

double count_tiled_bytes(ElementType type, int rank, const int64_t *dims) {
    constexpr int SMALL_TILE_ROWS = 4; // up to this many rows are not padded
    double bytes = element_types[type].bits / 8.0;
    for (int d = 0; d < rank; d++) {
        double size = (double)max_int(dims[d], 0), tile = d == rank - 1 ? LANES : SUBLANES;
        bool is_tiled = d == rank - 1 || (d == rank - 2 && size > SMALL_TILE_ROWS);
        bytes *= is_tiled ? ceil(size / tile) * tile : size;
    }
    return bytes;
}
