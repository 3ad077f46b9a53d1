// A kernel's matmuls, convolutions and explicit MXU ops, on the chip's own MXU model.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "chip/mxu.h"
#include "kernel/body/bundles.h"

// The lists of #tpu.dot_dimension_numbers that are used here.
constexpr int LHS_CONTRACTING = 0;
constexpr int RHS_CONTRACTING = 1;
constexpr int LHS_BATCH = 5;

constexpr int FP32_PASS_COUNT = 6;

// Returns a bit mask of the dimensions in list `list_index` of a string such as "<[1], [0], ...>".
static unsigned parse_dimension_mask(const char *string, int list_index) {
    for (int i = 0; string && i <= list_index; i++)
        string = strchr(string + (i > 0), '[');
    unsigned dimensions = 0;
    for (char *end; string && *string && *string != ']'; string = end) {
        long dimension = strtol(string + 1, &end, 10);
        if (end == string + 1)
            break;
        dimensions |= dimension >= 0 && dimension < MAX_RANK ? 1U << dimension : 0;
    }
    return dimensions;
}

static int64_t multiply_dimensions(const MlirType *type, unsigned dimensions) {
    int64_t size = 1;
    for (int d = 0; d < type->rank; d++)
        size *= dimensions >> d & 1 ? max_int(type->dims[d], 1) : 1;
    return size;
}

static unsigned get_lane_mask(const MlirType *type) {
    return type->rank > 0 && type->rank <= MAX_RANK ? 1U << (type->rank - 1) : 1;
}

static const MlirType *get_operand_type(const VectorCostModel *cost_model, const MlirOp *op, int index) {
    return get_value_type(cost_model->module, op->operands.items[index]);
}

static void add_flops(const Chip *chip, const GemmShape *gemm, CoreWork *work) {
    double rows = 2 * (double)gemm->batch * (double)gemm->m;
    work->flops += rows * (double)gemm->k * (double)gemm->n;
    work->padded_flops +=
        rows * (double)round_up(gemm->k, chip->mxu_rows) * (double)round_up(gemm->n, chip->mxu_columns);
}

// The RHS is stationary. Only the registers that hold it are pushed, and when it is transposed each of those
// holds columns of a tile, so a narrow one loads faster.
static PipelinedMatmul schedule_gemm(const Chip *chip, GemmShape gemm, bool is_rhs_transposed) {
    gemm.stationary = STATIONARY_RHS;
    MxuSchedule schedule = schedule_mxus(chip, &gemm);
    if (is_rhs_transposed) {
        int64_t used_columns = round_up(ceil_div(gemm.n, ceil_div(gemm.n, chip->mxu_columns)), SUBLANES);
        int64_t rate = chip->mxu_weight_rows * gemm.speedup * chip->mxu_columns / used_columns;
        schedule.array.weight_rows_per_cycle =
            (int)max_int(schedule.array.weight_rows_per_cycle, min_int(rate, chip->mxu_rows));
    }
    return estimate_pipelined_schedule(schedule);
}

static void add_gemm(const VectorCostModel *cost_model, const MlirOp *op, GemmShape gemm,
                     bool is_rhs_transposed, CoreWork *work) {
    const Chip *chip = cost_model->chip;
    bool is_precise = strstr(get_mlir_string(op->attributes, "precision"), "fp32");
    set_gemm_types(chip, &gemm, get_operand_type(cost_model, op, 0)->element,
                   get_operand_type(cost_model, op, 1)->element, is_precise ? FP32_PASS_COUNT : 1);
    PipelinedMatmul matmul = schedule_gemm(chip, gemm, is_rhs_transposed);
    if (matmul.cycles > work->longest_matmul.cycles) {
        work->longest_gemm = gemm;
        work->longest_matmul = matmul;
    }
    work->mxu_cycles += matmul.cycles;
    double weight_register_count = (double)gemm.batch * (double)gemm.pass_count *
                                   (double)ceil_div(gemm.k, SUBLANES) * (double)ceil_div(gemm.n, LANES);
    work->vector.alu += chip->kernel_weight_push_ops * weight_register_count;
    add_flops(chip, &gemm, work);
}

