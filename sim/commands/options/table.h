// Option tables. A row has an option's name and help, and the field of a config struct that stores its value.
#pragma once

#include "base/settings.h"
#include "base/units.h"

typedef struct Option Option;

// Stores `text` in `field`, or fails with a usage error that names the option.
typedef void OptionParser(Context *ctx, const Option *option, const char *text, void *field);

// A table is terminated by {}.
struct Option {
    const char *name;     // without the dashes
    const char *argument; // placeholder for the value in help; nullptr for a switch
    const char *help;     // nullptr for a key that is valid only in files
    OptionParser *parse;  // nullptr if the option is read by name
    size_t offset, size;  // of the field
    union {
        struct {
            int64_t min, max;
        } integer;
        struct {
            Unit unit;
            double min, max;
        } number;
        const char *const *choices; // nullptr-terminated
    };
};

OptionParser parse_switch_option, parse_on_off_option, parse_string_option, parse_string_list_option,
    parse_integer_option, parse_integer_list_option, parse_number_option, parse_choice_option;

// Initializers that bind a row to `member` of the including file's `Config` typedef. An integer or a choice
// may be stored in any integer type or an OptionalInteger, and a number in a double or an OptionalNumber.
#define PARSED_FIELD(member, parser)                                                                         \
    .parse = (parser), .offset = offsetof(Config, member), .size = sizeof((Config){}.member)
#define SWITCH_FIELD(member) PARSED_FIELD(member, parse_switch_option)
#define ON_OFF_FIELD(member) PARSED_FIELD(member, parse_on_off_option)
#define STRING_FIELD(member) PARSED_FIELD(member, parse_string_option)
#define STRING_LIST_FIELD(member) PARSED_FIELD(member, parse_string_list_option)
#define INTEGER_FIELD(member, min, max) PARSED_FIELD(member, parse_integer_option), .integer = {min, max}
#define INTEGER_LIST_FIELD(member) PARSED_FIELD(member, parse_integer_list_option)
#define NUMBER_FIELD(member, unit, min, max)                                                                 \
    PARSED_FIELD(member, parse_number_option), .number = {unit, min, max}
#define CHOICE_FIELD(member, names) PARSED_FIELD(member, parse_choice_option), .choices = (names)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, nullptr})

// Stores in `config` each option of `table` that `settings` has: its last value, or all if it repeats.
void parse_options(Context *ctx, const Option *table, const Settings *settings, void *config);

// Returns the first option of `table` that is in `settings`, or nullptr.
const Option *find_specified_option(const Option *table, const Settings *settings);

// Returns the index of `text` in the nullptr-terminated `choices`, ignoring case. Fails if it is absent.
int find_choice(Context *ctx, const char *option_name, const char *text, const char *const *choices);

// An option is repeatable if its placeholder has the form KEY=VALUE or its help ends with MAY_REPEAT.
#define MAY_REPEAT "; may repeat"
bool is_option_repeatable(const Option *option);

// Returns the path in `value` if the option's placeholder contains FILE, DIR or PATH, alone or as in
// NAME=FILE.npy; otherwise nullptr. Such files are protected from being overwritten by outputs.
const char *get_option_input_path(const Option *option, const char *value);
