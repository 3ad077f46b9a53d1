// HLO with kernel calls, whose shapes and metadata no reader can check.
#include <math.h>
#include <stdlib.h>

#include "chip/cost.h"
#include "engine/executable/cost_model.h"
#include "formats/program.h"
#include "fuzz/try_reader.h"

static void check_input(Context *ctx, Source source) {
    const Module *module = parse_program_text(ctx, source.name, source.data);
    InstructionList body = module->entry->instructions;
    Chip chip = load_chip(ctx, "v5p");
    CostModel *cost_model = create_cost_model(ctx, &chip, &(CostModelConfig){}, module);
    for (int i = 0; i < body.count; i++) {
        if (body.items[i]->opcode != OP_CUSTOM_CALL)
            continue;
        OpCost cost = estimate_op_cost(cost_model, body.items[i]);
        if (!isfinite(cost.time_s + cost.flops + cost.hbm_bytes) || cost.time_s < 0 || cost.flops < 0 ||
            cost.mxu_s < 0)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(check_input, data, size);
}
