// Executes the memory instructions: views, scalar loads and stores, DMAs and semaphores.
#include "base/arithmetic.h"
#include "kernel/body/interpreter_state.h"
#include "kernel/body/trace.h"
#include "kernel/data/operands.h"

const Shape *get_buffer_array(const Instruction *call, const KernelBuffer *buffer) {
    if (buffer->operand_index >= 0)
        return get_operand(call, buffer->operand_index)->shape;
    if (buffer->result_index < 0)
        return nullptr;
    return call->shape->type == TYPE_TUPLE ? call->shape->elements[buffer->result_index] : call->shape;
}

static View *get_or_create_view(Interpreter *interpreter, int64_t value) {
    if (get_value_type(interpreter->inputs->kernel->module, value)->rank > MAX_VIEW_RANK)
        fail(interpreter->ctx, "it has an array of more than %d dimensions", MAX_VIEW_RANK);
    if (!interpreter->views[value])
        interpreter->views[value] = NEW(interpreter->ctx, View);
    return interpreter->views[value];
}

View *get_view(Interpreter *interpreter, int64_t value) {
    if (!interpreter->views[value])
        fail(interpreter->ctx, "it uses an array that tpusim cannot trace to a buffer");
    return interpreter->views[value];
}

void initialize_buffers(Interpreter *interpreter) {
    const KernelProgram *kernel = interpreter->inputs->kernel;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const KernelBuffer *buffer = &kernel->buffers.items[i];
        const Shape *array = get_buffer_array(interpreter->inputs->call, buffer);
        View *view = get_or_create_view(interpreter, buffer->value);
        int64_t dims[MAX_VIEW_RANK], count = 1;
        for (int d = 0; d < buffer->type->rank; d++) {
            dims[d] = max_int(buffer->type->dims[d], 0);
            count = saturating_multiply(count, dims[d]);
        }
        *view = make_full_view(i, buffer->type->element, buffer->type->rank, dims);
        bool is_known_operand = buffer->operand_index >= 0 && buffer->operand_index < MAX_BUFFERS;
        interpreter->buffers[i] = (BufferState){
            .is_in_hbm = array ? array->memory_space == SPACE_HBM : buffer->memory == MEMORY_HBM,
            .count = buffer->operand_index >= 0 ? count_shape_elements(array) : count,
            .unknown_value = UNKNOWN_DATA + (is_known_operand ? 1 + buffer->operand_index : 0),
        };
    }
}

int64_t read_operand_element(const Interpreter *interpreter, int operand_index, int64_t linear_index) {
    const OperandData *data = &interpreter->inputs->operands[operand_index];
    if (data->values && data->values[linear_index] == UNKNOWN_ELEMENT)
        return UNKNOWN_DATA;
    if (data->values)
        return to_int64_or_zero(data->values[linear_index]);
    if (data->is_assumed)
        return saturating_add(data->first, saturating_multiply(linear_index, data->step));
    return UNKNOWN_DATA + (operand_index < MAX_BUFFERS ? 1 + operand_index : 0);
}

static int64_t read_element(const Interpreter *interpreter, int buffer, int64_t index) {
    const BufferState *state = &interpreter->buffers[buffer];
    int operand_index = interpreter->inputs->kernel->buffers.items[buffer].operand_index;
    if (index < 0 || index >= state->count)
        return state->unknown_value;
    if (state->elements)
        return state->elements[index];
    return operand_index >= 0 ? read_operand_element(interpreter, operand_index, index) : UNKNOWN_DATA;
}

static void write_element(Interpreter *interpreter, int buffer, int64_t index, int64_t value) {
    BufferState *state = &interpreter->buffers[buffer];
    if (index < 0 || index >= state->count || state->count > MAX_TRACKED_ELEMENTS)
        return;
    if (!state->elements) {
        int64_t *elements = NEW_ARRAY(interpreter->ctx, int64_t, state->count);
        for (int64_t i = 0; i < state->count; i++)
            elements[i] = read_element(interpreter, buffer, i);
        state->elements = elements;
    }
    state->elements[index] = value;
}