static void add_matmul(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work) {
    const MlirType *lhs = get_operand_type(cost_model, op, 0), *rhs = get_operand_type(cost_model, op, 1);
    const char *numbers = get_mlir_string(op->attributes, "dimension_numbers");
    unsigned contracted = *numbers ? parse_dimension_mask(numbers, LHS_CONTRACTING) : get_lane_mask(lhs);
    GemmShape gemm = {.batch = multiply_dimensions(lhs, parse_dimension_mask(numbers, LHS_BATCH)),
                      .k = multiply_dimensions(lhs, contracted)};
    gemm.m = max_int(multiply_dimensions(lhs, ~0U) / gemm.batch / gemm.k, 1);
    gemm.n = max_int(multiply_dimensions(rhs, ~0U) / gemm.batch / gemm.k, 1);
    bool is_rhs_transposed = parse_dimension_mask(numbers, RHS_CONTRACTING) & get_lane_mask(rhs);
    add_gemm(cost_model, op, gemm, is_rhs_transposed, work);
    // The MXU can transpose its weights as they are pushed, but the XLU has to transpose the LHS.
    if (!(contracted & get_lane_mask(lhs)))
        work->vector.cross_lane += count_packed_vector_registers(cost_model, op->operands.items[0]);
    if (is_rhs_transposed)
        work->mxu_cycles += cost_model->chip->kernel_turned_weight_cycles *
                            count_packed_vector_registers(cost_model, op->operands.items[1]);
}

// One matmul for each tap of the window, on a shifted copy of the input. The dimension numbers are
// "<batch, feature, [spatial], input feature, output feature, [spatial], batch, feature, [spatial]>".
static void add_convolution(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work) {
    constexpr int RHS_SPATIAL = 1;
    constexpr int SHIFT_OP_COUNT = 2; // a sublane rotation and a select
    const MlirType *rhs = get_operand_type(cost_model, op, 1);
    const char *numbers = get_mlir_string(op->attributes, "dimension_numbers"),
               *lhs_end = strstr(numbers, "],");
    long input_feature = lhs_end ? strtol(lhs_end + 2, nullptr, 10) : 0;
    GemmShape gemm = {.batch = multiply_dimensions(rhs, parse_dimension_mask(numbers, RHS_SPATIAL)),
                      .k = multiply_dimensions(rhs, 1U << (input_feature & 31))};
    gemm.n = max_int(multiply_dimensions(rhs, ~0U) / gemm.batch / gemm.k, 1);
    gemm.m = max_int(
        multiply_dimensions(get_value_type(cost_model->module, op->results.items[0]), ~0U) / gemm.n, 1);
    add_gemm(cost_model, op, gemm, false, work);
    work->vector.alu += SHIFT_OP_COUNT * (double)(gemm.batch - 1) *
                        count_packed_vector_registers(cost_model, op->operands.items[0]);
}

// A push of weights or a stream of LHS rows, on the MXU that the op names. A pop only adds latency.
static void add_explicit_op(const VectorCostModel *cost_model, const MlirOp *op, bool is_push,
                            CoreWork *work) {
    const Chip *chip = cost_model->chip;
    const MlirType *type = get_operand_type(cost_model, op, 0);
    GemmShape gemm = {
        .batch = 1, .k = multiply_dimensions(type, get_lane_mask(type)), .n = chip->mxu_columns};
    gemm.m = max_int(multiply_dimensions(type, ~0U) / gemm.k, 1);
    set_gemm_types(chip, &gemm, type->element, type->element, 1);
    double rows = (double)gemm.m * (double)ceil_div(gemm.k, chip->mxu_rows) / (double)gemm.speedup;
    uint64_t index = (uint64_t)get_mlir_integer(op->attributes, "mxu_index", 0) % (uint64_t)chip->mxu_count;
    ExplicitMxuWork *mxu = &work->explicit_mxus[index % MAX_EXPLICIT_MXUS];
    if (is_push) {
        mxu->push_cycles += rows / chip->mxu_weight_rows;
        return;
    }
    mxu->stream_cycles += rows / chip->mxu_input_rows;
    add_flops(chip, &gemm, work);
}

bool add_mxu_op(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work) {
    bool is_binary = op->operands.count >= 2 && op->results.count == 1;
    bool is_push = !strcmp(op->name, "tpu.matmul_push_rhs");
    if (is_binary && !strcmp(op->name, "tpu.matmul"))
        add_matmul(cost_model, op, work);
    else if (is_binary && !strcmp(op->name, "tpu.conv"))
        add_convolution(cost_model, op, work);
    else if (op->operands.count &&
             (is_push || is_in_name_list(" tpu.matmul_acc_lhs tpu.matmul_lhs_fifo ", op->name)))
        add_explicit_op(cost_model, op, is_push, work);
    else
        return is_in_name_list(" tpu.matmul_pop tpu.matmul_pop_fifo ", op->name);
    return true;
}
