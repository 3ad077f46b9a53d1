// Reduces a dot or a convolution to batch x M x N x K, and distributes its weight tiles across the MXUs.
#include "chip/mxu.h"

#include <math.h>

#include "base/arithmetic.h"
#include "chip/convolution.h"
#include "chip/layout.h"
#include "hlo/counts.h"

static int64_t multiply_dimensions(const Instruction *dot, int operand_index, IntList dimensions) {
    int64_t size = 1;
    for (int i = 0; i < dimensions.count; i++)
        size *= get_dense_size(dot, operand_index, (int)dimensions.items[i]);
    return size;
}

static int64_t count_dense_elements(const Instruction *dot, int operand_index) {
    int64_t elements = 1;
    for (int i = 0; i < get_operand(dot, operand_index)->shape->rank; i++)
        elements *= get_dense_size(dot, operand_index, i);
    return elements;
}

// A row tile that spans a group boundary is computed for both groups. The extra rows are ignored if the op
// has an explicit tiling.
static int64_t add_boundary_rows(const Instruction *ragged, int64_t rows) {
    return get_frontend_attribute(ragged, RAGGED_TILING) ? rows : rows + min_int(rows, RAGGED_TILE_ROWS) / 2;
}

static GemmShape get_dot_gemm_shape(const Instruction *dot) {
    const DotDimensions *dimensions = dot->attributes->dot;
    GemmShape gemm = {.batch = multiply_dimensions(dot, 0, dimensions->lhs_batch),
                      .k = multiply_dimensions(dot, 0, dimensions->lhs_contracting)};
    int64_t group_count = max_int(1, multiply_dimensions(dot, 1, dimensions->rhs_group));
    gemm.m = count_dense_elements(dot, 0) / gemm.batch / gemm.k;
    gemm.n = max_int(1, count_dense_elements(dot, 1) / gemm.batch / gemm.k / group_count);
    if (dot->opcode != OP_RAGGED_DOT)
        return gemm;
    // Group sizes are known only at run time, so they are assumed to be equal.
    if (dimensions->rhs_group.count) {
        group_count = min_int(group_count, gemm.m);
        gemm.m = add_boundary_rows(dot, ceil_div(gemm.m, group_count));
    } else {
        group_count = max_int(1, count_shape_elements(dot->shape) / gemm.batch / gemm.m / gemm.n);
        gemm.k = add_boundary_rows(dot, ceil_div(gemm.k, group_count));
    }
    gemm.batch = saturating_multiply(gemm.batch, group_count);
    return gemm;
}

static int get_native_speedup(const Chip *chip, ElementType type) {
    TypeInfo info = element_types[type];
    if (type == TYPE_F16)
        return 0;
    if (info.bits > 8)
        return 1;
    if (info.kind == NUMBER_FLOAT)
        return info.bits <= 4 && chip->mxu_fp4_speedup ? chip->mxu_fp4_speedup : chip->mxu_fp8_speedup;
    return info.bits <= 4 && chip->mxu_int4_speedup ? chip->mxu_int4_speedup : chip->mxu_int8_speedup;
}

bool needs_conversion(const Chip *chip, ElementType type) {
    return get_native_speedup(chip, type) == 0;
}

// A type wider than bf16 is split into components, and each significant pair of components takes one pass.
static int64_t count_bf16_passes(ElementType type, int precision_passes) {
    constexpr int REAL_MULTIPLIES_PER_COMPLEX = 4;
    constexpr int F64_PASS_COUNT = 28;
    TypeInfo info = element_types[type];
    int64_t byte_count = info.bits / 8, pass_count = 1;
    if (type == TYPE_F32 || type == TYPE_C64)
        pass_count = max_int(1, precision_passes);
    else if (type == TYPE_F64 || type == TYPE_C128)
        pass_count = F64_PASS_COUNT;
    else if (info.kind == NUMBER_INTEGER && byte_count > 1)
        pass_count = byte_count * (byte_count + 1) / 2;
    return info.kind == NUMBER_COMPLEX ? REAL_MULTIPLIES_PER_COMPLEX * pass_count : pass_count;
}

