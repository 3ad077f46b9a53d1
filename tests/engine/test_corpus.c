// Real programs: the examples that ship, and the reference corpus where it is present.
#include "support/testing.h"

#include <glob.h>
#include <string.h>

#include "base/text.h"

static const char *const slices[] = {"v2-512",  "v3-512",  "v4-512",   "v5e-256",
                                     "v5p-512", "v6e-256", "tpu7x-512"};

static StringList expand_glob(Context *ctx, const char *pattern) {
    glob_t found;
    StringList paths = {0};
    assert_int_equal(glob(pattern, 0, nullptr, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        PUSH(ctx, &paths, format_string(ctx, "%s", found.gl_pathv[i]));
    globfree(&found);
    return paths;
}

static void check_run(Context *ctx, void *line) {
    json_t *report = run_command_json(ctx, line, nullptr), *warnings = get_json(report, "warnings");
    assert_true(get_number(report, "step_time_s") > 0);
    assert_true(get_number(report, "utilization.flops") <= 1);
    assert_true(get_number(report, "utilization.hbm") <= 1);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (strstr(json_string_value(json_array_get(warnings, i)), "only its operands and results are timed"))
            fail_test("%s: %s", (const char *)line, json_string_value(json_array_get(warnings, i)));
}

static void run_on_all_generations(Context *ctx, const char *pattern) {
    StringList paths = expand_glob(ctx, pattern);
    for (int i = 0; i < paths.count; i++)
        for (int k = 0; k < COUNT_OF(slices); k++)
            run_in_child_context(ctx, check_run,
                                 format_string(ctx, "run %s --on %s", paths.items[i], slices[k]));
}

TEST(every_example_runs_on_every_generation) {
    run_on_all_generations(ctx, "traces/*.hlo*");
}

TEST(every_partitioned_module_runs_on_every_generation) {
    run_on_all_generations(ctx, format_string(ctx, "%s/*.spmd.hlo*", get_shared_path(ctx, "hlo")));
}

TEST(every_tpu_module_runs_on_every_generation) {
    run_on_all_generations(ctx, format_string(ctx, "%s/*/hlo/*.pb", get_shared_path(ctx, "profiles")));
    run_on_all_generations(ctx, get_shared_path(ctx, "profiles/v6e-qwen3-train-hlo/jit_train_step.txt.gz"));
    run_on_all_generations(ctx,
                           get_shared_path(ctx, "profiles/tpu7x-pallas-hlo/gated_linear_attention.hlo.gz"));
}

TEST(text_and_protobuf_give_equal_step_time) {
    StringList protos =
        expand_glob(ctx, format_string(ctx, "%s/*.spmd.hloproto.pb", get_shared_path(ctx, "hlo")));
    for (int i = 0; i < protos.count; i++) {
        const char *proto = protos.items[i],
                   *text = copy_string(ctx, proto, strlen(proto) - strlen("proto.pb"));
        assert_near(
            get_number(run_command_json(ctx, format_string(ctx, "run %s --on v5e-16", proto), nullptr),
                       "step_time_s"),
            get_number(run_command_json(ctx, format_string(ctx, "run %s --on v5e-16", text), nullptr),
                       "step_time_s"),
            0);
    }
}

TEST(a_module_keeps_its_vmem_on_the_generation_it_was_compiled_for) {
    const char *line = format_string(
        ctx, "run %s --on v6e-8", get_shared_path(ctx, "profiles/v6e-qwen3-train-hlo/jit_train_step.txt.gz"));
    assert_null(strstr(run_command_output(ctx, line, nullptr, "text"), "fall back"));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_example_runs_on_every_generation),
        cmocka_unit_test(every_partitioned_module_runs_on_every_generation),
        cmocka_unit_test(every_tpu_module_runs_on_every_generation),
        cmocka_unit_test(text_and_protobuf_give_equal_step_time),
        cmocka_unit_test(a_module_keeps_its_vmem_on_the_generation_it_was_compiled_for),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
