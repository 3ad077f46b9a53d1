// Branch-and-bound search for a matmul's tile sizes. Large tiles reread the operands less; small tiles fit in
// VMEM and shorten the pipeline's fill and drain.
#include "chip/tiles/tiling.h"

#include <math.h>

#include "base/arithmetic.h"
#include "chip/double_buffer.h"
#include "chip/layout.h"
#include "chip/pipeline.h"
#include "chip/tiles/stepped.h"

constexpr int MAX_TILE_SIZE_COUNT = 40;
constexpr int ACCUMULATOR_BYTES = 4;

// The tiling of one dimension of the matmul.
typedef struct {
    int64_t size;                // of a tile
    double tile_count, fraction; // fraction is size / dimension length
} DimensionTiling;

typedef struct {
    DimensionTiling batch, m, n, k;
} TileSizes;

typedef struct {
    int count;
    DimensionTiling items[MAX_TILE_SIZE_COUNT];
} DimensionTilingList;

static DimensionTiling tile_dimension(int64_t length, int64_t size) {
    return (DimensionTiling){size, (double)ceil_div(length, size), (double)size / (double)length};
}

static TileSizes make_tile_sizes(const GemmShape *gemm, const GemmShape *tile) {
    return (TileSizes){tile_dimension(gemm->batch, tile->batch), tile_dimension(gemm->m, tile->m),
                       tile_dimension(gemm->n, tile->n), tile_dimension(gemm->k, tile->k)};
}

// Returns balanced tilings of `length` in increasing tile size. Sizes grow by about the factor `growth`.
static DimensionTilingList list_dimension_tilings(int64_t length, int64_t alignment, double growth) {
    DimensionTilingList tilings = {0};
    for (double max_size = (double)alignment;
         max_size < (double)length && tilings.count < MAX_TILE_SIZE_COUNT - 1; max_size *= growth) {
        int64_t tile_count = ceil_div(length, (int64_t)(max_size / (double)alignment + 0.5) * alignment);
        int64_t size = round_up(ceil_div(length, tile_count), alignment);
        if (size < length && (!tilings.count || size > tilings.items[tilings.count - 1].size))
            tilings.items[tilings.count++] = tile_dimension(length, size);
    }
    tilings.items[tilings.count++] = tile_dimension(length, length);
    return tilings;
}

// Sets the fraction of each role's arrays that one tile covers.
static void compute_tile_fractions(const TileSizes *tile, double fraction[OPERAND_ROLE_COUNT]) {
    fraction[ROLE_LHS] = tile->batch.fraction * tile->m.fraction * tile->k.fraction;
    fraction[ROLE_RHS] = tile->batch.fraction * tile->k.fraction * tile->n.fraction;
    fraction[ROLE_EPILOGUE] = tile->batch.fraction * tile->m.fraction * tile->n.fraction;
}

static double compute_tile_bytes(const TileSearch *search, const TileSizes *tile) {
    double fraction[OPERAND_ROLE_COUNT], bytes = 0;
    compute_tile_fractions(tile, fraction);
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++)
        bytes += (fraction[role] < 1 ? TILE_BUFFER_COUNT : 1) * fraction[role] * search->roles[role].bytes;
    if (tile->k.tile_count > 1)
        bytes += ACCUMULATOR_BYTES * (double)tile->batch.size * (double)tile->m.size * (double)tile->n.size;
    return bytes;
}

static void count_operand_reads(const TileSearch *search, const TileSizes *tile,
                                double read_counts[OPERAND_ROLE_COUNT]) {
    double m_tile_count = tile->m.tile_count, n_tile_count = tile->n.tile_count;
    read_counts[ROLE_LHS] = n_tile_count;
    read_counts[ROLE_RHS] = m_tile_count;
    read_counts[ROLE_EPILOGUE] = 1;
    if (tile->k.tile_count > 1)
        return;
    // If K is not tiled, one operand's tile is stationary while the other operand is streamed.
    const RoleCost *lhs = &search->roles[ROLE_LHS], *rhs = &search->roles[ROLE_RHS];
    bool is_lhs_stationary = n_tile_count > 1 && (m_tile_count == 1 || lhs->bytes * (n_tile_count - 1) >=
                                                                           rhs->bytes * (m_tile_count - 1));
    read_counts[is_lhs_stationary ? ROLE_LHS : ROLE_RHS] = 1;
}

