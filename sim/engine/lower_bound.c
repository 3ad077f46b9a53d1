// Visits the tasks that ran, and all branches of a conditional that depends on data: a branch without an
// estimate may be the slowest.
#include "engine/lower_bound.h"

#include "chip/layout.h"

static bool is_executed(const Timing *timing, int task_index) {
    for (int i = 0; i < timing->records.count; i++)
        if (timing->records.items[i]->tasks[task_index].count > 0)
            return true;
    return false;
}

static void mark_reachable(const Executable *executable, const Task *caller, bool *is_reachable) {
    for (int k = 0; k < caller->sequence_count; k++) {
        const TaskSequence *sequence = caller->sequences[k];
        for (int i = sequence->first; i < sequence->end && !is_reachable[i];
             i = executable->tasks.items[i].next) {
            is_reachable[i] = true;
            mark_reachable(executable, &executable->tasks.items[i], is_reachable);
        }
    }
}

// A call on only scalars and tokens, such as an assertion or a marker, takes negligible time.
static bool has_array_data(const Instruction *op) {
    bool has_array = find_largest_array(op->shape)->rank > 0;
    for (int i = 0; i < op->operands.count; i++)
        has_array |= find_largest_array(get_operand(op, i)->shape)->rank > 0;
    return has_array;
}

LowerBoundCauses find_lower_bound_causes(Context *ctx, const Executable *executable, const Timing *timing) {
    bool *is_reachable = NEW_ARRAY(ctx, bool, executable->tasks.count);
    for (int i = 0; i < executable->tasks.count; i++)
        if (timing->control_flow[i].is_undecided && executable->tasks.items[i].kind == TASK_CONDITIONAL)
            mark_reachable(executable, &executable->tasks.items[i], is_reachable);
    LowerBoundCauses causes = {};
    for (int i = 0; i < executable->tasks.count; i++) {
        const Task *task = &executable->tasks.items[i];
        const Instruction *unmodeled = task->kind == TASK_WAIT ? nullptr : task->cost.unmodeled_op;
        if (task->kind == TASK_LOOP && timing->control_flow[i].is_undecided)
            PUSH(ctx, &causes,
                 (LowerBoundCause){LOWER_BOUND_UNBOUNDED_LOOP, task->instruction,
                                   timing->control_flow[i].iteration_time_s});
        else if (task->kind == TASK_LOOP && is_reachable[i] &&
                 task->instruction->number == UNKNOWN_TRIP_COUNT)
            PUSH(ctx, &causes,
                 (LowerBoundCause){LOWER_BOUND_UNBOUNDED_LOOP, task->instruction,
                                   task->sequences[0]->serial_s + task->sequences[1]->serial_s});
        else if (task->cost.bounds.is_unbounded && (is_reachable[i] || is_executed(timing, i)))
            PUSH(ctx, &causes,
                 (LowerBoundCause){LOWER_BOUND_UNBOUNDED_KERNEL, .instruction = task->instruction});
        else if (unmodeled && has_array_data(unmodeled) && (is_reachable[i] || is_executed(timing, i)))
            PUSH(ctx, &causes,
                 (LowerBoundCause){unmodeled->opcode == OP_CUSTOM_CALL ? LOWER_BOUND_UNKNOWN_CUSTOM_CALL
                                                                       : LOWER_BOUND_UNMODELED_OP,
                                   .instruction = unmodeled});
    }
    return causes;
}
