// One collective over a range of sizes and algorithms, as nccl-tests times it.
#pragma once

#include "base/progress.h"
#include "engine/simulate.h"
#include "network/trace/trace.h"
#include "workload/collective.h"

typedef LIST(const struct Algorithm *) AlgorithmList; // nullptr is XLA's choice

typedef struct {
    CollectiveConfig collective;
    IntList sizes;            // of each device's operand, in bytes, ascending; at least one
    AlgorithmList algorithms; // at least one
    bool has_traces, exports_schedule;
} CollectiveStudyConfig;

typedef struct {
    const char *name; // nullptr if no link carries data
    double bytes, busy_s;
} LinkLoad;

// One size under one algorithm.
typedef struct {
    double bytes;
    const char *algorithm;
    double time_s, time_low_s, time_high_s, transfer_s;
    double algorithm_bandwidth, bus_bandwidth;
    double lower_bound_s; // for any algorithm on this topology
    LinkLoad busiest_link;
    LIST(Phase) phases;
    const CollectiveTrace *trace; // nullptr except at the largest size of a study with traces
} CollectiveRow;

typedef struct {
    CollectiveSpec spec;
    LIST(CollectiveRow) rows;
    const char *xla_algorithm;      // nullptr unless several algorithms were compared
    const SimulationResult *result; // of the largest size, with the custom algorithm or else the fastest
    const char *schedule_xml;       // nullptr unless requested
    bool is_one_group, has_traces;
} CollectiveStudy;

// `simulation` has no algorithm. Its schedule file, if it has one, is run before the algorithms at each size.
CollectiveStudy run_collective_study(Context *ctx, const Machine *machine, const SimulationConfig *simulation,
                                     const CollectiveStudyConfig *config, Progress progress);
