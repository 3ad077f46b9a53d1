// Custom algorithms in MSCCL XML, export of the built-in algorithms, and traffic matrices.
#include "base/text.h"
#include "support/testing.h"

static double get_first_row_time(Context *ctx, const char *command) {
    return get_number(json_array_get(get_json(run_command_json(ctx, command, nullptr), "collective.rows"), 0),
                      "time_s");
}

// Reading an export back also checks, on numbers, that it computes its collective.
TEST(an_exported_schedule_takes_its_algorithms_time) {
    static const char *const kinds[] = {"all-reduce", "all-gather", "reduce-scatter"};
    static const char *const algorithms[] = {"ring", "two-way-ring", "multi-color", "halving-doubling",
                                             "direct"};
    static const char *const machines[] = {"v5p:2x2x2", "v6e-16", "v4:ring:5"};
    for (int k = 0; k < COUNT_OF(kinds); k++)
        for (int a = 0; a < COUNT_OF(algorithms); a++)
            for (int m = 0; m < COUNT_OF(machines); m++) {
                const char *command =
                    format_string(ctx, "collective %s --bytes 240MiB --on %s --algorithm %s", kinds[k],
                                  machines[m], algorithms[a]);
                const char *path = get_scratch_path(ctx, "exported.xml");
                const char *exporting = format_string(ctx, "%s --export-schedule %s", command, path);
                write_scratch_file(ctx, "exported.xml",
                                   run_command_output(ctx, exporting, nullptr, "export-schedule"));
                assert_near(get_first_row_time(ctx, format_string(ctx, "%s --schedule %s", command, path)),
                            get_first_row_time(ctx, command), 0.02);
            }
}

#define STEP(number, type)                                                                                   \
    "<step s='" #number "' type='" type "' srcbuf='i' srcoff='0' dstbuf='o' dstoff='0'/>"
#define SEND_THEN_ADD STEP(0, "s") STEP(1, "rrc")

// An all-reduce between two ranks, with each rank's steps on a line of their own: lines 2 and 3.
static const char *format_pair_command(Context *ctx, const char *first, const char *second) {
    const char *xml = format_string(ctx,
                                    "<algo name='swap' coll='allreduce' ngpus='2' nchunksperloop='1'>\n"
                                    "<gpu id='0'><tb id='0' send='1' recv='1'>%s</tb></gpu>\n"
                                    "<gpu id='1'><tb id='0' send='0' recv='0'>%s</tb></gpu>\n</algo>\n",
                                    first, second);
    return format_string(ctx, "collective all-reduce --bytes 1GB --on v5p --graph %s --schedule %s",
                         write_scratch_file(ctx, "pair.csv", "from,to,bandwidth\n0,1,1GB/s\n"),
                         write_scratch_file(ctx, "swap.xml", xml));
}

TEST(dependent_steps_are_serialized) {
    const char *ideal = "%s --set ici.efficiency=1 --set collective.mesh_efficiency=1";
    const char *concurrent = format_pair_command(ctx, SEND_THEN_ADD, SEND_THEN_ADD);
    assert_near(get_first_row_time(ctx, format_string(ctx, ideal, concurrent)), 1, 0.01);
    const char *round_trip = format_pair_command(ctx, STEP(0, "s") STEP(1, "r"), STEP(0, "rrcs"));
    assert_near(get_first_row_time(ctx, format_string(ctx, ideal, round_trip)), 2, 0.01);
    const char *packet_command = format_string(ctx, "%s --network packet", round_trip);
    assert_near(get_first_row_time(ctx, format_string(ctx, ideal, packet_command)), 2, 0.01);
}

