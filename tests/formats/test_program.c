// Format and compile stage detection, and module selection.
#include "support/testing.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "support/modules.h"

#define BODY "\nENTRY main {\n x = f32[8] parameter(0)\n}\n"
#define SHARDED_BODY " { x = f32[8] parameter(0), sharding={devices=[4]<=[4]} }"
#define FUSED                                                                                                \
    "f { x = f32[8] parameter(0) } ENTRY e { x = f32[8] parameter(0) y = fusion(x), kind=kLoop, calls=f }"
#define FOR_CPU "HloModule cpu, is_scheduled=true " FUSED

TEST(compile_stage_is_inferred_from_content) {
    static const struct {
        const char *text;
        CompileStage stage;
    } cases[] = {
        {"HloModule m" BODY, STAGE_PER_DEVICE},
        {"HloModule m " FUSED, STAGE_PER_DEVICE},
        {"HloModule m ENTRY main" SHARDED_BODY, STAGE_UNPARTITIONED},
        {"HloModule m, num_partitions=4 ENTRY main" SHARDED_BODY, STAGE_UNPARTITIONED},
        {"HloModule m, num_partitions=4 ENTRY main_spmd" SHARDED_BODY, STAGE_PER_DEVICE},
        {"HloModule m, frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<[\"x\"=2]>}}" BODY,
         STAGE_UNPARTITIONED},
        {"HloModule m, frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<[\"x\"=1]>}}" BODY,
         STAGE_PER_DEVICE},
        {FOR_CPU, STAGE_OTHER_BACKEND},
        {"x = f32[8]{0:T(128)} parameter(0)", STAGE_PER_DEVICE},
        {"x = f32[8] parameter(0) y = f32[8]{0:T(128)} copy(x)", STAGE_TPU},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(parse_test_module(ctx, cases[i].text)->stage, cases[i].stage);
}

TEST(unsupported_input_error_names_the_remedy) {
    const char *expected_hint = "python -m tpusim capture test.hlo -o OUT.hlo";
    assert_contains(run_command_error(ctx, "run --on v5e-4", "ENTRY main" SHARDED_BODY), expected_hint);
    assert_contains(run_command_error(ctx, "inspect", "module @f {\n func.func public @main() {}\n}"),
                    expected_hint);
    assert_contains(expect_read_failure(ctx, "ML\xefR\x0d\0\1", 7), expected_hint);
    assert_contains(run_command_error(ctx, "inspect", "## BEGIN_GRAPH\nIR {\n}\n"),
                    "XLA_SAVE_TENSORS_FMT=hlo");
    assert_contains(run_command_error(ctx, "inspect", " \n"), "is empty");
    assert_contains(expect_read_failure(ctx, "PK\3\4\0\0", 6), "is not HLO text");
    assert_contains(run_command_output(ctx, "run --on v5e-4", FOR_CPU, "text"),
                    "compiled for a CPU or a GPU");
}

TEST(one_module_is_selected_from_a_multi_module_file) {
    const char *saved =
        "[ScheduleSyncTensorsGraph]\nTensorsGraphInfo:\n  step (train.py:9)\n\n## BEGIN_GRAPH\n"
        "HloModule small" BODY "\nGraph Hash: 12ab\n\n## END_GRAPH\n\n## BEGIN_GRAPH\n"
        "HloModule larger_one" BODY "\n## END_GRAPH\n";
    const Module *module = parse_test_module(ctx, saved);
    assert_string_equal(module->name, "larger_one");
    assert_int_equal(module->entry->root->line, 18);
    assert_contains(get_warning(ctx, 0), "of 2 modules");
    assert_string_equal(get_string(run_command_json(ctx, "inspect --module sm", saved), "name"), "small");
    assert_contains(run_command_error(ctx, "inspect --module x", saved), "small, larger_one");
}

static const char *write_dump_file(Context *ctx, const char *name, const char *text) {
    const char *path = get_scratch_path(ctx, format_string(ctx, "dump[1]/%s", name));
    write_file(ctx, path, text, strlen(text));
    return path;
}

TEST(dump_directory_gives_preferred_stage_of_largest_module) {
    const char *directory = get_scratch_path(ctx, "dump[1]");
    assert_int_equal(mkdir(directory, 0700), 0);
    assert_contains(run_command_error(ctx, format_string(ctx, "inspect %s", directory), nullptr),
                    "no XLA dump");
    write_dump_file(ctx, "module_0001.jit_tiny.before_optimizations.txt", "HloModule tiny" BODY);
    write_dump_file(ctx, "module_0002.jit_step.before_optimizations.txt", "ENTRY main" SHARDED_BODY);
    write_dump_file(ctx, "module_0002.jit_step.cpu_after_optimizations-buffer-assignment.txt",
                    FOR_CPU FOR_CPU);
    static const char *const names_by_ascending_preference[] = {
        "module_0002.jit_step.cpu_after_optimizations.txt",
        "module_0002.jit_step.0001.spmd.after_spmd-partitioning.before_cse.txt",
        "module_0002.jit_step.after_optimizations.txt",
    };
    for (int i = 0; i < COUNT_OF(names_by_ascending_preference); i++) {
        const char *path =
            write_dump_file(ctx, names_by_ascending_preference[i], i ? "HloModule step" BODY : FOR_CPU);
        assert_contains(run_command_output(ctx, format_string(ctx, "inspect %s", directory), nullptr, "text"),
                        path);
    }
    json_t *report =
        run_command_json(ctx, format_string(ctx, "inspect %s --module jit_t", directory), nullptr);
    assert_string_equal(get_string(report, "name"), "tiny");
}

static void check_row(Context *ctx, StringList columns, StringList row) {
    const char *path = get_shared_path(ctx, format_string(ctx, "hlo/%s", row.items[0]));
    json_t *program =
        get_json(run_command_json(ctx, format_string(ctx, "inspect %s", path), nullptr), "program");
    int compared_count = 0;
    for (int i = 1; i < columns.count; i++) {
        char *key = format_string(ctx, "collectives.%s", columns.items[i]), *last = strrchr(key, '_');
        for (char *c = key; (c = strchr(c, '_'));)
            *c = c == last ? '.' : '-';
        const char *name = strcmp(columns.items[i], "flops_as_written") ? columns.items[i] : "matmul_flops";
        const json_t *value = get_json(program, get_json(program, key) ? key : name);
        if (value && ++compared_count &&
            strcmp(format_string(ctx, "%lld", json_integer_value(value)), row.items[i]) != 0)
            fail_test("%s: %s is %lld, not %s", path, name, json_integer_value(value), row.items[i]);
    }
    assert_int_equal(compared_count, 17);
    assert_int_equal(!strcmp(get_string(program, "stage"), "unpartitioned"),
                     starts_with(row.items[2], "global"));
}

// The table's counts come from XLA's parser and from each workload's formula.
TEST(real_programs_match_their_tabulated_counts) {
    StringList lines =
        split_string(ctx, read_source(ctx, get_shared_path(ctx, "hlo/expected.csv")).data, '\n');
    StringList columns = split_string(ctx, lines.items[0], ',');
    for (int i = 1; i < lines.count; i++)
        if (*lines.items[i] && !strstr(lines.items[i], ".mlir") && !strstr(lines.items[i], ".cpu.hlo.gz"))
            check_row(ctx, columns, split_string(ctx, lines.items[i], ','));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compile_stage_is_inferred_from_content),
        cmocka_unit_test(unsupported_input_error_names_the_remedy),
        cmocka_unit_test(one_module_is_selected_from_a_multi_module_file),
        cmocka_unit_test(dump_directory_gives_preferred_stage_of_largest_module),
        cmocka_unit_test(real_programs_match_their_tabulated_counts),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
