// String utilities.
#pragma once

#include "base/list.h"

static inline bool starts_with(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return false;
    return true;
}

bool ends_with(const char *text, const char *suffix);
char *to_lowercase(Context *ctx, const char *text);

// Splits `text` at `separator` and trims white space from each part. Empty parts are kept.
StringList split_string(Context *ctx, const char *text, char separator);
char *join_strings(Context *ctx, StringList parts, const char *separator);
char *join_integers(Context *ctx, IntList numbers, const char *separator);

// Returns "; did you mean 'x'?" for the candidate nearest to `name` by edit distance, or "" if none is close.
const char *suggest_name(Context *ctx, const char *name, StringList candidates);

// Returns the length in bytes of the UTF-8 sequence at `text`, or 0 if it is invalid.
int get_utf8_sequence_length(const char *text);

// Returns the size of the longest valid UTF-8 prefix. `text` must be null-terminated.
size_t get_valid_utf8_size(const char *text, size_t size);

// These replace each invalid UTF-8 byte with '?'. make_printable() also replaces control characters.
const char *make_valid_utf8(Context *ctx, const char *text);
const char *make_printable(Context *ctx, const char *text);

// Returns the width of `text` in terminal columns.
int get_display_width(const char *text);

// Returns the first character of `text` that does not fit in `width` columns, or the end of `text`.
const char *skip_columns(const char *text, int width);

// Returns `text` limited to `width` columns, with "..." replacing its middle.
const char *truncate_middle(Context *ctx, const char *text, int width);
