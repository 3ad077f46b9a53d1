// Writes tile-level traces of the longest-running matmuls and kernels, which the page animates.
#include "report/json/writers.h"

#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "chip/tiles/trace.h"
#include "kernel/body/trace.h"

constexpr int MAX_TRACED_OPS = 128;

// Ops with the same tiling or the same kernel. Only the longest-running op is traced.
typedef struct {
    const void *key;
    const Task *longest;
    double time_s, longest_s,
        total_s; // one execution of `longest`; all its executions; all ops of the group
    StringList names;
    int index;
} OpGroup;

typedef struct {
    LIST(OpGroup *) tiled;
    StringList untiled; // ops that have matmul FLOPs but no tiling
} OpGroups;

// Returns the core time of all tasks of the instruction of task `index`. They are contiguous in the
// executable.
static double sum_core_time(const SimulationResult *result, int index) {
    const Task *tasks = result->executable->tasks.items;
    const Instruction *instruction = tasks[index].instruction;
    while (index > 0 && tasks[index - 1].instruction == instruction)
        index--;
    double total_s = 0;
    for (; index < result->executable->tasks.count && tasks[index].instruction == instruction; index++)
        total_s += result->timing.reported_record->tasks[index].core_s;
    return total_s;
}

static int compare_by_time_descending(const void *a, const void *b) {
    const OpGroup *first = *(OpGroup *const *)a, *second = *(OpGroup *const *)b;
    if (first->total_s != second->total_s)
        return compare_numbers(second->total_s, first->total_s);
    return first->index - second->index;
}

static OpGroups collect_op_groups(Context *ctx, const SimulationResult *result) {
    OpGroups ops = {0};
    Map by_key = {0};
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const Task *task = &result->executable->tasks.items[i];
        const void *key = task->cost.kernel ? (const void *)task->cost.kernel : task->cost.tiles;
        double execution_count = result->timing.reported_record->tasks[i].count;
        if (task->kind != TASK_COMPUTE || execution_count == 0)
            continue;
        if (!key && task->cost.flops > 0)
            PUSH(ctx, &ops.untiled, task->instruction->name);
        if (!key)
            continue;
        OpGroup *group = map_get(&by_key, &key, sizeof key);
        if (!group) {
            group = copy_array(ctx, &(OpGroup){key, .index = ops.tiled.count}, 1, sizeof *group);
            map_put(ctx, &by_key, &group->key, sizeof key, group);
            PUSH(ctx, &ops.tiled, group);
        }
        double total_s = sum_core_time(result, i);
        PUSH(ctx, &group->names, task->instruction->name);
        group->total_s += total_s;
        if (!group->longest || total_s > group->longest_s) {
            group->longest = task;
            group->longest_s = total_s;
            group->time_s = total_s / execution_count;
        }
    }
    SORT(&ops.tiled, compare_by_time_descending);
    return ops;
}

static void put_operand(Context *ctx, json_t *object, const TracedOperand *operand) {
    put_string(ctx, object, "name", operand->name);
    put_string(ctx, object, "home", operand->memory_name);
    put_bool(ctx, object, "is_result", operand->is_result);
    put_string(ctx, object, "block_shape", operand->block_shape);
    put_count(ctx, object, "block_bytes", round(operand->block_bytes));
    put_count(ctx, object, "buffers", operand->buffer_count);
    put_count(ctx, object, "rows", (double)operand->rows);
    put_count(ctx, object, "columns", (double)operand->columns);
}

static void put_event(Context *ctx, json_t *object, const TileEvent *event) {
    put_string(ctx, object, "kind", tile_event_names[event->kind]);
    put_count(ctx, object, "step", (double)event->step);
    put_number(ctx, object, "start_s", event->start_s);
    put_number(ctx, object, "end_s", event->end_s);
    if (event->kind < TILE_USE)
        put_count(ctx, object, "bytes", round(event->bytes));
    if (event->block.operand == NO_OPERAND)
        return;
    put_count(ctx, object, "operand", event->block.operand);
    if (event->block.sequence_number == NO_BUFFER)
        return;
    put_count(ctx, object, "block", (double)event->block.sequence_number);
    put_count(ctx, object, "row", (double)event->block.row);
    put_count(ctx, object, "column", (double)event->block.column);
}

