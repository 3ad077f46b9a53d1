// Topological sort (Kahn's algorithm). A step that it never reaches is on a cycle or depends on one.
#include "base/arithmetic.h"
#include "base/text.h"
#include "network/step_graph/steps.h"

SuccessorIndex build_successor_index(Context *ctx, const StepGraph *graph) {
    int count = graph->steps.count;
    const GraphStep *steps = graph->steps.items;
    SuccessorIndex index = {.starts = NEW_ARRAY(ctx, int32_t, count + 1),
                            .predecessor_counts = NEW_ARRAY(ctx, uint8_t, count)};
    for (int step = 0; step < count; step++)
        for (int i = 0; i < PREDECESSOR_COUNT; i++)
            if (steps[step].predecessors[i] != NO_STEP) {
                index.starts[steps[step].predecessors[i]]++;
                index.predecessor_counts[step]++;
            }
    for (int step = 0; step < count; step++) // each is now the end of its list, and counts down to the start
        index.starts[step + 1] += index.starts[step];
    index.successors = NEW_ARRAY(ctx, int32_t, index.starts[count]);
    for (int step = 0; step < count; step++)
        for (int i = 0; i < PREDECESSOR_COUNT; i++)
            if (steps[step].predecessors[i] != NO_STEP)
                index.successors[--index.starts[steps[step].predecessors[i]]] = step;
    return index;
}

// Every blocked step has a blocked predecessor.
static int find_blocked_predecessor(const StepGraph *graph, const uint8_t *pending_counts, int step) {
    const int32_t *predecessors = graph->steps.items[step].predecessors;
    for (int i = 0; i < PREDECESSOR_SENDER; i++)
        if (predecessors[i] != NO_STEP && pending_counts[predecessors[i]])
            return predecessors[i];
    return predecessors[PREDECESSOR_SENDER];
}

// Following blocked predecessors as many times as there are steps ends on a cycle.
[[noreturn]] static void fail_deadlock(Context *ctx, const StepGraph *graph, const uint8_t *pending_counts) {
    constexpr int MAX_LISTED_STEPS = 4;
    int first = 0;
    while (!pending_counts[first])
        first++;
    for (int i = 0; i < graph->steps.count; i++)
        first = find_blocked_predecessor(graph, pending_counts, first);
    StringList cycle = {};
    int step = first;
    do {
        PUSH(ctx, &cycle, describe_step(ctx, graph, step));
        step = find_blocked_predecessor(graph, pending_counts, step);
    } while (step != first && cycle.count < MAX_LISTED_STEPS);
    fail(ctx, "%s: deadlock: %s, which waits %sfor the first of these",
         graph->file ? graph->file : graph->name, join_strings(ctx, cycle, " waits for "),
         step == first ? "" : "in the end ");
}

const int32_t *sort_steps(Context *ctx, const StepGraph *graph, bool is_reversed) {
    SuccessorIndex index = build_successor_index(ctx, graph);
    uint8_t *pending_counts = index.predecessor_counts;
    int32_t *order = NEW_ARRAY(ctx, int32_t, graph->steps.count);
    int32_t *ready = NEW_ARRAY(ctx, int32_t, graph->steps.count);
    int sorted_count = 0, ready_count = 0;
    for (int phase = 0; phase < graph->phase_ends.count; phase++) {
        int first = sorted_count, end = (int)graph->phase_ends.items[phase];
        for (int i = 0; i < end - first; i++) {
            int step = is_reversed ? first + i : end - 1 - i;
            if (!pending_counts[step])
                ready[ready_count++] = step;
        }
        while (ready_count) {
            int step = ready[--ready_count];
            order[sorted_count++] = step;
            for (int i = index.starts[step]; i < index.starts[step + 1]; i++)
                if (--pending_counts[index.successors[i]] == 0)
                    ready[ready_count++] = index.successors[i];
        }
        if (sorted_count < end)
            fail_deadlock(ctx, graph, pending_counts);
    }
    return order;
}

const int32_t *compute_step_depths(Context *ctx, const StepGraph *graph, const int32_t *order) {
    int32_t *depths = NEW_ARRAY(ctx, int32_t, graph->steps.count);
    for (const int32_t *step = order; step < order + graph->steps.count; step++)
        for (int i = 0; i < PREDECESSOR_COUNT; i++) {
            int predecessor = graph->steps.items[*step].predecessors[i];
            if (predecessor != NO_STEP)
                depths[*step] = (int)max_int(depths[*step], depths[predecessor] + (i == PREDECESSOR_SENDER));
        }
    return depths;
}
