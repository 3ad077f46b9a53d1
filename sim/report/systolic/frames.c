// Draws one cycle of the systolic array in ASCII: its PEs, its input queues, and the matrices.
#include "report/systolic/frames.h"

#include <string.h>

#include "base/arithmetic.h"
#include "report/systolic/text.h"
#include "report/text/wrap.h"

constexpr int DIGITS = 5;
constexpr int QUEUE_LENGTH = 3;
constexpr int MIN_PE_WIDTH = 7;
constexpr int MAX_MATRIX_SIDE = 16;

// The text lines of a PE.
typedef enum { LINE_LOADING, LINE_FACTORS, LINE_RESULT, LINE_COUNT } PeLine;

typedef struct {
    Context *ctx;
    const json_t *frames, *trace;
    const char *dataflow;
    bool is_output_stationary, has_multiple_lanes;
    int row_count, column_count;
    int line_width, band_columns, heading_lines;
    int pe_width, value_width, operand_width;
    const json_t *product[MAX_MATRIX_SIDE][MAX_MATRIX_SIDE]; // the outputs produced up to the current cycle
} FrameRenderer;

static const json_t *get_pe_json(const FrameRenderer *renderer, size_t cycle, int row, int column) {
    return json_array_get(get_json(json_array_get(renderer->frames, cycle), "cells"),
                          row * renderer->column_count + column);
}

// Formats the value at `path` between `before` and `after`, or returns "" if it is absent.
static const char *format_register(const FrameRenderer *renderer, const json_t *pe, const char *path,
                                   const char *before, const char *after) {
    const json_t *value = get_json(pe, path);
    return value ? format_string(renderer->ctx, "%s%s%s", before, format_value(renderer->ctx, value, DIGITS),
                                 after)
                 : "";
}

static const char *join_words(const FrameRenderer *renderer, const char *first, const char *second) {
    return format_string(renderer->ctx, "%s%s%s", first, *first && *second ? " " : "", second);
}

static const char *format_pe_line(const FrameRenderer *renderer, const json_t *pe, PeLine line) {
    const char *state = get_string(pe, "state");
    bool is_multiplying = !strcmp(state, "multiply"), is_idle = !strcmp(state, "rest");
    if (line == LINE_LOADING)
        return renderer->is_output_stationary
                   ? ""
                   : join_words(renderer, format_register(renderer, pe, "top.0.0", "v", ""),
                                format_register(renderer, pe, "shadow.0", "(", ")"));
    if (renderer->is_output_stationary && line == LINE_RESULT)
        return format_register(renderer, pe, "sums.0.0", "[", "]");
    if (renderer->is_output_stationary && is_multiplying)
        return join_words(renderer, format_register(renderer, pe, "left.0.0", "", " x"),
                          format_register(renderer, pe, "top.0.0", "", ""));
    if (!renderer->is_output_stationary && line == LINE_FACTORS)
        return join_words(renderer, format_register(renderer, pe, "left.0.0", "", " x"),
                          format_register(renderer, pe, "held.0", "[", "]"));
    if (is_multiplying)
        return format_register(renderer, pe, "sums.0.0", "sum ", "");
    return is_idle ? "" : state;
}

static int compute_value_width(const FrameRenderer *renderer, const json_t *rows, int min_width) {
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *values = json_array_get(rows, row);
        for (size_t i = 0; i < json_array_size(values); i++)
            min_width = (int)max_int(
                min_width, (int64_t)strlen(format_value(renderer->ctx, json_array_get(values, i), DIGITS)));
    }
    return min_width;
}

// Returns the maximum PE width over all frames, so that the layout is stable.
static int compute_pe_width(const FrameRenderer *renderer) {
    int64_t width = MIN_PE_WIDTH;
    for (size_t cycle = 0; cycle < json_array_size(renderer->frames); cycle++)
        for (int i = 0; i < renderer->row_count * renderer->column_count; i++)
            for (PeLine line = 0; line < LINE_COUNT; line++) {
                const json_t *pe =
                    get_pe_json(renderer, cycle, i / renderer->column_count, i % renderer->column_count);
                width = max_int(width, (int64_t)strlen(format_pe_line(renderer, pe, line)));
            }
    return (int)width;
}

static int get_margin_width(const FrameRenderer *renderer) {
    return QUEUE_LENGTH * (renderer->operand_width + 1) + 3;
}

// Returns the array columns per band: at most as many as fit on a line, divided evenly among the bands.
static int compute_band_columns(const FrameRenderer *renderer) {
    if (!renderer->line_width)
        return renderer->column_count;
    int64_t fitting_count =
        max_int(1, (renderer->line_width - get_margin_width(renderer) - 1) / (renderer->pe_width + 3));
    return (int)ceil_div(renderer->column_count, ceil_div(renderer->column_count, fitting_count));
}

