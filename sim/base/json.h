// Builds and reads jansson trees, with errors reported through the context.
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/list.h"
#include "base/map.h"

void release_json(void *root); // for defer()

// These return trees that are freed with the context.
json_t *create_json_document(Context *ctx);
json_t *parse_json(Context *ctx, Source source);

// Each adds a value to the object `parent` under `key`, or appends it to the array `parent` if `key` is
// nullptr. A non-finite number or a nullptr string becomes null.
json_t *put_object(Context *ctx, json_t *parent, const char *key);
json_t *put_array(Context *ctx, json_t *parent, const char *key);
void put_number(Context *ctx, json_t *parent, const char *key, double value);
void put_count(Context *ctx, json_t *parent, const char *key, double value); // as an integer if in range
void put_string(Context *ctx, json_t *parent, const char *key, const char *text);
void put_bool(Context *ctx, json_t *parent, const char *key, bool value);

// Appends each of `strings` to `array`.
void put_strings(Context *ctx, json_t *array, StringList strings);

// Like put_string(), but equal strings share one value. `intern_table` must not outlive the tree.
void put_interned_string(Context *ctx, Map *intern_table, json_t *parent, const char *key, const char *text);

// Appends the context's warnings to the array "warnings" of `object`.
void put_warnings(Context *ctx, json_t *object);

// `path` is keys and indices joined by dots: "ops.0.name". A missing value reads as nullptr, 0, "" or false.
json_t *get_json(const json_t *root, const char *path);
double get_number(const json_t *root, const char *path);
const char *get_string(const json_t *root, const char *path);
bool get_bool(const json_t *root, const char *path);
StringList get_strings(Context *ctx, const json_t *root, const char *path);

// Returns the number at `path`, or 0 for null, which put_number() writes for a value that is not finite.
// Fails, naming `path`, if it is missing or has another type. Renderers use this for every key that all
// releases write.
double require_number(Context *ctx, const json_t *root, const char *path);

// Returns `default_value` if there is no number at `path`: for a key that is conditional, or newer than 1.0.
double get_number_or(const json_t *root, const char *path, double default_value);

// Serializes `root`. `flags` is jansson's JSON_COMPACT or JSON_INDENT(1). Reals have 15 significant digits.
void write_json(Buffer *out, const json_t *root, size_t flags);

// Returns a number, or the value of a numeric string (protobuf's JSON for 64-bit integers); otherwise 0.
double to_json_number(const json_t *value);
