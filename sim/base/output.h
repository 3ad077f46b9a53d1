// Resolves output paths, and writes files atomically.
#pragma once

#include <sys/stat.h>

#include "base/context.h"

typedef struct {
    const char *path;   // as given by the user
    const char *target; // `path` with symbolic links resolved; need not exist
    int descriptor;     // for "-", /dev/stdout or /dev/fd/N; otherwise -1
    int error;          // errno of stat(); 0 if the file exists
    struct stat status; // valid if `error` is 0
} Location;

// The path "-" resolves to `dash_descriptor`: standard input or standard output.
Location resolve_location(Context *ctx, const char *path, int dash_descriptor);

// Returns true if a write creates or replaces a regular file. Descriptors, pipes and devices are written in
// place.
bool is_replaced_on_write(const Location *location);

// Character devices (terminals, /dev/null) store no data, so two paths to one device do not count as the same
// file.
bool is_same_file(Context *ctx, const Location *a, const Location *b);

// Fails as write_file() would, as far as can be determined without writing. Leaves no file behind.
void require_writable(Context *ctx, const Location *location);

// Replaces `path` atomically, once all of `data` is written. "-" is standard output.
void write_file(Context *ctx, const char *path, const void *data, size_t size);
