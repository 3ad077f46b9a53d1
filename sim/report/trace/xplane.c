// Writes each device's lines of events as a plane of an XSpace protobuf.
#include "report/trace/trace.h"

#include <string.h>

#include "base/text.h"
#include "report/text/lower_bound.h"
#include "report/trace/events.h"
#include "xplane.pb-c.h"

// About 4 MB. Beyond this limit, fast-forwarded iterations remain one event.
constexpr int MAX_UNROLLED_EVENTS = 100000;

// A protobuf-c repeated field has no capacity, so its items are accumulated in these lists first.
typedef LIST(Xprof__XStat *) Stats;
typedef LIST(Xprof__XEvent *) LineEvents;

typedef struct {
    Context *ctx;
    const char *name;
    Stats stats;
    LIST(Xprof__XLine *) lines;
    LIST(Xprof__EventMetadataEntry *) event_metadata;
    LIST(Xprof__StatMetadataEntry *) stat_metadata;
} PlaneBuilder;

#define MESSAGE(ctx, Type, ...) ((Type *)copy_array(ctx, &(Type)__VA_ARGS__, 1, sizeof(Type)))
#define SET_REPEATED(message, field, list)                                                                   \
    ((message)->field = (list).items, (message)->n_##field = (size_t)(list).count)

// Returns the 1-based id of the stat `name`, adding it if absent. A plane has few stat names, so the search
// is linear.
static int64_t intern_stat_name(PlaneBuilder *plane, const char *name) {
    for (int i = 0; i < plane->stat_metadata.count; i++)
        if (strcmp(plane->stat_metadata.items[i]->value->name, name) == 0)
            return i + 1;
    Xprof__StatMetadataEntry *entry =
        MESSAGE(plane->ctx, Xprof__StatMetadataEntry, XPROF__STAT_METADATA_ENTRY__INIT);
    entry->value = MESSAGE(plane->ctx, Xprof__XStatMetadata, XPROF__XSTAT_METADATA__INIT);
    entry->key = entry->value->id = plane->stat_metadata.count + 1;
    entry->value->name = (char *)name;
    PUSH(plane->ctx, &plane->stat_metadata, entry);
    return entry->key;
}

static Xprof__XStat *add_stat(PlaneBuilder *plane, Stats *stats, const char *name,
                              Xprof__XStat__ValueCase type) {
    Xprof__XStat *stat = MESSAGE(plane->ctx, Xprof__XStat, XPROF__XSTAT__INIT);
    stat->metadata_id = intern_stat_name(plane, name);
    stat->value_case = type;
    PUSH(plane->ctx, stats, stat);
    return stat;
}

static void add_string_stat(PlaneBuilder *plane, Stats *stats, const char *name, const char *text) {
    if (*text)
        add_stat(plane, stats, name, XPROF__XSTAT__VALUE_STR_VALUE)->str_value = (char *)text;
}

static void add_count_stat(PlaneBuilder *plane, Stats *stats, const char *name, int64_t count) {
    add_stat(plane, stats, name, XPROF__XSTAT__VALUE_UINT64_VALUE)->uint64_value = (uint64_t)count;
}

static void add_double_stat(PlaneBuilder *plane, Stats *stats, const char *name, double value) {
    add_stat(plane, stats, name, XPROF__XSTAT__VALUE_DOUBLE_VALUE)->double_value = value;
}

// Adds an XEventMetadata, with the next 1-based id.
static Xprof__XEventMetadata *add_event_metadata(PlaneBuilder *plane, const char *name, Stats stats) {
    Xprof__EventMetadataEntry *entry =
        MESSAGE(plane->ctx, Xprof__EventMetadataEntry, XPROF__EVENT_METADATA_ENTRY__INIT);
    entry->value = MESSAGE(plane->ctx, Xprof__XEventMetadata, XPROF__XEVENT_METADATA__INIT);
    entry->key = entry->value->id = plane->event_metadata.count + 1;
    entry->value->name = (char *)name;
    SET_REPEATED(entry->value, stats, stats);
    PUSH(plane->ctx, &plane->event_metadata, entry);
    return entry->value;
}

static void add_op_metadata(PlaneBuilder *plane, const ProfileOp *op) {
    Stats stats = {0};
    add_string_stat(plane, &stats, "hlo_category", op->category);
    add_count_stat(plane, &stats, "program_id", PROFILE_PROGRAM_ID);
    add_count_stat(plane, &stats, "symbol_id",
                   plane->event_metadata.count + 1); // XProf aggregates ops by this id
    add_count_stat(plane, &stats, "flops", op->flops);
    add_count_stat(plane, &stats, "model_flops", op->flops);
    add_count_stat(plane, &stats, "bytes_accessed", op->hbm_bytes);
    add_string_stat(plane, &stats, "shape_with_layout", op->shape);
    add_string_stat(plane, &stats, "tf_op",
                    *op->op_name ? format_string(plane->ctx, "%s:", op->op_name) : "");
    add_string_stat(plane, &stats, "source", op->source);
    add_string_stat(plane, &stats, "bound", op->bound);
    add_string_stat(plane, &stats, "note", op->note);
    add_event_metadata(plane, op->text, stats)->display_name = (char *)op->name;
}

static Xprof__XEvent *create_event(PlaneBuilder *plane, int64_t metadata_id, int64_t start_ps,
                                   int64_t duration_ps, Stats stats) {
    Xprof__XEvent *event = MESSAGE(plane->ctx, Xprof__XEvent, XPROF__XEVENT__INIT);
    event->metadata_id = metadata_id;
    event->data_case = XPROF__XEVENT__DATA_OFFSET_PS;
    event->offset_ps = start_ps;
    event->duration_ps = duration_ps;
    add_count_stat(plane, &stats, "device_offset_ps", start_ps);
    add_count_stat(plane, &stats, "device_duration_ps", duration_ps);
    add_stat(plane, &stats, "group_id", XPROF__XSTAT__VALUE_INT64_VALUE)->int64_value = 0; // the only step
    SET_REPEATED(event, stats, stats);
    return event;
}

static void add_line(PlaneBuilder *plane, int id, const char *name, LineEvents events) {
    Xprof__XLine *line = MESSAGE(plane->ctx, Xprof__XLine, XPROF__XLINE__INIT);
    line->id = id;
    line->name = (char *)name;
    SET_REPEATED(line, events, events);
    PUSH(plane->ctx, &plane->lines, line);
}

// The metadata id of op i is i + 1, since the ops' metadata is added first.
static void add_ops_line(PlaneBuilder *plane, int id, const char *name, ProfileLine ops) {
    LineEvents events = {0};
    for (int i = 0; i < ops.count; i++) {
        const ProfileEvent *op = &ops.items[i];
        Stats stats = {0};
        if (op->repeat_count)
            add_count_stat(plane, &stats, "iterations", op->repeat_count);
        PUSH(plane->ctx, &events,
             create_event(plane, op->op_index + 1, op->start_ps, op->duration_ps, stats));
    }
    add_line(plane, id, name, events);
}

// A line with one event, which lasts the whole step.
static void add_step_line(PlaneBuilder *plane, int id, const char *name, const char *event_name,
                          int64_t step_ps) {
    Stats stats = {0};
    add_count_stat(plane, &stats, "run_id", 1);
    LineEvents events = {0};
    PUSH(plane->ctx, &events,
         create_event(plane, add_event_metadata(plane, event_name, (Stats){0})->id, 0, step_ps, stats));
    add_line(plane, id, name, events);
}

static Xprof__XPlane *finish_plane(const PlaneBuilder *plane, int id) {
    Xprof__XPlane *message = MESSAGE(plane->ctx, Xprof__XPlane, XPROF__XPLANE__INIT);
    message->id = id;
    message->name = (char *)plane->name;
    SET_REPEATED(message, stats, plane->stats);
    SET_REPEATED(message, lines, plane->lines);
    SET_REPEATED(message, event_metadata, plane->event_metadata);
    SET_REPEATED(message, stat_metadata, plane->stat_metadata);
    return message;
}

// The runtime's name for a generation: v4 is "TPU v4", v5p "TPU v5", v6e "TPU v6 Lite" and tpu7x "TPU7x".
static const char *format_device_type(Context *ctx, const char *generation) {
    int stem_length = (int)strlen(generation) - 1;
    if (starts_with(generation, "tpu"))
        return format_string(ctx, "TPU%s", generation + 3);
    if (ends_with(generation, "e") || ends_with(generation, "p"))
        return format_string(ctx, "TPU %.*s%s", stem_length, generation,
                             generation[stem_length] == 'e' ? " Lite" : "");
    return format_string(ctx, "TPU %s", generation);
}

static Xprof__XPlane *build_device_plane(Context *ctx, const json_t *report, const ProfileEvents *events) {
    PlaneBuilder plane = {.ctx = ctx, .name = DEVICE_PLANE_NAME};
    Stats *stats = &plane.stats;
    add_string_stat(&plane, stats, "device_type_string",
                    format_device_type(ctx, get_string(report, "slice.generation")));
    add_string_stat(&plane, stats, "tpusim_slice", get_string(report, "slice.name"));
    add_string_stat(&plane, stats, "tpusim_lower_bound", describe_lower_bound(ctx, report));
    add_double_stat(&plane, stats, "peak_teraflops_per_second",
                    require_number(ctx, report, "device.peak_flops_per_s") / 1e12);
    add_double_stat(&plane, stats, "peak_hbm_bw_gigabytes_per_second",
                    require_number(ctx, report, "device.hbm_bandwidth") / 1e9);
    for (int i = 0; i < events->ops.count; i++)
        add_op_metadata(&plane, &events->ops.items[i]);
    add_step_line(&plane, STEPS_LINE, "Steps", "0", events->step_ps);
    add_step_line(&plane, MODULES_LINE, MODULES_LINE_NAME, events->module, events->step_ps);
    add_ops_line(&plane, OPS_LINE, OPS_LINE_NAME, events->core);
    add_ops_line(&plane, ASYNC_LINE, ASYNC_LINE_NAME, events->async);
    return finish_plane(&plane, 1);
}

// Where a real profile has the module's HloProto, this one has its text.
static Xprof__XPlane *build_metadata_plane(Context *ctx, const json_t *report, const ProfileEvents *events) {
    PlaneBuilder plane = {.ctx = ctx, .name = "/host:metadata"};
    Stats stats = {0};
    add_string_stat(&plane, &stats, "Hlo Text", get_string(report, "compiled_hlo"));
    static_assert(PROFILE_PROGRAM_ID == 1, "a module's event metadata id is its program id");
    add_event_metadata(&plane, events->module, stats);
    return finish_plane(&plane, 2);
}

void render_xplane(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    ProfileEvents events = read_events(ctx, report, get_json(report, "timeline.spans"));
    unroll_loop_events(ctx, &events, MAX_UNROLLED_EVENTS);
    Xprof__XPlane *planes[] = {build_device_plane(ctx, report, &events),
                               build_metadata_plane(ctx, report, &events)};
    char *hosts[] = {"tpusim"};
    Xprof__XSpace space = XPROF__XSPACE__INIT;
    space.planes = planes;
    space.n_planes = COUNT_OF(planes);
    space.hostnames = hosts;
    space.n_hostnames = COUNT_OF(hosts);
    uint8_t *bytes = allocate(ctx, xprof__xspace__get_packed_size(&space), 1);
    buffer_write(out, bytes, xprof__xspace__pack(&space, bytes));
}
