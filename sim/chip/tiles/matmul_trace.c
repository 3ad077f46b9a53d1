// Observes the three units of stepped.c, and attributes each of their steps to the blocks of the operands.
#include "chip/tiles/trace.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "chip/tiles/order.h"

constexpr double MAX_TRACED_STEPS = 2e5; // about 0.1 s of host time

// The traced operands are the three roles, followed by the epilogue's inputs.
enum { OPERAND_EPILOGUE_INPUTS = OPERAND_ROLE_COUNT, OPERAND_COUNT };

typedef struct {
    TileTrace *trace;
    const TiledMatmul *matmul;
    TileOrder order;
    double block_s[OPERAND_COUNT], block_bytes[OPERAND_COUNT];         // of one block
    double later_read_bytes;                                           // read after step 0, ignoring prefetch
    int64_t transfer_counts[OPERAND_COUNT], use_counts[OPERAND_COUNT]; // of blocks so far
    double arrival_s[TILE_BUFFER_COUNT];                               // of the latest steps' input blocks
    double compute_end_s;
} MatmulTracer;

static const char *get_memory_name(const Traffic *traffic, double hbm_bytes, double host_bytes) {
    if (hbm_bytes > 0)
        return "HBM";
    if (traffic->cmem_bytes > 0)
        return "CMEM";
    return host_bytes > 0 ? "host" : "VMEM";
}

static void add_operand(MatmulTracer *tracer, int index, const char *name, const int64_t full[2],
                        const int64_t tile[2]) {
    Context *ctx = tracer->trace->ctx;
    const OpResourceUsage *usage = tracer->matmul->search.usage;
    const Traffic *traffic = &usage->roles[index == OPERAND_EPILOGUE_INPUTS ? ROLE_EPILOGUE : index].traffic;
    int64_t batch = tracer->matmul->tiling.tile.batch;
    bool is_result = index == ROLE_EPILOGUE;
    double hbm_bytes = is_result ? traffic->written_bytes : traffic->read_bytes;
    TracedOperand operand = {
        .name = name,
        .block_shape =
            format_string(ctx, "%s%" PRId64 "x%" PRId64,
                          batch > 1 ? format_string(ctx, "%" PRId64 "x", batch) : "", tile[0], tile[1]),
        .memory_name = get_memory_name(traffic, hbm_bytes,
                                       is_result ? traffic->to_host_bytes : traffic->from_host_bytes),
        .is_result = is_result,
        .rows = ceil_div(usage->gemm.batch, batch) * ceil_div(full[0], tile[0]),
        .columns = ceil_div(full[1], tile[1]),
    };
    int64_t block_count = operand.rows * operand.columns;
    operand.buffer_count = tracer->block_s[index] > 0 ? (int)min_int(block_count, TILE_BUFFER_COUNT) : 0;
    operand.block_bytes = tracer->block_bytes[index] = hbm_bytes / (double)block_count;
    PUSH(ctx, &tracer->trace->operands, operand);
}

static void add_operands(MatmulTracer *tracer) {
    const GemmShape *full = &tracer->matmul->search.usage->gemm, *tile = &tracer->matmul->tiling.tile;
    const TileOrder *order = &tracer->order;
    tracer->block_s[order->stationary_role] = order->stationary_block_s;
    tracer->block_s[order->streamed_role] = order->streamed_block_s;
    tracer->block_s[ROLE_EPILOGUE] = order->out_s;
    // epilogue_in_s is a difference of two times, so less than 1 ps is rounding error.
    tracer->block_s[OPERAND_EPILOGUE_INPUTS] = order->epilogue_in_s > 1e-12 ? order->epilogue_in_s : 0;
    add_operand(tracer, ROLE_LHS, "A", (int64_t[]){full->m, full->k}, (int64_t[]){tile->m, tile->k});
    add_operand(tracer, ROLE_RHS, "B", (int64_t[]){full->k, full->n}, (int64_t[]){tile->k, tile->n});
    add_operand(tracer, ROLE_EPILOGUE, "C", (int64_t[]){full->m, full->n}, (int64_t[]){tile->m, tile->n});
    if (tracer->block_s[OPERAND_EPILOGUE_INPUTS] > 0)
        add_operand(tracer, OPERAND_EPILOGUE_INPUTS, "Others", (int64_t[]){full->m, full->n},
                    (int64_t[]){tile->m, tile->n});
}

