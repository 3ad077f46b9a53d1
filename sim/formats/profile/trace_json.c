// XProf's .trace.json files. Events are parsed one at a time, since a JSON tree of a million events takes
// gigabytes.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "formats/hlo/text/scanner.h"
#include "formats/profile/raw_profile.h"

constexpr int NO_THREAD_ID = -1; // identifies the track of a process

// A process or a thread. Its name may come after its events.
typedef struct {
    double ids[2]; // process, then thread
    const char *name;
    MeasuredEventList events;
    CoreEvents core; // of a process
} Track;

typedef struct {
    Context *ctx;
    json_t *event; // the current event
    Map tracks_by_id, ops_by_text;
    LIST(Track *) tracks;
    bool is_megacore;
} TraceReader;

// Returns true if `text` starts with an object or an array of objects.
bool is_trace_json(Source text) {
    static const char whitespace[] = " \t\r\n";
    const char *c = text.data + strspn(text.data, whitespace);
    if (*c == '[')
        c += 1 + strspn(c + 1, whitespace);
    return *c == '{';
}

static Track *find_track(TraceReader *r, double process, double thread) {
    double ids[] = {process, thread};
    Track *track = map_get(&r->tracks_by_id, ids, sizeof ids);
    if (!track) {
        track = NEW(r->ctx, Track);
        *track = (Track){.ids = {process, thread}, .name = ""};
        map_put(r->ctx, &r->tracks_by_id, track->ids, sizeof ids, track);
        PUSH(r->ctx, &r->tracks, track);
    }
    return track;
}

static const char *copy_member_string(Context *ctx, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? copy_string(ctx, text, strlen(text)) : nullptr;
}

// Also accepts a numeric string, as the values in `args` are.
static double get_member_number(const json_t *object, const char *key, double fallback) {
    const json_t *value = json_object_get(object, key);
    if (!value)
        return fallback;
    double number = to_json_number(value);
    return fabs(number) < 1e30 ? number : 0;
}

static const ProfiledOp *find_op(TraceReader *r, const json_t *args) {
    const char *text = json_string_value(json_object_get(args, "long_name"));
    if (!text)
        text = get_string(r->event, "name");
    ProfiledOp *op = map_get(&r->ops_by_text, text, strlen(text));
    if (op)
        return op;
    op = NEW(r->ctx, ProfiledOp);
    *op = (ProfiledOp){
        .text = copy_string(r->ctx, text, strlen(text)),
        .category = copy_member_string(r->ctx, args, "hlo_category"),
        .op_name = copy_member_string(r->ctx, args, "tf_op"),
        .source = copy_member_string(r->ctx, args, "source"),
        .flops = get_member_number(args, "model_flops", get_member_number(args, "flops", 0)),
        .bytes = get_member_number(args, "bytes_accessed", 0),
    };
    // A trace has no megacore flag, but on a megacore raw_bytes_accessed is twice bytes_accessed.
    if (op->bytes > 0 && get_member_number(args, "raw_bytes_accessed", 0) >= 2 * op->bytes)
        r->is_megacore = true;
    map_put(r->ctx, &r->ops_by_text, op->text, strlen(op->text), op);
    return op;
}

static void add_event(TraceReader *r) {
    const json_t *event = r->event;
    const json_t *args = json_object_get(event, "args");
    const char *phase = get_string(event, "ph"); // X is an event with a duration, and M names a track
    const char *name = get_string(event, "name");
    double process = get_member_number(event, "pid", 0), thread = get_member_number(event, "tid", 0);
    if (!strcmp(phase, "X")) {
        double duration_ps =
            get_member_number(args, "device_duration_ps", get_member_number(event, "dur", 0) * 1e6);
        MeasuredEvent parsed_event = {.op = find_op(r, args),
                                      .start_s = get_member_number(event, "ts", 0) * 1e-6,
                                      .duration_s = duration_ps * 1e-12};
        Track *track = find_track(r, process, thread);
        PUSH(r->ctx, &track->events, parsed_event);
    } else if (!strcmp(phase, "M") && json_is_string(json_object_get(args, "name"))) {
        bool is_process_name = !strcmp(name, "process_name");
        if (is_process_name || !strcmp(name, "thread_name"))
            find_track(r, process, is_process_name ? NO_THREAD_ID : thread)->name =
                copy_member_string(r->ctx, args, "name");
    }
}

static void release_event(void *reader) {
    TraceReader *r = reader;
    json_decref(r->event);
    r->event = nullptr;
}

static void read_events(TraceReader *r, Scanner *s) {
    expect_char(s, '[');
    for (bool first = true; advance_to_next_item(s, ']', &first);) {
        StringView text = skip_bracketed(s);
        json_error_t error;
        r->event = json_loadb(text.start, (size_t)text.length, JSON_DECODE_INT_AS_REAL, &error);
        if (!r->event) {
            s->next = text.start + (error.position < text.length ? error.position : 0);
            fail_at_token(s, "%s", error.text);
        }
        add_event(r);
        release_event(r);
    }
}

static RawProfile collect_core_events(TraceReader *r) {
    RawProfile raw_profile = {.is_megacore = r->is_megacore};
    for (int i = 0; i < r->tracks.count; i++) {
        const Track *thread = r->tracks.items[i];
        if (!strcmp(thread->name, "XLA Modules"))
            find_track(r, thread->ids[0], NO_THREAD_ID)->core.modules = thread->events;
        if (!strcmp(thread->name, "XLA Ops"))
            find_track(r, thread->ids[0], NO_THREAD_ID)->core.ops = thread->events;
    }
    for (int i = 0; i < r->tracks.count; i++)
        if (is_tensor_core(r->tracks.items[i]->name))
            PUSH(r->ctx, &raw_profile.cores, r->tracks.items[i]->core);
    return raw_profile;
}

RawProfile read_trace_json(Context *ctx, Source text) {
    TraceReader *reader = NEW(ctx, TraceReader);
    reader->ctx = ctx;
    defer(ctx, release_event, reader);
    Scanner scanner = create_scanner(ctx, text);
    Scanner *s = &scanner;
    if (!consume_char(s, '{')) {
        read_events(reader, s);
        return collect_core_events(reader);
    }
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        const char *key = scan_string(s);
        expect_char(s, ':');
        if (!strcmp(key, "traceEvents"))
            read_events(reader, s);
        else
            skip_value(s);
    }
    return collect_core_events(reader);
}
