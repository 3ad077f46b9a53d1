// The resource usage of KIND_SPECIAL ops: dispatch, scans, random numbers, FFTs and custom calls.
#include <math.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "chip/cost_analysis/algorithms.h"
#include "chip/layout.h"

static void add_combiner(const Chip *chip, const Instruction *op, int index, double registers,
                         RoleUsage *role_usage) {
    VectorWork per_register = count_combiner_work(chip, op, index);
    add_vector_work(&role_usage->vector, &per_register, registers);
}

static void add_select_and_scatter(const Chip *chip, const Instruction *op, RoleUsage *role_usage) {
    double tap_count = count_array_registers(get_operand(op, 1)->shape);
    for (int i = 0; i < op->attributes->window.count; i++)
        tap_count *= (double)op->attributes->window.items[i].size;
    // The first pass selects a value and its index; the second compares each tap with that index and updates
    // it.
    add_combiner(chip, op, 0, tap_count, role_usage);
    add_combiner(chip, op, 1, tap_count, role_usage);
    add_vector_work(&role_usage->vector, &(VectorWork){.alu = 4, .loads = 2, .stores = 1}, tap_count);
}

// XLA splits a long scan into blocks of LANES elements and scans each block. It then reads the block totals
// and adds them in another pass. Along the lanes, the split and the concatenation each take a copy, and also
// a reshape unless the array is a single row.
void add_scan_passes(const Instruction *op, OpResourceUsage *usage) {
    const Shape *array = get_operand(op, 0)->shape;
    int dimension = find_scan_dimension(op);
    if (dimension < 0 || array->dims[dimension] <= LANES)
        return;
    double pass_count = 1;
    if (dimension == get_minor_dimensions(array).lane)
        pass_count += count_shape_elements(array) == array->dims[dimension] ? 2 : 4;
    add_read(&usage->extra_passes, array, pass_count + 1);
    add_write(&usage->extra_passes, array, pass_count);
}

// Each radix-128 stage is a complex matmul by a DFT matrix, padded to the MXU, followed by a transpose. Each
// of the two is a pass over the array.
static void add_fft(const Chip *chip, const Instruction *fft, RoleUsage *role_usage, OpResourceUsage *usage) {
    double stage_count = 0, elements = (double)count_shape_elements(fft->shape);
    for (int i = 0; i < fft->attributes->slice_sizes.count; i++)
        stage_count += ceil(log2(fmax(2, (double)fft->attributes->slice_sizes.items[i])) / log2(LANES));
    constexpr int FLOPS_PER_COMPLEX_MAC = 8;
    double padding = fmax(1, chip->mxu_columns / (double)LANES);
    add_highest_precision_flops(
        chip, TYPE_F32, stage_count * elements * FLOPS_PER_COMPLEX_MAC * chip->mxu_rows * padding, usage);
    add_read(&role_usage->traffic, fft->shape, stage_count - 1);
    add_write(&role_usage->traffic, fft->shape, stage_count - 1);
    add_read(&usage->extra_passes, fft->shape, stage_count);
    add_write(&usage->extra_passes, fft->shape, stage_count);
    add_vector_work(&role_usage->vector, &(VectorWork){.alu = 6, .cross_lane = 2},
                    stage_count * count_array_registers(fft->shape));
}

static void add_batch_norm(const Instruction *op, RoleUsage *role_usage) {
    const Shape *input = get_operand(op, 0)->shape;
    role_usage->vector.alu += 6 * count_array_registers(input);
    if (op->opcode != OP_BATCH_NORM_INFERENCE) // computing the statistics is an extra pass
        add_read(&role_usage->traffic, input, op->opcode == OP_BATCH_NORM_GRAD ? 2 : 1);
}

static void mark_unmeasured(ChipModel *model, const Instruction *op, OpResourceUsage *usage) {
    usage->unmeasured_op_count++;
    add_warning(model->ctx, "%s is timed from its textbook algorithm, which no measurement has checked",
                op->opcode == OP_CUSTOM_CALL ? op->attributes->variant : get_opcode_name(op));
}

// approx_max_k: each value is compared with its bin's running maximum; two selects update value and index.
static void add_partial_reduce(ChipModel *model, const Instruction *call, RoleUsage *role_usage,
                               OpResourceUsage *usage) {
    double registers = count_array_registers(get_operand(call, 0)->shape);
    add_combiner(model->chip, call, 0, registers, role_usage);
    role_usage->vector.alu += 2 * registers;
    mark_unmeasured(model, call, usage);
}

