// `tpusim collective`, from its flags to its report.
#include <string.h>

#include "support/testing.h"

static const char *const pairs_program =
    "HloModule pairs, num_partitions=16\n"
    "sum {\n a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n ROOT c = bf16[] add(a, b)\n}\n"
    "ENTRY main {\n x = bf16[1024,512] parameter(0)\n"
    " ROOT y = bf16[1024,512] all-reduce(x), channel_id=1, use_global_device_ids=true, to_apply=sum,"
    " replica_groups={{0,4,8,12},{1,5,9,13},{2,6,10,14},{3,7,11,15}}\n}\n";

TEST(collective_command_matches_run_of_the_same_op) {
    json_t *collective =
        run_command_json(ctx, "collective psum --bytes 1MiB --on v5e-16 --mesh 4,4 --axes 0", nullptr);
    json_t *run = run_command_json(ctx, "run --on v5e-16 --mesh 4,4", pairs_program);
    assert_near(get_number(collective, "step_time_s"), get_number(run, "step_time_s"), 0);
    assert_near(get_number(collective, "collective.rows.0.time_s"), get_number(run, "step_time_s"), 0);
    assert_int_equal(get_number(collective, "collective.groups"), 4);
    assert_int_equal(get_number(collective, "program.collectives.all-reduce.bytes"), 1 << 20);
}

// As nccl-tests defines them: the gathered size over the time, and (n - 1) / n of that.
TEST(a_range_has_a_row_for_each_size_with_its_bandwidths) {
    json_t *report =
        run_command_json(ctx, "collective All_Gather --bytes 1KiB..5MiB --factor 16 --on v6e-64", nullptr);
    const double sizes[] = {0x1p10, 0x1p14, 0x1p18, 0x1p22, 5 * 0x1p20};
    const json_t *rows = get_json(report, "collective.rows");
    assert_int_equal(json_array_size(rows), COUNT_OF(sizes));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        assert_near(get_number(row, "bytes"), sizes[i], 0);
        assert_near(get_number(row, "algorithm_bandwidth"), 64 * sizes[i] / get_number(row, "time_s"), 1e-9);
        assert_near(get_number(row, "bus_bandwidth"), 63 * sizes[i] / get_number(row, "time_s"), 1e-9);
        assert_true(get_number(row, "lower_bound_s") < get_number(row, "time_s"));
    }
    assert_near(get_number(report, "step_time_s"), get_number(rows, "4.time_s"), 0);
}

TEST(direct_is_fastest_for_small_sizes_and_multi_color_for_large) {
    json_t *report =
        run_command_json(ctx,
                         "collective all-reduce --bytes 1KiB..1GiB --factor 1048576 --on v5p-128 "
                         "--set collective.message=10ns --algorithm all",
                         nullptr);
    const json_t *rows = get_json(report, "collective.rows");
    assert_string_equal(get_string(rows, "0.algorithm"), "direct");
    assert_string_equal(get_string(rows, "5.algorithm"), "multi-color");
    assert_string_equal(get_string(report, "collective.xla_algorithm"), "multi-color");
    for (size_t i = 6; i < 10; i++)
        assert_true(get_number(json_array_get(rows, i), "time_s") >=
                    get_number(json_array_get(rows, i - 1), "time_s"));
    assert_near(get_number(report, "step_time_s"), get_number(rows, "5.time_s"), 0);
}

TEST(symmetry_reduction_matches_exact_mode_under_faults) {
    static const char *const kinds[] = {"all-reduce", "all-gather", "reduce-scatter",
                                        "all-to-all", "permute",    "broadcast"};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        const char *line =
            format_string(ctx,
                          "collective %s --bytes 8MiB --on tpu7x:4x4x4 --slices 2 --mesh 2,16,8 --axes %s "
                          "--dead-link 1,2,3:y --slow-link 1/0,0,0:x=3 --slow-chip 2,2,2=2",
                          kinds[i], i % 2 ? "1" : "0,2");
        assert_near(
            get_number(run_command_json(ctx, line, nullptr), "step_time_s"),
            get_number(run_command_json(ctx, format_string(ctx, "%s --exact", line), nullptr), "step_time_s"),
            1e-3);
    }
}

TEST(packet_model_matches_flow_model) {
    const char *line = "collective all-reduce --bytes 256MiB --on v4:2x2x4";
    double flows_s = get_number(run_command_json(ctx, line, nullptr), "step_time_s");
    double packets_s = get_number(
        run_command_json(ctx, format_string(ctx, "%s --network packet", line), nullptr), "step_time_s");
    assert_near(packets_s, flows_s, 0.05);
    assert_true(packets_s != flows_s);
}

