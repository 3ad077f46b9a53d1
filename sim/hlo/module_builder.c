// Collects a reader's computations, sorts them topologically (callees first), and verifies them.
#include "hlo/module_builder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "hlo/backend_config.h"
#include "hlo/control/trip_count.h"
#include "hlo/replica_groups.h"
#include "hlo/verifier/verify.h"

ModuleBuilder create_module_builder(Context *ctx, const char *file) {
    Module *module = NEW(ctx, Module);
    *module = (Module){.name = "module", .file = file};
    return (ModuleBuilder){.ctx = ctx, .module = module};
}

Opcode lookup_cached_opcode(ModuleBuilder *builder, const char *name, size_t length) {
    const OpcodeInfo *info = map_get(&builder->opcodes, name, length);
    if (!info) {
        info = &opcodes[find_opcode(name, length)];
        map_put(builder->ctx, &builder->opcodes, name, length, info);
    }
    return (Opcode)(info - opcodes);
}

Computation *add_computation(ModuleBuilder *builder, const char *name) {
    Computation *computation = NEW(builder->ctx, Computation);
    *computation = (Computation){.name = name, .index = builder->module->computations.count};
    PUSH(builder->ctx, &builder->module->computations, computation);
    return computation;
}

// Capture records the value of a concrete scalar argument, which then decides loops and branches. Unlike a
// constant, it is not folded into the program.
static void read_argument_value(const Instruction *parameter, Attributes *attributes) {
    const char *text = get_frontend_attribute(parameter, "tpusim_value");
    char *end = nullptr;
    double value = text ? strtod(text, &end) : NAN;
    attributes->has_value = isfinite(value) && end != text && !*end;
    attributes->value = attributes->has_value ? value : 0;
}

void set_attributes(ModuleBuilder *builder, Instruction *instruction, const Attributes *attributes,
                    bool uses_global_ids) {
    Attributes *copy = copy_array(builder->ctx, attributes, 1, sizeof *attributes);
    instruction->attributes = copy;
    if (copy->backend_config)
        read_backend_config(builder->ctx, instruction, copy);
    if (instruction->opcode == OP_PARAMETER)
        read_argument_value(instruction, copy);
    bool point_to_point = instruction->opcode == OP_SEND || instruction->opcode == OP_RECV;
    if (get_collective_opcode(instruction->opcode) || (point_to_point && !copy->host_transfer))
        PUSH(builder->ctx, &builder->collectives, (UnresolvedCollective){instruction, copy, uses_global_ids});
    else
        copy->groups = nullptr;
}

void record_sharded_devices(ModuleBuilder *builder, int64_t device_count) {
    builder->sharded_device_count = max_int(builder->sharded_device_count, device_count);
}

// The text is MLIR, such as {mesh = #sdy.mesh<["x"=4, "y"=2]>}.
static void record_shardy_meshes(ModuleBuilder *builder, const char *text) {
    int64_t device_count = 1;
    for (const char *c = text; *c; c++) {
        if (*c == '<')
            device_count = 1;
        if (c[0] == '"' && c[1] == '=')
            device_count = saturating_multiply(device_count, max_int(strtoll(c + 2, nullptr, 10), 1));
        record_sharded_devices(builder, device_count);
    }
}

void record_frontend_attribute(ModuleBuilder *builder, FrontendAttribute attribute) {
    if (!strcmp(attribute.key, "xla.sdy.meshes"))
        record_shardy_meshes(builder, attribute.value);
    else if (starts_with(attribute.key, "xla.sdy.") && strstr(attribute.key, "sharding"))
        builder->has_shardy_annotations = true;
}

static void collect_parameters(Context *ctx, const Module *module, Computation *computation) {
    int count = 0;
    for (int i = 0; i < computation->instructions.count; i++)
        count += computation->instructions.items[i]->opcode == OP_PARAMETER;
    Instruction **parameters = NEW_ARRAY(ctx, Instruction *, count);
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        int64_t number = instruction->number;
        if (instruction->opcode != OP_PARAMETER)
            continue;
        if (number < 0 || number >= count || parameters[number])
            fail_at(ctx, get_instruction_position(module, instruction),
                    "'%s' is parameter %lld, but those of '%s' must be numbered 0 to %d, each once",
                    instruction->name, (long long)number, computation->name, count - 1);
        parameters[number] = instruction;
    }
    computation->parameters = (InstructionList){parameters, count, count};
}

