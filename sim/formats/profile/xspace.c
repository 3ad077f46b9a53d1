// XProf's .xplane.pb files. Each TensorCore has a plane, with a line of modules and a line of ops, and one
// host plane has the modules' HLO. Events and stats refer to metadata by ids that are local to their plane.
#include <string.h>

#include "formats/profile/raw_profile.h"
#include "formats/protobuf/decode.h"
#include "xplane.pb-c.h"

typedef struct {
    Context *ctx;
    Map stat_names, ops; // by id
} PlaneReader;

bool is_xspace(Source source) {
    // A plane starts with its id or its name. An HLO module starts with text, and its wrappers with field 1.
    constexpr int ID_TAG = 0x08;
    constexpr int NAME_TAG = 0x12;
    return peek_first_payload_byte(source) == ID_TAG || peek_first_payload_byte(source) == NAME_TAG;
}

static const Xprof__XStat *find_stat(const PlaneReader *r, Xprof__XStat *const *stats, size_t count,
                                     const char *name) {
    for (size_t i = 0; i < count; i++) {
        const char *found = map_get(&r->stat_names, &stats[i]->metadata_id, sizeof(int64_t));
        if (found && !strcmp(found, name))
            return stats[i];
    }
    return nullptr;
}

#define FIND_STAT(r, owner, name) find_stat(r, (owner)->stats, (owner)->n_stats, name)

static const char *get_stat_string(const PlaneReader *r, const Xprof__XStat *stat) {
    if (stat && stat->value_case == XPROF__XSTAT__VALUE_REF_VALUE)
        return map_get(&r->stat_names, &stat->ref_value, sizeof stat->ref_value);
    return stat && stat->value_case == XPROF__XSTAT__VALUE_STR_VALUE ? stat->str_value : nullptr;
}

static double get_stat_number(const Xprof__XStat *stat, double fallback) {
    switch (stat ? stat->value_case : XPROF__XSTAT__VALUE__NOT_SET) {
    case XPROF__XSTAT__VALUE_DOUBLE_VALUE:
        return stat->double_value > 0 && stat->double_value < 1e30 ? stat->double_value : 0;
    case XPROF__XSTAT__VALUE_UINT64_VALUE:
        return (double)stat->uint64_value;
    case XPROF__XSTAT__VALUE_INT64_VALUE:
        return (double)stat->int64_value;
    default:
        return fallback;
    }
}

static void read_ops(PlaneReader *r, const Xprof__XPlane *plane) {
    for (size_t i = 0; i < plane->n_event_metadata; i++) {
        const Xprof__XEventMetadata *metadata = plane->event_metadata[i]->value;
        if (!metadata)
            continue;
        ProfiledOp op = {
            .text = metadata->name,
            .category = get_stat_string(r, FIND_STAT(r, metadata, "hlo_category")),
            .op_name = get_stat_string(r, FIND_STAT(r, metadata, "tf_op")),
            .source = get_stat_string(r, FIND_STAT(r, metadata, "source")),
            .flops = get_stat_number(FIND_STAT(r, metadata, "model_flops"),
                                     get_stat_number(FIND_STAT(r, metadata, "flops"), 0)),
            .bytes = get_stat_number(FIND_STAT(r, metadata, "bytes_accessed"), 0),
        };
        map_put(r->ctx, &r->ops, &plane->event_metadata[i]->key, sizeof(int64_t),
                copy_array(r->ctx, &op, 1, sizeof op));
    }
}

// Times are relative to `origin_ns`, since a double cannot represent picoseconds since 1970 exactly.
static void read_line(const PlaneReader *r, const Xprof__XLine *line, int64_t origin_ns,
                      MeasuredEventList *events) {
    uint64_t since_origin_ns = (uint64_t)line->timestamp_ns - (uint64_t)origin_ns; // unsigned, so it may wrap
    double origin_ps = 1e3 * (double)(int64_t)since_origin_ns;
    for (size_t i = 0; i < line->n_events; i++) {
        const Xprof__XEvent *event = line->events[i];
        const ProfiledOp *op = map_get(&r->ops, &event->metadata_id, sizeof event->metadata_id);
        double duration_ps =
            get_stat_number(FIND_STAT(r, event, "device_duration_ps"), (double)event->duration_ps);
        if (op)
            PUSH(r->ctx, events,
                 (MeasuredEvent){op, (origin_ps + (double)event->offset_ps) * 1e-12, duration_ps * 1e-12});
    }
}

static void read_core(PlaneReader *r, const Xprof__XPlane *plane, RawProfile *raw_profile) {
    CoreEvents core = {0};
    read_ops(r, plane);
    for (size_t i = 0; i < plane->n_lines; i++) {
        const Xprof__XLine *line = plane->lines[i];
        bool is_module_line = !strcmp(line->name, "XLA Modules");
        if (is_module_line || !strcmp(line->name, "XLA Ops"))
            read_line(r, line, plane->lines[0]->timestamp_ns, is_module_line ? &core.modules : &core.ops);
    }
    PUSH(r->ctx, &raw_profile->cores, core);
    if (!raw_profile->device_type)
        raw_profile->device_type = get_stat_string(r, FIND_STAT(r, plane, "device_type_string"));
    if (!raw_profile->slice)
        raw_profile->slice = get_stat_string(r, FIND_STAT(r, plane, "tpusim_slice"));
    if (get_stat_number(FIND_STAT(r, plane, "has_megacore"), 0) != 0)
        raw_profile->is_megacore = true;
}

static void read_modules(const PlaneReader *r, const Xprof__XPlane *plane, const char *file,
                         RawProfile *raw_profile) {
    for (size_t i = 0; i < plane->n_event_metadata; i++) {
        const Xprof__XEventMetadata *module = plane->event_metadata[i]->value;
        if (!module)
            continue;
        const Xprof__XStat *proto = FIND_STAT(r, module, "Hlo Proto");
        const char *text =
            get_stat_string(r, FIND_STAT(r, module, "Hlo Text")); // in the profiles that tpusim writes
        Source *hlo = NEW(r->ctx, Source);
        bool has_proto = proto && proto->value_case == XPROF__XSTAT__VALUE_BYTES_VALUE;
        if (has_proto)
            *hlo = wrap_protobuf_bytes(file, proto->bytes_value);
        else if (text)
            *hlo = (Source){file, text, strlen(text)};
        Map *modules = has_proto ? &raw_profile->hlo_protos : &raw_profile->hlo_texts;
        if (hlo->size)
            map_put(r->ctx, modules, module->name, strlen(module->name), hlo);
    }
}

RawProfile read_xspace(Context *ctx, Source source) {
    RawProfile raw_profile = {0};
    const Xprof__XSpace *space = decode_message(ctx, &xprof__xspace__descriptor, source);
    for (size_t p = 0; p < space->n_planes; p++) {
        const Xprof__XPlane *plane = space->planes[p];
        PlaneReader reader = {.ctx = ctx};
        for (size_t i = 0; i < plane->n_stat_metadata; i++) {
            const Xprof__StatMetadataEntry *entry = plane->stat_metadata[i];
            map_put(ctx, &reader.stat_names, &entry->key, sizeof entry->key,
                    entry->value ? entry->value->name : nullptr);
        }
        if (is_tensor_core(plane->name))
            read_core(&reader, plane, &raw_profile);
        else if (!strcmp(plane->name, "/host:metadata"))
            read_modules(&reader, plane, source.name, &raw_profile);
    }
    return raw_profile;
}
