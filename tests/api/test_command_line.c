// The built program, through a shell.
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "tpusim.h"

typedef struct {
    int status;
    const char *out, *errors;
} ProcessResult;

static ProcessResult run_in_shell(Context *ctx, const char *arguments) {
    const char *program = getenv("TPUSIM"), *out = get_scratch_path(ctx, "out"),
               *errors = get_scratch_path(ctx, "errors");
    // NOLINTNEXTLINE(bugprone-command-processor): the tests use redirections
    int status = system(
        format_string(ctx, "%s >%s 2>%s %s", program ? program : "build/tpusim", out, errors, arguments));
    return (ProcessResult){WEXITSTATUS(status), read_source(ctx, out).data, read_source(ctx, errors).data};
}

TEST(exit_status_distinguishes_bad_input_from_bad_usage) {
    static const struct {
        const char *arguments;
        int status;
        const char *message;
    } cases[] = {
        {"", 2, "usage: tpusim"},
        {"rnu x", 2, "did you mean 'run'?"},
        {"run traces/dense_layer.hlo", 2, "--on"},
        {"run traces/dense_layer.hlo --on", 2, "--on needs a value"},
        {"run a.hlo b.hlo --on v4-8", 2, "give one input"},
        {"diff a.hlo --on v4-8", 2, "name two"},
        {"diff a.hlo b.hlo c.hlo --on v4-8", 2, "'c.hlo' is a third"},
        {"diff - - --on v4-8 </dev/null", 2, "only one of A and B"},
        {"gemm 8x8 --on v4-8", 2, "MxNxK"},
        {"run missing.hlo --on v4-8", 1, "missing.hlo"},
        {"run traces/overlap.hlo --on v5e-4", 1, "8"},
        {"run traces/dense_layer.hlo --on v4-8 >/dev/full", 1, "cannot write to standard output: No space"},
        {"--version >/dev/full", 1, "cannot write to standard output"},
        {"run --help >/dev/full", 1, "cannot write to standard output"},
        {"help >&-", 1, "cannot write to standard output"},
        {"gemm 8x8x8 --on v4-8 --csv - >/dev/full", 1, "standard output: cannot write: No space"},
        {"gemm 8x8x8 --on v4-8 --csv - --json", 2, "same file as standard output"},
        {"gemm 8x8x8 --on v4-8 --csv - --html /dev/stdout", 2, "same file as --csv -"},
        {"gemm 8x8x8 --on v4-8 --csv=", 2, "--csv needs a file's name"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ProcessResult result = run_in_shell(ctx, cases[i].arguments);
        assert_contains(result.errors, cases[i].message);
        assert_int_equal(result.status, cases[i].status);
        assert_string_equal(result.out, "");
    }
}

TEST(failed_gate_exits_with_1_after_full_report) {
#define SLOWER "diff traces/dense_layer.hlo traces/dense_layer.hlo --on v4-8 --b set=core.clock=0.1x"
    static const struct {
        const char *arguments, *expected_error;
    } cases[] = {
        {SLOWER " --fail-above 5%", "slower than A"},
        {SLOWER " --fail-above 5000%", nullptr},
        {SLOWER, nullptr},
        {"run llama3-70b --layers 20 --on v5e-1 --require-fit", "does not fit"},
        {"run llama3-70b --layers 20 --on v5e-1", nullptr},
        {"run traces/dense_layer.hlo --on v5e-1 --require-fit", nullptr},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ProcessResult result = run_in_shell(ctx, format_string(ctx, "%s --json", cases[i].arguments));
        assert_int_equal(result.status, cases[i].expected_error ? 1 : 0);
        if (cases[i].expected_error)
            assert_contains(result.errors, cases[i].expected_error);
        const char *saved = write_scratch_file(ctx, "saved.json", result.out);
        ProcessResult rerendered = run_in_shell(ctx, format_string(ctx, "report %s", saved));
        assert_int_equal(rerendered.status, 0);
        assert_contains(rerendered.out, "Step time");
    }
}

static const char *get_help_at_width(Context *ctx, const char *command, int columns) {
    setenv("COLUMNS", format_string(ctx, "%d", columns), 1);
    const char *help = run_in_shell(ctx, format_string(ctx, "%s --help", command)).out;
    unsetenv("COLUMNS");
    StringList lines = split_string(ctx, help, '\n');
    for (int i = 0; i < lines.count; i++)
        if ((int)strlen(lines.items[i]) > columns)
            fail_test("wider than %d: %s", columns, lines.items[i]);
    return help;
}

static int count_option_occurrences(Context *ctx, const char *help, const char *option) {
    const char *start = format_string(ctx, "\n  --%s", option);
    int count = 0;
    for (const char *match = help; (match = strstr(match, start)); match++)
        count += match[strlen(start)] == ' ' || match[strlen(start)] == '\n';
    return count;
}

TEST(help_fits_the_width_and_lists_each_option_once) {
    const int widths[] = {60, 80, 120};
    tpusim_description command, option;
    for (int w = 0; w < COUNT_OF(widths); w++) {
        const char *overview = get_help_at_width(ctx, "", widths[w]);
        for (size_t i = 0; tpusim_describe_command(i, &command); i++) {
            assert_contains(overview, format_string(ctx, "\n  %s ", command.name));
            const char *help = get_help_at_width(ctx, command.name, widths[w]);
            for (size_t j = 0; tpusim_describe_option(command.name, j, &option); j++)
                if (count_option_occurrences(ctx, help, option.name) != 1)
                    fail_test("the help of %s does not list --%s once", command.name, option.name);
        }
    }
}

TEST(help_starts_with_the_common_options_and_keeps_each_group_short) {
    const char *const expected_sequence[] = {"\nCommon options:\n  --on ", "\n  --json",
                                             "\nFaults:\n  --dead-link", "\nExperts:\n  --experts "};
    const char *rest = get_help_at_width(ctx, "run", 100);
    for (int i = 0; i < COUNT_OF(expected_sequence); i++) {
        assert_contains(rest, expected_sequence[i]);
        rest = strstr(rest, expected_sequence[i]);
    }
    tpusim_description command, option;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++) {
        const char *heading, *previous_heading = "Common options";
        int group_size = 0;
        for (size_t j = 0; tpusim_describe_grouped_option(command.name, j, &option, &heading); j++) {
            group_size = strcmp(heading, previous_heading) ? 1 : group_size + 1;
            previous_heading = heading;
            assert_in_range(group_size, 1, 20);
        }
    }
}

