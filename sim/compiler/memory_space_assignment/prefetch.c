// Prefetches the operands of memory-bound fusions while earlier ops leave HBM idle. The chip model gives each
// op's idle time, and a prefetch copies as many bytes as that time and the free VMEM allow. The step time is
// therefore a continuous function of both.
#include <math.h>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "chip/cost_analysis/prefetched.h"
#include "compiler/loops/state.h"
#include "compiler/memory_space_assignment/assignment.h"
#include "compiler/memory_space_assignment/async_copy.h"
#include "hlo/control/trip_count.h"

// The state of one index of the schedule.
typedef struct {
    double elapsed_s;         // before the op starts
    double idle_bytes;        // that HBM can still transfer during the op
    int deadline;             // the lowest index that waits for a copy that runs during the op; 0 for none
    InstructionList dones;    // that precede the op
    double *prefetched_bytes; // by operand; nullptr if nothing is prefetched
    bool is_predictable;      // its value in the next iteration is known during this one
} ScheduleEntry;

typedef struct {
    Prefetch prefetch;
    double remaining_bytes;
} PrefetchRequest;

typedef struct {
    MemorySpaceAssignment *msa;
    const Chip *chip;
    ChipModel *model;
    OpGraph graph;
    ScheduleEntry *entries;
    LIST(PrefetchRequest) unfinished_requests;
} Prefetcher;

static double get_free_bytes(const MemorySpaceAssignment *msa, int first, int last) {
    double occupied_bytes = 0;
    for (int i = first; i <= last; i++)
        occupied_bytes = fmax(occupied_bytes, msa->occupied[i]);
    return msa->capacity - occupied_bytes;
}

static void add_occupied_bytes(MemorySpaceAssignment *msa, int first, int last, double bytes) {
    for (int i = first; i <= last; i++)
        msa->occupied[i] += bytes;
}

static double round_down_to_granule(double bytes) {
    return floor(bytes / PREFETCH_GRANULE_BYTES) * PREFETCH_GRANULE_BYTES;
}

// One copy, which runs during the ops from index `first` to `last`.
typedef struct {
    int first, last;
    double bytes;
} Copy;

// Extends a copy backwards from index `last`, down to `earliest` at most, until the idle time covers its
// latency and `max_bytes`. It does not overlap a copy with an earlier deadline, which it would delay.
// `*next_last` is where it stopped.
static Copy plan_copy(const Prefetcher *prefetcher, const Prefetch *prefetch, int earliest, int last,
                      double max_bytes, int *next_last) {
    const MemorySpaceAssignment *msa = prefetcher->msa;
    double latency_bytes = prefetcher->chip->dma_latency * get_device_hbm_bandwidth(prefetcher->chip),
           idle_bytes = 0;
    Copy copy = {last, last, 0};
    int index = last;
    for (; index >= earliest && idle_bytes - latency_bytes < max_bytes && copy.bytes <= max_bytes; index--) {
        const ScheduleEntry *entry = &prefetcher->entries[index];
        if (index < last && entry->deadline && entry->deadline <= last)
            break;
        max_bytes = fmin(max_bytes, round_down_to_granule(get_free_bytes(msa, index, index)));
        idle_bytes += entry->idle_bytes;
        // Waiting for a part of a small operand's latency costs less than the fusion's own DMA would.
        bool is_small_operand = max_bytes >= prefetch->bytes && max_bytes <= fmin(idle_bytes, latency_bytes);
        double bytes =
            is_small_operand ? max_bytes : round_down_to_granule(fmin(max_bytes, idle_bytes - latency_bytes));
        if (bytes >= copy.bytes && entry->idle_bytes > 0)
            copy = (Copy){index, last, bytes};
    }
    *next_last = index;
    return copy;
}

static void consume_idle_bytes(Prefetcher *prefetcher, Copy copy, int deadline) {
    for (int i = copy.last; i >= copy.first; i--) {
        ScheduleEntry *entry = &prefetcher->entries[i];
        double bytes = fmin(copy.bytes, entry->idle_bytes);
        entry->idle_bytes -= bytes;
        copy.bytes -= bytes;
        if (!entry->deadline || deadline < entry->deadline)
            entry->deadline = deadline;
    }
}

