// A report's timeline as validated profiler events, in integer picoseconds.
#pragma once

#include "base/json.h"
#include "base/list.h"

// A profile has one module, so any id would do.
constexpr int PROFILE_PROGRAM_ID = 1;

// The lines of a device, with the ids and names that real profiles give them.
constexpr int STEPS_LINE = 1;
constexpr int MODULES_LINE = 2;
constexpr int OPS_LINE = 3;
constexpr int ASYNC_LINE = 4;
constexpr char DEVICE_PLANE_NAME[] = "/device:TPU:0";
constexpr char MODULES_LINE_NAME[] = "XLA Modules";
constexpr char OPS_LINE_NAME[] = "XLA Ops";
constexpr char ASYNC_LINE_NAME[] = "Async XLA Ops";

// Metadata shared by all executions of an op.
typedef struct {
    const char *name, *text, *category, *shape, *op_name, *source, *bound, *note;
    int64_t flops, hbm_bytes;
} ProfileOp;

typedef struct {
    int op_index;       // index into ProfileEvents.ops
    const char *stream; // the stream's name
    int64_t start_ps, duration_ps;
    int64_t repeat_count; // if not 0, the event stands for this many iterations of the loop at `op_index`
} ProfileEvent;

typedef LIST(ProfileEvent) ProfileLine;

typedef struct {
    const char *module; // "name(program id)"
    int64_t step_ps;
    LIST(ProfileOp) ops;
    ProfileLine core, async; // each in order of start
} ProfileEvents;

// Returns the events of one device's `spans`. Fails if `spans` is missing or invalid.
ProfileEvents read_events(Context *ctx, const json_t *report, const json_t *spans);

// Replaces each fast-forwarded loop event with copies of the preceding iteration, if the profile then has at
// most `limit` events.
void unroll_loop_events(Context *ctx, ProfileEvents *events, int limit);

// Fails unless `value` is a number of seconds that a profile can hold. `description` names it in the message.
int64_t read_picoseconds(Context *ctx, const json_t *value, const char *description);
