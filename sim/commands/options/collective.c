// The kind, groups and sizes of a collective.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "formats/network/step_graph.h"

typedef CollectiveConfig Config;

constexpr double MAX_OPERAND_BYTES = 0x1p40;

const Option size_options[] = {
    {"bytes", "SIZE|LOW..HIGH", .help = "each device's operand, such as 1GiB, or a range such as 1KiB..1GiB"},
    {"factor", "N", .help = "ratio between consecutive sizes of a range (default 2)"},
    {},
};

const Option collective_options[] = {
    {"axes", "0,2", "the axes of --mesh that each group runs along, counted from 0 (default: all)",
     INTEGER_LIST_FIELD(axes)},
    {"shift", "N", "for a permute: rank i sends to rank i + N, modulo the group size (default 1)",
     INTEGER_FIELD(shift, -MAX_DEVICES, MAX_DEVICES)},
    {},
};

// Includes the JAX and nccl-tests names. Matched with dashes and underscores removed.
static const struct {
    const char *name;
    CollectiveKind kind;
} kind_aliases[] = {
    {"allreduce", COLLECTIVE_ALL_REDUCE},
    {"psum", COLLECTIVE_ALL_REDUCE},
    {"allgather", COLLECTIVE_ALL_GATHER},
    {"reducescatter", COLLECTIVE_REDUCE_SCATTER},
    {"psumscatter", COLLECTIVE_REDUCE_SCATTER},
    {"alltoall", COLLECTIVE_ALL_TO_ALL},
    {"collectivepermute", COLLECTIVE_PERMUTE},
    {"permute", COLLECTIVE_PERMUTE},
    {"ppermute", COLLECTIVE_PERMUTE},
    {"sendrecv", COLLECTIVE_PERMUTE},
    {"collectivebroadcast", COLLECTIVE_BROADCAST},
    {"broadcast", COLLECTIVE_BROADCAST},
};

// Returns COLLECTIVE_KIND_COUNT if `name` is not a collective.
static CollectiveKind find_kind(Context *ctx, const char *name) {
    const char *normalized = join_strings(ctx, split_string(ctx, to_lowercase(ctx, name), '-'), "");
    normalized = join_strings(ctx, split_string(ctx, normalized, '_'), "");
    for (int i = 0; i < COUNT_OF(kind_aliases); i++)
        if (!strcmp(normalized, kind_aliases[i].name))
            return kind_aliases[i].kind;
    return COLLECTIVE_KIND_COUNT;
}

bool is_collective_input(Context *ctx, const Request *request) {
    return request->input && !request->data && find_kind(ctx, request->input) != COLLECTIVE_KIND_COUNT &&
           !is_existing_path(request->input);
}

static CollectiveKind require_kind(Context *ctx, const char *name) {
    CollectiveKind found = find_kind(ctx, name);
    if (found != COLLECTIVE_KIND_COUNT)
        return found;
    StringList valid_names = {0};
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++)
        PUSH(ctx, &valid_names, get_collective_name(kind));
    fail_usage(ctx, "name a collective: %s%s", join_strings(ctx, valid_names, ", "),
               suggest_name(ctx, name, valid_names));
}

CollectiveConfig parse_collective_config(Context *ctx, const Request *request) {
    CollectiveConfig config = {.kind = require_kind(ctx, request->input ? request->input : "")};
    parse_options(ctx, collective_options, &request->settings, &config);
    return config;
}

static double parse_size(Context *ctx, const char *option_value, const char *text) {
    double bytes;
    const char *error = parse_quantity(text, UNIT_BYTES, &bytes);
    if (error || bytes < 1 || bytes > MAX_OPERAND_BYTES)
        fail_usage(ctx, "--bytes %s: %s", option_value, error ? error : "a size is from 1 byte to 1 TiB");
    return bytes;
}

// Returns a geometric sequence of sizes that always includes the upper bound of the range.
IntList parse_collective_sizes(Context *ctx, const Request *request) {
    const char *traffic =
        has_option(request, "bytes") ? nullptr : get_string_option(request, "traffic", nullptr);
    const char *text =
        traffic
            ? format_string(ctx, "%.0f", ceil(read_traffic(ctx, read_source(ctx, traffic))->traffic_bytes))
            : get_required_option(ctx, request, "bytes");
    const char *dots = strstr(text, "..");
    int64_t min_size =
        (int64_t)parse_size(ctx, text, dots ? copy_string(ctx, text, (size_t)(dots - text)) : text);
    int64_t max_size = dots ? (int64_t)parse_size(ctx, text, dots + 2) : min_size;
    int64_t factor = get_integer_option(ctx, request, "factor", 2, 2, 1 << 20);
    if (max_size < min_size)
        fail_usage(ctx, "--bytes %s: the smaller size comes first", text);
    IntList sizes = {0};
    for (int64_t size = min_size; size < max_size; size *= factor)
        PUSH(ctx, &sizes, size);
    PUSH(ctx, &sizes, max_size);
    return sizes;
}

static StringList parse_algorithm_names(Context *ctx, const Request *request, CollectiveKind kind) {
    const char *requested = to_lowercase(ctx, get_string_option(request, "algorithm", "xla"));
    StringList supported = list_algorithm_names(ctx, kind), names = {0};
    if (!strcmp(requested, "all"))
        return supported;
    StringList listed = split_string(ctx, requested, ',');
    for (int i = 0; i < listed.count; i++) {
        const char *name = listed.items[i];
        if (strcmp(name, "xla") != 0 && !string_list_contains(supported, name))
            fail_usage(ctx, "--algorithm %s: for %s, expected all, or one or more of xla, %s%s", requested,
                       get_collective_name(kind), join_strings(ctx, supported, ", "),
                       suggest_name(ctx, name, supported));
        if (!string_list_contains(names, name))
            PUSH(ctx, &names, name);
    }
    return names;
}

CollectiveStudyConfig parse_collective_study_config(Context *ctx, const Request *request,
                                                    SimulationConfig *simulation) {
    CollectiveStudyConfig config = {.collective = parse_collective_config(ctx, request),
                                    .exports_schedule = has_option(request, "export-schedule")};
    config.sizes = parse_collective_sizes(ctx, request);
    StringList names = parse_algorithm_names(ctx, request, config.collective.kind);
    for (int i = 0; i < names.count; i++)
        PUSH(ctx, &config.algorithms, find_algorithm(ctx, names.items[i]));
    if (has_option(request, "traffic") && has_option(request, "algorithm"))
        fail_usage(ctx, "--traffic is always sent directly, so it takes no --algorithm");
    Request *without_algorithm = copy_request(ctx, request);
    remove_setting(&without_algorithm->settings, "algorithm");
    *simulation = parse_simulation_config(ctx, without_algorithm);
    return config;
}
