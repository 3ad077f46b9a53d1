// Rescales events to the op's duration, merges consecutive stalls of one cause, and drops the middle of a
// long op.
#include "chip/tiles/trace.h"

#include <math.h>
#include <stdlib.h>

constexpr int MAX_FULLY_TRACED_STEPS = 24;
constexpr int HEAD_STEP_COUNT = 10;
constexpr int TAIL_STEP_COUNT = 6;
constexpr int MAX_EVENTS_PER_END = 300;

constexpr double MIN_SPAN_S = 5e-13; // below the engine's time resolution

const char *const tile_event_names[TILE_EVENT_KIND_COUNT] = {
    "in",   "out",   "move",   "send",  "use",  "mxu",    "vector", "work",  "startup",
    "fill", "input", "output", "drain", "vmem", "scalar", "link",   "slowed"};

static void skip_event(TileTrace *trace, const TileEvent *event) {
    if (event->kind == TILE_USE) // occupies no unit
        return;
    bool is_first = trace->skipped_to_s == 0;
    trace->skipped_from_s = is_first ? event->start_s : fmin(trace->skipped_from_s, event->start_s);
    trace->skipped_to_s = fmax(trace->skipped_to_s, event->end_s);
}

// One step of a kernel can hold any number of events, so those of the first and last steps are limited too.
static void record_event(TileTrace *trace, TileEvent event) {
    trace->total_s[event.kind] += event.end_s - event.start_s;
    trace->total_bytes[event.kind] += event.bytes;
    if (trace->step_count > MAX_FULLY_TRACED_STEPS && event.step >= HEAD_STEP_COUNT &&
        event.step < trace->step_count - TAIL_STEP_COUNT) {
        skip_event(trace, &event);
    } else if (event.kind == TILE_USE || trace->events.count < MAX_EVENTS_PER_END) {
        PUSH(trace->ctx, &trace->events, event);
    } else {
        TileEvent *oldest = &trace->tail_events[trace->tail_event_count % MAX_EVENTS_PER_END];
        if (trace->tail_event_count++ >= MAX_EVENTS_PER_END)
            skip_event(trace, oldest);
        *oldest = event;
    }
}

static void end_stall(TileTrace *trace) {
    if (trace->open_stall.end_s > trace->open_stall.start_s)
        record_event(trace, trace->open_stall);
    trace->open_stall = (TileEvent){0};
}

// Times are already rescaled. Consecutive stalls of one cause are merged.
static void add_span(TileTrace *trace, TileEventKind kind, int64_t step, double start_s, double end_s) {
    if (end_s - start_s < MIN_SPAN_S)
        return;
    TileEvent event = {kind, step, start_s, end_s, .block = {.operand = NO_OPERAND}};
    if (kind == trace->open_stall.kind && step == trace->open_stall.step) {
        trace->open_stall.end_s = end_s;
        return;
    }
    end_stall(trace);
    if (kind > TILE_COMPUTE)
        trace->open_stall = event;
    else
        record_event(trace, event);
}

static double to_op_time(const TileTrace *trace, double event_s) {
    return trace->startup_s + event_s / trace->simulated_s * (trace->time_s - trace->startup_s);
}

void start_tile_trace(TileTrace *trace, double startup_s, double simulated_s, double time_s) {
    trace->startup_s = fmin(startup_s, time_s);
    trace->simulated_s = simulated_s;
    trace->time_s = time_s;
    trace->tail_events = NEW_ARRAY(trace->ctx, TileEvent, MAX_EVENTS_PER_END);
    // The kernel interpreter runs in a child context and must not allocate from trace->ctx.
    RESERVE(trace->ctx, &trace->events,
            2 * MAX_EVENTS_PER_END + MAX_FULLY_TRACED_STEPS * MAX_TRACED_OPERANDS);
    add_span(trace, STALL_STARTUP, 0, 0, trace->startup_s);
}

void trace_tile_event(TileTrace *trace, TileEvent event) {
    event.start_s = to_op_time(trace, event.start_s);
    event.end_s = to_op_time(trace, event.end_s);
    record_event(trace, event);
}

void trace_stall(TileTrace *trace, TileEventKind cause, int64_t step, double start_s, double end_s) {
    add_span(trace, cause, step, to_op_time(trace, start_s), to_op_time(trace, end_s));
}

void trace_compute_interval(TileTrace *trace, int64_t step, double start_s, double end_s,
                            ComputeInterval interval) {
    double from_s = to_op_time(trace, start_s), to_s = to_op_time(trace, end_s);
    // The interval is compressed only if the op is faster than its simulated events and has no slack.
    double done_s = fmin(from_s + interval.duration_s, to_s);
    double scale = interval.duration_s > 0 ? (done_s - from_s) / interval.duration_s : 0;
    double mxu_start_s = from_s + scale * interval.mxu_start_s;
    add_span(trace, TILE_COMPUTE, step, from_s, done_s);
    add_span(trace, TILE_MXU, step, mxu_start_s, mxu_start_s + scale * interval.mxu_s);
    add_span(trace, TILE_VECTOR, step, from_s, from_s + scale * interval.first_vector_s);
    add_span(trace, TILE_VECTOR, step, done_s - scale * interval.last_vector_s, done_s);
    double contention_end_s = fmin(fmax(from_s + end_s - start_s, done_s), to_s);
    add_span(trace, STALL_VMEM, step, done_s, contention_end_s);
    add_span(trace, STALL_SLOWDOWN, step, contention_end_s, to_s);
}

static int compare_by_start_time(const void *a, const void *b) {
    const TileEvent *first = a, *second = b;
    if (first->start_s != second->start_s)
        return first->start_s < second->start_s ? -1 : 1;
    if (first->kind != second->kind)
        return first->kind < second->kind ? -1 : 1;
    return first->block.operand - second->block.operand;
}

void finish_tile_trace(TileTrace *trace) {
    end_stall(trace);
    for (int i = 0; i < trace->tail_event_count && i < MAX_EVENTS_PER_END; i++)
        PUSH(trace->ctx, &trace->events, trace->tail_events[i]);
    SORT(&trace->events, compare_by_start_time);
}