// Copies up to `max_bytes` of the operand during the ops from index `earliest` to before `deadline`, as late
// as possible. Returns the bytes copied.
static double schedule_copies(Prefetcher *prefetcher, const Prefetch *prefetch, double max_bytes,
                              int earliest, int deadline) {
    MemorySpaceAssignment *msa = prefetcher->msa;
    Context *ctx = msa->rewriter->ctx;
    for (int i = deadline - 1; i >= earliest; i--)
        if (is_control_flow(msa->computation->instructions.items[i]))
            earliest = i + 1;
    double total_bytes = 0, free_bytes = get_free_bytes(msa, deadline, deadline);
    for (int last = deadline - 1; last >= earliest;) {
        double limit_bytes = round_down_to_granule(fmin(max_bytes - total_bytes, free_bytes));
        if (limit_bytes <= 0)
            break;
        int next_last = last - 1;
        Copy copy = prefetcher->entries[last].idle_bytes > 0
                        ? plan_copy(prefetcher, prefetch, earliest, last, limit_bytes, &next_last)
                        : (Copy){};
        if (copy.bytes > 0) {
            Instruction *done =
                add_partial_prefetch(msa->rewriter, prefetch, (int64_t)copy.bytes, msa->space);
            PUSH(ctx, &msa->starts[copy.first], get_operand(done, 0));
            PUSH(ctx, &prefetcher->entries[deadline].dones, done);
            consume_idle_bytes(prefetcher, copy, deadline);
            add_occupied_bytes(msa, copy.first, deadline, copy.bytes);
            total_bytes += copy.bytes;
        }
        free_bytes = fmin(free_bytes - copy.bytes, get_free_bytes(msa, next_last + 1, last));
        last = next_last;
    }
    return total_bytes;
}

static void record_prefetched_bytes(Prefetcher *prefetcher, const Prefetch *prefetch, double bytes) {
    Context *ctx = prefetcher->msa->rewriter->ctx;
    Instruction *fusion = prefetch->fusion;
    ScheduleEntry *entry = &prefetcher->entries[fusion->index];
    if (!entry->prefetched_bytes)
        entry->prefetched_bytes = NEW_ARRAY(ctx, double, fusion->operands.count);
    entry->prefetched_bytes[prefetch->operand_index] += bytes;
}

static void write_prefetched_bytes(Prefetcher *prefetcher, Instruction *fusion) {
    Context *ctx = prefetcher->msa->rewriter->ctx;
    const double *prefetched_bytes = prefetcher->entries[fusion->index].prefetched_bytes;
    Buffer text = buffer_new(ctx);
    for (int k = 0; k < fusion->operands.count; k++)
        buffer_printf(&text, "%s%lld", k ? "," : "", (long long)prefetched_bytes[k]);
    const Attributes *previous = fusion->attributes;
    Attributes *attributes = get_mutable_attributes(ctx, fusion);
    attributes->frontend = (typeof(attributes->frontend)){};
    PUSH(ctx, &attributes->frontend, (FrontendAttribute){PREFETCHED_BYTES, text.data});
    for (int i = 0; i < previous->frontend.count; i++)
        if (strcmp(previous->frontend.items[i].key, PREFETCHED_BYTES) != 0)
            PUSH(ctx, &attributes->frontend, previous->frontend.items[i]);
}

// A vector op's small windows occupy HBM for longer than their bytes alone would.
static double get_hbm_busy_time(const Chip *chip, const OpCost *cost) {
    return cost->tiles ? cost->hbm_s : cost->hbm_s / chip->hbm_vector_efficiency;
}

// A memory-bound matmul may be estimated on the vector unit, and move to the MXUs once it is prefetched.
static double get_compute_time(const Chip *chip, const Instruction *fusion, const OpCost *cost) {
    const Instruction *matmul = cost->tiles ? nullptr : find_fused_matmul(fusion);
    double compute_s = fmax(cost->mxu_s, cost->vpu_s);
    if (!matmul)
        return compute_s;
    GemmShape gemm = get_gemm_shape(chip, matmul);
    MxuSchedule schedule = schedule_mxus(chip, &gemm);
    return fmin(compute_s, estimate_mxu_cycles(chip, &schedule) / (chip->clock * get_cores_per_device(chip)));
}

// Which rows a gather reads, or which groups a ragged dot, is not known before the op runs.
static bool has_known_read_size(const Prefetcher *prefetcher, const Prefetch *prefetch) {
    const OpNode *node =
        &prefetcher->graph.nodes.items[prefetcher->graph.edges.items[prefetch->operand_index]];
    return node->fraction * (double)get_stored_bytes(node->instruction->shape) >= 0.99 * prefetch->bytes;
}

