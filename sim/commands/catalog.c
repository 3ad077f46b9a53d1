// The command registry, and rendering of a report in a requested format.
#include "commands/catalog.h"

#include <string.h>

#include "base/text.h"
#include "report/redact.h"
#include "report/text/wrap.h"

static const Command *const commands[] = {
    &run_command,      &compare_command, &diff_command,  &gemm_command, &collective_command,
    &systolic_command, &serve_command,   &model_command, &plan_command, &sweep_command,
    &validate_command, &inspect_command, &list_command,  &show_command, &report_command,
};

const Command *get_command(size_t index) {
    return index < (size_t)COUNT_OF(commands) ? commands[index] : nullptr;
}

const Command *find_command(const char *name) {
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(commands[i]->name, name))
            return commands[i];
    return nullptr;
}

const Command *require_command(Context *ctx, const char *name) {
    const Command *command = find_command(name);
    if (command)
        return command;
    StringList valid_names = {0};
    for (int i = 0; i < COUNT_OF(commands); i++)
        PUSH(ctx, &valid_names, commands[i]->name);
    fail_usage(ctx, "there is no command '%s'%s", name, suggest_name(ctx, name, valid_names));
}

Option convert_output_to_option(const Output *output) {
    return (Option){output->name, "FILE", .help = output->help};
}

bool get_command_option(const Command *command, size_t index, Option *option) {
    for (const Option *const *table = command->options; *table; table++)
        for (const Option *row = *table; row->name; row++)
            if (!index--) {
                *option = *row;
                return true;
            }
    for (const Output *output = command->outputs; output && output->name; output++)
        if (!index--) {
            *option = convert_output_to_option(output);
            return true;
        }
    return false;
}

bool find_option(const Command *command, const char *name, Option *option) {
    for (size_t i = 0; get_command_option(command, i, option); i++)
        if (!strcmp(option->name, name))
            return true;
    return false;
}

Option require_option(Context *ctx, const Command *command, const char *name) {
    Option option;
    if (find_option(command, name, &option))
        return option;
    StringList valid_names = {0};
    for (size_t i = 0; get_command_option(command, i, &option); i++)
        PUSH(ctx, &valid_names, format_string(ctx, "--%s", option.name));
    fail_usage(ctx, "%s has no option --%s%s", command->name, name,
               suggest_name(ctx, format_string(ctx, "--%s", name), valid_names));
}

static void render_warnings(Buffer *out, const json_t *report) {
    const json_t *warnings = get_json(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        buffer_printf(out, "%swarning: %s\n", i ? "" : "\n",
                      make_printable(out->ctx, get_string(json_array_get(warnings, i), "")));
}

// Word-wraps the output of `render`. Renderers only have to fit their tables to the line width.
static void render_wrapped(Buffer *out, const json_t *report, Renderer *render) {
    Buffer text = buffer_new(out->ctx);
    text.line_width = out->line_width;
    render(&text, report);
    write_wrapped(out, text.data);
}

void render_report(Buffer *out, const json_t *report, const char *format) {
    const Command *command = require_command(out->ctx, get_string(report, "command"));
    if (!strcmp(format, "json")) {
        write_json(out, report, JSON_INDENT(1));
        buffer_puts(out, "\n");
        return;
    }
    if (!strcmp(format, "text")) {
        if (command->is_text_machine_readable) {
            command->render_text(out, report);
        } else {
            render_wrapped(out, report, command->render_text);
            render_wrapped(out, report, render_warnings);
        }
        return;
    }
    if (!strcmp(format, "notes")) {
        if (command->is_text_machine_readable)
            render_wrapped(out, report, render_warnings);
        return;
    }
    for (const Output *output = command->outputs; output && output->name; output++)
        if (!strcmp(output->name, format)) {
            bool is_shareable =
                !strcmp(format, "html") || !strcmp(format, "trace") || !strcmp(format, "xplane");
            output->render(out, is_shareable ? strip_directories(out->ctx, report) : report);
            return;
        }
    fail_usage(out->ctx, "a report of %s cannot be rendered as %s", command->name, format);
}
