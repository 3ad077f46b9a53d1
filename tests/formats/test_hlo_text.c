// Reading HLO as text, and printing it back.
#include "support/testing.h"

#include <string.h>

#include "base/text.h"
#include "hlo/print/printer.h"
#include "support/modules.h"

#define SEEDS "tests/fuzz/seeds/hlo_text/"

static const char *format_instruction_shape(Context *ctx, const Module *module, const char *name) {
    Buffer text = buffer_new(ctx);
    print_shape(&text, find_named_instruction(module, name)->shape, false);
    return text.data;
}

static const char *capture_parse_error(Context *ctx, const char *text) {
    return expect_read_failure(ctx, text, strlen(text));
}

TEST(bare_instructions_need_no_header_or_shapes) {
    const Module *module = read_test_module(ctx, SEEDS "bare.hlo");
    assert_int_equal(module->stage, STAGE_PER_DEVICE);
    assert_string_equal(module->entry->root->name, "both");
    assert_string_equal(format_instruction_shape(ctx, module, "both"), "(bf16[128,512], bf16[128,512])");
}

// The shapes in the file are ones that XLA accepts.
TEST(inferred_shape_matches_explicit_shape) {
    const char *text = read_source(ctx, SEEDS "arrays.hlo").data;
    const Module *explicit_module = parse_test_module(ctx, text);
    StringList names =
        split_string(ctx,
                     "dot,ragged,conv,reduce,pool,unpool,rows,scatter,sort,top,slice,pad,piece,update,"
                     "joined,turned,flipped,less,chosen,root",
                     ',');
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *shape = strchr(strstr(text, format_string(ctx, "  %s = ", name)), '=') + 2;
        const char *opcode = strchr(strchr(shape, *shape == '(' ? ')' : ']'), ' ');
        const Module *module =
            parse_test_module(ctx, format_string(ctx, "%.*s%s", (int)(shape - text), text, opcode));
        assert_string_equal(format_instruction_shape(ctx, module, name),
                            format_instruction_shape(ctx, explicit_module, name));
    }
}

TEST(attributes_keep_their_values) {
    const Module *module = read_test_module(ctx, SEEDS "arrays.hlo");
    const Instruction *dot = find_named_instruction(module, "dot");
    assert_int_equal(dot->attributes->precision_passes, 6);
    assert_string_equal(dot->op_name, "layer/\"dot\"");
    assert_string_equal(dot->source_file, "model.py");
    assert_int_equal(get_minor_dimension(get_operand(dot, 0)->shape, 0), 0);
    WindowDimension window = find_named_instruction(module, "conv")->attributes->window.items[1];
    assert_true(window.pad_low == 2 && window.pad_high == 0 && window.rhs_dilate == 2 && window.reversed);
    assert_near(find_named_instruction(module, "half")->attributes->value, -0.5, 0);
    assert_near(find_named_instruction(module, "sizes")->attributes->value, 4, 0);
    const Instruction *kernel = find_named_instruction(module, "kernel_call");
    assert_true(kernel->attributes->declared_flops == 1000 && kernel->attributes->declared_bytes == 64);
    assert_string_equal(get_frontend_attribute(kernel, "note"), "a b");
    assert_int_equal(module->donations.count, 1);
}

TEST(tpu_text_has_tiles_spaces_sources_and_async_pairs) {
    const Module *module = read_test_module(ctx, SEEDS "tpu.hlo");
    assert_int_equal(module->stage, STAGE_TPU);
    const Shape *prefetched = find_named_instruction(module, "copy-done")->shape;
    assert_true(prefetched->tile_rows == 8 && prefetched->tile_columns == 128);
    assert_int_equal(prefetched->memory_space, SPACE_VMEM);
    assert_true(find_named_instruction(module, "copy-start")->attributes->cross_program_prefetch);
    assert_string_equal(module->entry->root->source_file, "model.py");
    assert_int_equal(module->entry->root->source_line, 42);
    const Instruction *done = find_named_instruction(module, "slice-done"), *start = get_operand(done, 0);
    assert_true(done->opcode == OP_ASYNC_DONE && start->opcode == OP_ASYNC_START);
    assert_int_equal(start->called.items[0]->root->attributes->slice.items[0].limit, 8);
    assert_string_equal(format_group_list(ctx, find_named_instruction(module, "recv")->attributes->groups),
                        "0,1|1,2");
}

TEST(a_callee_after_the_entry_is_moved_before_it) {
    const Module *module = parse_test_module(
        ctx, "ENTRY e { x = f32[] parameter(0) ROOT y = f32[] call(x, x), to_apply=sum }" SUM);
    assert_string_equal(module->computations.items[0]->name, "sum");
    assert_ptr_equal(module->computations.items[1], module->entry);
}

