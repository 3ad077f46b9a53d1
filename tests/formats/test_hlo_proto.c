// Reading HLO as a protobuf.
#include "support/testing.h"

#include <string.h>

#include "formats/protobuf/decode.h"
#include "hlo.pb-c.h"
#include "support/modules.h"

static Source read_seed_proto(Context *ctx, const char *name) {
    return read_source(ctx, format_string(ctx, "tests/fuzz/seeds/hlo_proto/%s.pb", name));
}

TEST(text_and_protobuf_give_the_same_module) {
    static const char *const names[] = {"arrays", "loop"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *text = format_string(ctx, "tests/fuzz/seeds/hlo_text/%s.hlo", names[i]);
        assert_string_equal(
            print_sorted_lines(ctx, read_test_module(ctx, read_seed_proto(ctx, names[i]).name)),
            print_sorted_lines(ctx, read_test_module(ctx, text)));
    }
}

TEST(compiled_protobuf_has_schedule_and_step_time_of_text) {
    const Module *proto = read_test_module(ctx, read_seed_proto(ctx, "tpu").name);
    const Module *text = read_test_module(ctx, "tests/fuzz/seeds/hlo_text/tpu.hlo");
    assert_int_equal(proto->computations.count, text->computations.count);
    for (int i = 0; i < text->entry->instructions.count; i++)
        assert_string_equal(proto->entry->instructions.items[i]->name,
                            text->entry->instructions.items[i]->name);
    assert_int_equal(proto->entry->root->source_line, 42);
    json_t *from_proto = run_command_json(ctx, "run tests/fuzz/seeds/hlo_proto/tpu.pb --on v5e-4", nullptr);
    json_t *from_text = run_command_json(ctx, "run tests/fuzz/seeds/hlo_text/tpu.hlo --on v5e-4", nullptr);
    assert_near(get_number(from_proto, "step_time_s"), get_number(from_text, "step_time_s"), 0);
}

TEST(printed_module_round_trips) {
    static const char *const names[] = {"hlo_proto/arrays.pb", "hlo_proto/loop.pb", "hlo_text/tpu.hlo",
                                        "trace_json/loop.json"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Module *module = read_test_module(ctx, format_string(ctx, "tests/fuzz/seeds/%s", names[i]));
        const char *first_print = print_module_to_string(ctx, module);
        const Module *reparsed = parse_test_module(ctx, first_print);
        assert_int_equal(reparsed->stage, module->stage);
        assert_string_equal(print_module_to_string(ctx, reparsed), first_print);
    }
}

static Xla__Module *decode_loop_module(Context *ctx) {
    return decode_message(ctx, &xla__module__descriptor, read_seed_proto(ctx, "loop"));
}

static Xla__Instruction *get_last_instruction(Xla__Module *message) {
    Xla__Computation *entry = message->computations[message->n_computations - 1];
    return entry->instructions[entry->n_instructions - 1];
}

static const char *capture_parse_error(Context *ctx, const Xla__Module *message) {
    uint8_t *bytes = allocate(ctx, xla__module__get_packed_size(message), 1);
    return expect_read_failure(ctx, bytes, xla__module__pack(message, bytes));
}

TEST(dangling_and_circular_ids_are_rejected) {
    Xla__Module *message = decode_loop_module(ctx);
    get_last_instruction(message)->operand_ids[0] = get_last_instruction(message)->id;
    assert_contains(capture_parse_error(ctx, message), "which is not an earlier instruction");
    message = decode_loop_module(ctx);
    get_last_instruction(message)->called_computation_ids[0] = 999;
    assert_contains(capture_parse_error(ctx, message),
                    "'layers' refers to id 999, which is not a computation");
    get_last_instruction(message)->called_computation_ids[0] = message->entry_computation_id;
    assert_contains(capture_parse_error(ctx, message), "calling itself");
    message = decode_loop_module(ctx);
    message->computations[1]->id = message->computations[0]->id;
    assert_contains(capture_parse_error(ctx, message), "already in use");
}

TEST(deeply_nested_shapes_are_rejected) {
    Xla__Module *message = decode_loop_module(ctx);
    ProtobufCBinaryData *bytes = &get_last_instruction(message)->shape;
    for (int depth = 0; depth < 1000; depth++) {
        Xla__Shape tuple = XLA__SHAPE__INIT;
        tuple.element_type = TYPE_TUPLE;
        tuple.n_tuple_shapes = 1;
        tuple.tuple_shapes = bytes;
        uint8_t *packed = allocate(ctx, xla__shape__get_packed_size(&tuple), 1);
        *bytes = (ProtobufCBinaryData){xla__shape__pack(&tuple, packed), packed};
    }
    assert_contains(capture_parse_error(ctx, message), "deeper than the limit");
}

TEST(truncated_protobuf_is_reported) {
    Source source = read_seed_proto(ctx, "loop");
    assert_contains(expect_read_failure(ctx, source.data, source.size / 2), "truncated");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_and_protobuf_give_the_same_module),
        cmocka_unit_test(compiled_protobuf_has_schedule_and_step_time_of_text),
        cmocka_unit_test(printed_module_round_trips),
        cmocka_unit_test(dangling_and_circular_ids_are_rejected),
        cmocka_unit_test(deeply_nested_shapes_are_rejected),
        cmocka_unit_test(truncated_protobuf_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
