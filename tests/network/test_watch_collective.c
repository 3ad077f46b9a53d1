// The frames of `collective --watch`.
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "support/testing.h"

static json_t *run_watch(Context *ctx, const char *arguments) {
    return run_command_json(
        ctx, format_string(ctx, "collective all-reduce --bytes 4MiB --watch %s", arguments), nullptr);
}

static const char *get_last_frame(Context *ctx, const json_t *report) {
    StringList frames = get_strings(ctx, report, "screens");
    return frames.items[frames.count - 1];
}

static int count_occurrences(const char *text, const char *substring) {
    int count = 0;
    for (text = strstr(text, substring); text; text = strstr(text + strlen(substring), substring))
        count++;
    return count;
}

TEST(a_ring_passes_partial_sums_until_all_have_the_total) {
    json_t *report = run_watch(ctx, "--on v5p:ring:4 --algorithm ring");
    StringList frames = get_strings(ctx, report, "screens");
    assert_int_equal(frames.count, 1 + 6 + 1); // the launch, the steps and the end
    assert_contains(frames.items[1], "\n3      4  4  4  4  [4] -> 0\n");
    assert_contains(frames.items[2], "[5] -> 1\n"); // 4 + 1
    assert_contains(frames.items[3], "[7] -> 2\n"); // 4 + 1 + 2
    assert_contains(frames.items[4], "round 4 of 6: all-gather");
    assert_int_equal(count_occurrences(frames.items[7], "10 10 10 10\n"), 4);
    const char *time = format_seconds(ctx, get_number(report, "step_time_s"));
    assert_contains(frames.items[7], format_string(ctx, "at %s of %s\n", time, time));
}

TEST(two_algorithms_share_one_time_axis) {
    json_t *report = run_watch(ctx, "--on v5p:ring:4 --algorithm ring,two-way-ring");
    StringList frames = get_strings(ctx, report, "screens");
    const char *penultimate_frame = frames.items[frames.count - 2];
    const char *line = strstr(penultimate_frame, "done after 6 rounds");
    assert_non_null(line);
    assert_contains(copy_string(ctx, line, strcspn(line, "\n")), "round 6 of 6");
    assert_int_equal(count_occurrences(get_last_frame(ctx, report), "done after 6 rounds"), 2);
}

TEST(dead_link_is_marked_and_its_detour_listed) {
    json_t *report = run_watch(ctx, "--on v6e:2x4 --algorithm ring --dead-link 0,0:x");
    const char *frame = get_string(report, "screens.1");
    assert_contains(frame, "o X o");
    assert_contains(frame, "[2] -> (1,1) -> (0,1) -> (0,0)\n");
}

TEST(frames_have_equal_height_and_end_with_complete_buffers) {
    static const char *const machines[] = {"v4:2x2x2", "v5p:4x4x4", "v6e-16", "tpu7x:2x2x1 --slices 2",
                                           "v5p:switch:12"};
    for (int i = 0; i < COUNT_OF(machines); i++) {
        json_t *report =
            run_watch(ctx, format_string(ctx, "--on %s --algorithm ring,multi-color", machines[i]));
        StringList frames = get_strings(ctx, report, "screens");
        for (int k = 0; k < frames.count; k++)
            assert_int_equal(count_occurrences(frames.items[k], "\n"),
                             count_occurrences(frames.items[0], "\n"));
        const char *rows = strstr(get_last_frame(ctx, report), "sends [sum]");
        assert_contains(rows, "########");
        assert_null(strchr(rows, '+'));
    }
}

TEST(oversized_slice_is_rejected) {
    assert_contains(
        run_command_error(ctx, "collective all-reduce --bytes 1MiB --on v6e-256 --watch", nullptr),
        "has 256 devices, and at most 64 can be drawn");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_passes_partial_sums_until_all_have_the_total),
        cmocka_unit_test(two_algorithms_share_one_time_axis),
        cmocka_unit_test(dead_link_is_marked_and_its_detour_listed),
        cmocka_unit_test(frames_have_equal_height_and_end_with_complete_buffers),
        cmocka_unit_test(oversized_slice_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
