// inih parses the syntax. It is fed line by line, so that each value keeps its line number and its origin.
#include "machine/config/file.h"

#include <ini.h>
#include <string.h>

constexpr int MAX_CONFIG_BYTES = 1 << 20;
constexpr int LINE_TERMINATOR_BYTES = 3; // inih needs buffer space for "\r\n" and a terminator

typedef struct {
    Context *ctx;
    const char *next;
    Position position;
    const char *origin; // of the line that inih is reading
    bool is_line_too_long;
    ConfigLines lines;
} ConfigReader;

static char *copy_trimmed(Context *ctx, const char *start, const char *end) {
    while (start < end && strchr(" \t", *start))
        start++;
    while (start < end && strchr(" \t", end[-1]))
        end--;
    return copy_string(ctx, start, (size_t)(end - start));
}

static const char *skip_line_break(const char *end) {
    if (end[0] == '\r' && end[1] == '\n')
        return end + 2;
    return *end ? end + 1 : end;
}

// As in inih, a ; starts a comment at the start of a line or after a blank.
static size_t find_comment_start(const char *line, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (line[i] == ';' && (!i || line[i - 1] == ' ' || line[i - 1] == '\t'))
            return i;
    return length;
}

// The ini_reader callback. Strips the indentation (which inih would parse as a continuation line), origin and
// comment, so that only the name and value must fit in inih's buffer. Tracks the line number.
static char *read_next_line(char *buffer, int size, void *stream) {
    ConfigReader *reader = stream;
    if (!*reader->next || reader->is_line_too_long)
        return nullptr;
    const char *start = reader->next + strspn(reader->next, " \t");
    const char *end = start + strcspn(start, "\r\n");
    size_t length = *start == ';' ? 0 : strcspn(start, "|#\r\n");
    reader->origin = start[length] == '|' ? copy_trimmed(reader->ctx, start + length + 1, end) : nullptr;
    length = find_comment_start(start, length);
    reader->next = skip_line_break(end);
    reader->position.line++;
    reader->is_line_too_long = length + LINE_TERMINATOR_BYTES > (size_t)size;
    if (reader->is_line_too_long)
        return nullptr;
    memcpy(buffer, start, length);
    buffer[length] = 0;
    // Text pasted from a web page has no-break spaces.
    for (char *space = strstr(buffer, "\u00a0"); space; space = strstr(space, "\u00a0"))
        space[0] = space[1] = ' ';
    return buffer;
}

static const char *strip_quotes(Context *ctx, const char *value) {
    if (*value == '"' || *value == '\'')
        value++;
    size_t length = strlen(value);
    if (length && strchr("\"'", value[length - 1]))
        length--;
    return copy_string(ctx, value, length);
}

// Returns "section.name". A `name` that contains a dot is already qualified.
static const char *format_qualified_key(Context *ctx, const char *section, const char *name) {
    if (!*section || strchr(name, '.'))
        return copy_string(ctx, name, strlen(name));
    return format_string(ctx, "%s.%s", copy_trimmed(ctx, section, section + strlen(section)), name);
}

static int on_key_value(void *user_data, const char *section, const char *name, const char *value) {
    ConfigReader *reader = user_data;
    ConfigLine line = {.key = format_qualified_key(reader->ctx, section, name),
                       .value = strip_quotes(reader->ctx, value),
                       .origin = reader->origin,
                       .position = reader->position};
    PUSH(reader->ctx, &reader->lines, line);
    return 1; // success, to inih
}

ConfigLines read_config_lines(Context *ctx, Source source) {
    if (source.size > MAX_CONFIG_BYTES || memchr(source.data, 0, source.size))
        fail(ctx, "%s: not a configuration file, which is INI text of at most 1 MiB", source.name);
    ConfigReader reader = {.ctx = ctx, .next = source.data, .position = {.file = source.name}};
    int bad_line = ini_parse_stream(read_next_line, &reader, on_key_value, &reader);
    if (bad_line)
        fail_at(ctx, (Position){source.name, bad_line, 0}, "expected '[section]' or 'name = value'");
    if (reader.is_line_too_long)
        fail_at(ctx, reader.position, "a name and its value must fit in 190 characters");
    return reader.lines;
}