// Prefetches until the fusion's remaining transfers are shorter than its compute by the margin, and returns
// its cost after that.
static OpCost prefetch_operands(Prefetcher *prefetcher, Instruction *fusion) {
    Context *ctx = prefetcher->msa->rewriter->ctx;
    const Chip *chip = prefetcher->chip;
    OpCost cost = estimate_chip_op_cost(prefetcher->model, fusion);
    double excess_s =
        get_hbm_busy_time(chip, &cost) + chip->prefetch_margin - get_compute_time(chip, fusion, &cost);
    if (cost.hbm_bytes <= 0 || excess_s <= 0)
        return cost;
    double excess_bytes = excess_s * get_device_hbm_bandwidth(chip);
    build_op_graph(ctx, &prefetcher->graph, fusion);
    for (int k = 0; k < fusion->operands.count && excess_bytes >= 1; k++) {
        Prefetch prefetch = plan_prefetch(fusion, k);
        bool is_repeated = k && get_operand(fusion, k) == get_operand(fusion, k - 1);
        if (is_repeated || prefetch.bytes <= 0 || !has_known_read_size(prefetcher, &prefetch))
            continue;
        double max_bytes = fmin(prefetch.bytes, excess_bytes);
        int earliest = (int)max_int(prefetch.earliest, fusion->index - prefetcher->msa->max_live_range);
        double bytes = schedule_copies(prefetcher, &prefetch, max_bytes, earliest, fusion->index);
        if (bytes > 0)
            record_prefetched_bytes(prefetcher, &prefetch, bytes);
        if (max_bytes - bytes >= 1)
            PUSH(ctx, &prefetcher->unfinished_requests, (PrefetchRequest){prefetch, max_bytes - bytes});
        excess_bytes -= bytes;
    }
    if (!prefetcher->entries[fusion->index].prefetched_bytes)
        return cost;
    write_prefetched_bytes(prefetcher, fusion);
    return estimate_chip_op_cost(prefetcher->model, fusion);
}

// A value is predictable if it is loop-invariant, or scalar arithmetic on the loop's counters.
static void find_predictable_values(Prefetcher *prefetcher) {
    const Computation *body = prefetcher->msa->computation;
    for (int i = 0; i < body->instructions.count; i++) {
        const Instruction *value = body->instructions.items[i];
        bool is_index = !value->shape->rank && element_types[value->shape->type].kind != NUMBER_FLOAT;
        bool is_predictable = is_index || value->opcode == OP_BITCAST;
        if (is_loop_state_element(value))
            is_predictable = is_index || is_loop_invariant_element(body, value->number);
        else
            for (int k = 0; k < value->operands.count && is_predictable; k++)
                is_predictable = get_operand(value, k)->index >= 0 &&
                                 prefetcher->entries[get_operand(value, k)->index].is_predictable;
        prefetcher->entries[i].is_predictable = is_predictable;
    }
}

static bool has_predictable_address(const Prefetcher *prefetcher, const Prefetch *prefetch) {
    for (int k = 1; prefetch->slice && k < prefetch->slice->operands.count; k++) {
        const Instruction *index = get_operand(prefetch->slice, k);
        if (index->opcode == OP_PARAMETER &&
            !prefetcher->entries[get_operand(prefetch->fusion, (int)index->number)->index].is_predictable)
            return false;
    }
    return prefetcher->entries[get_operand(prefetch->fusion, prefetch->operand_index)->index].is_predictable;
}

// The last ops of an iteration prefetch for the first ops of the next. The first iteration has no
// predecessor, so every iteration is given the mean over all of them.
static void prefetch_across_iterations(Prefetcher *prefetcher, double iteration_count) {
    MemorySpaceAssignment *msa = prefetcher->msa;
    int deadline = msa->computation->root->index;
    find_predictable_values(prefetcher);
    for (int i = 0; i < prefetcher->unfinished_requests.count; i++) {
        const PrefetchRequest *request = &prefetcher->unfinished_requests.items[i];
        Instruction *fusion = request->prefetch.fusion;
        if (fusion->index >= msa->max_live_range || !has_predictable_address(prefetcher, &request->prefetch))
            continue;
        int earliest = (int)max_int(fusion->index + 1, deadline + fusion->index - msa->max_live_range);
        double idle_bytes = 0;
        for (int index = earliest; index < deadline; index++)
            idle_bytes += prefetcher->entries[index].idle_bytes;
        double max_bytes =
            fmin(fmin(request->remaining_bytes, idle_bytes), get_free_bytes(msa, 0, fusion->index));
        double bytes = schedule_copies(prefetcher, &request->prefetch, max_bytes * (1 - 1 / iteration_count),
                                       earliest, deadline);
        if (bytes <= 0)
            continue;
        add_occupied_bytes(msa, 0, fusion->index, bytes);
        record_prefetched_bytes(prefetcher, &request->prefetch, bytes);
        write_prefetched_bytes(prefetcher, fusion);
    }
}