static double count_steps(const TileSearch *search, const TileSizes *tile) {
    double tiles = tile->batch.tile_count * tile->m.tile_count * tile->n.tile_count * tile->k.tile_count;
    return ceil(tiles / get_cores_per_device(search->chip));
}

// Fused producers are recomputed in every step, even for a stationary operand.
static double estimate_producer_time(const TileSearch *search, const TileSizes *tile) {
    return tile->n.tile_count * search->roles[ROLE_LHS].vector_s +
           tile->m.tile_count * search->roles[ROLE_RHS].vector_s;
}

// Returns the seconds of vector work that do not overlap the MXUs.
static double estimate_exposed_vector_time(const TileSearch *search, const TileSizes *tile) {
    return search->chip->mxu_producer_exposure * estimate_producer_time(search, tile) +
           search->chip->mxu_epilogue_exposure * search->roles[ROLE_EPILOGUE].vector_s;
}

// Returns the seconds to read each core's first tiles and write its last, which overlap no compute.
static double estimate_fill_drain_time(const TileSearch *search, const TileSizes *tile) {
    double fraction[OPERAND_ROLE_COUNT], fill_drain_s = 0;
    compute_tile_fractions(tile, fraction);
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++) {
        double device_fraction = get_cores_per_device(search->chip) * fraction[role];
        fill_drain_s += (device_fraction < 1 ? device_fraction : 1) * search->roles[role].memory_s;
    }
    return fill_drain_s;
}

static double estimate_memory_time(const TileSearch *search, const double read_counts[OPERAND_ROLE_COUNT]) {
    double memory_s = 0;
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++)
        memory_s += read_counts[role] * search->roles[role].memory_s;
    return memory_s;
}

static Traffic sum_tiling_traffic(const TileSearch *search, const Tiling *tiling) {
    Traffic traffic = {0};
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++)
        add_traffic(&traffic, &search->usage->roles[role].traffic, tiling->read_counts[role]);
    return traffic;
}

static Tiling evaluate_tiling(const TileSearch *search, const TileSizes *tile, ChipModel *cycle_level_model) {
    const Chip *chip = search->chip;
    const GemmShape *gemm = &search->usage->gemm;
    GemmShape tile_shape = *gemm;
    tile_shape.batch = tile->batch.size;
    tile_shape.m = tile->m.size;
    tile_shape.n = tile->n.size;
    tile_shape.k = tile->k.size;
    Tiling tiling = {.tile = tile_shape, .schedule = schedule_mxus(chip, &tile_shape)};
    count_operand_reads(search, tile, tiling.read_counts);
    double core_count = get_cores_per_device(chip), step_count = count_steps(search, tile);
    double cycles = cycle_level_model ? simulate_mxu_cycles(cycle_level_model, &tiling.schedule)
                                      : estimate_mxu_cycles(chip, &tiling.schedule);
    tiling.mxu_s = (step_count * cycles + search->usage->other_mxu_cycles / core_count) / chip->clock;
    tiling.vector_s = estimate_producer_time(search, tile) + search->roles[ROLE_EPILOGUE].vector_s;

    double memory_s = estimate_memory_time(search, tiling.read_counts);
    double window_s = chip->vmem_matmul_window / get_device_hbm_bandwidth(chip);
    double fill_drain_s = fmin(memory_s, fmax(estimate_fill_drain_time(search, tile), window_s));
    // The reads that fill the pipeline and the writes that drain it incur no bus turnaround.
    Traffic traffic = sum_tiling_traffic(search, &tiling);
    if (memory_s > 0)
        tiling.turnaround_s = (1 - fill_drain_s / memory_s) * estimate_hbm_turnaround_time(chip, &traffic);
    tiling.compute_s = fmax(tiling.mxu_s + estimate_exposed_vector_time(search, tile), tiling.vector_s);
    tiling.fill_drain_s = fill_drain_s;
    tiling.step_count = step_count;
    tiling.time_s = cycle_level_model
                        ? simulate_tiling(cycle_level_model, search, &tiling)
                        : estimate_pipeline_time(memory_s + tiling.turnaround_s, tiling.compute_s,
                                                 fill_drain_s, step_count, chip->overlap_loss);
    return tiling;
}

