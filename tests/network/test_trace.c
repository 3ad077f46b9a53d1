// A trace is compared with sums computed here, and with the time and the link loads of the report that it is
// in.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "support/testing.h"

typedef struct {
    int chunk, term_count, sum;
} Slot;

// A command's report, with the trace of its first row replayed to the end.
typedef struct {
    const char *command, *kind;
    const json_t *report, *row, *trace, *network;
    int device_count, chunk_count, member_count;
    Slot *slots; // by device and slot
} Replay;

static const json_t *get_item(const json_t *list, int index) {
    return json_array_get(list, (size_t)index);
}

static int get_integer(const json_t *list, int index) {
    return (int)json_integer_value(get_item(list, index));
}

static void apply_updates(Replay *replay, const json_t *changes) {
    const json_t *change;
    size_t i;
    json_array_foreach(changes, i, change) {
        Slot *first = replay->slots + get_integer(change, 0) * replay->chunk_count + get_integer(change, 1);
        for (int k = 0; k < get_integer(change, 2); k++)
            first[k] = (Slot){get_integer(change, 3) + k, get_integer(change, 4), get_integer(change, 5)};
    }
}

static Replay replay_trace(Context *ctx, const char *arguments) {
    Replay replay = {.command = format_string(ctx, "collective %s --timeline", arguments)};
    replay.report = run_command_json(ctx, replay.command, nullptr);
    replay.kind = get_string(replay.report, "collective.kind");
    replay.row = get_json(replay.report, "collective.rows.0");
    replay.trace = get_json(replay.row, "film");
    replay.network = get_json(replay.report, "collective.network");
    replay.device_count = (int)json_array_size(get_json(replay.network, "devices"));
    replay.chunk_count = (int)get_number(replay.trace, "chunks");
    replay.member_count = (int)get_number(replay.report, "collective.group_size");
    if (!replay.chunk_count)
        fail_test("%s: %s", replay.command, get_string(replay.trace, "refusal"));
    replay.slots = NEW_ARRAY(ctx, Slot, replay.device_count * replay.chunk_count);
    apply_updates(&replay, get_json(replay.trace, "inputs"));
    const json_t *step;
    size_t i;
    json_array_foreach(get_json(replay.trace, "steps"), i, step)
        apply_updates(&replay, get_json(step, "changes"));
    return replay;
}

static void require_condition(const Replay *replay, bool condition, const char *description) {
    if (!condition)
        fail_test("%s: expected that %s", replay->command, description);
}

static int count_matching_chunks(const Replay *replay, int device, int term_count, int sum) {
    int count = 0;
    for (int slot = 0; slot < replay->chunk_count; slot++) {
        Slot slots = replay->slots[device * replay->chunk_count + slot];
        count += slots.term_count == term_count && (!term_count || slots.sum == sum);
    }
    return count;
}

static int count_replicas(const Replay *replay, int chunk) {
    int count = 0;
    for (int i = 0; i < replay->device_count * replay->chunk_count; i++)
        count += replay->slots[i].term_count && replay->slots[i].chunk == chunk;
    return count;
}

static bool is_kind(const Replay *replay, const char *kind) {
    return !strcmp(replay->kind, kind);
}

static void check_buffer(const Replay *replay, int device) {
    int n = replay->member_count, full_sum = n * (n + 1) / 2, chunk_count = replay->chunk_count;
    if (is_kind(replay, "all-reduce")) {
        require_condition(replay, count_matching_chunks(replay, device, n, full_sum) == chunk_count,
                          "all hold the full sum");
    } else if (is_kind(replay, "collective-broadcast")) {
        require_condition(replay, count_matching_chunks(replay, device, n, 1) == chunk_count,
                          "all hold the first's number");
    } else if (is_kind(replay, "reduce-scatter")) {
        require_condition(replay, count_matching_chunks(replay, device, n, full_sum) == chunk_count / n,
                          "each has a summed shard");
        require_condition(replay,
                          count_matching_chunks(replay, device, 0, 0) == chunk_count - chunk_count / n,
                          "it has nothing else");
    } else {
        for (int number = 1; number <= n; number++)
            require_condition(replay, count_matching_chunks(replay, device, 1, number) == chunk_count / n,
                              "each has all shards");
    }
}

static void check_last_frame(const Replay *replay) {
    for (int device = 0; device < replay->device_count; device++)
        check_buffer(replay, device);
    // A reduce-scatter leaves one replica of each chunk per group; the other kinds leave one per member.
    int replica_count = replay->device_count / (is_kind(replay, "reduce-scatter") ? replay->member_count : 1);
    for (int chunk = 0; chunk < replay->chunk_count; chunk++)
        require_condition(replay, count_replicas(replay, chunk) == replica_count,
                          "no chunk is lost or doubled");
}

