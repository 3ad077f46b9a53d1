// Formats the numbers of a report's rows as cells of a table.
#include "report/text/metric_table.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/text/run.h"

MetricTable create_metric_table(Context *ctx, const json_t *rows, const MetricColumn *columns, int count,
                                int leading_count, int trailing_count) {
    MetricTable metric_table = {0};
    for (int i = 0; i < count; i++)
        for (size_t row = 0; row < json_array_size(rows); row++)
            if (json_is_number(get_json(json_array_get(rows, row), columns[i].key))) {
                PUSH(ctx, &metric_table.columns, columns[i]);
                break;
            }
    char *alignment = NEW_ARRAY(ctx, char, leading_count + metric_table.columns.count + trailing_count + 1);
    memset(alignment, 'l', (size_t)leading_count + metric_table.columns.count + trailing_count);
    memset(alignment + leading_count, 'r', (size_t)metric_table.columns.count);
    metric_table.table = create_table(ctx, alignment);
    return metric_table;
}

// Formats the value of `column` in `row`. A step time or end-to-end latency includes its range.
static const char *format_metric(Context *ctx, const MetricColumn *column, const json_t *row) {
    const json_t *value = get_json(row, column->key);
    if (!json_is_number(value))
        return "";
    const char *text = column->format(ctx, json_number_value(value));
    if (get_bool(row, "step_time_is_lower_bound") && !strcmp(column->key, "step_time_s"))
        return format_string(ctx, "at least %s", text);
    if (!strcmp(column->key, "e2el_median_s"))
        return format_string(ctx, "%s%s", text,
                             format_time_bounds(ctx, json_number_value(value),
                                                get_number_or(row, "e2el_low_s", 0),
                                                get_number_or(row, "e2el_high_s", 0)));
    return strcmp(column->key, "step_time_s")
               ? text
               : format_string(ctx, "%s%s", text, format_step_time_range(ctx, row));
}

void add_metric_cells(MetricTable *metric_table, const json_t *row) {
    for (int i = 0; i < metric_table->columns.count; i++) {
        const MetricColumn *column = &metric_table->columns.items[i];
        add_table_cell(&metric_table->table,
                       row ? format_metric(metric_table->table.ctx, column, row) : column->title);
    }
}

const char *get_printable_string(Context *ctx, const json_t *report, const char *key) {
    return make_printable(ctx, get_string(report, key));
}

const char *format_chips(Context *ctx, double chips) {
    return chips == (double)(int)chips ? format_count(ctx, chips) : format_string(ctx, "%.1f", chips);
}
