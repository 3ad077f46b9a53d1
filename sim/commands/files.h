// The files that a request reads and writes, as declared by its command's tables. Used to prevent an output
// from overwriting an input or another output.
#pragma once

#include "base/list.h"
#include "base/output.h"
#include "commands/command.h"

typedef struct {
    const char *label; // for messages: "--csv ops.csv"
    Location location;
} RequestFile;

struct RequestFiles {
    LIST(RequestFile) inputs, outputs;
};

// `label_prefix` identifies the file's origin in messages, such as "--config". An input directory adds the
// files in it that tpusim can read.
void add_input_file(Context *ctx, RequestFiles *files, const char *label_prefix, const char *path);
void add_output_file(Context *ctx, RequestFiles *files, const char *label_prefix, const char *path);

RequestFiles list_request_files(Context *ctx, const Command *command, const Request *request);

// Return the input or output that is the same file as `location`, or nullptr.
const RequestFile *find_input_file(Context *ctx, const RequestFiles *files, const Location *location);
const RequestFile *find_output_file(Context *ctx, const RequestFiles *files, const Location *location);

// Fails for an output that is also an input or another output, or that cannot be written.
void require_safe_outputs(Context *ctx, const RequestFiles *files);
