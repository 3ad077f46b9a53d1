// Builds a machine in the order in which its options apply: the chip (--on, --config, --set), then the slice
// (--on, --topology, --graph, --dead-chip), then --slices. Start at build_machine().
#include "machine/machine.h"

#include <string.h>

#include "base/groups.h"
#include "base/optional.h"
#include "base/text.h"
#include "machine/config/keys.h"
#include "machine/graph/graph_topology.h"
#include "machine/topology_proto.h"

typedef struct {
    const char *path;
    Chip chip;
    bool has_custom_name;
} CustomChip;

static CustomChip read_custom_chip(Context *ctx, const char *path, const char *default_base) {
    CustomChip custom = {.path = path};
    custom.chip = read_chip_config(ctx, read_source(ctx, path), default_base, &custom.has_custom_name);
    return custom;
}

static bool is_generation_referenced(Context *ctx, const MachineConfig *config, const char *generation) {
    const char *slices =
        format_string(ctx, "%s,%s", config->slice_name, join_strings(ctx, config->other_slice_names, ","));
    return strstr(to_lowercase(ctx, slices), generation) != nullptr;
}

// Warns or fails for a --config file that does not match this slice, unless it matches another slice of
// `config`.
static void check_unmatched_chip(Context *ctx, const MachineConfig *config, const CustomChip *custom,
                                 const char *prefix, const char *built_in) {
    const char *generation = custom->chip.generation;
    bool is_used = is_generation_referenced(ctx, config, generation);
    if (!built_in && !custom->has_custom_name)
        fail_usage(ctx, "%s describes %s, but the slice is of %s; add 'name = %s' under [config]",
                   custom->path, generation, prefix, prefix);
    if (!built_in || (!custom->has_custom_name && !is_used))
        fail_usage(ctx, "%s describes %s, but the slice is of %s", custom->path, generation, prefix);
    if (!is_used)
        add_warning(ctx, "%s is the built-in chip; %s applies to slices named %s", built_in, custom->path,
                    generation);
}

// Returns the chip for the generation `prefix`. A file with config.name defines a new generation; a file
// without it overrides its base. If several files match, the last is used.
static Chip load_configured_chip(Context *ctx, const MachineConfig *config, const char *prefix) {
    StringList paths = config->chip_paths;
    const char *built_in = find_generation_by_prefix(ctx, prefix);
    LIST(CustomChip) unmatched = {0};
    for (int i = paths.count - 1; i >= 0; i--) {
        CustomChip custom = read_custom_chip(ctx, paths.items[i], built_in);
        if (!strcmp(custom.chip.generation, built_in ? built_in : prefix))
            return custom.chip;
        PUSH(ctx, &unmatched, custom);
    }
    for (int i = 0; i < unmatched.count; i++)
        check_unmatched_chip(ctx, config, &unmatched.items[i], prefix, built_in);
    return load_chip(ctx, prefix);
}

static void apply_overrides(Context *ctx, Chip *chip, Settings overrides) {
    for (int i = 0; i < overrides.count; i++)
        set_chip_key(ctx, chip, overrides.items[i].name, overrides.items[i].value);
    const char *error = check_chip_consistency(ctx, chip);
    if (error)
        fail_usage(ctx, "--set: %s", error);
}

typedef struct {
    const char *full_name; // "v5e-16"
    const char *prefix;    // "v5e"
    const char *spec;      // "-16"
} SliceName;

// Splits `input` after converting it to lower case and removing spaces and the "tpu-" of "tpu-v5e-16".
static SliceName split_slice_name(Context *ctx, const char *input) {
    const char *name = to_lowercase(ctx, join_strings(ctx, split_string(ctx, input, ' '), ""));
    if (starts_with(name, "tpu-v"))
        name += strlen("tpu-");
    else if (starts_with(name, "tpuv"))
        name += strlen("tpu");
    size_t length = strcspn(name, ":-");
    return (SliceName){.full_name = name, .prefix = copy_string(ctx, name, length), .spec = name + length};
}

static Slice create_slice_from_proto(Context *ctx, const Chip *chip, const char *path, const Slice *named) {
    TopologyProto topology = read_topology_proto(ctx, read_source(ctx, path));
    if ((int64_t)topology.size[0] * topology.size[1] * topology.size[2] * chip->devices > MAX_DEVICES)
        fail(ctx, "%s: more devices than the limit of %d", path, MAX_DEVICES);
    Slice slice = create_slice_with_shape(ctx, chip, topology.size);
    if (named && memcmp(named->size, slice.size, sizeof slice.size) != 0)
        fail(ctx, "%s is %s, but %s is %s; give only the generation, as --on %s", path,
             format_slice_shape(ctx, &slice), named->name, format_slice_shape(ctx, named), chip->generation);
    if (topology.devices_per_chip != chip->devices)
        add_warning(ctx, "%s has %d devices on a chip, but %s has %d, which is what was simulated", path,
                    topology.devices_per_chip, chip->generation, chip->devices);
    if (named)
        slice = *named;
    if (topology.task_count)
        slice.host_count = topology.task_count;
    return slice;
}

