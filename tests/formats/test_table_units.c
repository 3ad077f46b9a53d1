// Units and extra columns in the headings of graphs, traffic matrices and layer files; and ambiguous inputs.
#include "support/testing.h"

static const char *format_graph_command(Context *ctx, const char *headings, const char *cells) {
    const char *text =
        format_string(ctx, "from,to,%s\n0,1,%s\n1,2,%s\n2,0,%s\n", headings, cells, cells, cells);
    return format_string(ctx, "collective all-reduce --bytes 1MiB --on v5p --graph %s",
                         write_scratch_file(ctx, "graph.csv", text));
}

static double get_step_time(Context *ctx, const char *command) {
    double time_s = get_number(run_command_json(ctx, command, nullptr), "step_time_s");
    assert_true(time_s > 0);
    return time_s;
}

TEST(a_graph_heading_gives_the_unit) {
    static const char *const cases[][2] = {
        {"Bandwidth (GB/s),latency_us", "5,20"},
        {"bandwidth [Gb/s],Latency (ns)", "40,20000"},
        {"bandwidth_Gbps,latency in ms", "40,0.02"},
        {"bandwidth_MBps,Latency (microseconds)", "5GB/s,20"},
    };
    double expected = get_step_time(ctx, format_graph_command(ctx, "bandwidth,latency", "5GB/s,20us"));
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_near(get_step_time(ctx, format_graph_command(ctx, cases[i][0], cases[i][1])), expected, 1e-9);
}

TEST(an_ambiguous_graph_is_rejected) {
    static const char *const cases[][3] = {
        {"bandwidth_gbps", "40", "bits or bytes"},
        {"capacity", "5GB/s", "'capacity' seems to hold the bandwidth"},
        {"Link rate (GB/s)", "5", "seems to hold the bandwidth"},
        {"bandwidth,latncy", "5GB/s,1e-6", "'latncy' seems to hold the latency"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, format_graph_command(ctx, cases[i][0], cases[i][1]), nullptr),
                        cases[i][2]);
    const char *path = write_scratch_file(ctx, "directed.csv", "from,to\n0,1\n1,0\n1,2\n2,1\n");
    assert_contains(run_command_error(
                        ctx, format_string(ctx, "collective all-reduce --on v5p --graph %s", path), nullptr),
                    "both directions");
}

static const char *format_traffic_command(Context *ctx, const char *text) {
    return format_string(ctx, "collective all-to-all --on v6e:switch:2 --traffic %s",
                         write_scratch_file(ctx, "traffic.csv", text));
}

TEST(a_traffic_title_gives_the_unit) {
    double expected = get_step_time(ctx, format_traffic_command(ctx, "0,8MiB\n2MiB,0\n"));
    static const char *const texts[] = {"Traffic (MiB)\n0,8\n2,0\n", "Sizes in KiB\n0,8MiB\n2048,0\n",
                                        "A 64 MiB buffer\n0,8388608\n2097152,0\n"};
    for (int i = 0; i < COUNT_OF(texts); i++)
        assert_near(get_step_time(ctx, format_traffic_command(ctx, texts[i])), expected, 1e-9);
    assert_contains(
        run_command_error(ctx, format_traffic_command(ctx, "Traffic (GB/s)\n0,8\n2,0\n"), nullptr), "'GB/s'");
}

static const char *format_layer_command(Context *ctx, const char *heading, const char *row) {
    const char *text = format_string(
        ctx, "Layer,Height,Width,Filter Height,Filter Width,Channels,Filters,Stride,%s\n%s\n", heading, row);
    return format_string(ctx, "run %s --on v6e-1", write_scratch_file(ctx, "layers.csv", text));
}

TEST(padding_and_groups_change_a_layers_flops) {
    static const struct {
        const char *heading, *row;
        double multiply_count;
    } cases[] = {
        {"Padding", "a,8,8,3,3,4,6,1,1", 8 * 8 * 9 * 4 * 6},
        {"Padding", "a,8,8,3,3,4,6,2,SAME", 4 * 4 * 9 * 4 * 6},
        {"Padding", "a,8,8,3,3,4,6,1,0", 6 * 6 * 9 * 4 * 6},
        {"Groups", "a,8,8,3,3,4,6,1,2", 6 * 6 * 9 * 2 * 6},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        json_t *report =
            run_command_json(ctx, format_layer_command(ctx, cases[i].heading, cases[i].row), nullptr);
        assert_near(get_number(report, "flops"), 2 * cases[i].multiply_count, 0);
    }
    assert_contains(
        run_command_error(ctx, format_layer_command(ctx, "Dilation", "a,8,8,3,3,4,6,1,2"), nullptr),
        "Dilation");
}

TEST(a_long_comment_does_not_count_toward_the_line_limit) {
    const char *text = format_string(ctx, "[config]\nbase = v6e\n[mxu]\ncount = 4 ; %0300d\n", 0);
    const char *command = "gemm 2048x2048x2048 --on v6e-1";
    assert_near(get_step_time(ctx, format_string(ctx, "%s --config %s", command,
                                                 write_scratch_file(ctx, "chip.ini", text))),
                get_step_time(ctx, format_string(ctx, "%s --set mxu.count=4", command)), 0);
}

TEST(a_git_lfs_pointer_is_rejected) {
    const char *pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
    static const char *const commands[] = {"run --on v6e-1", "gemm 8x8x8 --on v6e-1 --config",
                                           "collective all-reduce --on v5p --graph",
                                           "systolic --array 8x8 --layers"};
    const char *path = write_scratch_file(ctx, "pointer", pointer);
    for (int i = 0; i < COUNT_OF(commands); i++)
        assert_contains(run_command_error(ctx, format_string(ctx, "%s %s", commands[i], path), nullptr),
                        "Git LFS pointer");
    assert_contains(run_command_error(ctx, "run --on v6e-1", pointer), "Git LFS pointer");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_heading_gives_the_unit),
        cmocka_unit_test(an_ambiguous_graph_is_rejected),
        cmocka_unit_test(padding_and_groups_change_a_layers_flops),
        cmocka_unit_test(a_long_comment_does_not_count_toward_the_line_limit),
        cmocka_unit_test(a_git_lfs_pointer_is_rejected),
        cmocka_unit_test(a_traffic_title_gives_the_unit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
