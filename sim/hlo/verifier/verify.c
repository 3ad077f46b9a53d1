// Verifies a module: shared helpers, no-ops, and ops that call computations.
#include "hlo/verifier/verify.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "hlo/print/printer.h"
#include "hlo/verifier/verifier.h"

constexpr int MAX_TILE = 1 << 20;
constexpr int MAX_INFERRED_ELEMENTS = 1 << 22;

const char *find_array_shape_error(const Shape *shape) {
    // An empty array's other dimensions must not overflow either.
    int64_t elements = 1;
    uint64_t seen_dims = 0;
    for (int i = 0; i < shape->rank; i++) {
        int minor = get_minor_dimension(shape, i);
        if (shape->dims[i] < 0)
            return "a dimension is negative";
        if (minor < 0 || minor >= shape->rank || seen_dims >> minor & 1)
            return "a layout must name each dimension once";
        seen_dims |= (uint64_t)1 << minor;
        elements = saturating_multiply(elements, max_int(shape->dims[i], 1));
    }
    if (shape->rank && element_types[shape->type].kind == NOT_A_NUMBER)
        return "this type has no dimensions";
    if (shape->tile_rows < 0 || shape->tile_rows > MAX_TILE || shape->tile_columns < 0 ||
        shape->tile_columns > MAX_TILE || !shape->tile_rows != !shape->tile_columns)
        return "a tile dimension must be from 1 to 1048576";
    if (elements > MAX_ARRAY_BYTES || get_shape_bytes(shape) > MAX_ARRAY_BYTES ||
        get_stored_bytes(shape) > 256 * MAX_ARRAY_BYTES)
        return "an array is larger than the limit of 1 PiB";
    return nullptr;
}

void reject_instruction(const HloVerifier *verifier, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_at(verifier->ctx, get_instruction_position(verifier->module, verifier->instruction),
            "%s '%.200s' %s", get_opcode_name(verifier->instruction), verifier->instruction->name, cause);
}

const char *describe_shape(const HloVerifier *verifier, const Shape *shape) {
    constexpr int MAX_LENGTH = 200;
    Buffer text = buffer_new(verifier->ctx);
    print_shape(&text, shape, false);
    return text.size > MAX_LENGTH ? format_string(verifier->ctx, "%.*s...", MAX_LENGTH, text.data)
                                  : text.data;
}

void require_operands(const HloVerifier *verifier, int min_count) {
    if (verifier->instruction->operands.count < min_count)
        reject_instruction(verifier, "needs at least %d operands, not %d", min_count,
                           verifier->instruction->operands.count);
}

void require_callees(const HloVerifier *verifier, int count) {
    if (verifier->instruction->called.count != count)
        reject_instruction(
            verifier, "must name %d computation%s, not %d%s", count, count == 1 ? "" : "s",
            verifier->instruction->called.count,
            count == 1 && get_op_kind(verifier->instruction) != KIND_CALL ? ", as in to_apply=sum" : "");
}

static bool is_array(const Shape *shape) {
    return element_types[shape->type].kind != NOT_A_NUMBER;
}

const Shape *get_array_operand(const HloVerifier *verifier, int index) {
    require_operands(verifier, index + 1);
    const Instruction *source = get_operand(verifier->instruction, index);
    if (!is_array(source->shape))
        reject_instruction(verifier, "needs an array, but '%s' is %s", source->name,
                           describe_shape(verifier, source->shape));
    return source->shape;
}

static const Shape *get_declared_shape(const HloVerifier *verifier) {
    if (!verifier->instruction->shape)
        reject_instruction(verifier, "needs an explicit shape, as in f32[8,128]");
    return verifier->instruction->shape;
}

const Shape *get_declared_array(const HloVerifier *verifier) {
    if (!is_array(get_declared_shape(verifier)))
        reject_instruction(verifier, "must have an array shape, not %s",
                           describe_shape(verifier, verifier->instruction->shape));
    return verifier->instruction->shape;
}

Dims get_dims(const Shape *shape) {
    Dims dims;
    dims.rank = shape->rank;
    for (int i = 0; i < shape->rank; i++)
        dims.sizes[i] = shape->dims[i];
    return dims;
}

