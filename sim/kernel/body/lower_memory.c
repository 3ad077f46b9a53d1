// Lowers memory ops: allocations, views, scalar loads and stores, DMAs and semaphores.
#include <math.h>
#include <string.h>

#include "kernel/body/lowering.h"
#include "kernel/body/view.h"

static KernelMemory get_kernel_memory(const MlirType *type) {
    if (strstr(type->space, "semaphore"))
        return MEMORY_SEMAPHORES;
    if (strstr(type->space, "smem"))
        return MEMORY_SMEM;
    return strstr(type->space, "vmem") || !*type->space ? MEMORY_VMEM : MEMORY_HBM;
}

KernelBuffer *add_buffer(Lowering *lowering, int64_t value) {
    KernelProgram *kernel = lowering->kernel;
    const MlirType *type = get_value_type(kernel->module, value);
    if (kernel->buffers.count == MAX_BUFFERS)
        fail(lowering->ctx, "it has more than %d buffers", MAX_BUFFERS);
    PUSH(lowering->ctx, &kernel->buffers,
         (KernelBuffer){value, type, get_kernel_memory(type), .operand_index = -1, .result_index = -1,
                        .is_used = lowering->cost_model.use_counts[value], .buffer_count = 1});
    return &kernel->buffers.items[kernel->buffers.count - 1];
}

static void allocate_buffer(Lowering *lowering, int64_t value) {
    const KernelBuffer *buffer = add_buffer(lowering, value);
    if (buffer->memory == MEMORY_VMEM)
        lowering->allocated_bytes +=
            count_tiled_bytes(buffer->type->element, buffer->type->rank, buffer->type->dims);
    lowering->kernel->allocated_bytes = fmax(lowering->kernel->allocated_bytes, lowering->allocated_bytes);
}

// The buffers overlap in memory, so together they need at least as much as the largest.
static void allocate_union(Lowering *lowering, IntList values) {
    double base_bytes = lowering->allocated_bytes, peak_bytes = base_bytes;
    for (int i = 0; i < values.count; i++) {
        lowering->allocated_bytes = base_bytes;
        allocate_buffer(lowering, values.items[i]);
        peak_bytes = fmax(peak_bytes, lowering->allocated_bytes);
    }
    lowering->allocated_bytes = peak_bytes;
}

// Returns the register of operand segment `segment` of `op`, or -1 if that optional operand is absent.
static int32_t get_optional_operand(const Lowering *lowering, const MlirOp *op, int segment) {
    IntList counts = get_mlir_integers(lowering->ctx, op->attributes, "operandSegmentSizes");
    int64_t index = counts.count ? 0 : segment;
    for (int i = 0; i < segment && i < counts.count; i++)
        index += counts.items[i] != 0;
    bool is_present =
        index < op->operands.count && (!counts.count || (segment < counts.count && counts.items[segment]));
    return is_present ? get_register(lowering, op->operands.items[index]) : -1;
}

enum { DMA_SOURCE, DMA_SOURCE_SEMAPHORE, DMA_TARGET, DMA_TARGET_SEMAPHORE, DMA_DEVICE };

static void lower_dma(Lowering *lowering, const MlirOp *op) {
    KernelInstruction dma = {KERNEL_OP_DMA, .a = get_optional_operand(lowering, op, DMA_SOURCE),
                             .b = get_optional_operand(lowering, op, DMA_TARGET),
                             .c = get_optional_operand(lowering, op, DMA_DEVICE)};
    PUSH(lowering->ctx, &dma.list, get_optional_operand(lowering, op, DMA_SOURCE_SEMAPHORE));
    PUSH(lowering->ctx, &dma.list, get_optional_operand(lowering, op, DMA_TARGET_SEMAPHORE));
    if (dma.a < 0 || dma.b < 0)
        fail(lowering->ctx, "a DMA has no source or no target");
    lowering->kernel->is_remote |= dma.c >= 0;
    lowering->work.scalar_cycles += lowering->chip->kernel_copy_cycles;
    emit_barrier_instruction(lowering, dma);
}

