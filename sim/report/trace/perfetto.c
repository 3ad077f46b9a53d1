// Writes each device's lines of events as threads of a Chrome trace.
#include "report/trace/trace.h"

#include <inttypes.h>

#include "report/text/lower_bound.h"
#include "report/trace/events.h"

constexpr int MAX_ASYNC_THREADS = 256;

// The trace, and the device that events are being added for.
typedef struct {
    json_t *events;
    int process;
} Trace;

static json_t *add_event(Context *ctx, Trace trace, const char *phase, int thread, const char *name) {
    json_t *event = put_object(ctx, trace.events, nullptr);
    put_string(ctx, event, "ph", phase);
    put_count(ctx, event, "pid", trace.process);
    if (thread)
        put_count(ctx, event, "tid", thread);
    put_string(ctx, event, "name", name);
    return event;
}

static void name_thread(Context *ctx, Trace trace, int thread, const char *name) {
    put_string(ctx, put_object(ctx, add_event(ctx, trace, "M", thread, "thread_name"), "args"), "name", name);
    json_t *order = put_object(ctx, add_event(ctx, trace, "M", thread, "thread_sort_index"), "args");
    put_count(ctx, order, "sort_index", thread);
}

// In real traces every argument is a string.
static void put_integer_string(Context *ctx, json_t *args, const char *key, int64_t value) {
    put_string(ctx, args, key, format_string(ctx, "%" PRId64, value));
}

static void put_if_nonempty(Context *ctx, json_t *args, const char *key, const char *text) {
    if (*text)
        put_string(ctx, args, key, text);
}

// Returns the slice's arguments.
static json_t *add_slice(Context *ctx, Trace trace, int thread, const char *name, int64_t start_ps,
                         int64_t duration_ps) {
    json_t *event = add_event(ctx, trace, "X", thread, name);
    // Perfetto rounds the start and duration to nanoseconds separately, and drops a slice that then overlaps
    // another.
    int64_t start_ns = start_ps / 1000, end_ns = (start_ps + duration_ps) / 1000;
    put_number(ctx, event, "ts", (double)start_ns / 1e3);
    put_number(ctx, event, "dur", (double)(end_ns - start_ns) / 1e3);
    json_t *args = put_object(ctx, event, "args");
    put_integer_string(ctx, args, "device_offset_ps", start_ps);
    put_integer_string(ctx, args, "device_duration_ps", duration_ps);
    return args;
}

static void add_op(Context *ctx, Trace trace, int thread, const ProfileEvents *events,
                   const ProfileEvent *event) {
    const ProfileOp *op = &events->ops.items[event->op_index];
    const char *name = op->name;
    if (event->repeat_count)
        name = format_string(ctx, "%s: %" PRId64 " more iterations", name, event->repeat_count);
    json_t *args = add_slice(ctx, trace, thread, name, event->start_ps, event->duration_ps);
    put_string(ctx, args, "hlo_category", op->category);
    put_string(ctx, args, "long_name", op->text);
    put_integer_string(ctx, args, "model_flops", op->flops);
    put_integer_string(ctx, args, "bytes_accessed", op->hbm_bytes);
    put_if_nonempty(ctx, args, "tf_op", op->op_name);
    put_if_nonempty(ctx, args, "source", op->source);
    put_if_nonempty(ctx, args, thread == OPS_LINE ? "bound" : "unit",
                    thread == OPS_LINE ? op->bound : event->stream);
    put_if_nonempty(ctx, args, "note", op->note);
}

// Perfetto cannot draw overlapping slices on one thread, so each is assigned to the first free thread.
static void add_async_ops(Context *ctx, Trace trace, const ProfileEvents *events) {
    int64_t free_at_ps[MAX_ASYNC_THREADS] = {0};
    int thread_count = 0;
    for (int i = 0; i < events->async.count; i++) {
        const ProfileEvent *event = &events->async.items[i];
        int row = 0;
        while (row < MAX_ASYNC_THREADS - 1 && free_at_ps[row] > event->start_ps)
            row++;
        if (row == thread_count)
            name_thread(ctx, trace, ASYNC_LINE + thread_count++, ASYNC_LINE_NAME);
        free_at_ps[row] = event->start_ps + event->duration_ps;
        add_op(ctx, trace, ASYNC_LINE + row, events, event);
    }
}

static void add_hbm_counter(Context *ctx, Trace trace, const json_t *samples) {
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i);
        json_t *event = add_event(ctx, trace, "C", 0, "HBM in use");
        int64_t time_ps = read_picoseconds(ctx, json_array_get(sample, 0), "each time in timeline.hbm");
        put_number(ctx, event, "ts", (double)time_ps / 1e6);
        put_count(ctx, put_object(ctx, event, "args"), "bytes", json_number_value(json_array_get(sample, 1)));
    }
}

static void add_device(Context *ctx, Trace trace, const json_t *report, const json_t *spans,
                       const json_t *device) {
    ProfileEvents events = read_events(ctx, report, spans);
    json_t *process = put_object(ctx, add_event(ctx, trace, "M", 0, "process_name"), "args");
    put_string(ctx, process, "name",
               format_string(ctx, "/device:TPU:%.0f", get_number_or(device, "device", 0)));
    name_thread(ctx, trace, MODULES_LINE, MODULES_LINE_NAME);
    name_thread(ctx, trace, OPS_LINE, OPS_LINE_NAME);
    json_t *module_args = add_slice(ctx, trace, MODULES_LINE, events.module, 0, events.step_ps);
    put_integer_string(ctx, module_args, "run_id", 1);
    put_if_nonempty(ctx, module_args, "lower_bound", describe_lower_bound(ctx, report));
    for (int i = 0; i < events.core.count; i++)
        add_op(ctx, trace, OPS_LINE, &events, &events.core.items[i]);
    add_async_ops(ctx, trace, &events);
}

// Without timeline.devices, the timeline describes a single device.
static void add_devices(Context *ctx, json_t *events, const json_t *report) {
    const json_t *devices = get_json(report, "timeline.devices");
    for (size_t i = 0; i == 0 || i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i), *own_spans = get_json(device, "spans");
        Trace trace = {events, (int)i + 1};
        add_device(ctx, trace, report, own_spans ? own_spans : get_json(report, "timeline.spans"), device);
        if (!own_spans)
            add_hbm_counter(ctx, trace, get_json(report, "timeline.hbm"));
    }
}

void render_perfetto(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    json_t *root = create_json_document(ctx);
    put_string(ctx, root, "displayTimeUnit", "ns");
    json_t *metadata = put_object(ctx, root, "metadata");
    put_string(ctx, metadata, "simulated_by", format_string(ctx, "tpusim %s", get_string(report, "version")));
    put_string(ctx, metadata, "slice", get_string(report, "slice.name"));
    put_if_nonempty(ctx, metadata, "lower_bound", describe_lower_bound(ctx, report));
    add_devices(ctx, put_array(ctx, root, "traceEvents"), report);
    write_json(out, root, JSON_COMPACT);
    buffer_puts(out, "\n");
}