// Returns the index of an element in the buffer, -1 if out of bounds, or the unknown value among `indices`.
static int64_t compute_linear_index(Interpreter *interpreter, const View *view, IntList indices) {
    int64_t linear_index = view->offset;
    for (int d = 0; d < view->rank && d < indices.count; d++) {
        int64_t index = interpreter->registers[indices.items[d]];
        if (is_unknown(index))
            return index;
        if (index < 0 || index >= view->dims[d])
            return -1;
        linear_index = saturating_add(linear_index, saturating_multiply(index, view->strides[d]));
    }
    return linear_index;
}

// An out-of-bounds load returns 0, since real kernels read one entry past the end and discard it.
static void load_scalar(Interpreter *interpreter, const KernelInstruction *instruction) {
    const View *view = get_view(interpreter, instruction->a);
    int64_t index = compute_linear_index(interpreter, view, instruction->list);
    int64_t value = 0;
    if (is_unknown(index))
        value = index;
    else if (index >= 0)
        value = read_element(interpreter, view->buffer, index);
    interpreter->execution->has_out_of_bounds_access |= index == -1;
    if (is_unknown(value) && interpreter->unknown_offsets && !interpreter->inputs->minimizes_work) {
        PUSH(interpreter->ctx, interpreter->unknown_offsets, index);
        interpreter->execution->has_unknown_index = true;
    }
    interpreter->registers[instruction->result] = value;
}

static void execute_slice(Interpreter *interpreter, const KernelInstruction *instruction) {
    View view = *get_view(interpreter, instruction->a);
    const MlirType *type = get_value_type(interpreter->inputs->kernel->module, instruction->result);
    int next_size = view.rank;
    for (int d = 0; d < view.rank && d < type->rank && d < instruction->list.count; d++) {
        int64_t start = interpreter->registers[instruction->list.items[d]], size = type->dims[d];
        if (size == MLIR_DYNAMIC && next_size < instruction->list.count)
            size = resolve_length(interpreter, interpreter->registers[instruction->list.items[next_size++]],
                                  interpreter->inputs->minimizes_work ? 1 : view.dims[d]);
        else if (size == MLIR_DYNAMIC)
            size = view.dims[d];
        slice_view(&view, d, is_unknown(start) ? 0 : start, size);
    }
    *get_or_create_view(interpreter, instruction->result) = view;
}

static SemaphoreId get_semaphore_id(Interpreter *interpreter, int64_t value) {
    const View *view = get_view(interpreter, value);
    return (SemaphoreId){view->buffer, view->offset};
}

void add_view_traffic(const Interpreter *interpreter, Traffic *traffic, const View *view, bool is_write) {
    if (!interpreter->buffers[view->buffer].is_in_hbm)
        return;
    double bytes = count_tiled_bytes(view->element, view->rank, view->dims);
    if (is_write)
        traffic->written_bytes += bytes;
    else
        traffic->read_bytes += bytes;
    traffic->run_count += count_view_runs(view);
}

static void copy_scalars(Interpreter *interpreter, const View *from, const View *to) {
    double count = 8 * count_view_bytes(to) / element_types[to->element].bits;
    bool is_contiguous = count_view_runs(from) == 1 && count_view_runs(to) == 1;
    for (int64_t i = 0; (double)i < count && i < MAX_TRACKED_ELEMENTS;
         i++, interpreter->remaining_instructions--)
        write_element(interpreter, to->buffer, saturating_add(to->offset, i),
                      is_contiguous ? read_element(interpreter, from->buffer, saturating_add(from->offset, i))
                                    : UNKNOWN_DATA);
}

static double send_to_device(Interpreter *interpreter, int32_t device_register, double bytes) {
    int64_t device = interpreter->registers[device_register];
    return start_remote_dma(&interpreter->timeline,
                            resolve_length(interpreter, device, interpreter->inputs->device + 1), bytes);
}

static bool is_remote_instruction(const Interpreter *interpreter, const KernelInstruction *instruction) {
    return instruction->c >= 0 && interpreter->registers[instruction->c] != interpreter->inputs->device;
}

