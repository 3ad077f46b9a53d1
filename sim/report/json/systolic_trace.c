// Steps the reference array, and records every processing element's registers and state after each cycle.
#include <inttypes.h>
#include <math.h>

#include "report/json/writers.h"
#include "systolic/array.h"

constexpr int MAX_TRACE_ARRAY_SIDE = 16;
constexpr int MAX_TRACE_LANES = 4;
constexpr int MAX_TRACE_PE_CYCLES = 65536;

typedef struct {
    Context *ctx;
    const SystolicArray *array;
    // Each PE's partial sums with their output coordinates, which the array does not store.
    TaggedOperand *sums;
} CycleTraceRecorder;

static bool fits_trace_limits(const SystolicMapping *mapping) {
    const SystolicShape *array = &mapping->shape;
    GemmSize size = mapping->size;
    double register_count = (double)array->row_count * array->column_count * array->input_rows_per_cycle;
    bool array_fits = array->row_count <= MAX_TRACE_ARRAY_SIDE &&
                      array->column_count <= MAX_TRACE_ARRAY_SIDE &&
                      array->input_rows_per_cycle <= MAX_TRACE_LANES;
    bool matrices_fit =
        size.m <= MAX_TRACED_DIMENSION && size.n <= MAX_TRACED_DIMENSION && size.k <= MAX_TRACED_DIMENSION;
    double pe_cycles =
        fmax(register_count, MAX_TRACE_ARRAY_SIDE) * sum_cycles(compute_cycle_breakdown(mapping));
    return array_fits && matrices_fit && pe_cycles <= MAX_TRACE_PE_CYCLES;
}

static void put_word(Context *ctx, json_t *list, OperandType type, Word word) {
    double value = convert_word_to_double(type, word);
    if (isnan(value))
        put_string(ctx, list, nullptr, "nan");
    else if (isinf(value))
        put_string(ctx, list, nullptr, value > 0 ? "inf" : "-inf");
    else if (value == floor(value) && fabs(value) < 1e15)
        put_count(ctx, list, nullptr, value);
    else
        put_number(ctx, list, nullptr, value);
}

void put_matrix(Context *ctx, json_t *parent, const char *key, Matrix matrix) {
    json_t *rows = put_array(ctx, parent, key);
    for (int64_t row = 0; row < matrix.row_count; row++) {
        json_t *values = put_array(ctx, rows, nullptr);
        for (int64_t column = 0; column < matrix.column_count; column++)
            put_word(ctx, values, matrix.type, *get_matrix_element(&matrix, row, column));
    }
}

// Writes [value, row, column], with coordinates in the untransposed input matrix, or [0] for padding.
static void put_operand(const CycleTraceRecorder *recorder, json_t *parent, const char *key,
                        const Matrix *matrix, TaggedOperand operand) {
    json_t *entry = put_array(recorder->ctx, parent, key);
    put_word(recorder->ctx, entry, matrix->type, operand.value);
    if (!is_in_matrix(matrix, operand.row, operand.column))
        return;
    bool is_transposed = recorder->array->mapping->dataflow == DATAFLOW_IS;
    put_count(recorder->ctx, entry, nullptr, (double)(is_transposed ? operand.column : operand.row));
    put_count(recorder->ctx, entry, nullptr, (double)(is_transposed ? operand.row : operand.column));
}

static void put_operands(const CycleTraceRecorder *recorder, json_t *pe, const char *key,
                         const Matrix *matrix, const TaggedOperand *operands, int count) {
    json_t *list = nullptr;
    for (int i = 0; i < count; i++)
        if (operands[i].is_valid) {
            if (!list)
                list = put_array(recorder->ctx, pe, key);
            put_operand(recorder, list, nullptr, matrix, operands[i]);
        }
}

static TaggedOperand *get_pe_sums(const CycleTraceRecorder *recorder, int row, int column) {
    return recorder->sums + (row * recorder->array->column_count + column) * recorder->array->left_lane_count;
}

static void put_output(const CycleTraceRecorder *recorder, json_t *outputs, TaggedOperand sum) {
    const Matrix *product = &recorder->array->operands.product;
    if (sum.is_valid && is_in_matrix(product, sum.row, sum.column)) {
        sum.value = *get_matrix_element(product, sum.row, sum.column);
        put_operand(recorder, outputs, nullptr, product, sum);
    }
}

