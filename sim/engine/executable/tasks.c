// Lowers each computation's instructions to tasks.
#include <math.h>
#include <string.h>

#include "engine/executable/builder.h"
#include "hlo/control/trip_count.h"
#include "kernel/report.h"

constexpr int MAX_OPEN_FUSIONS = 1024;

// The range of an instruction's start tasks that have no wait task yet.
typedef struct {
    int first, count;
    double progress_s; // of a fused collective: total time of its continuation fusions
} PendingStarts;

// State of one computation while its tasks are added.
typedef struct SequenceBuilder {
    ExecutableBuilder *builder;
    struct SequenceBuilder *caller; // nullptr for the entry computation
    PendingStarts *pending;         // by instruction
    InstructionList fusions;        // that started a collective; later fusions refer to it by channel id
    IntList free_slots;
    double callee_execution_count; // of the computations of the latest loop, call or conditional
} SequenceBuilder;

static int add_task(ExecutableBuilder *builder, Task task) {
    task.next = builder->executable->tasks.count + 1;
    PUSH(builder->ctx, &builder->executable->tasks, task);
    return task.next - 1;
}

static int allocate_slot(SequenceBuilder *scope) {
    if (scope->free_slots.count)
        return (int)scope->free_slots.items[--scope->free_slots.count];
    return scope->builder->executable->slot_count++;
}

static Task make_communication_task(TaskKind kind, const Instruction *instruction,
                                    const CommunicationOp *communication, int slot) {
    StreamKind stream = is_cross_slice(&communication->cost->variants[0]) ? STREAM_DCN : STREAM_ICI;
    return (Task){kind, stream, instruction, .slot = slot, .communication = communication};
}

static void wait_for_tasks(SequenceBuilder *scope, PendingStarts pending, const Instruction *done) {
    ExecutableBuilder *builder = scope->builder;
    for (int i = pending.first; i < pending.first + pending.count; i++) {
        Task start_task = builder->executable->tasks.items[i];
        add_task(builder, (Task){TASK_WAIT, start_task.stream, done, .slot = start_task.slot,
                                 .cost = {.bound = start_task.cost.bound, .note = start_task.cost.note},
                                 .communication = start_task.communication});
        PUSH(builder->ctx, &scope->free_slots, start_task.slot);
    }
}

// A kernel's remote DMAs run concurrently with each other, during its computation or after it.
static void add_sending_kernel(SequenceBuilder *scope, Task compute) {
    ExecutableBuilder *builder = scope->builder;
    const KernelReport *kernel = compute.cost.kernel;
    if (kernel->has_trailing_sends)
        add_task(builder, compute);
    int first = builder->executable->tasks.count;
    for (int i = 0; i < kernel->sends.count; i++) {
        Collective permute = {COLLECTIVE_PERMUTE, kernel->sends.items[i].pairs,
                              .bytes = kernel->sends.items[i].bytes};
        add_task(builder,
                 make_communication_task(TASK_START, compute.instruction,
                                         create_collective_op(builder, permute), allocate_slot(scope)));
    }
    if (!kernel->has_trailing_sends)
        add_task(builder, compute);
    wait_for_tasks(scope, (PendingStarts){.first = first, .count = kernel->sends.count}, compute.instruction);
}

static void add_compute(SequenceBuilder *scope, const Instruction *instruction) {
    Task task = {TASK_COMPUTE, STREAM_CORE, instruction,
                 .cost = estimate_op_cost(scope->builder->cost_model, instruction)};
    if (task.cost.kernel && task.cost.kernel->sends.count)
        add_sending_kernel(scope, task);
    else if (task.cost.time_s > 0)
        add_task(scope->builder, task);
}

static bool is_ragged_all_to_all(const Instruction *instruction) {
    return instruction->opcode == OP_RAGGED_ALL_TO_ALL;
}

