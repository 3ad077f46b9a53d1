// Runs a kernel's grid through the pipeline stepper: index maps select the blocks, the body is the compute,
// and a DMA's token is its completion time.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "chip/double_buffer.h"
#include "kernel/body/interpreter_state.h"
#include "kernel/body/trace.h"

typedef struct {
    int64_t index[MAX_VIEW_RANK];
    IntList unknown_offsets; // of unknown loads; the block changes whenever these do
} BlockId;

typedef struct {
    const KernelBuffer *buffer;
    View array;
    BlockId block, next;
    int64_t sequence_number; // of `block`, among this window's blocks
} OperandWindow;

typedef struct {
    Interpreter *interpreter;
    LIST(OperandWindow) windows;
    LIST(PipelineOperand) operands; // by window
    int64_t first[MAX_RANK], end[MAX_RANK];
    int64_t indices[MAX_RANK], next_indices[MAX_RANK]; // in the grid, of the current step and the next
    double step_count;
    KernelTotals prologue_totals;
} GridPipeline;

static void add_windows(GridPipeline *pipeline) {
    Interpreter *interpreter = pipeline->interpreter;
    const KernelProgram *kernel = interpreter->inputs->kernel;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        const Shape *array = get_buffer_array(interpreter->inputs->call, buffer);
        if (!buffer->is_pipelined)
            continue;
        if (array->rank > MAX_VIEW_RANK)
            fail(interpreter->ctx, "it has an array of more than %d dimensions", MAX_VIEW_RANK);
        PUSH(interpreter->ctx, &pipeline->windows,
             (OperandWindow){buffer, .array = make_full_view(i, array->type, array->rank, array->dims)});
        PUSH(interpreter->ctx, &pipeline->operands,
             (PipelineOperand){buffer->operand_index >= 0, buffer->result_index >= 0,
                               .is_double_buffered = buffer->buffer_count > 1});
    }
}

// An index map's arguments are the grid indices, followed by the scalar prefetch operands.
static void bind_prefetch_operands(GridPipeline *pipeline) {
    Interpreter *interpreter = pipeline->interpreter;
    const KernelProgram *kernel = interpreter->inputs->kernel;
    for (int w = 0; w < pipeline->windows.count; w++) {
        const KernelRegion *map = pipeline->windows.items[w].buffer->index_map;
        for (int i = 0; map && kernel->grid.count + i < map->arguments.count && i < kernel->buffers.count;
             i++)
            interpreter->views[map->arguments.items[kernel->grid.count + i]] =
                get_view(interpreter, kernel->buffers.items[i].value);
    }
}

static void execute_at_indices(Interpreter *interpreter, const KernelRegion *region, const int64_t *indices) {
    for (int axis = 0; axis < interpreter->inputs->kernel->grid.count && axis < region->arguments.count;
         axis++)
        interpreter->registers[region->arguments.items[axis]] = indices[axis];
    execute_region(interpreter, region);
}

static void run_index_map(Interpreter *interpreter, const OperandWindow *window, const int64_t *indices,
                          BlockId *block) {
    const KernelRegion *map = window->buffer->index_map;
    if (!map)
        return;
    block->unknown_offsets.count = 0;
    interpreter->unknown_offsets = &block->unknown_offsets;
    execute_at_indices(interpreter, map, indices);
    interpreter->unknown_offsets = nullptr;
    bool is_known = true;
    for (int d = 0; d < map->results.count && d < window->array.rank; d++) {
        block->index[d] = interpreter->registers[map->results.items[d]];
        is_known &= !is_unknown(block->index[d]);
    }
    if (is_known)
        block->unknown_offsets.count = 0;
}

static bool select_block(void *user_data, int operand, int64_t step) {
    GridPipeline *pipeline = user_data;
    OperandWindow *window = &pipeline->windows.items[operand];
    run_index_map(pipeline->interpreter, window, step ? pipeline->next_indices : pipeline->indices,
                  step ? &window->next : &window->block);
    IntList offsets = window->block.unknown_offsets, next_offsets = window->next.unknown_offsets;
    return memcmp(window->block.index, window->next.index, sizeof window->block.index) != 0 ||
           offsets.count != next_offsets.count ||
           (offsets.count &&
            memcmp(offsets.items, next_offsets.items, (size_t)offsets.count * sizeof *offsets.items) != 0);
}

// A block at the array's boundary is truncated.
static View make_block_view(const OperandWindow *window, const BlockId *block) {
    const KernelBuffer *buffer = window->buffer;
    View view = window->array;
    for (int d = 0; buffer->index_map && d < view.rank && d < buffer->block_shape.count; d++) {
        int64_t size = max_int(buffer->block_shape.items[d], 1), index = max_int(block->index[d], 0);
        int64_t start = buffer->is_element_indexed ? index : saturating_multiply(index, size);
        slice_view(&view, d, start, start < view.dims[d] ? min_int(size, view.dims[d] - start) : size);
    }
    return view;
}

static DmaToken start_dma(void *user_data, int operand, int64_t step) {
    GridPipeline *pipeline = user_data;
    Interpreter *interpreter = pipeline->interpreter;
    const OperandWindow *window = &pipeline->windows.items[operand];
    bool is_next = (double)step > interpreter->timeline.totals.step_count;
    const BlockId *block = is_next ? &window->next : &window->block;
    View view = make_block_view(window, block);
    Traffic traffic = {};
    interpreter->execution->has_out_of_bounds_access |= view.is_out_of_bounds;
    add_view_traffic(interpreter, &traffic, &view, window->buffer->result_index >= 0);
    if (!interpreter->buffers[view.buffer].is_in_hbm && !window->buffer->index_map)
        return 0;
    advance_overhead_time(&interpreter->timeline, interpreter->inputs->chip->kernel_copy_cycles);
    double end_s = start_local_dma(&interpreter->timeline, &traffic, count_view_bytes(&view));
    if (interpreter->timeline.trace)
        trace_last_dma(
            &interpreter->timeline,
            locate_block(interpreter->inputs, view.buffer, block->index, window->sequence_number + is_next),
            is_next);
    return end_s;
}

