// Folds the devices into equivalence classes, creates one core per class, and runs the event queue until it
// is empty.
#include "engine/engine.h"

#include <string.h>

#include "engine/run/state.h"

constexpr double MAX_EXACT_TASK_COUNT = 2e9;

static Engine *create_engine(Context *ctx, const Executable *executable, EngineOptions options,
                             Folding folding) {
    Engine *engine = NEW(ctx, Engine);
    *engine = (Engine){
        .ctx = ctx,
        .executable = executable,
        .options = options,
        .folding = folding,
        .queue = {.ctx = ctx},
        .cores = NEW_ARRAY(ctx, Core, folding.class_count),
        .rendezvous_queues = NEW_ARRAY(ctx, RendezvousQueue *, executable->rendezvous_keys.count),
        .loops = NEW_ARRAY(ctx, LoopInfo *, executable->tasks.count),
        .control_flow = NEW_ARRAY(ctx, ControlFlowRecord, executable->tasks.count),
        .active_flow_counts = NEW_ARRAY(ctx, int, executable->communicators.count),
        .observed_link_contention = copy_array(ctx, folding.has_link_contention,
                                               (size_t)executable->communicators.count, sizeof(bool)),
    };
    engine->solver = create_max_min_solver(&engine->queue, folding.resource_count);
    if (uses_packet_model(executable->network))
        engine->packets =
            create_packet_network(&engine->queue, get_network_fabric(executable->network), nullptr);
    for (int class = 0; class < folding.class_count; ++class) {
        bool is_straggler =
            executable->is_straggler && executable->is_straggler[folding.representative[class]];
        double slowdown = folding.slowdown[class];
        engine->cores[class] =
            (Core){engine, class, slowdown,
                   .slowdown_factor = slowdown * (is_straggler ? executable->straggler_factor : 1)};
    }
    return engine;
}

// Transfers may remain in flight: a send with no matching recv and no send-done never completes.
static void assert_run_completed(const Engine *engine) {
    ASSERT(engine->ctx, get_active_flow_count(engine->solver) == 0);
    for (const Core *core = engine->cores; core < engine->cores + engine->folding.class_count; core++) {
        ASSERT(engine->ctx, core->frames.count == 0 && core->loop_depth == 0);
        ASSERT(engine->ctx, !core->awaited_transfer && !core->is_stalled && !core->serial_queue);
    }
}

static Timing run_engine(Engine *engine) {
    Timing timing = {.device_class_count = engine->folding.class_count};
    assign_records(engine, &timing);
    for (int class = 0; class < engine->folding.class_count; ++class)
        start_core(&engine->cores[class]);
    run_events(&engine->queue);
    if (engine->queue.now == MAX_TIME)
        fail(engine->ctx,
             "the program would run for more than the limit of 106 days; check its loops' trip counts");
    fail_if_deadlocked(engine);
    assert_run_completed(engine);
    timing.step_time_s = to_seconds(engine->queue.now);
    return timing;
}

// Link contention between communicators is observed only during a run, so the run repeats until it finds no
// new contention.
Timing run_executable(Context *ctx, const Executable *executable, EngineOptions options) {
    double task_count = executable->device_count * executable->entry->executed_task_count;
    if (options.is_exact && task_count > MAX_EXACT_TASK_COUNT)
        fail(ctx, "this would simulate %.3g ops on %d devices, over the limit of %.0g; leave out --exact",
             task_count, executable->device_count, MAX_EXACT_TASK_COUNT);
    bool disable_folding = options.is_exact || uses_packet_model(executable->network);
    bool *has_link_contention = NEW_ARRAY(ctx, bool, executable->communicators.count);
    for (;;) {
        Engine *engine = create_engine(
            ctx, executable, options, fold_executable(ctx, executable, has_link_contention, disable_folding));
        Timing timing = run_engine(engine);
        size_t size = (size_t)executable->communicators.count * sizeof *has_link_contention;
        if (memcmp(has_link_contention, engine->observed_link_contention, size) != 0) {
            has_link_contention = engine->observed_link_contention;
            continue;
        }
        if (engine->folding.overestimates_jitter)
            add_warning(ctx, "devices that differ only by --jitter are timed as the slowest of them, which "
                             "can be too long; --exact keeps them apart");
        compute_totals(ctx, &timing, executable);
        return timing;
    }
}