// Returns the number of blocks of `operand` that all cores transfer in `step`.
static double count_transferred_blocks(const TileOrder *order, int operand, int64_t step) {
    double count = 0;
    for (int64_t tile = step * order->core_count;
         tile < min_int((step + 1) * order->core_count, order->tile_count); tile++)
        count += get_tile_coordinates(order, tile)
                     .is_transferred[operand == OPERAND_EPILOGUE_INPUTS ? ROLE_EPILOGUE : operand];
    return count;
}

// Returns the block of `operand` that core 0 uses in `step`.
static TracedBlock get_traced_block(const MatmulTracer *tracer, int operand, int64_t step,
                                    int64_t sequence_number) {
    const TileOrder *order = &tracer->order;
    TileCoordinates coordinates = get_tile_coordinates(order, step * order->core_count);
    bool is_lhs_stationary = order->stationary_role == ROLE_LHS;
    int64_t m_index = is_lhs_stationary ? coordinates.outer : coordinates.inner,
            n_index = is_lhs_stationary ? coordinates.inner : coordinates.outer;
    int64_t row = operand == ROLE_RHS ? coordinates.batch * order->k_tile_count + coordinates.k
                                      : coordinates.batch * (is_lhs_stationary ? order->outer_tile_count
                                                                               : order->inner_tile_count) +
                                            m_index;
    return (TracedBlock){operand, sequence_number, row, operand == ROLE_LHS ? coordinates.k : n_index};
}

// A step's reads are simulated as one transfer, which is divided among the operands.
static void trace_reads(MatmulTracer *tracer, int64_t step, double start_s, double end_s) {
    const TileOrder *order = &tracer->order;
    double uncontended_s = get_tile_step_work(order, step).in_s,
           fraction = step ? order->later_read_fraction : 1;
    double slowdown = uncontended_s > 0 ? (end_s - start_s) / uncontended_s : 0;
    tracer->arrival_s[step % TILE_BUFFER_COUNT] = end_s;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        double block_count = operand == ROLE_EPILOGUE ? 0 : count_transferred_blocks(order, operand, step);
        if (block_count * tracer->block_s[operand] == 0)
            continue;
        double read_end_s =
            fmin(start_s + slowdown * fraction * block_count * tracer->block_s[operand], end_s);
        trace_tile_event(tracer->trace, (TileEvent){TILE_DMA_IN, step, start_s, read_end_s,
                                                    fraction * block_count * tracer->block_bytes[operand],
                                                    get_traced_block(tracer, operand, step,
                                                                     tracer->transfer_counts[operand]++)});
        start_s = read_end_s;
    }
    if (step == 0 && order->prefetch_s > 1e-12) {
        double early_bytes = (1 - order->later_read_fraction) * tracer->later_read_bytes;
        trace_tile_event(tracer->trace,
                         (TileEvent){TILE_DMA_IN, 0, start_s, end_s, early_bytes, {.operand = NO_OPERAND}});
    }
}

static void trace_uses(MatmulTracer *tracer, int64_t step, double start_s, double end_s) {
    for (int operand = 0; operand < tracer->trace->operands.count; operand++) {
        bool is_transferred = count_transferred_blocks(&tracer->order, operand, step) > 0;
        if (operand == OPERAND_EPILOGUE_INPUTS && !is_transferred)
            continue;
        // An input block is transferred before the step, and an output block after it.
        int64_t sequence_number = tracer->use_counts[operand] - (operand != ROLE_EPILOGUE && !is_transferred);
        tracer->use_counts[operand] += is_transferred;
        trace_tile_event(tracer->trace,
                         (TileEvent){TILE_USE, step, start_s, end_s,
                                     .block = get_traced_block(tracer, operand, step, sequence_number)});
    }
}

