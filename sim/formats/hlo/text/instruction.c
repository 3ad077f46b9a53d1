// Parses one instruction of HLO text.
#include <string.h>

#include "formats/hlo/text/parser.h"
#include "hlo/verifier/verify.h"

static bool strip_suffix(StringView *name, const char *suffix) {
    int length = (int)strlen(suffix);
    bool found = name->length > length && !memcmp(name->start + name->length - length, suffix, length);
    name->length -= found ? length : 0;
    return found;
}

static void parse_opcode(Parser *p, ParsedInstruction *parsed) {
    Instruction *instruction = parsed->instruction;
    StringView name = scan_name(&p->scanner, "an opcode");
    instruction->opcode = lookup_cached_opcode(p->builder, name.start, name.length);
    if (instruction->opcode)
        return;
    if (strip_suffix(&name, "-done"))
        instruction->opcode = OP_ASYNC_DONE;
    else if (strip_suffix(&name, "-update"))
        instruction->opcode = OP_ASYNC_UPDATE;
    else
        parsed->is_async_shorthand = strip_suffix(&name, "-start");
    if (parsed->is_async_shorthand)
        instruction->opcode = lookup_cached_opcode(p->builder, name.start, name.length);
    if (!instruction->opcode)
        instruction->unknown_opcode = copy_string_view(&p->scanner, name);
}

void enter_nesting_level(Parser *p) {
    if (++p->depth > MAX_CALL_DEPTH)
        fail_at_token(&p->scanner, "operands and computations nest deeper than the limit of %d",
                      MAX_CALL_DEPTH);
}

static void begin_instruction(Parser *p, ParsedInstruction *parsed) {
    Position position = get_token_position(&p->scanner);
    Instruction *instruction = NEW(p->scanner.ctx, Instruction);
    *instruction =
        (Instruction){.attributes = &no_attributes, .line = position.line, .column = position.column};
    *parsed = (ParsedInstruction){instruction, .convolution = {.feature_groups = 1, .batch_groups = 1}};
}

static void parse_operation(Parser *p, ParsedInstruction *parsed);

// Parses an inline operand, such as the multiply in add(x, multiply(y, z)). It has no name and no attributes.
static Instruction *parse_inline_operand(Parser *p) {
    enter_nesting_level(p);
    ParsedInstruction parsed;
    begin_instruction(p, &parsed);
    parse_operation(p, &parsed);
    Instruction *inner = parsed.instruction;
    inner->name =
        format_string(p->scanner.ctx, "%s.at.%d.%d", get_opcode_name(inner), inner->line, inner->column);
    inner = finish_instruction(p, &parsed);
    append_instruction(p->scanner.ctx, p->computation, inner);
    p->depth--;
    return inner;
}

// Parses one #INDEX suffix: %tuple#1#0 is element 0 of element 1. `name` is the name of `tuple`, and is
// extended over the suffix.
static Instruction *parse_tuple_element(Parser *p, Instruction *tuple, StringView *name) {
    Scanner *s = &p->scanner;
    Position position = get_token_position(s);
    expect_char(s, '#');
    int64_t index = scan_integer(s);
    name->length = (int)(s->next - name->start);
    Instruction *element = map_get(&p->instructions, name->start, name->length);
    if (element && element->index < p->computation->instructions.count &&
        p->computation->instructions.items[element->index] == element)
        return element;
    const char *element_name = format_string(s->ctx, "%s.element.%lld", tuple->name, (long long)index);
    bool has_shape = tuple->shape && index >= 0 && index < tuple->shape->element_count;
    element = create_instruction(s->ctx, element_name, OP_GET_TUPLE_ELEMENT,
                                 has_shape ? tuple->shape->elements[index] : nullptr, 1, &tuple);
    element->number = index;
    element->line = position.line;
    element->column = position.column;
    append_instruction(s->ctx, p->computation, element);
    map_put(s->ctx, &p->instructions, name->start, name->length, element);
    return element;
}

static Instruction *parse_operand(Parser *p) {
    Scanner *s = &p->scanner;
    bool may_have_shape = peek_char(s) != '%';
    const char *start = s->next;
    const Shape *shape = may_have_shape && is_at_shape(p) ? parse_shape(p) : nullptr;
    StringView name = scan_name(s, "the name of an operand");
    if (*s->next == '(') {
        s->next = start;
        return parse_inline_operand(p);
    }
    Instruction *found = p->find_operand(p, name, shape);
    for (int depth = 0; *s->next == '#' && depth <= MAX_TUPLE_DEPTH; depth++)
        found = parse_tuple_element(p, found, &name);
    if (shape && found->shape && !is_same_shape(shape, found->shape)) {
        s->next = name.start;
        fail_at_token(s, "'%.200s' was defined with another shape than the one written here",
                      copy_string_view(s, name));
    }
    return found;
}

static void parse_operands(Parser *p, Instruction *instruction) {
    Scanner *s = &p->scanner;
    int stack_base = p->operands.count;
    expect_char(s, '(');
    for (bool first = true; advance_to_next_item(s, ')', &first);) {
        Instruction *found = parse_operand(p);
        PUSH(s->ctx, &p->operands, found);
    }
    int count = p->operands.count - stack_base;
    Instruction **first_operand = count ? p->operands.items + stack_base : nullptr;
    instruction->operands =
        (InstructionList){copy_array(s->ctx, first_operand, count, sizeof *first_operand), count, count};
    p->operands.count = stack_base;
}

