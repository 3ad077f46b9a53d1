// The hardware that a program runs on: one or more equal slices of one kind of chip.
#pragma once

#include "base/settings.h"
#include "machine/slice.h"

// In a slice, device id = core + chip.devices * (x + X * (y + Y * z)). Slice s adds s * slice.devices.
typedef struct {
    Chip chip;
    Slice slice;
    int slice_count;
} Machine;

// Only `slice_name` is required.
typedef struct {
    const char *slice_name;       // "v5p-128" or "v5e:16x16"
    StringList other_slice_names; // of the same study; a file in `chip_paths` may be for one of those
    int slice_count;              // 0 means 1
    StringList chip_paths;        // configuration files
    Settings overrides;           // of configuration keys, applied in order
    const char *topology_path, *graph_path;
    StringList dead_chips; // node names: coordinates on a torus
} MachineConfig;

const Machine *build_machine(Context *ctx, const MachineConfig *config);
const Machine *build_named_machine(Context *ctx, const char *slice_name);

// As build_machine(), with `slice_name` replacing that of `config`.
const Machine *build_machine_on(Context *ctx, const MachineConfig *config, const char *slice_name);

// Returns a copy with `key` set to `value`, as by --set. Edge bandwidths scale with ici.link_bandwidth.
const Machine *override_machine_key(Context *ctx, const Machine *machine, const char *key, const char *value);

// Returns the name of the slice of `config` when built from the chip in the last of `chip_paths`.
const char *format_custom_chip_slice_name(Context *ctx, const MachineConfig *config);

// Returns the chip names that the files in `chip_paths` define.
StringList list_custom_generations(Context *ctx, const MachineConfig *config);

// Returns the --on name of every shape with the generation and chip count of `machine`.
StringList list_equal_size_shapes(Context *ctx, const Machine *machine);

static inline int count_machine_devices(const Machine *machine) {
    return machine->slice_count * machine->slice.device_count;
}