// The vector unit runs the fused producers, partly before the MXUs can start, and then the epilogue.
static ComputeInterval get_compute_interval(const TiledMatmul *matmul) {
    const Tiling *tiling = &matmul->tiling;
    double epilogue_s = matmul->search.roles[ROLE_EPILOGUE].vector_s;
    double producers_s = tiling->vector_s - epilogue_s;
    return (ComputeInterval){.duration_s = tiling->compute_s / tiling->step_count,
                             .mxu_start_s = matmul->search.chip->mxu_producer_exposure * producers_s /
                                            tiling->step_count,
                             .mxu_s = tiling->mxu_s / tiling->step_count,
                             .first_vector_s = producers_s / tiling->step_count,
                             .last_vector_s = epilogue_s / tiling->step_count};
}

static void trace_compute(MatmulTracer *tracer, int64_t step, double start_s, double end_s) {
    double inputs_ready_s = fmax(tracer->compute_end_s, tracer->arrival_s[step % TILE_BUFFER_COUNT]);
    trace_stall(tracer->trace, step ? STALL_INPUT : STALL_PROLOGUE, step, tracer->compute_end_s,
                inputs_ready_s);
    trace_stall(tracer->trace, STALL_OUTPUT, step, inputs_ready_s, start_s);
    trace_compute_interval(tracer->trace, step, start_s, end_s, get_compute_interval(tracer->matmul));
    trace_uses(tracer, step, start_s, end_s);
    tracer->compute_end_s = end_s;
}

static void trace_write(MatmulTracer *tracer, int64_t step, double start_s, double end_s) {
    double block_count = count_transferred_blocks(&tracer->order, ROLE_EPILOGUE, step);
    if (block_count * tracer->block_s[ROLE_EPILOGUE] > 0)
        trace_tile_event(tracer->trace,
                         (TileEvent){TILE_DMA_OUT, step, start_s, end_s,
                                     block_count * tracer->block_bytes[ROLE_EPILOGUE],
                                     get_traced_block(tracer, ROLE_EPILOGUE, step,
                                                      tracer->transfer_counts[ROLE_EPILOGUE]++)});
}

static void trace_stage(void *tracer, TileStage stage, int64_t step, double start_s, double end_s) {
    if (stage == DMA_IN)
        trace_reads(tracer, step, start_s, end_s);
    else if (stage == COMPUTE)
        trace_compute(tracer, step, start_s, end_s);
    else
        trace_write(tracer, step, start_s, end_s);
}

static double count_later_read_bytes(const MatmulTracer *tracer) {
    double bytes = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == ROLE_EPILOGUE)
            continue;
        OperandRole role = operand == OPERAND_EPILOGUE_INPUTS ? ROLE_EPILOGUE : (OperandRole)operand;
        bytes += tracer->matmul->tiling.read_counts[role] *
                 tracer->matmul->search.usage->roles[role].traffic.read_bytes;
        bytes -= count_transferred_blocks(&tracer->order, operand, 0) * tracer->block_bytes[operand];
    }
    return bytes;
}

bool trace_matmul(TileTrace *trace, const OpCost *cost, double time_s) {
    const TiledMatmul *matmul = cost->tiles;
    const Chip *chip = matmul->search.chip;
    double step_count = matmul->tiling.step_count;
    if (step_count > MAX_TRACED_STEPS)
        return false;
    MatmulTracer tracer = {trace, matmul, .order = order_tiles(&matmul->search, &matmul->tiling)};
    trace->step_count = (int64_t)step_count;
    trace->core_count = (int)min_int(tracer.order.core_count, tracer.order.tile_count);
    trace->gemm = matmul->tiling.tile;
    trace->schedule = matmul->tiling.schedule;
    add_operands(&tracer);
    tracer.later_read_bytes = count_later_read_bytes(&tracer);

    double events_s =
        simulate_tile_pipeline(trace->ctx, chip, step_count, get_tile_step_work, &tracer.order, nullptr);
    start_tile_trace(trace, cost->startup_s, events_s, time_s);
    simulate_tile_pipeline(trace->ctx, chip, step_count, get_tile_step_work, &tracer.order,
                           &(TileObserver){trace_stage, &tracer});
    trace_stall(trace, STALL_EPILOGUE, trace->step_count - 1, tracer.compute_end_s, events_s);
    finish_tile_trace(trace);
    return true;
}