void set_gemm_types(const Chip *chip, GemmShape *gemm, ElementType lhs, ElementType rhs,
                    int precision_passes) {
    gemm->pass_count =
        max_int(count_bf16_passes(lhs, precision_passes), count_bf16_passes(rhs, precision_passes));
    gemm->speedup = max_int(1, min_int(get_native_speedup(chip, lhs), get_native_speedup(chip, rhs)));
}

bool needs_decoding(const Instruction *matmul, int operand_index) {
    OperandEncoding coding = get_operand_encoding(matmul, operand_index);
    return coding.scale_operand || coding.block_size;
}

static ElementType get_mxu_operand_type(const Instruction *matmul, int operand_index) {
    return get_operand_encoding(matmul, operand_index).scale_operand
               ? TYPE_BF16
               : get_operand(matmul, operand_index)->shape->type;
}

static WeightLayout get_weight_layout(const Instruction *matmul) {
    int lane_dimension = get_minor_dimensions(get_operand(matmul, 1)->shape).lane;
    bool is_contracted = matmul->opcode == OP_CONVOLUTION
                             ? lane_dimension == matmul->attributes->convolution->kernel_input
                             : int_list_contains(matmul->attributes->dot->rhs_contracting, lane_dimension);
    return is_contracted ? WEIGHTS_K_MINOR : WEIGHTS_N_MINOR;
}

GemmShape get_gemm_shape(const Chip *chip, const Instruction *matmul) {
    int lane_dimension = get_minor_dimensions(get_operand(matmul, 0)->shape).lane;
    GemmShape gemm = matmul->opcode == OP_CONVOLUTION ? map_convolution(chip, matmul, lane_dimension).gemm
                                                      : get_dot_gemm_shape(matmul);
    set_gemm_types(chip, &gemm, get_mxu_operand_type(matmul, 0), get_mxu_operand_type(matmul, 1),
                   matmul->attributes->precision_passes);
    gemm.rhs_layout = get_weight_layout(matmul);
    return gemm;
}

// Every weight tile takes the same time, so the tiles are concatenated along K.
GemmSize get_schedule_gemm_size(const MxuSchedule *schedule) {
    return (GemmSize){schedule->row_count, schedule->array.column_count,
                      saturating_multiply(schedule->fold_count, schedule->array.row_count)};
}

static double compute_array_cycles(const MxuSchedule *schedule) {
    GemmSize size = get_schedule_gemm_size(schedule);
    return compute_systolic_cycles(&schedule->array, size.m, size.n, size.k);
}

typedef struct {
    MxuSchedule schedule;
    double cycles;
} ScheduleChoice;

static SystolicShape get_array_shape(const Chip *chip, const GemmShape *gemm, bool is_swapped) {
    // Weights that are stored as N x K are transposed as they are loaded.
    double load_rate =
        !is_swapped && gemm->rhs_layout == WEIGHTS_K_MINOR ? chip->mxu_transposed_load_rate : 1;
    int weight_rows = (int)fmax(1, load_rate * chip->mxu_weight_rows * (double)gemm->speedup);
    return (SystolicShape){chip->mxu_rows, chip->mxu_columns, chip->mxu_input_rows * (int)gemm->speedup,
                           weight_rows, chip->mxu_shadow_weights};
}

// Partitions the schedule `single_mxu` across the MXUs, by weight tile or by input row (which replicates the
// weight loads). Updates `best` if a partition is faster.
static void distribute_schedule(const Chip *chip, MxuSchedule single_mxu, ScheduleChoice *best) {
    for (int row_split_count = 1; row_split_count <= chip->mxu_count; row_split_count *= 2) {
        MxuSchedule schedule = {single_mxu.array, ceil_div(single_mxu.row_count, row_split_count),
                                ceil_div(single_mxu.fold_count, chip->mxu_count / row_split_count),
                                single_mxu.is_swapped};
        double cycles = compute_array_cycles(&schedule);
        if (cycles < best->cycles)
            *best = (ScheduleChoice){schedule, cycles};
        if (single_mxu.fold_count % chip->mxu_count == 0)
            break;
    }
}