// Writes one MXU's share of the matmul: its folds (weight tiles loaded in sequence) and the cycles per fold.
static void put_mxu_schedule(Context *ctx, json_t *object, const Chip *chip, const TileTrace *trace) {
    const MxuSchedule *schedule = &trace->schedule;
    const SystolicShape *shape = &schedule->array;
    SystolicMapping mapping = map_gemm_to_array(shape, DATAFLOW_WS, get_schedule_gemm_size(schedule));
    put_count(ctx, object, "batch", (double)trace->gemm.batch);
    put_count(ctx, object, "m", (double)trace->gemm.m);
    put_count(ctx, object, "n", (double)trace->gemm.n);
    put_count(ctx, object, "k", (double)trace->gemm.k);
    put_count(ctx, object, "mxus", chip->mxu_count);
    put_count(ctx, object, "rows", shape->row_count);
    put_count(ctx, object, "columns", shape->column_count);
    put_bool(ctx, object, "holds_left_operand", schedule->is_swapped);
    put_count(ctx, object, "streamed_rows", (double)schedule->row_count);
    put_count(ctx, object, "folds", (double)schedule->fold_count);
    put_count(ctx, object, "load_cycles", (double)mapping.load_cycles);
    put_count(ctx, object, "stream_cycles", (double)mapping.stream_cycles);
    put_count(ctx, object, "cycles", sum_cycles(compute_cycle_breakdown(&mapping)));
}

static void put_totals(Context *ctx, json_t *object, const TileTrace *trace) {
    json_t *totals = put_array(ctx, object, "totals");
    for (int kind = 0; kind < TILE_EVENT_KIND_COUNT; kind++) {
        if (kind == TILE_USE || trace->total_s[kind] <= 0)
            continue;
        json_t *total = put_object(ctx, totals, nullptr);
        put_string(ctx, total, "kind", tile_event_names[kind]);
        put_number(ctx, total, "time_s", trace->total_s[kind]);
        if (kind < TILE_USE)
            put_count(ctx, total, "bytes", round(trace->total_bytes[kind]));
    }
}

static void put_tile_trace(Context *ctx, json_t *object, const Chip *chip, const OpGroup *ops,
                           const TileTrace *trace) {
    const OpCost *cost = &ops->longest->cost;
    put_string(ctx, object, "op", ops->longest->instruction->name);
    put_strings(ctx, put_array(ctx, object, "stands_for"), ops->names);
    put_string(ctx, object, "kind", cost->kernel ? "kernel" : "matmul");
    put_number(ctx, object, "time_s", trace->time_s);
    put_number(ctx, object, "alone_s", cost->kernel ? cost->kernel->time_s : cost->time_s);
    put_number(ctx, object, "events_s", trace->startup_s + trace->simulated_s);
    put_count(ctx, object, "steps", (double)trace->step_count);
    put_count(ctx, object, "cores", trace->core_count);
    put_bool(ctx, object, "is_of_one_core", trace->is_single_core);
    json_t *operands = put_array(ctx, object, "operands");
    for (int i = 0; i < trace->operands.count; i++)
        put_operand(ctx, put_object(ctx, operands, nullptr), &trace->operands.items[i]);
    if (trace->gemm.batch)
        put_mxu_schedule(ctx, put_object(ctx, object, "cells"), chip, trace);
    put_totals(ctx, object, trace);
    if (trace->skipped_to_s > trace->skipped_from_s) {
        json_t *skipped = put_object(ctx, object, "skipped");
        put_number(ctx, skipped, "start_s", trace->skipped_from_s);
        put_number(ctx, skipped, "end_s", trace->skipped_to_s);
    }
    json_t *events = put_array(ctx, object, "events");
    for (int i = 0; i < trace->events.count; i++)
        put_event(ctx, put_object(ctx, events, nullptr), &trace->events.items[i]);
}

static bool trace_op(TileTrace *trace, const OpGroup *ops) {
    const OpCost *cost = &ops->longest->cost;
    return cost->kernel ? trace_kernel(trace, cost->kernel, ops->time_s)
                        : trace_matmul(trace, cost, ops->time_s);
}

void put_tile_traces(Context *ctx, json_t *report, const SimulationResult *result) {

    OpGroups ops = collect_op_groups(ctx, result);
    json_t *object = put_object(ctx, report, "inside");
    put_count(ctx, object, "most_drawn", MAX_TRACED_OPS);
    json_t *traced = put_array(ctx, object, "drawn");
    json_t *omitted = put_array(ctx, object, "cheaper"), *too_long = put_array(ctx, object, "too_long");
    put_strings(ctx, put_array(ctx, object, "untiled"), ops.untiled);
    for (int i = 0; i < ops.tiled.count; i++) {
        const OpGroup *group = ops.tiled.items[i];
        TileTrace trace = {.ctx = ctx};
        if (i >= MAX_TRACED_OPS)
            put_strings(ctx, omitted, group->names);
        else if (trace_op(&trace, group))
            put_tile_trace(ctx, put_object(ctx, traced, nullptr), &result->machine->chip, group, &trace);
        else
            put_strings(ctx, too_long, group->names);
    }
}
