// The outer grammar of HLO text: header, source tables and computations.
#include "formats/hlo/import.h"

#include <string.h>

#include "base/text.h"
#include "formats/hlo/text/parser.h"
#include "hlo/mesh_attribute.h"

// The symbol table entry of a computation, which may be referenced before its definition.
typedef struct {
    Computation *computation;
    const char *first_use;
    bool is_defined;
} ForwardReference;

typedef LIST(ForwardReference *) ForwardReferenceList;

static ForwardReference *get_computation_reference(Parser *p, StringView name) {
    ForwardReference *reference = map_get(&p->computations, name.start, name.length);
    if (!reference) {
        Context *ctx = p->scanner.ctx;
        reference = NEW(ctx, ForwardReference);
        *reference = (ForwardReference){add_computation(p->builder, copy_string_view(&p->scanner, name)),
                                        name.start, false};
        map_put(ctx, &p->computations, name.start, name.length, reference);
        PUSH(ctx, (ForwardReferenceList *)p->user_data, reference);
    }
    return reference;
}

static Instruction *find_operand(Parser *p, StringView name, const Shape *shape) {
    Scanner *s = &p->scanner;
    Instruction *found = map_get(&p->instructions, name.start, name.length);
    if (found)
        return found;
    if (is_at_end(s))
        fail_expected(s, "')'");
    s->next = name.start;
    fail_at_token(s, "'%.200s' is not defined above, in this computation%s", copy_string_view(s, name),
                  shape ? "; in an excerpt, add a line `NAME = SHAPE parameter(N)` for each such operand"
                        : "");
}

// (parameter, {index}) or (parameter, {index}, may-alias)
static void parse_donation(Parser *p) {
    Scanner *s = &p->scanner;
    expect_char(s, '(');
    Donation donation = {scan_integer(s), -1};
    expect_char(s, ',');
    IntList index = scan_integers(s, '{', '}');
    if (index.count)
        donation.element = index.items[0];
    if (consume_char(s, ','))
        scan_name(s, "may-alias or must-alias");
    expect_char(s, ')');
    PUSH(s->ctx, &p->builder->module->donations, donation);
}

static void parse_donations(Parser *p) {
    Scanner *s = &p->scanner;
    expect_char(s, '{');
    for (bool first = true; advance_to_next_item(s, '}', &first);) {
        if (peek_char(s) == '{') { // the index of the aliased output
            skip_bracketed(s);
            expect_char(s, ':');
        }
        parse_donation(p);
    }
}

static int parse_device_count(Scanner *s) {
    int64_t count = scan_integer(s);
    if (count < 1 || count > MAX_DEVICES)
        fail_at_token(s, "num_partitions and replica_count must be from 1 to %d", MAX_DEVICES);
    return (int)count;
}

// Returns true if the header has entry_computation_layout, which indicates that XLA printed the module.
static bool parse_header(Parser *p) {
    bool is_machine_printed = false;
    Scanner *s = &p->scanner;
    Module *module = p->builder->module;
    Position position = get_token_position(s);
    Attributes header = {0};
    module->name = copy_string_view(s, scan_name(s, "the module's name"));
    consume_char(s, ':'); // written by old XLA versions
    while (consume_char(s, ',')) {
        StringView key = scan_name(s, "the name of an attribute");
        expect_char(s, '=');
        is_machine_printed |= view_equals(key, "entry_computation_layout");
        if (view_equals(key, "is_scheduled"))
            p->builder->is_scheduled = scan_boolean(s);
        else if (view_equals(key, "num_partitions"))
            module->partitions = parse_device_count(s);
        else if (view_equals(key, "replica_count"))
            module->replicas = parse_device_count(s);
        else if (view_equals(key, "input_output_alias") || view_equals(key, "buffer_donor"))
            parse_donations(p);
        else if (view_equals(key, "frontend_attributes"))
            parse_frontend_attributes(p, &header);
        else
            skip_value(s);
    }
    read_mesh_attribute(s->ctx, module, &header, position);
    return is_machine_printed;
}

