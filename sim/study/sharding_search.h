// Searches for the fastest sharding of a model on a given number of chips.
#pragma once

#include "study/points.h"
#include "study/workload.h"

typedef struct {
    StepConfig step;        // the settings that the search chose; the rest are unset
    const char *slice_name; // nullptr unless the search chose another slice shape
    const PointResult *result;
    const char *flags; // for the caller to fill in
} ShardingRow;

typedef struct {
    const char *name;
    const Model *model; // with its default sharding
    const Machine *machine;
    LIST(ShardingRow) rows; // the rankable ones, fastest first, and then the others
} ShardingSearchResult;

// `workload` must be a transformer. Values that `config` sets are held fixed.
ShardingSearchResult search_shardings(Context *ctx, const Workload *workload, const RunConfig *config,
                                      WorkerConfig workers);
