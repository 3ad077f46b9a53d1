// Looks up and parses a request's options.
#include "commands/request.h"

#include <math.h>
#include <string.h>

void add_request_option(Context *ctx, Request *request, const char *name, const char *value) {
    add_setting(ctx, &request->settings, name, value);
}

Request *copy_request(Context *ctx, const Request *request) {
    Request *copy = copy_array(ctx, request, 1, sizeof *request);
    copy->settings.items = copy_array(ctx, request->settings.items, request->settings.count, sizeof(Setting));
    copy->settings.capacity = copy->settings.count;
    return copy;
}

const char *format_setting_flag(Context *ctx, Setting setting) {
    return format_string(ctx, "--%s%s%s", setting.name, *setting.value ? " " : "", setting.value);
}

Source read_request_input(Context *ctx, const Request *request) {
    if (!request->input)
        fail_usage(ctx, "name a file to read, or - for standard input");
    if (request->data)
        return load_source_from_memory(ctx, request->input, request->data, request->data_size);
    return read_source(ctx, request->input);
}

const char *get_string_option(const Request *request, const char *name, const char *default_value) {
    return get_setting(&request->settings, name, default_value);
}

const char *get_required_option(Context *ctx, const Request *request, const char *name) {
    const char *value = get_string_option(request, name, nullptr);
    if (!value)
        fail_usage(ctx, "--%s is needed", name);
    return value;
}

StringList get_option_values(Context *ctx, const Request *request, const char *name) {
    StringList values = {0};
    for (int i = 0; i < request->settings.count; i++)
        if (!strcmp(request->settings.items[i].name, name))
            PUSH(ctx, &values, request->settings.items[i].value);
    return values;
}

bool has_option(const Request *request, const char *name) {
    return has_setting(&request->settings, name);
}

// Overwrites `*value` if the request has the option.
static void parse_if_specified(Context *ctx, const Request *request, Option option, void *value) {
    const char *text = get_string_option(request, option.name, nullptr);
    if (text)
        option.parse(ctx, &option, text, value);
}

int64_t get_integer_option(Context *ctx, const Request *request, const char *name, int64_t default_value,
                           int64_t min_value, int64_t max_value) {
    Option option = {name, .parse = parse_integer_option, .size = sizeof default_value,
                     .integer = {min_value, max_value}};
    parse_if_specified(ctx, request, option, &default_value);
    return default_value;
}

double get_quantity_option(Context *ctx, const Request *request, const char *name, Unit unit,
                           double default_value) {
    Option option = {name, .parse = parse_number_option, .size = sizeof default_value,
                     .number = {unit, 0, INFINITY}};
    parse_if_specified(ctx, request, option, &default_value);
    return default_value;
}

int get_choice_option(Context *ctx, const Request *request, const char *name, const char *const *choices,
                      int default_value) {
    const char *text = get_string_option(request, name, nullptr);
    return text ? find_choice(ctx, name, text, choices) : default_value;
}

bool get_on_off_option(Context *ctx, const Request *request, const char *name, bool default_value) {
    parse_if_specified(ctx, request, (Option){name, .parse = parse_on_off_option}, &default_value);
    return default_value;
}
