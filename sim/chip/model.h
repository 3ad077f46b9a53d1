// The private state of ChipModel, shared by the files of sim/chip.
#pragma once

#include "base/map.h"
#include "chip/cost.h"
#include "chip/cost_analysis/graph.h"

struct ChipModel {
    Context *ctx;
    const Chip *chip;
    bool is_cycle_level;        // simulate tiles as events and the MXU cycle by cycle
    int max_thread_count;       // for the cycle-level MXU; 0 means one per host core
    Map stepped_schedule_cache; // MxuSchedule -> cycles
    Map tiling_cache;           // OpResourceUsage -> OpCost
    OpGraph graph;              // scratch, reused for each op
};