static void draw_rule(Buffer *out, const FrameRenderer *renderer, int columns) {
    buffer_printf(out, "%*s+", get_margin_width(renderer), "");
    for (int column = 0; column < columns; column++)
        for (int i = 0; i <= renderer->pe_width + 2; i++)
            buffer_puts(out, i < renderer->pe_width + 2 ? "-" : "+");
    buffer_puts(out, "\n");
}

// Draws the operands that enter `row` in the next QUEUE_LENGTH cycles.
static void draw_queue(Buffer *out, const FrameRenderer *renderer, size_t cycle, int row) {
    for (int ahead = QUEUE_LENGTH; ahead > 0; ahead--) {
        const char *value =
            format_register(renderer, get_pe_json(renderer, cycle + ahead, row, 0), "left.0.0", "", "");
        buffer_printf(out, " %*s", renderer->operand_width, *value ? value : ".");
    }
    buffer_puts(out, " > ");
}

static void draw_band(Buffer *out, const FrameRenderer *renderer, size_t cycle, int first, int end) {
    draw_rule(out, renderer, end - first);
    for (int row = 0; row < renderer->row_count; row++) {
        for (PeLine line = renderer->is_output_stationary ? LINE_FACTORS : LINE_LOADING; line < LINE_COUNT;
             line++) {
            if (line == LINE_FACTORS && first == 0)
                draw_queue(out, renderer, cycle, row);
            else
                buffer_printf(out, "%*s", get_margin_width(renderer), "");
            for (int column = first; column < end; column++)
                buffer_printf(out, "| %*s ", renderer->pe_width,
                              format_pe_line(renderer, get_pe_json(renderer, cycle, row, column), line));
            buffer_puts(out, "|\n");
        }
        draw_rule(out, renderer, end - first);
    }
}

static void draw_array(Buffer *out, const FrameRenderer *renderer, size_t cycle) {
    for (int first = 0; first < renderer->column_count; first += renderer->band_columns) {
        int end = (int)min_int(first + renderer->band_columns, renderer->column_count);
        if (renderer->band_columns < renderer->column_count)
            buffer_printf(out, "columns %d to %d of %d%s\n", first, end - 1, renderer->column_count,
                          end < renderer->column_count ? "; more below" : "");
        draw_band(out, renderer, cycle, first, end);
    }
}

static void draw_matrix_row(Buffer *out, const FrameRenderer *renderer, const json_t *matrix, size_t row) {
    for (size_t i = 0; i < json_array_size(json_array_get(matrix, 0)); i++) {
        const json_t *value = json_array_get(json_array_get(matrix, row), i);
        buffer_printf(out, " %*s", renderer->operand_width,
                      value ? format_value(renderer->ctx, value, DIGITS) : "");
    }
}

static void draw_stacked_operand(Buffer *out, const FrameRenderer *renderer, const char *name) {
    const json_t *matrix = get_json(renderer->trace, name);
    size_t columns = json_array_size(json_array_get(matrix, 0));
    StringList cells = {0};
    for (size_t row = 0; row < json_array_size(matrix); row++)
        for (size_t column = 0; column < columns; column++)
            PUSH(out->ctx, &cells,
                 format_value(out->ctx, json_array_get(json_array_get(matrix, row), column), DIGITS));
    buffer_printf(out, "\n%s\n", name);
    print_matrix(out, cells, (int)columns);
}

// Draws the three matrices vertically, when they do not fit side by side.
static void draw_stacked_matrices(Buffer *out, const FrameRenderer *renderer, size_t m, size_t n) {
    StringList cells = {0};
    for (size_t row = 0; row < m; row++)
        for (size_t column = 0; column < n; column++) {
            const json_t *value = renderer->product[row][column];
            const char *text = value ? format_value(out->ctx, value, DIGITS) : ".";
            PUSH(out->ctx, &cells, format_string(out->ctx, "%*s", renderer->value_width, text));
        }
    buffer_puts(out, "\nthe product so far\n");
    print_matrix(out, cells, (int)n);
    draw_stacked_operand(out, renderer, "inputs");
    draw_stacked_operand(out, renderer, "weights");
}