static void wait_for_dmas(void *user_data, PipelinePhase phase, DmaToken input_s, DmaToken output_s) {
    CoreTimeline *timeline = &((GridPipeline *)user_data)->interpreter->timeline;
    const TileEventKind causes[] = {[PIPELINE_PROLOGUE] = STALL_PROLOGUE,
                                    [PIPELINE_STEADY_STATE] = output_s > input_s ? STALL_OUTPUT : STALL_INPUT,
                                    [PIPELINE_EPILOGUE] = STALL_EPILOGUE};
    if (phase != PIPELINE_EPILOGUE)
        advance_overhead_time(timeline, timeline->chip->kernel_grid_cycles);
    wait_for_dma(timeline, fmax(input_s, output_s), causes[phase]);
}

static void trace_uses(const GridPipeline *pipeline, double start_s) {
    const Interpreter *interpreter = pipeline->interpreter;
    const KernelTotals *totals = &interpreter->timeline.totals;
    for (int w = 0; w < pipeline->windows.count; w++) {
        const OperandWindow *window = &pipeline->windows.items[w];
        TracedBlock block = locate_block(interpreter->inputs, window->array.buffer, window->block.index,
                                         window->sequence_number);
        if (block.operand != NO_OPERAND)
            trace_tile_event(
                interpreter->timeline.trace,
                (TileEvent){TILE_USE, (int64_t)totals->step_count, start_s, totals->time_s, .block = block});
    }
}

// Aliases an SMEM block to its operand, so that scalar loads read the operand's values.
static void bind_scalar_block(Interpreter *interpreter, const OperandWindow *window) {
    View block = make_block_view(window, &window->block);
    *get_view(interpreter, window->buffer->value) = reshape_view(&block, window->buffer->type);
}

static void compute_step(void *user_data, int64_t) {
    GridPipeline *pipeline = user_data;
    Interpreter *interpreter = pipeline->interpreter;
    for (int w = 0; w < pipeline->windows.count; w++)
        if (pipeline->operands.items[w].is_input && pipeline->windows.items[w].buffer->memory == MEMORY_SMEM)
            bind_scalar_block(interpreter, &pipeline->windows.items[w]);
    double start_s = interpreter->timeline.totals.time_s;
    execute_at_indices(interpreter, interpreter->inputs->kernel->body, pipeline->indices);
    if (interpreter->timeline.trace)
        trace_uses(pipeline, start_s);
}

static void advance_indices(GridPipeline *pipeline) {
    int rank = pipeline->interpreter->inputs->kernel->grid.count;
    ASSERT(pipeline->interpreter->ctx, rank >= 0 && rank <= MAX_RANK);
    memcpy(pipeline->indices, pipeline->next_indices, (size_t)rank * sizeof *pipeline->indices);
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++pipeline->next_indices[axis] < pipeline->end[axis])
            return;
        pipeline->next_indices[axis] = pipeline->first[axis];
    }
}

static bool advance_step(void *user_data, int64_t completed_step_count) {
    GridPipeline *pipeline = user_data;
    Interpreter *interpreter = pipeline->interpreter;
    if (completed_step_count == 0) {
        pipeline->prologue_totals = interpreter->timeline.totals;
        return !has_stopped(interpreter);
    }
    advance_indices(pipeline);
    for (int w = 0; w < pipeline->windows.count; w++) {
        OperandWindow *window = &pipeline->windows.items[w];
        if (!pipeline->operands.items[w].block_changes)
            continue;
        BlockId previous = window->block; // swapped, since each owns a list
        window->block = window->next;
        window->next = previous;
        window->sequence_number++;
    }
    double completed = ++interpreter->timeline.totals.step_count;
    interpreter->remaining_instructions -= pipeline->windows.count;
    if (interpreter->remaining_instructions >= 0 || completed == pipeline->step_count)
        return !has_stopped(interpreter);
    extrapolate_totals(&interpreter->timeline, &pipeline->prologue_totals,
                       pipeline->step_count / completed - 1);
    return false;
}

void execute_grid(Interpreter *interpreter, int64_t first, int64_t end) {
    const KernelProgram *kernel = interpreter->inputs->kernel;
    GridPipeline pipeline = {.interpreter = interpreter, .step_count = 1};
    for (int axis = 0; axis < kernel->grid.count; axis++) {
        pipeline.first[axis] = pipeline.next_indices[axis] = axis == kernel->parallel_axis ? first : 0;
        pipeline.end[axis] = axis == kernel->parallel_axis ? end : interpreter->grid[axis];
        pipeline.step_count *= (double)(pipeline.end[axis] - pipeline.first[axis]);
    }
    int64_t step_count = (int64_t)fmin(pipeline.step_count, 0x1p62);
    if (interpreter->timeline.trace)
        interpreter->timeline.trace->step_count = step_count;
    add_windows(&pipeline);
    bind_prefetch_operands(&pipeline);
    advance_indices(&pipeline);
    static const PipelineCallbacks callbacks = {select_block, start_dma, wait_for_dmas, compute_step,
                                                advance_step};
    if (step_count > 0)
        run_pipeline(&callbacks, &pipeline, pipeline.operands.items, pipeline.operands.count, step_count);
}
