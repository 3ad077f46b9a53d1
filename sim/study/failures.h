// The goodput of a long training run with failures and checkpoints.
#pragma once

#include "base/optional.h"
#include "machine/machine.h"

typedef struct {
    double host_failures_per_day, link_failures_per_day; // per host; per bidirectional link
    double mtbf_s;                                       // of the whole job; 0 to derive it from those rates
    double checkpoint_s, restart_s;
    double checkpoint_interval_s; // 0 for the optimal interval
    OptionalInteger spare_cubes;  // unlimited if unset
    double host_availability;
} FailureConfig;

typedef struct {
    double mtbf_s;                // of the whole job; infinite if it never fails
    double checkpoint_interval_s; // excluding the time to write the checkpoint
    double goodput;               // fraction of the elapsed time that is useful work
    double elapsed_s;
    double elapsed_deviation_s; // standard deviation due to random failures
    double pod_utilization;     // fraction of a pod usable by slices of this size; 0 without cubes
} Goodput;

// `work_s` is the run's failure-free time on `chip_count` chips of `machine`.
Goodput compute_goodput(Context *ctx, const Machine *machine, double chip_count, double work_s,
                        const FailureConfig *config);
