// Wraps jansson, so that a context owns each document and an allocation failure fails the job.
#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"

void release_json(void *root) {
    json_decref(root);
}

json_t *create_json_document(Context *ctx) {
    json_t *root = json_object();
    if (!root)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, release_json, root);
    return root;
}

static size_t get_non_finite_literal_length(const char *text) {
    static const char *const literals[] = {"NaN", "Infinity", "-Infinity"};
    for (int i = 0; i < COUNT_OF(literals); i++)
        if (starts_with(text, literals[i]))
            return strlen(literals[i]);
    return 0;
}

// Python writes non-finite numbers as NaN or Infinity, which jansson rejects. Replaces them with null.
static Source replace_non_finite_literals(Context *ctx, Source source) {
    if (!strstr(source.data, "NaN") && !strstr(source.data, "Infinity"))
        return source;
    Buffer out = buffer_new(ctx);
    bool is_in_string = false;
    for (size_t i = 0; i < source.size;) {
        const char *next = source.data + i;
        size_t literal_length = is_in_string ? 0 : get_non_finite_literal_length(next);
        size_t length = is_in_string && *next == '\\' && next[1] ? 2 : 1;
        if (literal_length)
            buffer_printf(&out, "%-*s", (int)literal_length, "null");
        else
            buffer_write(&out, next, length);
        is_in_string = is_in_string != (*next == '"');
        i += literal_length ? literal_length : length;
    }
    return (Source){source.name, out.data, out.size};
}

json_t *parse_json(Context *ctx, Source source) {
    source = replace_non_finite_literals(ctx, convert_to_utf8(ctx, source));
    json_error_t error;
    json_t *root = json_loadb(source.data, source.size, 0, &error);
    if (!root && json_error_code(&error) == json_error_numeric_overflow) // an integer beyond int64_t
        root = json_loadb(source.data, source.size, JSON_DECODE_INT_AS_REAL, &error);
    if (!root)
        fail_at(ctx, (Position){source.name, error.line, error.column}, "not valid JSON: %s",
                json_error_code(&error) == json_error_null_character ? "a string contains \\u0000"
                                                                     : error.text);
    defer(ctx, release_json, root);
    return root;
}

static json_t *put_value(Context *ctx, json_t *parent, const char *key, json_t *value) {
    key = key ? make_valid_utf8(ctx, key) : nullptr;
    if (key ? json_object_set_new_nocheck(parent, key, value) : json_array_append_new(parent, value))
        fail(ctx, "cannot add '%s' to the report", key ? key : "an item");
    return value;
}

json_t *put_object(Context *ctx, json_t *parent, const char *key) {
    return put_value(ctx, parent, key, json_object());
}

json_t *put_array(Context *ctx, json_t *parent, const char *key) {
    return put_value(ctx, parent, key, json_array());
}

void put_number(Context *ctx, json_t *parent, const char *key, double value) {
    put_value(ctx, parent, key, isfinite(value) ? json_real(value) : json_null());
}

void put_count(Context *ctx, json_t *parent, const char *key, double value) {
    if (fabs(value) < 0x1p63)
        put_value(ctx, parent, key, json_integer(llround(value)));
    else
        put_number(ctx, parent, key, value);
}

void put_string(Context *ctx, json_t *parent, const char *key, const char *text) {
    put_value(ctx, parent, key, text ? json_string_nocheck(make_valid_utf8(ctx, text)) : json_null());
}

void put_strings(Context *ctx, json_t *array, StringList strings) {
    for (int i = 0; i < strings.count; i++)
        put_string(ctx, array, nullptr, strings.items[i]);
}

void put_interned_string(Context *ctx, Map *intern_table, json_t *parent, const char *key, const char *text) {
    json_t *value = map_get(intern_table, text, strlen(text));
    if (value) {
        put_value(ctx, parent, key, json_incref(value));
        return;
    }
    value = put_value(ctx, parent, key, json_string_nocheck(make_valid_utf8(ctx, text)));
    map_put(ctx, intern_table, json_string_value(value), json_string_length(value), value);
}

void put_bool(Context *ctx, json_t *parent, const char *key, bool value) {
    put_value(ctx, parent, key, json_boolean(value));
}

void put_warnings(Context *ctx, json_t *object) {
    json_t *warnings = get_json(object, "warnings");
    if (!json_is_array(warnings))
        warnings = put_array(ctx, object, "warnings");
    for (int i = 0; i < get_warning_count(ctx); i++)
        put_string(ctx, warnings, nullptr, get_warning(ctx, i));
}

// A key may contain dots, as a sweep's "mxu.count" does, so `*length` is extended until a member matches.
static const json_t *find_member(const json_t *object, const char *path, size_t *length) {
    const json_t *member;
    while (!(member = json_object_getn(object, path, *length)) && path[*length])
        *length += 1 + strcspn(path + *length + 1, ".");
    return member;
}

json_t *get_json(const json_t *root, const char *path) {
    while (root && *path) {
        size_t length = strcspn(path, ".");
        if (json_is_array(root))
            root = strspn(path, "0123456789") == length ? json_array_get(root, strtoul(path, nullptr, 10))
                                                        : nullptr;
        else
            root = find_member(root, path, &length);
        path += length + (path[length] == '.');
    }
    return (json_t *)root;
}

double get_number(const json_t *root, const char *path) {
    return json_number_value(get_json(root, path));
}

double require_number(Context *ctx, const json_t *root, const char *path) {
    const json_t *value = get_json(root, path);
    if (!json_is_number(value) && !json_is_null(value))
        fail(ctx, "invalid result: '%s' is %s", path, value ? "not a number" : "missing");
    return json_number_value(value);
}

double get_number_or(const json_t *root, const char *path, double default_value) {
    const json_t *value = get_json(root, path);
    return json_is_number(value) ? json_number_value(value) : default_value;
}

const char *get_string(const json_t *root, const char *path) {
    const char *text = json_string_value(get_json(root, path));
    return text ? text : "";
}

StringList get_strings(Context *ctx, const json_t *root, const char *path) {
    StringList strings = {0};
    const json_t *list = get_json(root, path);
    for (size_t i = 0; i < json_array_size(list); i++)
        PUSH(ctx, &strings, get_string(json_array_get(list, i), ""));
    return strings;
}

bool get_bool(const json_t *root, const char *path) {
    const json_t *value = get_json(root, path);
    return json_is_true(value);
}

double to_json_number(const json_t *value) {
    return json_is_string(value) ? strtod(json_string_value(value), nullptr) : json_number_value(value);
}