static double get_array_latency(const Chip *chip) {
    return (chip->mxu_rows + chip->mxu_columns - 2) / chip->clock;
}

// Returns a lower bound on the compute time of `tile` and all smaller tiles: peak MXU time, plus the array
// latency per step, the pop overhead and the exposed vector time.
static double bound_compute_time(const TileSearch *search, const TileSizes *tile) {
    const Chip *chip = search->chip;
    const GemmShape *gemm = &search->usage->gemm;
    double flops = 2 * (double)gemm->batch * (double)gemm->m * (double)gemm->n * (double)gemm->k;
    double peak_s = flops / (get_device_peak_flops(chip) * (double)gemm->speedup);
    double array_s = peak_s + count_steps(search, tile) * get_array_latency(chip);
    return array_s * (1 + chip->mxu_pop_overhead) + estimate_exposed_vector_time(search, tile);
}

static bool fits_budget(const TileSearch *search, const TileSizes *tile) {
    return compute_tile_bytes(search, tile) <= search->budget_bytes;
}

// Updates `best` if `tile` is faster. Lower bounds prune most tiles before evaluate_tiling().
static void consider_tiling(const TileSearch *search, const TileSizes *tile, double min_compute_s,
                            Tiling *best) {
    double read_counts[OPERAND_ROLE_COUNT];
    count_operand_reads(search, tile, read_counts);
    if (estimate_memory_time(search, read_counts) >= best->time_s ||
        min_compute_s + estimate_fill_drain_time(search, tile) >= best->time_s)
        return;
    Tiling tiling = evaluate_tiling(search, tile, nullptr);
    if (tiling.time_s < best->time_s)
        *best = tiling;
}

// The smallest tile may exceed the op's budget, which is the compiler's choice, but not the VMEM itself. What
// fused producers and consumers read beyond the matmul's own elements could stream through, and is left out.
static void require_smallest_tile(Context *ctx, const TileSearch *search) {
    const GemmShape *gemm = &search->usage->gemm;
    TileSizes tile = {tile_dimension(gemm->batch, 1),
                      list_dimension_tilings(gemm->m, LANES, INFINITY).items[0],
                      list_dimension_tilings(gemm->n, search->chip->mxu_columns, INFINITY).items[0],
                      list_dimension_tilings(gemm->k, search->chip->mxu_rows, INFINITY).items[0]};
    double m = (double)gemm->m, n = (double)gemm->n, k = (double)gemm->k;
    const double element_counts[] = {[ROLE_LHS] = m * k, [ROLE_RHS] = k * n, [ROLE_EPILOGUE] = m * n};
    TileSearch unfused = *search;
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++)
        unfused.roles[role].bytes =
            fmin(search->roles[role].bytes, ACCUMULATOR_BYTES * (double)gemm->batch * element_counts[role]);
    double required_bytes = compute_tile_bytes(&unfused, &tile);
    if (required_bytes > search->chip->vmem_size)
        require_vmem(
            ctx, search->chip, required_bytes,
            format_string(ctx, "the smallest tile (M=%lld, N=%lld, K=%lld) of a %.0fx%.0fx%.0f matmul",
                          (long long)tile.m.size, (long long)tile.n.size, (long long)tile.k.size, m, n, k));
}

// Searches the tiles with a batch size of 1, largest first.
static Tiling search_single_batch_tilings(const TileSearch *search) {
    const Chip *chip = search->chip;
    const GemmShape *gemm = &search->usage->gemm;
    DimensionTilingList m_tilings = list_dimension_tilings(gemm->m, LANES, 1.5),
                        n_tilings = list_dimension_tilings(gemm->n, chip->mxu_columns, 1.5);
    DimensionTilingList k_tilings = list_dimension_tilings(gemm->k, chip->mxu_rows, 2);
    TileSizes tile = {tile_dimension(gemm->batch, 1), m_tilings.items[0], n_tilings.items[0],
                      k_tilings.items[0]};
    Tiling best = evaluate_tiling(search, &tile, nullptr); // the smallest, even if over budget
    for (int k = k_tilings.count - 1; k >= 0; k--)
        for (int n = n_tilings.count - 1; n >= 0; n--)
            for (int m = m_tilings.count - 1; m >= 0; m--) {
                tile = (TileSizes){tile.batch, m_tilings.items[m], n_tilings.items[n], k_tilings.items[k]};
                if (!fits_budget(search, &tile))
                    continue;
                double min_compute_s = bound_compute_time(search, &tile);
                if (min_compute_s >= best.time_s)
                    break;
                consider_tiling(search, &tile, min_compute_s, &best);
            }
    return best;
}

