// The input is a slice name, then one network option per line: dead-link=0,0:x.
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "fuzz/check_collectives.h"

static void check_input(Context *ctx, Source source) {
    StringList lines = split_string(ctx, source.data, '\n');
    Request request = {0};
    for (int i = 1; i < lines.count; i++) {
        const char *equals = strchr(lines.items[i], '=');
        const char *name = equals ? copy_string(ctx, lines.items[i], (size_t)(equals - lines.items[i])) : "";
        for (const Option *option = network_options; option->name && equals; option++)
            if (!strcmp(name, option->name) && strcmp(name, "network") != 0) // packets are too slow to fuzz
                add_request_option(ctx, &request, name, equals + 1);
    }
    Machine machine = *build_named_machine(ctx, lines.items[0]);
    machine.slice_count = 1 + lines.count % 2;
    NetworkConfig config = parse_simulation_config(ctx, &request).network;
    check_collectives(ctx, &machine, &config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
