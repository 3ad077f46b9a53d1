// Selects the settings of a request that affect its result, and formats them as flags.
#include "commands/flags.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"

const Option *find_result_option(const char *name) {
    const Option *const tables[] = {SIMULATION_OPTION_TABLES, WORKLOAD_OPTION_TABLES, SERVING_OPTION_TABLES,
                                    COLLECTIVE_OPTION_TABLES};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Option *option = tables[i]; option->name; option++)
            if (!strcmp(option->name, name))
                return option;
    return nullptr;
}

static bool is_effective_setting(const Request *request, int index) {
    const Option *option = find_result_option(request->settings.items[index].name);
    if (!option || !strcmp(option->name, "timeline"))
        return false;
    for (int later = index + 1; !is_option_repeatable(option) && later < request->settings.count; later++)
        if (!strcmp(request->settings.items[later].name, option->name))
            return false;
    return true;
}

StringList list_result_flags(Context *ctx, const Request *request) {
    StringList flags = {};
    for (int i = 0; i < request->settings.count; i++)
        if (is_effective_setting(request, i))
            PUSH(ctx, &flags, format_setting_flag(ctx, request->settings.items[i]));
    return flags;
}

static const char *quote_for_shell(Context *ctx, const char *value) {
    bool needs_quotes = false;
    for (const char *c = value; *c; c++)
        needs_quotes |= !isalnum((unsigned char)*c) && !strchr("%+,-./:=@_", *c);
    if (!needs_quotes)
        return value;
    Buffer quoted = buffer_new(ctx);
    for (const char *c = value; *c; c++)
        buffer_write(&quoted, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    return format_string(ctx, "'%s'", quoted.data);
}

const char *format_result_flags(Context *ctx, const Request *request) {
    Request *quoted = copy_request(ctx, request);
    for (int i = 0; i < quoted->settings.count; i++)
        quoted->settings.items[i].value = quote_for_shell(ctx, quoted->settings.items[i].value);
    return join_strings(ctx, list_result_flags(ctx, quoted), " ");
}