// inputs x weights = the product so far
static void draw_matrices(Buffer *out, FrameRenderer *renderer, const json_t *outputs) {
    const json_t *inputs = get_json(renderer->trace, "inputs"),
                 *weights = get_json(renderer->trace, "weights");
    size_t m = json_array_size(inputs), k = json_array_size(weights),
           n = json_array_size(json_array_get(weights, 0));
    if (m > MAX_MATRIX_SIDE || n > MAX_MATRIX_SIDE || k > MAX_MATRIX_SIDE)
        return;
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        renderer->product[(int)require_number(out->ctx, output, "1")]
                         [(int)require_number(out->ctx, output, "2")] = json_array_get(output, 0);
    }
    const size_t operator_width = strlen("  x   = ");
    size_t width = (k + n) * (size_t)(renderer->operand_width + 1) + operator_width +
                   n * (size_t)(renderer->value_width + 1);
    if (renderer->line_width && width > (size_t)renderer->line_width) {
        draw_stacked_matrices(out, renderer, m, n);
        return;
    }
    buffer_puts(out, "\n");
    for (size_t row = 0; row < m || row < k; row++) {
        draw_matrix_row(out, renderer, inputs, row);
        buffer_puts(out, row ? "    " : "  x ");
        draw_matrix_row(out, renderer, weights, row);
        if (row < m)
            buffer_puts(out, row ? "    " : "  = ");
        for (size_t column = 0; row < m && column < n; column++) {
            const json_t *value = renderer->product[row][column];
            buffer_printf(out, " %*s", renderer->value_width,
                          value ? format_value(renderer->ctx, value, DIGITS) : ".");
        }
        buffer_puts(out, "\n");
    }
}

static Buffer create_frame_buffer(const FrameRenderer *renderer) {
    Buffer out = buffer_new(renderer->ctx);
    out.line_width = renderer->line_width;
    return out;
}

// Returns the number of lines drawn.
static int draw_heading(Buffer *out, const FrameRenderer *renderer, size_t cycle) {
    const json_t *frame = json_array_get(renderer->frames, cycle);
    write_wrapped(out, format_string(renderer->ctx, "cycle %zu of %zu, %s: %.0f of %d PEs multiply\n%s: %s\n",
                                     cycle, json_array_size(renderer->frames) - 1,
                                     get_dataflow_title(renderer->dataflow),
                                     require_number(out->ctx, frame, "busy_cells"),
                                     renderer->row_count * renderer->column_count, get_string(frame, "phase"),
                                     get_string(frame, "note")));
    int line_count = 0;
    for (const char *c = out->data; *c; c++)
        line_count += *c == '\n';
    return line_count;
}

// Returns the maximum heading height over all frames, so that the layout is stable.
static int compute_heading_height(const FrameRenderer *renderer) {
    int64_t line_count = 0;
    for (size_t cycle = 0; cycle < json_array_size(renderer->frames); cycle++) {
        Buffer unused = create_frame_buffer(renderer);
        line_count = max_int(line_count, draw_heading(&unused, renderer, cycle));
    }
    return (int)line_count;
}

static const char *draw_frame(FrameRenderer *renderer, size_t cycle) {
    Buffer out = create_frame_buffer(renderer);
    for (int line_count = draw_heading(&out, renderer, cycle); line_count < renderer->heading_lines;
         line_count++)
        buffer_puts(&out, "\n");
    draw_array(&out, renderer, cycle);
    write_wrapped(
        &out, format_string(
                  renderer->ctx, "%*s[n] is stationary in the PE%s%s\n", get_margin_width(renderer), "",
                  renderer->is_output_stationary ? "" : ", vn is loading, (n) waits in the shadow register",
                  renderer->has_multiple_lanes ? "; only the first of a cycle's rows is shown" : ""));
    draw_matrices(&out, renderer, get_json(json_array_get(renderer->frames, cycle), "outputs"));
    return out.data;
}

void put_systolic_frames(Context *ctx, json_t *report, int line_width) {
    FrameRenderer renderer = {
        .ctx = ctx,
        .line_width = line_width,
        .trace = get_json(report, "film"),
        .dataflow = get_string(report, "dataflow"),
        .is_output_stationary = !strcmp(get_string(report, "dataflow"), "os"),
        .has_multiple_lanes = require_number(ctx, report, "array.input_rows_per_cycle") > 1 ||
                              require_number(ctx, report, "array.weight_rows_per_cycle") > 1,
        .row_count = (int)require_number(ctx, report, "array.rows"),
        .column_count = (int)require_number(ctx, report, "array.columns"),
    };
    const json_t *runs = get_json(renderer.trace, "runs");
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (!strcmp(get_string(json_array_get(runs, i), "dataflow"), renderer.dataflow))
            renderer.frames = get_json(json_array_get(runs, i), "frames");
    renderer.pe_width = compute_pe_width(&renderer);
    renderer.value_width = compute_value_width(&renderer, get_json(report, "product.values"), 1);
    renderer.operand_width =
        compute_value_width(&renderer, get_json(renderer.trace, "inputs"),
                            compute_value_width(&renderer, get_json(renderer.trace, "weights"), 1));
    renderer.band_columns = compute_band_columns(&renderer);
    renderer.heading_lines = compute_heading_height(&renderer);
    json_t *list = put_array(ctx, report, "screens");
    for (size_t cycle = 0; cycle < json_array_size(renderer.frames); cycle++)
        put_string(ctx, list, nullptr, draw_frame(&renderer, cycle));
}
