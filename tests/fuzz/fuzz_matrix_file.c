// Matrices as CSV and as .npy; the seeds have both.
#include <stdlib.h>

#include "formats/table/matrix_file.h"
#include "fuzz/try_reader.h"

static void check_input(Context *ctx, Source source) {
    DenseMatrix matrix = read_matrix_file(ctx, source);
    if (matrix.row_count < 1 || matrix.column_count < 1)
        abort();
    (void)copy_array(ctx, matrix.values, (size_t)(matrix.row_count * matrix.column_count),
                     sizeof(double)); // reads every element
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
