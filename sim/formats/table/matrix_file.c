// Reads a matrix from CSV, skipping the header and index column that pandas adds. npy.c reads .npy files.
#include "formats/table/matrix_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/table/csv_reader.h"

static bool has_numbers(StringList row) {
    for (int i = 0; i < row.count; i++)
        if (is_numeric_field(row.items[i]))
            return true;
    return false;
}

// Returns true if the fields from `first_index` are 0, 1, 2..., as in the header ",0,1,2" that pandas writes.
static bool is_index_sequence(StringList row, int first_index) {
    for (int i = first_index; i < row.count; i++)
        if (!is_numeric_field(row.items[i]) || strtod(row.items[i], nullptr) != i - first_index)
            return false;
    return true;
}

static bool is_heading(StringList row) {
    bool has_column_indices = !*row.items[0] && is_index_sequence(row, 1);
    return !has_numbers(row) || has_column_indices;
}

static DenseMatrix read_csv_matrix(Context *ctx, Source source) {
    CsvReader csv = open_csv_reader(ctx, source);
    LIST(double) values = {0};
    int column_count = 0;
    int label_count = 0; // index columns at the start of each row
    while (read_csv_row(&csv)) {
        StringList row = csv.fields;
        if (!strcmp(row.items[0], "#") || starts_with(row.items[0], "# ")) // not a spreadsheet's #N/A
            continue;
        if (!column_count && is_heading(row)) {
            bool has_empty_corner = !*row.items[0];
            label_count = has_empty_corner ? 1 : 0;
            add_warning(ctx, "%s:%d: taken as a heading, and skipped", source.name, csv.position.line);
            continue;
        }
        if (!column_count && row.count >= 3 && !label_count && is_index_sequence(row, 0))
            add_warning(ctx,
                        "%s:%d: 0, 1, 2... is taken as numbers; if pandas wrote it, save with header=False",
                        source.name, csv.position.line);
        if (column_count && row.count - label_count != column_count)
            fail_at(ctx, csv.position, "this row has %d numbers, and the first has %d",
                    row.count - label_count, column_count);
        column_count = row.count - label_count;
        if (values.count + (int64_t)column_count > MAX_MATRIX_FILE_ELEMENTS)
            fail_at(ctx, csv.position, "more than %" PRId64 " numbers", MAX_MATRIX_FILE_ELEMENTS);
        for (int i = label_count; i < row.count; i++) {
            double value;
            const char *error = parse_csv_number(&csv, row.items[i], &value);
            if (error)
                fail_at(ctx, csv.position, "field %d: %s %s", i + 1, quote_field(ctx, row.items[i]), error);
            PUSH(ctx, &values, value);
        }
    }
    if (!column_count)
        fail(ctx, "%s: no numbers; a matrix is rows of numbers with commas between, or a .npy file",
             source.name);
    return (DenseMatrix){
        .row_count = values.count / column_count, .column_count = column_count, .values = values.items};
}

DenseMatrix read_matrix_file(Context *ctx, Source source) {
    return is_npy(source) ? read_npy(ctx, source, false) : read_csv_matrix(ctx, source);
}

DenseMatrix read_array_file(Context *ctx, Source source) {
    return is_npy(source) ? read_npy(ctx, source, true) : read_csv_matrix(ctx, source);
}
