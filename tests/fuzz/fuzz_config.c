// A configuration file, and the slices and placements that it allows.
#include "fuzz/try_reader.h"
#include "machine/placement/placement.h"

static void check_input(Context *ctx, Source source) {
    bool has_custom_name;
    Machine machine = {.chip = read_chip_config(ctx, source, "v4", &has_custom_name), .slice_count = 1};
    machine.slice = parse_slice_spec(ctx, &machine.chip, "chip", source.size % 2 ? "-128" : "-16");
    place_program(ctx, &machine, &(PlacementConfig){}, machine.slice.device_count, nullptr, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
