// The options for collectives, the network model and faults.
#include <string.h>

#include "base/text.h"
#include "commands/options/options.h"
#include "network/schedule/schedule.h"

typedef NetworkConfig Config;

const Algorithm *find_algorithm(Context *ctx, const char *name) {
    const char *names[ALGORITHM_COUNT + 2] = {"xla"};
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        names[i + 1] = algorithms[i].name;
    int choice = find_choice(ctx, "algorithm", name, names);
    return choice ? &algorithms[choice - 1] : nullptr;
}

static void parse_algorithm(Context *ctx, const Option *, const char *text, void *field) {
    *(const Algorithm **)field = find_algorithm(ctx, text);
}

static void parse_jitter(Context *ctx, const Option *, const char *text, void *field) {
    bool is_percentage = ends_with(text, "%");
    const char *number = is_percentage ? copy_string(ctx, text, strlen(text) - 1) : text;
    double scale = is_percentage ? 100 : 1, value;
    if (parse_quantity(number, UNIT_NONE, &value) || value < 0 || value > scale)
        fail_usage(ctx, "--jitter %s: give a fraction from 0 to 1, like 0.02 or 2%%", text);
    *(double *)field = value / scale;
}

const Option network_options[] = {
    {"algorithm", "NAME",
     "for collectives: xla (the default), ring, two-way-ring, multi-color, halving-doubling or direct; "
     "`collective` ranks them with all",
     PARSED_FIELD(algorithm, parse_algorithm)},
    {"schedule", "FILE", "a custom algorithm in MSCCL XML, for collectives of its kind and group size",
     STRING_FIELD(schedule_path)},
    {"traffic", "FILE", "a matrix of bytes between each pair of devices, for all-to-alls of its size",
     STRING_FIELD(traffic_path)},
    {"network", "MODEL", "flow (the default), or packet: queues and back-pressure, for small slices",
     CHOICE_FIELD(uses_packets, NAMES("flow", "packet"))},
    {"dead-link", "X,Y,Z:AXIS",
     "route around a chip's link in the positive direction of AXIS; in a graph, A:B" MAY_REPEAT,
     STRING_LIST_FIELD(faults.dead_links)},
    {"dead-switch", "AXIS:A,B",
     "route around an optical switch; in a graph, give the switch's name" MAY_REPEAT,
     STRING_LIST_FIELD(faults.dead_switches)},
    {"slow-link", "X,Y,Z:AXIS=N", "make a link N times slower" MAY_REPEAT,
     STRING_LIST_FIELD(faults.slow_links)},
    {"slow-chip", "X,Y,Z=N", "make a chip's local ops N times slower" MAY_REPEAT,
     STRING_LIST_FIELD(faults.slow_chips)},
    {"jitter", "FRACTION", "slow each chip by a random fraction up to this, such as 2%",
     PARSED_FIELD(faults.jitter, parse_jitter)},
    {"seed", "N", "for --jitter (default 1), and for a load of requests (default 0)",
     INTEGER_FIELD(faults.seed, 0, INT64_MAX)},
    {},
};
