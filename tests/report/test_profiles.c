// Renders the page, the Perfetto trace and the XProf profile from handwritten reports.
#include "support/testing.h"

#include <string.h>

#include "report/page/page.h"
#include "report/trace/events.h"
#include "report/trace/trace.h"

typedef void RenderFunction(Buffer *, const json_t *);

// One op, then a loop of ten 3 us iterations, nine of them fast-forwarded; two transfers overlap.
static const char LOOP_REPORT[] =
    "{\"name\":\"step\",\"step_time_s\":32e-6,\"ops\":[{\"name\":\"</script><!--\"},{\"name\":\"dot\"},"
    "{\"name\":\"send\"}],\"compiled_hlo\":\"HloModule step\","
    "\"timeline\":{\"hbm\":[[0,10],[1e-6,30]],\"spans\":["
    "{\"op\":0,\"lane\":\"core\",\"start_s\":0,\"duration_s\":2e-6},"
    "{\"op\":0,\"lane\":\"dma\",\"start_s\":1e-6,\"duration_s\":2e-6},"
    "{\"op\":2,\"lane\":\"core\",\"start_s\":2e-6,\"duration_s\":1e-6},"
    "{\"op\":2,\"lane\":\"ici\",\"start_s\":2e-6,\"duration_s\":2e-6},"
    "{\"op\":1,\"lane\":\"core\",\"start_s\":3e-6,\"duration_s\":2e-6},"
    "{\"loop\":\"while\",\"repeats\":9,\"lane\":\"core\",\"start_s\":5e-6,\"duration_s\":27e-6}]}}";

static json_t *parse_report(Context *ctx, const char *text) {
    return parse_json(ctx, (Source){"report", text, strlen(text)});
}

static const char *render_to_string(Context *ctx, RenderFunction *render, const json_t *report) {
    Buffer out = buffer_new(ctx);
    render(&out, report);
    return out.data;
}

static int count_occurrences(const char *text, const char *substring) {
    int count = 0;
    for (text = strstr(text, substring); text; text = strstr(text + 1, substring))
        count++;
    return count;
}

static ProfileEvents read_report_events(Context *ctx, const json_t *report) {
    return read_events(ctx, report, get_json(report, "timeline.spans"));
}

TEST(page_embeds_assets_and_data) {
    json_t *report = parse_report(ctx, LOOP_REPORT);
    const char *page = render_to_string(ctx, render_page, report);
    assert_int_equal(count_occurrences(page, "</script>"), 2);
    assert_int_equal(count_occurrences(page, "<!--"), 0);
    assert_int_equal(count_occurrences(page, "\nimport "), 0);
    assert_int_equal(count_occurrences(page, "function fillElement"), 1);
    assert_contains(page, "\\u003c/script>");
    assert_null(strstr(page, "HloModule step"));
    assert_string_equal(get_string(report, "compiled_hlo"), "HloModule step");
}

TEST(loop_unrolls_into_copies_of_last_iteration) {
    ProfileEvents events = read_report_events(ctx, parse_report(ctx, LOOP_REPORT));
    unroll_loop_events(ctx, &events, 100);
    assert_int_equal(events.core.count, 1 + 2 * 10);
    assert_int_equal(events.async.count, 1 + 10);
    for (int iteration = 0; iteration < 10; iteration++) {
        const ProfileEvent *dot = &events.core.items[2 + 2 * iteration];
        assert_string_equal(events.ops.items[dot->op_index].name, "dot");
        assert_int_equal(dot->start_ps, 3000000 * (iteration + 1));
        assert_int_equal(events.async.items[1 + iteration].start_ps, 2000000 + 3000000 * iteration);
    }
}

TEST(loop_over_event_limit_stays_one_event) {
    json_t *report = parse_report(ctx, LOOP_REPORT);
    put_count(ctx, get_json(report, "timeline.spans.5"), "repeats", 1e12);
    put_number(ctx, get_json(report, "timeline.spans.5"), "duration_s", 2e6);
    ProfileEvents events = read_report_events(ctx, report);
    unroll_loop_events(ctx, &events, 100);
    assert_int_equal(events.core.count, 4);
    assert_string_equal(events.ops.items[events.core.items[3].op_index].category, "while");
}

