// Detects the compile stage from shardings, fusions, tiled layouts and the presence of a schedule.
#include "hlo/module_builder.h"

#include <string.h>

#include "base/text.h"

typedef struct {
    bool has_tiled_parameter, has_tiled_result, has_fusion, has_sharding_call;
} StageIndicators;

static bool is_sharding_call(const Instruction *instruction) {
    const char *target = instruction->attributes->variant;
    return instruction->opcode == OP_CUSTOM_CALL &&
           (!strcmp(target, "Sharding") || starts_with(target, "xla.sdy.") ||
            !strcmp(target, "SPMDFullToShardShape") || !strcmp(target, "SPMDShardToFullShape"));
}

static StageIndicators find_stage_indicators(const Module *module) {
    StageIndicators indicators = {0};
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++) {
            const Instruction *instruction = instructions.items[i];
            if (instruction->shape->tile_columns && instruction->opcode == OP_PARAMETER)
                indicators.has_tiled_parameter = true;
            else if (instruction->shape->tile_columns)
                indicators.has_tiled_result = true;
            indicators.has_fusion |= instruction->opcode == OP_FUSION;
            indicators.has_sharding_call |= is_sharding_call(instruction);
        }
    }
    return indicators;
}

static bool is_unpartitioned(const ModuleBuilder *builder, StageIndicators indicators,
                             bool has_declared_partitions) {
    // The partitioner leaves `sharding=` on parameters, but it renames the entry.
    if (builder->is_scheduled || builder->module->partitions == 1 ||
        strstr(builder->module->entry->name, "_spmd"))
        return false;
    if (indicators.has_sharding_call || builder->has_shardy_annotations)
        return true;
    return builder->sharded_device_count > 1 && !(has_declared_partitions && builder->collectives.count);
}

CompileStage detect_stage(const ModuleBuilder *builder, bool has_declared_partitions) {
    StageIndicators indicators = find_stage_indicators(builder->module);
    if (is_unpartitioned(builder, indicators, has_declared_partitions))
        return STAGE_UNPARTITIONED;
    // Parameters have tiled layouts even before compilation.
    if (indicators.has_tiled_result || (indicators.has_tiled_parameter && builder->is_scheduled))
        return STAGE_TPU;
    // Compiled text has fusions or at least metadata; a hand-written schedule has neither.
    bool is_compiled =
        builder->is_scheduled && (indicators.has_fusion || builder->module->entry->root->op_name);
    return is_compiled ? STAGE_OTHER_BACKEND : STAGE_PER_DEVICE;
}

const char *get_compile_stage_name(CompileStage stage) {
    static const char *const names[] = {
        [STAGE_UNPARTITIONED] = "unpartitioned",
        [STAGE_PER_DEVICE] = "per-device",
        [STAGE_OTHER_BACKEND] = "cpu-or-gpu-compiled",
        [STAGE_TPU] = "tpu-compiled",
    };
    return names[stage];
}
