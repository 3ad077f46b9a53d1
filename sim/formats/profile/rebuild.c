// Parses each op's text as an instruction, in execution order. Consecutive ops with equal execution counts
// become a loop, nested in any loop whose count divides theirs. Parameters, tuples and bitcasts have no
// events, so placeholders are created from the printed operand shapes. No measured time is read here.
#include "formats/profile/raw_profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/hlo/text/parser.h"

// A result, or one element of a tuple result.
typedef struct {
    int64_t key[2]; // stored bytes and memory space
    Instruction *producer;
    int element_index; // -1 for the entire result
} OpResult;

// The entry computation, or a loop body under construction.
typedef struct {
    Computation *body;
    int64_t execution_count;
    Map names, latest_results;
    Instruction *placeholder_source; // the constant that placeholders bitcast
} LoopLevel;

typedef struct {
    Context *ctx;
    ModuleBuilder builder;
    Parser parser;
    LoopLevel levels[64]; // each level at least doubles the execution count
    int depth, next_synthetic_id, parameter_count;
    const char *loop_name; // of the latest while event
    Computation *default_reducer;
    const ProfiledOp *op;
} Rebuilder;

const char *get_profiled_op_name(Context *ctx, const ProfiledOp *op) {
    const char *name = op->text;
    if (*name == '%')
        name++;
    return copy_string(ctx, name, strcspn(name, " ="));
}

bool is_control_flow_op(const ProfiledOp *op) {
    static const struct {
        const char *category, *substring;
    } patterns[] = {{"while", " while("}, {"call", " call("}, {"conditional", " conditional("}};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if ((op->category && !strcmp(op->category, patterns[i].category)) ||
            strstr(op->text, patterns[i].substring))
            return true;
    return false;
}

static Instruction *add_instruction(Rebuilder *r, Computation *computation, const char *name, Opcode opcode,
                                    const Shape *shape, Instruction *only_operand) {
    if (!name)
        name = format_string(r->ctx, "unprofiled.%d", r->next_synthetic_id++);
    int operand_count = only_operand ? 1 : 0;
    Instruction *instruction = create_instruction(r->ctx, name, opcode, shape, operand_count, &only_operand);
    append_instruction(r->ctx, computation, instruction);
    return instruction;
}

static Computation *create_synthetic_computation(Rebuilder *r, const char *kind) {
    return add_computation(&r->builder, format_string(r->ctx, "%s.%d", kind, r->next_synthetic_id++));
}

static void record_result(Rebuilder *r, Instruction *producer, const Shape *shape, int element_index) {
    OpResult *result = NEW(r->ctx, OpResult);
    *result = (OpResult){.key = {get_stored_bytes(shape), shape->memory_space},
                         .producer = producer,
                         .element_index = element_index};
    map_put(r->ctx, &r->levels[r->depth].latest_results, result->key, sizeof result->key, result);
}

// Returns an instruction that views `result` as `shape`: a bitcast, a get-tuple-element or both.
static Instruction *create_result_view(Rebuilder *r, const OpResult *result, const char *name,
                                       const Shape *shape) {
    Computation *body = r->levels[r->depth].body;
    if (result->element_index < 0)
        return add_instruction(r, body, name, OP_BITCAST, shape, result->producer);
    const Shape *element_shape = result->producer->shape->elements[result->element_index];
    bool has_shape = element_shape == shape;
    Instruction *element = add_instruction(r, body, has_shape ? name : nullptr, OP_GET_TUPLE_ELEMENT,
                                           element_shape, result->producer);
    element->number = result->element_index;
    return has_shape ? element : add_instruction(r, body, name, OP_BITCAST, shape, element);
}