static void execute_dma(Interpreter *interpreter, const KernelInstruction *instruction) {
    const View *endpoints[] = {get_view(interpreter, instruction->a), get_view(interpreter, instruction->b)};
    const KernelBuffer *buffers = interpreter->inputs->kernel->buffers.items;
    double bytes = count_view_bytes(endpoints[1]), end_s;
    interpreter->execution->has_out_of_bounds_access |=
        bytes > 0 && (endpoints[0]->is_out_of_bounds || endpoints[1]->is_out_of_bounds);
    TileEventKind stall_kind = STALL_LINK;
    if (is_remote_instruction(interpreter, instruction)) {
        end_s = send_to_device(interpreter, instruction->c, bytes);
    } else {
        Traffic traffic = {0};
        for (int endpoint = 0; endpoint < 2; endpoint++)
            if (buffers[endpoints[endpoint]->buffer].memory == MEMORY_HBM)
                add_view_traffic(interpreter, &traffic, endpoints[endpoint], endpoint);
        end_s = start_local_dma(&interpreter->timeline, &traffic, bytes);
        stall_kind = traffic.written_bytes > 0 ? STALL_OUTPUT : STALL_INPUT;
        const KernelBuffer *target = &buffers[endpoints[1]->buffer];
        if (target->memory == MEMORY_SMEM || (target == interpreter->inputs->recorded_buffer &&
                                              (buffers[endpoints[0]->buffer].memory == MEMORY_SMEM ||
                                               interpreter->buffers[endpoints[1]->buffer].elements)))
            copy_scalars(interpreter, endpoints[0], endpoints[1]);
    }
    if (interpreter->timeline.trace && bytes > 0) {
        int operand =
            find_traced_operand(interpreter->inputs->kernel, endpoints[stall_kind == STALL_OUTPUT]->buffer);
        trace_last_dma(&interpreter->timeline, (TracedBlock){operand, .sequence_number = NO_BUFFER}, 0);
    }
    for (int endpoint = 0; endpoint < 2 && bytes > 0; endpoint++)
        if (instruction->list.items[endpoint] >= 0)
            signal_semaphore(&interpreter->timeline,
                             get_semaphore_id(interpreter, instruction->list.items[endpoint]), bytes, end_s,
                             stall_kind);
}

static double get_semaphore_amount(Interpreter *interpreter, const KernelInstruction *instruction) {
    if (instruction->b < 0)
        return count_view_bytes(get_view(interpreter, instruction->c));
    return is_unknown(interpreter->registers[instruction->b])
               ? 1
               : (double)interpreter->registers[instruction->b];
}

void execute_memory_instruction(Interpreter *interpreter, const KernelInstruction *instruction) {
    if (instruction->opcode == KERNEL_OP_LOAD) {
        load_scalar(interpreter, instruction);
    } else if (instruction->opcode == KERNEL_OP_STORE) {
        const View *view = get_view(interpreter, instruction->a);
        write_element(interpreter, view->buffer, compute_linear_index(interpreter, view, instruction->list),
                      interpreter->registers[instruction->b]);
    } else if (instruction->opcode == KERNEL_OP_SLICE) {
        execute_slice(interpreter, instruction);
    } else if (instruction->opcode == KERNEL_OP_RESHAPE) {
        View *to = get_or_create_view(interpreter, instruction->result);
        *to = reshape_view(get_view(interpreter, instruction->a),
                           get_value_type(interpreter->inputs->kernel->module, instruction->result));
    } else if (instruction->opcode == KERNEL_OP_DMA) {
        execute_dma(interpreter, instruction);
    } else if (instruction->opcode == KERNEL_OP_SIGNAL) {
        bool is_remote = is_remote_instruction(interpreter, instruction);
        signal_semaphore(&interpreter->timeline, get_semaphore_id(interpreter, instruction->a),
                         get_semaphore_amount(interpreter, instruction),
                         is_remote ? send_to_device(interpreter, instruction->c, 0)
                                   : interpreter->timeline.totals.time_s,
                         is_remote ? STALL_LINK : STALL_INPUT);
    } else {
        wait_for_semaphore(&interpreter->timeline, get_semaphore_id(interpreter, instruction->a),
                           get_semaphore_amount(interpreter, instruction));
    }
}
