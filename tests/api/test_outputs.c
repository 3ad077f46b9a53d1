// No output overwrites an input or another output, and an unwritable output is rejected before simulation.
// The input files are not valid programs, so any other error shows that the command started to run.
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "commands/catalog.h"
#include "support/testing.h"
#include "tpusim.h"

#define EXISTING_CONTENT "the only copy"

static const char *create_existing_file(Context *ctx, const char *name) {
    const char *path = get_scratch_path(ctx, name);
    write_file(ctx, path, EXISTING_CONTENT, strlen(EXISTING_CONTENT));
    return path;
}

static void assert_overwrite_rejected(Context *ctx, const char *line, const char *existing_path) {
    assert_contains(run_command_error(ctx, line, nullptr), "is the same file as");
    assert_string_equal(read_source(ctx, existing_path).data, EXISTING_CONTENT);
}

// Returns the number of options checked.
static int check_every_input_option(Context *ctx, const Command *command, const char *output,
                                    const char *path) {
    const char *start = format_string(ctx, "%s --%s %s", command->name, output, path);
    if (command->argument && !command->has_non_file_argument)
        assert_overwrite_rejected(ctx, format_string(ctx, "%s %s", start, path), path);
    int checked_count = 0;
    for (const Option *const *table = command->options; *table; table++)
        for (const Option *option = *table; option->name; option++) {
            if (!option->argument || !strstr(option->argument, "FILE"))
                continue;
            const char *assignment_prefix = strchr(option->argument, '=') ? "name:0=" : "";
            assert_overwrite_rejected(
                ctx, format_string(ctx, "%s --%s %s%s", start, option->name, assignment_prefix, path), path);
            checked_count++;
        }
    return checked_count;
}

TEST(no_output_of_any_command_overwrites_any_of_its_inputs) {
    const char *path = create_existing_file(ctx, "file");
    int checked_count = 0;
    for (size_t i = 0; get_command(i); i++)
        for (const Output *output = get_command(i)->outputs; output && output->name; output++)
            checked_count += check_every_input_option(ctx, get_command(i), output->name, path);
    assert_true(checked_count > 50);
}

TEST(option_placeholder_identifies_input_paths) {
    assert_string_equal(get_option_input_path(&(Option){"a", "FILE", .help = ""}, "lr=1/x.ini"),
                        "lr=1/x.ini");
    assert_string_equal(
        get_option_input_path(&(Option){"a", "NAME:INDEX=FILE.npy", .help = ""}, "k:0=lr=1/x"), "lr=1/x");
    assert_null(get_option_input_path(&(Option){"a", "KEY=VALUE", .help = ""}, "a=b"));
    assert_null(get_option_input_path(&(Option){"a", nullptr, .help = ""}, ""));
}

TEST(same_file_is_detected_through_any_path_or_link) {
    const char *path = create_existing_file(ctx, "file");
    assert_int_equal(symlink("file", get_scratch_path(ctx, "soft")), 0);
    assert_int_equal(link(path, get_scratch_path(ctx, "hard")), 0);
    assert_int_equal(symlink(".", get_scratch_path(ctx, "here")), 0);
    static const char *const names[] = {"soft", "hard", "./file", "here/here/soft"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *other = get_scratch_path(ctx, names[i]);
        assert_overwrite_rejected(ctx, format_string(ctx, "run %s --xplane %s", path, other), path);
        assert_overwrite_rejected(ctx, format_string(ctx, "run %s --xplane %s", other, path), path);
        assert_overwrite_rejected(ctx, format_string(ctx, "gemm 8x8x8 --csv %s --html %s", other, path),
                                  path);
    }
}

TEST(duplicate_output_is_detected_before_file_exists) {
    const char *path = get_scratch_path(ctx, "new"), *dangling = get_scratch_path(ctx, "dangling");
    assert_int_equal(symlink("./new", dangling), 0);
    const char *line = format_string(ctx, "gemm 8x8x8 --on v4-8 --csv %s", dangling);
    assert_contains(run_command_error(ctx, format_string(ctx, "%s --html %s", line, path), nullptr),
                    "the same file");
    assert_false(is_existing_path(path));
    const char *table = run_command_output(ctx, line, nullptr, "csv");
    assert_string_equal(read_source(ctx, path).data, table);
}