static void check_duration(const Replay *replay) {
    const json_t *step;
    size_t i;
    double now_s = 0;
    json_array_foreach(get_json(replay->trace, "steps"), i, step) {
        require_condition(replay, get_number(step, "start_s") == now_s, "a step starts as the last ends");
        require_condition(replay, get_number(step, "end_s") >= now_s, "time runs forward");
        now_s = get_number(step, "end_s");
    }
    double time_s = get_number(replay->report, "step_time_s");
    require_condition(replay, fabs(now_s - time_s) < 1e-9 * time_s, "the trace takes the reported time");
}

// By link id.
static double *sum_traced_loads(Context *ctx, const Replay *replay) {
    constexpr int MAX_LINK_IDS = 4096;
    double *bytes = NEW_ARRAY(ctx, double, MAX_LINK_IDS);
    const json_t *step, *transfer, *hop, *routes = get_json(replay->trace, "routes");
    size_t i, j, k;
    json_array_foreach(get_json(replay->trace, "steps"), i, step) {
        json_array_foreach(get_json(step, "moves"), j, transfer) {
            json_array_foreach(get_json(get_item(routes, get_integer(transfer, 0)), "legs"), k, hop) {
                assert_in_range(get_integer(hop, 0), 0, MAX_LINK_IDS - 1);
                bytes[get_integer(hop, 0)] +=
                    json_number_value(get_item(transfer, 4)) * json_number_value(get_item(hop, 2));
            }
        }
    }
    return bytes;
}

// The report lists the links of one slice in the order that the trace does.
static void check_loads(Context *ctx, const Replay *replay) {
    const json_t *links = get_json(replay->network, "links"), *reported = get_json(replay->report, "cables");
    reported = reported ? reported : get_json(replay->report, "links");
    const double *bytes = sum_traced_loads(ctx, replay);
    assert_int_equal(json_array_size(links), json_array_size(reported));
    for (int i = 0; i < (int)json_array_size(links); i++) {
        double traced = bytes[(int)get_number(get_item(links, i), "id")];
        double expected = get_number(get_item(reported, i), "bytes");
        if (fabs(traced - expected) > 2e-3 * expected)
            fail_test("%s: link %d carries %g bytes in the trace, and %g in the report", replay->command, i,
                      traced, expected);
        if (!strcmp(get_string(get_item(links, i), "state"), "dead"))
            require_condition(replay, traced == 0, "a dead link carries nothing");
    }
}

static Replay verify_trace(Context *ctx, const char *arguments) {
    Replay replay = replay_trace(ctx, arguments);
    check_last_frame(&replay);
    check_duration(&replay);
    if (get_number(replay.report, "slice.slices") == 1)
        check_loads(ctx, &replay);
    return replay;
}

#define ANY_OF(state, list) (list)[draw_random_integer(state, 0, COUNT_OF(list) - 1)]

TEST(random_traces_match_expected_sums_and_reported_time_and_loads) {
    static const struct {
        const char *slice, *dead_link;
    } machines[] = {
        {"v5e:4x4", "1,1:x"},
        {"v6e:3x5", "0,1:y"},
        {"v6e:2x16", "0,15:y"},
        {"v6e:4x4 --mesh 4,4 --axes 0", "2,1:y"},
        {"v2:2x4", "0,1:x"},
        {"v4:2x2x4", "0,0,1:z"},
        {"v5p:4x4x4", "3,1,1:x"},
        {"v5p:4x4x4 --mesh 4,16 --axes 1", "0,0,0:y"},
        {"tpu7x:2x2x2", "0,0,0:z"},
        {"v5e:2x4 --slices 3", "0,1:x"},
        {"v5p:ring:5", "4:0"},
        {"v5p:torus:3x4", "0:1"},
        {"v5p:dragonfly:4x3", "0:1"},
        {"v5p:full:6", "2:4"},
        {"v6e:4x4 --jitter 20%", "0,0:x"},
        {"v6e:2x4 --slow-link 0,2:x=3", "0,0:x"},
    };
    static const char *const kinds[] = {"all-reduce", "reduce-scatter", "all-gather", "broadcast",
                                        "all-to-all"};
    static const char *const algorithms[] = {"xla",    "multi-color", "halving-doubling",
                                             "direct", "ring",        "two-way-ring"};
    constexpr int ALL_TO_ALL_ALGORITHM_COUNT = 4;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t state = seed;
        int machine = (int)draw_random_integer(&state, 0, COUNT_OF(machines) - 1);
        const char *kind = ANY_OF(&state, kinds), *fault = "";
        int choice_count = strcmp(kind, "all-to-all") ? COUNT_OF(algorithms) : ALL_TO_ALL_ALGORITHM_COUNT;
        const char *algorithm = algorithms[draw_random_integer(&state, 0, choice_count - 1)];
        if (draw_random_integer(&state, 0, 1))
            fault = format_string(ctx, " --dead-link %s", machines[machine].dead_link);
        verify_trace(ctx, format_string(ctx, "%s --bytes %dMiB --on %s --algorithm %s%s", kind,
                                        (int)draw_random_integer(&state, 1, 500), machines[machine].slice,
                                        algorithm, fault));
    }
}

