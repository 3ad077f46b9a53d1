// The costs of ops that need no tile search: streaming vector ops and plain DMAs.
#include "chip/pipeline.h"

#include <math.h>

#include "base/units.h"
#include "chip/double_buffer.h"
#include "chip/tiles/stepped.h"

void require_vmem(Context *ctx, const Chip *chip, double required_bytes, const char *purpose) {
    if (required_bytes > chip->vmem_size)
        fail(ctx, "vmem.size = %s is too small for %s, which needs at least %s",
             format_bytes(ctx, chip->vmem_size), purpose, format_bytes(ctx, required_bytes));
}

static void set_host_transfers(const Chip *chip, const Traffic *traffic, OpCost *cost) {
    cost->to_host_s = traffic->to_host_bytes / get_host_bandwidth(chip);
    cost->from_host_s = traffic->from_host_bytes / get_host_bandwidth(chip);
}

void finalize_cost(const Chip *chip, const OpResourceUsage *usage, const Traffic *traffic, double pipeline_s,
                   OpCost *cost) {
    set_host_transfers(chip, traffic, cost);
    double pcie_s = fmax(cost->to_host_s, cost->from_host_s), serial_s = usage->serial_cycles / chip->clock;
    cost->flops = usage->flops;
    cost->hbm_bytes = traffic->read_bytes + traffic->written_bytes;
    cost->on_chip_bytes = traffic->vmem_bytes + traffic->cmem_bytes;
    cost->startup_s = chip->op_cycles / chip->clock + estimate_transfer_latency(chip, traffic);
    cost->time_s = cost->startup_s + fmax(pipeline_s, fmax(pcie_s, serial_s));
    double extra_pass_s = estimate_hbm_time(chip, &usage->extra_passes);
    cost->hbm_bytes += usage->extra_passes.read_bytes + usage->extra_passes.written_bytes;
    cost->hbm_s += extra_pass_s;
    cost->time_s += extra_pass_s;

    const double busy_s[] = {[BOUND_LATENCY] = fmax(cost->startup_s, serial_s),
                             [BOUND_MXU] = cost->mxu_s,
                             [BOUND_VPU] = cost->vpu_s,
                             [BOUND_HBM] = cost->hbm_s,
                             [BOUND_PCIE] = pcie_s};
    cost->bound = BOUND_LATENCY;
    for (int i = 0; i < COUNT_OF(busy_s); i++)
        if (busy_s[i] > busy_s[cost->bound])
            cost->bound = (Bound)i;
    if (cost->bound == BOUND_LATENCY && serial_s > cost->startup_s)
        cost->note = usage->serial_note;
}

// An op without a matmul, processed in equal windows. `step_count` is fractional if the last is partial.
typedef struct {
    TileWork total;
    double step_count;
} StreamingOp;

static TileWork get_window_work(const void *op, int64_t step) {
    const StreamingOp *streaming_op = op;
    double fraction = fmin(1, streaming_op->step_count - (double)step) / streaming_op->step_count;
    return (TileWork){fraction * streaming_op->total.in_s, fraction * streaming_op->total.compute_s,
                      fraction * streaming_op->total.out_s};
}

static double simulate_streaming_op(ChipModel *model, const Traffic *traffic, double memory_s,
                                    double compute_s, double step_count) {
    double out_s = memory_s * get_write_fraction(traffic);
    StreamingOp streaming_op = {{memory_s - out_s, compute_s, out_s}, step_count};
    return simulate_tile_pipeline(model->ctx, model->chip, step_count, get_window_work, &streaming_op,
                                  nullptr);
}

OpCost estimate_streaming_cost(ChipModel *model, const OpResourceUsage *usage) {
    const Chip *chip = model->chip;
    RoleUsage total_usage = {0};
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++) {
        add_traffic(&total_usage.traffic, &usage->roles[role].traffic, 1);
        add_vector_work(&total_usage.vector, &usage->roles[role].vector, 1);
    }
    double bytes =
        total_usage.traffic.read_bytes + total_usage.traffic.written_bytes + total_usage.traffic.cmem_bytes;
    // The smallest window is one vector register in and one out.
    require_vmem(model->ctx, chip,
                 fmin(bytes, 2 * TILE_BUFFER_COUNT * REGISTER_BYTES * get_register_scale(chip)),
                 "a vector op's double-buffered registers of vpu.sublanes rows");
    double step_count = fmax(1, bytes / (chip->vmem_vector_window * get_cores_per_device(chip)));
    // The first window's reads and the last window's writes incur no bus turnaround.
    double transfer_s = estimate_hbm_transfer_time(chip, &total_usage.traffic);
    double turnaround_s = (1 - 1 / step_count) * estimate_hbm_turnaround_time(chip, &total_usage.traffic);
    OpCost cost = {.hbm_s = transfer_s + turnaround_s,
                   .vpu_s = estimate_vector_time(chip, &total_usage.vector),
                   .mxu_s = usage->other_mxu_cycles / (chip->clock * get_cores_per_device(chip))};
    double cmem_s = estimate_cmem_time(chip, &total_usage.traffic);
    double memory_s = cost.hbm_s / chip->hbm_vector_efficiency + cmem_s;
    // Little's law: if VMEM cannot hold the default windows, its size limits the bytes in flight.
    if (chip->vmem_size < fmin(bytes, TILE_BUFFER_COUNT * chip->vmem_vector_window))
        memory_s =
            fmax(memory_s, (bytes / (chip->vmem_size * get_cores_per_device(chip)) - 1) * chip->dma_latency);
    double fill_drain_s = (transfer_s / chip->hbm_vector_efficiency + cmem_s) / step_count;
    double compute_s = cost.vpu_s + cost.mxu_s;
    double pipeline_s =
        model->is_cycle_level
            ? simulate_streaming_op(model, &total_usage.traffic, memory_s, compute_s, step_count)
            : estimate_pipeline_time(memory_s, compute_s, fill_drain_s, step_count, chip->overlap_loss);
    finalize_cost(chip, usage, &total_usage.traffic, pipeline_s, &cost);
    if (cost.bound == BOUND_VPU)
        cost.note = describe_vector_bottleneck(chip, &total_usage.vector);
    return cost;
}

OpCost estimate_dma_cost(const Chip *chip, const Traffic *traffic) {
    OpCost cost = {.hbm_s = estimate_hbm_time(chip, traffic),
                   .hbm_bytes = traffic->read_bytes + traffic->written_bytes};
    set_host_transfers(chip, traffic, &cost);
    double pcie_s = fmax(cost.to_host_s, cost.from_host_s);
    cost.startup_s = pcie_s > 0 ? chip->pcie_latency : chip->dma_latency;
    cost.time_s = cost.startup_s + fmax(fmax(cost.hbm_s, pcie_s), estimate_cmem_time(chip, traffic));
    if (cost.time_s < 2 * cost.startup_s)
        cost.bound = BOUND_LATENCY;
    else
        cost.bound = pcie_s > cost.hbm_s ? BOUND_PCIE : BOUND_HBM;
    return cost;
}
