// Lists the files that a request uses, and rejects an output that would overwrite another of them.
#include "commands/files.h"

#include <string.h>
#include <unistd.h>

#include "commands/catalog.h"
#include "formats/program.h"

static RequestFile create_request_file(Context *ctx, const char *label_prefix, const char *path,
                                       int standard_descriptor) {
    return (RequestFile){format_string(ctx, "%s %s", label_prefix, path),
                         resolve_location(ctx, path, standard_descriptor)};
}

void add_input_file(Context *ctx, RequestFiles *files, const char *label_prefix, const char *path) {
    PUSH(ctx, &files->inputs, create_request_file(ctx, label_prefix, path, STDIN_FILENO));
    if (!is_directory(path))
        return;
    StringList entries = list_readable_files(ctx, path);
    for (int i = 0; i < entries.count; i++)
        PUSH(ctx, &files->inputs, create_request_file(ctx, label_prefix, entries.items[i], STDIN_FILENO));
}

void add_output_file(Context *ctx, RequestFiles *files, const char *label_prefix, const char *path) {
    if (!*path)
        fail_usage(ctx, "%s needs a file's name, or - for standard output", label_prefix);
    PUSH(ctx, &files->outputs, create_request_file(ctx, label_prefix, path, STDOUT_FILENO));
}

RequestFiles list_request_files(Context *ctx, const Command *command, const Request *request) {
    RequestFiles files = {0};
    // An in-memory input is protected by name, because the caller may have read it from that file.
    if (request->input && !command->has_non_file_argument)
        add_input_file(ctx, &files, "the input", request->input);
    for (const Option *const *table = command->options; *table; table++)
        for (const Option *option = *table; option->name; option++) {
            StringList values = get_option_values(ctx, request, option->name);
            for (int i = 0; i < values.count; i++) {
                const char *path = get_option_input_path(option, values.items[i]);
                if (path)
                    add_input_file(ctx, &files, format_string(ctx, "--%s", option->name), path);
            }
        }
    for (const Output *output = command->outputs; output && output->name; output++) {
        const char *path = get_string_option(request, output->name, nullptr);
        if (path)
            add_output_file(ctx, &files, format_string(ctx, "--%s", output->name), path);
    }
    if (command->add_files)
        command->add_files(ctx, request, &files);
    return files;
}

// Only regular files match: writing to a pipe or socket destroys no input.
const RequestFile *find_input_file(Context *ctx, const RequestFiles *files, const Location *location) {
    if (location->error || !S_ISREG(location->status.st_mode))
        return nullptr;
    for (int i = 0; i < files->inputs.count; i++)
        if (is_same_file(ctx, &files->inputs.items[i].location, location))
            return &files->inputs.items[i];
    return nullptr;
}

const RequestFile *find_output_file(Context *ctx, const RequestFiles *files, const Location *location) {
    for (int i = 0; i < files->outputs.count; i++)
        if (is_same_file(ctx, &files->outputs.items[i].location, location))
            return &files->outputs.items[i];
    return nullptr;
}

// Replacing the file to which `descriptor` is redirected would discard that stream's output.
static void reject_redirected_output(Context *ctx, const RequestFile *output, int descriptor,
                                     const char *name) {
    Location stream = resolve_location(ctx, "-", descriptor);
    if (is_replaced_on_write(&output->location) && is_same_file(ctx, &output->location, &stream))
        fail_usage(ctx, "%s is the same file as %s; name another file", output->label, name);
}

void require_safe_outputs(Context *ctx, const RequestFiles *files) {
    for (int i = 0; i < files->outputs.count; i++) {
        const RequestFile *output = &files->outputs.items[i];
        const RequestFile *input = find_input_file(ctx, files, &output->location);
        const RequestFile *other = input ? input : find_output_file(ctx, files, &output->location);
        if (other && other != output)
            fail_usage(ctx, "%s is the same file as %s, and would overwrite it; name another file",
                       output->label, other->label);
        reject_redirected_output(ctx, output, STDOUT_FILENO, "standard output");
        reject_redirected_output(ctx, output, STDERR_FILENO, "standard error");
        require_writable(ctx, &output->location);
    }
}
