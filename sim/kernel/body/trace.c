// Interprets a kernel again to record its tile trace.
#include "kernel/body/trace.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "kernel/body/interpreter_state.h"

constexpr double MAX_TRACED_INSTRUCTIONS = 2e7; // under 1 s of host time

// Only operands and results in VMEM or HBM are traced.
static bool is_traced(const KernelBuffer *buffer) {
    bool is_array = buffer->operand_index >= 0 || buffer->result_index >= 0;
    return is_array && (buffer->memory == MEMORY_VMEM || buffer->memory == MEMORY_HBM);
}

int find_traced_operand(const KernelProgram *kernel, int buffer) {
    int traced_count = 0;
    for (int i = 0; i < buffer && traced_count < MAX_TRACED_OPERANDS; i++)
        traced_count += is_traced(&kernel->buffers.items[i]);
    return is_traced(&kernel->buffers.items[buffer]) && traced_count < MAX_TRACED_OPERANDS ? traced_count
                                                                                           : NO_OPERAND;
}

static int64_t get_block_size(const KernelBuffer *buffer, const Shape *array, int dimension) {
    bool is_blocked = buffer->index_map && dimension < buffer->block_shape.count;
    return max_int(is_blocked ? buffer->block_shape.items[dimension] : array->dims[dimension], 1);
}

static int64_t count_dimension_blocks(const KernelBuffer *buffer, const Shape *array, int dimension) {
    return max_int(ceil_div(array->dims[dimension], get_block_size(buffer, array, dimension)), 1);
}

// The last dimension gives the columns, and all the others the rows.
TracedBlock locate_block(const InterpreterInputs *inputs, int buffer, const int64_t *index,
                         int64_t sequence_number) {
    const KernelBuffer *source = &inputs->kernel->buffers.items[buffer];
    const Shape *array = get_buffer_array(inputs->call, source);
    TracedBlock block = {find_traced_operand(inputs->kernel, buffer), sequence_number, 0, 0};
    for (int d = 0; d < array->rank; d++) {
        int64_t count = count_dimension_blocks(source, array, d);
        int64_t position =
            source->is_element_indexed ? index[d] / get_block_size(source, array, d) : index[d];
        position = min_int(max_int(position, 0), count - 1);
        if (d == array->rank - 1)
            block.column = position;
        else
            block.row = block.row * count + position;
    }
    return block;
}

static TracedOperand describe_operand(Context *ctx, const Instruction *call, const KernelBuffer *buffer) {
    const Shape *array = get_buffer_array(call, buffer);
    bool is_result = buffer->result_index >= 0, is_in_hbm = array->memory_space == SPACE_HBM;
    TracedOperand operand = {
        .name = is_result ? format_string(ctx, "Out %d", buffer->result_index)
                          : format_string(ctx, "In %d", buffer->operand_index),
        .memory_name = is_in_hbm ? "HBM" : "VMEM",
        .is_result = is_result,
        .rows = 1,
        .columns = 1,
    };
    IntList sizes = {0};
    for (int d = 0; d < array->rank; d++) {
        PUSH(ctx, &sizes, get_block_size(buffer, array, d));
        operand.rows *= operand.columns;
        operand.columns = count_dimension_blocks(buffer, array, d);
    }
    operand.block_shape = join_integers(ctx, sizes, "x");
    if (buffer->is_pipelined && (is_in_hbm || buffer->index_map)) {
        operand.buffer_count = buffer->buffer_count;
        operand.block_bytes =
            count_tiled_bytes(buffer->type->element, buffer->type->rank, buffer->type->dims);
    }
    return operand;
}

static void find_longest_matmul(TileTrace *trace, const KernelProgram *program) {
    double max_cycles = 0;
    for (int i = 0; i < program->basic_blocks.count; i++) {
        const CoreWork *work = &program->basic_blocks.items[i].work;
        if (work->longest_matmul.cycles > max_cycles) {
            max_cycles = work->longest_matmul.cycles;
            trace->gemm = work->longest_gemm;
            trace->schedule = work->longest_matmul.schedule;
        }
    }
}

bool trace_kernel(TileTrace *trace, const KernelReport *kernel, double time_s) {
    const KernelReplay *replay = kernel->replay;
    const KernelProgram *program = replay->inputs.kernel;
    if (replay->instruction_count > MAX_TRACED_INSTRUCTIONS || replay->time_s <= 0)
        return false;
    trace->core_count = kernel->core_count;
    trace->is_single_core = kernel->core_count > 1;
    for (int i = 0; i < program->argument_buffer_count; i++)
        if (find_traced_operand(program, i) != NO_OPERAND)
            PUSH(trace->ctx, &trace->operands,
                 describe_operand(trace->ctx, replay->inputs.call, &program->buffers.items[i]));
    find_longest_matmul(trace, program);
    start_tile_trace(trace, replay->inputs.chip->kernel_launch, replay->time_s, time_s);
    trace_core(trace->ctx, &replay->inputs, replay->slowest_core, trace);
    finish_tile_trace(trace);
    return true;
}
