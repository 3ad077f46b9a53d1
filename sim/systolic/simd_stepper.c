// Splits the array into microtiles and the operand stream into bursts, and runs a SIMD kernel on each pair.
#include "systolic/simd_stepper.h"

#include <omp.h>
#include <string.h>

#include "base/arithmetic.h"

constexpr int BURST_LENGTH = 256;   // operands per kernel call, so that `boundary` fits in the L1 cache
constexpr int BLOCK_COLUMNS = 1024; // one thread's task is BURST_LENGTH x BLOCK_COLUMNS outputs
constexpr int MARGIN = MAX_MICROTILE_ROWS + MAX_MICROTILE_LANES; // bubbles before and after a burst
constexpr int FEED_STRIDE = BURST_LENGTH + 2 * MARGIN;
constexpr int MAX_MICROTILE_WIDTH = MICROTILE_VECTOR_COUNT * MAX_MICROTILE_LANES;

typedef struct {
    int64_t first, count;
} IndexRange;

typedef struct {
    const SystolicMapping *mapping;
    const GemmOperands *operands;
    const MicrotileKernels *kernels;
    bool is_integer;
    int width;                // of a microtile, in PEs
    IndexRange rows, columns; // the block of the product
    Word *feed;               // FEED_STRIDE words per row of PEs
    Word *boundary;           // a microtile's top edge, one row per cycle
    Word *totals;             // the block's sums: a strip of FEED_STRIDE * width words per microtile column
} Worker;

static IndexRange make_clamped_range(int64_t first, int64_t max_count, int64_t end) {
    return (IndexRange){first, min_int(max_count, end - first)};
}

static int64_t get_range_end(IndexRange range) {
    return range.first + range.count;
}

// Copies matrix[row][time] to w->feed in reverse time order, padded with bubbles (zeros).
static void fill_feed(const Worker *w, Matrix matrix, IndexRange rows, IndexRange time) {
    constexpr int PREFETCH_DISTANCE = 8;
    constexpr int CACHE_LINE_WORDS = 16; // the operands of successive cycles can be far apart in memory
    memset(w->feed, 0, (size_t)round_up(rows.count, w->kernels->row_count) * FEED_STRIDE * sizeof(Word));
    for (int64_t t = 0; t < time.count; t++) {
        for (int64_t row = 0; row < rows.count && t + PREFETCH_DISTANCE < time.count; row += CACHE_LINE_WORDS)
            __builtin_prefetch(
                get_matrix_element(&matrix, rows.first + row, time.first + t + PREFETCH_DISTANCE));
        const Word *source = get_matrix_element(&matrix, rows.first, time.first + t);
        Word *destination = w->feed + MARGIN + BURST_LENGTH - t;
        for (int64_t row = 0; row < rows.count; row++)
            destination[row * FEED_STRIDE] = source[row * matrix.row_stride];
    }
}

static const Word *get_feed_row(const Worker *w, int64_t row) {
    return w->feed + row * FEED_STRIDE + MARGIN + BURST_LENGTH;
}

// Lane j of a vector lags by j cycles, so one operand index lies on a diagonal of w->boundary.
static int64_t get_skewed_index(const Worker *w, int64_t operand_index, int64_t column) {
    return (operand_index + (column & (w->kernels->lane_count - 1))) * w->width + column;
}

static int64_t compute_burst_cycles(const Worker *w, int64_t operand_count) {
    return operand_count + w->kernels->lane_count + w->kernels->row_count - 2;
}

static void load_microtile(const Worker *w, Word *stationary, IndexRange rows, IndexRange columns) {
    const Matrix *top = &w->operands->top;
    if (rows.count < w->kernels->row_count || columns.count < w->width)
        memset(stationary, 0, (size_t)w->kernels->row_count * w->width * sizeof(Word));
    for (int64_t row = 0; row < rows.count; row++) {
        const Word *source = get_matrix_element(top, rows.first + row, columns.first);
        if (top->column_stride == 1)
            memcpy(stationary + row * w->width, source, (size_t)columns.count * sizeof(Word));
        else
            for (int64_t column = 0; column < columns.count; column++)
                stationary[row * w->width + column] = source[column * top->column_stride];
    }
}