// Reads `shape opcode(operands)`.
static void parse_operation(Parser *p, ParsedInstruction *parsed) {
    Scanner *s = &p->scanner;
    Instruction *instruction = parsed->instruction;
    instruction->shape = is_at_shape(p) ? parse_shape(p) : nullptr;
    parse_opcode(p, parsed);
    if (instruction->opcode == OP_PARAMETER) {
        expect_char(s, '(');
        instruction->number = scan_integer(s);
        expect_char(s, ')');
    } else if (instruction->opcode == OP_CONSTANT) {
        parse_literal(s, parsed);
    } else {
        parse_operands(p, instruction);
    }
    if (instruction->opcode == OP_WHILE || instruction->opcode == OP_GET_TUPLE_ELEMENT)
        instruction->number = UNKNOWN_TRIP_COUNT;
    if (!parsed->attributes_start)
        parsed->attributes_start = s->next;
}

void parse_instruction(Parser *p, ParsedInstruction *parsed) {
    Scanner *s = &p->scanner;
    begin_instruction(p, parsed);
    parsed->instruction->name = copy_string_view(s, scan_name(s, "an instruction or '}'"));
    expect_char(s, '=');
    parse_operation(p, parsed);
    parse_attributes(p, parsed);
}

static void copy_attributes(Parser *p, ParsedInstruction *parsed) {
    Context *ctx = p->scanner.ctx;
    Instruction *instruction = parsed->instruction;
    Attributes *attributes = &parsed->attributes;
    Opcode opcode = instruction->opcode;
    if (opcode == OP_CONVOLUTION && attributes->convolution)
        attributes->convolution = copy_array(ctx, &parsed->convolution, 1, sizeof parsed->convolution);
    else if (opcode != OP_CONVOLUTION && get_op_kind(instruction) == KIND_MATMUL)
        attributes->dot = copy_array(ctx, &parsed->dot, 1, sizeof parsed->dot);
    else if (opcode == OP_GATHER || opcode == OP_SCATTER)
        attributes->indexing = copy_array(ctx, &parsed->indexing, 1, sizeof parsed->indexing);
    else if (!parsed->attributes_end && !get_collective_opcode(opcode) &&
             get_op_kind(instruction) != KIND_START)
        return;
    set_attributes(p->builder, instruction, attributes, parsed->uses_global_ids);
}

// Instructions with the same opcode and attribute text share one Attributes.
static void intern_attributes(Parser *p, ParsedInstruction *parsed) {
    Instruction *instruction = parsed->instruction;
    if (!parsed->attributes_end || parsed->attributes.backend_config ||
        parsed->attributes.has_declared_cost || parsed->attributes.elements.count ||
        get_op_kind(instruction) == KIND_COLLECTIVE || get_op_kind(instruction) == KIND_START ||
        parsed->is_async_shorthand) {
        copy_attributes(p, parsed);
        return;
    }
    Map *cache = &p->attributes[instruction->opcode];
    size_t length = (size_t)(parsed->attributes_end - parsed->attributes_start);
    instruction->attributes = map_get(cache, parsed->attributes_start, length);
    if (!instruction->attributes) {
        copy_attributes(p, parsed);
        map_put(p->scanner.ctx, cache, parsed->attributes_start, length, instruction->attributes);
    }
}

// Moves the instruction into a new computation, and returns an async-start that calls that computation.
static Instruction *wrap_in_async_start(Parser *p, ParsedInstruction *parsed) {
    Context *ctx = p->scanner.ctx;
    Instruction *inner = parsed->instruction, *start = copy_array(ctx, inner, 1, sizeof *inner);
    if (!start->shape || start->shape->element_count < 2)
        fail_at(ctx, get_instruction_position(p->builder->module, start),
                "the shape of '%s' must be ((operands), result, context)", start->name);
    Computation *wrapped = add_computation(p->builder, format_string(ctx, "%s.wrapped", start->name));
    wrapped->thread = parsed->attributes.thread;
    inner->operands.items = NEW_ARRAY(ctx, Instruction *, start->operands.count);
    for (int i = 0; i < start->operands.count; i++) {
        if (!get_operand(start, i)->shape)
            fail_at(ctx, get_instruction_position(p->builder->module, start),
                    "the operands of '%s' need their shapes written out", start->name);
        const char *name = format_string(ctx, "%s.operand.%d", start->name, i);
        inner->operands.items[i] =
            create_instruction(ctx, name, OP_PARAMETER, get_operand(start, i)->shape, 0, nullptr);
        inner->operands.items[i]->number = i;
        append_instruction(ctx, wrapped, inner->operands.items[i]);
    }
    inner->name = format_string(ctx, "%s.op", start->name);
    inner->shape = start->shape->elements[1];
    parsed->attributes.thread = nullptr;
    intern_attributes(p, parsed);
    append_instruction(ctx, wrapped, inner);

    start->opcode = OP_ASYNC_START;
    start->unknown_opcode = nullptr;
    start->number = 0;
    start->called = (ComputationList){copy_array(ctx, &wrapped, 1, sizeof wrapped), 1, 1};
    set_attributes(p->builder, start,
                   &(Attributes){.thread = wrapped->thread, .frontend = parsed->attributes.frontend}, false);
    return start;
}

Instruction *finish_instruction(Parser *p, ParsedInstruction *parsed) {
    Instruction *instruction = parsed->instruction;
    if (parsed->is_async_shorthand)
        return wrap_in_async_start(p, parsed);
    // Older printers repeat the async-start's called computation on async-update and async-done.
    if (instruction->opcode == OP_ASYNC_DONE || instruction->opcode == OP_ASYNC_UPDATE)
        instruction->called.count = 0;
    intern_attributes(p, parsed);
    return instruction;
}
