// One side of a diff: a saved result or a new simulation.
#pragma once

#include "base/json.h"
#include "engine/engine.h"
#include "study/result/ratio_error.h"

// A string that is missing from the report is "".
typedef struct {
    const char *name, *category, *shape, *op_name;
    const char *source; // such as "model.py:12"; `file` is its base name, and `line` its line
    const char *file;
    int line;
    double execution_count, total_s;
    double flops, hbm_bytes; // of one execution
    double fused_op_count;   // 0 if not a fusion, or if the body is unknown (release 1.0)
    StringList fused_scopes;
} DiffOp;

typedef struct {
    const char *input; // as the user named it
    bool is_saved;
    const json_t *saved; // the whole saved result, or nullptr
    const char *name, *version;
    const char *slice_name; // such as "v5p-128"
    double slice_count;
    StringList changes; // the flags that changed the machine
    StringList flags;   // all flags except the slice; only `changes` for releases up to 1.1
    double step_time_s, step_time_low_s, step_time_high_s; // the range is 0 in a result of release 1.0
    Breakdown breakdown;
    double flops, hbm_bytes, hbm_peak_bytes, hbm_size_bytes;
    bool fits, compiles, is_lower_bound;
    PredictionError error;
    LIST(DiffOp) ops;         // of the reported device
    double unlisted_op_count; // ops that --top omitted from a saved result
    StringList warnings;
} DiffSide;