// Depending on the Mosaic version, a wait has all of the DMA's operands, or only a semaphore and the arrays.
static void lower_wait(Lowering *lowering, const MlirOp *op) {
    KernelInstruction wait = {KERNEL_OP_WAIT, .b = -1};
    if (find_mlir_attribute(op->attributes, "wait_target")) {
        bool at_target = get_mlir_integer(op->attributes, "wait_target", 1);
        wait.a = get_optional_operand(lowering, op, at_target ? DMA_TARGET_SEMAPHORE : DMA_SOURCE_SEMAPHORE);
        wait.c = get_optional_operand(lowering, op, at_target ? DMA_TARGET : DMA_SOURCE);
    } else {
        wait.a = get_optional_operand(lowering, op, 0);
        wait.c = get_optional_operand(lowering, op, strcmp(op->name, "tpu.wait_dma2") ? 1 : 2);
    }
    if (wait.a < 0 || wait.c < 0)
        fail(lowering->ctx, "a wait has no semaphore or no array");
    emit_barrier_instruction(lowering, wait);
}

static void lower_semaphore_op(Lowering *lowering, const MlirOp *op, KernelOpcode opcode) {
    KernelInstruction instruction = {
        opcode, .a = get_optional_operand(lowering, op, 0), .b = get_optional_operand(lowering, op, 1),
        .c = opcode == KERNEL_OP_SIGNAL ? get_optional_operand(lowering, op, 2) : -1};
    if (instruction.a < 0 || instruction.b < 0)
        fail(lowering->ctx, "an op on a semaphore has no amount");
    lowering->kernel->is_remote |= instruction.c >= 0;
    emit_barrier_instruction(lowering, instruction);
}

static void lower_load(Lowering *lowering, const MlirOp *op) {
    KernelInstruction load = {KERNEL_OP_LOAD, .result = (int32_t)op->results.items[0],
                              .a = get_register(lowering, op->operands.items[0]),
                              .list = get_registers(lowering, op->operands, 1)};
    if (lowering->is_read_only[load.a] && load.list.count <= 2) {
        load.b = load.list.count > 0 ? (int32_t)load.list.items[0] : -1;
        load.c = load.list.count > 1 ? (int32_t)load.list.items[1] : -1;
        emit_pure_instruction(lowering, load, 1);
        return;
    }
    PUSH(lowering->ctx, &lowering->region->instructions, load);
    lowering->work.scalar_cycles += lowering->chip->kernel_scalar_cycles;
}

bool lower_memory_op(Lowering *lowering, const MlirOp *op) {
    const char *name = op->name;
    bool has_operand_and_result = op->operands.count && op->results.count == 1;
    KernelInstruction instruction = {.result = op->results.count ? (int32_t)op->results.items[0] : -1,
                                     .a = op->operands.count ? get_register(lowering, op->operands.items[0])
                                                             : -1};
    if (instruction.result >= 0 &&
        is_in_name_list(" memref.alloca tpu.sem_alloc tpu.sem_barrier tpu.internal_scratch ", name)) {
        allocate_buffer(lowering, instruction.result);
    } else if (instruction.result >= 0 && !strcmp(name, "tpu.alloca_union")) {
        allocate_union(lowering, op->results);
    } else if (has_operand_and_result && !strcmp(name, "memref.load")) {
        lower_load(lowering, op);
    } else if (op->operands.count >= 2 && !strcmp(name, "memref.store")) {
        instruction =
            (KernelInstruction){KERNEL_OP_STORE, .a = get_register(lowering, op->operands.items[1]),
                                .b = instruction.a, .list = get_registers(lowering, op->operands, 2)};
        PUSH(lowering->ctx, &lowering->region->instructions, instruction);
        lowering->work.scalar_cycles += lowering->chip->kernel_scalar_cycles;
    } else if (has_operand_and_result &&
               is_in_name_list(" tpu.memref_slice tpu.memref_squeeze tpu.memref_reshape tpu.memref_bitcast "
                               "tpu.reinterpret_cast tpu.erase_memref_layout memref.cast "
                               "memref.memory_space_cast tpu.annotate tpu.memref_pad ",
                               name)) {
        instruction.opcode = strcmp(name, "tpu.memref_slice") ? KERNEL_OP_RESHAPE : KERNEL_OP_SLICE;
        instruction.list = get_registers(lowering, op->operands, 1);
        PUSH(lowering->ctx, &lowering->region->instructions, instruction);
    } else if (!strcmp(name, "tpu.enqueue_dma")) {
        lower_dma(lowering, op);
    } else if (is_in_name_list(" tpu.wait_dma tpu.wait_dma2 ", name)) {
        lower_wait(lowering, op);
    } else if (is_in_name_list(" tpu.sem_signal tpu.sem_wait ", name)) {
        lower_semaphore_op(lowering, op, strcmp(name, "tpu.sem_wait") ? KERNEL_OP_SIGNAL : KERNEL_OP_WAIT);
    } else {
        return false;
    }
    return true;
}