TEST(readable_files_in_input_directory_are_protected) {
    const char *directory = get_scratch_path(ctx, "");
    assert_int_equal(mkdir(get_scratch_path(ctx, "capture"), 0700), 0);
    static const char *const names[] = {"config.json", "capture/host.xplane.pb",
                                        "module_0001.jit_f.before_optimizations.txt"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *path = create_existing_file(ctx, names[i]);
        assert_overwrite_rejected(ctx, format_string(ctx, "run %s --csv %s", directory, path), path);
        assert_int_equal(remove(path), 0);
    }
    Source program = read_source(ctx, "tests/fixtures/layer.hlo");
    write_file(ctx, get_scratch_path(ctx, names[2]), program.data, program.size);
    const char *old_table = create_existing_file(ctx, "ops.csv");
    run_command_json(ctx, format_string(ctx, "run %s --on v5e-4 --csv %s", directory, old_table), nullptr);
    assert_true(starts_with(read_source(ctx, old_table).data, "name,"));
}

TEST(sweep_protects_journal_and_varied_files) {
    const char *table = get_scratch_path(ctx, "t.csv"), *journal = create_existing_file(ctx, "t.csv.partial");
    const char *sweep = "sweep tests/fixtures/layer.hlo --vary on=v5e-4";
    assert_overwrite_rejected(ctx, format_string(ctx, "sweep %s --csv %s", journal, table), journal);
    assert_overwrite_rejected(ctx, format_string(ctx, "%s --csv %s --html %s", sweep, table, journal),
                              journal);
    assert_overwrite_rejected(
        ctx, format_string(ctx, "%s --vary config=a.ini,%s --html %s", sweep, journal, journal), journal);
    assert_contains(run_command_error(ctx, format_string(ctx, "%s --csv %s", sweep, table), nullptr),
                    "not a sweep's journal");
    assert_string_equal(read_source(ctx, journal).data, EXISTING_CONTENT);
}

TEST(unwritable_output_is_rejected_before_simulation) {
    const char *input = create_existing_file(ctx, "file"), *valid_path = get_scratch_path(ctx, "good.csv");
    assert_int_equal(symlink("loop", get_scratch_path(ctx, "loop")), 0);
    static const char *const cases[][2] = {
        {"missing/page", "No such file"}, {"missing/", "No such file"}, {"", "Is a directory"},
        {"file/page", "Not a directory"}, {"loop", "Too many levels"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *invalid_path = get_scratch_path(ctx, cases[i][0]);
        assert_contains(run_command_error(
                            ctx,
                            format_string(ctx, "run %s --csv %s --html %s", input, valid_path, invalid_path),
                            nullptr),
                        format_string(ctx, "%s: cannot write: %s", invalid_path, cases[i][1]));
        assert_false(is_existing_path(valid_path));
    }
}

TEST(file_use_reports_inputs_and_outputs) {
    const char *input = create_existing_file(ctx, "file"), *table = get_scratch_path(ctx, "ops.csv");
    tpusim_request *request = tpusim_request_new("run");
    tpusim_request_set_data(request, input, "converted", 9);
    tpusim_request_set(request, "csv", table);
    assert_int_equal(tpusim_request_file_use(request, get_scratch_path(ctx, "./file")), TPUSIM_FILE_READ);
    assert_int_equal(tpusim_request_file_use(request, table), TPUSIM_FILE_WRITTEN);
    assert_int_equal(tpusim_request_file_use(request, get_scratch_path(ctx, "other")), TPUSIM_FILE_UNUSED);
    tpusim_request_free(request);
}

TEST(draft_model_file_is_protected) {
    const char *draft = create_existing_file(ctx, "draft.json");
    assert_overwrite_rejected(
        ctx,
        format_string(ctx, "serve llama3-8b --on v6e-4 --num-speculative-tokens 2 --draft-model %s --csv %s",
                      draft, draft),
        draft);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_output_of_any_command_overwrites_any_of_its_inputs),
        cmocka_unit_test(option_placeholder_identifies_input_paths),
        cmocka_unit_test(same_file_is_detected_through_any_path_or_link),
        cmocka_unit_test(duplicate_output_is_detected_before_file_exists),
        cmocka_unit_test(readable_files_in_input_directory_are_protected),
        cmocka_unit_test(sweep_protects_journal_and_varied_files),
        cmocka_unit_test(unwritable_output_is_rejected_before_simulation),
        cmocka_unit_test(file_use_reports_inputs_and_outputs),
        cmocka_unit_test(draft_model_file_is_protected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
