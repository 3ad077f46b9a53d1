// Quotes fields, and escapes strings that a spreadsheet would evaluate as formulas.
#include "report/csv.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "report/text/lower_bound.h"

static bool is_formula(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return *text && strchr("=+-@", *text) && *end;
}

// Writes one field, quoted if necessary. A string that looks like a formula gets a leading apostrophe.
static void write_csv_string(Buffer *out, const char *text) {
    text = make_printable(out->ctx, text);
    if (is_formula(text))
        text = format_string(out->ctx, "'%s", text);
    if (!strpbrk(text, ",\";")) {
        buffer_puts(out, text);
        return;
    }
    size_t length = strlen(text), quoted_length = csv_write(nullptr, 0, text, length);
    out->size += csv_write(buffer_reserve(out, quoted_length), quoted_length, text, length);
    out->data[out->size] = '\0';
}

static void write_unquoted(Buffer *out, const json_t *value) {
    if (json_is_string(value))
        buffer_puts(out, json_string_value(value));
    else if (json_is_integer(value))
        buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        buffer_printf(out, "%.15g", json_real_value(value));
    else if (json_is_boolean(value))
        buffer_puts(out, json_is_true(value) ? "true" : "false");
    else if (json_is_object(value))
        write_json(out, value, JSON_COMPACT);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_puts(out, !i ? "" : json_is_string(json_array_get(value, i)) ? " | " : " ");
        write_unquoted(out, json_array_get(value, i));
    }
}

void write_csv_value(Buffer *out, const json_t *value) {
    if (json_is_string(value)) {
        write_csv_string(out, json_string_value(value));
    } else if (json_is_array(value) || json_is_object(value)) {
        Buffer joined = buffer_new(out->ctx);
        write_unquoted(&joined, value);
        write_csv_string(out, joined.data);
    } else {
        write_unquoted(out, value);
    }
}

void write_csv_table(Buffer *out, const json_t *rows) {
    json_t *seen = create_json_document(out->ctx), *value;
    StringList columns = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *key;
        json_object_foreach(json_array_get(rows, i), key, value) {
            if (json_object_get(seen, key))
                continue;
            put_bool(out->ctx, seen, key, true);
            PUSH(out->ctx, &columns, key);
        }
    }
    for (int column = 0; column < columns.count; column++) {
        write_csv_string(out, columns.items[column]);
        buffer_puts(out, column + 1 < columns.count ? "," : "\n");
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        for (int column = 0; column < columns.count; column++) {
            write_csv_value(out, json_object_get(json_array_get(rows, i), columns.items[column]));
            buffer_puts(out, column + 1 < columns.count ? "," : "\n");
        }
}

void render_ops_csv(Buffer *out, const json_t *report) {
    const json_t *ops = get_json(report, "ops");
    const char *lower_bound = describe_lower_bound(out->ctx, report);
    json_t *rows = put_array(out->ctx, create_json_document(out->ctx), "rows");
    for (size_t i = 0; *lower_bound && i < json_array_size(ops); i++) {
        json_t *row = put_object(out->ctx, rows, nullptr);
        json_object_update(row, json_array_get(ops, i));
        put_string(out->ctx, row, "lower_bound", lower_bound);
    }
    write_csv_table(out, *lower_bound ? rows : ops);
}

void render_sweep_csv(Buffer *out, const json_t *report) {
    json_t *rows = put_array(out->ctx, create_json_document(out->ctx), "rows");
    for (size_t i = 0; i < json_array_size(get_json(report, "rows")); i++) {
        json_t *row = put_object(out->ctx, rows, nullptr);
        json_object_update(row, json_array_get(get_json(report, "rows"), i));
        json_object_del(row, "work_errors"); // an object, which only `report --rank` reads
    }
    write_csv_table(out, rows);
}
