// Sets up networks and groups for the tests.
#include "support/networks.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "commands/options/options.h"
#include "machine/faults/faults.h"

static int32_t *create_iota_ids(Context *ctx, int count) {
    int32_t *ids = NEW_ARRAY(ctx, int32_t, count);
    for (int i = 0; i < count; i++)
        ids[i] = i;
    return ids;
}

NetworkCase create_network_case(Context *ctx, const char *options, CollectiveKind kind, double bytes) {
    NetworkCase test = {.description = format_string(ctx, "%s %s", get_collective_name(kind), options)};
    Request request = {};
    StringList settings = split_string(ctx, options, ' ');
    for (int i = 0; i < settings.count; i++) {
        const char *name = settings.items[i], *value = strchr(name, '=') + 1;
        add_request_option(ctx, &request, copy_string(ctx, name, (size_t)(value - 1 - name)), value);
    }
    test.machine = build_requested_machine(ctx, &request);
    test.config = parse_simulation_config(ctx, &request).network;
    Fabric *fabric = create_fabric(ctx, test.machine);
    apply_link_faults(ctx, fabric, &test.config.faults);
    test.fabric = fabric;
    test.algorithm = test.config.algorithm;
    int device_count = count_machine_devices(test.machine);
    const Groups *all = create_uniform_groups(ctx, create_iota_ids(ctx, device_count), 1, device_count);
    test.collective = (Collective){kind, all, bytes, .operand_in_hbm = true, .result_in_hbm = true};
    return test;
}

static int draw_random_divisor(uint64_t *seed, int number) {
    int divisor = (int)draw_random_integer(seed, 1, number);
    while (number % divisor)
        divisor++;
    return divisor;
}

// Returns groups of random size and stride. With probability 1/4 the ids are shuffled first.
static const Groups *create_random_groups(Context *ctx, uint64_t *seed, int device_count,
                                          CollectiveKind kind) {
    int32_t *ids = create_iota_ids(ctx, device_count), *grouped = NEW_ARRAY(ctx, int32_t, 2 * device_count);
    for (int i = draw_random_integer(seed, 0, 3) ? 0 : device_count - 1; i > 0; i--) {
        int32_t other = (int32_t)draw_random_integer(seed, 0, i), swapped = ids[i];
        ids[i] = ids[other];
        ids[other] = swapped;
    }
    if (kind == COLLECTIVE_PERMUTE) {
        int shift = (int)draw_random_integer(seed, 1, device_count - 1);
        for (int i = 0; i < device_count; i++)
            grouped[2 * i] = ids[i], grouped[2 * i + 1] = ids[(i + shift) % device_count];
        return create_uniform_groups(ctx, grouped, device_count, 2);
    }
    int size = draw_random_divisor(seed, device_count),
        stride = draw_random_divisor(seed, device_count / size);
    ScheduleDimension dimension = {.size = size, .stride = stride, .order = ids};
    for (int i = 0; i < device_count; i++)
        grouped[i] = get_line_member(&dimension, i / size, i % size);
    return create_uniform_groups(ctx, grouped, device_count / size, size);
}

NetworkCase create_random_network_case(Context *ctx, uint64_t seed) {
    static const char *const machines[] = {"v5e:4x4",         "v6e:2x16",         "v6e:3x5",
                                           "v2:2x4",          "v4:2x2x4",         "v5p:4x4x4",
                                           "tpu7x:2x2x2",     "v5e:2x4 slices=3", "tpu7x:2x2x1 slices=2",
                                           "v4:4x4x8:twisted"};
    static const char *const faults[] = {"", "", " dead-link=0,1,0:x", " slow-link=0,0,0:y=3"};
    uint64_t state = seed;
    const char *machine = machines[draw_random_integer(&state, 0, COUNT_OF(machines) - 1)];
    const char *fault = faults[draw_random_integer(&state, 0, COUNT_OF(faults) - 1)];
    const char *algorithm = algorithms[draw_random_integer(&state, 0, ALGORITHM_COUNT - 1)].name;
    CollectiveKind kind = (CollectiveKind)draw_random_integer(&state, 0, COLLECTIVE_KIND_COUNT - 1);
    NetworkCase test = create_network_case(
        ctx, format_string(ctx, "on=%s%s algorithm=%s", machine, fault, algorithm), kind, 0x1p32);
    test.collective.groups = create_random_groups(ctx, &state, count_machine_devices(test.machine), kind);
    test.description = format_string(ctx, "seed %d, %s, %d groups", (int)seed, test.description,
                                     test.collective.groups->count);
    return test;
}

const Routes *find_case_routes(Context *ctx, const NetworkCase *test) {
    return find_routes(ctx, test->fabric, test->collective.groups, test->collective.kind, test->algorithm,
                       (XlaConditions){.fills_slice = true});
}

Network *create_case_network(Context *ctx, const NetworkCase *test) {
    const Groups *groups = test->collective.groups;
    Placement *placement = NEW(ctx, Placement);
    for (int i = 0; i < groups->starts[groups->count]; i++)
        placement->count = (int)max_int(placement->count, groups->ids[i] + 1);
    placement->device = create_iota_ids(ctx, placement->count);
    return create_network(ctx, test->machine, placement, &test->config);
}

const GroupCost *estimate_case_cost(Context *ctx, const NetworkCase *test) {
    return estimate_collective_cost(create_case_network(ctx, test), &test->collective)->variants;
}