// A ragged all-to-all of unknown sizes moves from one byte up to the larger of its two buffers.
static CostBounds compute_ragged_bounds(Network *network, const Instruction *ragged,
                                        const CommunicationOp *communication) {
    double extreme_bytes[] = {1, fmax((double)get_shape_bytes(get_operand(ragged, 0)->shape),
                                      (double)get_shape_bytes(ragged->shape))};
    CostBounds bounds = {};
    Collective collective = communication->collective;
    for (int i = 0; i < COUNT_OF(extreme_bytes); i++) {
        collective.bytes = extreme_bytes[i];
        widen_cost_bounds(&bounds, ASSUMPTION_ALL_TO_ALL_SIZES,
                          estimate_collective_cost(network, &collective)->variants[0].time_s /
                              communication->cost->variants[0].time_s);
    }
    return bounds;
}

// Adds one task per collective in `instruction`, and returns the task count.
static int add_collectives(SequenceBuilder *scope, TaskKind kind, const Instruction *instruction) {
    ExecutableBuilder *builder = scope->builder;
    CollectiveList collectives = collect_collectives(builder->ctx, builder->contents, instruction);
    const Instruction *ragged =
        collectives.count == 1 ? find_wrapped_op(instruction, is_ragged_all_to_all) : nullptr;
    bool has_assumed_sizes = ragged && !find_ragged_all_to_all_bytes(builder->cost_model->values, ragged,
                                                                     &collectives.items[0].bytes);
    for (int i = 0; i < collectives.count; i++) {
        collectives.items[i].overlapped = kind == TASK_START;
        const CommunicationOp *communication = create_collective_op(builder, collectives.items[i]);
        Task task = make_communication_task(kind, instruction, communication,
                                            kind == TASK_START ? allocate_slot(scope) : 0);
        if (has_assumed_sizes)
            task.cost.bounds = compute_ragged_bounds(builder->executable->network, ragged, communication);
        add_task(builder, task);
    }
    return collectives.count;
}

static void add_start(SequenceBuilder *scope, const Instruction *start) {
    ExecutableBuilder *builder = scope->builder;
    PendingStarts *pending = &scope->pending[start->index];
    pending->first = builder->executable->tasks.count;
    pending->count = add_collectives(scope, TASK_START, start);
    if (pending->count)
        return;
    OpCost cost = estimate_op_cost(builder->cost_model, start);
    StreamKind stream = cost.to_host_s + cost.from_host_s > 0 ? STREAM_HOST : STREAM_DMA;
    if (cost.sparsecore_s > 0)
        stream = STREAM_SPARSECORE;
    add_task(builder, (Task){TASK_START, stream, start, .slot = allocate_slot(scope), .cost = cost});
    pending->count = 1;
}

static void add_waits(SequenceBuilder *scope, const Instruction *start, const Instruction *done) {
    wait_for_tasks(scope, scope->pending[start->index], done);
    scope->pending[start->index].count = 0;
}

static int64_t get_fused_channel(ExecutableBuilder *builder, const Instruction *fusion) {
    return get_callee_summary(builder->ctx, builder->contents, fusion)
        ->collectives.items[0]
        ->attributes->channel;
}

// Returns the latest fusion that started the collective of `fusion`, or nullptr. `should_remove` removes it
// from scope->fusions.
static const Instruction *find_fused_start(SequenceBuilder *scope, const Instruction *fusion,
                                           bool should_remove) {
    InstructionList *fusions = &scope->fusions;
    for (int i = fusions->count - 1; i >= 0 && i >= fusions->count - MAX_OPEN_FUSIONS; i--) {
        const Instruction *start = fusions->items[i];
        if (get_fused_channel(scope->builder, start) != get_fused_channel(scope->builder, fusion))
            continue;
        if (should_remove) {
            fusions->count--;
            memmove(&fusions->items[i], &fusions->items[i + 1], (size_t)(fusions->count - i) * sizeof start);
        }
        return start;
    }
    return nullptr;
}

