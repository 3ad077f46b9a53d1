// Reads --vary, and checks each name and value before any point is run.
#include <string.h>

#include "base/text.h"
#include "commands/flags.h"
#include "commands/options/options.h"

static const char *resolve_axis_name(Context *ctx, const char *name, const Option *const *tables) {
    name += strspn(name, "-");
    if (find_chip_key(name))
        return find_chip_key(name)->name;
    if (is_retired_key(ctx, name))
        return name;
    if (strchr(name, '.'))
        fail_usage(ctx, "--vary: %s", format_unknown_key_error(ctx, name));
    const char *flag = join_strings(ctx, split_string(ctx, to_lowercase(ctx, name), '_'), "-");
    StringList valid_names = {0};
    for (; *tables; tables++)
        for (const Option *option = *tables; option->name; option++) {
            if (option->argument && !strcmp(option->name, flag))
                return option->name;
            if (option->argument)
                PUSH(ctx, &valid_names, option->name);
        }
    fail_usage(
        ctx,
        "--vary %s: expected a configuration key, or an option that takes a value, such as on or batch%s",
        name, suggest_name(ctx, flag, valid_names));
}

// Whether the comma between `previous` and `next` is part of a value of the option `name`.
static bool is_comma_within_value(const Request *request, const char *name, const char *previous,
                                  const char *next) {
    int64_t coordinate;
    if (!strcmp(name, "dead-switch")) // AXIS:A,B
        return parse_integer(next, &coordinate);
    if (!strcmp(name, "dead-chip")) // X,Y,Z, or one number in a graph
        return !has_option(request, "graph");
    bool starts_with_coordinates =
        !strcmp(name, "dead-link") || !strcmp(name, "slow-link") || !strcmp(name, "slow-chip");
    return starts_with_coordinates && parse_integer(previous, &coordinate);
}

// Semicolons separate the values if there are any, and the last value may end with one. Otherwise commas do.
static StringList split_values(Context *ctx, const Request *request, const char *name, const char *text) {
    if (strchr(text, ';')) {
        StringList values = split_string(ctx, text, ';');
        values.count -= !*values.items[values.count - 1];
        return values;
    }
    StringList tokens = split_string(ctx, text, ','), values = {};
    for (int first = 0, end = 1; end <= tokens.count; end++) {
        if (end < tokens.count &&
            is_comma_within_value(request, name, tokens.items[end - 1], tokens.items[end]))
            continue;
        PUSH(ctx, &values,
             join_strings(ctx, (StringList){.items = tokens.items + first, .count = end - first}, ","));
        first = end;
    }
    return values;
}

static SweepAxis parse_axis(Context *ctx, const Request *request, const char *text,
                            const Option *const *tables) {
    const char *equals = strchr(text, '=');
    if (!equals)
        fail_usage(ctx, "--vary %s: expected NAME=V1,V2,...", text);
    SweepAxis axis = {.name = resolve_axis_name(ctx, split_string(ctx, text, '=').items[0], tables)};
    axis.values = split_values(ctx, request, axis.name, equals + 1);
    axis.key = find_chip_key(axis.name);
    axis.column = join_strings(ctx, split_string(ctx, axis.name, '-'), "_");
    for (int i = 0; i < axis.values.count; i++) {
        const char *value = axis.values.items[i];
        if (!*value)
            fail_usage(ctx, "--vary %s: value %d is empty", text, i + 1);
        const char *error = axis.key ? check_key_syntax(axis.key, value) : nullptr;
        if (error)
            fail_usage(ctx, "--vary %s=%s: %s", axis.name, value, error);
    }
    return axis;
}

SweepGrid parse_sweep_grid(Context *ctx, const Request *request, const Option *const *tables) {
    SweepGrid grid = {0};
    StringList specs = get_option_values(ctx, request, "vary");
    if (!specs.count)
        fail_usage(ctx, "say what to vary, as --vary hbm.bandwidth=1x,2x,4x");
    bool has_slice = has_option(request, "on");
    for (int i = 0; i < specs.count; i++) {
        SweepAxis axis = parse_axis(ctx, request, specs.items[i], tables);
        for (int j = 0; j < i; j++)
            if (!strcmp(grid.axes.items[j].name, axis.name))
                fail_usage(ctx, "--vary names %s twice; give all of its values at once", axis.name);
        has_slice |= !strcmp(axis.name, "on");
        PUSH(ctx, &grid.axes, axis);
    }
    if (!has_slice)
        fail_usage(ctx, "name a slice, as --on v5e-16, or several, as --vary on=v5e-16,v6e-16");
    grid.point_count = 1;
    for (int i = grid.axes.count - 1; i >= 0; i--) {
        SweepAxis *axis = &grid.axes.items[i];
        axis->stride = grid.point_count;
        if ((int64_t)grid.point_count * axis->values.count > MAX_SWEEP_POINTS)
            fail_usage(ctx, "the grid has more than %s points, which is the limit",
                       format_count(ctx, MAX_SWEEP_POINTS));
        grid.point_count *= axis->values.count;
    }
    return grid;
}

StringList list_varied_input_paths(Context *ctx, const Request *request, const Option *const *tables) {
    StringList specs = get_option_values(ctx, request, "vary"), paths = {0};
    for (int i = 0; i < specs.count; i++) {
        SweepAxis axis = parse_axis(ctx, request, specs.items[i], tables);
        const Option *option = find_result_option(axis.name);
        for (int j = 0; option && j < axis.values.count; j++) {
            const char *path = get_option_input_path(option, axis.values.items[j]);
            if (path)
                PUSH(ctx, &paths, path);
        }
    }
    return paths;
}