static Tiling search_tilings(const TileSearch *search) {
    const GemmShape *gemm = &search->usage->gemm;
    Tiling best = search_single_batch_tilings(search);
    DimensionTilingList batches = list_dimension_tilings(gemm->batch, 1, 2);
    TileSizes tile = make_tile_sizes(gemm, gemm);
    for (int i = 1; i < batches.count; i++) {
        tile.batch = batches.items[i];
        if (fits_budget(search, &tile))
            consider_tiling(search, &tile, bound_compute_time(search, &tile), &best);
    }
    return best;
}

// Uses the recorded tile unless it was chosen for a smaller MXU or a larger VMEM.
static Tiling choose_tiling(const TileSearch *search) {
    const Chip *chip = search->chip;
    const GemmShape *gemm = &search->usage->gemm, *tile = &search->usage->recorded_tile;
    bool is_too_narrow = (tile->m < gemm->m && tile->m < chip->mxu_columns) ||
                         (tile->n < gemm->n && tile->n < chip->mxu_columns) ||
                         (tile->k < gemm->k && tile->k < chip->mxu_rows);
    if (!tile->batch || is_too_narrow)
        return search_tilings(search);
    TileSizes tile_sizes = make_tile_sizes(gemm, tile);
    Tiling recorded = evaluate_tiling(search, &tile_sizes, nullptr);
    if (compute_tile_bytes(search, &tile_sizes) <= chip->vmem_size)
        return recorded;
    Tiling smaller = search_tilings(search);
    return smaller.time_s > recorded.time_s ? smaller : recorded;
}

static TileSearch prepare_search(const Chip *chip, const OpResourceUsage *usage) {
    TileSearch search = {
        .chip = chip, .usage = usage, .budget_bytes = chip->vmem_size * chip->vmem_scoped_share};
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++) {
        const Traffic *traffic = &usage->roles[role].traffic;
        search.roles[role] = (RoleCost){
            .bytes = traffic->read_bytes + traffic->written_bytes + traffic->cmem_bytes +
                     traffic->from_host_bytes + traffic->to_host_bytes,
            .memory_s = estimate_hbm_transfer_time(chip, traffic) + estimate_cmem_time(chip, traffic),
            .vector_s = estimate_vector_time(chip, &usage->roles[role].vector),
        };
    }
    return search;
}

static const char *format_mxu_note(Context *ctx, const Chip *chip, const GemmShape *gemm,
                                   const MxuSchedule *schedule) {
    const SystolicShape *array = &schedule->array;
    int64_t streamed_size = schedule->is_swapped ? gemm->n : gemm->m,
            stationary_size = schedule->is_swapped ? gemm->m : gemm->n;
    double break_even_rows =
        (double)array->row_count / array->weight_rows_per_cycle * array->input_rows_per_cycle;
    double row_utilization = (double)gemm->k / (double)round_up(gemm->k, array->row_count);
    double column_utilization =
        (double)stationary_size / (double)round_up(stationary_size, array->column_count);
    const double min_utilization = 0.85;
    if ((double)streamed_size < min_utilization * break_even_rows)
        return format_string(ctx,
                             "%s is only %lld: loading a weight tile takes as long as streaming %.0f rows",
                             schedule->is_swapped ? "N" : "M", (long long)streamed_size, break_even_rows);
    if (row_utilization * column_utilization < min_utilization)
        return format_string(ctx, "K=%lld and %s=%lld are padded to the %dx%d MXU: PE utilization is %s",
                             (long long)gemm->k, schedule->is_swapped ? "M" : "N", (long long)stationary_size,
                             chip->mxu_rows, chip->mxu_columns,
                             format_percent(ctx, row_utilization * column_utilization));
    if (gemm->pass_count > 1)
        return format_string(ctx, "this type and precision take %lld bf16 passes",
                             (long long)gemm->pass_count);
    return nullptr;
}

