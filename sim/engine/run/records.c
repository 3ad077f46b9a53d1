// Records the totals and the timeline of one device per control flow trace and pipeline stage.
#include "engine/run/state.h"

constexpr int MAX_SPANS = 1000000;

typedef struct {
    const ControlFlowTrace *trace;
    int32_t stage, is_straggler;
    Core *slowest;
    DeviceRecord record;
} RecordGroup;

void assign_records(Engine *engine, Timing *timing) {
    const Executable *executable = engine->executable;
    const Folding *folding = &engine->folding;
    RecordGroup **group_of_class = NEW_ARRAY(engine->ctx, RecordGroup *, folding->class_count);
    Map groups = {0}, traces = {0};
    timing->control_flow = engine->control_flow;
    timing->record_by_device = NEW_ARRAY(engine->ctx, const DeviceRecord *, executable->device_count);
    for (int class = 0; class < folding->class_count; ++class) {
        int device = folding->representative[class];
        Core *core = &engine->cores[class];
        RecordGroup key = {executable->traces[device],
                           executable->pipeline_stage_by_device ? executable->pipeline_stage_by_device[device]
                                                                : 0,
                           executable->is_straggler && executable->is_straggler[device], .slowest = core};
        RecordGroup *group = map_get(&groups, &key, offsetof(RecordGroup, slowest));
        if (!group) {
            group = copy_array(engine->ctx, &key, 1, sizeof key);
            group->record =
                (DeviceRecord){.is_straggler = key.is_straggler,
                               .tasks = NEW_ARRAY(engine->ctx, TaskTotals, executable->tasks.count)};
            map_put(engine->ctx, &groups, group, offsetof(RecordGroup, slowest), group);
            map_add(engine->ctx, &traces, group, offsetof(RecordGroup, is_straggler), group);
            PUSH(engine->ctx, &timing->records, &group->record);
        }
        group->slowest = core->slowdown > group->slowest->slowdown ? core : group->slowest;
        group_of_class[class] = group;
    }
    timing->trace_count = (int)traces.count;
    engine->has_multiple_traces = traces.count > 1;
    for (int device = 0; device < executable->device_count; device++) {
        RecordGroup *group = group_of_class[folding->class_of[device]];
        timing->record_by_device[device] = &group->record;
        group->record.device_count++;
        group->record.device = folding->representative[group->slowest->class];
        group->slowest->record = &group->record;
    }
}

static void add_totals(Core *core, int task, TaskTotals totals) {
    TaskTotals *sum = &core->record->tasks[task];
    sum->count += totals.count;
    sum->core_s += totals.core_s;
    sum->background_s += totals.background_s;
    if (core->loop_depth && !core->engine->options.is_exact)
        PUSH(core->engine->ctx, &core->log, (LogEntry){task, totals});
}

void record_task(Core *core, const Task *task, TaskTotals totals) {
    if (core->record)
        add_totals(core, get_task_index(core->engine, task), totals);
}

void replay_log(Core *core, int first_entry, double count_factor, double time_factor) {
    for (int i = first_entry, end = core->log.count; i < end; i++) {
        LogEntry entry = core->log.items[i];
        add_totals(core, entry.task,
                   (TaskTotals){entry.totals.count * count_factor, entry.totals.core_s * time_factor,
                                entry.totals.background_s * time_factor});
    }
}

void record_span(Core *core, const Task *task, StreamKind stream, Time start, Time duration,
                 int64_t iteration_count) {
    Engine *engine = core->engine;
    core->span_count++;
    if (!core->record || !engine->options.records_timeline)
        return;
    if (engine->recorded_span_count++ < MAX_SPANS)
        PUSH(engine->ctx, &core->record->timeline,
             (Span){get_task_index(engine, task), stream, core->entry_instruction_index, iteration_count,
                    start, duration});
    else if (engine->recorded_span_count == MAX_SPANS + 1)
        add_warning(engine->ctx, "the timeline ends after its first %d spans", MAX_SPANS);
}
