// The one interpreter of step graphs. The verifier and the trace builder observe it.
#include "network/step_graph/interpreter.h"

#include "base/arithmetic.h"

static_assert(sizeof(ChunkState) == 16);

int64_t get_memory_size(const StepGraph *graph) {
    return graph->rank_count * (2 * (int64_t)graph->chunk_count + graph->scratch_chunk_count);
}

int64_t locate_chunk(const StepGraph *graph, int rank, ChunkBuffer buffer, int offset) {
    int64_t start = (int64_t)buffer * graph->chunk_count;
    // In place, the smaller of the input and the output is the rank's shard of the larger.
    if (graph->is_in_place && buffer != BUFFER_SCRATCH)
        start = get_buffer_size(graph, buffer) < graph->chunk_count ? rank * get_shard_size(graph) : 0;
    return rank * (get_memory_size(graph) / graph->rank_count) + start + offset;
}

static int get_strided_offset(const StepGraph *graph, const GraphStep *step, int index) {
    if (!step->layout)
        return index;
    StridedLayout layout = graph->layouts.items[step->layout - 1];
    return index / layout.run_length * layout.run_stride + index % layout.run_length * layout.chunk_stride;
}

// Returns the sum of `count` operands, or else the first reason for which it is invalid.
static ChunkState reduce_chunks(const StepGraph *graph, int step, const ChunkState *operands, int count) {
    ChunkState sum = {};
    for (const ChunkState *term = operands; term < operands + count; term++) {
        if (!term->term_count && term->first_invalid_step != NO_STEP)
            return *term;
        if (!term->term_count || (sum.term_count && sum.input_chunk != term->input_chunk))
            return (ChunkState){.first_invalid_step = step,
                                .added_chunk = term->term_count ? (int)term->input_chunk : NO_CHUNK,
                                .input_chunk = sum.input_chunk};
        sum.value += term->value;
        sum.input_chunk = term->input_chunk;
        sum.term_count = min_int((int)sum.term_count + (int)term->term_count, graph->rank_count + 1);
    }
    return sum;
}

// `received` and `sent` are the step's messages, and may be the same array.
static void execute_step(const StepInterpreter *interpreter, int index, const ChunkState *received,
                         ChunkState *sent) {
    const StepGraph *graph = interpreter->graph;
    const GraphStep *step = &graph->steps.items[index];
    int64_t source = locate_chunk(graph, step->rank, step->source.buffer, step->source.offset);
    int64_t destination = locate_chunk(graph, step->rank, step->destination.buffer, step->destination.offset);
    for (int i = 0; i < step->chunk_count; i++) {
        int offset = get_strided_offset(graph, step, i), count = 0;
        ChunkOperation operation = {.step = index,
                                    .index = i,
                                    .source = step->flags & STEP_READ_SOURCE ? source + offset : NO_CHUNK,
                                    .destination =
                                        step->flags & STEP_WRITE ? destination + offset : NO_CHUNK};
        ChunkState operands[3];
        if (received)
            operands[count++] = received[i];
        if (step->flags & STEP_READ_SOURCE)
            operands[count++] = interpreter->memory[operation.source];
        if (step->flags & STEP_READ_DESTINATION)
            operands[count++] = interpreter->memory[operation.destination];
        operation.result = reduce_chunks(graph, index, operands, count);
        operation.result.writer = index;
        if (step->flags & STEP_WRITE)
            interpreter->memory[operation.destination] = operation.result;
        if (sent)
            sent[i] = operation.result;
        if (interpreter->observer)
            interpreter->observer(interpreter->user_data, &operation);
    }
}

typedef struct {
    StepInterpreter *interpreter;
    const int32_t *order;
} ExecutionArguments;

static void execute_steps(Context *ctx, void *argument) {
    const ExecutionArguments *arguments = argument;
    const StepGraph *graph = arguments->interpreter->graph;
    ChunkState **messages = NEW_ARRAY(ctx, ChunkState *, graph->steps.count); // by the step that sends
    ChunkState *free_message = nullptr; // the last one received, which the next send may reuse
    int free_size = 0;
    for (const int32_t *index = arguments->order; index < arguments->order + graph->steps.count; index++) {
        const GraphStep *step = &graph->steps.items[*index];
        ChunkState *received = nullptr;
        if (step->flags & STEP_RECV) {
            received = free_message = messages[step->predecessors[PREDECESSOR_SENDER]];
            free_size = step->chunk_count;
        }
        if (step->flags & STEP_SEND) {
            bool can_reuse = free_size >= step->chunk_count;
            messages[*index] = can_reuse ? free_message : NEW_ARRAY(ctx, ChunkState, step->chunk_count);
            free_size = 0;
        }
        execute_step(arguments->interpreter, *index, received, messages[*index]);
    }
}

void interpret_steps(StepInterpreter *interpreter, const int32_t *order,
                     uint64_t (*get_input)(void *user_data, int rank, int chunk)) {
    const StepGraph *graph = interpreter->graph;
    int64_t size = get_memory_size(graph);
    if (!interpreter->memory)
        interpreter->memory = NEW_ARRAY(interpreter->ctx, ChunkState, size);
    for (int64_t i = 0; i < size; i++)
        interpreter->memory[i] = (ChunkState){.first_invalid_step = NO_STEP, .writer = NO_STEP};
    for (int rank = 0; rank < graph->rank_count; rank++) {
        ChunkState *input = interpreter->memory + locate_chunk(graph, rank, BUFFER_INPUT, 0);
        for (int chunk = 0; chunk < get_buffer_size(graph, BUFFER_INPUT); chunk++)
            input[chunk] = (ChunkState){.value = get_input(interpreter->user_data, rank, chunk),
                                        .writer = NO_STEP,
                                        .input_chunk = chunk,
                                        .term_count = 1};
    }
    run_in_child_context(interpreter->ctx, execute_steps, &(ExecutionArguments){interpreter, order});
}
