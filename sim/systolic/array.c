// Start at step_systolic_array(), at the end. In each cycle, a PE latches the operands of its left and upper
// neighbors, or reads memory at an edge, and does one multiply-add per lane.
#include "systolic/array.h"

#include <string.h>

#include "base/arithmetic.h"

SystolicArray *create_systolic_array(Context *ctx, const SystolicMapping *mapping, GemmOperands operands) {
    const SystolicShape *shape = &mapping->shape;
    SystolicArray *array = NEW(ctx, SystolicArray);
    *array = (SystolicArray){
        .mapping = mapping,
        .operands = operands,
        .row_count = shape->row_count,
        .column_count = shape->column_count,
        .left_lane_count = shape->input_rows_per_cycle,
        .top_lane_count =
            mapping->dataflow == DATAFLOW_OS ? 1 : min_int(shape->weight_rows_per_cycle, shape->row_count),
        .pes = NEW_ARRAY(ctx, ProcessingElement, (int64_t)shape->row_count * shape->column_count),
        .sequencer = {.mapping = mapping},
        .control_history = NEW_ARRAY(ctx, ControlSignals, shape->row_count + shape->column_count),
    };
    for (int i = 0; i < array->row_count * array->column_count; i++) {
        array->pes[i].left = NEW_ARRAY(ctx, TaggedOperand, array->left_lane_count);
        array->pes[i].top = NEW_ARRAY(ctx, TaggedOperand, array->top_lane_count);
        array->pes[i].sums = NEW_ARRAY(ctx, Word, array->left_lane_count);
    }
    return array;
}

// ---- The edges: memory, and the accumulators below the array

// Convert a row or a column of the array to its index in the entire GEMM, for the tile of `token`.
static int64_t get_global_row(const SystolicArray *array, ControlToken token, int row) {
    return token.tile_index % array->mapping->row_tile_count * array->row_count + row;
}

static int64_t get_global_column(const SystolicArray *array, ControlToken token, int column) {
    return token.tile_index / array->mapping->row_tile_count * array->column_count + column;
}

static TaggedOperand read_operand(const Matrix *matrix, int64_t row, int64_t column, int64_t *read_count) {
    TaggedOperand operand = {.is_valid = true, .row = row, .column = column};
    if (is_in_matrix(matrix, row, column)) {
        operand.value = *get_matrix_element(matrix, row, column);
        ++*read_count;
    }
    return operand;
}

static void accumulate_output(SystolicArray *array, int64_t row, int64_t column, Word sum) {
    const Matrix *product = &array->operands.product;
    if (is_in_matrix(product, row, column)) {
        Word *total = get_matrix_element(product, row, column);
        *total = add_words(product->type, *total, sum);
        array->product_writes++;
    }
}

// Row r is skewed by r cycles, so that its operands align with the partial sums from above.
static void shift_right(SystolicArray *array, int row, int column) {
    ProcessingElement *pe = get_pe(array, row, column);
    if (column > 0) {
        const ProcessingElement *neighbor = get_pe(array, row, column - 1);
        pe->left_token = neighbor->left_token;
        memcpy(pe->left, neighbor->left, array->left_lane_count * sizeof(TaggedOperand));
        return;
    }
    ControlToken token = get_delayed_signals(array, row)->stream;
    pe->left_token = token;
    bool is_output_stationary = array->mapping->dataflow == DATAFLOW_OS;
    int64_t global_row = get_global_row(array, token, row);
    int64_t m = is_output_stationary ? global_row : token.cycle_index;
    int64_t k = is_output_stationary ? token.cycle_index : global_row;
    for (int lane = 0; token.is_valid && lane < array->left_lane_count; lane++)
        pe->left[lane] =
            read_operand(&array->operands.left, m * array->left_lane_count + lane, k, &array->left_reads);
}

// Returns the array row that `lane` of `load` is loaded into. The bottom row is loaded first, as it is
// farthest.
static int get_destination_row(const SystolicArray *array, ControlToken load, int lane) {
    return array->row_count - 1 - (int)load.cycle_index * array->top_lane_count - lane;
}

