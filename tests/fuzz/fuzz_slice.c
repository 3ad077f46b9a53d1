// The input is a slice name, then one option per line: mesh=4,2.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "fuzz/try_reader.h"
#include "machine/placement/placement.h"

static void check_input(Context *ctx, Source source) {
    static const char *const options[] = {"mesh", "devices", "slices", "set", "contiguous-submeshes"};
    StringList lines = split_string(ctx, source.data, '\n');
    Request request = {0};
    add_request_option(ctx, &request, "on", lines.items[0]);
    for (int i = 1; i < lines.count; i++)
        for (int j = 0; j < COUNT_OF(options); j++)
            if (starts_with(lines.items[i], format_string(ctx, "%s=", options[j])))
                add_request_option(ctx, &request, options[j], lines.items[i] + strlen(options[j]) + 1);
    const Machine *machine = build_requested_machine(ctx, &request);
    PlacementConfig config = parse_simulation_config(ctx, &request).placement;
    const Placement *placement =
        place_program(ctx, machine, &config, count_placed_devices(ctx, machine, &config), nullptr, 0);
    bool *is_assigned = NEW_ARRAY(ctx, bool, count_machine_devices(machine));
    for (int i = 0; i < placement->count; i++) {
        int32_t device = placement->device[i];
        if (device < 0 || device >= count_machine_devices(machine) || is_assigned[device])
            abort();
        is_assigned[device] = true;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
