// Dispatches each instruction to its cost model: SparseCore lookup, DMA, or TensorCore resource usage.
#include "chip/cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "chip/layout.h"
#include "chip/pipeline.h"

ChipModel *create_chip_model(Context *ctx, const Chip *chip, bool is_cycle_level, int max_thread_count) {
    ChipModel *model = NEW(ctx, ChipModel);
    *model = (ChipModel){
        .ctx = ctx, .chip = chip, .is_cycle_level = is_cycle_level, .max_thread_count = max_thread_count};
    return model;
}

double get_resident_vmem_bytes(const Chip *chip) {
    return chip->vmem_size * (1 - chip->vmem_scoped_share) * get_cores_per_device(chip);
}

// Returns the lower of the matmul's costs on the MXUs and on the vector unit.
static OpCost choose_matmul_unit(ChipModel *model, const OpResourceUsage *usage) {
    OpCost on_mxu = estimate_matmul_cost(model, usage);
    const VectorWork *work = &usage->gemm_on_vpu;
    if (work->alu == 0 || estimate_vector_time(model->chip, work) >= on_mxu.time_s)
        return on_mxu;
    OpResourceUsage vpu_usage = *usage;
    add_vector_work(&vpu_usage.roles[ROLE_EPILOGUE].vector, work, 1);
    OpCost on_vpu = estimate_streaming_cost(model, &vpu_usage);
    return on_vpu.time_s < on_mxu.time_s ? on_vpu : on_mxu;
}

static OpCost estimate_usage_cost(ChipModel *model, OpResourceUsage usage) {
    OpCost cost =
        usage.gemm.batch ? choose_matmul_unit(model, &usage) : estimate_streaming_cost(model, &usage);
    cost.unmodeled_op = usage.unmodeled_op;
    double vmem_s =
        compute_vmem_bytes(&cost) / (model->chip->vmem_bandwidth * get_cores_per_device(model->chip));
    if (vmem_s > cost.time_s - cost.startup_s) {
        cost.time_s = cost.startup_s + vmem_s;
        cost.bound = BOUND_HBM;
        cost.note = "bound by VMEM bandwidth";
    }
    if (usage.unmeasured_op_count)
        add_unmeasured_error(&cost.bounds, ASSUMPTION_UNMEASURED_MODEL);
    return cost;
}

// `usage` describes the op in model->graph. A DMA whose address is computed at run time cannot be issued
// early, so it waits for dma.dynamic_latency if that is longer than dma.latency.
static OpCost estimate_graph_cost(ChipModel *model, OpResourceUsage usage) {
    double extra_s = count_dynamic_hbm_directions(&model->graph) *
                     fmax(0, model->chip->dma_dynamic_latency - model->chip->dma_latency);
    OpCost cost = estimate_usage_cost(model, usage);
    cost.startup_s += extra_s;
    cost.time_s += extra_s;
    return cost;
}

// Returns the cost of a DMA of `part`, which is `source` or a slice of it, to the memory of `destination`.
static OpCost estimate_transfer_cost(const Chip *chip, const Shape *source, const Shape *part,
                                     const Shape *destination) {
    Traffic traffic = {0};
    SliceRegion from = compute_slice_region(source, part), to = compute_slice_region(destination, part);
    add_read(&traffic, source, source->type == TYPE_TUPLE ? 1 : from.fraction);
    add_write(&traffic, destination, destination->type == TYPE_TUPLE ? 1 : to.fraction);
    return estimate_dma_cost(chip, &traffic);
}

static OpCost estimate_host_transfer_cost(const Chip *chip, const Shape *data, bool to_host) {
    double bytes = (double)get_shape_bytes(data);
    if (to_host)
        return estimate_dma_cost(chip, &(Traffic){.read_bytes = bytes, .to_host_bytes = bytes});
    return estimate_dma_cost(chip, &(Traffic){.from_host_bytes = bytes, .written_bytes = bytes});
}