// Updates the partial sums of the PE at (`row`, `column`), and appends those that left the array to
// `outputs`.
static void update_pe_sums(const CycleTraceRecorder *recorder, json_t *outputs, int row, int column) {
    const SystolicArray *array = recorder->array;
    const ProcessingElement *pe = get_pe(array, row, column);
    bool is_output_stationary = array->mapping->dataflow == DATAFLOW_OS,
         is_bottom_row = row == array->row_count - 1;
    for (int lane = 0; lane < array->left_lane_count; lane++) {
        TaggedOperand *sum = &get_pe_sums(recorder, row, column)[lane];
        if (pe->left_token.is_valid) {
            int64_t n = is_output_stationary ? pe->top[0].column : pe->stationary.column;
            *sum = (TaggedOperand){
                .is_valid = true, .row = pe->left[lane].row, .column = n, .value = pe->sums[lane]};
            if (is_bottom_row && !is_output_stationary)
                put_output(recorder, outputs, *sum);
        } else if (!is_output_stationary) {
            *sum = (TaggedOperand){0};
        } else if (get_delayed_signals(array, 0)->readout.is_valid) {
            if (is_bottom_row)
                put_output(recorder, outputs, *sum);
            *sum = row > 0 ? get_pe_sums(recorder, row - 1, column)[lane] : (TaggedOperand){0};
        }
    }
}

static bool is_multiplying(const SystolicArray *array, const ProcessingElement *pe) {
    TaggedOperand factor = array->mapping->dataflow == DATAFLOW_OS ? pe->top[0] : pe->stationary;
    return pe->left_token.is_valid &&
           is_in_matrix(&array->operands.left, pe->left[0].row, pe->left[0].column) &&
           is_in_matrix(&array->operands.top, factor.row, factor.column);
}

// Returns "multiply", or the reason that the PE is idle.
static const char *get_pe_state(const SystolicArray *array, int row, int column) {
    const ProcessingElement *pe = get_pe(array, row, column);
    const ControlSignals *signals = get_delayed_signals(array, 0);
    if (pe->left_token.is_valid)
        return is_multiplying(array, pe) ? "multiply" : "padding";
    for (int delay = 0; delay < row + column; delay++)
        if (get_delayed_signals(array, delay)->stream.is_valid)
            return "fill";
    if (signals->load.is_valid)
        return "load";
    if (signals->readout.is_valid)
        return "readout";
    return array->cycle ? "drain" : "rest";
}

static void put_pe(const CycleTraceRecorder *recorder, json_t *pes, int row, int column) {
    const SystolicArray *array = recorder->array;
    const ProcessingElement *pe = get_pe(array, row, column);
    const GemmOperands *operands = &array->operands;
    json_t *entry = put_object(recorder->ctx, pes, nullptr);
    put_string(recorder->ctx, entry, "state", get_pe_state(array, row, column));
    if (pe->stationary.is_valid)
        put_operand(recorder, entry, "held", &operands->top, pe->stationary);
    if (pe->shadow.is_valid)
        put_operand(recorder, entry, "shadow", &operands->top, pe->shadow);
    put_operands(recorder, entry, "left", &operands->left, pe->left,
                 pe->left_token.is_valid ? array->left_lane_count : 0);
    put_operands(recorder, entry, "top", &operands->top, pe->top,
                 pe->top_token.is_valid ? array->top_lane_count : 0);
    put_operands(recorder, entry, "sums", &operands->product, get_pe_sums(recorder, row, column),
                 array->left_lane_count);
}

static const char *format_progress(const CycleTraceRecorder *recorder, ControlToken slot,
                                   int64_t step_count) {
    const SystolicMapping *mapping = recorder->array->mapping;
    return format_string(recorder->ctx, "tile %" PRId64 " of %" PRId64 ", step %" PRId64 " of %" PRId64,
                         slot.tile_index + 1, mapping->row_tile_count * mapping->column_tile_count,
                         slot.cycle_index + 1, step_count);
}

static void put_phase(const CycleTraceRecorder *recorder, json_t *frame) {
    Context *ctx = recorder->ctx;
    const SystolicMapping *mapping = recorder->array->mapping;
    const ControlSignals *signals = get_delayed_signals(recorder->array, 0);
    static const char *const streaming[DATAFLOW_COUNT] = {
        [DATAFLOW_WS] = "Inputs", [DATAFLOW_OS] = "Inputs and weights", [DATAFLOW_IS] = "Weights"};
    const char *phase = "drain", *note = "Nothing enters, while the last operands cross the array.";
    if (signals->stream.is_valid) {
        phase = "stream";
        note = format_string(ctx, "%s enter (%s)%s.", streaming[mapping->dataflow],
                             format_progress(recorder, signals->stream, mapping->stream_cycles),
                             signals->load.is_valid ? ", and the next tile loads behind them" : "");
    } else if (signals->load.is_valid) {
        phase = "load";
        note = format_string(ctx, "%s shift into their PEs (%s).",
                             mapping->dataflow == DATAFLOW_WS ? "Weights" : "Inputs",
                             format_progress(recorder, signals->load, mapping->load_cycles));
    } else if (signals->readout.is_valid) {
        phase = "readout";
        note = format_string(ctx, "Finished sums shift out (%s).",
                             format_progress(recorder, signals->readout, mapping->readout_cycles));
    } else if (!recorder->array->cycle) {
        phase = "rest";
        note = "The array is empty.";
    }
    put_string(ctx, frame, "phase", phase);
    put_string(ctx, frame, "note", note);
}