// An overlapped load is skewed too, so that it reaches each shadow register only after that register's swap.
static void load_from_top(SystolicArray *array, int column) {
    ProcessingElement *pe = get_pe(array, 0, column);
    ControlToken token = get_delayed_signals(array, array->mapping->is_load_overlapped ? column : 0)->load;
    pe->top_token = token;
    for (int lane = 0; token.is_valid && lane < array->top_lane_count; lane++) {
        int destination_row = get_destination_row(array, token, lane);
        if (destination_row < 0)
            pe->top[lane] = (TaggedOperand){0};
        else
            pe->top[lane] = read_operand(&array->operands.top, get_global_row(array, token, destination_row),
                                         get_global_column(array, token, column), &array->top_reads);
    }
}

static void shift_down(SystolicArray *array, int row, int column) {
    ProcessingElement *pe = get_pe(array, row, column);
    if (row > 0) {
        const ProcessingElement *neighbor = get_pe(array, row - 1, column);
        pe->top_token = neighbor->top_token;
        memcpy(pe->top, neighbor->top, array->top_lane_count * sizeof(TaggedOperand));
    } else if (array->mapping->dataflow == DATAFLOW_OS) {
        ControlToken token = get_delayed_signals(array, column)->stream;
        pe->top_token = token;
        if (token.is_valid)
            pe->top[0] = read_operand(&array->operands.top, token.cycle_index,
                                      get_global_column(array, token, column), &array->top_reads);
    } else {
        load_from_top(array, column);
    }
}

// ---- One cycle of one PE

// Weight- and input-stationary: adds a product to the partial sum from above, and passes the sum down.
static void step_operand_stationary(SystolicArray *array, int row, int column) {
    ProcessingElement *pe = get_pe(array, row, column);
    if (pe->left_token.is_valid && pe->left_token.cycle_index == 0 && array->mapping->is_load_overlapped) {
        pe->stationary = pe->shadow;
        pe->shadow = (TaggedOperand){0};
    }
    for (int lane = 0; pe->left_token.is_valid && lane < array->left_lane_count; lane++) {
        Word sum_above = row > 0 ? get_pe(array, row - 1, column)->sums[lane] : (Word){0};
        pe->sums[lane] =
            multiply_add(array->operands.left.type, sum_above, pe->left[lane].value, pe->stationary.value);
        if (row == array->row_count - 1)
            accumulate_output(array, pe->left[lane].row, pe->stationary.column, pe->sums[lane]);
    }
    for (int lane = 0; pe->top_token.is_valid && lane < array->top_lane_count; lane++)
        if (get_destination_row(array, pe->top_token, lane) == row) {
            if (array->mapping->is_load_overlapped)
                pe->shadow = pe->top[lane];
            else
                pe->stationary = pe->top[lane];
            pe->top[lane] = (TaggedOperand){0};
        }
}

// Output-stationary: adds a product to the PE's accumulator. During readout, all sums shift out at the
// bottom.
static void step_output_stationary(SystolicArray *array, int row, int column) {
    ProcessingElement *pe = get_pe(array, row, column);
    ControlToken readout = get_delayed_signals(array, 0)->readout;
    for (int lane = 0; lane < array->left_lane_count; lane++) {
        Word *sum = &pe->sums[lane];
        if (pe->left_token.is_valid)
            *sum = multiply_add(array->operands.left.type, *sum, pe->left[lane].value, pe->top[0].value);
        if (!readout.is_valid)
            continue;
        if (row == array->row_count - 1) {
            int64_t source_row = get_global_row(array, readout, row - (int)readout.cycle_index);
            accumulate_output(array, source_row * array->left_lane_count + lane,
                              get_global_column(array, readout, column), *sum);
        }
        *sum = row > 0 ? get_pe(array, row - 1, column)->sums[lane] : (Word){0};
    }
}

// ---- One cycle of the array

bool step_systolic_array(SystolicArray *array) {
    bool in_flight = false; // operands in the bottom right PE are finished
    for (int i = 0; i < array->row_count * array->column_count - 1 && !in_flight; i++)
        in_flight = array->pes[i].left_token.is_valid;
    ControlSignals signals;
    if (!step_sequencer(&array->sequencer, in_flight, &signals))
        return false;
    array->cycle++;
    *get_delayed_signals(array, 0) = signals;

    // Update from the bottom right, so that each PE reads its neighbors' state from the previous cycle.
    for (int row = array->row_count - 1; row >= 0; row--)
        for (int column = array->column_count - 1; column >= 0; column--) {
            shift_right(array, row, column);
            shift_down(array, row, column);
            if (array->mapping->dataflow == DATAFLOW_OS)
                step_output_stationary(array, row, column);
            else
                step_operand_stationary(array, row, column);
        }
    return true;
}