TEST(a_shift_along_a_wrapped_axis_loads_one_link_of_each_chip) {
    const char *csv = run_command_output(
        ctx, "collective permute --bytes 1000 --shift -1 --on v5e:1x16 --devices 0-15 --timeline", nullptr,
        "links");
    assert_contains(csv, "from_x,from_y,from_z,to_x,to_y,to_z,axis,wraps,state,bytes,busy_s\n");
    assert_contains(csv, "\n0,0,0,0,15,0,y,true,ok,1000,");
    assert_contains(csv, "\n0,0,0,0,1,0,y,false,ok,0,");
}

TEST(the_text_names_the_phases_and_the_busiest_link) {
    const char *text = run_command_output(
        ctx, "collective all-reduce --bytes 1GiB --on v5p-128 --slow-link 1,2,3:z=9", nullptr, "text");
    assert_contains(text, "all-gather on x, y, z");
    assert_contains(text, "(1,2,0) to (1,2,3)");
}

TEST(invalid_options_are_reported) {
    assert_contains(run_command_error(ctx, "collective all-reduse --bytes 1M --on v5e-16", nullptr),
                    "did you mean 'all-reduce'");
    assert_contains(run_command_error(ctx, "collective all-reduce --bytes 2G..1G --on v5e-16", nullptr),
                    "smaller size");
    assert_contains(run_command_error(ctx, "collective all-reduce --bytes 1M --on v5e-16 --axes 1", nullptr),
                    "--mesh");
    assert_contains(run_command_error(ctx, "collective all-reduce --bytes 1M --on v5e-1", nullptr),
                    "one device");
    assert_contains(
        run_command_error(ctx, "collective all-to-all --bytes 1M --on v5e-16 --algorithm ring", nullptr),
        "direct");
}

TEST(phase_link_time_is_independent_of_slice_count) {
    double links_s[2];
    for (int i = 0; i < COUNT_OF(links_s); i++) {
        const char *line =
            format_string(ctx, "collective all-reduce --bytes 1GiB --on v5p:4x4x8 --slices %d", 1 + 3 * i);
        const json_t *phase = get_json(run_command_json(ctx, line, nullptr), "collective.rows.0.phases.0");
        assert_true(get_number(phase, "ends_s") > 0);
        links_s[i] = get_number(phase, "transfer_s") - get_number(phase, "ends_s");
    }
    assert_near(links_s[1], links_s[0], 1e-9);
}

TEST(all_warnings_are_reported) {
    const char *text = run_command_output(
        ctx, "collective all-reduce --bytes 1GiB --on v5p:4x4x8:twisted --slow-link 0,0,0:x=9", nullptr,
        "text");
    assert_contains(text, "faulty links; or a twisted torus");
    assert_contains(text, "routes do not avoid a slow link");
    assert_contains(
        run_command_error(ctx, "collective all-reduce --bytes 1GiB --on v6e-8 --dead-link 0,0,0:z", nullptr),
        "no z axis");
}

TEST(all_gather_and_inverse_reduce_scatter_report_the_same_size) {
    const char *lines[] = {"collective all-gather --bytes 1MiB --on v6e-16",
                           "collective reduce-scatter --bytes 16MiB --on v6e-16"};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        assert_contains(run_command_output(ctx, lines[i], nullptr, "text"), "  16.0 MiB (16 x 1.00 MiB)  ");
        assert_contains(run_command_output(ctx, lines[i], nullptr, "json"), " of 16.0 MiB (16 x 1.00 MiB), ");
    }
}

TEST(graph_topology_report_omits_xla_choice) {
    const char *text = run_command_output(
        ctx, "collective all-reduce --bytes 1MiB --on v5p:full:8 --algorithm all", nullptr, "text");
    assert_contains(text, "all-reduce on v5p:full:8: 8 chips, 2 hosts, 28 links\n");
    assert_contains(text, "The default on this network is ");
    assert_null(strstr(text, "XLA"));
    text = run_command_output(ctx, "collective all-reduce --bytes 1MiB --on v6e-16 --algorithm all", nullptr,
                              "text");
    assert_contains(text, "4x4, no wraparound\n");
    assert_contains(text, "XLA is expected to choose ");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collective_command_matches_run_of_the_same_op),
        cmocka_unit_test(a_range_has_a_row_for_each_size_with_its_bandwidths),
        cmocka_unit_test(direct_is_fastest_for_small_sizes_and_multi_color_for_large),
        cmocka_unit_test(symmetry_reduction_matches_exact_mode_under_faults),
        cmocka_unit_test(packet_model_matches_flow_model),
        cmocka_unit_test(a_shift_along_a_wrapped_axis_loads_one_link_of_each_chip),
        cmocka_unit_test(the_text_names_the_phases_and_the_busiest_link),
        cmocka_unit_test(invalid_options_are_reported),
        cmocka_unit_test(phase_link_time_is_independent_of_slice_count),
        cmocka_unit_test(all_warnings_are_reported),
        cmocka_unit_test(all_gather_and_inverse_reduce_scatter_report_the_same_size),
        cmocka_unit_test(graph_topology_report_omits_xla_choice),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