bool are_shapes_compatible(const Shape *a, const Shape *b) {
    if (a == b)
        return true;
    if (is_array(a) != is_array(b) || (a->type == TYPE_TUPLE) != (b->type == TYPE_TUPLE) ||
        a->element_count != b->element_count || !has_same_dimensions(a, b))
        return false;
    for (int i = 0; i < a->element_count; i++)
        if (!are_shapes_compatible(a->elements[i], b->elements[i]))
            return false;
    return true;
}

// Inferred nested tuples could double in size with each instruction, so their size and depth are limited.
static void check_inferred_tuple_size(HloVerifier *verifier, const Shape *shape, int depth) {
    verifier->inferred_element_count += shape->element_count;
    if (depth > MAX_TUPLE_DEPTH || verifier->inferred_element_count > MAX_INFERRED_ELEMENTS)
        reject_instruction(verifier, "has an inferred tuple shape larger or deeper than the limit");
    for (int i = 0; i < shape->element_count; i++)
        check_inferred_tuple_size(verifier, shape->elements[i], depth + 1);
}

static bool has_no_contracting_dims(const Instruction *instruction) {
    const DotDimensions *dot = instruction->attributes->dot;
    return instruction->opcode == OP_DOT && (!dot || !dot->lhs_contracting.count);
}

void expect_shape(HloVerifier *verifier, const Shape *expected) {
    const Shape *declared = verifier->instruction->shape;
    if (!declared) {
        check_inferred_tuple_size(verifier, expected, 0);
        verifier->instruction->shape = expected;
    } else if (!are_shapes_compatible(declared, expected)) {
        reject_instruction(verifier, "is declared as %s, but its operands and attributes give %s%s",
                           describe_shape(verifier, declared), describe_shape(verifier, expected),
                           has_no_contracting_dims(verifier->instruction) ? "; it has no lhs_contracting_dims"
                                                                          : "");
    }
}

const Shape *create_inferred_array(const HloVerifier *verifier, ElementType type, const Dims *dims) {
    const Shape *shape = create_array_shape(verifier->ctx, type, dims->rank, dims->sizes);
    const char *error = find_array_shape_error(shape);
    if (error)
        reject_instruction(verifier, "has no valid result: %s", error);
    return shape;
}

void expect_array(HloVerifier *verifier, ElementType type, const Dims *dims) {
    Shape expected = {.type = type, .rank = dims->rank, .dims = dims->sizes};
    if (!verifier->instruction->shape || !are_shapes_compatible(verifier->instruction->shape, &expected))
        expect_shape(verifier, create_inferred_array(verifier, type, dims));
}

const Shape *pack_result_shapes(const HloVerifier *verifier, const Shape *declared, int count,
                                const Shape *const *shapes) {
    bool is_single =
        count == 1 && (!declared || declared->type != TYPE_TUPLE || shapes[0]->type == TYPE_TUPLE);
    return is_single ? shapes[0] : create_tuple_shape(verifier->ctx, count, shapes);
}

void expect_arrays(HloVerifier *verifier, int count, const Dims *dims) {
    const Shape *declared = verifier->instruction->shape;
    if (count == 1 && (!declared || declared->type != TYPE_TUPLE)) {
        expect_array(verifier, get_array_operand(verifier, 0)->type, dims);
        return;
    }
    const Shape **shapes = NEW_ARRAY(verifier->ctx, const Shape *, count);
    for (int i = 0; i < count; i++)
        shapes[i] = create_inferred_array(verifier, get_array_operand(verifier, i)->type, dims);
    expect_shape(verifier, pack_result_shapes(verifier, declared, count, shapes));
}

void require_dimensions(const HloVerifier *verifier, const char *attribute, IntList list, int rank,
                        uint64_t *used) {
    for (int i = 0; i < list.count; i++) {
        int64_t dimension = list.items[i];
        if (dimension < 0 || dimension >= rank)
            reject_instruction(verifier, "has %lld in %s, but the array has %d dimensions",
                               (long long)dimension, attribute, rank);
        if (*used >> dimension & 1)
            reject_instruction(verifier, "uses dimension %lld twice, in %s", (long long)dimension, attribute);
        *used |= (uint64_t)1 << dimension;
    }
}

