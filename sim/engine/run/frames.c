// A core's call stack: follows its control flow trace through calls, loops and conditionals.
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "engine/run/state.h"
#include "hlo/control/trip_count.h"

constexpr double MAX_TASK_COUNT = 2e9;

static Frame *get_top_frame(const Core *core) {
    return &core->frames.items[core->frames.count - 1];
}

static void enter_sequence(Frame *frame, int sequence) {
    frame->sequence = sequence;
    frame->next = frame->caller->sequences[sequence]->first;
    frame->end = frame->caller->sequences[sequence]->end;
}

static Frame *push_frame(Core *core, Frame frame) {
    PUSH(core->engine->ctx, &core->frames, frame);
    return get_top_frame(core);
}

// Returns the next decision for `task` in the frame's trace, or nullptr if there is none.
static const ControlDecision *consume_decision(Frame *frame, const Task *task) {
    for (int i = frame->decision_index; frame->trace && i < frame->trace->count; i++)
        if (frame->trace->decisions[i]->op == task->instruction) {
            frame->decision_index = i + 1;
            return frame->trace->decisions[i];
        }
    return nullptr;
}

static ControlFlowRecord *get_record(const Core *core, const Task *task) {
    return &core->engine->control_flow[get_task_index(core->engine, task)];
}

static int find_fastest_branch(const Task *conditional) {
    int fastest = 0;
    for (int i = 1; i < conditional->sequence_count; i++)
        fastest =
            conditional->sequences[i]->serial_s < conditional->sequences[fastest]->serial_s ? i : fastest;
    return fastest;
}

static int choose_undecided_branch(Core *core, const Task *conditional) {
    if (conditional->has_user_branch)
        return conditional->user_branch;
    int branch = core->engine->options.takes_shortest_path ? find_fastest_branch(conditional)
                                                           : find_slowest_branch(conditional);
    ControlFlowRecord *record = get_record(core, conditional);
    if (conditional->sequence_count > 1 && !record->is_undecided) {
        add_warning(core->engine->ctx, "%s is timed as its slowest branch, %s",
                    conditional->instruction->name, conditional->sequences[branch]->computation->name);
        record->is_undecided = record->has_shorter_path = true;
    }
    return branch;
}

static void enter_conditional(Core *core, const Task *conditional) {
    const ControlDecision *decision = consume_decision(get_top_frame(core), conditional);
    bool is_decided = decision && decision->status == DECISION_KNOWN;
    int branch = is_decided ? (int)decision->ranges[0].branch : choose_undecided_branch(core, conditional);
    int range_index = is_decided ? 0 : branch; // an undecided conditional has one range per branch
    Frame *frame = push_frame(
        core, (Frame){conditional, .trace = decision ? decision->ranges[range_index].trace : nullptr});
    enter_sequence(frame, branch);
}

// For a loop whose trip count depends on data.
static void record_early_exit(Core *core, const Task *loop, const LoopState *state) {
    ControlFlowRecord *record = get_record(core, loop);
    const char *name = (loop->instruction->origin ? loop->instruction->origin : loop->instruction)->name;
    if (!state->is_unbounded && !record->has_shorter_path)
        add_warning(core->engine->ctx,
                    "%s may exit early, and is timed at its bound of %" PRId64
                    " iterations; state another count with --trip-count %s=N",
                    name, state->trip_count, name);
    record->has_shorter_path = true;
    record->is_undecided |= state->is_unbounded;
}

