// Recent additions to HLO's syntax. Each module is also printed and parsed again.
#include "support/testing.h"

#include <string.h>

#include "base/text.h"
#include "hlo/counts.h"
#include "support/modules.h"

static const Module *parse_with_round_trip(Context *ctx, const char *text) {
    const char *first_print = print_module_to_string(ctx, parse_test_module(ctx, text));
    const Module *reparsed = parse_test_module(ctx, first_print);
    assert_string_equal(print_module_to_string(ctx, reparsed), first_print);
    return reparsed;
}

static const char *capture_parse_error(Context *ctx, const char *text) {
    return expect_read_failure(ctx, text, strlen(text));
}

TEST(an_operand_may_be_an_element_of_a_tuple) {
    const Module *module = parse_with_round_trip(ctx, "p = (f32[3], (s8[5], f32[7])) parameter(0)\n"
                                                      "q = (s8[5], f32[7]) copy(%p#1)\nROOT n = exp2(%q#1)");
    assert_int_equal(get_shape_bytes(module->entry->root->shape), 7 * 4);
    assert_contains(capture_parse_error(ctx, "p = (f32[3]) parameter(0)\nROOT n = negate(%p#1)"), ":2:");
}

TEST(operands_and_computations_may_be_inline) {
    const Module *module = parse_with_round_trip(
        ctx, "HloModule m\nENTRY e { p = f32[6,9] parameter(0)\n"
             "ROOT r = f32[6] reduce(f32[6,9] negate(p), f32[] constant(0)), dimensions={1}, to_apply={\n"
             "a = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] maximum(a, b) } }");
    assert_int_equal(get_operand(module->entry->root, 0)->opcode, OP_NEGATE);
    assert_int_equal(module->entry->root->called.items[0]->root->opcode, OP_MAXIMUM);
}

TEST(a_named_sharding_means_that_the_module_is_not_yet_partitioned) {
    const Module *module = parse_test_module(ctx, "HloModule m\nENTRY e { ROOT p = f32[64,64] parameter(0), "
                                                  "sharding={mesh['a'=3,'b'=2], [{'a'}, {}]} }");
    assert_int_equal(module->stage, STAGE_UNPARTITIONED);
    assert_int_equal(get_module_device_count(module), 6);
}

#define SCALED_DOT                                                                                           \
    "a = f8e4m3fn[2048,4096] parameter(0)\nb = f8e4m3fn[4096,2048] parameter(1)\n"                           \
    "s = f8e8m0fnu[128,2048] parameter(2)\n"                                                                 \
    "ROOT c = bf16[2048,2048] dot(a, b, s), lhs_contracting_dims={1}, rhs_contracting_dims={0}"

TEST(block_scaled_dot_is_a_bf16_matmul_with_a_warning) {
    const char *scaled = SCALED_DOT ", block_scaling_config={rhs={scale_idx=2 strides=32x1 steps=1x1}}";
    assert_int_equal(get_operand_encoding(parse_with_round_trip(ctx, scaled)->entry->root, 1).scale_operand,
                     2);
    json_t *report = run_command_json(ctx, "run --on tpu7x:1x1x1", scaled);
    assert_true(get_number(report, "step_time_s") > 2.0 * 2048 * 4096 * 2048 / (2307e12 / 2));
    assert_contains(get_string(report, "warnings.0"), "block-scaled");
    assert_contains(capture_parse_error(ctx, SCALED_DOT), "operands");
}

TEST(in_place_permute_sends_only_its_slices) {
    const Module *module = parse_with_round_trip(
        ctx,
        "HloModule m, replica_count=2\nENTRY e { a = bf16[64,256] parameter(0)\no = bf16[512,256] "
        "parameter(1)\n"
        "z = s32[] constant(0)\ni = (s32[], s32[]) tuple(z, z)\n"
        "ROOT p = collective-permute(a, o, i, i), source_target_pairs={{0,1}}, slice_sizes={{16,256}} }");
    assert_near(get_collective_operand_bytes(module->entry->root), 16 * 256 * 2, 0);
    assert_int_equal(get_shape_bytes(module->entry->root->shape), 512 * 256 * 2);
}

TEST(replica_count_is_inferred_from_all_gather_shape) {
    const Module *module =
        parse_with_round_trip(ctx, "HloModule m\nENTRY e { x = f32[5,128] parameter(0)\n"
                                   "ROOT g = f32[30,128] all-gather(x), dimensions={0}, replica_groups={} }");
    assert_int_equal(get_module_device_count(module), 6);
}

TEST(source_location_skips_library_frames) {
    const Module *module = parse_test_module(
        ctx,
        "HloModule m\n\nFileNames\n1 \"train.py\"\n2 "
        "\"/env/site-packages/flax/linear.py\"\n\nFunctionNames\n1 \"f\"\n\n"
        "FileLocations\n1 {file_name_id=1 function_name_id=1 line=12}\n2 {file_name_id=2 function_name_id=1 "
        "line=400}\n\n"
        "StackFrames\n1 {file_location_id=1 parent_frame_id=1}\n2 {file_location_id=2 parent_frame_id=2}\n\n"
        "ENTRY e { ROOT p = f32[8] parameter(0), metadata={stack_frame_id=2} }");
    assert_string_equal(module->entry->root->source_file, "train.py");
    assert_int_equal(module->entry->root->source_line, 12);
}

static void read_text(Context *ctx, void *text) {
    parse_test_module(ctx, text);
}

TEST(at_least_99_percent_of_xla_test_modules_parse) {
    StringList lines =
        split_string(ctx, read_source(ctx, get_shared_path(ctx, "hlo/xla-tests.jsonl.gz")).data, '\n');
    int module_count = 0, rejected_count = 0;
    for (int i = 0; i < lines.count && *lines.items[i]; i++, module_count++) {
        json_t *record = parse_json(ctx, (Source){"line", lines.items[i], strlen(lines.items[i])});
        Context *child_ctx = context_new();
        rejected_count += !context_try(child_ctx, read_text, (void *)get_string(record, "hlo"));
        context_free(child_ctx);
    }
    assert_true(module_count > 700 && rejected_count * 100 <= module_count);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operand_may_be_an_element_of_a_tuple),
        cmocka_unit_test(operands_and_computations_may_be_inline),
        cmocka_unit_test(a_named_sharding_means_that_the_module_is_not_yet_partitioned),
        cmocka_unit_test(block_scaled_dot_is_a_bf16_matmul_with_a_warning),
        cmocka_unit_test(in_place_permute_sends_only_its_slices),
        cmocka_unit_test(replica_count_is_inferred_from_all_gather_shape),
        cmocka_unit_test(source_location_skips_library_frames),
        cmocka_unit_test(at_least_99_percent_of_xla_test_modules_parse),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