// If `fusion` continues a collective that its computation or an enclosing one started, adds `time_s` per
// execution to that collective's progress, and returns true.
static bool advance_fused_collective(SequenceBuilder *scope, const Instruction *fusion, double time_s) {
    for (; scope; scope = scope->caller) {
        const Instruction *start = find_fused_start(scope, fusion, false);
        if (start) {
            scope->pending[start->index].progress_s += time_s;
            return true;
        }
        time_s *= scope->caller ? scope->caller->callee_execution_count : 1;
    }
    return false;
}

// Only the fusions of its chain advance a fused collective, so `done` runs the remaining rounds.
static void finish_fused_collective(SequenceBuilder *scope, const Instruction *start,
                                    const Instruction *done) {
    Executable *executable = scope->builder->executable;
    int first_wait = executable->tasks.count;
    add_waits(scope, start, done);
    Task *wait = &executable->tasks.items[first_wait];
    const GroupCost *cost = &wait->communication->cost->variants[0];
    wait->cost.time_s = fmax(cost->time_s - cost->core_s - scope->pending[start->index].progress_s, 0);
}

// A fusion that holds both a matmul and whole collectives runs them concurrently, as on a megacore's two
// cores.
static void add_concurrent_fusion(SequenceBuilder *scope, const Instruction *fusion) {
    ExecutableBuilder *builder = scope->builder;
    CollectiveList collectives = collect_collectives(builder->ctx, builder->contents, fusion);
    PendingStarts pending = {.first = builder->executable->tasks.count, .count = collectives.count};
    for (int i = 0; i < collectives.count; i++)
        add_task(builder, make_communication_task(TASK_START, fusion,
                                                  create_collective_op(builder, collectives.items[i]),
                                                  allocate_slot(scope)));
    add_compute(scope, fusion);
    wait_for_tasks(scope, pending, fusion);
}

// XLA can split one collective over a chain of fusions: a start, some that also compute, and a done. The
// chain can pass through a loop body.
static void add_fusion(SequenceBuilder *scope, Instruction *fusion) {
    ExecutableBuilder *builder = scope->builder;
    const ComputationSummary *contents =
        fusion->called.count ? get_callee_summary(builder->ctx, builder->contents, fusion) : nullptr;
    if (!contents || !contents->collectives.count) {
        add_compute(scope, fusion);
        return;
    }
    if (contents->starts_collective) {
        add_start(scope, fusion);
        PUSH(builder->ctx, &scope->fusions, fusion);
        return;
    }
    const Instruction *start = contents->ends_collective ? find_fused_start(scope, fusion, true) : nullptr;
    if (start)
        finish_fused_collective(scope, start, fusion);
    else if (advance_fused_collective(scope, fusion, estimate_op_cost(builder->cost_model, fusion).time_s))
        add_compute(scope, fusion);
    else if (contents->has_matmul)
        add_concurrent_fusion(scope, fusion);
    else
        add_collectives(scope, TASK_SYNC_COLLECTIVE, fusion);
}

static void add_caller(ExecutableBuilder *builder, TaskKind kind, const Instruction *caller) {
    int count = caller->called.count;
    builder->innermost->callee_execution_count = kind == TASK_LOOP ? (double)get_timed_trips(caller) : 1;
    const TaskSequence **sequences = NEW_ARRAY(builder->ctx, const TaskSequence *, count);
    int index =
        add_task(builder, (Task){kind, STREAM_CORE, caller, .sequences = sequences, .sequence_count = count});
    for (int i = 0; i < count; i++) // a while lists its body first
        sequences[i] =
            get_task_sequence(builder, caller->called.items[kind == TASK_LOOP ? count - 1 - i : i]);
    Task *task = &builder->executable->tasks.items[index];
    task->next = builder->executable->tasks.count;
    task->has_user_branch = kind == TASK_CONDITIONAL && find_user_selected_branch(builder->cost_model->values,
                                                                                  caller, &task->user_branch);
}

