// User-specified kernel costs: --kernel-cost 'NAME=250us' or 'NAME=flops:2T,bytes:1GiB'.
#pragma once

#include "hlo/ir.h"

typedef struct {
    const char *pattern;
    bool has_time;
    double time_s, flops, bytes, transcendentals;
} CostOverride;

typedef LIST(CostOverride) CostOverrideList;

// Fails if a pattern matches no custom call of `module`.
void check_cost_overrides(Context *ctx, CostOverrideList overrides, const Module *module);

// Returns the last override that matches `call`, or nullptr.
const CostOverride *find_cost_override(Context *ctx, CostOverrideList overrides, const Instruction *call);
