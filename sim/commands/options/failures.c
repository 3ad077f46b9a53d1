// The options for failures and checkpoints. Their defaults are in configs/failures/published.ini.
#include "commands/options/options.h"

typedef FailureConfig Config;

constexpr double MAX_TIME_S = 1e12;
constexpr int MAX_SPARE_CUBES = 1024;

const Option failure_options[] = {
    {"mtbf", "TIME",
     "with --tokens: mean time between failures of the whole job, such as 29h (default: by its size)",
     NUMBER_FIELD(mtbf_s, UNIT_SECONDS, 1, MAX_TIME_S)},
    {"checkpoint-time", "TIME", "time that a checkpoint blocks training (default 60s)",
     NUMBER_FIELD(checkpoint_s, UNIT_SECONDS, 0, MAX_TIME_S)},
    {"restart-time", "TIME", "time from a failure until training resumes (default 10min)",
     NUMBER_FIELD(restart_s, UNIT_SECONDS, 0, MAX_TIME_S)},
    {"checkpoint-every", "TIME", "training time between checkpoints (default: the optimal interval)",
     NUMBER_FIELD(checkpoint_interval_s, UNIT_SECONDS, 1e-3, MAX_TIME_S)},
    {"spare-cubes", "N", "spare cubes that replace failed ones (default: unlimited)",
     INTEGER_FIELD(spare_cubes, 0, MAX_SPARE_CUBES)},
    {"host-availability", "X", "fraction of time that a host is up (default 99.9%)",
     NUMBER_FIELD(host_availability, UNIT_NONE, 0.5, 1)},
    {},
};

static const Option failure_file_keys[] = {
    {"host-failures", NUMBER_FIELD(host_failures_per_day, UNIT_NONE, 0, 1)},
    {"cable-failures", NUMBER_FIELD(link_failures_per_day, UNIT_NONE, 0, 1)},
    {},
};

FailureConfig parse_failure_config(Context *ctx, const Request *request) {
    Settings *settings = read_builtin_settings(ctx, "failures", "published", "");
    append_settings(ctx, settings, &request->settings);
    FailureConfig config = {};
    parse_options(ctx, failure_file_keys, settings, &config);
    parse_options(ctx, failure_options, settings, &config);
    return config;
}
