// The report's ops and timeline. An op aggregates all tasks of one instruction.
#include "report/json/writers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "engine/engine.h"
#include "hlo/print/printer.h"
#include "machine/topology/fabric.h"
#include "report/collective_size.h"

constexpr int MAX_TIMELINE_DEVICES = 64;

// Totals over one instruction's tasks, on the reported device or else on the first device that executes it.
typedef struct {
    const Instruction *instruction;
    const DeviceRecord *record;
    const Task *longest_task;
    int index;
    bool is_on_reported_device;
    double count, core_s, longest_s, background_s, flops, hbm_bytes;
} OpTotals;

typedef struct {
    LIST(OpTotals *) list;
    OpTotals **by_task;
} OpTable;

const char *format_plain_shape(Context *ctx, const Shape *shape) {
    Buffer text = buffer_new(ctx);
    print_shape(&text, shape, false);
    return text.data;
}

// Returns the record of a device that executes the task, preferring the reported device; nullptr if none
// does.
static const DeviceRecord *find_task_record(const Timing *timing, int task) {
    if (timing->reported_record->tasks[task].count)
        return timing->reported_record;
    for (int i = 0; i < timing->records.count; i++)
        if (timing->records.items[i]->tasks[task].count)
            return timing->records.items[i];
    return nullptr;
}

static void add_task(OpTotals *op, const Task *task, TaskTotals totals) {
    op->count = fmax(op->count, totals.count);
    op->core_s += totals.core_s;
    op->background_s += task->kind == TASK_START ? totals.background_s : 0;
    op->flops += totals.count * task->cost.flops;
    op->hbm_bytes += totals.count * get_task_hbm_bytes(task);
    if (totals.core_s > op->longest_s) {
        op->longest_s = totals.core_s;
        op->longest_task = task;
    }
}

static OpTable gather_ops(Context *ctx, const SimulationResult *result) {
    const Executable *executable = result->executable;
    OpTable ops = {.by_task = NEW_ARRAY(ctx, OpTotals *, executable->tasks.count)};
    RESERVE(ctx, &ops.list, executable->tasks.count);
    Map by_instruction = {0};
    map_reserve(ctx, &by_instruction, (size_t)executable->tasks.count);
    for (int i = 0; i < executable->tasks.count; i++) {
        const Task *task = &executable->tasks.items[i];
        const DeviceRecord *record = find_task_record(&result->timing, i);
        if (!record)
            continue;
        OpTotals *op = map_get(&by_instruction, &task->instruction, sizeof task->instruction);
        if (!op) {
            op = copy_array(ctx, &(OpTotals){task->instruction, record, task, .index = ops.list.count}, 1,
                            sizeof *op);
            map_put(ctx, &by_instruction, &task->instruction, sizeof task->instruction, op);
            PUSH(ctx, &ops.list, op);
        }
        op->is_on_reported_device = record == result->timing.reported_record;
        add_task(op, task, record->tasks[i]);
        ops.by_task[i] = op;
    }
    return ops;
}

// Returns the task's XProf category, so that a report can be compared with a profile.
static const char *get_task_category(Context *ctx, const Task *task) {
    const Instruction *instruction = task->instruction;
    if (task->communication) {
        const char *name = get_collective_name(task->communication->collective.kind);
        if (task->kind == TASK_START)
            return format_string(ctx, "%s-start", name);
        return task->kind == TASK_WAIT ? format_string(ctx, "%s-done", name) : name;
    }
    if (instruction->attributes->declared_category)
        return instruction->attributes->declared_category;
    if (instruction->opcode == OP_FUSION && task->cost.flops > 0)
        return "convolution fusion";
    if (instruction->opcode == OP_FUSION) {
        const char *kind = instruction->attributes->variant ? instruction->attributes->variant : "";
        if (!strcmp(kind, "kOutput"))
            return "output fusion";
        return !strcmp(kind, "kCustom") ? "custom fusion" : "loop fusion";
    }
    if (instruction->opcode == OP_COPY || instruction->opcode == OP_RESHAPE ||
        instruction->opcode == OP_TRANSPOSE)
        return "data formatting";
    return get_op_kind(instruction) == KIND_ELEMENTWISE ? "non-fusion elementwise"
                                                        : get_opcode_name(instruction);
}

