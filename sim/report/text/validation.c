// Tables of predicted against measured times, by category and by op, and of a calibration.
#include "report/text/text.h"

#include "base/text.h"
#include "base/units.h"
#include "report/csv.h"
#include "report/text/run.h"
#include "report/text/table.h"

constexpr int MAX_LISTED_CATEGORIES = 10;
constexpr int MAX_LISTED_OPS = 10;
constexpr int NAME_WIDTH = 40;

static const char *format_relative_error(Context *ctx, double predicted, double measured) {
    if (predicted > 100 * measured)
        return "over 100x";
    return measured > 0 ? format_string(ctx, "%+.1f%%", 100 * (predicted / measured - 1)) : "";
}

// Adds the columns that the category and op tables share.
static void add_comparison(Table *table, const json_t *row, const char *name_key, const char *count_key) {
    Context *ctx = table->ctx;
    double predicted = require_number(ctx, row, "predicted_total_s"),
           measured = require_number(ctx, row, "measured_total_s");
    add_table_cell(table, truncate_middle(ctx, get_string(row, name_key), NAME_WIDTH));
    add_table_cell(table, format_count(ctx, require_number(ctx, row, count_key)));
    add_table_cell(table, format_seconds(ctx, predicted));
    add_table_cell(table, format_seconds(ctx, measured));
    add_table_cell(table, format_relative_error(ctx, predicted, measured));
}

void render_validation(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    double predicted = require_number(ctx, report, "predicted_step_time_s"),
           measured = require_number(ctx, report, "measured_step_time_s");
    buffer_printf(out, "%s on %s\n\n", make_printable(ctx, get_string(report, "name")),
                  make_printable(ctx, get_string(report, "slice.name")));
    buffer_printf(
        out, "  Step      %s%s predicted, %s measured (median of %s): %s\n", format_seconds(ctx, predicted),
        format_time_bounds(ctx, predicted, get_number_or(report, "predicted_step_time_range_s.0", 0),
                           get_number_or(report, "predicted_step_time_range_s.1", 0)),
        format_seconds(ctx, measured), format_count(ctx, require_number(ctx, report, "runs")),
        format_relative_error(ctx, predicted, measured));
    buffer_printf(out, "  Op by op  the absolute errors sum to %s of the measured time\n\n",
                  format_percent(ctx, require_number(ctx, report, "op_error")));

    Table categories = create_table(ctx, "lrrrrr"), ops = create_table(ctx, "lrrrrl");
    add_table_row(&categories, "category", "ops", "predicted", "measured", "error", "op by op");
    const json_t *row;
    for (size_t i = 0; i < MAX_LISTED_CATEGORIES && (row = json_array_get(get_json(report, "categories"), i));
         i++) {
        add_comparison(&categories, row, "category", "ops");
        add_table_cell(&categories, format_percent(ctx, require_number(ctx, row, "op_error")));
    }
    add_table_row(&ops, "largest errors", "count", "predicted", "measured", "error", "bound");
    for (size_t i = 0; i < MAX_LISTED_OPS && (row = json_array_get(get_json(report, "ops"), i)); i++) {
        add_comparison(&ops, row, "name", "count");
        add_table_cell(&ops, get_string(row, "bound"));
    }
    print_table(&categories, out, 2);
    buffer_puts(out, "\n");
    print_table(&ops, out, 2);
    if (get_json(report, "calibration"))
        buffer_printf(out,
                      "\nCalibrated, the step takes %s and the absolute errors sum to %s. Use the file with "
                      "--config.\n",
                      format_seconds(ctx, require_number(ctx, report, "calibration.predicted_step_time_s")),
                      format_percent(ctx, require_number(ctx, report, "calibration.op_error")));
}

void render_validation_csv(Buffer *out, const json_t *report) {
    write_csv_table(out, get_json(report, "ops"));
}

void render_calibration(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *keys = get_json(report, "calibration.keys");
    buffer_printf(out, "# Fitted by `tpusim validate --calibrate`. The error op by op falls from %s to %s.\n",
                  format_percent(ctx, require_number(ctx, report, "op_error")),
                  format_percent(ctx, require_number(ctx, report, "calibration.op_error")));
    buffer_printf(out, "[config]\nformat = 1\nbase = %s\n",
                  make_printable(ctx, get_string(report, "slice.generation")));
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *row = json_array_get(keys, i);
        StringList parts = split_string(ctx, make_printable(ctx, get_string(row, "key")), '.');
        if (parts.count == 2)
            buffer_printf(out, "\n[%s]\n%s = %.4g | fitted: to a profile of your own; it was %.4g\n",
                          parts.items[0], parts.items[1], require_number(ctx, row, "after"),
                          require_number(ctx, row, "before"));
    }
}
