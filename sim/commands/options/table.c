// The parsers of the common value types, and the loop that applies a table.
#include "commands/options/table.h"

#include <string.h>
#include <strings.h>

#include "base/optional.h"
#include "base/text.h"

bool is_option_repeatable(const Option *option) {
    return (option->argument && strchr(option->argument, '=')) || ends_with(option->help, MAY_REPEAT);
}

const char *get_option_input_path(const Option *option, const char *value) {
    static const char *const path_placeholders[] = {"FILE", "DIR", "PATH"};
    bool is_input_path = false;
    for (int i = 0; i < COUNT_OF(path_placeholders) && option->argument; i++)
        is_input_path |= strstr(option->argument, path_placeholders[i]) != nullptr;
    if (!is_input_path)
        return nullptr;
    const char *equals = strchr(option->argument, '=') ? strchr(value, '=') : nullptr;
    return equals ? equals + 1 : value;
}

static void store_integer(const Option *option, void *field, int64_t value) {
    if (option->size == sizeof(OptionalInteger))
        *(OptionalInteger *)field = (OptionalInteger){true, value};
    else if (option->size == sizeof(int64_t))
        *(int64_t *)field = value;
    else if (option->size == sizeof(int))
        *(int *)field = (int)value;
    else
        *(uint8_t *)field = (uint8_t)value;
}

int find_choice(Context *ctx, const char *option_name, const char *text, const char *const *choices) {
    StringList valid_names = {};
    for (int i = 0; choices[i]; i++) {
        if (!strcasecmp(text, choices[i]))
            return i;
        PUSH(ctx, &valid_names, choices[i]);
    }
    fail_usage(ctx, "--%s %s: expected one of %s%s", option_name, text, join_strings(ctx, valid_names, ", "),
               suggest_name(ctx, text, valid_names));
}

void parse_switch_option(Context *, const Option *, const char *, void *field) {
    *(bool *)field = true;
}

void parse_on_off_option(Context *ctx, const Option *option, const char *text, void *field) {
    *(bool *)field = find_choice(ctx, option->name, text, NAMES("off", "on", "false", "true", "0", "1")) % 2;
}

void parse_string_option(Context *, const Option *, const char *text, void *field) {
    *(const char **)field = text;
}

void parse_string_list_option(Context *ctx, const Option *, const char *text, void *field) {
    PUSH(ctx, (StringList *)field, text);
}

void parse_integer_option(Context *ctx, const Option *option, const char *text, void *field) {
    int64_t value;
    if (!parse_integer(text, &value) || value < option->integer.min || value > option->integer.max)
        fail_usage(ctx, "--%s %s: expected a whole number from %" PRId64 " to %" PRId64, option->name, text,
                   option->integer.min, option->integer.max);
    store_integer(option, field, value);
}

void parse_integer_list_option(Context *ctx, const Option *option, const char *text, void *field) {
    StringList items = split_string(ctx, text, ',');
    IntList values = {};
    for (int i = 0; i < items.count; i++) {
        int64_t value;
        if (!parse_integer(items.items[i], &value))
            fail_usage(ctx, "--%s %s: expected whole numbers separated by commas", option->name, text);
        PUSH(ctx, &values, value);
    }
    *(IntList *)field = values;
}

void parse_number_option(Context *ctx, const Option *option, const char *text, void *field) {
    double value = 0;
    const char *error = parse_quantity(text, option->number.unit, &value);
    if (error || value < 0)
        fail_usage(ctx, "--%s %s: %s", option->name, text, error ? error : "it cannot be negative");
    if (value < option->number.min || value > option->number.max)
        fail_usage(ctx, "--%s %s: expected from %g to %g%s", option->name, text, option->number.min,
                   option->number.max, option->number.unit == UNIT_SECONDS ? " seconds" : "");
    if (option->size == sizeof(OptionalNumber))
        *(OptionalNumber *)field = (OptionalNumber){true, value};
    else
        *(double *)field = value;
}

void parse_choice_option(Context *ctx, const Option *option, const char *text, void *field) {
    store_integer(option, field, find_choice(ctx, option->name, text, option->choices));
}

void parse_options(Context *ctx, const Option *table, const Settings *settings, void *config) {
    for (const Option *option = table; option->name; option++) {
        const char *last_value = option->parse ? get_setting(settings, option->name, nullptr) : nullptr;
        if (!last_value)
            continue;
        void *field = (char *)config + option->offset;
        bool is_repeatable = option->help && is_option_repeatable(option);
        if (!is_repeatable)
            option->parse(ctx, option, last_value, field);
        for (int i = 0; is_repeatable && i < settings->count; i++)
            if (!strcmp(settings->items[i].name, option->name))
                option->parse(ctx, option, settings->items[i].value, field);
    }
}

const Option *find_specified_option(const Option *table, const Settings *settings) {
    for (const Option *option = table; option->name; option++)
        if (has_setting(settings, option->name))
            return option;
    return nullptr;
}
