// The options for reading a program from a file.
#include <string.h>

#include "commands/options/options.h"
#include "hlo/control/trip_count.h"

typedef ProgramConfig Config;

static void parse_trip_count(Context *ctx, const Option *, const char *text, void *field) {
    const char *equals = strchr(text, '='), *name = text + (*text == '%');
    int64_t count;
    if (!parse_integer(equals ? equals + 1 : text, &count) || count < 0 || count > MAX_TRIP_COUNT)
        fail_usage(ctx, "--trip-count takes N or LOOP=N, with N from 0 to 2^53, not '%s'", text);
    PUSH(ctx, (TripCounts *)field,
         (TripCountOverride){equals ? copy_string(ctx, name, (size_t)(equals - name)) : nullptr, count});
}

const Option program_options[] = {
    {"module", "NAME", "the module to read from a profile or dump directory, by name prefix",
     STRING_FIELD(module_name)},
    {"trip-count", "[LOOP=]N", "trip count of every data-dependent loop, or of the named loop" MAY_REPEAT,
     PARSED_FIELD(trip_counts, parse_trip_count)},
    {},
};

ProgramConfig parse_program_config(Context *ctx, const Request *request) {
    ProgramConfig config = {};
    parse_options(ctx, program_options, &request->settings, &config);
    return config;
}

const Module *load_program(Context *ctx, const Request *request) {
    ProgramConfig config = parse_program_config(ctx, request);
    return request->input && !request->data
               ? read_program(ctx, request->input, &config)
               : read_program_source(ctx, read_request_input(ctx, request), &config);
}
