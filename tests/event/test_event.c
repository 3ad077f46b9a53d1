// Event order, and the max-min solver against hand-computed cases and a reference implementation.
#include "support/testing.h"

#include <math.h>

#include "event/max_min_solver.h"

typedef struct {
    Event event;
    EventQueue *queue;
    Time due_time;
    int sequence_number; // of its last scheduling
    struct EventLog *event_log;
} TestEvent;

typedef struct EventLog {
    const TestEvent *last;
    int fired_count;
} EventLog;

static void check_event_order(void *user_data) {
    const TestEvent *test_event = user_data, *last = test_event->event_log->last;
    assert_int_equal(test_event->queue->now, test_event->due_time);
    assert_true(
        !last || last->due_time < test_event->due_time ||
        (last->due_time == test_event->due_time && last->sequence_number < test_event->sequence_number));
    test_event->event_log->last = test_event;
    test_event->event_log->fired_count++;
}

TEST(events_run_in_time_then_fifo_order) {
    constexpr int COUNT = 300;
    uint64_t seed = 1;
    EventQueue queue = {.ctx = ctx};
    EventLog event_log = {0};
    TestEvent *test_events = NEW_ARRAY(ctx, TestEvent, COUNT);
    for (int i = 0; i < 2 * COUNT; i++) {
        TestEvent *test_event = &test_events[i < COUNT ? i : draw_random_integer(&seed, 0, COUNT - 1)];
        if (i < COUNT)
            *test_event = (TestEvent){{check_event_order, test_event, 0}, &queue, .event_log = &event_log};
        Time delay = draw_random_integer(&seed, 0, 40);
        test_event->due_time = delay;
        test_event->sequence_number = i;
        schedule_event(&queue, &test_event->event, delay);
    }
    run_events(&queue);
    assert_int_equal(event_log.fired_count, COUNT);
}

constexpr int RESOURCE_COUNT = 4;

typedef struct {
    Time start, duration;
    float fractions[RESOURCE_COUNT];
    Time end;
    bool is_low_priority;
    ResourceUsage usages[RESOURCE_COUNT];
    Flow flow;
    Event begin;
    MaxMinSolver *solver;
    EventQueue *queue;
} TestFlow;

static void record_flow_end(void *user_data) {
    TestFlow *test_flow = user_data;
    test_flow->end = test_flow->queue->now;
}

static void start_test_flow(void *user_data) {
    TestFlow *test_flow = user_data;
    test_flow->flow = (Flow){test_flow->usages, .on_finished = record_flow_end, .user_data = test_flow,
                             .is_low_priority = test_flow->is_low_priority};
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        if (test_flow->fractions[resource] > 0)
            test_flow->usages[test_flow->flow.usage_count++] =
                (ResourceUsage){resource, test_flow->fractions[resource], 1};
    start_flow(test_flow->solver, &test_flow->flow, test_flow->duration);
}

static void run_flows(Context *ctx, TestFlow *flows, int count) {
    EventQueue queue = {.ctx = ctx};
    MaxMinSolver *solver = create_max_min_solver(&queue, RESOURCE_COUNT);
    for (TestFlow *test_flow = flows; test_flow < flows + count; test_flow++) {
        test_flow->begin = (Event){start_test_flow, test_flow, 0};
        test_flow->solver = solver;
        test_flow->queue = &queue;
        schedule_event(&queue, &test_flow->begin, test_flow->start);
    }
    run_events(&queue);
}

TEST(two_flows_split_a_resource_until_the_shorter_ends) {
    TestFlow flows[] = {{0, 1000, {1}, .end = 0}, {0, 3000, {1}, .end = 0}};
    run_flows(ctx, flows, 2);
    assert_int_equal(flows[0].end, 2000);
    assert_int_equal(flows[1].end, 4000);
}

TEST(flow_below_fair_share_keeps_full_rate) {
    TestFlow flows[] = {{0, 4000, {0.25F}, .end = 0}, {0, 1500, {1}, .end = 0}};
    run_flows(ctx, flows, 2);
    assert_int_equal(flows[0].end, 4000);
    assert_int_equal(flows[1].end, 2000);
}

// An even split would delay the first flow to 1,150,000.
TEST(a_low_priority_flow_takes_only_the_unused_capacity) {
    TestFlow flows[] = {{0, 1000000, {0.8F}, .end = 0}, {0, 300000, {1}, .is_low_priority = true}};
    run_flows(ctx, flows, 2);
    assert_int_equal(flows[0].end, 1000000);
    assert_near((double)flows[1].end, 1100000, 1e-5);
}

