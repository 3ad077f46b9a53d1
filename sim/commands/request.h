// A command's input and named options, from the command line, the C API or Python. Only commands/ and api/
// read it; commands/options/ converts it to the typed configs that the other layers take.
#pragma once

#include "base/file.h"
#include "base/progress.h"
#include "commands/options/table.h"

typedef struct {
    const char *input; // the positional argument: a path, a model name, "1024x1024x1024"; or nullptr
    const void *data;  // if set, the content of `input`, which is then only a name
    size_t data_size;
    struct {
        const char *input;
        const void *data;
        size_t data_size;
    } second; // for a command with two inputs
    Settings settings;
    int line_width; // for wrapping terminal text; 0 disables wrapping
    Progress progress;
} Request;

// Adds a setting; neither string is copied. The last value of a name wins, except for get_option_values().
void add_request_option(Context *ctx, Request *request, const char *name, const char *value);
Request *copy_request(Context *ctx, const Request *request);

// Returns a flag such as "--on v6e-8".
const char *format_setting_flag(Context *ctx, Setting setting);

// Returns the input's content. Standard input can be read only once.
Source read_request_input(Context *ctx, const Request *request);

// Accessors for options that are not bound to a config field. An invalid or out-of-range value is a usage
// error.
const char *get_string_option(const Request *request, const char *name, const char *default_value);
const char *get_required_option(Context *ctx, const Request *request, const char *name);
StringList get_option_values(Context *ctx, const Request *request, const char *name);
bool has_option(const Request *request, const char *name);
int64_t get_integer_option(Context *ctx, const Request *request, const char *name, int64_t default_value,
                           int64_t min_value, int64_t max_value);
double get_quantity_option(Context *ctx, const Request *request, const char *name, Unit unit,
                           double default_value);
bool get_on_off_option(Context *ctx, const Request *request, const char *name, bool default_value);
int get_choice_option(Context *ctx, const Request *request, const char *name, const char *const *choices,
                      int default_value);
