// The report of a sweep. Each row has the point's settings, then the union of all points' metrics, so the
// rows form one table.
#include <string.h>

#include "report/json/writers.h"

// Writes `value` as a JSON number if it parses as one; "2x" and "1TB/s" remain strings.
static void put_setting(Context *ctx, json_t *row, const char *name, const char *value) {
    json_t *number = json_loads(value, JSON_DECODE_ANY, nullptr);
    if (!json_is_number(number) || json_object_set(row, name, number))
        put_string(ctx, row, name, value);
    json_decref(number);
}

// Returns the union of the metric keys of `results`, in order of first appearance.
static StringList collect_result_columns(Context *ctx, json_t *const *results, int count) {
    json_t *seen = create_json_document(ctx), *value;
    put_bool(ctx, seen, "error", true);
    put_bool(ctx, seen, "warnings", true);
    StringList columns = {0};
    for (int point = 0; point < count; point++) {
        const char *key;
        json_object_foreach(results[point], key, value) {
            if (json_object_get(seen, key))
                continue;
            put_bool(ctx, seen, key, true);
            PUSH(ctx, &columns, key);
        }
    }
    return columns;
}

static void put_row(Context *ctx, json_t *rows, const SweepGrid *grid, int point, json_t *result,
                    StringList columns) {
    json_t *row = put_object(ctx, rows, nullptr);
    for (int i = 0; i < grid->axes.count; i++)
        put_setting(ctx, row, grid->axes.items[i].column, get_axis_value(&grid->axes.items[i], point));
    // Every row has every column, in one order, whichever points failed.
    for (int i = 0; i < columns.count; i++) {
        json_t *value = json_object_get(result, columns.items[i]);
        if (!json_object_get(row, columns.items[i]))
            json_object_set(row, columns.items[i], value ? value : json_null());
    }
    put_bool(ctx, row, "pareto", false); // placeholder that fixes the column order until the rows are ranked
    put_string(ctx, row, "error", json_string_value(get_json(result, "error")));
    json_array_extend(put_array(ctx, row, "warnings"), get_json(result, "warnings"));
}

static void put_sweep_rows(Context *ctx, json_t *rows, const SweepGrid *grid,
                           const PointResult *const *results) {
    json_t *owner = put_array(ctx, create_json_document(ctx), "rows"),
           **point_rows = NEW_ARRAY(ctx, json_t *, grid->point_count);
    for (int point = 0; point < grid->point_count; point++) {
        point_rows[point] = put_object(ctx, owner, nullptr);
        put_point_result(ctx, point_rows[point], results[point], true);
    }
    StringList columns = collect_result_columns(ctx, point_rows, grid->point_count);
    for (int point = 0; point < grid->point_count; point++)
        put_row(ctx, rows, grid, point, point_rows[point], columns);
}

static void rank_rows(Context *ctx, json_t *rows, const PointResult *const *results,
                      ParetoObjective objective) {
    int count = (int)json_array_size(rows);
    const PointRank *ranks = rank_points(ctx, results, count, objective);
    for (int point = 0; point < count; point++) {
        json_t *row = json_array_get(rows, (size_t)point);
        put_bool(ctx, row, "pareto", ranks[point].is_pareto_optimal);
        put_bool(ctx, row, "too_close_to_call", ranks[point].is_tied_with_fastest);
    }
}

// Keeps only the saved warnings that did not come from a point, since the others are derived again.
static void remove_point_warnings(Context *ctx, json_t *sweep, const PointResult *const *results, int count) {
    StringList saved = get_strings(ctx, sweep, "warnings");
    for (int i = saved.count - 1; i >= 0; i--) {
        bool is_derived = !strcmp(saved.items[i], point_warnings_notice);
        for (int point = 0; point < count && !is_derived; point++)
            is_derived = string_list_contains(results[point]->warnings, saved.items[i]);
        if (is_derived)
            json_array_remove(get_json(sweep, "warnings"), (size_t)i);
    }
}

void rank_saved_rows(Context *ctx, json_t *sweep) {
    json_t *rows = get_json(sweep, "rows");
    static const PointResult failed_result = {.error = "no result"};
    ParetoObjective objective = OBJECTIVE_COST;
    for (int i = 0; objective_names[i]; i++)
        if (!strcmp(objective_names[i], get_string(sweep, "front")))
            objective = (ParetoObjective)i;
    const PointResult **results = NEW_ARRAY(ctx, const PointResult *, json_array_size(rows));
    for (size_t point = 0; point < json_array_size(rows); point++) {
        const json_t *row = json_array_get(rows, point);
        if (!json_is_object(row))
            fail(ctx, "row %zu of the sweep is not an object", point + 1);
        const PointResult *result = read_point_result(ctx, row);
        results[point] = result && !*get_string(row, "error") ? result : &failed_result;
    }
    int count = (int)json_array_size(rows);
    rank_rows(ctx, rows, results, objective);

    remove_point_warnings(ctx, sweep, results, count);
    add_point_warnings(ctx, results, count);
}

void put_sweep(Context *ctx, json_t *report, const Sweep *sweep, StringList fixed_flags, int resumed_count) {
    put_string(ctx, report, "name", sweep->workload->name);
    put_string(ctx, report, "front", objective_names[sweep->objective]);
    put_count(ctx, report, "resumed", resumed_count);
    put_strings(ctx, put_array(ctx, report, "fixed"), fixed_flags);
    json_t *axes = put_array(ctx, report, "varied"), *rows = put_array(ctx, report, "rows");
    for (int i = 0; i < sweep->grid.axes.count; i++)
        put_string(ctx, axes, nullptr, sweep->grid.axes.items[i].column);
    put_sweep_rows(ctx, rows, &sweep->grid, sweep->results);
    rank_rows(ctx, rows, sweep->results, sweep->objective);
}
