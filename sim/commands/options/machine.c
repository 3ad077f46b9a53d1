// The options that describe the hardware.
#include "base/text.h"
#include "commands/options/options.h"

typedef MachineConfig Config;

static void parse_override(Context *ctx, const Option *, const char *text, void *field) {
    StringList parts = split_string(ctx, text, '=');
    if (parts.count != 2)
        fail_usage(ctx, "--set %s: expected one KEY=VALUE, such as core.clock=2.2GHz", text);
    add_setting(ctx, field, parts.items[0], parts.items[1]);
}

const Option machine_options[] = {
    {"on", "SLICE",
     "a cloud name such as v5p-128, or a shape such as v5e:16x16, v4:4x4x8:twisted or v6e:dragonfly:8x8",
     STRING_FIELD(slice_name)},
    {"slices", "N", "number of slices, connected by the data center network",
     INTEGER_FIELD(slice_count, 1, MAX_DEVICES)},
    {"set", "KEY=VALUE", "change a value that `show` lists, as core.clock=2.2GHz or vmem.size=2x" MAY_REPEAT,
     PARSED_FIELD(overrides, parse_override)},
    {"config", "FILE", "a custom chip configuration" MAY_REPEAT, STRING_LIST_FIELD(chip_paths)},
    {"topology", "FILE", "take the slice's shape from a TensorFlow TopologyProto",
     STRING_FIELD(topology_path)},
    {"graph", "FILE", "a custom topology, as rows of from,to,bandwidth,latency; --on selects the chip",
     STRING_FIELD(graph_path)},
    {"dead-chip", "X,Y,Z", "exclude a chip and route around it; in a graph, give its number" MAY_REPEAT,
     STRING_LIST_FIELD(dead_chips)},
    {},
};

MachineConfig parse_machine_config(Context *ctx, const Request *request) {
    MachineConfig config = {.other_slice_names = get_option_values(ctx, request, "on")};
    parse_options(ctx, machine_options, &request->settings, &config);
    return config;
}

const Machine *build_requested_machine(Context *ctx, const Request *request) {
    MachineConfig config = parse_machine_config(ctx, request);
    return build_machine(ctx, &config);
}
