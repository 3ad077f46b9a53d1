// Computes peak HBM from live ranges. A loop or a call adds its own peak at its schedule position.
#include "compiler/memory/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "compiler/memory/alias_analysis.h"
#include "compiler/rewriter.h"

typedef struct {
    const Computation *computation; // nullptr until computed
    Buffers buffers;
    int *live_end; // by allocation: the last index at which it needs its own memory
    double *live_bytes;
    int peak_index;
} LiveRanges;

typedef struct {
    Context *ctx;
    const Module *module;
    LiveRanges *by_computation;
} MemoryAnalysis;

// As in XLA's figure, an on-chip buffer counts too: with less on-chip memory it would be in HBM.
static double get_hbm_bytes(const Allocation *allocation) {
    int space = allocation->shape->memory_space;
    bool is_counted = space == SPACE_HBM || space == SPACE_VMEM || space == SPACE_CMEM;
    return is_counted ? (double)get_stored_bytes(allocation->shape) : 0;
}

static const LiveRanges *get_live_ranges(MemoryAnalysis *analysis, const Computation *computation,
                                         bool is_loop_body);

static double get_peak_bytes(const LiveRanges *ranges) {
    return ranges ? ranges->live_bytes[ranges->peak_index] : 0;
}

static const LiveRanges *find_largest_callee(MemoryAnalysis *analysis, const Instruction *instruction) {
    const LiveRanges *largest = nullptr;
    if (!is_control_flow(instruction))
        return nullptr;
    for (int i = 0; i < instruction->called.count; i++) {
        const LiveRanges *callee =
            get_live_ranges(analysis, instruction->called.items[i], instruction->opcode == OP_WHILE && !i);
        largest = get_peak_bytes(callee) >= get_peak_bytes(largest) ? callee : largest;
    }
    return largest;
}

// A loop's next state reuses the buffer of the current state after the last read of that.
static void alias_loop_state(LiveRanges *ranges, const Aliases *state, const Aliases *next) {
    if (state->allocation && next->allocation && !next->allocation->is_parameter) {
        bool may_overwrite =
            !contains_matmul(next->allocation->definition); // a matmul reads its operand again
        ranges->live_end[next->allocation->index] = state->allocation->last - may_overwrite;
    }
    for (int i = 0; i < state->count && i < next->count; i++)
        alias_loop_state(ranges, state->elements[i], next->elements[i]);
}

typedef struct {
    int64_t bytes;
    int count;
} AliasCandidate;

static void add_alias_candidates(Context *ctx, Map *candidates, const Aliases *value) {
    for (int i = 0; i < value->count; i++)
        add_alias_candidates(ctx, candidates, value->elements[i]);
    if (!value->allocation || value->allocation->is_live_out)
        return;
    int64_t bytes = get_shape_bytes(value->allocation->shape);
    AliasCandidate *candidate = map_get(candidates, &bytes, sizeof bytes);
    if (!candidate) {
        candidate = copy_array(ctx, &(AliasCandidate){bytes, 0}, 1, sizeof *candidate);
        map_put(ctx, candidates, &candidate->bytes, sizeof bytes, candidate);
    }
    candidate->count++;
}

// Each donated parameter aliases one output of equal size.
static void alias_donated_parameters(MemoryAnalysis *analysis, LiveRanges *ranges) {
    const Module *module = analysis->module;
    Map candidates = {0};
    for (int i = 0; i < module->donations.count; i++) {
        Donation donation = module->donations.items[i];
        if (donation.parameter < 0 || donation.parameter >= module->entry->parameters.count)
            continue;
        const Aliases *value =
            ranges->buffers.values[module->entry->parameters.items[donation.parameter]->index];
        bool is_element = donation.element >= 0 && donation.element < value->count;
        add_alias_candidates(analysis->ctx, &candidates,
                             is_element ? value->elements[donation.element] : value);
    }
    for (int i = 0; i < ranges->buffers.allocations.count; i++) {
        const Allocation *output = ranges->buffers.allocations.items[i];
        int64_t bytes = get_shape_bytes(output->shape);
        AliasCandidate *candidate = output->is_live_out && !output->is_parameter
                                        ? map_get(&candidates, &bytes, sizeof bytes)
                                        : nullptr;
        if (candidate && candidate->count-- > 0)
            ranges->live_end[i] = -1;
    }
}

// An elementwise fusion reuses the buffer of an operand of the same shape at that operand's last use.
static void alias_dead_operand(LiveRanges *ranges, const Instruction *fusion) {
    const Allocation *result = ranges->buffers.values[fusion->index]->allocation;
    if (!can_overwrite_operand(fusion) || !result || result->definition != fusion || result->is_live_out)
        return;
    for (int k = 0; k < fusion->operands.count; k++) {
        const Allocation *input = ranges->buffers.values[get_operand(fusion, k)->index]->allocation;
        if (input && !input->is_parameter && !input->is_live_out &&
            ranges->live_end[input->index] == fusion->index && is_same_shape(input->shape, result->shape) &&
            get_hbm_bytes(input) == get_hbm_bytes(result)) {
            ranges->live_end[input->index]--;
            return;
        }
    }
}