int require_single_dimension(const HloVerifier *verifier, int rank) {
    IntList dimensions = verifier->instruction->attributes->dimensions;
    if (dimensions.count != 1)
        reject_instruction(verifier, "needs exactly one dimension, as in %s",
                           verifier->instruction->opcode == OP_IOTA ? "iota_dimension=0" : "dimensions={0}");
    require_dimensions(verifier, "dimensions", dimensions, rank, &(uint64_t){0});
    return (int)dimensions.items[0];
}

const Shape *create_operand_tuple_shape(const HloVerifier *verifier) {
    InstructionList operands = verifier->instruction->operands;
    const Shape **shapes = NEW_ARRAY(verifier->ctx, const Shape *, operands.count);
    for (int i = 0; i < operands.count; i++)
        shapes[i] = operands.items[i]->shape;
    return create_tuple_shape(verifier->ctx, operands.count, shapes);
}

const Shape *require_tuple_element(const HloVerifier *verifier, const Shape *tuple, int64_t index) {
    if (index < 0 || index >= tuple->element_count)
        reject_instruction(verifier, "needs element %lld of %s, which is out of range", (long long)index,
                           describe_shape(verifier, tuple));
    return tuple->elements[index];
}

// Verifies `count` operands, starting at `first`, against the callee's parameters. Returns its result shape.
static const Shape *verify_call_operands(const HloVerifier *verifier, int callee_index, int first,
                                         int count) {
    const Computation *callee = verifier->instruction->called.items[callee_index];
    if (callee->parameters.count != count)
        reject_instruction(verifier, "passes %d operands to '%s', which takes %d", count, callee->name,
                           callee->parameters.count);
    for (int i = 0; i < count; i++) {
        const Shape *operand_shape = get_operand(verifier->instruction, first + i)->shape;
        const Shape *parameter_shape = callee->parameters.items[i]->shape;
        if (!are_shapes_compatible(operand_shape, parameter_shape))
            reject_instruction(verifier, "passes %s as parameter %d of '%s', which takes %s",
                               describe_shape(verifier, operand_shape), i, callee->name,
                               describe_shape(verifier, parameter_shape));
    }
    return callee->root->shape;
}

static void verify_while(HloVerifier *verifier) {
    if (verifier->instruction->called.count != 2)
        reject_instruction(verifier, "needs condition= and body=");
    const Instruction *state = get_operand(verifier->instruction, 0);
    // A loop with the same body and condition as its operand is already verified; skip its possibly large
    // state.
    if (!verifier->instruction->shape && state->opcode == OP_WHILE &&
        !memcmp(state->called.items, verifier->instruction->called.items, 2 * sizeof(Computation *))) {
        verifier->instruction->shape = state->shape;
        return;
    }
    expect_shape(verifier, state->shape);
    expect_shape(verifier, verify_call_operands(verifier, 0, 0, 1));
    const Shape *condition_shape = verify_call_operands(verifier, 1, 0, 1);
    if (condition_shape->type != TYPE_PRED || condition_shape->rank)
        reject_instruction(verifier, "has a condition that gives %s, not pred[]",
                           describe_shape(verifier, condition_shape));
}

static void verify_conditional(HloVerifier *verifier) {
    require_operands(verifier, 2);
    require_callees(verifier, verifier->instruction->operands.count - 1);
    for (int i = 0; i < verifier->instruction->called.count; i++)
        expect_shape(verifier, verify_call_operands(verifier, i, i + 1, 1));
}

static void verify_call(HloVerifier *verifier) {
    const Instruction *call = verifier->instruction;
    if (call->opcode == OP_FUSION && !call->attributes->variant)
        reject_instruction(verifier, "needs a kind, as in kind=kLoop");
    if (call->opcode == OP_FUSION && !call->called.count && call->attributes->has_declared_cost)
        return;
    require_callees(verifier, 1);
    const Shape *result = verify_call_operands(verifier, 0, 0, call->operands.count);
    if (call->opcode != OP_ASYNC_START)
        expect_shape(verifier, result);
    else if (!are_shapes_compatible(require_tuple_element(verifier, get_declared_shape(verifier), 1), result))
        reject_instruction(verifier, "must hold its result, %s, as element 1 of its shape",
                           describe_shape(verifier, result));
}