static bool accept_row_id(Scanner *s) {
    bool found = peek_char(s) >= '0' && peek_char(s) <= '9';
    if (found)
        scan_integer(s);
    return found;
}

// Reads the values of `first_key` and `second_key` from a row such as {file_name_id=1 line=20 column=4}.
static void parse_table_row(Scanner *s, const char *first_key, int64_t *first, const char *second_key,
                            int64_t *second) {
    expect_char(s, '{');
    while (!consume_char(s, '}')) {
        StringView key = scan_name(s, "'}'");
        expect_char(s, '=');
        int64_t value = scan_integer(s);
        if (view_equals(key, first_key))
            *first = value;
        else if (view_equals(key, second_key))
            *second = value;
    }
}

static void parse_source_tables(Parser *p) {
    Scanner *s = &p->scanner;
    SourceTables *tables = &p->tables;
    for (bool found = consume_word(s, "FileNames"); found && accept_row_id(s);) {
        const char *file = scan_string(s);
        PUSH(s->ctx, &tables->files, file);
    }
    for (bool found = consume_word(s, "FunctionNames"); found && accept_row_id(s);)
        skip_bracketed(s);
    for (bool found = consume_word(s, "FileLocations"); found && accept_row_id(s);) {
        FileLocation location = {0};
        parse_table_row(s, "file_name_id", &location.file, "line", &location.line);
        PUSH(s->ctx, &tables->locations, location);
    }
    // Some printers add 1 to every parent_frame_id, so the first frame, which has no parent, shows 1.
    bool parents_are_shifted = false;
    for (bool found = consume_word(s, "StackFrames"); found && accept_row_id(s);) {
        int64_t location = 0, parent = 0;
        parse_table_row(s, "file_location_id", &location, "parent_frame_id", &parent);
        parents_are_shifted |= !tables->frames.count && parent == 1;
        add_stack_frame(s->ctx, tables, location, parent > 0 ? parent - parents_are_shifted : 0);
    }
}

static void parse_instructions(Parser *p, Computation *computation, bool has_braces) {
    Scanner *s = &p->scanner;
    p->instructions = (Map){0};
    p->computation = computation;
    while (has_braces ? !consume_char(s, '}') : !is_at_end(s)) {
        bool is_root = consume_word(s, "ROOT");
        ParsedInstruction parsed;
        parse_instruction(p, &parsed);
        Instruction *instruction = finish_instruction(p, &parsed);
        size_t previous_count = p->instructions.count;
        map_put(s->ctx, &p->instructions, instruction->name, strlen(instruction->name), instruction);
        if (p->instructions.count == previous_count || (is_root && computation->root))
            fail_at(s->ctx, get_instruction_position(p->builder->module, instruction),
                    p->instructions.count == previous_count ? "'%s' is defined twice"
                                                            : "'%s' is a second ROOT",
                    instruction->name);
        append_instruction(s->ctx, computation, instruction);
        if (is_root)
            computation->root = instruction;
    }
}

// Reads a computation's name, or an inline computation in braces.
static Computation *read_callee(Parser *p) {
    Scanner *s = &p->scanner;
    Position position = get_token_position(s);
    if (!consume_char(s, '{'))
        return get_computation_reference(p, scan_name(s, "the name of a computation"))->computation;
    enter_nesting_level(p);
    Map caller_instructions = p->instructions;
    Computation *caller = p->computation;
    Computation *callee =
        add_computation(p->builder, format_string(s->ctx, "at.%d.%d", position.line, position.column));
    parse_instructions(p, callee, true);
    p->instructions = caller_instructions;
    p->computation = caller;
    p->depth--;
    return callee;
}