// The runtime allocates a program's results before it starts.
static int get_live_start(const Allocation *allocation, bool is_entry) {
    bool is_preallocated = allocation->is_parameter || allocation->definition->opcode == OP_CONSTANT ||
                           (is_entry && allocation->is_live_out);
    return is_preallocated ? 0 : allocation->first;
}

static void compute_live_ends(MemoryAnalysis *analysis, LiveRanges *ranges, const Computation *computation,
                              bool is_loop_body) {
    bool is_entry = computation == analysis->module->entry;
    for (int i = 0; i < ranges->buffers.allocations.count; i++) {
        const Allocation *allocation = ranges->buffers.allocations.items[i];
        ranges->live_end[i] = allocation->last;
        if (is_entry && allocation->is_parameter) // entry parameters are live throughout
            ranges->live_end[i] = computation->instructions.count - 1;
        else if (!is_entry &&
                 (allocation->is_parameter || allocation->is_live_out)) // the caller counts these
            ranges->live_end[i] = -1;
    }
    for (int i = 0; i < computation->instructions.count; i++)
        alias_dead_operand(ranges, computation->instructions.items[i]);
    if (is_entry)
        alias_donated_parameters(analysis, ranges);
    if (is_loop_body && computation->parameters.count)
        alias_loop_state(ranges, ranges->buffers.values[computation->parameters.items[0]->index],
                         ranges->buffers.values[computation->root->index]);
}

static const LiveRanges *get_live_ranges(MemoryAnalysis *analysis, const Computation *computation,
                                         bool is_loop_body) {
    LiveRanges *ranges = &analysis->by_computation[computation->index];
    if (ranges->computation)
        return ranges;
    int length = computation->instructions.count;
    *ranges = (LiveRanges){computation, find_buffers(analysis->ctx, computation),
                           .live_bytes = NEW_ARRAY(analysis->ctx, double, length + 1)};
    ranges->live_end = NEW_ARRAY(analysis->ctx, int, ranges->buffers.allocations.count);
    compute_live_ends(analysis, ranges, computation, is_loop_body);

    double *live = ranges->live_bytes, running_sum = 0; // differences, then their prefix sum
    for (int i = 0; i < ranges->buffers.allocations.count; i++) {
        const Allocation *allocation = ranges->buffers.allocations.items[i];
        int from = get_live_start(allocation, computation == analysis->module->entry);
        if (ranges->live_end[i] < from)
            continue;
        live[from] += get_hbm_bytes(allocation);
        live[ranges->live_end[i] + 1] -= get_hbm_bytes(allocation);
    }
    for (int position = 0; position < length; position++) {
        running_sum += live[position];
        live[position] =
            fmax(running_sum, 0) +
            get_peak_bytes(find_largest_callee(analysis, computation->instructions.items[position]));
        if (live[position] > live[ranges->peak_index])
            ranges->peak_index = position;
    }
    return ranges;
}

static int compare_by_size_descending(const void *a, const void *b) {
    const LiveBuffer *first = a, *second = b;
    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? 1 : -1;
    return strcmp(first->definition->name, second->definition->name);
}

static void collect_peak_buffers(MemoryAnalysis *analysis, const LiveRanges *ranges, MemoryUse *use) {
    PUSH(analysis->ctx, &use->peak, (ProgramPoint){ranges->computation->index, ranges->peak_index});
    for (int i = 0; i < ranges->buffers.allocations.count; i++) {
        const Allocation *allocation = ranges->buffers.allocations.items[i];
        int from = get_live_start(allocation, ranges->computation == analysis->module->entry);
        bool is_live = from <= ranges->peak_index && ranges->peak_index <= ranges->live_end[i];
        if (is_live && get_hbm_bytes(allocation) > 0)
            PUSH(analysis->ctx, &use->at_peak,
                 (LiveBuffer){allocation->definition, allocation->shape, get_hbm_bytes(allocation)});
    }
    const LiveRanges *callee =
        find_largest_callee(analysis, ranges->computation->instructions.items[ranges->peak_index]);
    if (callee)
        collect_peak_buffers(analysis, callee, use);
}

MemoryUse analyze_memory(Context *ctx, const Module *module) {
    MemoryAnalysis analysis = {ctx, module, NEW_ARRAY(ctx, LiveRanges, module->computations.count)};
    const LiveRanges *entry = get_live_ranges(&analysis, module->entry, false);
    MemoryUse use = {.peak_bytes = get_peak_bytes(entry), .live_bytes = entry->live_bytes};
    for (int i = 0; i < module->entry->parameters.count; i++)
        use.argument_bytes +=
            (double)get_bytes_in_space(module->entry->parameters.items[i]->shape, SPACE_HBM);
    collect_peak_buffers(&analysis, entry, &use);
    SORT(&use.at_peak, compare_by_size_descending);
    return use;
}
