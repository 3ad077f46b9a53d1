// Parses and prints HLO modules for the tests.
#include "support/modules.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/program.h"
#include "hlo/print/printer.h"
#include "support/testing.h"

const Module *parse_test_module(Context *ctx, const char *text) {
    return read_program_source(ctx, (Source){"test.hlo", text, strlen(text)}, &(ProgramConfig){});
}

const Module *read_test_module(Context *ctx, const char *path) {
    return read_program(ctx, path, &(ProgramConfig){});
}

const char *print_module_to_string(Context *ctx, const Module *module) {
    Buffer text = buffer_new(ctx);
    print_module(&text, module);
    return text.data;
}

const Instruction *find_named_instruction(const Module *module, const char *name) {
    for (int c = module->computations.count - 1; c >= 0; c--) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++)
            if (!strcmp(instructions.items[i]->name, name))
                return instructions.items[i];
    }
    fail_test("there is no instruction called %s", name);
}

static void read_source_as_program(Context *ctx, void *source) {
    read_program_source(ctx, *(Source *)source, &(ProgramConfig){});
}

const char *expect_read_failure(Context *ctx, const void *data, size_t size) {
    Source source = load_source_from_memory(ctx, "test.hlo", data, size);
    return expect_failure(ctx, read_source_as_program, &source);
}

const char *format_group_list(Context *ctx, const Groups *groups) {
    Buffer text = buffer_new(ctx);
    for (int group = 0; group < groups->count; group++)
        for (int i = 0; i < get_group_size(groups, group); i++)
            buffer_printf(&text, "%s%d", i ? "," : group ? "|" : "", get_group_members(groups, group)[i]);
    return text.data;
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *print_sorted_lines(Context *ctx, const Module *module) {
    StringList lines = split_string(ctx, print_module_to_string(ctx, module), '\n');
    qsort(lines.items, (size_t)lines.count, sizeof *lines.items, compare_lines);
    return join_strings(ctx, lines, "\n");
}
