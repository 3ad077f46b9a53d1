// Redacts paths in the JSON report, so that results saved by any release are covered. Slashes also occur in
// op names and units, so path detection depends on a string's key.
#include "report/redact.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

typedef enum : uint8_t {
    STRING_PROSE,   // a path is absolute, or ends in a file extension
    STRING_OP_NAME, // holds no path
    STRING_PATH,    // is one path
    STRING_FLAGS,   // every word with a slash is a path, except for a rate such as 1TB/s
    STRING_HLO,     // a path is absolute, or the value of source_file
} StringKind;

static StringKind classify_key(const char *key) {
    static const struct {
        const char *key;
        StringKind kind;
    } kinds[] = {{"scope", STRING_OP_NAME}, {"fused_scopes", STRING_OP_NAME},
                 {"input", STRING_PATH},    {"source", STRING_PATH},
                 {"source_a", STRING_PATH}, {"source_b", STRING_PATH},
                 {"flags", STRING_FLAGS},   {"options", STRING_FLAGS},
                 {"changes", STRING_FLAGS}, {"fixed", STRING_FLAGS},
                 {"text", STRING_HLO},      {"compiled_hlo", STRING_HLO}};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (!strcmp(kinds[i].key, key))
            return kinds[i].kind;
    return STRING_PROSE;
}

constexpr char WORD_DELIMITERS[] = " \t\n\"'`=";

static const char *find_last_component(const char *start, const char *end) {
    while (end > start && end[-1] == '/')
        end--;
    while (end > start && end[-1] != '/')
        end--;
    return end;
}

static bool has_extension(const char *start, const char *end) {
    for (const char *c = find_last_component(start, end); c + 1 < end; c++)
        if (*c == '.' && isalpha((unsigned char)c[1]))
            return true;
    return false;
}

static bool is_absolute_path(const char *word) {
    word += *word == '~';
    return *word == '/' && word[1] != '*' && !strchr(WORD_DELIMITERS, word[1]); // not an HLO comment
}

// A directory name may hold spaces, so a path continues to a later word with a slash, until it ends in a
// file.
static const char *find_path_end(const char *start, const char *end) {
    constexpr int MAX_SPACES_IN_NAME = 4;
    const char *next = end;
    for (int space_count = 0; space_count < MAX_SPACES_IN_NAME && !has_extension(start, end); space_count++) {
        if (*next != ' ' || strchr(":,;", next[-1]) || next[1] == '/' || starts_with(next + 1, "--"))
            break;
        const char *word = next + 1;
        next = word + strcspn(word, WORD_DELIMITERS);
        if (memchr(word, '/', (size_t)(next - word))) {
            end = next;
            space_count = -1;
        }
    }
    return end;
}

static bool is_path(const char *start, const char *end, StringKind kind) {
    const char *slash = memchr(start, '/', (size_t)(end - start));
    if (!slash || starts_with(slash, "//"))
        return false;
    if (is_absolute_path(start))
        return true;
    if (kind == STRING_FLAGS)
        return !isdigit((unsigned char)*start) || has_extension(start, end);
    return kind == STRING_PROSE && has_extension(start, end);
}

static const char *strip_string_paths(Context *ctx, const char *text, StringKind kind) {
    if (kind == STRING_PATH)
        return find_last_component(text, text + strlen(text));
    constexpr char SOURCE_FILE[] = "source_file=\"";
    Buffer out = buffer_new(ctx);
    while (*text) {
        const char *end = text + strcspn(text, WORD_DELIMITERS);
        if (starts_with(text, SOURCE_FILE)) {
            buffer_puts(&out, SOURCE_FILE);
            text += strlen(SOURCE_FILE);
            end = text + strcspn(text, "\"");
            text = find_last_component(text, end);
        } else if (end == text || *text == '(') {
            end = text + 1;
        } else if (is_path(text, end, kind)) {
            end = find_path_end(text, end);
            text = find_last_component(text, end);
        }
        buffer_write(&out, text, (size_t)(end - text));
        text = end;
    }
    return out.data;
}

static json_t *register_json(Context *ctx, json_t *value) {
    if (!value)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, release_json, value);
    return value;
}

// Returns `value` itself if it holds no path. `key` is that of the nearest enclosing object member.
static json_t *strip_value_paths(Context *ctx, json_t *value, const char *key) {
    const char *text = json_string_value(value);
    if (text) {
        if (!strchr(text, '/') || classify_key(key) == STRING_OP_NAME)
            return value;
        return register_json(ctx, json_string(strip_string_paths(ctx, text, classify_key(key))));
    }
    json_t *copy = value, *member;
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *item = json_array_get(value, i), *redacted = strip_value_paths(ctx, item, key);
        if (redacted == item)
            continue;
        copy = copy == value ? register_json(ctx, json_copy(value)) : copy;
        json_array_set(copy, i, redacted);
    }
    const char *member_key;
    json_object_foreach(value, member_key, member) {
        json_t *redacted = strip_value_paths(ctx, member, member_key);
        if (redacted == member)
            continue;
        copy = copy == value ? register_json(ctx, json_copy(value)) : copy;
        json_object_set(copy, member_key, redacted);
    }
    return copy;
}

// A sweep over a/chip.ini and b/chip.ini keeps two values: chip.ini, and chip.ini (2).
static void add_name_suffixes(Context *ctx, const json_t *rows, const json_t *redacted_rows,
                              const char *column) {
    json_t *labels = create_json_document(ctx), *name_counts = create_json_document(ctx);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(redacted_rows, i);
        const char *path = json_string_value(json_object_get(json_array_get(rows, i), column));
        const char *name = json_string_value(json_object_get(row, column));
        if (!path || !name)
            continue;
        if (!json_object_get(labels, path)) {
            double count = json_number_value(json_object_get(name_counts, name)) + 1;
            put_count(ctx, name_counts, name, count);
            put_string(ctx, labels, path, count > 1 ? format_string(ctx, "%s (%.0f)", name, count) : name);
        }
        if (row != json_array_get(rows, i))
            json_object_set(row, column, json_object_get(labels, path));
    }
}

const json_t *strip_directories(Context *ctx, const json_t *report) {
    const json_t *redacted = strip_value_paths(ctx, (json_t *)report, "");
    StringList columns = get_strings(ctx, report, "varied");
    for (int i = 0; i < columns.count; i++)
        add_name_suffixes(ctx, get_json(report, "rows"), get_json(redacted, "rows"), columns.items[i]);
    return redacted;
}
