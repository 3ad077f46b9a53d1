// Breaks lines between words, to the width of a terminal.
#include "report/text/wrap.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

constexpr int HANGING_INDENT = 2;

// Returns true if `space` separates a number from its unit, or a flag from its value.
static bool is_nonbreaking_space(const char *line, const char *space) {
    const char *word = space;
    while (word > line && word[-1] != ' ')
        word--;
    if (space[1] == '-')
        return false;
    return isdigit((unsigned char)space[-1]) || !strncmp(word, "--", 2);
}

// Returns the break position in `line`, given that `limit` is the first byte that does not fit.
static const char *find_line_break(const char *line, const char *limit) {
    const char *first_word = line + strspn(line, " ");
    const char *nonbreaking_space = nullptr;
    for (const char *c = limit; c > first_word; c--) {
        if (*c != ' ' || c[-1] == ' ')
            continue;
        if (!is_nonbreaking_space(line, c))
            return c;
        nonbreaking_space = nonbreaking_space ? nonbreaking_space : c;
    }
    if (nonbreaking_space)
        return nonbreaking_space;
    for (const char *c = limit; c > first_word; c--)
        if (c[-1] == ',' || c[-1] == '/')
            return c;
    return limit;
}

StringList wrap_line(Context *ctx, const char *text, int first_width, int later_width) {
    StringList lines = {0};
    do {
        int width = lines.count ? later_width : first_width;
        const char *limit = skip_columns(text, width > 0 ? width : 1);
        if (limit == text) // a double-width character overflows a line of one column
            limit = skip_columns(text, 2);
        const char *end = *limit ? find_line_break(text, limit) : limit;
        PUSH(ctx, &lines, copy_string(ctx, text, (size_t)(end - text)));
        text = end + strspn(end, " ");
    } while (*text);
    return lines;
}

static void write_wrapped_line(Buffer *out, const char *line) {
    int width = out->line_width;
    int indent = (int)strspn(line, " ") + HANGING_INDENT;
    if (indent > width / 2)
        indent = HANGING_INDENT;
    StringList lines = wrap_line(out->ctx, line, width, width - indent);
    for (int i = 0; i < lines.count; i++)
        buffer_printf(out, "%*s%s\n", i ? indent : 0, "", lines.items[i]);
}

void write_wrapped(Buffer *out, const char *text) {
    if (!out->line_width) {
        buffer_puts(out, text);
        return;
    }
    while (*text) {
        size_t length = strcspn(text, "\n");
        write_wrapped_line(out, copy_string(out->ctx, text, length));
        text += length + (text[length] == '\n');
    }
}
