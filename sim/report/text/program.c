// The text of `inspect`.
#include <string.h>

#include "base/units.h"
#include "report/text/table.h"
#include "report/text/text.h"

static void print_summary(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *program = get_json(report, "program");
    double flops = require_number(ctx, program, "matmul_flops"),
           useful_flops = require_number(ctx, program, "useful_matmul_flops");
    Table table = create_table(ctx, "ll");
    add_table_row(&table, "Module", get_string(report, "name"));
    add_table_row(&table, "Stage", get_string(program, "stage"));
    add_table_row(
        &table, "Devices",
        format_string(ctx, "%s%s", format_count(ctx, require_number(ctx, program, "devices")),
                      require_number(ctx, program, "replicas") > 1
                          ? format_string(ctx, " (%.0f replicas)", require_number(ctx, program, "replicas"))
                          : ""));
    add_table_row(&table, "Instructions", format_count(ctx, require_number(ctx, program, "instructions")));
    add_table_row(&table, "Computations", format_count(ctx, require_number(ctx, program, "computations")));
    add_table_row(&table, "Parameters", format_bytes(ctx, require_number(ctx, program, "parameter_bytes")));
    add_table_row(&table, "Matmuls",
                  format_string(ctx, "%s%s",
                                require_number(ctx, program, "unknown_trip_loops") > 0 ? "at least " : "",
                                format_si(ctx, flops, "FLOP")));
    if (useful_flops < flops)
        add_table_row(&table, "  without padding", format_si(ctx, useful_flops, "FLOP"));
    if (require_number(ctx, program, "kernel_flops") > 0)
        add_table_row(&table, "Declared by kernels",
                      format_si(ctx, require_number(ctx, program, "kernel_flops"), "FLOP"));
    print_table(&table, out, 0);
}

static void print_section(Buffer *out, const Table *table) {
    if (table->cells.count > (int)strlen(table->alignment)) {
        buffer_puts(out, "\n");
        print_table(table, out, 0);
    }
}

static void print_collectives(Buffer *out, const json_t *report) {
    Table table = create_table(out->ctx, "lrrr");
    add_table_row(&table, "Collective", "Runs", "Size", "Operands");
    const json_t *gathered = get_json(report, "program.gathered_bytes");
    const char *kind;
    const json_t *entry;
    json_object_foreach(get_json(report, "program.collectives"), kind, entry) {
        const json_t *array_bytes = strcmp(kind, "all-gather") ? get_json(entry, "bytes") : gathered;
        if (get_number_or(entry, "count", 0) > 0)
            add_table_row(&table, kind, format_count(out->ctx, get_number_or(entry, "count", 0)),
                          array_bytes ? format_bytes(out->ctx, json_number_value(array_bytes)) : "",
                          format_bytes(out->ctx, require_number(out->ctx, entry, "bytes")));
    }
    print_section(out, &table);
}

static const char *format_trip_count(Context *ctx, const json_t *loop) {
    const char *min_trips = format_count(ctx, get_number_or(loop, "min_trips", 0));
    if (!json_is_number(get_json(loop, "trips")))
        return get_number_or(loop, "min_trips", 0) > 0 ? format_string(ctx, "at least %s", min_trips)
                                                       : "unknown";
    const char *trips = format_count(ctx, require_number(ctx, loop, "trips"));
    return get_json(loop, "min_trips") ? format_string(ctx, "%s to %s", min_trips, trips) : trips;
}

static const char *format_opcode_count(Context *ctx, const json_t *opcode) {
    return format_count(ctx, require_number(ctx, opcode, "count"));
}

static void print_list(Buffer *out, const json_t *list, const char *const titles[2], const char *name_key,
                       const char *(*format_value)(Context *, const json_t *)) {
    constexpr int MAX_ROWS = 12;
    Table table = create_table(out->ctx, "lr");
    add_table_row(&table, titles[0], titles[1]);
    size_t count = json_array_size(list);
    for (size_t i = 0; i < count && i < MAX_ROWS; i++) {
        const json_t *entry = json_array_get(list, i);
        add_table_row(&table, get_string(entry, name_key), format_value(out->ctx, entry));
    }
    print_section(out, &table);
    if (count > MAX_ROWS)
        buffer_printf(out, "and %zu more, which --json lists\n", count - MAX_ROWS);
}

void render_inspection(Buffer *out, const json_t *report) {
    print_summary(out, report);
    print_collectives(out, report);
    print_list(out, get_json(report, "loops"), (const char *const[]){"Loop", "Trip count"}, "name",
               format_trip_count);
    print_list(out, get_json(report, "opcodes"), (const char *const[]){"Opcode", "Count"}, "opcode",
               format_opcode_count);
}