// The schedule on one MXU, with weight tiles of `tile_rows` x `tile_columns`.
static MxuSchedule schedule_single_mxu(const Chip *chip, const GemmShape *gemm, bool is_swapped,
                                       int tile_rows, int tile_columns) {
    int64_t repeat_count = saturating_multiply(gemm->batch, gemm->pass_count);
    repeat_count = saturating_multiply(repeat_count, ceil_div(gemm->k, tile_rows));
    int64_t fold_count =
        saturating_multiply(repeat_count, ceil_div(is_swapped ? gemm->m : gemm->n, tile_columns));
    return (MxuSchedule){get_array_shape(chip, gemm, is_swapped), is_swapped ? gemm->n : gemm->m, fold_count,
                         is_swapped};
}

// Models loading fewer rows than the array has as a higher load rate. A convolution loads only the rows that
// K uses. A dot loads all `tile_rows`: measured batched dots are no faster with K=32 than with K=64.
static MxuSchedule skip_unused_rows(MxuSchedule schedule, const GemmShape *gemm, int tile_rows) {
    int64_t used_rows = tile_rows;
    if (gemm->stationary != STATIONARY_EITHER)
        used_rows = round_up(ceil_div(gemm->k, ceil_div(gemm->k, tile_rows)), SUBLANES);
    SystolicShape *array = &schedule.array;
    int64_t rate =
        min_int(array->row_count, (int64_t)array->weight_rows_per_cycle * array->row_count / used_rows);
    array->weight_rows_per_cycle = (int)max_int(array->weight_rows_per_cycle, rate);
    return schedule;
}

MxuSchedule schedule_mxus(const Chip *chip, const GemmShape *gemm) {
    ScheduleChoice best = {.cycles = INFINITY};
    int block_count = (int)min_int(chip->mxu_rows, chip->mxu_columns) / LANES;
    for (int is_swapped = 0; is_swapped <= 1; is_swapped++) {
        if (gemm->stationary == (is_swapped ? STATIONARY_RHS : STATIONARY_LHS))
            continue;
        MxuSchedule dense = schedule_single_mxu(chip, gemm, is_swapped, chip->mxu_rows, chip->mxu_columns);
        distribute_schedule(chip, skip_unused_rows(dense, gemm, chip->mxu_rows), &best);
        if (block_count < 2 || (gemm->k > LANES && (is_swapped ? gemm->m : gemm->n) > LANES))
            continue;
        // A 128 x 128 tile is repeated along the diagonal of a larger array, and each copy takes other rows.
        MxuSchedule diagonal = schedule_single_mxu(chip, gemm, is_swapped, LANES, LANES);
        diagonal.row_count = ceil_div(diagonal.row_count, block_count);
        distribute_schedule(chip, skip_unused_rows(diagonal, gemm, LANES), &best);
    }
    return best.schedule;
}

PipelinedMatmul estimate_pipelined_matmul(const Chip *chip, const GemmShape *gemm) {
    ScheduleChoice best = {.cycles = INFINITY};
    distribute_schedule(chip, schedule_single_mxu(chip, gemm, false, chip->mxu_rows, chip->mxu_columns),
                        &best);
    return estimate_pipelined_schedule(best.schedule);
}

PipelinedMatmul estimate_pipelined_schedule(MxuSchedule schedule) {
    SystolicMapping mapping =
        map_gemm_to_array(&schedule.array, DATAFLOW_WS, get_schedule_gemm_size(&schedule));
    CycleBreakdown cycles = compute_cycle_breakdown(&mapping);
    // The first weight load and the final drain overlap the adjacent matmuls.
    double first_load =
        mapping.is_load_overlapped ? (double)min_int(mapping.load_cycles, mapping.stream_cycles) : 0;
    double fill_drain_cycles = mapping.is_load_overlapped ? first_load + cycles.drain : 0;
    return (PipelinedMatmul){sum_cycles(cycles) - fill_drain_cycles, schedule};
}

double estimate_mxu_cycles(const Chip *chip, const MxuSchedule *schedule) {
    return compute_array_cycles(schedule) * (1 + chip->mxu_pop_overhead);
}
