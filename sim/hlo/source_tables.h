// Source locations of ops. Recent HLO stores them in a stack frame index, whose tables are 1-based.
#pragma once

#include "hlo/ir.h"

typedef struct {
    int64_t file, line;
} FileLocation;

typedef struct {
    const char *file; // nullptr if unknown
    int line;
    bool is_user_code; // not in an installed library
} SourceLine;

typedef struct {
    StringList files;
    LIST(FileLocation) locations;
    LIST(SourceLine) frames; // per frame: the innermost user line of its stack, else the innermost line
} SourceTables;

// Appends a frame; `files` and `locations` must be complete. `parent` is the caller's frame id, or 0.
void add_stack_frame(Context *ctx, SourceTables *tables, int64_t location, int64_t parent);

// Sets the source file and line of `instruction` from `frame`, if `tables` has it.
void set_source_location(const SourceTables *tables, int64_t frame, Instruction *instruction);

// Returns false for installed libraries. JAX omits its own frames, but not those of Flax, optax or Python's
// standard library.
bool is_user_file(const char *path);