static const char *format_source_location(Context *ctx, const Instruction *instruction) {
    Buffer text = buffer_new(ctx);
    buffer_puts(&text, instruction->source_file);
    buffer_put(&text, ':');
    buffer_put_integer(&text, instruction->source_line);
    return text.data;
}

static void put_op(Context *ctx, Map *string_cache, json_t *object, const OpTotals *op) {
    const Instruction *instruction = op->instruction;
    const Task *task = op->longest_task;
    put_string(ctx, object, "name", instruction->name);
    put_interned_string(ctx, string_cache, object, "opcode", get_opcode_name(instruction));
    put_interned_string(ctx, string_cache, object, "category", get_task_category(ctx, task));
    put_interned_string(ctx, string_cache, object, "shape", format_plain_shape(ctx, instruction->shape));
    put_count(ctx, object, "count", op->count);
    put_number(ctx, object, "time_s", op->core_s / op->count);
    put_number(ctx, object, "total_s", op->core_s);
    put_interned_string(ctx, string_cache, object, "bound", get_task_bound_name(task));
    put_count(ctx, object, "flops", op->flops / op->count);
    put_count(ctx, object, "hbm_bytes", op->hbm_bytes / op->count);
    if (task->kind == TASK_START)
        put_number(ctx, object, "background_s", op->background_s / op->count);
    const char *note = task->cost.note;
    if (task->communication)
        note = format_collective_note(ctx, &task->communication->collective,
                                      task->communication->cost->variants[0].algorithm);
    if (!op->is_on_reported_device)
        put_count(ctx, object, "device", op->record->device);
    if (note)
        put_interned_string(ctx, string_cache, object, "note", note);
    if (instruction->op_name)
        put_interned_string(ctx, string_cache, object, "scope", instruction->op_name);
    if (instruction->source_file)
        put_interned_string(ctx, string_cache, object, "source", format_source_location(ctx, instruction));
    put_fusion_details(ctx, object, instruction);
}

static void put_spans(Context *ctx, json_t *spans, const Executable *executable, const DeviceRecord *record,
                      const OpTable *ops) {
    static const char *const stream_names[STREAM_COUNT] = {"core", "dma", "ici", "dcn", "sparsecore", "host"};
    for (int i = 0; i < record->timeline.count; i++) {
        Span span = record->timeline.items[i];
        json_t *object = put_object(ctx, spans, nullptr);
        if (span.iteration_count) {
            put_string(ctx, object, "loop", executable->tasks.items[span.task_index].instruction->name);
            put_count(ctx, object, "repeats", (double)span.iteration_count);
        } else {
            put_count(ctx, object, "op", ops->by_task[span.task_index]->index);
        }
        put_string(ctx, object, "lane", stream_names[span.stream]);
        put_number(ctx, object, "start_s", to_seconds(span.start));
        put_number(ctx, object, "duration_s", to_seconds(span.duration));
    }
}

static void put_hbm_usage(Context *ctx, json_t *points, const SimulationResult *result) {
    const DeviceRecord *reported = result->timing.reported_record;
    double previous_bytes = -1;
    for (int i = 0; i < reported->timeline.count; i++) {
        Span span = reported->timeline.items[i];
        double bytes = result->memory.live_bytes[span.entry_instruction_index];
        if (span.stream != STREAM_CORE || bytes == previous_bytes)
            continue;
        json_t *point = put_array(ctx, points, nullptr);
        put_number(ctx, point, nullptr, previous_bytes < 0 ? 0 : to_seconds(span.start));
        put_count(ctx, point, nullptr, bytes);
        previous_bytes = bytes;
    }
}