static void verify_other_op(HloVerifier *verifier) {
    const Instruction *instruction = verifier->instruction;
    switch (instruction->opcode) {
    case OP_TUPLE:
        expect_shape(verifier, create_operand_tuple_shape(verifier));
        break;
    case OP_GET_TUPLE_ELEMENT:
        expect_shape(verifier, require_tuple_element(verifier, get_operand(instruction, 0)->shape,
                                                     instruction->number));
        break;
    case OP_COPY:
    case OP_OPT_BARRIER:
    case OP_ADD_DEPENDENCY:
    case OP_DOMAIN:
    case OP_ASYNC_UPDATE:
        require_operands(verifier, 1);
        if (instruction->opcode != OP_ASYNC_UPDATE || !instruction->shape)
            expect_shape(verifier, get_operand(instruction, 0)->shape);
        break;
    case OP_PARTITION_ID:
    case OP_REPLICA_ID:
        expect_array(verifier, TYPE_U32, &(Dims){0});
        break;
    case OP_COPY_START:
        require_tuple_element(verifier, get_declared_shape(verifier), 1);
        if (!are_shapes_compatible(instruction->shape->elements[0], get_operand(instruction, 0)->shape))
            reject_instruction(verifier, "must hold the copy as element 0 of its shape");
        break;
    case OP_SEND:
    case OP_RECV:
    case OP_INFEED:
        require_tuple_element(verifier, get_declared_shape(verifier), 0);
        break;
    case OP_RNG_BIT_GENERATOR: // a TPU's compiler drops the output state from the result when it is unused
        if (get_declared_shape(verifier)->type == TYPE_TUPLE)
            require_tuple_element(verifier, instruction->shape, 1);
        break;
    case OP_CUSTOM_CALL:
        if (!instruction->attributes->variant)
            reject_instruction(verifier, "needs a custom_call_target");
        break;
    default:
        break;
    }
}

static void verify_instruction(HloVerifier *verifier) {
    const Instruction *instruction = verifier->instruction;
    int expected = opcodes[instruction->opcode].operand_count;
    if (expected >= 0 && instruction->operands.count != expected)
        reject_instruction(verifier, "takes %d operand%s, not %d", expected, expected == 1 ? "" : "s",
                           instruction->operands.count);
    if (instruction->opcode == OP_WHILE)
        verify_while(verifier);
    else if (instruction->opcode == OP_CONDITIONAL)
        verify_conditional(verifier);
    else if (get_op_kind(instruction) == KIND_CALL || instruction->opcode == OP_ASYNC_START)
        verify_call(verifier);
    else if (get_collective_opcode(instruction->opcode))
        verify_collective(verifier);
    else if (get_op_kind(instruction) == KIND_DONE)
        verify_done(verifier);
    else if (!verify_array_op(verifier))
        verify_other_op(verifier);
    get_declared_shape(verifier);
}

static void verify_donations(Context *ctx, const Module *module) {
    InstructionList parameters = module->entry->parameters;
    for (int i = 0; i < module->donations.count; i++) {
        Donation donation = module->donations.items[i];
        if (donation.parameter < 0 || donation.parameter >= parameters.count || donation.element < -1 ||
            donation.element >= parameters.items[donation.parameter]->shape->element_count)
            fail_at(ctx, (Position){module->file, 0, 0},
                    "the header donates parameter %lld, or a part of it, that the entry does not have",
                    (long long)donation.parameter);
    }
}

void verify_module(Context *ctx, const Module *module) {
    HloVerifier verifier = {.ctx = ctx, .module = module};
    for (int computation_index = 0; computation_index < module->computations.count; computation_index++) {
        InstructionList instructions = module->computations.items[computation_index]->instructions;
        for (int i = 0; i < instructions.count; i++) {
            verifier.instruction = instructions.items[i];
            verify_instruction(&verifier);
        }
    }
    verify_donations(ctx, module);
}