TEST(overlapping_transfers_use_separate_threads) {
    json_t *trace = parse_report(ctx, render_to_string(ctx, render_perfetto, parse_report(ctx, LOOP_REPORT)));
    double busy_us[8] = {0}, last_bytes = 0;
    const char *names[8] = {0};
    for (size_t i = 0; i < json_array_size(get_json(trace, "traceEvents")); i++) {
        const json_t *event = json_array_get(get_json(trace, "traceEvents"), i);
        int thread = (int)get_number(event, "tid");
        assert_in_range(thread, 0, 7);
        busy_us[thread] += get_number(event, "dur");
        if (strcmp(get_string(event, "name"), "thread_name") == 0)
            names[thread] = get_string(event, "args.name");
        if (strcmp(get_string(event, "ph"), "C") == 0)
            last_bytes = get_number(event, "args.bytes");
    }
    const char *expected_names[] = {"XLA Modules", "XLA Ops", "Async XLA Ops", "Async XLA Ops"};
    const double expected_us[] = {32, 32, 2, 2};
    for (int i = 0; i < COUNT_OF(expected_names); i++) {
        assert_string_equal(names[MODULES_LINE + i], expected_names[i]);
        assert_near(busy_us[MODULES_LINE + i], expected_us[i], 1e-12);
    }
    assert_near(last_bytes, 30, 0);
}

static void render_all(Context *ctx, void *report) {
    render_to_string(ctx, render_page, report);
    render_to_string(ctx, render_perfetto, report);
    render_to_string(ctx, render_xplane, report);
}

static const char *get_error_with_span_field(Context *ctx, const char *key, const char *value) {
    json_t *report = parse_report(ctx, LOOP_REPORT);
    json_t *list = parse_report(ctx, format_string(ctx, "[%s]", value));
    json_object_set(get_json(report, "timeline.spans.0"), key, json_array_get(list, 0));
    return expect_failure(ctx, render_all, report);
}

TEST(invalid_timeline_is_rejected) {
    assert_contains(expect_failure(ctx, render_all, parse_report(ctx, "{}")), "--timeline");
    assert_contains(get_error_with_span_field(ctx, "op", "3"), "one of the 3 ops");
    assert_contains(get_error_with_span_field(ctx, "op", "-1"), "one of the 3 ops");
    assert_contains(get_error_with_span_field(ctx, "start_s", "-1"), "start_s");
    assert_contains(get_error_with_span_field(ctx, "start_s", "\"0\""), "start_s");
    assert_contains(get_error_with_span_field(ctx, "duration_s", "1e300"), "duration_s");
}

// For any span values, core ops must not overlap and the event count must stay within the limit.
TEST(random_timelines_unroll_within_event_limit) {
    uint64_t seed = 7;
    for (int round = 0; round < 200; round++) {
        json_t *report = parse_report(ctx, LOOP_REPORT);
        for (int i = 0; i < 6; i++) {
            json_t *span = put_object(ctx, get_json(report, "timeline.spans"), nullptr);
            put_count(ctx, span, "op", (double)draw_random_integer(&seed, 0, 2));
            put_string(ctx, span, "lane", draw_random_integer(&seed, 0, 3) ? "core" : "ici");
            put_number(ctx, span, "start_s", 40e-6 * draw_random_fraction(&seed));
            put_number(ctx, span, "duration_s", 40e-6 * draw_random_fraction(&seed));
            put_count(ctx, span, "repeats", (double)max_int(0, draw_random_integer(&seed, -9, 9)));
        }
        ProfileEvents events = read_report_events(ctx, report);
        unroll_loop_events(ctx, &events, 50);
        assert_in_range(events.core.count + events.async.count, 6, 50);
        for (int i = 1; i < events.core.count; i++) {
            const ProfileEvent *previous = &events.core.items[i - 1];
            assert_true(previous->duration_ps >= 0);
            assert_true(previous->start_ps + previous->duration_ps <= events.core.items[i].start_ps);
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(page_embeds_assets_and_data),
        cmocka_unit_test(loop_unrolls_into_copies_of_last_iteration),
        cmocka_unit_test(loop_over_event_limit_stays_one_event),
        cmocka_unit_test(overlapping_transfers_use_separate_threads),
        cmocka_unit_test(invalid_timeline_is_rejected),
        cmocka_unit_test(random_timelines_unroll_within_event_limit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