static void add_instruction(SequenceBuilder *scope, Instruction *instruction) {
    ExecutableBuilder *builder = scope->builder;
    OpKind kind = get_op_kind(instruction);
    const Instruction *endpoint = find_channel_endpoint(builder, instruction);
    if (endpoint) {
        int slot;
        const CommunicationOp *communication = create_channel_op(builder, endpoint, &slot);
        add_task(builder, make_communication_task(endpoint == instruction ? TASK_START : TASK_WAIT,
                                                  instruction, communication, slot));
    } else if (kind == KIND_COLLECTIVE) {
        add_collectives(scope, TASK_SYNC_COLLECTIVE, instruction);
    } else if (kind == KIND_START) {
        add_start(scope, instruction);
    } else if (kind == KIND_DONE) {
        const Instruction *start = find_async_start(instruction);
        if (start)
            add_waits(scope, start, instruction);
    } else if (instruction->opcode == OP_FUSION) {
        add_fusion(scope, instruction);
    } else if (instruction->opcode == OP_WHILE) {
        add_caller(builder, TASK_LOOP, instruction);
    } else if (instruction->opcode == OP_CONDITIONAL) {
        add_caller(builder, TASK_CONDITIONAL, instruction);
    } else if (instruction->opcode == OP_CALL) {
        add_caller(builder, TASK_CALL, instruction);
    } else if (kind != KIND_NOP) {
        add_compute(scope, instruction);
    }
}

int find_slowest_branch(const Task *conditional) {
    int slowest = 0;
    for (int i = 1; i < conditional->sequence_count; i++)
        slowest =
            conditional->sequences[i]->serial_s > conditional->sequences[slowest]->serial_s ? i : slowest;
    return slowest;
}

static void compute_sequence_totals(const Executable *executable, TaskSequence *sequence) {
    for (int index = sequence->first; index < sequence->end; index = executable->tasks.items[index].next) {
        const Task *task = &executable->tasks.items[index];
        double execution_count = task->kind == TASK_LOOP ? (double)get_timed_trips(task->instruction) : 1;
        int branch = task->kind == TASK_CONDITIONAL ? find_slowest_branch(task) : -1;
        sequence->executed_task_count += execution_count;
        if (task->kind != TASK_WAIT)
            sequence->serial_s +=
                task->communication ? task->communication->cost->variants[0].time_s : task->cost.time_s;
        for (int i = 0; i < task->sequence_count; i++)
            if (branch < 0 || i == branch) {
                sequence->serial_s += execution_count * task->sequences[i]->serial_s;
                sequence->executed_task_count += execution_count * task->sequences[i]->executed_task_count;
            }
    }
}

const TaskSequence *get_task_sequence(ExecutableBuilder *builder, const Computation *computation) {
    TaskSequence *sequence = &builder->sequences[computation->index];
    if (sequence->computation)
        return sequence;
    InstructionList instructions = computation->instructions;
    *sequence = (TaskSequence){computation, .first = builder->executable->tasks.count};
    SequenceBuilder scope = {builder, builder->innermost,
                             .pending = NEW_ARRAY(builder->ctx, PendingStarts, instructions.count)};
    builder->innermost = &scope;
    for (int i = 0; i < instructions.count; i++)
        add_instruction(&scope, instructions.items[i]);
    builder->innermost = scope.caller;
    int first_implicit_wait = builder->executable->tasks.count;
    for (int i = 0; i < instructions.count; i++)
        if (scope.pending[i].count) {
            add_warning(builder->ctx, "%s is still in flight when %s ends, and is waited for there",
                        instructions.items[i]->name, computation->name);
            add_waits(&scope, instructions.items[i], instructions.items[i]);
        }
    sequence->end = builder->executable->tasks.count;
    // The caller's work could hide these transfers entirely.
    for (int i = first_implicit_wait; i < sequence->end && computation != builder->executable->module->entry;
         i++)
        widen_cost_bounds(&builder->executable->tasks.items[i].cost.bounds, ASSUMPTION_IMPLICIT_WAIT, 0);
    compute_sequence_totals(builder->executable, sequence);
    return sequence;
}
