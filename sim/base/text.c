// Splitting, joining, spelling suggestions, UTF-8 validation and display width.
#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "base/arithmetic.h"
#include "base/buffer.h"

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

char *to_lowercase(Context *ctx, const char *text) {
    char *lower = copy_string(ctx, text, strlen(text));
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

StringList split_string(Context *ctx, const char *text, char separator) {
    StringList parts = {0};
    for (;;) {
        const char *next = strchr(text, separator), *end = next ? next : text + strlen(text);
        while (text < end && isspace((unsigned char)*text))
            text++;
        while (text < end && isspace((unsigned char)end[-1]))
            end--;
        PUSH(ctx, &parts, copy_string(ctx, text, (size_t)(end - text)));
        if (!next)
            return parts;
        text = next + 1;
    }
}

char *join_strings(Context *ctx, StringList parts, const char *separator) {
    Buffer joined = buffer_new(ctx);
    for (int i = 0; i < parts.count; i++)
        buffer_printf(&joined, "%s%s", i ? separator : "", parts.items[i]);
    return joined.data;
}

constexpr int MAX_COMPARED_LENGTH = 64;

static int64_t compute_edit_distance(const char *a, const char *b) {
    int64_t row[MAX_COMPARED_LENGTH + 1];
    size_t width = strnlen(b, MAX_COMPARED_LENGTH);
    for (size_t j = 0; j <= width; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < MAX_COMPARED_LENGTH && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            int64_t substitution_cost =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = min_int(substitution_cost, min_int(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *suggest_name(Context *ctx, const char *name, StringList candidates) {
    const char *nearest = nullptr;
    int64_t distance_threshold = 2 + (int64_t)strnlen(name, MAX_COMPARED_LENGTH) / 3;
    for (int i = 0; i < candidates.count; i++) {
        int64_t distance = compute_edit_distance(name, candidates.items[i]);
        if (strlen(name) >= 3 && strstr(candidates.items[i], name))
            distance = min_int(distance, 2);
        // On a tie, prefer a substitution to an insertion or deletion.
        if (distance < distance_threshold ||
            (nearest && distance == distance_threshold && strlen(candidates.items[i]) == strlen(name) &&
             strlen(nearest) != strlen(name))) {
            distance_threshold = distance;
            nearest = candidates.items[i];
        }
    }
    return nearest ? format_string(ctx, "; did you mean '%s'?", nearest) : "";
}

int get_utf8_sequence_length(const char *text) {
    if ((unsigned char)*text < 0x80)
        return 1;
    utf8proc_int32_t code_point;
    utf8proc_ssize_t size = (utf8proc_ssize_t)strnlen(text, 4);
    return (int)max_int(utf8proc_iterate((const utf8proc_uint8_t *)text, size, &code_point), 0);
}

static size_t get_ascii_prefix_length(const char *text, size_t size) {
    const uint64_t top_bits = 0x8080808080808080U;
    size_t length = 0;
    for (uint64_t word; length + sizeof word <= size; length += sizeof word) {
        memcpy(&word, text + length, sizeof word);
        if (word & top_bits)
            break;
    }
    while (length < size && (unsigned char)text[length] < 0x80)
        length++;
    return length;
}

size_t get_valid_utf8_size(const char *text, size_t size) {
    size_t valid = get_ascii_prefix_length(text, size);
    while (valid < size && get_utf8_sequence_length(text + valid)) {
        valid += (size_t)get_utf8_sequence_length(text + valid);
        valid += get_ascii_prefix_length(text + valid, size - valid);
    }
    return valid;
}

static bool is_control(const unsigned char *c) {
    return c[0] < ' ' || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0);
}

static const char *replace_invalid_bytes(Context *ctx, const char *text, bool replaces_controls) {
    char *copy = nullptr;
    for (size_t i = 0; text[i];) {
        int length = get_utf8_sequence_length(text + i);
        if (length && !(replaces_controls && is_control((const unsigned char *)text + i))) {
            i += (size_t)length;
            continue;
        }
        copy = copy ? copy : copy_string(ctx, text, strlen(text));
        copy[i++] = '?';
    }
    return copy ? copy : text;
}

const char *make_valid_utf8(Context *ctx, const char *text) {
    size_t size = strlen(text);
    return get_valid_utf8_size(text, size) == size ? text : replace_invalid_bytes(ctx, text, false);
}

const char *make_printable(Context *ctx, const char *text) {
    return replace_invalid_bytes(ctx, text, true);
}

char *join_integers(Context *ctx, IntList numbers, const char *separator) {
    StringList parts = {0};
    for (int i = 0; i < numbers.count; i++)
        PUSH(ctx, &parts, format_string(ctx, "%lld", (long long)numbers.items[i]));
    return join_strings(ctx, parts, separator);
}

// Advances `*text` by one character and returns its width in columns. An invalid byte takes one column.
static int consume_character(const char **text) {
    utf8proc_int32_t code_point = (unsigned char)**text;
    utf8proc_ssize_t length = 1;
    if (code_point >= 0x80)
        length = utf8proc_iterate((const utf8proc_uint8_t *)*text, (utf8proc_ssize_t)strnlen(*text, 4),
                                  &code_point);
    *text += length > 0 ? length : 1;
    return length > 1 ? utf8proc_charwidth(code_point) : 1;
}

int get_display_width(const char *text) {
    int width = 0;
    while (*text)
        width += consume_character(&text);
    return width;
}

const char *skip_columns(const char *text, int width) {
    for (const char *next = text; *text && (width -= consume_character(&next)) >= 0;)
        text = next;
    return text;
}

const char *truncate_middle(Context *ctx, const char *text, int width) {
    int full_width = get_display_width(text);
    if (full_width <= width)
        return text;
    int suffix_width = (width - 3) / 2;
    const char *prefix_end = skip_columns(text, width - 3 - suffix_width);
    const char *suffix = skip_columns(text, full_width - suffix_width);
    if (get_display_width(suffix) > suffix_width) // the cut fell inside a double-width character
        suffix = skip_columns(suffix, 2);
    return make_valid_utf8(ctx, format_string(ctx, "%.*s...%s", (int)(prefix_end - text), text, suffix));
}