const char *format_intensity_note(Context *ctx, const Chip *chip, double flops_per_byte, int64_t speedup) {
    return format_string(ctx, "arithmetic intensity %.0f FLOP/B; ridge point %.0f", flops_per_byte,
                         compute_chip_peak_flops(chip) * (double)speedup / chip->hbm_bandwidth);
}

static const char *format_hbm_note(Context *ctx, const TileSearch *search, const OpCost *cost) {
    const char *note =
        format_intensity_note(ctx, search->chip, cost->flops / cost->hbm_bytes, search->usage->gemm.speedup);
    double compute_ratio = fmax(cost->mxu_s, cost->vpu_s) / cost->hbm_s;
    if (compute_ratio < 0.4)
        return note;
    return format_string(ctx, "%s; %s busy for %.0f%% of the HBM time", note,
                         cost->vpu_s > cost->mxu_s ? "the VPU is" : "the MXUs are", 100 * compute_ratio);
}

static const char *format_matmul_note(Context *ctx, const TileSearch *search, const Tiling *tiling,
                                      const OpCost *cost) {
    const Chip *chip = search->chip;
    const GemmShape *gemm = &search->usage->gemm;
    double operand_bytes = 0, transferred_bytes = 0;
    for (int role = 0; role < OPERAND_ROLE_COUNT; role++) {
        operand_bytes += search->roles[role].bytes;
        transferred_bytes += search->roles[role].bytes * tiling->read_counts[role];
    }
    if (cost->bound == BOUND_LATENCY)
        return format_string(ctx, "too small: start-up and MXU latency take %s, the arithmetic only %s",
                             format_seconds(ctx, cost->startup_s + get_array_latency(chip)),
                             format_seconds(ctx, cost->flops / get_device_peak_flops(chip)));
    if (cost->hbm_s > 0.6 * fmax(cost->mxu_s, cost->vpu_s) && transferred_bytes > 2 * operand_bytes)
        return format_string(ctx, "tiles must fit %s of VMEM, so %.1f times the operands' bytes are moved",
                             format_bytes(ctx, search->budget_bytes), transferred_bytes / operand_bytes);
    if (cost->bound == BOUND_HBM)
        return format_hbm_note(ctx, search, cost);
    if (cost->bound == BOUND_VPU)
        return "converting operands and fused vector work take longer than the matmul";
    return cost->bound == BOUND_MXU ? format_mxu_note(ctx, chip, gemm, &tiling->schedule) : nullptr;
}

static OpCost estimate_tiled_cost(ChipModel *model, const OpResourceUsage *usage) {
    const Chip *chip = model->chip;
    TileSearch search = prepare_search(chip, usage);
    require_smallest_tile(model->ctx, &search);
    Tiling tiling = choose_tiling(&search);
    if (model->is_cycle_level) {
        TileSizes tile_sizes = make_tile_sizes(&usage->gemm, &tiling.tile);
        tiling = evaluate_tiling(&search, &tile_sizes, model);
    }
    Traffic traffic = sum_tiling_traffic(&search, &tiling);
    OpCost cost = {.mxu_s = tiling.mxu_s, .vpu_s = tiling.vector_s};
    cost.tiles = copy_array(model->ctx, &(TiledMatmul){search, tiling}, 1, sizeof *cost.tiles);
    cost.hbm_s = estimate_hbm_transfer_time(chip, &traffic) + tiling.turnaround_s;
    finalize_cost(chip, usage, &traffic, tiling.time_s, &cost);
    if (cost.bound == BOUND_MXU && cost.mxu_s < 2 * get_array_latency(chip))
        cost.bound = BOUND_LATENCY;
    if (!cost.note)
        cost.note = format_matmul_note(model->ctx, &search, &tiling, &cost);
    return cost;
}

OpCost estimate_matmul_cost(ChipModel *model, const OpResourceUsage *usage) {
    // Every field of OpResourceUsage is eight bytes wide, so it has no padding and its bytes are a valid key.
    OpCost *cost = map_get(&model->tiling_cache, usage, sizeof *usage);
    if (!cost) {
        cost = NEW(model->ctx, OpCost);
        const OpResourceUsage *key = copy_array(model->ctx, usage, 1, sizeof *usage);
        *cost = estimate_tiled_cost(model, key);
        map_put(model->ctx, &model->tiling_cache, key, sizeof *key, cost);
    }
    return *cost;
}
