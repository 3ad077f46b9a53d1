// Locates modules by "HloModule" at the start of a line, without parsing them. The text before the selected
// module is replaced by spaces, so that errors have the line numbers of the original file.
#include "formats/hlo/import.h"

#include <string.h>

#include "base/text.h"

static const char module_keyword[] = "HloModule ";

void reject_non_hlo_ir(Context *ctx, Source source) {
    const char *text = source.data;
    if (starts_with(text, module_keyword))
        return;
    bool is_mlir_text =
        strstr(text, "func.func ") || strstr(text, "\"func.func\"") || strstr(text, "= stablehlo.");
    bool is_mlir_bytecode = starts_with(text, "ML\xefR");
    if (is_mlir_bytecode || (is_mlir_text && !strstr(text, module_keyword)))
        fail_as(
            ctx, FAILURE_NEEDS_CAPTURE,
            format_string(ctx,
                          "%s is StableHLO, which comes before partitioning; tpusim reads one device's HLO.\n"
                          "Convert it first: python -m tpusim capture %s -o OUT.hlo",
                          source.name, source.name));
    if (strstr(text, "## BEGIN_GRAPH") && !strstr(text, module_keyword))
        fail(ctx, "%s holds torch_xla's own IR; save it again with XLA_SAVE_TENSORS_FMT=hlo", source.name);
}

static const char *find_next_module(Source text, const char *search_start) {
    for (const char *match = strstr(search_start, module_keyword); match;
         match = strstr(match + 1, module_keyword))
        if (match == text.data || match[-1] == '\n')
            return match;
    return nullptr;
}

// Returns the first trailer line (from torch_xla or Markdown) after `start`, or `limit` if there is none.
static const char *find_module_end(const char *start, const char *limit) {
    const char *line = start;
    for (;;) {
        const char *line_end = memchr(line, '\n', (size_t)(limit - line));
        if (!line_end || line_end + 1 == limit)
            return limit;
        line = line_end + 1;
        if (starts_with(line, "## END_GRAPH") || starts_with(line, "Graph Hash") || starts_with(line, "```"))
            return line;
    }
}

static const char *get_module_name_at(Context *ctx, const char *start) {
    const char *name = start + strlen(module_keyword);
    return copy_string(ctx, name, strcspn(name, ", \r\n"));
}

static Source clear_preceding_text(Context *ctx, Source text, const char *start, size_t size) {
    size_t prefix_size = (size_t)(start - text.data);
    char *masked = copy_string(ctx, text.data, prefix_size + size);
    for (size_t i = 0; i < prefix_size; i++)
        if (masked[i] != '\n')
            masked[i] = ' ';
    return (Source){.name = text.name, .data = masked, .size = prefix_size + size};
}

Source select_module_text(Context *ctx, Source text, const char *prefix) {
    const char *start = find_next_module(text, text.data);
    if (!start)
        return text;
    const char *end = text.data + text.size;
    StringList names = {0};
    const char *best = nullptr;
    size_t best_size = 0;
    int match_count = 0;
    for (const char *next; start; start = next) {
        next = find_next_module(text, start + 1);
        size_t size = (size_t)(find_module_end(start, next ? next : end) - start);
        const char *name = get_module_name_at(ctx, start);
        PUSH(ctx, &names, name);
        if (prefix && !starts_with(name, prefix))
            continue;
        match_count++;
        if (size >= best_size) {
            best = start;
            best_size = size;
        }
    }
    if (!best)
        fail(ctx, "%s has no module whose name starts with '%s'; it has %s", text.name, prefix,
             join_strings(ctx, names, ", "));
    if (match_count > 1)
        add_warning(ctx, "of %d modules in %s, selected %s, the largest; --module selects another",
                    match_count, text.name, get_module_name_at(ctx, best));
    if (best_size == text.size)
        return text;
    return clear_preceding_text(ctx, text, best, best_size);
}