// A microtile's operands are far apart in memory, so they are prefetched while the previous microtile runs.
static void prefetch_microtile(const Worker *w, IndexRange rows, IndexRange columns) {
    const Matrix *top = &w->operands->top;
    bool is_row_major = top->column_stride == 1;
    for (int64_t row = 0; row < rows.count; row += is_row_major ? 1 : w->kernels->row_count - 1)
        for (int64_t column = 0; column < columns.count;
             column += is_row_major ? w->kernels->lane_count - 1 : 1)
            __builtin_prefetch(get_matrix_element(top, rows.first + row, columns.first + column));
}

// Streams the block's rows through the weights of one `tile`, and adds the outputs to w->totals.
static void step_tile(const Worker *w, IndexRange tile) {
    int64_t cycles = compute_burst_cycles(w, w->rows.count);
    alignas(64) Word stationary[MAX_MICROTILE_ROWS * MAX_MICROTILE_WIDTH];
    fill_feed(w, transpose_matrix(w->operands->left), tile, w->rows);
    for (int64_t column = 0; column < w->columns.count; column += w->width) {
        IndexRange columns =
            make_clamped_range(w->columns.first + column, w->width, get_range_end(w->columns));
        memset(w->boundary, 0, (size_t)cycles * w->width * sizeof(Word));
        for (int64_t row = 0; row < tile.count; row += w->kernels->row_count) {
            IndexRange rows =
                make_clamped_range(tile.first + row, w->kernels->row_count, get_range_end(tile));
            load_microtile(w, stationary, rows, columns);
            prefetch_microtile(
                w, make_clamped_range(get_range_end(rows), w->kernels->row_count, get_range_end(tile)),
                columns);
            w->kernels->operand_stationary[w->is_integer](stationary, get_feed_row(w, row), FEED_STRIDE,
                                                          w->boundary, cycles);
        }
        w->kernels->add[w->is_integer](w->totals + column * FEED_STRIDE, w->boundary, cycles);
    }
}

// Output-stationary: streams one `burst` of K through the PEs that accumulate the block's sums.
static void step_burst(const Worker *w, IndexRange burst) {
    int64_t cycles = compute_burst_cycles(w, burst.count);
    fill_feed(w, w->operands->left, w->rows, burst);
    for (int64_t column = 0; column < w->columns.count; column += w->width) {
        IndexRange columns =
            make_clamped_range(w->columns.first + column, w->width, get_range_end(w->columns));
        memset(w->boundary, 0, (size_t)cycles * w->width * sizeof(Word));
        for (int64_t k = 0; k < burst.count; k++)
            for (int64_t j = 0; j < columns.count; j++)
                w->boundary[get_skewed_index(w, k, j)] =
                    *get_matrix_element(&w->operands->top, burst.first + k, columns.first + j);
        for (int64_t row = 0; row < w->rows.count; row += w->kernels->row_count)
            w->kernels->output_stationary[w->is_integer](w->totals + column * FEED_STRIDE + row * w->width,
                                                         get_feed_row(w, row), FEED_STRIDE, w->boundary,
                                                         cycles);
    }
}

// Copies one column of microtiles from `strip`, in w->totals, to the product.
static void store_strip(const Worker *w, const Word *strip, IndexRange columns) {
    Matrix product = w->operands->product;
    int64_t offsets[MAX_MICROTILE_WIDTH]; // of each column's first sum
    for (int64_t j = 0; j < columns.count; j++)
        offsets[j] = w->mapping->dataflow == DATAFLOW_OS ? j : get_skewed_index(w, 0, j);
    for (int64_t row = 0; row < w->rows.count; row++, strip += w->width) {
        Word *target = get_matrix_element(&product, w->rows.first + row, columns.first);
        for (int64_t j = 0; j < columns.count; j++)
            target[j * product.column_stride] = strip[offsets[j]];
    }
}

static void step_block(const Worker *w) {
    bool is_output_stationary = w->mapping->dataflow == DATAFLOW_OS;
    int64_t depth = w->mapping->size.k,
            stride = is_output_stationary ? BURST_LENGTH : w->mapping->shape.row_count;
    memset(w->totals, 0, (size_t)round_up(w->columns.count, w->width) * FEED_STRIDE * sizeof(Word));
    for (int64_t k = 0; k < depth; k += stride)
        (is_output_stationary ? step_burst : step_tile)(w, make_clamped_range(k, stride, depth));
    for (int64_t column = 0; column < w->columns.count; column += w->width)
        store_strip(w, w->totals + column * FEED_STRIDE,
                    make_clamped_range(w->columns.first + column, w->width, get_range_end(w->columns)));
}