TEST(uncommon_syntax_is_parsed) {
    const Module *module = parse_test_module(
        ctx, "\xef\xbb\xbf// a note\r\nHloModule m\r\nENTRY e () -> f32[] {\r\n"
             " a = f32[<=8, 4]{1,0:D(D,C)T(*,128)L(2)#(u32)*(u32)E(32)S(5)SC(0:4)M(8)} parameter(0)\r\n"
             " b = b(f32[8]{0}) parameter(1), novel={x=\"}\", y=[(1)]}, other=a->b\r\n"
             " c = f32[2,2] constant({ { -nan, inf }, { nan(0x12), 2e-9 } })\r\n"
             " d = (s32[], c64[]) constant((1, (2, 3)))\r\n"
             " ROOT f = f32[8] frobnicate(f32[8]{0} b)\r\n}\r\n");
    assert_string_equal(format_instruction_shape(ctx, module, "a"), "f32[8,4]");
    assert_int_equal(find_named_instruction(module, "a")->shape->memory_space, SPACE_HOST);
    assert_false(find_named_instruction(module, "c")->attributes->has_value);
    assert_string_equal(get_opcode_name(module->entry->root), "frobnicate");
}

TEST(integer_constants_keep_their_elements_through_the_printer) {
    const Module *module = parse_test_module(
        ctx, "real = f32[2] constant({1, 2}) whole = s32[2] constant({1, 2})\n"
             "table = s64[2,1,2]{0,1,2} constant({ /*i0=0*/ {{-1, 2}}, /*i0=1*/ {{3, 9007199254740993}} })\n"
             "mask = pred[3] constant({1, false, true}) elided = s32[99] constant({...})");
    for (int pass = 0; pass < 2; pass++) {
        IntList table = find_named_instruction(module, "table")->attributes->elements;
        assert_int_equal(table.count, 4);
        assert_memory_equal(table.items, ((int64_t[]){-1, 2, 3, 9007199254740993}), 4 * sizeof(int64_t));
        assert_memory_equal(find_named_instruction(module, "mask")->attributes->elements.items,
                            ((int64_t[]){1, 0, 1}), 3 * sizeof(int64_t));
        assert_int_equal(find_named_instruction(module, "whole")->attributes->elements.count, 2);
        assert_int_equal(find_named_instruction(module, "real")->attributes->elements.count, 0);
        assert_int_equal(find_named_instruction(module, "elided")->attributes->elements.count, 0);
        module = parse_test_module(ctx, print_module_to_string(ctx, module));
    }
}

TEST(parse_error_has_line_and_column) {
    static const char *const cases[][2] = {
        {"y = f32[4] add(x, z)", ":2:19: 'z' is not defined"},
        {"y = f33[4] copy(x)", ":2:5: expected an element type such as f32, bf16 or s32, not 'f33'"},
        {"y = f32[4] copy(f32[5] x)", ":2:24: 'x' was defined with another shape"},
        {"x = f32[4] copy(x)", ":2:1: 'x' is defined twice"},
        {"y = f32[4] copy(x x)", ":2:19: expected ',' or ')', not 'x'"},
        {"y = f32[?] copy(x)", "unbounded"},
        {"y = f32[4,4]{0,0} broadcast(x), dimensions={0}", ":2:5: a layout must name each dimension once"},
        {"y = f32[4294967296,4294967296] broadcast(x)", "1 PiB"},
        {"y = f32[0,4294967296,4294967296] broadcast(x)", "1 PiB"},
        {"y = f32[99999999999999999999] copy(x)", "too large"},
        {"y = f32[4]{0:T(0)} copy(x)", "tile"},
        {"y = f32[4] call(x), to_apply=missing", ":2:30: computation 'missing' is never defined"},
        {"y = f32[4] copy(x), metadata={op_name=\"cut", ":2:39: this string is unterminated"},
        {"y = f32[4] copy(x) /* cut", ":2:20: this comment is unterminated"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            capture_parse_error(ctx, format_string(ctx, "x = f32[4] parameter(0)\n%s", cases[i][0])),
            cases[i][1]);
}

TEST(truncated_text_is_rejected_with_a_position) {
    Source source = read_source(ctx, SEEDS "tpu.hlo");
    for (size_t size = (size_t)(strchr(source.data, '\n') - source.data); size < source.size - 2; size += 7) {
        const char *error = expect_read_failure(ctx, source.data, size);
        assert_true(starts_with(error, "test.hlo:") && strchr("123456789", error[strlen("test.hlo:")]));
    }
}

TEST(deep_nesting_is_rejected) {
    constexpr int DEPTH = 100000;
    char *brackets = memset(allocate(ctx, DEPTH + 1, 1), '(', DEPTH);
    assert_contains(capture_parse_error(ctx, format_string(ctx, "x = %s", brackets)),
                    "deeper than the limit of 64");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bare_instructions_need_no_header_or_shapes),
        cmocka_unit_test(inferred_shape_matches_explicit_shape),
        cmocka_unit_test(attributes_keep_their_values),
        cmocka_unit_test(tpu_text_has_tiles_spaces_sources_and_async_pairs),
        cmocka_unit_test(a_callee_after_the_entry_is_moved_before_it),
        cmocka_unit_test(uncommon_syntax_is_parsed),
        cmocka_unit_test(integer_constants_keep_their_elements_through_the_printer),
        cmocka_unit_test(parse_error_has_line_and_column),
        cmocka_unit_test(truncated_text_is_rejected_with_a_position),
        cmocka_unit_test(deep_nesting_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