TEST(invalid_schedule_is_rejected_with_its_step) {
    static const char *const cases[][3] = {
        {STEP(0, "rrc") STEP(1, "s"), STEP(0, "rrc") STEP(1, "s"),
         "deadlock: step 0 of block 0 on rank 0 (line 2)"},
        {SEND_THEN_ADD, STEP(0, "rrc"),
         "step 1 of block 0 on rank 0 (line 2) waits for a message that rank 1"},
        {SEND_THEN_ADD, STEP(0, "s") STEP(1, "r"),
         "rank 1 is wrong, and step 1 of block 0 on rank 1 (line 3)"},
        {STEP(0, "s"), STEP(0, "rrc"), "rank 0 is wrong, and no step writes it"},
        {STEP(0, "s") STEP(1, "r"), STEP(0, "rcs"), "no step reads chunk 0 of the input of rank 1"},
        {SEND_THEN_ADD STEP(2, "re"), SEND_THEN_ADD, "too many inputs are added into it"},
        {STEP(0, "re") STEP(1, "s") STEP(2, "nop"), STEP(0, "rrc"),
         "step 0 of block 0 on rank 0 (line 2) reads a chunk that nothing has written"},
        {SEND_THEN_ADD, STEP(0, "s"), "sends a message that rank 1 never receives"},
        {SEND_THEN_ADD, STEP(0, "jump"), "swap.xml:3: type=\"jump\""},
        {SEND_THEN_ADD, "<step", "swap.xml:3: not XML"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command_error(ctx, format_pair_command(ctx, cases[i][0], cases[i][1]), nullptr),
                        cases[i][2]);
}

// An all-to-all between two ranks. `copies` holds the elements after each rank's thread block.
static const char *format_all_to_all_command(Context *ctx, const char *const copies[2]) {
    Buffer xml = buffer_new(ctx);
    buffer_puts(&xml, "<algo name='taccl' coll='alltoall' ngpus='2' nchunksperloop='2'>\n");
    for (int rank = 0; rank < 2; rank++) // the send reads the output, so the copies must come first
        buffer_printf(
            &xml,
            "<gpu id='%d'><tb id='0' send='%d' recv='%d'>"
            "<step s='0' type='s' srcbuf='o' srcoff='%d'/><step s='1' type='r' dstbuf='o' dstoff='%d'/>"
            "</tb>%s</gpu>\n",
            rank, 1 - rank, 1 - rank, 1 - rank, 1 - rank, copies[rank]);
    buffer_puts(&xml, "</algo>\n");
    return format_string(
        ctx, "collective all-to-all --bytes 2GB --on v5p --graph %s --set ici.efficiency=1 --schedule %s",
        write_scratch_file(ctx, "pair.csv", "from,to,bandwidth\n0,1,1GB/s\n"),
        write_scratch_file(ctx, "taccl.xml", xml.data));
}

#define COPY_BOTH_CHUNKS "<copy i_off='0' o_off='0'/><copy i_off='1' o_off='1'/>"

TEST(copy_elements_run_before_the_thread_blocks) {
    const char *const copies[2] = {COPY_BOTH_CHUNKS, COPY_BOTH_CHUNKS};
    assert_near(get_first_row_time(ctx, format_all_to_all_command(ctx, copies)), 1, 0.02);
    static const char *const cases[][2] = {
        {"<copy i_off='0' o_off='0'/>", "chunk 1 of the output of rank 1 is wrong, and no step writes it"},
        {COPY_BOTH_CHUNKS "<copy i_off='0' o_off='1'/>", "<copy> on rank 1 (line 3) wrote it last"},
        {"<copy i_off='0' o_off='2'/>", "<copy> on rank 1 (line 3) reaches chunk 2 of the output"},
        {"<copy i_off='0'/>", "taccl.xml:3: <copy> has no o_off"},
        {"<copy i_off='0' o_off='0'><step/></copy>", "taccl.xml:3: <step> is misplaced"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *const invalid_copies[2] = {COPY_BOTH_CHUNKS, cases[i][0]};
        assert_contains(run_command_error(ctx, format_all_to_all_command(ctx, invalid_copies), nullptr),
                        cases[i][1]);
    }
}

TEST(schedule_that_matches_no_collective_of_a_program_is_an_error) {
    const char *xml = run_command_output(
        ctx,
        format_string(ctx, "collective all-gather --bytes 1MiB --on v6e-4 --export-schedule %s",
                      get_scratch_path(ctx, "gather.xml")),
        nullptr, "export-schedule");
    const char *schedule = write_scratch_file(ctx, "gather.xml", xml);
    const char *program =
        write_scratch_file(ctx, "gather.hlo",
                           "HloModule m, num_partitions=4\nENTRY e {\n  x = f32[1024] parameter(0)\n"
                           "  ROOT y = f32[2048] all-gather(x), dimensions={0}, channel_id=1, "
                           "replica_groups={{0,1},{2,3}}, use_global_device_ids=true\n}\n");
    assert_contains(
        run_command_error(ctx, format_string(ctx, "run %s --on v6e-4 --schedule %s", program, schedule),
                          nullptr),
        "gather.xml is for all-gather among 4 devices, not for all-gather among 2");
}

static const char *format_traffic_command(Context *ctx, const char *matrix, const char *slice) {
    return format_string(ctx, "collective all-to-all --on %s --traffic %s", slice,
                         write_scratch_file(ctx, "traffic.csv", matrix));
}

TEST(incast_is_limited_by_ingress_bandwidth) {
    const char *command =
        format_traffic_command(ctx, "0,1GB,2GB\n0,0,3GB\n0,0,0\n", "v5p:switch:3 --set ici.efficiency=1");
    json_t *row = json_array_get(get_json(run_command_json(ctx, command, nullptr), "collective.rows"), 0);
    // The chip's single edge has the bandwidth of all six of its links, 100 GB/s each.
    assert_near(get_number(row, "busiest_link.bytes"), 5e9, 1e-6);
    assert_near(get_number(row, "busiest_link.busy_s"), 5e9 / 600e9, 1e-6);
    assert_near(get_number(row, "lower_bound_s"), 5e9 / 600e9, 1e-6);
}

TEST(uniform_traffic_matches_all_to_all) {
    const char *matrix = "64MiB,64MiB,64MiB,64MiB\n64MiB,64MiB,64MiB,64MiB\n"
                         "64MiB,64MiB,64MiB,64MiB\n64MiB,64MiB,64MiB,64MiB\n";
    assert_near(get_first_row_time(ctx, format_traffic_command(ctx, matrix, "v6e-4")),
                get_first_row_time(ctx, "collective all-to-all --on v6e-4 --bytes 256MiB"), 0.02);
}

TEST(invalid_matrix_is_rejected_with_its_cause) {
    assert_contains(
        run_command_error(ctx, format_traffic_command(ctx, "0,1\n1,lots\n", "v6e:ring:2"), nullptr),
        "traffic.csv:2:");
    assert_contains(run_command_error(ctx, format_traffic_command(ctx, "0,1,1\n1,0,1\n", "v6e-4"), nullptr),
                    "2 rows and 3 columns");
    assert_contains(run_command_error(ctx, format_traffic_command(ctx, "0,1\n1,0\n", "v6e-4"), nullptr),
                    "among 2 devices");
}

TEST(a_files_ranks_are_device_ids_unless_the_devices_are_listed) {
    // On a slice of 2x2, JAX's mesh has the devices 0, 1, 3, 2. Devices 0 and 2 are neighbors.
    const char *command = format_traffic_command(ctx, "0,0,1GB,0\n0,0,0,0\n0,0,0,0\n0,0,0,0\n", "v6e-4");
    double by_id = get_first_row_time(ctx, format_string(ctx, "%s --devices 0-3", command));
    assert_near(get_first_row_time(ctx, command), by_id, 1e-9);
    json_t *report = run_command_json(ctx, command, nullptr);
    assert_near(get_number(report, "collective.rows.0.busiest_link.bytes"), 1e9, 1e-6);
    // Device 3 is across the diagonal, but a route takes one axis first, so another link is the busiest.
    json_t *listed = run_command_json(ctx, format_string(ctx, "%s --devices 0,1,3,2", command), nullptr);
    assert_string_not_equal(get_string(listed, "collective.rows.0.busiest_link.name"),
                            get_string(report, "collective.rows.0.busiest_link.name"));
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exported_schedule_takes_its_algorithms_time),
        cmocka_unit_test(dependent_steps_are_serialized),
        cmocka_unit_test(invalid_schedule_is_rejected_with_its_step),
        cmocka_unit_test(copy_elements_run_before_the_thread_blocks),
        cmocka_unit_test(schedule_that_matches_no_collective_of_a_program_is_an_error),
        cmocka_unit_test(incast_is_limited_by_ingress_bandwidth),
        cmocka_unit_test(uniform_traffic_matches_all_to_all),
        cmocka_unit_test(invalid_matrix_is_rejected_with_its_cause),
        cmocka_unit_test(a_files_ranks_are_device_ids_unless_the_devices_are_listed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
