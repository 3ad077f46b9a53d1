// Fast-forwards the steady state of a loop.
//
// If all cores that a loop synchronizes had equal iteration times, the next iteration repeats the last with a
// time offset. The cores then choose an iteration that none has begun. On reaching it, each core sleeps for
// the duration of the remaining iterations and replays the statistics of its last iteration.
#include <math.h>

#include "base/arithmetic.h"
#include "engine/run/state.h"

constexpr int MAX_UNSTEADY_ITERATIONS = 512;
constexpr int MAX_UNROLLED_SPANS = 400; // a timeline shows every iteration of loops up to this size
constexpr int MAX_UNROLLED_SPANS_MULTI_TRACE = 20000; // the same, with several traces
constexpr double FORCED_FAST_FORWARD_TASK_COUNT = 2e8;
constexpr double STEADY_STATE_TOLERANCE = 1e-4;
constexpr double MAX_FAST_FORWARD_ERROR = 0.005; // fraction of the loop's time

// The cores that fast-forward together: one connected component, or all classes.
typedef struct {
    Engine *engine;
    const Task *loop;
    const LoopInfo *info;
    int first;
    bool includes_all_classes;
} FastForwardGroup;

static int get_next_member(const FastForwardGroup *group, int class) {
    return group->includes_all_classes ? (class + 1) % group->engine->folding.class_count
                                       : group->info->next_in_component[class];
}

// Returns nullptr if the core of `class` is not executing the loop.
static LoopState *find_loop_state(const FastForwardGroup *group, int class) {
    const Core *core = &group->engine->cores[class];
    for (int i = 0; i < core->frames.count; i++)
        if (core->frames.items[i].caller == group->loop)
            return &core->frames.items[i].loop_state;
    return nullptr;
}

static bool is_same_time(Time a, Time b) {
    return fabs((double)a - (double)b) <= STEADY_STATE_TOLERANCE * (double)a;
}

static bool can_fast_forward(const LoopState *state) {
    return state && state->simulated_count > 0 && !state->fast_forward.iteration_count;
}

static bool is_ready(const FastForwardGroup *group, int class, bool must_be_steady) {
    const Core *core = &group->engine->cores[class];
    const LoopState *state = find_loop_state(group, class);
    if (core->is_finished || !can_fast_forward(state))
        return core->is_finished;
    if (!must_be_steady) // early iterations may include a long wait, such as a pipeline bubble
        return state->simulated_count >= MAX_UNSTEADY_ITERATIONS / 2 ||
               group->engine->executed_task_count > FORCED_FAST_FORWARD_TASK_COUNT;
    if (get_next_member(group, class) == class && state->was_last_quiescent)
        return true;
    const LoopState *neighbor = find_loop_state(group, get_next_member(group, class));
    return state->simulated_count > 1 && is_same_time(state->last_duration, state->previous_duration) &&
           (!neighbor || is_same_time(state->last_duration, neighbor->last_duration));
}

static bool is_group_ready(const FastForwardGroup *group, bool must_be_steady) {
    int32_t *unready = &group->info->last_unready[group->info->component_of[group->first]];
    // Start at the class that failed the last check, which is the most likely to fail again.
    bool is_member = group->includes_all_classes ||
                     group->info->component_of[*unready] == group->info->component_of[group->first];
    int first = is_member ? *unready : group->first;
    int class = first;
    do {
        if (!is_ready(group, class, must_be_steady)) {
            *unready = class;
            return false;
        }
        class = get_next_member(group, class);
    } while (class != first);
    return true;
}

// Returns a bound, in ticks, on the error from ignoring contention between transfers of different iterations.
static double estimate_fast_forward_error(const FastForwardGroup *group) {
    double earliest = INFINITY, latest = -INFINITY, iteration_time = 0;
    int class = group->first;
    do {
        const LoopState *state = find_loop_state(group, class);
        if (state) {
            double origin =
                (double)state->start_time - (double)state->iteration * (double)state->last_duration;
            earliest = fmin(earliest, origin);
            latest = fmax(latest, origin);
            iteration_time = state->was_last_quiescent ? iteration_time
                                                       : fmax(iteration_time, (double)state->last_duration);
        }
        class = get_next_member(group, class);
    } while (class != group->first);
    if (!group->info->shares_links)
        return iteration_time;
    double skew = fmin(latest - earliest, (double)find_loop_state(group, class)->last_duration);
    return iteration_time + skew;
}

// Returns the number of iterations that `group` will skip.
static int64_t schedule_fast_forward(const FastForwardGroup *group) {
    int64_t first_iteration = 0, end = INT64_MAX;
    int class = group->first;
    do {
        const LoopState *state = find_loop_state(group, class);
        if (state) {
            bool has_begun_iteration = class != group->first;
            first_iteration = max_int(first_iteration, state->iteration + has_begun_iteration);
            end = min_int(end, state->range_end);
        }
        class = get_next_member(group, class);
    } while (class != group->first);
    if (end <= first_iteration)
        return 0;
    do {
        LoopState *state = find_loop_state(group, class);
        if (state) {
            state->fast_forward.first_iteration = first_iteration;
            state->fast_forward.iteration_count = end - first_iteration;
            state->fast_forward.end_time = saturating_add(
                state->start_time, saturating_multiply(end - state->iteration, state->last_duration));
        }
        class = get_next_member(group, class);
    } while (class != group->first);
    return end - first_iteration;
}

