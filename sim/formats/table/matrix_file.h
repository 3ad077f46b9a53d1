// A matrix of numbers, as CSV or as NumPy's .npy.
#pragma once

#include "base/buffer.h"
#include "base/file.h"

constexpr int64_t MAX_MATRIX_FILE_ELEMENTS = (int64_t)1 << 26;

typedef struct {
    int64_t row_count, column_count; // at least 1
    double *values;                  // row-major
} DenseMatrix;

// Detects the format from the content.
DenseMatrix read_matrix_file(Context *ctx, Source source);

// Like read_matrix_file(), for an array of any rank. Dimensions after the first are flattened into the
// columns.
DenseMatrix read_array_file(Context *ctx, Source source);

// Writes the header of a .npy file. `type` is a NumPy dtype string, such as "<f4".
void write_npy_header(Buffer *out, const char *type, int64_t row_count, int64_t column_count);

// The reader of NumPy's .npy files.
bool is_npy(Source source);

// Unless `allows_any_rank`, the array must have two dimensions.
DenseMatrix read_npy(Context *ctx, Source source, bool allows_any_rank);
