// Software pipelining of transfers. A loop body has no work to overlap its first all-gather or its last
// reduction. Such a transfer moves to the adjacent iteration: a new state element carries its data, and a
// peeled copy runs before or after the loop. Indices are not shifted, so the result is valid for timing and
// memory but not for computing values.
#include "compiler/passes.h"

#include <math.h>

#include "compiler/collectives/stream_assignment.h"
#include "compiler/loops/state.h"
#include "hlo/control/trip_count.h"

typedef struct {
    ModuleRewriter *rewriter;
    Computation *body;
    StreamAssignment assignment;
    InstructionList *users;
    double *elapsed_s; // by index: core time before it; the last entry is the total
    InstructionList early, late;
} PipelinedLoop;

static bool is_expensive(const Instruction *instruction) {
    return contains_matmul(instruction) || get_op_kind(instruction) == KIND_SPECIAL ||
           is_control_flow(instruction);
}

// Returns, by index, whether an instruction is a cheap function of induction variables and loop invariants.
static bool *find_prefetchable(const PipelinedLoop *loop) {
    InstructionList instructions = loop->body->instructions;
    bool *is_prefetchable = NEW_ARRAY(loop->rewriter->ctx, bool, instructions.count);
    for (int i = 0; i < instructions.count; i++) {
        const Instruction *instruction = instructions.items[i];
        if (is_loop_state_element(instruction)) {
            bool is_counter =
                !instruction->shape->rank && element_types[instruction->shape->type].kind == NUMBER_INTEGER;
            is_prefetchable[i] = is_counter || is_loop_invariant_element(loop->body, instruction->number);
            continue;
        }
        is_prefetchable[i] = !is_expensive(instruction);
        for (int k = 0; k < instruction->operands.count; k++)
            is_prefetchable[i] &= is_prefetchable[get_operand(instruction, k)->index];
    }
    return is_prefetchable;
}

// Returns, by index, whether an expensive op of this iteration, or an expensive op or a collective of the
// next, depends on an instruction.
static bool *find_critical_path(const PipelinedLoop *loop) {
    InstructionList instructions = loop->body->instructions;
    bool *is_on_critical_path = NEW_ARRAY(loop->rewriter->ctx, bool, instructions.count);
    bool *feeds_expensive_op = NEW_ARRAY(loop->rewriter->ctx, bool, instructions.count);
    for (int i = instructions.count - 1; i >= 0; i--) {
        const Instruction *instruction = instructions.items[i];
        for (int k = 0; k < instruction->operands.count; k++)
            feeds_expensive_op[get_operand(instruction, k)->index] |=
                feeds_expensive_op[i] || is_expensive(instruction) ||
                get_op_kind(instruction) == KIND_COLLECTIVE;
        if (is_loop_state_element(instruction) && feeds_expensive_op[i])
            is_on_critical_path[get_operand(loop->body->root, (int)instruction->number)->index] = true;
    }
    for (int i = instructions.count - 1; i >= 0; i--)
        for (int k = 0; k < instructions.items[i]->operands.count; k++)
            is_on_critical_path[get_operand(instructions.items[i], k)->index] |=
                is_on_critical_path[i] || is_expensive(instructions.items[i]);
    return is_on_critical_path;
}

// Returns the index of the first user of `instruction`, skipping no-ops.
static int find_first_use(const PipelinedLoop *loop, const Instruction *instruction) {
    do {
        InstructionList users = loop->users[instruction->index];
        if (!users.count)
            break;
        instruction = users.items[0];
    } while (is_nop(instruction));
    return instruction->index;
}

// Each stream serializes its transfers. A transfer moves if the time hidden over `trip_count` iterations
// exceeds that of its peeled copy.
static void choose_transfers(PipelinedLoop *loop, int64_t trip_count) {
    Context *ctx = loop->rewriter->ctx;
    InstructionList instructions = loop->body->instructions;
    const bool *is_prefetchable = find_prefetchable(loop), *is_on_critical_path = find_critical_path(loop);
    double body_time_s = loop->elapsed_s[instructions.count];
    double queued_s[2][MAX_ASYNC_STREAMS] = {{0}}, moved_s[MAX_ASYNC_STREAMS] = {0};
    // A forward pass finds transfers for the previous iteration, then a backward pass those for the next.
    for (int visit = 0; visit < 2 * instructions.count; visit++) {
        bool late = visit >= instructions.count;
        int i = late ? 2 * instructions.count - 1 - visit : visit;
        int stream = loop->assignment.stream[i];
        Instruction *transfer = instructions.items[i];
        bool can_be_late =
            !is_prefetchable[i] && !is_on_critical_path[i] && get_op_kind(transfer) != KIND_SPECIAL;
        bool can_move = late ? can_be_late : is_prefetchable[i];
        if (stream == NO_STREAM || !can_move)
            continue;
        double time_s = loop->assignment.time_s[i];
        double overlap_s =
            late ? body_time_s - loop->elapsed_s[i] : loop->elapsed_s[find_first_use(loop, transfer)];
        double hidden_in_place_s = fmin(fmax(overlap_s - queued_s[late][stream], 0), time_s);
        double hidden_if_moved_s = fmin(fmax(body_time_s - moved_s[stream], 0), time_s);
        if ((double)trip_count * (hidden_if_moved_s - hidden_in_place_s) <= time_s) {
            queued_s[late][stream] += time_s;
            continue;
        }
        moved_s[stream] += time_s;
        PUSH(ctx, late ? &loop->late : &loop->early, transfer);
    }
}

