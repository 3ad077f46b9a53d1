// The pass pipeline. A module already compiled for a TPU skips it.
#include "compiler/compile.h"

#include <math.h>

#include "compiler/passes.h"
#include "hlo/control/trip_count.h"

// Uses the instruction names of the input module, which are those that --trip-count accepts.
static void warn_about_missing_inputs(Context *ctx, const Module *module, const Instruction *instruction) {
    if (instruction->opcode == OP_WHILE && instruction->number == UNKNOWN_TRIP_COUNT)
        add_warning(ctx,
                    "the trip count of %s has no known bound, so the time is a lower bound; state it with "
                    "--trip-count %s=N",
                    instruction->name, instruction->name);
    if (get_collective_opcode(instruction->opcode) != OP_UNKNOWN && get_module_device_count(module) == 1)
        add_warning(ctx,
                    "the program has one device, so its collectives move nothing; if it should have more, "
                    "write `HloModule NAME, replica_count=N` as its first line");
}

// Returns a map from each loop body to its while instruction.
static Map find_loops(Context *ctx, ComputationList computations) {
    Map loops = {0};
    for (int c = 0; c < computations.count; c++)
        for (int i = 0; i < computations.items[c]->instructions.count; i++) {
            const Instruction *loop = computations.items[c]->instructions.items[i];
            if (loop->opcode == OP_WHILE)
                map_put(ctx, &loops, &loop->called.items[0], sizeof(Computation *), loop);
        }
    return loops;
}

// The HBM that is free at the peak before any transfer overlaps. A program that already exceeds the capacity
// has no limit, so that its time is that of a chip on which it fits.
static double compute_spare_bytes(ModuleRewriter *rewriter, const Chip *chip) {
    if (get_module_device_count(rewriter->module) ==
        1) // it has no collectives, and host copies have their own limit
        return INFINITY;
    collect_computations(rewriter);
    double spare_bytes =
        get_device_hbm_size(chip) - analyze_memory(rewriter->ctx, rewriter->module).peak_bytes;
    reset_computation_list(rewriter);
    return spare_bytes < 0 ? INFINITY : spare_bytes;
}

static void run_passes(ModuleRewriter *rewriter, LatencyEstimator *estimator, const Module *source) {
    ComputationList computations = inline_and_simplify(rewriter, source);
    offload_to_host(rewriter, computations);
    for (int i = 0; i < computations.count; i++) {
        if (source->stage == STAGE_OTHER_BACKEND)
            remove_bf16_widening(rewriter, computations.items[i]);
        hoist_invariants(rewriter, computations.items[i]);
        run_peephole_rewrites(rewriter, computations.items[i]);
        combine_all_reduces(rewriter, computations.items[i]);
        if (!estimator->disables_async_collectives)
            decompose_collective_matmuls(rewriter, computations.items[i], estimator->chip->matmul_pieces);
    }
    assign_layouts(rewriter, estimator->chip, computations);
    Map peak_bytes_by_computation = {};
    for (int i = 0; i < computations.count; i++) {
        insert_copies(rewriter, computations.items[i]);
        fuse_instructions(rewriter, estimator->chip, computations.items[i]);
        schedule_for_memory(rewriter->ctx, computations.items[i], &peak_bytes_by_computation);
        run_collective_pipeliner(rewriter, estimator, computations.items[i]);
    }
    Map loops = find_loops(rewriter->ctx, computations);
    double spare_bytes = compute_spare_bytes(rewriter, estimator->chip);
    double pinned_bytes = allocate_resident_weights(rewriter, estimator->chip);
    for (int i = 0; i < computations.count; i++) {
        const Instruction *loop = map_get(&loops, &computations.items[i], sizeof(Computation *));
        schedule_latency_hiding(rewriter, estimator, computations.items[i], spare_bytes);
        assign_memory_spaces(rewriter, estimator, computations.items[i], loop, pinned_bytes);
    }
    collect_computations(rewriter);
    rewriter->module->stage = STAGE_TPU;
}

// Rematerializes if the peak exceeds HBM. If it still does, returns the original module, so that the report
// shows its full requirement.
static CompiledModule fit_into_memory(ModuleRewriter *rewriter, LatencyEstimator *estimator) {
    constexpr int MAX_REMAT_OVERFLOW_FACTOR = 8; // multiple of the HBM size
    CompiledModule original = {rewriter->module, analyze_memory(rewriter->ctx, rewriter->module)};
    double limit = get_device_hbm_size(estimator->chip), peak = original.memory.peak_bytes;
    if (peak <= limit || peak > MAX_REMAT_OVERFLOW_FACTOR * limit || original.memory.argument_bytes > limit)
        return original;
    rewriter->module = copy_module(rewriter->ctx, original.module);
    CompiledModule rematerialized = {rewriter->module, original.memory};
    if (!rematerialize_module(rewriter, estimator, &rematerialized.memory, limit))
        return original;
    add_warning(rewriter->ctx,
                "the program would need %s of HBM, so some arrays are rematerialized (computed twice) to "
                "fit, as XLA would do",
                format_bytes(rewriter->ctx, peak));
    return rematerialized;
}

CompiledModule compile_module(Context *ctx, const Module *source, const Chip *chip, Network *network,
                              bool enables_overlap) {
    for (int c = 0; c < source->computations.count; c++)
        for (int i = 0; i < source->computations.items[c]->instructions.count; i++)
            warn_about_missing_inputs(ctx, source, source->computations.items[c]->instructions.items[i]);
    if (source->stage == STAGE_TPU) {
        const Module *module = retarget_module(ctx, source, chip);
        return (CompiledModule){module, analyze_memory(ctx, module)};
    }
    ModuleRewriter rewriter = {.ctx = ctx, .module = copy_array(ctx, source, 1, sizeof *source)};
    LatencyEstimator *estimator = create_latency_estimator(ctx, chip, network);
    estimator->disables_async_collectives = !enables_overlap;
    run_passes(&rewriter, estimator, source);
    return fit_into_memory(&rewriter, estimator);
}
