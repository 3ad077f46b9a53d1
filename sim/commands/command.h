// A command converts a request to a report, which is a JSON tree. Every output is rendered from that tree
// alone, so formats are consistent and a saved report can be rendered again.
#pragma once

#include "base/json.h"
#include "commands/options/options.h"
#include "report/saved.h"

// `report` may have been read from a file, so a renderer must treat it as untrusted.
typedef void Renderer(Buffer *out, const json_t *report);

// An output format, which defines the option --NAME FILE. `execute` sees that option, and adds the data that
// `render` needs.
typedef struct {
    const char *name;
    Renderer *render;
    const char *help;
} Output;

typedef struct RequestFiles RequestFiles; // see files.h

typedef struct {
    const char *name;
    const char *argument; // placeholder for the positional argument; nullptr if there is none
    const char *summary;
    const char *example;
    const Option *const *options; // nullptr-terminated array of tables
    // Fills in the report. The caller adds `format`, `command` and `warnings`.
    void (*execute)(Context *ctx, const Request *request, json_t *report);
    Renderer *render_text;         // the caller prints the warnings after it
    const Output *outputs;         // terminated by {0}; may be nullptr
    bool is_text_machine_readable; // warnings go to "notes" instead of the text
    bool has_non_file_argument;    // the argument is a size or a name, not a path
    bool has_two_inputs;           // the second is in Request.second
    // Optional. Adds the files that the command uses besides its argument, input options and outputs.
    void (*add_files)(Context *ctx, const Request *request, RequestFiles *files);
} Command;

extern const Command run_command, inspect_command, compare_command, gemm_command, collective_command,
    systolic_command, model_command, sweep_command, plan_command, validate_command, list_command,
    show_command, report_command, serve_command, diff_command;