static Instruction *create_peeled_copy(ModuleRewriter *rewriter, const Instruction *transfer,
                                       const char *suffix) {
    Instruction *copy = copy_instruction(rewriter->ctx, transfer);
    copy->name = make_unique_name(rewriter, append_suffix(rewriter->ctx, transfer->name, suffix));
    return copy;
}

// For a dynamic-update-slice of a host buffer, only the update operand is loop-carried.
static bool is_carried(const Instruction *late, int position) {
    return late->opcode != OP_DYNAMIC_UPDATE_SLICE || position == 1;
}

// Returns the new state elements: the results of early transfers, then the operands of late transfers.
static InstructionList collect_carried_values(const PipelinedLoop *loop) {
    InstructionList carried = {0};
    for (int i = 0; i < loop->early.count; i++)
        PUSH(loop->rewriter->ctx, &carried, loop->early.items[i]);
    for (int i = 0; i < loop->late.count; i++)
        for (int k = 0; k < loop->late.items[i]->operands.count; k++)
            if (is_carried(loop->late.items[i], k))
                PUSH(loop->rewriter->ctx, &carried, get_operand(loop->late.items[i], k));
    return carried;
}

// Returns the replacement for the loop: its result, behind a barrier on the peeled late transfers.
static Instruction *move_transfers(PipelinedLoop *loop, Instruction *instruction) {
    ModuleRewriter *rewriter = loop->rewriter;
    Computation *body = loop->body;
    Instruction *initial = get_operand(instruction, 0), *state = body->parameters.items[0];
    Instruction **replacement = NEW_ARRAY(rewriter->ctx, Instruction *, body->instructions.count);
    InstructionList carried = collect_carried_values(loop), epilogue = {0};
    int next = instruction->shape->element_count;
    widen_loop_state(rewriter->ctx, instruction, carried);
    for (int i = 0; i < loop->early.count; i++) {
        Instruction *transfer = loop->early.items[i],
                    *first = create_peeled_copy(rewriter, transfer, ".first");
        for (int k = 0; k < first->operands.count; k++)
            first->operands.items[k] =
                create_allocate_buffer(rewriter, first, get_operand(transfer, k)->shape);
        PUSH(rewriter->ctx, &initial->operands, first);
        replacement[transfer->index] = create_get_tuple_element(rewriter, state, next++);
    }
    PUSH(rewriter->ctx, &epilogue, instruction);
    for (int i = 0; i < loop->late.count; i++) {
        Instruction *transfer = loop->late.items[i], *last = create_peeled_copy(rewriter, transfer, ".last");
        for (int k = 0; k < last->operands.count; k++) {
            last->operands.items[k] =
                create_allocate_buffer(rewriter, transfer, get_operand(transfer, k)->shape);
            if (!is_carried(transfer, k))
                continue;
            PUSH(rewriter->ctx, &initial->operands, get_operand(last, k));
            transfer->operands.items[k] = create_get_tuple_element(rewriter, state, next);
            last->operands.items[k] = create_get_tuple_element(rewriter, instruction, next++);
        }
        PUSH(rewriter->ctx, &epilogue, last);
    }
    replace_uses(body, replacement, body->instructions.count);
    for (int i = 0; i < carried.count; i++)
        PUSH(rewriter->ctx, &body->root->operands, carried.items[i]);
    eliminate_dead_code(rewriter->ctx, body);
    Instruction *epilogue_tuple = create_tuple_from(rewriter, instruction, epilogue);
    return create_get_tuple_element(rewriter,
                                    create_instruction_from(rewriter, instruction, ".drained", OP_OPT_BARRIER,
                                                            epilogue_tuple->shape, 1, &epilogue_tuple),
                                    0);
}

static Instruction *apply_pipelining(ModuleRewriter *rewriter, LatencyEstimator *estimator,
                                     Instruction *instruction) {
    Computation *body = instruction->called.items[0];
    PipelinedLoop loop = {rewriter, body, assign_streams(estimator, body), find_users(rewriter->ctx, body),
                          .elapsed_s = NEW_ARRAY(rewriter->ctx, double, body->instructions.count + 1)};
    for (int i = 0; i < body->instructions.count; i++)
        loop.elapsed_s[i + 1] =
            loop.elapsed_s[i] + (loop.assignment.stream[i] == NO_STREAM ? loop.assignment.time_s[i] : 0);
    choose_transfers(&loop, get_declared_min_trips(instruction));
    return loop.early.count || loop.late.count ? move_transfers(&loop, instruction) : nullptr;
}

void run_collective_pipeliner(ModuleRewriter *rewriter, LatencyEstimator *estimator,
                              Computation *computation) {
    int count = computation->instructions.count;
    InstructionList *users = nullptr;
    Instruction **replacement = nullptr;
    for (int i = 0; i < count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (instruction->opcode != OP_WHILE)
            continue;
        users = users ? users : find_users(rewriter->ctx, computation);
        replacement = replacement ? replacement : NEW_ARRAY(rewriter->ctx, Instruction *, count);
        if (get_declared_min_trips(instruction) > 1 &&
            can_widen_loop_state(rewriter->ctx, computation, users, instruction))
            replacement[i] = apply_pipelining(rewriter, estimator, instruction);
    }
    if (!replacement)
        return;
    replace_uses(computation, replacement, count);
    eliminate_dead_code(rewriter->ctx, computation);
}