// The core waits for the operands to reach the host, and then for the results to come back.
static OpCost estimate_callback_cost(const Chip *chip, const Instruction *call) {
    double operand_bytes = 0;
    for (int i = 0; i < call->operands.count; i++)
        operand_bytes += (double)get_shape_bytes(get_operand(call, i)->shape);
    OpCost cost =
        estimate_dma_cost(chip, &(Traffic){.read_bytes = operand_bytes, .to_host_bytes = operand_bytes});
    OpCost reply = estimate_host_transfer_cost(chip, call->shape, false);
    cost.time_s += reply.time_s;
    cost.startup_s += reply.startup_s;
    cost.hbm_s += reply.hbm_s;
    cost.hbm_bytes += reply.hbm_bytes;
    cost.from_host_s = reply.from_host_s;
    cost.bound = cost.time_s < 2 * cost.startup_s ? BOUND_LATENCY : BOUND_PCIE;
    return cost;
}

static bool is_host_callback(const Instruction *instruction) {
    const char *target = instruction->attributes->variant;
    return instruction->opcode == OP_CUSTOM_CALL && target && starts_with(target, "xla_") &&
           strstr(target, "_python_") && ends_with(target, "_callback");
}

static OpCost estimate_custom_call_cost(ChipModel *model, const Instruction *call) {
    if (is_free_custom_call(call))
        return (OpCost){0};
    if (is_host_callback(call))
        return estimate_callback_cost(model->chip, call);
    if (is_custom_call(call, "MoveToHost") || is_custom_call(call, "MoveToDevice"))
        return estimate_host_transfer_cost(model->chip, call->shape, is_custom_call(call, "MoveToHost"));
    return estimate_usage_cost(model, analyze_op_usage(model, call));
}

// The result of an async-start is ((operands), result, context).
static OpCost estimate_async_cost(ChipModel *model, const Instruction *start) {
    const Instruction *inner = start->called.count ? start->called.items[0]->root : nullptr;
    const Shape *result = start->shape->element_count > 1 ? start->shape->elements[1] : start->shape;
    if (start->attributes->thread && !strcmp(start->attributes->thread, "host"))
        add_warning(model->ctx,
                    "computation on the host is not modelled; it is timed as if it ran on the chip");
    bool is_transfer =
        !inner || inner->opcode == OP_SLICE || inner->opcode == OP_DYNAMIC_SLICE || inner->opcode == OP_COPY;
    if (is_transfer && start->operands.count)
        return estimate_transfer_cost(model->chip, get_operand(start, 0)->shape, result, result);
    if (!inner)
        return (OpCost){0};
    if (inner->opcode == OP_DYNAMIC_UPDATE_SLICE)
        return estimate_transfer_cost(model->chip, get_operand(inner, 1)->shape, get_operand(inner, 1)->shape,
                                      result);
    if (inner->opcode == OP_CUSTOM_CALL)
        return estimate_custom_call_cost(model, inner);
    Instruction as_fusion = *start;
    as_fusion.opcode = OP_FUSION;
    as_fusion.shape = inner->shape;
    return estimate_usage_cost(model, analyze_op_usage(model, &as_fusion));
}

static OpCost estimate_copy_cost(ChipModel *model, const Instruction *start, const Shape *destination) {
    OpCost cost = estimate_transfer_cost(model->chip, get_operand(start, 0)->shape,
                                         get_operand(start, 0)->shape, destination);
    const char *consumer_flops = get_frontend_attribute(start, CONSUMER_FLOPS);
    if (consumer_flops && cost.bound == BOUND_HBM) {
        double flops_per_byte = strtod(consumer_flops, nullptr) / cost.hbm_bytes;
        cost.note = format_string(model->ctx, "copied in before the matmul starts; %s",
                                  format_intensity_note(model->ctx, model->chip, flops_per_byte, 1));
    }
    return cost;
}

