// Reads input files into memory, and finds the files embedded in the library.
#pragma once

#include <stdio.h>

#include "base/context.h"

constexpr size_t MAX_INPUT_BYTES = (size_t)1 << 30; // after decompression

// File content, with the name used in messages. The functions below return null-terminated `data`.
typedef struct {
    const char *name;
    const char *data;
    size_t size;
} Source;

// The path "-" is standard input. Gzip data is decompressed.
Source read_source(Context *ctx, const char *path);
Source load_source_from_memory(Context *ctx, const char *name, const void *data, size_t size);

// Returns `source` as UTF-8 without a byte-order mark. Converts from UTF-16.
Source convert_to_utf8(Context *ctx, Source source);

// Warns about the first line of `text` that is not valid UTF-8.
void warn_unless_utf8(Context *ctx, Source text);

// Like fopen(), but fails on error, and closes the file when the context is freed.
FILE *open_file(Context *ctx, const char *path, const char *mode);

// Fails with "PATH: cannot ACTION: " and the description of the errno value `error`.
[[noreturn]] void fail_system(Context *ctx, const char *path, const char *action, int error);

bool is_existing_path(const char *path);
bool is_directory(const char *path);

// The files under configs/ and sim/report/page/assets/, embedded in the library.
// Sorted by name, which is the path in the source tree. An entry with a null name ends the array.
typedef Source EmbeddedFile;
extern const EmbeddedFile embedded_files[];

const EmbeddedFile *find_embedded_file(const char *path); // nullptr if there is none