// Three flows limit the first to rate 1/4, which leaves 3/4 of its second resource.
TEST(bottlenecked_flow_frees_its_other_resources) {
    TestFlow flows[] = {{0, 9000, {1, 1}, .end = 0},
                        {0, 9000, {1}, .end = 0},
                        {0, 9000, {1}, .end = 0},
                        {0, 9000, {1}, .end = 0},
                        {0, 3000, {0, 1}, .end = 0}};
    run_flows(ctx, flows, 5);
    assert_int_equal(flows[0].end, 36000);
    assert_int_equal(flows[4].end, 4000);
}

// Reference implementation: progressive filling in small increments, for flows whose fractions are 0 or 1.
static void compute_reference_rates(const TestFlow *flows, const double *remaining, int count, double now,
                                    double *rates) {
    constexpr int LEVEL_COUNT = 2520; // divisible by 1 to 10, so that most rates are exact
    int load[RESOURCE_COUNT] = {0}, level[16] = {0};
    for (bool has_progress = true; has_progress;) {
        has_progress = false;
        for (int i = 0; i < count; i++) {
            bool can_increase = remaining[i] > 0 && (double)flows[i].start <= now;
            for (int resource = 0; resource < RESOURCE_COUNT; resource++)
                can_increase &= flows[i].fractions[resource] == 0 || load[resource] < LEVEL_COUNT;
            for (int resource = 0; resource < RESOURCE_COUNT && can_increase; resource++)
                load[resource] += flows[i].fractions[resource] > 0;
            level[i] += can_increase;
            has_progress |= can_increase;
        }
    }
    for (int i = 0; i < count; i++)
        rates[i] = (double)level[i] / LEVEL_COUNT;
}

TEST(flow_end_times_match_progressive_filling) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t state = seed;
        int count = (int)draw_random_integer(&state, 2, 10);
        TestFlow *flows = NEW_ARRAY(ctx, TestFlow, count);
        double remaining[16], rates[16];
        for (int i = 0; i < count; i++) {
            flows[i].start = draw_random_integer(&state, 0, 2000000);
            remaining[i] = (double)(flows[i].duration = draw_random_integer(&state, 1000000, 3000000));
            for (int usage_index = 0; usage_index < 2; usage_index++)
                flows[i].fractions[draw_random_integer(&state, 0, RESOURCE_COUNT - 1)] = 1;
        }
        run_flows(ctx, flows, count);
        double now = 0;
        for (int ended_count = 0; ended_count < count;) {
            compute_reference_rates(flows, remaining, count, now, rates);
            double step = INFINITY;
            for (int i = 0; i < count; i++)
                if (remaining[i] > 0)
                    step = fmin(step, rates[i] > 0 ? remaining[i] / rates[i] : (double)flows[i].start - now);
            now += step;
            for (int i = 0; i < count; i++) {
                if (remaining[i] <= 0)
                    continue;
                remaining[i] -= rates[i] * step;
                if (remaining[i] > 0.01)
                    continue;
                assert_near((double)flows[i].end, now, 0.005);
                remaining[i] = 0;
                ended_count++;
            }
        }
    }
}

TEST(saturated_resource_conserves_work) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t state = seed;
        int count = (int)draw_random_integer(&state, 1, 100);
        TestFlow *flows = NEW_ARRAY(ctx, TestFlow, count);
        Time total = 0, last = 0;
        for (int i = 0; i < count; i++) {
            flows[i] = (TestFlow){0, draw_random_integer(&state, 1000000, 9000000), {1}, .end = 0};
            total += flows[i].duration;
        }
        run_flows(ctx, flows, count);
        for (int i = 0; i < count; i++)
            last = max_int(last, flows[i].end);
        assert_near((double)last, (double)total, 1e-5);
    }
}

static void schedule_in_past(Context *ctx, void *) {
    EventQueue queue = {.ctx = ctx, .now = 10};
    schedule_event(&queue, &(Event){}, -1);
}

TEST(violated_invariant_fails_with_condition_and_source_line) {
    Context *child = create_child_context(ctx);
    assert_false(context_try(child, schedule_in_past, nullptr));
    assert_int_equal(get_context_failure(child), FAILURE_INTERNAL);
    assert_contains(get_context_error(child), "internal error: sim/event/queue.c:");
    assert_contains(get_context_error(child), "assertion 'delay >= 0' failed");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_run_in_time_then_fifo_order),
        cmocka_unit_test(a_low_priority_flow_takes_only_the_unused_capacity),
        cmocka_unit_test(two_flows_split_a_resource_until_the_shorter_ends),
        cmocka_unit_test(violated_invariant_fails_with_condition_and_source_line),
        cmocka_unit_test(flow_below_fair_share_keeps_full_rate),
        cmocka_unit_test(bottlenecked_flow_frees_its_other_resources),
        cmocka_unit_test(flow_end_times_match_progressive_filling),
        cmocka_unit_test(saturated_resource_conserves_work),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