static Word *allocate_aligned_words(Context *ctx, int64_t count) {
    char *bytes = allocate(ctx, (size_t)count * sizeof(Word) + 64, 1);
    return (Word *)(bytes + -(uintptr_t)bytes % 64);
}

CycleBreakdown run_simd_stepper(Context *ctx, const SystolicMapping *mapping, GemmOperands operands,
                                const MicrotileKernels *kernels, int max_thread_count) {
    CycleBreakdown cycles = simulate_control_path(ctx, mapping);
    const Matrix *product = &operands.product;
    int64_t column_block_count = ceil_div(product->column_count, BLOCK_COLUMNS),
            block_count = ceil_div(product->row_count, BURST_LENGTH) * column_block_count;
    int64_t feed_row_count =
        mapping->dataflow == DATAFLOW_OS ? BURST_LENGTH : min_int(mapping->shape.row_count, mapping->size.k);
    int thread_count = min_int(max_thread_count ? max_thread_count : omp_get_max_threads(), block_count);
    Worker *workers = NEW_ARRAY(ctx, Worker, thread_count);
    for (int i = 0; i < thread_count; i++)
        workers[i] = (Worker){
            .mapping = mapping,
            .operands = &operands,
            .kernels = kernels,
            .is_integer = product->type == OPERAND_INT8,
            .width = MICROTILE_VECTOR_COUNT * kernels->lane_count,
            .feed = allocate_aligned_words(ctx, (feed_row_count + MAX_MICROTILE_ROWS) * FEED_STRIDE),
            .boundary = allocate_aligned_words(ctx, FEED_STRIDE * MAX_MICROTILE_WIDTH) +
                        MAX_MICROTILE_ROWS * MAX_MICROTILE_WIDTH, // bubbles use negative indices
            .totals = allocate_aligned_words(
                ctx,
                FEED_STRIDE * round_up(min_int(product->column_count, BLOCK_COLUMNS), MAX_MICROTILE_WIDTH)),
        };
#pragma omp parallel for num_threads(thread_count) schedule(dynamic)
    for (int64_t block = 0; block < block_count; block++) {
        Worker worker = workers[omp_get_thread_num()];
        worker.rows =
            make_clamped_range(block / column_block_count * BURST_LENGTH, BURST_LENGTH, product->row_count);
        worker.columns = make_clamped_range(block % column_block_count * BLOCK_COLUMNS, BLOCK_COLUMNS,
                                            product->column_count);
        step_block(&worker);
    }
    return cycles;
}

typedef struct {
    SystolicMapping mapping;
    int max_thread_count;
    double cycles;
} AllOnesGemm;

static void multiply_ones(Context *ctx, void *argument) {
    AllOnesGemm *gemm = argument;
    GemmSize size = gemm->mapping.size;
    check_stepped_cycles(ctx, sum_cycles(compute_cycle_breakdown(&gemm->mapping)));
    Word one = {.integer = 1}; // broadcast by strides of 0
    GemmOperands operands = {{OPERAND_INT8, size.m, size.k, 0, 0, &one},
                             {OPERAND_INT8, size.k, size.n, 0, 0, &one},
                             create_zero_matrix(ctx, OPERAND_INT8, size.m, size.n)};
    gemm->cycles = sum_cycles(
        run_simd_stepper(ctx, &gemm->mapping, operands, get_microtile_kernels(0), gemm->max_thread_count));
    for (int64_t i = 0; i < size.m * size.n; i++)
        if (operands.product.words[i].integer != (uint32_t)size.k)
            fail(ctx, "the simulated array computed a wrong sum; please report this");
}

double simulate_systolic_cycles(Context *ctx, const SystolicShape *shape, GemmSize size,
                                int max_thread_count) {
    AllOnesGemm gemm = {map_gemm_to_array(shape, DATAFLOW_WS, size), max_thread_count, 0};
    run_in_child_context(ctx, multiply_ones, &gemm);
    return gemm.cycles;
}