TEST(permute_shifts_each_buffer_by_the_given_ranks) {
    Replay replay = replay_trace(ctx, "permute --bytes 1MiB --on v5p:ring:6 --shift 2");
    for (int device = 0; device < 6; device++)
        assert_int_equal(replay.slots[(device + 2) % 6].sum, device + 1);
    check_duration(&replay);
    check_loads(ctx, &replay);
}

// A ring all-reduce has 2(n - 1) steps, in each of which every device sends 1/n of the buffer.
TEST(a_ring_takes_the_steps_of_the_textbook) {
    Replay replay = verify_trace(ctx, "all-reduce --bytes 5MiB --on v5p:ring:5 --algorithm ring");
    const json_t *steps = get_json(replay.trace, "steps");
    assert_int_equal(json_array_size(steps), 1 + 8); // the launch is first
    for (int step = 1; step <= 8; step++) {
        const json_t *transfers = get_json(get_item(steps, step), "moves");
        assert_int_equal(json_array_size(transfers), 5);
        assert_int_equal(get_integer(get_item(transfers, 0), 2), min_int(step, 5)); // terms in the sum
        assert_int_equal(get_integer(get_item(transfers, 0), 4), 1 << 20);
    }
    double scatter_s = get_number(steps, "4.end_s") - get_number(steps, "1.start_s");
    assert_near(scatter_s,
                get_number(replay.row, "phases.0.latency_s") + get_number(replay.row, "phases.0.transfer_s"),
                1e-6);
}

TEST(packet_model_and_switches_can_be_traced) {
    verify_trace(ctx, "all-reduce --bytes 1MiB --on v6e-8 --network packet");
    verify_trace(ctx, "all-to-all --bytes 1MiB --on v5p:switch:6");
    verify_trace(ctx, "all-reduce --bytes 1MiB --on v6e-16 --dead-chip 1,1 --devices 0-14");
}

TEST(custom_algorithm_can_be_traced) {
    static const char *const cases[][2] = {
        {"all-reduce", "ring"},         {"all-reduce", "multi-color"}, {"all-reduce", "halving-doubling"},
        {"all-gather", "two-way-ring"}, {"reduce-scatter", "direct"},  {"all-to-all", "direct"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *work = format_string(ctx, "%s --bytes 8MiB --on v6e:2x4", cases[i][0]);
        const char *path = get_scratch_path(ctx, format_string(ctx, "%d.xml", i));
        run_command_json(
            ctx,
            format_string(ctx, "collective %s --algorithm %s --export-schedule %s", work, cases[i][1], path),
            nullptr);
        verify_trace(ctx, format_string(ctx, "%s --schedule %s --dead-link 0,1:x", work, path));
    }
}

TEST(only_the_largest_size_is_traced_and_only_on_request) {
    const char *command = "collective all-reduce --bytes 1KiB..2KiB --on v6e-4 --algorithm ring,direct";
    json_t *plain = run_command_json(ctx, command, nullptr);
    json_t *traced = run_command_json(ctx, format_string(ctx, "%s --timeline", command), nullptr);
    for (int i = 0; i < 4; i++) {
        const char *path = format_string(ctx, "collective.rows.%d.film", i);
        assert_null(get_json(plain, path));
        assert_int_equal(get_json(traced, path) != nullptr, i >= 2);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_traces_match_expected_sums_and_reported_time_and_loads),
        cmocka_unit_test(permute_shifts_each_buffer_by_the_given_ranks),
        cmocka_unit_test(a_ring_takes_the_steps_of_the_textbook),
        cmocka_unit_test(packet_model_and_switches_can_be_traced),
        cmocka_unit_test(custom_algorithm_can_be_traced),
        cmocka_unit_test(only_the_largest_size_is_traced_and_only_on_request),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