// The two words of a 64-bit element are adjacent in memory, so separating or interleaving them moves every
// word across the lanes. The count is from the times of X64Split and X64Combine on v6e.
static void add_word_conversion(const Instruction *call, RoleUsage *role_usage) {
    constexpr int CROSS_LANE_OP_COUNT = 23;
    role_usage->vector.cross_lane += CROSS_LANE_OP_COUNT * count_packed_registers(call->shape);
}

static void add_custom_call(ChipModel *model, const Instruction *call, RoleUsage *role_usage,
                            OpResourceUsage *usage) {
    const char *target = call->attributes->variant ? call->attributes->variant : "";
    bool is_word_conversion = is_custom_call(call, "X64Combine") || is_custom_call(call, "X64SplitHigh") ||
                              is_custom_call(call, "X64SplitLow");
    if (is_custom_call(call, "TopK") && call->operands.count)
        add_top_k_usage(model->chip, call, role_usage);
    else if (is_custom_call(call, "PartialReduce") && call->operands.count)
        add_partial_reduce(model, call, role_usage, usage);
    else if (add_factorization_usage(model->chip, call, role_usage, usage))
        mark_unmeasured(model, call, usage);
    else if (is_word_conversion)
        add_word_conversion(call, role_usage);
    else if (!add_block_factorization_usage(model->chip, call, role_usage) && !is_free_custom_call(call)) {
        usage->unmodeled_op = call;
        add_warning(model->ctx, "the custom call %s is unknown, so only its operands and results are timed",
                    target);
    }
}

void add_special_op_usage(ChipModel *model, const Instruction *op, RoleUsage *role_usage,
                          OpResourceUsage *usage) {
    constexpr int THREEFRY_OP_COUNT = 60;
    const Chip *chip = model->chip;
    switch (op->opcode) {
    case OP_GATHER:
        add_gather_usage(chip, op, role_usage, usage);
        break;
    case OP_SCATTER:
        add_scatter_usage(chip, op, role_usage, usage);
        break;
    case OP_SELECT_AND_SCATTER:
        add_select_and_scatter(chip, op, role_usage);
        break;
    case OP_SORT:
        add_sort_usage(chip, op, role_usage, usage);
        break;
    case OP_TOPK:
        add_top_k_usage(chip, op, role_usage);
        break;
    case OP_RNG:
    case OP_RNG_BIT_GENERATOR:
        role_usage->vector.alu += THREEFRY_OP_COUNT * count_array_registers(op->shape);
        break;
    case OP_BATCH_NORM_TRAINING:
    case OP_BATCH_NORM_INFERENCE:
    case OP_BATCH_NORM_GRAD:
        add_batch_norm(op, role_usage);
        break;
    case OP_SCAN:
        add_combiner(chip, op, 0, 2 * count_array_registers(op->shape), role_usage);
        mark_unmeasured(model, op, usage);
        break;
    case OP_FFT:
        add_fft(chip, op, role_usage, usage);
        mark_unmeasured(model, op, usage);
        break;
    case OP_CHOLESKY:
    case OP_TRIANGULAR_SOLVE:
        add_triangular_usage(chip, op, role_usage, usage);
        mark_unmeasured(model, op, usage);
        break;
    case OP_INFEED:
        role_usage->traffic.from_host_bytes += (double)get_shape_bytes(op->shape);
        break;
    case OP_OUTFEED:
        role_usage->traffic.to_host_bytes += (double)get_shape_bytes(get_operand(op, 0)->shape);
        break;
    case OP_CUSTOM_CALL:
        add_custom_call(model, op, role_usage, usage);
        break;
    default:
        usage->unmodeled_op = op;
        add_warning(model->ctx, "%s is not modelled, so only its operands and results are timed",
                    get_opcode_name(op));
    }
}

bool is_free_custom_call(const Instruction *call) {
    static const char *const targets[] = {
        "AllocateBuffer",
        "AssumeGatherIndicesInBound",
        "ConcatBitcast",
        "GatherScatterIndicesBitpacked",
        "Noop",
        "InspectSharding",
        "shape_assertion",
        "AsyncCollectiveStart",
        "AsyncCollectiveDone",
        "PrepareAsyncCallStart",
        "PrepareAsyncCallDone",
        "Sharding",
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "LayoutConstraint",
        "Pin",
        "Unpin",
        "CreateBuffer",
        "annotate_device_placement",
    };
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (is_custom_call(call, targets[i]))
            return true;
    return call->attributes->variant && starts_with(call->attributes->variant, "xla.sdy.");
}
