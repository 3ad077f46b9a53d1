// Tables whose columns are metrics selected from a report's rows.
#pragma once

#include "base/json.h"
#include "report/text/table.h"

typedef struct {
    const char *title, *key;
    const char *(*format)(Context *, double);
} MetricColumn;

// A table of the columns for which some row has a number, between leading and trailing text columns.
typedef struct {
    Table table;
    LIST(MetricColumn) columns;
} MetricTable;

MetricTable create_metric_table(Context *ctx, const json_t *rows, const MetricColumn *columns, int count,
                                int leading_count, int trailing_count);
void add_metric_cells(MetricTable *metric_table, const json_t *row); // adds the titles if `row` is nullptr

const char *get_printable_string(Context *ctx, const json_t *report, const char *key);
const char *format_chips(Context *ctx, double chips); // "64", "0.5"