TEST(standard_input_matches_file_input) {
    ProcessResult piped = run_in_shell(ctx, "run - --on=v5e-16 --json <traces/moe.hlo.gz");
    assert_int_equal(piped.status, 0);
    assert_string_equal(piped.out, run_in_shell(ctx, "run traces/moe.hlo.gz --json --on v5e-16").out);
}

TEST(text_fits_one_screen_and_csv_lists_every_op) {
    const char *csv = get_scratch_path(ctx, "ops.csv"),
               *run = "run traces/llama70b_fsdp_tp.hlo.gz --on v5p-512";
    const char *text = run_in_shell(ctx, run).out;
    assert_string_equal(run_in_shell(ctx, format_string(ctx, "%s --csv %s", run, csv)).out, text);
    int lines = 0, row_count = -1;
    for (; *text; text++)
        lines += *text == '\n';
    for (text = read_source(ctx, csv).data; *text; text++)
        row_count += *text == '\n';
    assert_in_range(lines, 15, 32);
    assert_int_equal(row_count, json_array_size(get_json(run_command_json(ctx, run, nullptr), "ops")));
}

TEST(failed_run_preserves_existing_output_file) {
    const char *csv = get_scratch_path(ctx, "kept.csv");
    write_file(ctx, csv, "old", 3);
    assert_int_equal(run_in_shell(ctx, format_string(ctx, "run README.md --on v4-8 --csv %s", csv)).status,
                     1);
    assert_string_equal(read_source(ctx, csv).data, "old");
}

TEST(output_to_descriptor_appends_to_redirected_file) {
    const char *log = get_scratch_path(ctx, "log"), *link = get_scratch_path(ctx, "link");
    assert_int_equal(symlink("/dev/stdout", link), 0);
    const char *const lines[] = {"gemm 8x8x8 --on v4-8",
                                 "sweep tests/fixtures/layer.hlo --vary on=v5e-4,v6e-4"};
    const char *const redirections[] = {"- >>", "/dev/stdout >>", "/dev/fd/3 3>>",
                                        format_string(ctx, "%s >>", link)};
    for (int i = 0; i < COUNT_OF(lines); i++)
        for (int j = 0; j < COUNT_OF(redirections); j++) {
            write_file(ctx, log, "old\n", 4);
            ProcessResult result =
                run_in_shell(ctx, format_string(ctx, "%s --csv %s%s", lines[i], redirections[j], log));
            assert_int_equal(result.status, 0);
            assert_string_equal(
                read_source(ctx, log).data,
                format_string(ctx, "old\n%s", run_command_output(ctx, lines[i], nullptr, "csv")));
            assert_string_equal(format_string(ctx, "%s%s", result.out, result.errors),
                                run_in_shell(ctx, lines[i]).out);
        }
    assert_false(is_existing_path("-") || is_existing_path("-.partial"));
}

TEST(redirected_file_is_not_overwritten) {
    const char *file = get_scratch_path(ctx, "layer.hlo");
    Source program = read_source(ctx, "tests/fixtures/layer.hlo");
    write_file(ctx, file, program.data, program.size);
    const char *const lines[] = {
        format_string(ctx, "run - --on v5e-4 --csv %s <%s", file, file),
        format_string(ctx, "run %s --on v5e-4 >>%s", file, file),
        format_string(ctx, "run %s --on v5e-4 --csv /dev/fd/3 3>>%s", file, file),
        format_string(ctx, "gemm 8x8x8 --on v5e-4 --csv %s >>%s", file, file),
    };
    for (int i = 0; i < COUNT_OF(lines); i++) {
        ProcessResult result = run_in_shell(ctx, lines[i]);
        assert_int_equal(result.status, 2);
        assert_contains(result.errors, "is the same file as");
        assert_string_equal(read_source(ctx, file).data, program.data);
    }
    assert_int_equal(
        run_in_shell(ctx, "gemm 8x8x8 --on v4-8 --csv /dev/null --html /dev/null --json >/dev/null").status,
        0);
}

TEST(help_lists_the_options) {
    ProcessResult result = run_in_shell(ctx, "run --help");
    assert_int_equal(result.status, 0);
    assert_contains(result.out, "--on SLICE");
    assert_contains(result.out, "--dump-plan FILE");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exit_status_distinguishes_bad_input_from_bad_usage),
        cmocka_unit_test(failed_gate_exits_with_1_after_full_report),
        cmocka_unit_test(help_fits_the_width_and_lists_each_option_once),
        cmocka_unit_test(help_starts_with_the_common_options_and_keeps_each_group_short),
        cmocka_unit_test(standard_input_matches_file_input),
        cmocka_unit_test(text_fits_one_screen_and_csv_lists_every_op),
        cmocka_unit_test(failed_run_preserves_existing_output_file),
        cmocka_unit_test(output_to_descriptor_appends_to_redirected_file),
        cmocka_unit_test(redirected_file_is_not_overwritten),
        cmocka_unit_test(help_lists_the_options),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
