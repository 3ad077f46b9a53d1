// Times the pipeline's steps as flows on three units (DMA in, the core, DMA out) that share HBM and VMEM.
#include "chip/tiles/stepped.h"

#include <math.h>

#include "base/units.h"
#include "chip/double_buffer.h"
#include "event/max_min_solver.h"
#include "systolic/simd_stepper.h"

constexpr double MAX_STEP_COUNT = 5e7;

constexpr int UNIT_COUNT = DMA_OUT + 1;
enum { HBM_BUS, VMEM_PORTS, RESOURCE_COUNT };

typedef struct TilePipeline TilePipeline;

// Executes the steps that were issued to it, in order.
typedef struct {
    TilePipeline *pipeline;
    int64_t issued_count, completed_count;
    Time start;
    ResourceUsage usages[2];
    Flow flow;
} TileUnit;

struct TilePipeline {
    TileWorkCallback *get_work;
    const void *op;
    const TileObserver *observer;
    EventQueue queue;
    MaxMinSolver *solver;
    TileUnit units[UNIT_COUNT];
};

// All inputs move as one operand of the pipeline, and all outputs as another.
static const TileStage operand_stages[] = {DMA_IN, DMA_OUT};

static void start_next_step(TileUnit *unit) {
    TilePipeline *pipeline = unit->pipeline;
    TileWork work = pipeline->get_work(pipeline->op, unit->completed_count);
    const double seconds[UNIT_COUNT] = {
        [DMA_IN] = work.in_s, [COMPUTE] = work.compute_s, [DMA_OUT] = work.out_s};
    unit->start = pipeline->queue.now;
    start_flow(pipeline->solver, &unit->flow, to_time(seconds[unit - pipeline->units]));
}

static void complete_step(void *user_data) {
    TileUnit *unit = user_data;
    const TilePipeline *pipeline = unit->pipeline;
    if (pipeline->observer)
        pipeline->observer->on_stage_end(pipeline->observer->user_data, (TileStage)(unit - pipeline->units),
                                         unit->completed_count, to_seconds(unit->start),
                                         to_seconds(pipeline->queue.now));
    if (++unit->completed_count < unit->issued_count)
        start_next_step(unit);
}

// Issues all steps up to `step`. Returns the value of completed_count once `step` has completed.
static double issue_step(TileUnit *unit, int64_t step) {
    bool is_idle = unit->completed_count == unit->issued_count;
    unit->issued_count = step + 1;
    if (is_idle)
        start_next_step(unit);
    return (double)unit->issued_count;
}

static void wait_until_completed(TileUnit *unit, double step_count) {
    while ((double)unit->completed_count < step_count)
        run_next_event(&unit->pipeline->queue);
}

// A step that only adds to a partial sum keeps its output block.
static bool select_block(void *user_data, int operand, int64_t step) {
    const TilePipeline *pipeline = user_data;
    return operand_stages[operand] == DMA_IN || step == 0 ||
           pipeline->get_work(pipeline->op, step - 1).out_s > 0;
}

static DmaToken start_dma(void *user_data, int operand, int64_t step) {
    TilePipeline *pipeline = user_data;
    return issue_step(&pipeline->units[operand_stages[operand]], step);
}

static void wait_for_dmas(void *user_data, PipelinePhase, DmaToken input, DmaToken output) {
    TilePipeline *pipeline = user_data;
    wait_until_completed(&pipeline->units[DMA_IN], input);
    wait_until_completed(&pipeline->units[DMA_OUT], output);
}

static void compute_step(void *user_data, int64_t step) {
    TilePipeline *pipeline = user_data;
    wait_until_completed(&pipeline->units[COMPUTE], issue_step(&pipeline->units[COMPUTE], step));
}

// The two DMAs share the bus. Each also contends with the core at VMEM, by core.overlap_loss.
static void connect_units(TilePipeline *pipeline, const Chip *chip) {
    const ResourceUsage bus = {HBM_BUS, 1, 1}, ports = {VMEM_PORTS, (float)(1 + chip->overlap_loss) / 2, 1};
    for (int stage = 0; stage < UNIT_COUNT; stage++) {
        TileUnit *unit = &pipeline->units[stage];
        *unit = (TileUnit){pipeline, .usages = {ports, bus}};
        unit->flow = (Flow){unit->usages, stage == COMPUTE ? 1 : 2, 0, complete_step, .user_data = unit};
    }
}

double simulate_tile_pipeline(Context *ctx, const Chip *chip, double step_count, TileWorkCallback *get_work,
                              const void *op, const TileObserver *observer) {
    if (step_count > MAX_STEP_COUNT)
        fail(ctx,
             "--step would run an op of %s tiles, and the limit is %s; omit --step to use the closed form",
             format_count(ctx, step_count), format_count(ctx, MAX_STEP_COUNT));
    static const PipelineCallbacks callbacks = {select_block, start_dma, wait_for_dmas,
                                                .compute = compute_step};
    TilePipeline pipeline = {get_work, op, observer, .queue = {.ctx = ctx}};
    pipeline.solver = create_max_min_solver(&pipeline.queue, RESOURCE_COUNT);
    connect_units(&pipeline, chip);
    PipelineOperand operands[] = {{.is_input = true, .is_double_buffered = true},
                                  {.is_output = true, .is_double_buffered = true}};
    run_pipeline(&callbacks, &pipeline, operands, COUNT_OF(operands), (int64_t)ceil(step_count));
    return to_seconds(pipeline.queue.now);
}

typedef struct {
    int64_t key[4];
    double cycles;
} SteppedSchedule;

double simulate_mxu_cycles(ChipModel *model, const MxuSchedule *schedule) {
    const SystolicShape *array = &schedule->array;
    SteppedSchedule entry = {.key = {schedule->row_count, schedule->fold_count, array->input_rows_per_cycle,
                                     array->weight_rows_per_cycle}};
    const SteppedSchedule *cached = map_get(&model->stepped_schedule_cache, entry.key, sizeof entry.key);
    if (!cached) {
        entry.cycles = simulate_systolic_cycles(model->ctx, array, get_schedule_gemm_size(schedule),
                                                model->max_thread_count);
        cached = copy_array(model->ctx, &entry, 1, sizeof entry);
        map_put(model->ctx, &model->stepped_schedule_cache, cached->key, sizeof cached->key, cached);
    }
    return cached->cycles * (1 + model->chip->mxu_pop_overhead);
}
