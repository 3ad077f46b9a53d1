// Like XLA, runs several heuristics and keeps the order with the lowest peak. Each is a list scheduler: it
// has a base order, and a rule for which ready instructions go ahead of that order. Time is O(n log n).
#include "compiler/passes.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/list.h"
#include "compiler/memory/dependencies.h"
#include "compiler/rewriter.h"

// A temporary's bytes are credited to its remaining readers once at most this many remain. The bound limits
// the updates of priorities to a constant number for each read.
constexpr int MAX_CREDITED_READERS = 8;

typedef enum : uint8_t {
    PRIORITY_NO_GROWTH,     // those that define no more bytes than their credit for reads
    PRIORITY_LARGEST_SAVING // the one that frees the most bytes less those that it defines
} PriorityRule;

typedef struct {
    int *indices; // of the instructions, in order
    int64_t peak_bytes;
} Order;

typedef struct {
    Context *ctx;
    InstructionList instructions;
    DependencyGraph graph;
    int64_t *callee_peak_bytes; // by instruction
    Heap ready;
    PriorityRule rule;
    int *base_position;     // by instruction
    int *pending_count;     // by instruction: its unscheduled predecessors, or -1 once it is scheduled
    int64_t *saved_bytes;   // by instruction: its credit for what it reads, less what it defines
    int *remaining_readers; // by temporary
} MemoryScheduler;

// An integer below 2^31 in magnitude that increases with `bytes`: the bits of the nearest float.
static int64_t compress_bytes(int64_t bytes) {
    float magnitude = (float)llabs(bytes);
    int32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return bytes < 0 ? -bits : bits;
}

// A priority only rises, so an instruction's latest entry in the heap is popped before its outdated ones.
static void push_ready(MemoryScheduler *scheduler, int index) {
    int64_t saved_bytes = scheduler->saved_bytes[index], count = scheduler->graph.node_count;
    int64_t priority =
        scheduler->rule == PRIORITY_NO_GROWTH ? saved_bytes >= 0 : compress_bytes(saved_bytes) + INT32_MAX;
    heap_push(scheduler->ctx, &scheduler->ready,
              priority * count + count - 1 - scheduler->base_position[index]);
}

static int64_t get_credit(const MemoryScheduler *scheduler, const Temporary *temporary, int reader_count) {
    int limit = scheduler->rule == PRIORITY_NO_GROWTH ? MAX_CREDITED_READERS : 1;
    return reader_count && reader_count <= limit ? temporary->bytes / reader_count : 0;
}

static void add_reader_credit(MemoryScheduler *scheduler, const Temporary *temporary, int64_t bytes) {
    for (int i = 0; bytes > 0 && i < temporary->readers.count; i++) {
        int reader = (int)temporary->readers.items[i];
        scheduler->saved_bytes[reader] += bytes;
        if (!scheduler->pending_count[reader])
            push_ready(scheduler, reader);
    }
}

static void reset_readers(MemoryScheduler *scheduler) {
    for (int i = 0; i < scheduler->graph.temporary_count; i++)
        scheduler->remaining_readers[i] = scheduler->graph.temporaries[i].readers.count;
}

static int *run_list_scheduler(MemoryScheduler *scheduler, const int *base_order, PriorityRule rule) {
    const DependencyGraph *graph = &scheduler->graph;
    int count = graph->node_count, *order = NEW_ARRAY(scheduler->ctx, int, count);
    scheduler->rule = rule;
    scheduler->ready.count = 0;
    reset_readers(scheduler);
    for (int i = 0; i < count; i++) {
        scheduler->base_position[base_order[i]] = i;
        scheduler->pending_count[i] = graph->nodes[i].predecessors.count;
        scheduler->saved_bytes[i] = -graph->nodes[i].defined_bytes;
    }
    for (int i = 0; i < graph->temporary_count; i++) {
        const Temporary *temporary = &graph->temporaries[i];
        add_reader_credit(scheduler, temporary, get_credit(scheduler, temporary, temporary->readers.count));
    }
    for (int i = 0; i < count; i++)
        if (!scheduler->pending_count[i])
            push_ready(scheduler, i);
    for (int position = 0; position < count;) {
        int index = base_order[count - 1 - heap_pop(&scheduler->ready) % count];
        if (scheduler->pending_count[index] < 0)
            continue;
        scheduler->pending_count[index] = -1;
        order[position++] = index;
        const DependencyNode *node = &graph->nodes[index];
        for (int i = 0; i < node->inputs.count; i++) {
            const Temporary *input = &graph->temporaries[node->inputs.items[i]];
            int remaining = --scheduler->remaining_readers[node->inputs.items[i]];
            add_reader_credit(scheduler, input,
                              get_credit(scheduler, input, remaining) -
                                  get_credit(scheduler, input, remaining + 1));
        }
        for (int i = 0; i < node->successors.count; i++)
            if (!--scheduler->pending_count[node->successors.items[i]])
                push_ready(scheduler, (int)node->successors.items[i]);
    }
    return order;
}

