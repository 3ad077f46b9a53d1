// Matches each override's pattern against the names of custom calls.
#include "kernel/overrides.h"

#include "base/text.h"
#include "kernel/analytical/call.h"

const CostOverride *find_cost_override(Context *ctx, CostOverrideList overrides, const Instruction *call) {
    for (int i = overrides.count - 1; i >= 0; i--)
        if (matches_name_pattern(ctx, overrides.items[i].pattern, call))
            return &overrides.items[i];
    return nullptr;
}

static void check_pattern(Context *ctx, const Module *module, const char *pattern) {
    StringList kernel_names = {0};
    for (int i = 0; i < module->computations.count; i++) {
        InstructionList body = module->computations.items[i]->instructions;
        for (int j = 0; j < body.count; j++) {
            if (body.items[j]->opcode != OP_CUSTOM_CALL)
                continue;
            if (matches_name_pattern(ctx, pattern, body.items[j]))
                return;
            PUSH(ctx, &kernel_names, get_kernel_name(ctx, body.items[j]));
        }
    }
    fail_usage(ctx, "--kernel-cost: no custom call is named '%s'%s", pattern,
               suggest_name(ctx, pattern, kernel_names));
}

void check_cost_overrides(Context *ctx, CostOverrideList overrides, const Module *module) {
    for (int i = 0; i < overrides.count; i++)
        check_pattern(ctx, module, overrides.items[i].pattern);
}