// The reported device's spans are in timeline.spans, and are not repeated here.
static void put_devices(Context *ctx, json_t *devices, const SimulationResult *result, const OpTable *ops) {
    const Timing *timing = &result->timing;
    for (int i = 0; i < timing->records.count; i++) {
        const DeviceRecord *record = timing->records.items[i];
        if (i >= MAX_TIMELINE_DEVICES && record != timing->reported_record) {
            add_warning(ctx, "the timeline shows only the first %d distinct devices", MAX_TIMELINE_DEVICES);
            continue;
        }
        json_t *device = put_object(ctx, devices, nullptr);
        put_count(ctx, device, "device", record->device);
        put_count(ctx, device, "stands_for", record->device_count);
        put_bool(ctx, device, "watched", record == timing->reported_record);
        put_bool(ctx, device, "in_slowest_slice", record->is_straggler);
        put_number(ctx, device, "communication_s", record->breakdown.communication_s);
        if (record != timing->reported_record)
            put_spans(ctx, put_array(ctx, device, "spans"), result->executable, record, ops);
    }
}

static void put_timeline(Context *ctx, json_t *timeline, const SimulationResult *result, const OpTable *ops) {
    put_spans(ctx, put_array(ctx, timeline, "spans"), result->executable, result->timing.reported_record,
              ops);
    put_hbm_usage(ctx, put_array(ctx, timeline, "hbm"), result);
    if (result->timing.records.count > 1)
        put_devices(ctx, put_array(ctx, timeline, "devices"), result, ops);
}

static void put_link_loads(Context *ctx, json_t *report, const SimulationResult *result) {
    const Fabric *fabric = get_network_fabric(result->network);
    const double *bytes = result->timing.link_bytes;
    put_links(ctx, report, fabric, bytes ? bytes : NEW_ARRAY(ctx, double, count_links(fabric)));
}

static int compare_by_time_descending(const void *a, const void *b) {
    const OpTotals *first = *(OpTotals *const *)a, *second = *(OpTotals *const *)b;
    if (first->is_on_reported_device != second->is_on_reported_device)
        return first->is_on_reported_device ? -1 : 1;
    if (first->core_s != second->core_s)
        return compare_numbers(second->core_s, first->core_s);
    return first->index - second->index;
}

// Keeps the `options->top` longest-running ops, unless a timeline or CSV file needs every op.
static void keep_longest_ops(Context *ctx, json_t *report, OpTable *ops, const ReportOptions *options) {
    int top = options->top;
    if (!top)
        return;
    put_count(ctx, report, "top", top);
    if (top >= ops->list.count || options->has_timeline || options->has_csv)
        return;
    // Top-k selection: whenever 2 * `top` candidates have accumulated, sort them and discard the shorter
    // half.
    OpTotals **list = ops->list.items;
    OpTotals *cutoff = nullptr;
    int count = 0;
    for (int i = 0; i < ops->list.count; i++) {
        if (!cutoff || compare_by_time_descending(&list[i], &cutoff) < 0)
            list[count++] = list[i];
        if (count - top == top) {
            qsort(list, (size_t)count, sizeof *list, compare_by_time_descending);
            count = top;
            cutoff = list[top - 1];
        }
    }
    qsort(list, (size_t)count, sizeof *list, compare_by_time_descending);
    ops->list.count = top;
}

void put_ops(Context *ctx, json_t *report, const SimulationResult *result, const ReportOptions *options) {
    OpTable ops = gather_ops(ctx, result);
    put_count(ctx, report, "op_count", ops.list.count);
    keep_longest_ops(ctx, report, &ops, options);
    bool has_timeline = options->has_timeline;
    json_t *list = put_array(ctx, report, "ops");
    Map string_cache = {0};
    for (int i = 0; i < ops.list.count; i++) {
        json_t *object = put_object(ctx, list, nullptr);
        put_op(ctx, &string_cache, object, ops.list.items[i]);
        if (!has_timeline)
            continue;
        Buffer text = buffer_new(ctx);
        print_profiled_instruction(&text, result->compiled, ops.list.items[i]->instruction);
        put_string(ctx, object, "text", text.data);
    }
    if (has_timeline)
        put_timeline(ctx, put_object(ctx, report, "timeline"), result, &ops);
    if (has_timeline || options->has_links)
        put_link_loads(ctx, report, result);
}