static int64_t compute_peak_bytes(MemoryScheduler *scheduler, const int *order) {
    const DependencyGraph *graph = &scheduler->graph;
    int64_t live_bytes = 0, peak_bytes = 0;
    reset_readers(scheduler);
    for (int position = 0; position < graph->node_count; position++) {
        const DependencyNode *node = &graph->nodes[order[position]];
        int64_t freed_bytes = node->unread_bytes, reused_bytes = 0;
        for (int i = 0; i < node->inputs.count; i++) {
            if (--scheduler->remaining_readers[node->inputs.items[i]])
                continue;
            int64_t bytes = graph->temporaries[node->inputs.items[i]].bytes;
            freed_bytes += bytes;
            if (bytes == node->defined_bytes &&
                can_overwrite_operand(scheduler->instructions.items[order[position]]))
                reused_bytes = bytes;
        }
        live_bytes += node->defined_bytes;
        peak_bytes =
            max_int(peak_bytes, live_bytes - reused_bytes + scheduler->callee_peak_bytes[order[position]]);
        live_bytes -= freed_bytes;
    }
    return peak_bytes;
}

static int compare_integers(const void *left, const void *right) {
    int64_t first = *(const int64_t *)left, second = *(const int64_t *)right;
    return (first > second) - (first < second);
}

// By instruction: the number of instructions that access memory on the longest path that ends with it.
static int *compute_depths(const MemoryScheduler *scheduler) {
    int *depths = NEW_ARRAY(scheduler->ctx, int, scheduler->graph.node_count);
    for (int i = 0; i < scheduler->graph.node_count; i++) {
        IntList predecessors = scheduler->graph.nodes[i].predecessors;
        for (int k = 0; k < predecessors.count; k++)
            depths[i] = (int)max_int(depths[i], depths[predecessors.items[k]]);
        depths[i] += !is_nop(scheduler->instructions.items[i]);
    }
    return depths;
}

// A post-order that visits the shallowest result first, and an instruction's deepest predecessor first. So a
// backward pass finishes each layer's gradients before the next layer's, and recomputes a layer only when its
// cotangent exists.
static int *find_depth_first_order(const MemoryScheduler *scheduler, const Instruction *root) {
    Context *ctx = scheduler->ctx;
    int count = scheduler->graph.node_count, position = 0;
    int *order = NEW_ARRAY(ctx, int, count), *depths = compute_depths(scheduler);
    enum : uint8_t { UNVISITED, EXPANDED, EMITTED } *states = allocate(ctx, (size_t)count, sizeof *states);
    IntList stack = {}; // an entry is a sort key times `count`, plus the instruction's distance from the end
    for (int i = 0; i < count; i++)
        if (!scheduler->graph.nodes[i].successors.count)
            PUSH(ctx, &stack, count - 1 - i);
    SORT(&stack, compare_integers);
    while (stack.count) {
        int index = count - 1 - (int)(stack.items[stack.count - 1] % count);
        if (states[index] != UNVISITED) {
            if (states[index] == EXPANDED)
                order[position++] = index;
            states[index] = EMITTED;
            stack.count--;
            continue;
        }
        states[index] = EXPANDED;
        IntList predecessors = scheduler->graph.nodes[index].predecessors;
        bool lists_results = index == root->index && root->opcode == OP_TUPLE;
        int first = stack.count;
        for (int k = 0; k < predecessors.count; k++) {
            int64_t predecessor = predecessors.items[k];
            int64_t key = lists_results ? count - depths[predecessor] : depths[predecessor];
            if (states[predecessor] == UNVISITED)
                PUSH(ctx, &stack, key * count + count - 1 - predecessor);
        }
        qsort(stack.items + first, (size_t)(stack.count - first), sizeof *stack.items, compare_integers);
    }
    return order;
}

