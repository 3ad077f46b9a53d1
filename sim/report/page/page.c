// Fills a page's template with its styles, its scripts and the report, so that it needs no other file.
#include "report/page/page.h"

#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"

constexpr char DATA_TAG[] = "<script type=\"application/json\" id=\"report\">";

constexpr int MAX_UNCOMPRESSED_BYTES = 1 << 20;

static const char *get_asset(Context *ctx, const char *name) {
    const EmbeddedFile *file = find_embedded_file(format_string(ctx, "sim/report/page/assets/%s", name));
    if (!file)
        fail(ctx, "this build lacks the page asset '%s'", name);
    return file->data;
}

// Returns the text from the end of `prefix` to the next quotation mark, or nullptr if `line` lacks `prefix`.
static const char *find_quoted_value(Context *ctx, const char *line, const char *prefix) {
    const char *start = strstr(line, prefix);
    if (!start)
        return nullptr;
    start += strlen(prefix);
    return copy_string(ctx, start, strcspn(start, "\""));
}

// Returns the line at `*text` with its line break, and moves past it.
static const char *read_line(Context *ctx, const char **text) {
    size_t length = strcspn(*text, "\n");
    length += (*text)[length] == '\n';
    const char *line = copy_string(ctx, *text, length);
    *text += length;
    return line;
}

// Resolves `path` relative to the asset `referrer`. Examples: "./a.js", "../b/c.js" or "d.css".
static const char *resolve_asset(Context *ctx, const char *referrer, const char *path) {
    StringList resolved = split_string(ctx, referrer, '/'), components = split_string(ctx, path, '/');
    resolved.count--; // drop the file name
    for (int i = 0; i < components.count; i++) {
        if (!strcmp(components.items[i], "..") && resolved.count)
            resolved.count--;
        else if (strcmp(components.items[i], ".") != 0)
            PUSH(ctx, &resolved, components.items[i]);
    }
    return join_strings(ctx, resolved, "/");
}

static void write_module(Buffer *out, const char *name, Map *written) {
    if (map_get(written, name, strlen(name)))
        return;
    map_put(out->ctx, written, name, strlen(name), name);
    for (const char *text = get_asset(out->ctx, name); *text;) {
        const char *line = read_line(out->ctx, &text);
        const char *import =
            starts_with(line, "import ") ? find_quoted_value(out->ctx, line, "from \"") : nullptr;
        if (import)
            write_module(out, resolve_asset(out->ctx, name, import), written);
        else
            buffer_puts(out, line);
    }
}

// Escapes every '<', so that no string in `data` can close the script element or open a comment.
static void write_data(Buffer *out, const json_t *data, size_t max_uncompressed_bytes) {
    Buffer json = buffer_new(out->ctx);
    write_json(&json, data, JSON_COMPACT);
    if (json.size > max_uncompressed_bytes) {
        buffer_puts(out, "\"");
        write_compressed(out, &json);
        buffer_puts(out, "\"");
        return;
    }
    for (const char *text = json.data; *text;) {
        size_t run_length = strcspn(text, "<");
        buffer_write(out, text, run_length);
        text += run_length;
        if (*text) {
            buffer_puts(out, "\\u003c");
            text++;
        }
    }
}

static void fill_page(Buffer *out, const char *name, const json_t *data, size_t max_uncompressed_bytes) {
    Context *ctx = out->ctx;
    for (const char *text = get_asset(ctx, name); *text;) {
        const char *line = read_line(ctx, &text);
        const char *style = find_quoted_value(ctx, line, "<link rel=\"stylesheet\" href=\"");
        const char *module = find_quoted_value(ctx, line, "<script type=\"module\" src=\"");
        if (style) {
            buffer_printf(out, "<style>\n%s</style>\n", get_asset(ctx, resolve_asset(ctx, name, style)));
        } else if (module) {
            buffer_puts(out, "<script type=\"module\">\n");
            write_module(out, resolve_asset(ctx, name, module), &(Map){0});
            buffer_puts(out, "</script>\n");
        } else if (strstr(line, DATA_TAG)) {
            buffer_puts(out, DATA_TAG);
            write_data(out, data, max_uncompressed_bytes);
            buffer_puts(out, "</script>\n");
        } else {
            buffer_puts(out, line);
        }
    }
}

void write_page(Buffer *out, const char *name, const json_t *data) {
    fill_page(out, name, data, SIZE_MAX);
}

void render_page(Buffer *out, const json_t *report) {
    json_t *data = create_json_document(out->ctx);
    if (json_object_update(data, (json_t *)report))
        fail_as(out->ctx, FAILURE_MEMORY, "out of memory");
    json_object_del(data, "compiled_hlo"); // the page does not show it, and it can be most of a report
    fill_page(out, "page.html", data, MAX_UNCOMPRESSED_BYTES);
}