static Computation *parse_computation(Parser *p) {
    Scanner *s = &p->scanner;
    StringView name = scan_name(s, "a computation");
    ForwardReference *reference = get_computation_reference(p, name);
    if (reference->is_defined) {
        s->next = name.start;
        fail_at_token(s, "computation '%.200s' is defined twice", reference->computation->name);
    }
    reference->is_defined = true;
    if (peek_char(s) == '(') { // the signature only repeats the parameters and the root
        skip_bracketed(s);
        if (!consume_symbol(s, "->"))
            fail_expected(s, "'->'");
        parse_shape(p);
    }
    expect_char(s, '{');
    parse_instructions(p, reference->computation, true);
    while (consume_char(s, ',')) {
        StringView key = scan_name(s, "the name of an attribute");
        expect_char(s, '=');
        if (view_equals(key, "execution_thread"))
            reference->computation->thread = scan_string(s);
        else
            skip_value(s);
    }
    return reference->computation;
}

static bool is_at_instruction(Scanner *s) {
    const char *start = s->next;
    consume_word(s, "ROOT");
    consume_char(s, '%');
    bool found = scan_word(s).length && peek_char(s) == '=';
    s->next = start;
    return found;
}

static bool line_contains(const char *line, const char *substring) {
    for (size_t remaining_count = strcspn(line, "\n"); remaining_count; remaining_count--)
        if (starts_with(line++, substring))
            return true;
    return false;
}

// Returns true if HLO follows, and false for trailing log output such as "loss = 0.3" or "Config {".
static bool is_at_hlo(Parser *p) {
    Scanner *s = &p->scanner;
    const char *start = s->next;
    bool found = consume_word(s, "ENTRY") || consume_word(s, "ROOT") || consume_char(s, '%');
    if (!found && scan_word(s).length) {
        if (consume_char(s, '='))
            found = is_at_shape(p) || (scan_word(s).length && *s->next == '(');
        else
            found = consume_char(s, '{') ? is_at_instruction(s)
                                         : peek_char(s) == '(' && line_contains(s->next, ") ->");
    }
    s->next = start;
    return found;
}

// Returns the last computation parsed.
static Computation *parse_computations(Parser *p) {
    Scanner *s = &p->scanner;
    Module *module = p->builder->module;
    Computation *last;
    do {
        if (is_at_instruction(s) && !module->entry) { // handwritten HLO may omit the ENTRY block
            module->entry = add_computation(p->builder, "entry");
            parse_instructions(p, module->entry, false);
            return module->entry;
        }
        bool is_entry = consume_word(s, "ENTRY");
        if (is_entry && module->entry)
            fail_at_token(s, "this is a second ENTRY; a file holds one module");
        last = parse_computation(p);
        if (is_entry)
            module->entry = last;
        parse_source_tables(p);
    } while (module->entry ? is_at_hlo(p) : !is_at_end(s));
    return last;
}

Module *read_hlo_text(Context *ctx, Source source) {
    ModuleBuilder builder = create_module_builder(ctx, source.name);
    ForwardReferenceList references = {0};
    Parser parser = {.scanner = create_scanner(ctx, source),
                     .builder = &builder,
                     .find_operand = find_operand,
                     .read_callee = read_callee,
                     .user_data = &references};
    Scanner *s = &parser.scanner;
    bool is_machine_printed = consume_word(s, "HloModule") && parse_header(&parser);
    parse_source_tables(&parser);
    Computation *last = parse_computations(&parser);
    // XLA always prints ENTRY, so printed text without it is truncated.
    if (!builder.module->entry && (is_machine_printed || builder.is_scheduled))
        fail_at_token(s, "the text ends with no ENTRY computation; is it truncated?");
    if (!builder.module->entry)
        builder.module->entry = last;
    for (int i = 0; i < references.count; i++)
        if (!references.items[i]->is_defined) {
            s->next = references.items[i]->first_use;
            fail_at_token(s, "computation '%.200s' is never defined", references.items[i]->computation->name);
        }
    return finish_module(&builder);
}
