// Seeded random programs, for property tests.
#pragma once

#include "base/context.h"

typedef struct {
    const char *text;
    double matmul_flops; // of the live ops, averaged over the devices
} RandomProgram;

// A loop of matmuls, elementwise ops, reductions, branches by device and overlapping collectives, on 16
// partitions.
RandomProgram generate_random_program(Context *ctx, uint64_t seed);

// `body` is the lines of a loop body that reads `x` and `w` and defines `y`, all bf16[size,size]. It may use
// the reducer `sum`.
const char *build_loop_program(Context *ctx, int partition_count, int matrix_size, int64_t trips,
                               const char *body);

// These return the report of `run` with `options`, its step time, and its op called `name` or nullptr.
struct json_t *run_program(Context *ctx, const char *text, const char *options);
double simulate_step_time(Context *ctx, const char *text, const char *options);
struct json_t *find_report_op(const struct json_t *report, const char *name);
