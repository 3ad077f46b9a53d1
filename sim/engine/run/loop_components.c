// Finds the connected components of device classes that a loop's collectives synchronize, by union-find.
#include "engine/run/state.h"

#include "base/arithmetic.h"

static int find_component(int32_t *parent, int class) {
    while (parent[class] != class) {
        parent[class] = parent[parent[class]]; // path halving
        class = parent[class];
    }
    return class;
}

static void merge_components(LoopInfo *info, int a, int b) {
    a = find_component(info->component_of, a);
    b = find_component(info->component_of, b);
    if (a == b)
        return;
    info->component_of[max_int(a, b)] = (int32_t)min_int(a, b);
    int32_t a_successor = info->next_in_component[a];
    info->next_in_component[a] = info->next_in_component[b];
    info->next_in_component[b] = a_successor;
}

static void visit_communication_op(const Engine *engine, const Task *task, LoopInfo *info, Map *visited) {
    const Communicator *const *communicator = &task->communication->communicator;
    info->has_channel |= is_on_channel(task);
    if (map_get(visited, communicator, sizeof *communicator))
        return;
    map_put(engine->ctx, visited, communicator, sizeof *communicator, *communicator);
    info->shares_links |= engine->folding.has_link_contention[(*communicator)->index];
    const FoldedCommunicator *folded = &engine->folding.communicators[(*communicator)->index];
    for (const GroupClass *group_class = folded->group_classes;
         group_class < folded->group_classes + folded->group_class_count; group_class++)
        for (int participant = 1; participant < group_class->participants.count; participant++)
            merge_components(info, group_class->participants.items[0].class,
                             group_class->participants.items[participant].class);
}

// `visited` holds the sequences and communicators already processed.
static void visit_sequences(const Engine *engine, const Task *caller, LoopInfo *info, Map *visited) {
    const Task *tasks = engine->executable->tasks.items;
    for (const TaskSequence **sequence = caller->sequences;
         sequence < caller->sequences + caller->sequence_count; sequence++) {
        if (map_get(visited, sequence, sizeof *sequence))
            continue;
        map_put(engine->ctx, visited, sequence, sizeof *sequence, *sequence);
        for (int index = (*sequence)->first; index < (*sequence)->end; index = tasks[index].next) {
            if (tasks[index].communication)
                visit_communication_op(engine, &tasks[index], info, visited);
            if (tasks[index].sequences)
                visit_sequences(engine, &tasks[index], info, visited);
        }
    }
}

const LoopInfo *get_loop_info(Engine *engine, const Task *loop) {
    LoopInfo **cached = &engine->loops[get_task_index(engine, loop)];
    if (*cached)
        return *cached;
    int count = engine->folding.class_count;
    LoopInfo *info = *cached = NEW(engine->ctx, LoopInfo);
    info->component_of = NEW_ARRAY(engine->ctx, int32_t, count);
    info->next_in_component = NEW_ARRAY(engine->ctx, int32_t, count);
    info->last_unready = NEW_ARRAY(engine->ctx, int32_t, count);
    for (int class = 0; class < count; ++class)
        info->component_of[class] = info->next_in_component[class] = info->last_unready[class] = class;
    if (count > 1)
        visit_sequences(engine, loop, info, &(Map){0});
    for (int class = 0; class < count; ++class)
        info->component_of[class] = find_component(info->component_of, class);
    return info;
}
