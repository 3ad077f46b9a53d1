// read_any_format() detects the format from the first bytes, and dispatches to its reader.
#include "formats/program.h"

#include <string.h>

#include "formats/hlo/import.h"
#include "formats/profile/profile.h"
#include "formats/profile/raw_profile.h"
#include "formats/protobuf/decode.h"
#include "formats/scalesim/scalesim.h"
#include "hlo/control/trip_count.h"

static void apply_trip_counts(Context *ctx, Module *module, TripCounts trip_counts) {
    int64_t default_count = UNKNOWN_TRIP_COUNT;
    for (int i = 0; i < trip_counts.count; i++) {
        TripCountOverride entry = trip_counts.items[i];
        if (!entry.loop_name)
            default_count = entry.count;
        else if (!set_trip_counts(ctx, module, entry.loop_name, entry.count))
            fail_usage(ctx, "--trip-count: %s has no loop called '%s'; `tpusim inspect` lists its loops",
                       module->file, entry.loop_name);
    }
    if (default_count != UNKNOWN_TRIP_COUNT)
        set_trip_counts(ctx, module, nullptr, default_count);
}

static bool has_byte_near_start(Source source, int byte, size_t max_offset) {
    return memchr(source.data, byte, source.size < max_offset ? source.size : max_offset) != nullptr;
}

// The tag of protobuf field 1 is a line feed, which can also start text, so the tag of field 2 must appear
// too.
static bool is_protobuf(Source source) {
    constexpr int FIELD_2_WITH_LENGTH = 0x12;
    return peek_first_payload_byte(source) >= 0 && has_byte_near_start(source, FIELD_2_WITH_LENGTH, 1024);
}

static Module *read_any_format(Context *ctx, Source source, const char *module_name) {
    if (is_protobuf(source))
        return is_xspace(source) ? read_profiled_module(ctx, source, module_name)
                                 : read_hlo_proto(ctx, source);
    Source text = convert_to_utf8(ctx, source);
    if (strspn(text.data, " \t\r\n") == text.size)
        fail(ctx, "%s is empty", source.name);
    if (is_trace_json(text))
        return read_profiled_module(ctx, text, module_name);
    reject_non_hlo_ir(ctx, text);
    if (is_layer_file(text)) {
        const char *hlo = convert_layer_file_to_hlo(ctx, text);
        return read_hlo_text(ctx, (Source){source.name, hlo, strlen(hlo)});
    }
    if (has_byte_near_start(text, 0, 256))
        fail(ctx, "%s is not HLO text, an HLO protobuf, an XProf profile or a layer file", source.name);
    warn_unless_utf8(ctx, text);
    return read_hlo_text(ctx, select_module_text(ctx, text, module_name));
}

// Prefers lowered HLO to HLO compiled for a CPU, unless the lowered module is unpartitioned.
static Module *read_dump_directory(Context *ctx, const char *directory, const char *module_name) {
    StringList files = list_module_dumps(ctx, directory, module_name);
    Module *module = read_any_format(ctx, read_source(ctx, files.items[0]), nullptr);
    for (int i = 1; i < files.count && module->stage == STAGE_UNPARTITIONED; i++)
        module = read_any_format(ctx, read_source(ctx, files.items[i]), nullptr);
    add_warning(ctx, "selected %s from the directory%s", module->file,
                module_name ? "" : " (the largest module); --module selects another");
    if (module->stage == STAGE_OTHER_BACKEND)
        add_warning(ctx, "for a better file, dump again with --xla_dump_hlo_pass_re=spmd-partitioning");
    return module;
}

const Module *read_program_source(Context *ctx, Source source, const ProgramConfig *config) {
    Module *module = read_any_format(ctx, source, config->module_name);
    apply_trip_counts(ctx, module, config->trip_counts);
    return module;
}

const Module *read_program(Context *ctx, const char *path, const ProgramConfig *config) {
    if (!is_directory(path))
        return read_program_source(ctx, read_source(ctx, path), config);
    const char *profile = find_latest_profile(ctx, path);
    if (profile) {
        add_warning(ctx, "selected %s from the directory", profile);
        return read_program_source(ctx, read_source(ctx, profile), config);
    }
    Module *module = read_dump_directory(ctx, path, config->module_name);
    apply_trip_counts(ctx, module, config->trip_counts);
    return module;
}

const Module *parse_program_text(Context *ctx, const char *name, const char *text) {
    return read_hlo_text(ctx, (Source){name, text, strlen(text)});
}

void require_per_device(Context *ctx, const Module *module) {
    if (module->stage == STAGE_UNPARTITIONED)
        fail_as(
            ctx, FAILURE_NEEDS_CAPTURE,
            format_string(
                ctx,
                "%s is sharded over %d devices but not yet partitioned, so its shapes are not one device's.\n"
                "Partition it first: python -m tpusim capture %s -o OUT.hlo",
                module->file, get_module_device_count(module), module->file));
    if (module->stage == STAGE_OTHER_BACKEND)
        add_warning(
            ctx,
            "%s was compiled for a CPU or a GPU, so its fusions and bf16 widening are undone and it is "
            "compiled again, but that compiler's other rewrites and library calls remain. "
            "Use the module from just after partitioning, which `python -m tpusim capture` writes",
            module->file);
}