static void put_frame(const CycleTraceRecorder *recorder, json_t *frames) {
    const SystolicArray *array = recorder->array;
    json_t *frame = put_object(recorder->ctx, frames, nullptr);
    put_phase(recorder, frame);
    json_t *outputs = put_array(recorder->ctx, frame, "outputs");
    json_t *pes = put_array(recorder->ctx, frame, "cells");
    int count = array->row_count * array->column_count, busy_count = 0;
    for (int i = count - 1; i >= 0; i--)
        update_pe_sums(recorder, outputs, i / array->column_count, i % array->column_count);
    for (int i = 0; i < count; i++) {
        put_pe(recorder, pes, i / array->column_count, i % array->column_count);
        if (is_multiplying(array, &array->pes[i]))
            busy_count++;
    }
    put_count(recorder->ctx, frame, "busy_cells", busy_count);
}

// Adds {dataflow, frames} to `runs`. Frame 0 is the array at rest, and frame n is its state after cycle n.
static void put_dataflow_trace(Context *ctx, json_t *runs, const SystolicMapping *mapping, Matrix inputs,
                               Matrix weights) {
    Matrix product = create_zero_matrix(ctx, inputs.type, inputs.row_count, weights.column_count);
    SystolicArray *array =
        create_systolic_array(ctx, mapping, arrange_operands(mapping->dataflow, inputs, weights, product));
    CycleTraceRecorder recorder = {
        ctx, array,
        NEW_ARRAY(ctx, TaggedOperand, array->row_count * array->column_count * array->left_lane_count)};
    json_t *run = put_object(ctx, runs, nullptr);
    put_string(ctx, run, "dataflow", dataflow_names[mapping->dataflow]);
    json_t *frames = put_array(ctx, run, "frames");
    do
        put_frame(&recorder, frames);
    while (step_systolic_array(array));
}

bool can_trace_cycles(const SystolicJob *job, Dataflow dataflow) {
    SystolicMapping mapping = map_gemm_to_array(&job->array, dataflow, job->layers.items[0].size);
    return job->layers.count == 1 && fits_trace_limits(&mapping);
}

const char *describe_cycle_trace_limits(Context *ctx) {
    return format_string(ctx,
                         "one product with sides up to %d, on an array up to %dx%d, for up to %s PE-cycles; "
                         "try --array 4x4 --gemm 6x4x8",
                         MAX_TRACED_DIMENSION, MAX_TRACE_ARRAY_SIDE, MAX_TRACE_ARRAY_SIDE,
                         format_count(ctx, MAX_TRACE_PE_CYCLES));
}

void put_cycle_trace(Context *ctx, json_t *report, const SystolicJob *job, bool traces_all_dataflows) {
    Matrix inputs, weights;
    make_operands(ctx, job, 0, &inputs, &weights);
    json_t *trace = put_object(ctx, report, "film");
    put_matrix(ctx, trace, "inputs", inputs);
    put_matrix(ctx, trace, "weights", weights);
    json_t *runs = put_array(ctx, trace, "runs");
    for (Dataflow dataflow = 0; dataflow < DATAFLOW_COUNT; dataflow++) {
        SystolicMapping mapping = map_gemm_to_array(&job->array, dataflow, job->layers.items[0].size);
        if (!traces_all_dataflows && dataflow != job->dataflow)
            continue;
        if (fits_trace_limits(&mapping))
            put_dataflow_trace(ctx, runs, &mapping, inputs, weights);
        else
            add_warning(ctx, "the page leaves out %s, since it animates %s", dataflow_names[dataflow],
                        describe_cycle_trace_limits(ctx));
    }
    if (job->is_scalesim_compatible)
        add_warning(
            ctx, "the animation shows every cycle that the array takes, which is more than SCALE-Sim counts");
}