static bool should_unroll_in_timeline(const Core *core, const LoopState *state) {
    int64_t span_count = core->span_count - state->first_span;
    int64_t max_span_count =
        core->engine->has_multiple_traces ? MAX_UNROLLED_SPANS_MULTI_TRACE : MAX_UNROLLED_SPANS;
    return core->engine->options.records_timeline && span_count &&
           state->trip_count <= max_span_count / span_count;
}

// The remaining iterations repeat the last one, but could each differ from it as much as any so far.
static void record_extrapolation(Core *core, const Task *loop, const LoopState *state,
                                 int64_t iteration_count) {
    double error_s =
        (double)iteration_count * to_seconds(max_int(state->max_duration - state->last_duration,
                                                     state->last_duration - state->min_duration));
    for (const Frame *outer = core->frames.items; outer->caller != loop; outer++)
        error_s *= (double)max_int(outer->loop_state.trip_count, 1);
    ControlFlowRecord *record = &core->engine->control_flow[get_task_index(core->engine, loop)];
    record->extrapolation_error_s = fmax(record->extrapolation_error_s, error_s);
    add_warning(core->engine->ctx,
                "loop %s did not settle, so its last iterations repeat the one before; --exact runs them all",
                loop->instruction->name);
}

static void propose_fast_forward(Core *core, const Task *loop, LoopState *state) {
    Engine *engine = core->engine;
    bool is_forced = engine->executed_task_count > FORCED_FAST_FORWARD_TASK_COUNT;
    // A transfer issued before the loop slows only the iterations that it overlaps.
    if (!is_forced && (core->dma_queue_depth || should_unroll_in_timeline(core, state)))
        return;
    const LoopInfo *info = get_loop_info(engine, loop);
    // A send may match a recv of another iteration, which would then block until the sender's fast-forward
    // ends.
    bool may_be_offset = info->has_channel && info->next_in_component[core->class] != core->class;
    FastForwardGroup group = {engine, loop, info, core->class, .includes_all_classes = info->shares_links};
    if (!may_be_offset && is_group_ready(&group, true) &&
        estimate_fast_forward_error(&group) <=
            MAX_FAST_FORWARD_ERROR * (double)state->trip_count * (double)state->last_duration) {
        schedule_fast_forward(&group);
        return;
    }
    group.includes_all_classes = false;
    if ((++state->unsteady_count < MAX_UNSTEADY_ITERATIONS && !is_forced) || !is_group_ready(&group, false))
        return;
    bool is_steady =
        !may_be_offset && !info->shares_links && !core->dma_queue_depth && is_group_ready(&group, true);
    int64_t iteration_count = schedule_fast_forward(&group);
    if (iteration_count && !is_steady)
        record_extrapolation(core, loop, state, iteration_count);
}

bool try_fast_forward(Core *core, Frame *frame) {
    LoopState *state = &frame->loop_state;
    if (core->engine->options.is_exact || state->iteration == state->range_end)
        return false;
    if (!state->fast_forward.iteration_count)
        propose_fast_forward(core, frame->caller, state);
    if (!state->fast_forward.iteration_count || state->fast_forward.first_iteration != state->iteration)
        return false;
    Time now = core->engine->queue.now, skipped_time = max_int(state->fast_forward.end_time - now, 0);
    replay_log(core, state->first_entry, (double)state->fast_forward.iteration_count,
               state->last_duration ? (double)skipped_time / (double)state->last_duration : 0);
    record_span(core, frame->caller, STREAM_CORE, now, skipped_time, state->fast_forward.iteration_count);
    state->iteration += state->fast_forward.iteration_count;
    state->fast_forward.iteration_count = state->simulated_count = 0;
    schedule_wakeup(core, skipped_time, run_next_task);
    return true;
}

void on_iteration_end(Core *core, LoopState *state) {
    Time now = core->engine->queue.now;
    state->previous_duration = state->last_duration;
    state->last_duration = now - state->start_time;
    state->min_duration = state->simulated_count > 1 ? min_int(state->min_duration, state->last_duration)
                                                     : state->last_duration;
    state->max_duration = state->simulated_count > 1 ? max_int(state->max_duration, state->last_duration)
                                                     : state->last_duration;
    state->was_last_quiescent = state->began_quiescent && !core->in_flight_count;
    state->start_time = now;
    state->iteration++;
    state->simulated_count++;
}

void on_iteration_begin(Core *core, LoopState *state) {
    if (core->loop_depth == 1)
        core->log.count = 0;
    state->start_time = core->engine->queue.now;
    state->began_quiescent = !core->in_flight_count;
    state->first_entry = core->log.count;
    state->first_span = core->span_count;
}
