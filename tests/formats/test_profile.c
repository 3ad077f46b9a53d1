// Reading XProf's profiles.
#include "support/testing.h"

#include <string.h>

#include "formats/profile/profile.h"
#include "support/modules.h"

#define TRACE "tests/fuzz/seeds/trace_json/loop.json"
#define OPS_ONLY "tests/fuzz/seeds/xplane/ops_only.pb"
#define WITH_HLO "tests/fuzz/seeds/xplane/with_hlo.pb"

static const Profile *load_profile(Context *ctx, const char *path, const char *module) {
    return read_profile(ctx, read_source(ctx, path), module);
}

static MeasuredOp find_measured_op(const Profile *profile, const char *name) {
    for (int i = 0; i < profile->ops.count; i++)
        if (!strcmp(profile->ops.items[i].name, name))
            return profile->ops.items[i];
    fail_test("%s was not measured", name);
}

// In the two complete runs the fusion takes 10 and 12 us, and the ops span 33 and 37 us.
TEST(both_formats_give_the_times_of_complete_runs) {
    static const char *const paths[] = {TRACE, OPS_ONLY};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        const Profile *profile = load_profile(ctx, paths[i], nullptr);
        assert_int_equal(profile->run_count, 2);
        assert_near(profile->step_time_s, 35e-6, 1e-9);
        assert_int_equal(profile->ops.count, 5);
        assert_near(find_measured_op(profile, "fusion").time_s, 11e-6, 1e-9);
        assert_near(find_measured_op(profile, "all-reduce").count, 6, 0);
        assert_string_equal(find_measured_op(profile, "copy").category, "data formatting");
    }
    assert_string_equal(load_profile(ctx, OPS_ONLY, nullptr)->generation, "v4");
    assert_null(load_profile(ctx, TRACE, nullptr)->generation);
}

TEST(a_rebuilt_module_has_the_loops_counts_and_data_flow_of_its_ops) {
    const Module *module = load_profile(ctx, TRACE, nullptr)->module;
    assert_string_equal(print_module_to_string(ctx, module),
                        print_module_to_string(ctx, load_profile(ctx, OPS_ONLY, nullptr)->module));
    assert_true(module->stage == STAGE_TPU && get_module_device_count(module) == 4);
    assert_int_equal(find_named_instruction(module, "layers")->number, 2);
    const Instruction *fusion = find_named_instruction(module, "fusion");
    assert_near(fusion->attributes->declared_flops, 2 * 256 * 256 * 256, 0); // both halves of the megacore
    assert_int_equal(get_operand(fusion, 0)->shape->memory_space, SPACE_VMEM);
    assert_string_equal(fusion->op_name, "step/dot");
    assert_int_equal(fusion->source_line, 42);
    json_t *report = run_command_json(ctx, "inspect " TRACE, nullptr);
    assert_near(get_number(report, "program.collectives.all-reduce.count"), 6, 0);
    assert_contains(get_string(report, "warnings.1"), "rebuilt");
}

TEST(a_prediction_does_not_depend_on_the_measured_times) {
    char *text = copy_string(ctx, read_source(ctx, TRACE).data, read_source(ctx, TRACE).size);
    double expected_s = get_number(run_command_json(ctx, "run --on v4-8", text), "step_time_s");
    for (char *c = text; (c = strstr(c, "\"dur\":1")); c++)
        c[strlen("\"dur\":")] = '2';
    assert_true(expected_s > 0);
    assert_near(get_number(run_command_json(ctx, "run --on v4-8", text), "step_time_s"), expected_s, 0);
}

// `replacement` has the length of `original`, and replaces it throughout the trace.
static json_t *run_edited_trace(Context *ctx, const char *original, const char *replacement) {
    Source trace = read_source(ctx, TRACE);
    char *text = copy_string(ctx, trace.data, trace.size);
    for (char *match = text; (match = strstr(match, original)); match++)
        for (size_t i = 0; replacement[i]; i++)
            match[i] = replacement[i];
    return run_command_json(ctx, "run --on v4-8", text);
}

TEST(a_hidden_collective_or_an_unreadable_op_makes_the_time_a_lower_bound) {
    json_t *complete = run_command_json(ctx, "run " TRACE " --on v4-8", nullptr);
    assert_true(json_is_false(get_json(complete, "step_time_is_lower_bound")));
    json_t *hidden = run_edited_trace(ctx, "convolution fusion", "all-gather fusion ");
    assert_string_equal(get_string(hidden, "lower_bound_causes.0.name"), "fusion");
    json_t *unreadable = run_edited_trace(ctx, "%fusion = (", "%fusion = ]");
    assert_string_equal(get_string(unreadable, "lower_bound_causes.0.name"), "fusion");
}

TEST(embedded_hlo_is_preferred) {
    assert_int_equal(find_named_instruction(load_profile(ctx, WITH_HLO, nullptr)->module, "product")->opcode,
                     OP_CONVOLUTION);
}

TEST(module_is_selected_by_name_prefix) {
    assert_near(load_profile(ctx, TRACE, "jit_t")->step_time_s, 1e-6, 1e-9);
    assert_contains(run_command_error(ctx, "inspect " TRACE " --module other", nullptr),
                    "jit_step(7), jit_tiny(8)");
}

TEST(other_json_is_rejected_with_the_cause) {
    assert_contains(
        run_command_error(ctx, "inspect", "{\"traceEvents\":[{\"ph\":\"X\",\"name\":\"aten::mm\"}]}"),
        "no run of an XLA module on a TPU");
    assert_contains(run_command_error(ctx, "inspect", "{\"traceEvents\":[\n{\"ph\":X}]}"), "test.hlo:2:");
    Source trace = read_source(ctx, TRACE);
    assert_contains(expect_read_failure(ctx, trace.data, trace.size / 2), "truncated");
}

// The expected values are from the reference tables, which an independent reader produced.
TEST(real_profiles_give_their_tabulated_times) {
    const Profile *cnn =
        load_profile(ctx, get_shared_path(ctx, "profiles/v6e-cnn-train/real_profile.xplane.pb.gz"), nullptr);
    assert_string_equal(cnn->generation, "v6e");
    assert_int_equal(cnn->ops.count, 137);
    assert_near(cnn->step_time_s, 20.6787e-3, 2e-3);
    assert_near(find_measured_op(cnn, "fusion.20").time_s, 1.46393625e-3, 1e-3);
    const char *offload = get_shared_path(ctx, "profiles/v6e-offload-allreduce/tpu_inference_2.xplane.pb");
    assert_near(load_profile(ctx, offload, "jit__psum")->step_time_s, 121.694e-3, 1e-3);
    const char *matmul = get_shared_path(ctx, "profiles/v4-matmul/matmul_linear_1.trace.json.gz");
    assert_near(load_profile(ctx, matmul, nullptr)->step_time_s, 43.845e-6, 1e-3);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_formats_give_the_times_of_complete_runs),
        cmocka_unit_test(a_rebuilt_module_has_the_loops_counts_and_data_flow_of_its_ops),
        cmocka_unit_test(a_prediction_does_not_depend_on_the_measured_times),
        cmocka_unit_test(a_hidden_collective_or_an_unreadable_op_makes_the_time_a_lower_bound),
        cmocka_unit_test(embedded_hlo_is_preferred),
        cmocka_unit_test(module_is_selected_by_name_prefix),
        cmocka_unit_test(other_json_is_rejected_with_the_cause),
        cmocka_unit_test(real_profiles_give_their_tabulated_times),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