static void keep_lower_peak(MemoryScheduler *scheduler, Order *best, int *indices) {
    int64_t peak_bytes = compute_peak_bytes(scheduler, indices);
    if (peak_bytes < best->peak_bytes)
        *best = (Order){indices, peak_bytes};
}

static Order find_best_order(MemoryScheduler *scheduler, const Computation *computation) {
    int *input_order = NEW_ARRAY(scheduler->ctx, int, scheduler->graph.node_count);
    for (int i = 0; i < scheduler->graph.node_count; i++)
        input_order[i] = i;
    Order best = {input_order, compute_peak_bytes(scheduler, input_order)};
    if (!best.peak_bytes || is_manually_scheduled(computation))
        return best;
    int *depth_first = find_depth_first_order(scheduler, computation->root);
    keep_lower_peak(scheduler, &best, run_list_scheduler(scheduler, input_order, PRIORITY_NO_GROWTH));
    keep_lower_peak(scheduler, &best, depth_first);
    keep_lower_peak(scheduler, &best, run_list_scheduler(scheduler, depth_first, PRIORITY_NO_GROWTH));
    keep_lower_peak(scheduler, &best, run_list_scheduler(scheduler, depth_first, PRIORITY_LARGEST_SAVING));
    return best;
}

bool is_manually_scheduled(const Computation *computation) {
    for (int i = 0; i < computation->instructions.count; i++)
        if (get_op_kind(computation->instructions.items[i]) == KIND_START &&
            !computation->instructions.items[i]->attributes->host_transfer)
            return true;
    return false;
}

typedef struct {
    const Computation *computation;
    int64_t bytes;
} ComputationPeak;

static int64_t get_callee_peak_bytes(const Instruction *caller, const Map *peaks) {
    int64_t bytes = 0;
    for (int i = 0; is_control_flow(caller) && i < caller->called.count; i++) {
        const ComputationPeak *peak = map_get(peaks, &caller->called.items[i], sizeof(Computation *));
        bytes = max_int(bytes, peak ? peak->bytes : 0);
    }
    return bytes;
}

void schedule_for_memory(Context *ctx, Computation *computation, Map *peak_bytes_by_computation) {
    InstructionList instructions = computation->instructions;
    DependencyGraph graph = build_dependency_graph(ctx, computation);
    MemoryScheduler scheduler = {.ctx = ctx,
                                 .instructions = instructions,
                                 .graph = graph,
                                 .callee_peak_bytes = NEW_ARRAY(ctx, int64_t, graph.node_count),
                                 .base_position = NEW_ARRAY(ctx, int, graph.node_count),
                                 .pending_count = NEW_ARRAY(ctx, int, graph.node_count),
                                 .saved_bytes = NEW_ARRAY(ctx, int64_t, graph.node_count),
                                 .remaining_readers = NEW_ARRAY(ctx, int, graph.temporary_count)};
    for (int i = 0; i < instructions.count; i++)
        scheduler.callee_peak_bytes[i] =
            get_callee_peak_bytes(instructions.items[i], peak_bytes_by_computation);
    Order order = find_best_order(&scheduler, computation);
    computation->instructions = (InstructionList){};
    RESERVE(ctx, &computation->instructions, instructions.count);
    for (int i = 0; i < instructions.count; i++)
        append_instruction(ctx, computation, instructions.items[order.indices[i]]);
    ComputationPeak *peak =
        copy_array(ctx, &(ComputationPeak){computation, order.peak_bytes}, 1, sizeof *peak);
    map_put(ctx, peak_bytes_by_computation, &peak->computation, sizeof computation, peak);
}