// Pushes a frame in the BETWEEN_ITERATIONS state.
static void enter_loop(Core *core, const Task *loop) {
    const Instruction *instruction = loop->instruction;
    const ControlDecision *decision = consume_decision(get_top_frame(core), loop);
    LoopState state = {decision, .range_index = -1,
                       .trip_count = decision ? 0 : get_timed_trips(instruction)};
    for (int i = 0; decision && i < decision->count; i++)
        state.trip_count += decision->ranges[i].repeat_count;
    state.is_unbounded =
        decision ? decision->status == DECISION_DATA_DEPENDENT || decision->status == DECISION_SYMBOLIC
                 : instruction->number < 0;
    if (state.is_unbounded ||
        (decision ? decision->status == DECISION_BOUNDED : has_early_exit(instruction))) {
        record_early_exit(core, loop, &state);
        if (core->engine->options.takes_shortest_path)
            state.trip_count =
                min_int(state.trip_count, decision ? decision->min_trips : get_min_trips(instruction));
    }
    core->loop_depth++;
    push_frame(core, (Frame){loop, .sequence = BETWEEN_ITERATIONS, .loop_state = state});
}

static void enter_next_range(LoopState *state) {
    state->range_index++;
    int64_t length =
        state->decision ? state->decision->ranges[state->range_index].repeat_count : state->trip_count;
    state->range_end = min_int(state->range_end + length, state->trip_count);
    state->simulated_count = state->unsteady_count = 0;
}

// Returns false if the core is fast-forwarding.
static bool advance_loop(Core *core, Frame *frame) {
    LoopState *state = &frame->loop_state;
    if (frame->sequence == 0) { // the condition
        enter_sequence(frame, 1);
        return true;
    }
    if (frame->sequence == 1) {
        frame->sequence = BETWEEN_ITERATIONS;
        on_iteration_end(core, state);
        if (try_fast_forward(core, frame))
            return false;
    }
    if (state->iteration == state->trip_count) {
        ControlFlowRecord *record = get_record(core, frame->caller);
        if (state->is_unbounded)
            record->iteration_time_s = fmax(record->iteration_time_s, to_seconds(state->last_duration));
        core->loop_depth--;
        core->frames.count--;
        return true;
    }
    while (state->iteration == state->range_end)
        enter_next_range(state);
    frame->trace = state->decision ? state->decision->ranges[state->range_index].trace : nullptr;
    frame->decision_index = 0;
    on_iteration_begin(core, state);
    enter_sequence(frame, 0);
    return true;
}

static void leave_frame(Core *core) {
    Frame popped = core->frames.items[--core->frames.count];
    if (popped.caller && popped.caller->kind == TASK_CALL) // a call shares its caller's trace
        get_top_frame(core)->decision_index = popped.decision_index;
}

static void finish_core(Core *core) {
    core->is_finished = true;
    if (core->record)
        core->record->end = core->engine->queue.now;
}

const Task *advance_to_next_task(Core *core) {
    Engine *engine = core->engine;
    while (core->frames.count) {
        if (++engine->executed_task_count > MAX_TASK_COUNT)
            fail(engine->ctx,
                 "the simulation exceeds the limit of %.0g ops, even with its loops fast-forwarded",
                 MAX_TASK_COUNT);
        Frame *frame = get_top_frame(core);
        if (frame->next == frame->end) {
            if (!frame->caller || frame->caller->kind != TASK_LOOP)
                leave_frame(core);
            else if (!advance_loop(core, frame))
                return nullptr;
            continue;
        }
        const Task *task = &engine->executable->tasks.items[frame->next];
        frame->next = task->next;
        if (!frame->caller)
            core->entry_instruction_index = task->instruction->index;
        if (task->kind == TASK_CALL)
            enter_sequence(push_frame(core, (Frame){task, .trace = frame->trace,
                                                    .decision_index = frame->decision_index}),
                           0);
        else if (task->kind == TASK_CONDITIONAL)
            enter_conditional(core, task);
        else if (task->kind == TASK_LOOP)
            enter_loop(core, task);
        else
            return task;
    }
    finish_core(core);
    return nullptr;
}

void enter_program(Core *core) {
    const Executable *executable = core->engine->executable;
    const ControlFlowTrace *trace = executable->traces[core->engine->folding.representative[core->class]];
    push_frame(core,
               (Frame){.next = executable->entry->first, .end = executable->entry->end, .trace = trace});
}