// An async-start may receive its last operands from an async-update. The operation cannot begin earlier, so
// `update` becomes the start, and the start becomes an empty tuple.
static void bind_late_operands(Context *ctx, Instruction *update) {
    Instruction *start = update->operands.count > 1 ? get_operand(update, 0) : nullptr;
    if (!start || start->opcode != OP_ASYNC_START || start->called.count != 1 ||
        start->operands.count >= start->called.items[0]->parameters.count)
        return;
    for (int i = 1; i < update->operands.count; i++)
        PUSH(ctx, &start->operands, get_operand(update, i));
    update->opcode = OP_ASYNC_START;
    update->operands = start->operands;
    update->called = start->called;
    update->attributes = start->attributes;
    *start = (Instruction){start->name, OP_TUPLE, start->index, create_tuple_shape(ctx, 0, nullptr),
                           .attributes = &no_attributes};
}

constexpr int UNVISITED = 0;
constexpr int VISITING = -1;

typedef struct {
    Context *ctx;
    const Module *module;
    int *height; // by computation index: length of the longest call chain that starts there
    ComputationList ordered;
} TopologicalSort;

static int visit_callees_first(TopologicalSort *sort, Computation *computation, int depth) {
    int height = 1;
    sort->height[computation->index] = VISITING;
    for (int i = 0; i < computation->instructions.count; i++) {
        const Instruction *caller = computation->instructions.items[i];
        for (int k = 0; k < caller->called.count; k++) {
            Computation *callee = caller->called.items[k];
            Position position = get_instruction_position(sort->module, caller);
            int callee_height = sort->height[callee->index];
            if (callee_height == VISITING)
                fail_at(sort->ctx, position, "'%s' calls '%s', which ends up calling itself", caller->name,
                        callee->name);
            if (callee_height == UNVISITED && depth < MAX_CALL_DEPTH)
                callee_height = visit_callees_first(sort, callee, depth + 1);
            if (callee_height == UNVISITED || depth + callee_height > MAX_CALL_DEPTH)
                fail_at(sort->ctx, position, "calls nest deeper than the limit of %d", MAX_CALL_DEPTH);
            height = (int)max_int(height, callee_height + 1);
        }
    }
    PUSH(sort->ctx, &sort->ordered, computation);
    return sort->height[computation->index] = height;
}

static void order_computations(Context *ctx, Module *module) {
    TopologicalSort sort = {ctx, module, NEW_ARRAY(ctx, int, module->computations.count), {0}};
    for (int i = 0; i < module->computations.count; i++)
        if (sort.height[i] == UNVISITED)
            visit_callees_first(&sort, module->computations.items[i], 1);
    module->computations = sort.ordered;
    for (int i = 0; i < module->computations.count; i++)
        module->computations.items[i]->index = i;
}

Module *finish_module(ModuleBuilder *builder) {
    Context *ctx = builder->ctx;
    Module *module = builder->module;
    for (int i = 0; i < module->computations.count; i++) {
        Computation *computation = module->computations.items[i];
        if (!computation->instructions.count)
            fail_at(ctx, (Position){module->file, 0, 0}, "computation '%s' is empty", computation->name);
        if (!computation->root)
            computation->root = computation->instructions.items[computation->instructions.count - 1];
        collect_parameters(ctx, module, computation);
    }
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++)
            if (instructions.items[i]->opcode == OP_ASYNC_UPDATE)
                bind_late_operands(ctx, instructions.items[i]);
    }
    order_computations(ctx, module);
    bool has_declared_partitions = module->partitions > 1;
    resolve_groups(builder);
    verify_module(ctx, module);
    infer_trip_counts(ctx, module);
    module->stage = detect_stage(builder, has_declared_partitions);
    // A TPU runtime compiles for all its replicas. Without collectives, each replica is an independent
    // program.
    if (module->stage == STAGE_TPU && !builder->collectives.count)
        module->replicas = 1;
    return module;
}

int get_precision_passes(const char *name) {
    if (ends_with(name, "_x9"))
        return 9;
    if (!strcasecmp(name, "highest") || ends_with(name, "_x6") || !strcmp(name, "dot_f32_f32_f32"))
        return 6;
    return !strcasecmp(name, "high") || ends_with(name, "_x3") || starts_with(name, "dot_tf32") ? 3 : 0;
}
