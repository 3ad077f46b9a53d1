// Finds commands, and their options and outputs, by name.
#pragma once

#include "commands/command.h"

const Command *get_command(size_t index); // nullptr if `index` is out of range
const Command *find_command(const char *name);

Option convert_output_to_option(const Output *output);

// Enumerates the command's options, then its outputs. Returns false if `index` is out of range.
bool get_command_option(const Command *command, size_t index, Option *option);
bool find_option(const Command *command, const char *name, Option *option);

// These fail for an unknown `name`, and suggest the nearest valid one.
const Command *require_command(Context *ctx, const char *name);
Option require_option(Context *ctx, const Command *command, const char *name);

// Renders `report` as "text", "json" or one of its command's outputs. Text is wrapped to out->line_width.
void render_report(Buffer *out, const json_t *report, const char *format);

// Enumerates the command's options and outputs in help order: by heading, common options first. Returns false
// if `index` is out of range.
bool get_grouped_option(const Command *command, size_t index, Option *option, const char **heading);
