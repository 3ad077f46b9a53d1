// Reads a program in any supported format, which is detected from the content.
#pragma once

#include "base/file.h"
#include "base/list.h"
#include "hlo/ir.h"

typedef struct {
    const char *loop_name; // nullptr for every loop whose trip count depends on data
    int64_t count;
} TripCountOverride;

typedef LIST(TripCountOverride) TripCounts;

typedef struct {
    const char *module_name; // a prefix that selects a module of a profile or a dump directory; or nullptr
    TripCounts trip_counts;
} ProgramConfig;

// `path` is HLO text or protobuf, an XProf profile, a SCALE-Sim layer file, or a dump directory.
const Module *read_program(Context *ctx, const char *path, const ProgramConfig *config);
const Module *read_program_source(Context *ctx, Source source, const ProgramConfig *config);

// Parses in-memory HLO text, such as a generated workload. `text` must outlive the module.
const Module *parse_program_text(Context *ctx, const char *name, const char *text);

// Fails with instructions for partitioning unless `module` has per-device shapes.
void require_per_device(Context *ctx, const Module *module);

// Returns the files of one module in a `directory` of XLA (--xla_dump_to) or XProf, in order of preference;
// fails if there is none. `prefix` is a prefix of the module's name, or nullptr to select the largest module.
StringList list_module_dumps(Context *ctx, const char *directory, const char *prefix);

// Returns the path of the latest profile in `directory`, or nullptr.
const char *find_latest_profile(Context *ctx, const char *directory);

// Returns every possible input in `directory`: profiles, module dumps and a model's config.json.
StringList list_readable_files(Context *ctx, const char *directory);
