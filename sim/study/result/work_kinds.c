// Classifies tasks into the kinds of work that have residuals in configs/ranges.csv.
#include "study/result/work_kinds.h"

#include "chip/convolution.h"
#include "kernel/report.h"

const char *const work_kind_names[WORK_KIND_COUNT] = {
    [WORK_VECTOR] = "vector ops",
    [WORK_COMPUTE_BOUND_VECTOR] = "compute-bound vector ops",
    [WORK_SMALL] = "small ops",
    [WORK_RELAYOUT] = "changes of layout",
    [WORK_PREFETCH] = "prefetches",
    [WORK_PLAIN_MATMUL] = "plain matmuls",
    [WORK_CONVERTING_MATMUL] = "matmuls that convert much",
    [WORK_FUSED_MATMUL] = "fused matmuls",
    [WORK_BATCHED_MATMUL] = "batched matmuls",
    [WORK_SMALL_MATMUL] = "small batched matmuls",
    [WORK_VECTOR_MATMUL] = "matmuls that wait for vector work",
    [WORK_CONVOLUTION] = "convolutions",
    [WORK_RAGGED] = "ragged dots",
    [WORK_GATHER] = "gathers and scatters",
    [WORK_IRREGULAR] = "ops with algorithms of their own",
    [WORK_ANALYTICAL_KERNEL] = "kernels without a body",
    [WORK_INTERPRETED_KERNEL] = "kernels with a body",
    [WORK_VECTOR_KERNEL] = "kernels with little MXU work",
    [WORK_SPARSECORE] = "SparseCore ops",
    [WORK_HOST] = "host transfers",
    [WORK_ICI] = "collectives within a slice",
    [WORK_DCN] = "collectives between slices",
};

// False for a plain matmul, which XLA also represents as a convolution.
static bool is_spatial_convolution(const Instruction *convolution) {
    GemmShape gemm = {0};
    for (int i = 0; i < convolution->attributes->window.count; i++)
        if (convolution->attributes->window.items[i].size > 1 &&
            select_gemm_dimension(convolution, i, &gemm) == &gemm.m)
            return true;
    return false;
}

static WorkKind classify_instruction(const Instruction *instruction) {
    if (is_fusion_with_body(instruction)) {
        InstructionList body = instruction->called.items[0]->instructions;
        WorkKind kind = WORK_VECTOR;
        bool has_vector_work = false;
        for (int i = 0; i < body.count; i++) {
            WorkKind inner = classify_instruction(body.items[i]);
            kind = inner > kind ? inner : kind;
            has_vector_work |= get_op_kind(body.items[i]) != KIND_NOP && inner == WORK_VECTOR &&
                               body.items[i]->opcode != OP_CONVERT;
        }
        return kind == WORK_PLAIN_MATMUL && has_vector_work ? WORK_FUSED_MATMUL : kind;
    }
    if (is_custom_call(instruction, "tpu_custom_call"))
        return WORK_ANALYTICAL_KERNEL;
    if (instruction->opcode == OP_RAGGED_DOT)
        return WORK_RAGGED;
    if (instruction->attributes->dot && instruction->attributes->dot->lhs_batch.count)
        return WORK_BATCHED_MATMUL;
    if (instruction->opcode == OP_CONVOLUTION && is_spatial_convolution(instruction))
        return WORK_CONVOLUTION;
    if (get_op_kind(instruction) == KIND_MATMUL)
        return WORK_PLAIN_MATMUL;
    if (instruction->opcode == OP_GATHER || instruction->opcode == OP_SCATTER)
        return WORK_GATHER;
    if (get_op_kind(instruction) == KIND_SPECIAL || instruction->opcode == OP_REDUCE_WINDOW)
        return WORK_IRREGULAR;
    return WORK_VECTOR;
}

static bool is_relayout(const Instruction *op) {
    const Instruction *root = is_fusion_with_body(op) ? op->called.items[0]->root : op;
    return root->opcode == OP_COPY || root->opcode == OP_RESHAPE || root->opcode == OP_TRANSPOSE;
}

// No MXU supports f16, so such an operand is converted.
static bool has_f16_operand(const Instruction *op) {
    for (int i = 0; i < op->operands.count; i++)
        if (op->operands.items[i]->shape->type == TYPE_F16)
            return true;
    return false;
}

static WorkKind classify_op(const Instruction *op, const OpCost *cost) {
    const double small_matmul_threshold_s = 100e-6;
    WorkKind kind = classify_instruction(op);
    if (kind == WORK_VECTOR && cost->flops > 0) // a fusion from a profile, which has no body
        kind = WORK_FUSED_MATMUL;
    if (cost->bound == BOUND_LATENCY && (kind == WORK_VECTOR || kind == WORK_FUSED_MATMUL))
        return WORK_SMALL;
    if (kind == WORK_VECTOR && is_relayout(op))
        return WORK_RELAYOUT;
    if (kind == WORK_VECTOR && cost->bound == BOUND_VPU)
        return WORK_COMPUTE_BOUND_VECTOR;
    if ((kind == WORK_PLAIN_MATMUL && cost->vpu_s > cost->time_s / 4) ||
        ((kind == WORK_PLAIN_MATMUL || kind == WORK_FUSED_MATMUL) && has_f16_operand(op)))
        return WORK_CONVERTING_MATMUL;
    if (kind == WORK_BATCHED_MATMUL && cost->time_s < small_matmul_threshold_s)
        return WORK_SMALL_MATMUL;
    if ((kind == WORK_BATCHED_MATMUL || kind == WORK_FUSED_MATMUL) && cost->bound == BOUND_VPU)
        return WORK_VECTOR_MATMUL;
    return kind;
}

WorkKind classify_task(const Task *task) {
    if (task->communication)
        return task->stream == STREAM_DCN ? WORK_DCN : WORK_ICI;
    if (task->cost.kernel)
        return task->cost.kernel->mxu_s < task->cost.kernel->time_s / 3 ? WORK_VECTOR_KERNEL
                                                                        : WORK_INTERPRETED_KERNEL;
    if (task->stream == STREAM_SPARSECORE || task->cost.bound == BOUND_SPARSECORE)
        return WORK_SPARSECORE;
    if (task->stream == STREAM_HOST || task->cost.bound == BOUND_PCIE)
        return WORK_HOST;
    if (task->stream == STREAM_DMA)
        return WORK_PREFETCH;
    return task->kind == TASK_COMPUTE ? classify_op(task->instruction, &task->cost) : WORK_SMALL;
}
