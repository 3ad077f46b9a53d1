// Converts a report's timeline to profile events, and unrolls fast-forwarded loop iterations.
#include "report/trace/events.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

// Over three weeks, and small enough that a start plus a duration fits 64 bits.
constexpr double MAX_TIME_S = 2e6;

int64_t read_picoseconds(Context *ctx, const json_t *value, const char *description) {
    double seconds = json_number_value(value);
    if (!json_is_number(value) || seconds < 0 || seconds > MAX_TIME_S)
        fail(ctx, "a trace requires %s to be a time from 0 to %.0f seconds", description, MAX_TIME_S);
    return llround(seconds * 1e12);
}

static int64_t read_count(const json_t *object, const char *key) {
    return llround(fmin(fmax(get_number_or(object, key, 0), 0), 0x1p62));
}

static ProfileOp read_op(const json_t *op) {
    const char *text = get_string(op, "text");
    return (ProfileOp){
        .name = get_string(op, "name"),
        .text = *text ? text : get_string(op, "name"),
        .category = get_string(op, "category"),
        .shape = get_string(op, "shape"),
        .op_name = get_string(op, "scope"),
        .source = get_string(op, "source"),
        .bound = get_string(op, "bound"),
        .note = get_string(op, "note"),
        .flops = read_count(op, "flops"),
        .hbm_bytes = read_count(op, "hbm_bytes"),
    };
}

static int add_loop(Context *ctx, ProfileEvents *events, const char *name) {
    ProfileOp loop = read_op(nullptr);
    loop.name = name;
    loop.text = format_string(ctx, "%%%s = () while()", name);
    loop.category = "while";
    PUSH(ctx, &events->ops, loop);
    return events->ops.count - 1;
}

static void add_span(Context *ctx, ProfileEvents *events, const json_t *span, size_t op_count) {
    ProfileEvent event = {
        .stream = get_string(span, "lane"),
        .start_ps = read_picoseconds(ctx, get_json(span, "start_s"), "each span's start_s"),
        .duration_ps = read_picoseconds(ctx, get_json(span, "duration_s"), "each span's duration_s"),
        .repeat_count = read_count(span, "repeats"),
    };
    const json_t *op = get_json(span, "op");
    if (event.repeat_count)
        event.op_index = add_loop(ctx, events, get_string(span, "loop"));
    else if (json_is_integer(op) && (uint64_t)json_integer_value(op) < op_count)
        event.op_index = (int)json_integer_value(op);
    else
        fail(ctx, "a trace requires each span's op to be the index of one of the %zu ops", op_count);
    ProfileLine *line = strcmp(event.stream, "core") == 0 ? &events->core : &events->async;
    PUSH(ctx, line, event);
}

// Events that are equal in all these fields are interchangeable, so an unstable sort is deterministic.
static int compare_by_start(const void *left, const void *right) {
    const ProfileEvent *a = left, *b = right;
    if (a->start_ps != b->start_ps)
        return a->start_ps < b->start_ps ? -1 : 1;
    if (a->duration_ps != b->duration_ps)
        return a->duration_ps < b->duration_ps ? -1 : 1;
    return a->op_index != b->op_index ? a->op_index - b->op_index : strcmp(a->stream, b->stream);
}

static void sort_line(ProfileLine *line) {
    if (line->count)
        qsort(line->items, (size_t)line->count, sizeof *line->items, compare_by_start);
}

// Rounding can make an op overlap the next by a picosecond, which viewers would display as nesting.
static void trim_overlaps(ProfileLine *core) {
    for (int i = 1; i < core->count; i++) {
        ProfileEvent *previous = &core->items[i - 1];
        previous->duration_ps = min_int(previous->duration_ps, core->items[i].start_ps - previous->start_ps);
    }
}

ProfileEvents read_events(Context *ctx, const json_t *report, const json_t *spans) {
    const json_t *ops = get_json(report, "ops");
    if (!json_is_array(spans))
        fail(ctx, "this result has no timeline; save it with --timeline --json");
    ProfileEvents events = {
        .module = format_string(ctx, "%s(%d)", get_string(report, "name"), PROFILE_PROGRAM_ID),
        .step_ps = read_picoseconds(ctx, get_json(report, "step_time_s"), "step_time_s"),
    };
    for (size_t i = 0; i < json_array_size(ops); i++)
        PUSH(ctx, &events.ops, read_op(json_array_get(ops, i)));
    for (size_t i = 0; i < json_array_size(spans); i++)
        add_span(ctx, &events, json_array_get(spans, i), json_array_size(ops));
    sort_line(&events.core);
    sort_line(&events.async);
    trim_overlaps(&events.core);
    return events;
}

// Returns the number of events in the sorted `line` that start at or after `from_ps`, by binary search.
static int count_events_since(const ProfileLine *line, int64_t from_ps) {
    int low = 0, high = line->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (line->items[middle].start_ps < from_ps)
            low = middle + 1;
        else
            high = middle;
    }
    return line->count - low;
}

static void repeat_last_events(Context *ctx, ProfileLine *line, int count, const ProfileEvent *loop) {
    int first = line->count - count;
    for (int64_t iteration = 1; count && iteration <= loop->repeat_count; iteration++)
        for (int i = first; i < first + count; i++) {
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the line has `count` events
            ProfileEvent copy = line->items[i];
            copy.start_ps +=
                llround((double)loop->duration_ps * (double)iteration / (double)loop->repeat_count);
            PUSH(ctx, line, copy);
        }
}

void unroll_loop_events(Context *ctx, ProfileEvents *events, int limit) {
    ProfileLine core = {0}, async = {0};
    int64_t remaining_capacity = limit - events->core.count - events->async.count;
    int next_async = 0;
    for (int i = 0; i < events->core.count; i++) {
        const ProfileEvent *event = &events->core.items[i];
        while (next_async < events->async.count && events->async.items[next_async].start_ps < event->start_ps)
            PUSH(ctx, &async, events->async.items[next_async++]);
        if (event->repeat_count) {
            // One picosecond more, in case the iteration's start was rounded down.
            int64_t from_ps = event->start_ps - event->duration_ps / event->repeat_count - 1;
            int core_count = count_events_since(&core, from_ps),
                async_count = count_events_since(&async, from_ps);
            int64_t added_count = saturating_multiply(core_count + async_count, event->repeat_count);
            if (core_count && added_count <= remaining_capacity) {
                remaining_capacity -= added_count;
                repeat_last_events(ctx, &core, core_count, event);
                repeat_last_events(ctx, &async, async_count, event);
                continue;
            }
        }
        PUSH(ctx, &core, *event);
    }
    while (next_async < events->async.count)
        PUSH(ctx, &async, events->async.items[next_async++]);
    sort_line(&core);
    trim_overlaps(&core);
    events->core = core;
    events->async = async;
}