// Creates an operand that no op of this level produces. A bitcast or get-tuple-element is assumed to alias
// the latest result with the same size and memory space.
static Instruction *create_placeholder(Rebuilder *r, const char *name, const Shape *shape) {
    LoopLevel *level = &r->levels[r->depth];
    int64_t key[] = {get_stored_bytes(shape), shape->memory_space};
    bool is_view = starts_with(name, "get-tuple-element") || starts_with(name, "bitcast");
    const OpResult *result = is_view ? map_get(&level->latest_results, key, sizeof key) : nullptr;
    if (result)
        return create_result_view(r, result, name, shape);
    if (starts_with(name, "constant"))
        return add_instruction(r, level->body, name, OP_CONSTANT, shape, nullptr);
    if (!r->depth && (shape->memory_space == SPACE_HBM || shape->memory_space == SPACE_HOST)) {
        Instruction *parameter = add_instruction(r, level->body, name, OP_PARAMETER, shape, nullptr);
        parameter->number = r->parameter_count++;
        return parameter;
    }
    if (!level->placeholder_source)
        level->placeholder_source = add_instruction(
            r, level->body, nullptr, OP_CONSTANT, create_array_shape(r->ctx, TYPE_S32, 0, nullptr), nullptr);
    return add_instruction(r, level->body, name, OP_BITCAST, shape, level->placeholder_source);
}

static Instruction *find_operand(Parser *p, StringView name, const Shape *shape) {
    Rebuilder *r = p->user_data;
    Map *names = &r->levels[r->depth].names;
    Instruction *found = map_get(names, name.start, name.length);
    if (*p->scanner.next == '#') { // `shape` is that of a tuple element
        if (found && found->shape->type == TYPE_TUPLE)
            return found;
        p->scanner.next += strspn(p->scanner.next, "#0123456789");
        name.length = (int)(p->scanner.next - name.start);
        found = map_get(names, name.start, name.length);
    }
    if (found && (!shape || is_same_shape(shape, found->shape)))
        return found;
    if (!shape)
        fail_at_token(&p->scanner, "an operand has no shape");
    char *placeholder_name = found ? format_string(r->ctx, "%s.%d", found->name, r->next_synthetic_id++)
                                   : copy_string(r->ctx, name.start, (size_t)name.length);
    for (char *c = placeholder_name; *c; c++)
        if (*c == '#')
            *c = '.';
    found = create_placeholder(r, placeholder_name, shape);
    map_put(r->ctx, names, name.start, name.length, found);
    return found;
}

static Computation *skip_callee(Parser *p) {
    scan_name(&p->scanner, "the name of a computation");
    return nullptr;
}

// A profile omits the bodies of reducer computations, so a scalar add is assumed.
static Computation *get_default_reducer(Rebuilder *r) {
    if (!r->default_reducer) {
        const Shape *scalar = create_array_shape(r->ctx, TYPE_F32, 0, nullptr);
        r->default_reducer = create_synthetic_computation(r, "assumed_sum");
        Instruction *left = add_instruction(r, r->default_reducer, nullptr, OP_PARAMETER, scalar, nullptr);
        Instruction *right = add_instruction(r, r->default_reducer, nullptr, OP_PARAMETER, scalar, nullptr);
        right->number = 1;
        Instruction *sum = add_instruction(r, r->default_reducer, nullptr, OP_ADD, scalar, left);
        PUSH(r->ctx, &sum->operands, right);
    }
    return r->default_reducer;
}

// A profile omits the op that an async-start wraps. If its name starts with "slice", adds slice ranges that
// give the result shape, and returns true.
static bool infer_slice_ranges(Rebuilder *r, ParsedInstruction *parsed) {
    const Instruction *start = parsed->instruction;
    const Shape *result = start->shape->elements[1];
    const Shape *input = start->operands.count == 1 ? get_operand(start, 0)->shape : nullptr;
    if (!starts_with(start->name, "slice") || !input || !result->rank || input->rank != result->rank)
        return false;
    for (int i = 0; i < result->rank; i++)
        PUSH(r->ctx, &parsed->attributes.slice, (SliceDimension){0, result->dims[i], 1});
    return true;
}

static bool has_collective_name(const char *text) {
    return text && (strstr(text, "all-") || strstr(text, "collective") || strstr(text, "reduce-scatter"));
}