// The time that the core spends at an op, and the part of it in which HBM is not available to prefetches.
typedef struct {
    double total_s, hbm_busy_s;
} OpTime;

// Each end of a collective reads and writes HBM.
static OpTime estimate_unfused_time(const Prefetcher *prefetcher, const Instruction *instruction) {
    LatencyEstimator *estimator = prefetcher->msa->estimator;
    double hidden_s = 0;
    if (instruction->opcode == OP_ASYNC_DONE && get_operand(instruction, 0)->called.count) {
        hidden_s = prefetcher->entries[instruction->index].elapsed_s -
                   prefetcher->entries[get_operand(instruction, 0)->index].elapsed_s;
        instruction = get_operand(instruction, 0)->called.items[0]->root;
    }
    double total_s = fmax(0, estimate_time(estimator, instruction) - hidden_s);
    if (get_op_kind(instruction) != KIND_COLLECTIVE)
        return (OpTime){total_s, total_s};
    double bytes = (double)get_bytes_in_space(instruction->shape, SPACE_HBM) +
                   (double)get_bytes_in_space(get_operand(instruction, 0)->shape, SPACE_HBM);
    double idle_s = fmax(0, total_s - compute_hbm_time(prefetcher->chip, 2 * bytes));
    return (OpTime){total_s, total_s - prefetcher->chip->collective_prefetch_share * idle_s};
}

static void insert_copies_into_schedule(const Prefetcher *prefetcher) {
    const MemorySpaceAssignment *msa = prefetcher->msa;
    Context *ctx = msa->rewriter->ctx;
    InstructionList previous = msa->computation->instructions, ordered = {};
    for (int index = 0; index < previous.count; index++) {
        InstructionList dones = prefetcher->entries[index].dones, starts = msa->starts[index];
        for (int i = 0; i < dones.count; i++)
            PUSH(ctx, &ordered, dones.items[i]);
        for (int i = 0; i < starts.count; i++)
            PUSH(ctx, &ordered, starts.items[i]);
        PUSH(ctx, &ordered, previous.items[index]);
    }
    msa->computation->instructions = ordered;
    if (ordered.count > previous.count)
        eliminate_dead_code(ctx,
                            msa->computation); // which puts each argument's copy-done just before its user
}

void add_prefetches(MemorySpaceAssignment *msa, const Instruction *loop) {
    Context *ctx = msa->rewriter->ctx;
    InstructionList instructions = msa->computation->instructions;
    const Chip *chip = msa->estimator->chip;
    Prefetcher prefetcher = {msa, chip, create_chip_model(ctx, chip, false, 1),
                             .entries = NEW_ARRAY(ctx, ScheduleEntry, instructions.count + 1)};
    double pending_bytes = 0; // of the copies of whole arguments, which take the idle time first
    for (int index = 0; index < instructions.count; index++) {
        Instruction *instruction = instructions.items[index];
        for (int i = 0; i < msa->starts[index].count; i++)
            pending_bytes += (double)get_stored_bytes(get_operand(msa->starts[index].items[i], 0)->shape);
        for (int k = 0; k < instruction->operands.count; k++)
            if (get_operand(instruction, k)->index < 0) // the op waits for such a copy
                pending_bytes = 0;
        OpTime time;
        if (is_fusion_with_body(instruction) && !can_be_kernel(instruction)) {
            OpCost cost = prefetch_operands(&prefetcher, instruction);
            time = (OpTime){cost.time_s, get_hbm_busy_time(chip, &cost)};
        } else {
            time = estimate_unfused_time(&prefetcher, instruction);
        }
        double idle_bytes = fmax(0, time.total_s - time.hbm_busy_s) * get_device_hbm_bandwidth(chip);
        prefetcher.entries[index].idle_bytes = fmax(0, idle_bytes - pending_bytes);
        pending_bytes = fmax(0, pending_bytes - idle_bytes);
        prefetcher.entries[index + 1].elapsed_s = prefetcher.entries[index].elapsed_s + time.total_s;
    }
    if (loop && get_declared_min_trips(loop) > 1)
        prefetch_across_iterations(&prefetcher, (double)get_declared_min_trips(loop));
    insert_copies_into_schedule(&prefetcher);
}