static void apply_graph_options(Context *ctx, Machine *machine, const MachineConfig *config) {
    const Chip *chip = &machine->chip;
    const char *path = config->graph_path;
    StringList dead_chips = config->dead_chips;
    if (path)
        machine->slice = create_graph_slice(ctx, chip, read_edge_list(ctx, read_source(ctx, path), chip));
    if (dead_chips.count) {
        const GraphTopology *graph = convert_slice_to_graph(ctx, chip, &machine->slice);
        machine->slice = create_graph_slice(ctx, chip, remove_dead_chips(ctx, graph, dead_chips));
    }
}

const Machine *build_machine(Context *ctx, const MachineConfig *config) {
    const char *slice_name = config->slice_name;
    const char *topology = config->topology_path;
    if (!slice_name && topology)
        fail_usage(ctx, "a topology does not say its generation; add it, as --on v4");
    if (!slice_name)
        fail_usage(ctx, "name a slice, as --on v5e-16; `tpusim list` shows them");
    SliceName name = split_slice_name(ctx, slice_name);

    Machine *machine = NEW(ctx, Machine);
    machine->chip = load_configured_chip(ctx, config, name.prefix);
    // Slice names use the core count before overrides, so --set chip.cores keeps the chip count.
    int cores_in_names = machine->chip.cores;
    apply_overrides(ctx, &machine->chip, config->overrides);
    Chip naming_chip = machine->chip;
    naming_chip.cores = cores_in_names;
    machine->slice = parse_slice_spec(ctx, &naming_chip, name.prefix, name.spec);
    if (topology)
        machine->slice =
            create_slice_from_proto(ctx, &naming_chip, topology, *name.spec ? &machine->slice : nullptr);
    apply_graph_options(ctx, machine, config);
    machine->slice_count = (int)get_in_range(ctx, "slices", config->slice_count, 1, 1,
                                             MAX_DEVICES / machine->slice.device_count);
    if (machine->slice_count > 1 && machine->slice.graph_topology)
        fail_usage(ctx, "--slices joins built-in tori only; put all of the network in one --graph");
    return machine;
}

const char *format_custom_chip_slice_name(Context *ctx, const MachineConfig *config) {
    SliceName name = split_slice_name(ctx, config->slice_name);
    const char *built_in = find_generation_by_prefix(ctx, name.prefix);
    CustomChip custom =
        read_custom_chip(ctx, config->chip_paths.items[config->chip_paths.count - 1], built_in);
    if (!custom.has_custom_name)
        return name.full_name;
    if (built_in) {
        // Slice names count cores, and the custom chip may have a different core count.
        int chip_count = build_named_machine(ctx, name.full_name)->slice.chip_count;
        const char *spec = name.spec;
        bool is_core_count = *spec == '-' && strspn(spec + 1, "0123456789") == strlen(spec + 1);
        if (is_core_count)
            return format_string(ctx, "%s-%d", custom.chip.generation, chip_count * custom.chip.cores);
    }
    return format_string(ctx, "%s%s", custom.chip.generation, name.spec);
}

StringList list_custom_generations(Context *ctx, const MachineConfig *config) {
    StringList paths = config->chip_paths, names = {0};
    for (int i = 0; i < paths.count; i++) {
        CustomChip custom = read_custom_chip(ctx, paths.items[i], nullptr);
        if (custom.has_custom_name)
            PUSH(ctx, &names, custom.chip.generation);
    }
    return names;
}

const Machine *build_machine_on(Context *ctx, const MachineConfig *config, const char *slice_name) {
    MachineConfig renamed = *config;
    renamed.slice_name = slice_name;
    return build_machine(ctx, &renamed);
}

const Machine *build_named_machine(Context *ctx, const char *slice_name) {
    return build_machine(ctx, &(MachineConfig){.slice_name = slice_name});
}

const Machine *override_machine_key(Context *ctx, const Machine *machine, const char *key,
                                    const char *value) {
    Machine *changed = copy_array(ctx, machine, 1, sizeof *machine);
    set_chip_key(ctx, &changed->chip, key, value);
    const GraphTopology *graph = machine->slice.graph_topology;
    if (graph)
        changed->slice.graph_topology = scale_edge_bandwidths(
            ctx, graph, changed->chip.ici_link_bandwidth / machine->chip.ici_link_bandwidth);
    return changed;
}

StringList list_equal_size_shapes(Context *ctx, const Machine *machine) {
    const Chip *chip = &machine->chip;
    SliceList slices = {0};
    if (!machine->slice.graph_topology)
        slices = list_slices_with_chip_count(ctx, chip, machine->slice.chip_count);
    StringList names = {0};
    for (int i = 0; i < slices.count; i++) {
        const char *name =
            format_string(ctx, "%s:%s", chip->generation, format_slice_shape(ctx, &slices.items[i]));
        PUSH(ctx, &names, name);
        if (can_twist_slice(chip, &slices.items[i]))
            PUSH(ctx, &names, format_string(ctx, "%s:twisted", name));
    }
    if (!names.count)
        PUSH(ctx, &names, machine->slice.name);
    return names;
}