// Returns the number of scalar computations (reducers, comparators) that `instruction` calls.
static int count_scalar_callees(const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    if (opcode == OP_SELECT_AND_SCATTER)
        return 2;
    if (get_op_kind(instruction) == KIND_REDUCTION || opcode == OP_SORT || opcode == OP_SCATTER ||
        opcode == OP_MAP)
        return 1;
    Opcode collective = get_collective_opcode(opcode);
    return collective == OP_ALL_REDUCE || collective == OP_REDUCE_SCATTER ? 1 : 0;
}

// Substitutes a declared cost or the default reducer for each computation that the op calls.
static void replace_callees(Rebuilder *r, ParsedInstruction *parsed) {
    Instruction *instruction = parsed->instruction;
    Attributes *attributes = &parsed->attributes;
    parsed->attributes_end = r->parser.scanner.next;
    if (instruction->opcode == OP_ASYNC_START && instruction->shape->element_count > 1) {
        bool is_slice = infer_slice_ranges(r, parsed);
        parsed->is_async_shorthand = true;
        instruction->opcode = is_slice ? OP_SLICE : OP_FUSION;
        attributes->variant = is_slice ? nullptr : "kCustom";
    }
    Opcode opcode = instruction->opcode;
    if (opcode == OP_FUSION &&
        (has_collective_name(r->op->category) || has_collective_name(instruction->name))) {
        PUSH(r->ctx, &attributes->frontend, (FrontendAttribute){INCOMPLETE_IN_PROFILE, "true"});
        add_warning(r->ctx,
                    "the profile hides some collectives inside fusions, so the time is a lower bound; "
                    "the .xplane.pb of the same capture has them");
    }
    if (opcode == OP_FUSION || (opcode == OP_CUSTOM_CALL && (r->op->flops > 0 || r->op->bytes > 0))) {
        attributes->has_declared_cost = true;
        attributes->declared_flops = r->op->flops > 0 ? r->op->flops : 0;
        attributes->declared_bytes = r->op->bytes > 0 ? r->op->bytes : 0;
        attributes->declared_category = r->op->category;
    }
    if (opcode == OP_CUSTOM_CALL && !attributes->variant) // the profile truncated the op's text
        attributes->variant = "tpu_custom_call";
    for (int i = 0; i < count_scalar_callees(instruction); i++)
        PUSH(r->ctx, &instruction->called, get_default_reducer(r));
}

static void set_source_metadata(Context *ctx, Instruction *instruction, const ProfiledOp *op) {
    const char *colon = op->source ? strrchr(op->source, ':') : nullptr;
    if (colon) {
        instruction->source_file = copy_string(ctx, op->source, (size_t)(colon - op->source));
        instruction->source_line = (int)(strtol(colon + 1, nullptr, 10) & INT32_MAX);
    }
    if (op->op_name && *op->op_name) {
        size_t length = strlen(op->op_name);
        if (ends_with(op->op_name, ":")) // XProf writes "name:type", and JAX's ops have no type
            length--;
        instruction->op_name = copy_string(ctx, op->op_name, length);
    }
    instruction->line = instruction->column = 0;
}

static void add_op(Context *ctx, void *rebuilder) {
    Rebuilder *r = rebuilder;
    LoopLevel *level = &r->levels[r->depth];
    r->parser.scanner = create_scanner(ctx, (Source){"its text", r->op->text, strlen(r->op->text)});
    r->parser.computation = level->body;
    ParsedInstruction parsed;
    parse_instruction(&r->parser, &parsed);
    Instruction *instruction = parsed.instruction;
    if (!instruction->shape || instruction->opcode == OP_PARAMETER)
        fail_at_token(&r->parser.scanner, "it is not an op with a shape");
    // A done op whose start op is in another loop becomes a bitcast.
    if (get_op_kind(instruction) == KIND_DONE && instruction->operands.count == 1 &&
        get_op_kind(get_operand(instruction, 0)) == KIND_NOP &&
        get_operand(instruction, 0)->opcode != OP_ASYNC_UPDATE)
        instruction->opcode = OP_BITCAST;
    replace_callees(r, &parsed);
    set_source_metadata(ctx, instruction, r->op);
    instruction = finish_instruction(&r->parser, &parsed);
    append_instruction(ctx, level->body, instruction);
    map_put(ctx, &level->names, instruction->name, strlen(instruction->name), instruction);
    if (instruction->shape->type != TYPE_TUPLE)
        record_result(r, instruction, instruction->shape, -1);
    for (int i = 0; get_op_kind(instruction) != KIND_START && i < instruction->shape->element_count; i++)
        record_result(r, instruction, instruction->shape->elements[i], i);
}

