// The reference stepper: simulates every register of every processing element (PE) in every cycle. Start
// reading here.
#pragma once

#include "systolic/matrix.h"
#include "systolic/sequencer.h"

// product = left x top. Elements of `left` enter at the left edge of the array, and those of `top` at the
// top.
typedef struct {
    Matrix left, top, product;
} GemmOperands;

// Input-stationary is weight-stationary on the transposes, since (A B)' = B' A'.
static inline GemmOperands arrange_operands(Dataflow dataflow, Matrix inputs, Matrix weights,
                                            Matrix product) {
    if (dataflow == DATAFLOW_IS)
        return (GemmOperands){transpose_matrix(weights), transpose_matrix(inputs), transpose_matrix(product)};
    return (GemmOperands){inputs, weights, product};
}

// An operand, tagged with its indices in its matrix. An out-of-range element is zero padding.
typedef struct {
    bool is_valid;
    int64_t row, column;
    Word value;
} TaggedOperand;

typedef struct {
    ControlToken left_token, top_token; // the control tokens of `left` and `top`
    TaggedOperand *left;                // moving right: one per input row of a cycle
    TaggedOperand *top;                 // moving down: one per weight row of a cycle
    TaggedOperand stationary, shadow;
    Word *sums; // one per element of `left`
} ProcessingElement;

typedef struct {
    const SystolicMapping *mapping;
    GemmOperands operands;
    int row_count, column_count, left_lane_count, top_lane_count;
    ProcessingElement *pes;
    Sequencer sequencer;
    ControlSignals *control_history; // of the last rows + columns cycles: the delay lines that skew the edges
    int64_t cycle;                   // number of completed cycles
    int64_t left_reads, top_reads, product_writes;
} SystolicArray;

static inline ProcessingElement *get_pe(const SystolicArray *array, int row, int column) {
    return &array->pes[row * array->column_count + column];
}

// Returns the control signals that the sequencer issued `delay` cycles before the current cycle.
static inline ControlSignals *get_delayed_signals(const SystolicArray *array, int delay) {
    int length = array->row_count + array->column_count;
    return &array->control_history[(array->cycle + length - delay) % length];
}

// operands.product must be zero-initialized.
SystolicArray *create_systolic_array(Context *ctx, const SystolicMapping *mapping, GemmOperands operands);

// Simulates one cycle. Returns false if the product was already complete.
bool step_systolic_array(SystolicArray *array);
