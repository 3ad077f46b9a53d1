// Merges the options of a saved run with the user's, which take precedence.
#include "commands/baseline.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "commands/catalog.h"
#include "study/workload.h"

static bool has_option_named(const Option *table, const char *name) {
    for (; table->name; table++)
        if (!strcmp(table->name, name))
            return true;
    return false;
}

static bool has_option_from(const Request *request, const Option *table) {
    for (int i = 0; i < request->settings.count; i++)
        if (has_option_named(table, request->settings.items[i].name))
            return true;
    return false;
}

// Each flag is "--name" or "--name value".
static void add_saved_flags(Context *ctx, Request *options, StringList flags) {
    for (int i = 0; i < flags.count; i++) {
        const char *name = flags.items[i] + strspn(flags.items[i], "-");
        size_t length = strcspn(name, " ");
        add_request_option(ctx, options, copy_string(ctx, name, length),
                           name + length + (name[length] == ' '));
    }
}

static void add_saved_count(Context *ctx, Request *options, const char *name, double count, double minimum) {
    if (count >= minimum)
        add_request_option(ctx, options, name, format_string(ctx, "%.0f", count));
}

// The resolved degrees multiply to the device count, so they apply only together and on the same slice.
static void add_resolved_sharding(Context *ctx, Request *options, const json_t *sharding) {
    for (const Option *option = sharding_options; option->name; option++) {
        const char *key = join_strings(ctx, split_string(ctx, option->name, '-'), "_");
        add_saved_count(ctx, options, option->name, get_number(sharding, key), 2);
    }
    if (get_number(sharding, "pipeline") > 1 && *get_string(sharding, "pipeline_schedule"))
        add_request_option(ctx, options, "pipeline-schedule", get_string(sharding, "pipeline_schedule"));
}

// Releases 1.0 and 1.1 saved no `options`, only the changes to the machine and a model's resolved workload.
static void recover_options(Context *ctx, Request *options, const json_t *saved,
                            const Request *user_request) {
    add_saved_flags(ctx, options, get_strings(ctx, saved, "changes"));
    add_saved_count(ctx, options, "slices", get_number(saved, "slice.slices"), 2);
    bool is_same_slice = !strcasecmp(get_string_option(user_request, "on", get_string(saved, "slice.name")),
                                     get_string(saved, "slice.name")) &&
                         !has_option(user_request, "slices");
    const json_t *workload = get_json(saved, "workload"), *mesh = get_json(saved, "placement.mesh");
    if (!workload) {
        IntList sizes = {};
        for (size_t i = 0; i < json_array_size(mesh); i++)
            PUSH(ctx, &sizes, json_integer_value(json_array_get(mesh, i)));
        if (sizes.count > 1 && is_same_slice)
            add_request_option(ctx, options, "mesh", join_integers(ctx, sizes, ","));
        return;
    }
    if (*get_string(workload, "phase"))
        add_request_option(ctx, options, "phase", get_string(workload, "phase"));
    add_saved_count(ctx, options, "batch", get_number(workload, "batch"), 1);
    add_saved_count(ctx, options, "seq", get_number(workload, "seq"), 1);
    add_saved_count(ctx, options, "accumulate", get_number(workload, "sharding.accumulate"), 2);
    if (is_same_slice && !has_option_from(user_request, sharding_options))
        add_resolved_sharding(ctx, options, get_json(workload, "sharding"));
    add_warning(
        ctx,
        "the saved result is from release %s, which recorded a model's phase, batch, sequence length and "
        "sharding, but not options such as --remat or --dtype; give those again, or save it again",
        get_string(saved, "version"));
}

// An option of the form KEY=VALUE is overridden key by key, so that a repeated `--set KEY=2x` applies once.
static bool is_overridden(const Option *option, const char *value, const Request *user_request) {
    if (option->argument && has_option_named(placement_options, option->name))
        return has_option(user_request, "mesh") || has_option(user_request, "devices") ||
               has_option(user_request, "device-assignment");
    const char *equals = is_option_repeatable(option) ? strchr(value, '=') : nullptr;
    size_t key_length = equals ? (size_t)(equals - value) + 1 : 0;
    for (int i = 0; i < user_request->settings.count; i++) {
        Setting setting = user_request->settings.items[i];
        if (!strcmp(setting.name, option->name) && !strncasecmp(setting.value, value, key_length))
            return true;
    }
    return false;
}

typedef struct {
    const Request *request;
    bool is_model;
} InputQuery;

static void classify_input(Context *ctx, void *argument) {
    InputQuery *query = argument;
    query->is_model = load_input_preset(ctx, copy_request(ctx, query->request)) != nullptr;
}

static bool is_applicable_to_input(const char *name, bool is_model) {
    if (is_model)
        return !has_option_named(program_options, name);
    const Option *const tables[] = {MODEL_OPTION_TABLES};
    for (int i = 0; i < COUNT_OF(tables); i++)
        if (has_option_named(tables[i], name))
            return false;
    return true;
}

void apply_baseline_options(Context *ctx, const Command *command, const json_t *saved, Request *request) {
    Request options = {}, merged = {};
    if (get_json(saved, "options")) {
        add_saved_flags(ctx, &options, get_strings(ctx, saved, "options"));
    } else {
        add_request_option(ctx, &options, "on", get_string(saved, "slice.name"));
        recover_options(ctx, &options, saved, request);
    }
    InputQuery query = {.request = request};
    run_in_child_context(ctx, classify_input, &query);
    for (int i = 0; i < options.settings.count; i++) {
        Setting setting = options.settings.items[i];
        Option option;
        if (find_option(command, setting.name, &option) &&
            is_applicable_to_input(option.name, query.is_model) &&
            !is_overridden(&option, setting.value, request))
            PUSH(ctx, &merged.settings, setting);
    }
    for (int i = 0; i < request->settings.count; i++)
        PUSH(ctx, &merged.settings, request->settings.items[i]);
    request->settings = merged.settings;
}
