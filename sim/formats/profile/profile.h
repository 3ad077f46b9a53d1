// XProf profiles: an HLO module and, separately, its measured times.
#pragma once

#include "base/file.h"
#include "hlo/ir.h"

typedef struct {
    const char *name;
    const char *category; // the profiler's hlo_category, or ""
    double time_s;        // per execution: the median across runs of each run's mean
    double count;         // executions in one run of the module
} MeasuredOp;

// Only `validate` reads the times. A prediction receives only the module.
typedef struct {
    const Module *module;
    const char *generation; // such as "v6e"; nullptr if not recorded
    const char *slice;      // such as "v5p-128"; only in profiles that tpusim writes
    int run_count;
    double step_time_s;   // median across runs, excluding the wait for other cores to launch
    LIST(MeasuredOp) ops; // leaves only: no while, call or conditional
} Profile;

// `module_name` is a prefix of a module's name, or nullptr for the module with the largest total time.
const Profile *read_profile(Context *ctx, Source source, const char *module_name);

Module *read_profiled_module(Context *ctx, Source source, const char *module_name); // ignores times

// The profiler's metadata for an op. Every field except `text` may be nullptr or 0.
typedef struct {
    const char *text; // the HLO instruction, with operand shapes
    const char *category, *op_name, *source;
    double flops, bytes; // from XLA's cost analysis
} ProfiledOp;
