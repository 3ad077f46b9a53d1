// Detects communicators that were folded with private links, but use one link at the same time.
#include "engine/run/state.h"

typedef struct {
    int32_t pair[2];
    bool has_conflict;
} LinkConflict;

static bool has_link_conflict(Engine *engine, int a, int b) {
    const Executable *executable = engine->executable;
    LinkConflict key = {.pair = {a < b ? a : b, a < b ? b : a}};
    LinkConflict *cached = map_get(&engine->link_conflicts, key.pair, sizeof key.pair);
    if (!cached) {
        key.has_conflict = has_common_link(executable, executable->communicators.items[a],
                                           executable->communicators.items[b]);
        cached = copy_array(engine->ctx, &key, 1, sizeof key);
        map_put(engine->ctx, &engine->link_conflicts, cached->pair, sizeof cached->pair, cached);
    }
    return cached->has_conflict;
}

void on_flow_started(Engine *engine, const Communicator *communicator) {
    int current = communicator->index;
    if (engine->active_flow_counts[current]++)
        return;
    bool *has_link_contention = engine->observed_link_contention;
    for (int i = 0; i < engine->active_communicators.count; i++) {
        int other = (int)engine->active_communicators.items[i];
        if (!(has_link_contention[current] && has_link_contention[other]) &&
            has_link_conflict(engine, current, other))
            has_link_contention[current] = has_link_contention[other] = true;
    }
    PUSH(engine->ctx, &engine->active_communicators, current);
}

void on_flow_ended(Engine *engine, const Communicator *communicator) {
    if (--engine->active_flow_counts[communicator->index])
        return;
    int index = 0;
    while (engine->active_communicators.items[index] != communicator->index)
        index++;
    engine->active_communicators.items[index] =
        engine->active_communicators.items[--engine->active_communicators.count];
}