static OpCost estimate_start_cost(ChipModel *model, const Instruction *start) {
    const Shape *first = start->shape->element_count ? start->shape->elements[0] : start->shape;
    // The copy is skipped if the argument is the buffer of the previous run. That is assumed for CMEM, as in
    // all measurements of v4; the measurements of VMEM have fresh buffers.
    if (start->attributes->cross_program_prefetch && first->memory_space == SPACE_CMEM)
        return (OpCost){};
    if (start->attributes->host_transfer) // a send or a recv
        return estimate_host_transfer_cost(model->chip, first, start->opcode == OP_SEND);
    if (start->opcode == OP_COPY_START)
        return estimate_copy_cost(model, start, first);
    return start->opcode == OP_ASYNC_START ? estimate_async_cost(model, start) : (OpCost){0};
}

// Arithmetic on scalars, and a copy of one, runs on the scalar unit, between the ops.
static bool is_scalar_op(const Instruction *instruction) {
    bool is_scalar = get_op_kind(instruction) == KIND_ELEMENTWISE || instruction->opcode == OP_FUSION ||
                     (instruction->opcode == OP_COPY && !instruction->shape->element_count &&
                      instruction->shape->memory_space != SPACE_HOST &&
                      get_operand(instruction, 0)->shape->memory_space != SPACE_HOST);
    for (int i = 0; i < instruction->operands.count && is_scalar; i++)
        is_scalar = find_largest_array(get_operand(instruction, i)->shape)->rank == 0;
    return is_scalar && find_largest_array(instruction->shape)->rank == 0;
}

// Constants, parameters and the results of scalar ops are assumed to be in SMEM.
static bool is_scalar_in_hbm(const Instruction *value) {
    if (value->shape->rank > 0 || value->shape->type == TYPE_TUPLE || value->shape->memory_space != SPACE_HBM)
        return false;
    while (value->opcode == OP_BITCAST || value->opcode == OP_GET_TUPLE_ELEMENT)
        value = get_operand(value, 0);
    return value->opcode == OP_FUSION && !is_scalar_op(value);
}

// Scalar operands are loaded serially. The first load is included in startup_s.
static OpCost estimate_fusion_cost(ChipModel *model, const Instruction *fusion) {
    OpResourceUsage usage = analyze_op_usage(model, fusion);
    int scalar_count = 0;
    for (int i = 0; i < fusion->operands.count; i++)
        scalar_count += is_scalar_in_hbm(get_operand(fusion, i));
    if (scalar_count > 1) {
        usage.serial_cycles += (scalar_count - 1) * model->chip->dma_scalar_latency * model->chip->clock;
        usage.serial_note = "loads its scalar operands from HBM one at a time";
    }
    return estimate_graph_cost(model, usage);
}

// Only a custom fusion can hold a kernel or run on a SparseCore.
static bool is_plain_fusion(const Instruction *instruction) {
    const char *kind = instruction->attributes->variant;
    return is_fusion_with_body(instruction) && kind && strcmp(kind, "kCustom") != 0;
}

static bool has_no_cost(const Instruction *instruction) {
    OpKind kind = get_op_kind(instruction);
    return instruction->opcode != OP_UNKNOWN &&
           (kind == KIND_NOP || kind == KIND_COLLECTIVE || kind == KIND_DONE);
}

bool can_be_kernel(const Instruction *instruction) {
    return !has_no_cost(instruction) && !is_scalar_op(instruction) && !is_plain_fusion(instruction);
}

OpCost estimate_chip_op_cost(ChipModel *model, const Instruction *instruction) {
    if (has_no_cost(instruction))
        return (OpCost){0};
    if (is_scalar_op(instruction))
        return (OpCost){.time_s = model->chip->dma_issue, .startup_s = model->chip->dma_issue};
    if (is_plain_fusion(instruction))
        return estimate_fusion_cost(model, instruction);

    if (is_sparsecore_op(model->chip, instruction) || is_embedding_call(instruction))
        return estimate_sparsecore_cost(model->ctx, model->chip, instruction);
    if (get_op_kind(instruction) == KIND_START)
        return estimate_start_cost(model, instruction);
    if (instruction->opcode == OP_CUSTOM_CALL)
        return estimate_custom_call_cost(model, instruction);
    if (instruction->opcode == OP_FUSION && !instruction->called.count)
        return estimate_usage_cost(model, infer_declared_usage(model, instruction));
    return estimate_graph_cost(model, analyze_op_usage(model, instruction));
}
