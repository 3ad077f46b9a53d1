// Text reports fit the requested width and keep every number.
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "report/text/table.h"
#include "report/text/wrap.h"
#include "support/testing.h"
#include "tpusim.h"

#define MODEL "llama3-8b --layers 2"
#define LOAD "--request-rate 4 --num-prompts 20"

static const int widths[] = {40, 60, 80, 120};

static const char *const command_lines[] = {
    "run traces/llama8b_fsdp.hlo.gz --on v5p-128 --explain",
    "run " MODEL " --on v6e-4 --tokens 1T",
    "compare " MODEL " --on v5e-8,v5p-16,v6e-8",
    "compare " MODEL " --on v5e-1,v6e-1 " LOAD,
    "diff " MODEL " llama3-8b --on v5p-16 --b remat=minimal",
    "gemm 8x4096x4096 --on v6e-1",
    "collective all-reduce --bytes 1KiB..1GiB --factor 1024 --on v5p-128 --algorithm all",
    "systolic --array 32x32 --layers traces/systolic/small_cnn.csv",
    "systolic --array 4x4 --gemm 4x12x60 --step",
    "serve " MODEL " --on v6e-1 " LOAD,
    "plan " MODEL " --on v5e:1x2",
    "sweep tests/fixtures/layer.hlo --vary on=v5e-4,v6e-4 --vary ici.link_bandwidth=1x,2x",
    "validate tests/fuzz/seeds/xplane/with_hlo.pb --on v6e-4",
    "inspect traces/moe.hlo.gz",
    "list",
    "list v5p",
    "show tpu7x-8",
    "report tests/fixtures/model-run-1.0.json",
};

static void assert_fits(Context *ctx, const char *text, int width) {
    StringList lines = split_string(ctx, text, '\n');
    for (int i = 0; i < lines.count; i++)
        if ((int)strlen(lines.items[i]) > width)
            fail_test("wider than %d: %s", width, lines.items[i]);
}

// Names may be truncated, but numbers may not.
static void assert_keeps_numbers(Context *ctx, const char *unwrapped, const char *wrapped) {
    Map numbers = {0};
    for (const char *word = wrapped; *word; word += strspn(word, " \n")) {
        size_t length = strcspn(word, " \n");
        map_put(ctx, &numbers, word, length, word);
        word += length;
    }
    for (const char *word = unwrapped; *word; word += strspn(word, " \n")) {
        size_t length = strcspn(word, " \n");
        bool is_number = length && strspn(word, "0123456789.,%$+-x") == length;
        if (is_number && !map_get(&numbers, word, length))
            fail_test("%.*s is missing from\n%s", (int)length, word, wrapped);
        word += length;
    }
}

TEST(every_report_fits_width_and_keeps_numbers) {
    for (int i = 0; i < COUNT_OF(command_lines); i++) {
        const char *saved =
            write_scratch_file(ctx, "saved.json", run_command_output(ctx, command_lines[i], nullptr, "json"));
        const char *redraw = format_string(ctx, "report %s", saved);
        const char *unwrapped = run_command_output(ctx, redraw, nullptr, "text");
        for (int w = 0; w < COUNT_OF(widths); w++) {
            const char *wrapped = run_command_with_width(ctx, redraw, widths[w], "text");
            assert_fits(ctx, wrapped, widths[w]);
            assert_keeps_numbers(ctx, unwrapped, wrapped);
        }
    }
}

TEST(every_command_is_covered) {
    tpusim_description command;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++) {
        bool is_covered = !strcmp(command.name, "model"); // which prints HLO
        for (int j = 0; j < COUNT_OF(command_lines); j++)
            is_covered |= starts_with(command_lines[j], command.name);
        if (!is_covered)
            fail_test("no line tries the width of `%s`", command.name);
    }
}

TEST(machine_readable_output_is_never_wrapped) {
    const char *const outputs[][2] = {
        {"model " MODEL, "text"}, {"gemm 8x8x8 --on v4-8", "csv"}, {"gemm 8x8x8 --on v4-8", "json"}};
    for (int i = 0; i < COUNT_OF(outputs); i++)
        assert_string_equal(run_command_with_width(ctx, outputs[i][0], 40, outputs[i][1]),
                            run_command_output(ctx, outputs[i][0], nullptr, outputs[i][1]));
}

TEST(wide_table_splits_into_bands_with_row_labels) {
    Table table = create_table(ctx, "rlrrr");
    add_table_row(&table, "size", "kind", "latency", "transfer", "bandwidth");
    add_table_row(&table, "1 KiB", "ring", "207 us", "23.0 ns", "4.93 MB/s");
    Buffer out = buffer_new(ctx);
    out.line_width = 32;
    print_table(&table, &out, 0);
    assert_string_equal(out.data, " size  kind  latency  transfer\n"
                                  "1 KiB  ring   207 us   23.0 ns\n"
                                  "\n"
                                  " size  kind  bandwidth\n"
                                  "1 KiB  ring  4.93 MB/s\n");
}

TEST(line_never_breaks_before_unit_or_inside_character) {
    Buffer out = buffer_new(ctx);
    out.line_width = 12;
    write_wrapped(&out, "it takes 12 ms\néééééééééééééé\n");
    assert_string_equal(out.data, "it takes\n  12 ms\néééééééééééé\n  éé\n");
}

// Each PE that multiplies shows "input x [weight]".
static int count_multiplies(const char *frame) {
    int count = 0;
    for (const char *match = frame; (match = strstr(match, " x [")); match++)
        count++;
    return count;
}

TEST(frames_show_every_pe_of_wide_array) {
    for (int w = 0; w < COUNT_OF(widths); w++) {
        const char *text =
            run_command_with_width(ctx, "systolic --array 3x16 --gemm 5x16x3 --watch", widths[w], "json");
        StringList frames =
            get_strings(ctx, parse_json(ctx, (Source){"screens", text, strlen(text)}), "screens");
        int multiply_count = 0;
        for (int i = 0; i < frames.count; i++) {
            assert_fits(ctx, frames.items[i], widths[w]);
            assert_contains(frames.items[i], " to 15 of 16\n");
            multiply_count += count_multiplies(frames.items[i]);
        }
        assert_int_equal(multiply_count, 5 * 16 * 3);
    }
}

// Unicode Standard Annex 11: ideographs take two columns, and combining marks none.
TEST(width_counts_terminal_columns) {
    assert_int_equal(get_display_width("行列積"), 6);
    assert_int_equal(get_display_width("e\u0301x\u20d7"), 2);
    assert_int_equal(get_display_width("a\xff\xe8"), 3);
    assert_string_equal(join_strings(ctx, wrap_line(ctx, "行列積の層", 5, 5), "|"), "行列|積の|層");
    assert_string_equal(join_strings(ctx, wrap_line(ctx, "行列", 1, 1), "|"), "行|列");
    assert_string_equal(truncate_middle(ctx, "行列積の層", 10), "行列積の層");
    assert_string_equal(truncate_middle(ctx, "行列積の層", 9), "行...層");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_report_fits_width_and_keeps_numbers),
        cmocka_unit_test(every_command_is_covered),
        cmocka_unit_test(width_counts_terminal_columns),
        cmocka_unit_test(machine_readable_output_is_never_wrapped),
        cmocka_unit_test(wide_table_splits_into_bands_with_row_labels),
        cmocka_unit_test(line_never_breaks_before_unit_or_inside_character),
        cmocka_unit_test(frames_show_every_pe_of_wide_array),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