// The loop's state is an empty tuple: loop-carried values appear in the body as placeholders.
static void begin_loop(Rebuilder *r, int64_t execution_count) {
    LoopLevel *outer = &r->levels[r->depth];
    const Shape *state = create_tuple_shape(r->ctx, 0, nullptr);
    Computation *body = create_synthetic_computation(r, "body");
    Computation *condition = create_synthetic_computation(r, "condition");
    body->root = add_instruction(r, body, nullptr, OP_PARAMETER, state, nullptr);
    add_instruction(r, condition, nullptr, OP_PARAMETER, state, nullptr);
    add_instruction(r, condition, nullptr, OP_CONSTANT, create_array_shape(r->ctx, TYPE_PRED, 0, nullptr),
                    nullptr);
    Instruction *initial_state = add_instruction(r, outer->body, nullptr, OP_TUPLE, state, nullptr);
    Instruction *loop = add_instruction(r, outer->body, r->loop_name, OP_WHILE, state, initial_state);
    loop->number = execution_count / outer->execution_count;
    PUSH(r->ctx, &loop->called, body);
    PUSH(r->ctx, &loop->called, condition);
    r->loop_name = nullptr;
    r->depth++;
    r->levels[r->depth] = (LoopLevel){.body = body, .execution_count = execution_count};
}

// Adds a placeholder for the current op, whose text cannot be parsed.
static void add_unparsable_op(Rebuilder *r) {
    Attributes attributes = {.variant = "kCustom", .has_declared_cost = true};
    PUSH(r->ctx, &attributes.frontend, (FrontendAttribute){INCOMPLETE_IN_PROFILE, "true"});
    Instruction *placeholder =
        add_instruction(r, r->levels[r->depth].body, get_profiled_op_name(r->ctx, r->op), OP_FUSION,
                        create_array_shape(r->ctx, TYPE_U8, 1, &(int64_t){1}), nullptr);
    set_attributes(&r->builder, placeholder, &attributes, false);
}

Module *rebuild_module(Context *ctx, const char *file, const char *name, const CountedOp *ops, int count) {
    Rebuilder *r = NEW(ctx, Rebuilder);
    *r = (Rebuilder){.ctx = ctx, .builder = create_module_builder(ctx, file)};
    r->parser = (Parser){
        .builder = &r->builder, .find_operand = find_operand, .read_callee = skip_callee, .user_data = r};
    Module *module = r->builder.module;
    module->name = name;
    module->entry = add_computation(&r->builder, "main");
    r->levels[0] = (LoopLevel){.body = module->entry, .execution_count = 1};
    for (int i = 0; i < count; i++) {
        r->op = &ops[i].op;
        while (ops[i].count % r->levels[r->depth].execution_count)
            r->depth--;
        if (ops[i].count > r->levels[r->depth].execution_count)
            begin_loop(r, ops[i].count);
        if (is_control_flow_op(r->op)) {
            if (strstr(r->op->text, " while("))
                r->loop_name = get_profiled_op_name(ctx, r->op);
        } else if (!context_try(ctx, add_op, r)) {
            if (get_context_failure(ctx) != FAILURE_INPUT || count == 1)
                fail_as(ctx, get_context_failure(ctx), get_context_error(ctx));
            add_warning(ctx, "the profile's op '%.80s' is skipped: %s", get_profiled_op_name(ctx, r->op),
                        get_context_error(ctx));
            add_unparsable_op(r);
        }
    }
    if (!module->entry->instructions.count)
        add_instruction(r, module->entry, nullptr, OP_TUPLE, create_tuple_shape(ctx, 0, nullptr), nullptr);
    finish_module(&r->builder)->stage = STAGE_TPU;
    return module;
}
