// A latency-hiding list scheduler that works bottom-up, like XLA's. A done goes as late as possible, and its
// start just early enough for the work between them to hide its latency. Other instructions keep the memory
// scheduler's order. Times count backwards from the end.
#include "compiler/passes.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/list.h"
#include "compiler/collectives/offload.h"
#include "compiler/collectives/stream_assignment.h"

constexpr int MAX_IN_FLIGHT = 8; // transfers per stream

typedef struct {
    Heap pending; // transfers whose users are all scheduled
    struct {
        int index;
        double hidden_at;
    } in_flight[MAX_IN_FLIGHT]; // transfers whose done is scheduled, in that order
    int in_flight_count;
    double busy_until;
    int period_head; // the transfer that began the latest busy period
} StreamState;

typedef struct {
    int index;
    bool is_start;
} ScheduleEntry;

// The heuristics of one run. The run with the shortest estimated time is kept.
typedef struct {
    bool orders_by_release_time; // order by earliest start, not by input order
    bool drains_streams;         // transfers start after a blocking collective on their links
} SchedulingPolicy;

typedef struct {
    Context *ctx;
    SchedulingPolicy policy;
    double *release_s; // by instruction: its earliest start, if its predecessors ran concurrently
    InstructionList instructions;
    StreamAssignment assignment;
    int *unscheduled_use_counts;
    int *producer_transfer; // of a cheap user of a transfer: 1 + that transfer's index
    Heap ready;
    StreamState streams[MAX_ASYNC_STREAMS];
    double margin; // factor on the time of each transfer
    double clock, pending_bytes;
    double spare_bytes; // of HBM, which transfers may fill
    int *busy_period;   // by transfer: the first transfer of its stream's busy period
    double *stall_s;    // by that first transfer: the core's stall time in the period
    LIST(ScheduleEntry) reversed;
} Scheduler;

static double get_result_bytes(const Scheduler *scheduler, int index) {
    return (double)get_bytes_in_space(scheduler->instructions.items[index]->shape, SPACE_HBM);
}

static void mark_ready(Scheduler *scheduler, int index) {
    int stream = scheduler->assignment.stream[index];
    int64_t count = scheduler->instructions.count;
    if (stream != NO_STREAM) {
        constexpr double MAX_RELEASE_US = 0x1p38; // times the instruction count, it fits in an int64_t
        double release_us = scheduler->policy.orders_by_release_time ? scheduler->release_s[index] * 1e6 : 0;
        heap_push(scheduler->ctx, &scheduler->streams[stream].pending,
                  (int64_t)fmin(release_us, MAX_RELEASE_US) * count + index);
        scheduler->pending_bytes += get_result_bytes(scheduler, index);
        return;
    }
    int64_t priority =
        is_nop(scheduler->instructions.items[index]) ? count + 1 : scheduler->producer_transfer[index];
    heap_push(scheduler->ctx, &scheduler->ready, priority * count + index);
}

static void schedule_instruction(Scheduler *scheduler, int index, bool is_start) {
    const Instruction *instruction = scheduler->instructions.items[index];
    PUSH(scheduler->ctx, &scheduler->reversed, (ScheduleEntry){index, is_start});
    for (int k = 0; k < instruction->operands.count; k++)
        if (!--scheduler->unscheduled_use_counts[get_operand(instruction, k)->index])
            mark_ready(scheduler, get_operand(instruction, k)->index);
}

static void schedule_hidden_starts(Scheduler *scheduler, StreamState *stream) {
    while (stream->in_flight_count && stream->in_flight[0].hidden_at <= scheduler->clock) {
        int index = stream->in_flight[0].index;
        stream->in_flight_count--;
        for (int i = 0; i < stream->in_flight_count; i++)
            stream->in_flight[i] = stream->in_flight[i + 1];
        schedule_instruction(scheduler, index, true);
    }
}

// The HBM that a transfer holds while it is in flight.
static double get_staged_bytes(const Instruction *transfer) {
    bool is_update = transfer->opcode == OP_DYNAMIC_UPDATE_SLICE;
    if (get_op_kind(transfer) == KIND_COLLECTIVE &&
        transfer->operands.count) // a reduction keeps its operand, which may be larger
        return (double)max_int(get_shape_bytes(transfer->shape),
                               get_shape_bytes(get_operand(transfer, 0)->shape));
    return (double)get_shape_bytes(is_update ? get_operand(transfer, 1)->shape : transfer->shape);
}

// Schedules dones until `stream` is busy up to `horizon`. Host copies are serialized, so more in flight cost
// no time, and only the HBM that they hold, at most `staging_limit` bytes, limits them.
static void schedule_dones(Scheduler *scheduler, StreamState *stream, double horizon, double staging_limit) {
    Instruction *const *instructions = scheduler->instructions.items;
    int count = scheduler->instructions.count;
    bool is_host_stream =
        stream->pending.count && is_host_copy(instructions[heap_peek(&stream->pending) % count]);
    if (is_host_stream)
        horizon = INFINITY;
    while (stream->pending.count && stream->in_flight_count < MAX_IN_FLIGHT &&
           (!stream->in_flight_count || stream->busy_until < horizon)) {
        double staged_bytes = 0;
        for (int i = 0; i < stream->in_flight_count; i++)
            staged_bytes += get_staged_bytes(instructions[stream->in_flight[i].index]);
        if (staged_bytes > (is_host_stream ? staging_limit : scheduler->spare_bytes))
            return;
        int index = (int)(heap_pop(&stream->pending) % count);
        scheduler->pending_bytes -= get_result_bytes(scheduler, index);
        stream->period_head = stream->in_flight_count ? stream->period_head : index;
        scheduler->busy_period[index] = stream->period_head;
        stream->busy_until = fmax(stream->busy_until, scheduler->clock) +
                             scheduler->margin * scheduler->assignment.time_s[index];
        stream->in_flight[stream->in_flight_count].index = index;
        stream->in_flight[stream->in_flight_count++].hidden_at = stream->busy_until;
        PUSH(scheduler->ctx, &scheduler->reversed, (ScheduleEntry){index, false});
    }
}

static void advance_clock(Scheduler *scheduler, double time) {
    for (int i = 0; i < scheduler->assignment.stream_count; i++)
        if (scheduler->streams[i].in_flight_count)
            scheduler->stall_s[scheduler->streams[i].period_head] += time - scheduler->clock;
    scheduler->clock = time;
}

// Returns the stream that shares links with instruction `index`, a blocking collective, or nullptr. The two
// would contend, so neither hides the other.
static StreamState *find_conflicting_stream(Scheduler *scheduler, int index) {
    Instruction *const *instructions = scheduler->instructions.items;
    if (index < 0 || get_op_kind(instructions[index]) != KIND_COLLECTIVE)
        return nullptr;
    for (int i = 0; i < scheduler->assignment.stream_count; i++) {
        StreamState *stream = &scheduler->streams[i];
        if (!stream->in_flight_count && !stream->pending.count)
            continue;
        int64_t transfer = stream->in_flight_count
                               ? stream->in_flight[0].index
                               : heap_peek(&stream->pending) % scheduler->instructions.count;
        if (instructions[transfer]->attributes->groups == instructions[index]->attributes->groups)
            return stream;
    }
    return nullptr;
}

// Discards the overlap that the in-flight transfers of `stream` have accumulated.
static void reset_overlap(const Scheduler *scheduler, StreamState *stream) {
    stream->busy_until = scheduler->clock;
    for (int i = 0; i < stream->in_flight_count; i++) {
        stream->busy_until += scheduler->margin * scheduler->assignment.time_s[stream->in_flight[i].index];
        stream->in_flight[i].hidden_at = stream->busy_until;
    }
}

// Schedules one instruction or stalls. Returns false when all are scheduled.
static bool schedule_next(Scheduler *scheduler, double max_pending_bytes) {
    int count = scheduler->instructions.count;
    for (int stream = 0; stream < scheduler->assignment.stream_count; stream++)
        schedule_hidden_starts(scheduler, &scheduler->streams[stream]);
    int next = scheduler->ready.count ? (int)(heap_peek(&scheduler->ready) % count) : -1;
    double next_s = next < 0 ? 0 : scheduler->assignment.time_s[next];
    StreamState *conflicting = find_conflicting_stream(scheduler, next);
    if (conflicting && scheduler->policy.drains_streams && conflicting->in_flight_count) {
        advance_clock(scheduler, conflicting->in_flight[0].hidden_at);
        return true;
    }
    const StreamState *earliest = nullptr;
    for (int i = 0; i < scheduler->assignment.stream_count && (next < 0 || next_s > 0); i++) {
        StreamState *stream = &scheduler->streams[i];
        if (stream != conflicting || !scheduler->policy.drains_streams)
            schedule_dones(scheduler, stream, scheduler->clock + next_s, max_pending_bytes);
        if (stream->in_flight_count &&
            (!earliest || stream->in_flight[0].hidden_at < earliest->in_flight[0].hidden_at))
            earliest = stream;
    }
    if (next >= 0 && (!earliest || scheduler->pending_bytes <= max_pending_bytes)) {
        heap_pop(&scheduler->ready);
        scheduler->clock += next_s;
        if (conflicting)
            reset_overlap(scheduler, conflicting);
        schedule_instruction(scheduler, next, false);
        return true;
    }
    if (earliest)
        advance_clock(scheduler, earliest->in_flight[0].hidden_at);
    return earliest != nullptr;
}

// A transfer with no op between its start and its done stays synchronous. Under OVERLAP_AUTO, so does a
// collective that overlaps less work than the DMA latency.
static void apply_schedule(ModuleRewriter *rewriter, const Chip *chip, const Scheduler *scheduler,
                           Computation *computation) {
    int count = scheduler->instructions.count;
    int *ops_at_done = NEW_ARRAY(rewriter->ctx, int, count), op_count = 0;
    double *work_at_done = NEW_ARRAY(rewriter->ctx, double, count), work_s = 0;
    bool *overlapped = NEW_ARRAY(rewriter->ctx, bool, count);
    for (int i = 0; i < scheduler->reversed.count; i++) {
        ScheduleEntry entry = scheduler->reversed.items[i];
        const Instruction *instruction = scheduler->instructions.items[entry.index];
        bool requires_profit =
            get_op_kind(instruction) == KIND_COLLECTIVE && chip->overlap_policy == OVERLAP_AUTO;
        bool is_profitable = work_s - work_at_done[entry.index] > chip->dma_latency;
        overlapped[entry.index] =
            entry.is_start && op_count > ops_at_done[entry.index] && (is_profitable || !requires_profit);
        op_count += !is_nop(instruction);
        work_s += scheduler->assignment.time_s[entry.index];
        ops_at_done[entry.index] = op_count;
        work_at_done[entry.index] = work_s;
    }
    computation->instructions = (InstructionList){0};
    for (int i = scheduler->reversed.count - 1; i >= 0; i--) {
        ScheduleEntry entry = scheduler->reversed.items[i];
        Instruction *instruction = scheduler->instructions.items[entry.index];
        if (!entry.is_start)
            append_instruction(rewriter->ctx, computation, instruction);
        else if (overlapped[entry.index])
            append_instruction(rewriter->ctx, computation, convert_to_async(rewriter, instruction));
    }
}

// Returns 1 + the index of the transfer that produces `value`, or 0.
static int find_producer_transfer(const Scheduler *scheduler, const Instruction *value) {
    if (scheduler->assignment.stream[value->index] != NO_STREAM)
        return value->index + 1;
    return is_nop(value) ? scheduler->producer_transfer[value->index] : 0;
}

static void count_uses(Scheduler *scheduler) {
    for (int i = 0; i < scheduler->instructions.count; i++) {
        const Instruction *instruction = scheduler->instructions.items[i];
        bool is_cheap = !contains_matmul(instruction) &&
                        (instruction->opcode == OP_FUSION || get_op_kind(instruction) <= KIND_MOVEMENT);
        for (int k = 0; k < instruction->operands.count; k++) {
            const Instruction *input = get_operand(instruction, k);
            scheduler->unscheduled_use_counts[input->index]++;
            scheduler->release_s[i] =
                fmax(scheduler->release_s[i],
                     scheduler->release_s[input->index] + scheduler->assignment.time_s[input->index]);
            if (is_cheap)
                scheduler->producer_transfer[i] =
                    (int)max_int(scheduler->producer_transfer[i], find_producer_transfer(scheduler, input));
        }
    }
}

static Scheduler *run_scheduler(LatencyEstimator *estimator, const Computation *computation,
                                double spare_bytes, StreamAssignment assignment, SchedulingPolicy policy) {
    Context *ctx = estimator->ctx;
    int count = computation->instructions.count;
    Scheduler *scheduler = NEW(ctx, Scheduler);
    *scheduler = (Scheduler){.ctx = ctx,
                             .policy = policy,
                             .margin = estimator->chip->transfer_margin,
                             .spare_bytes = spare_bytes,
                             .release_s = NEW_ARRAY(ctx, double, count),
                             .instructions = computation->instructions,
                             .assignment = assignment,
                             .unscheduled_use_counts = NEW_ARRAY(ctx, int, count),
                             .producer_transfer = NEW_ARRAY(ctx, int, count),
                             .busy_period = NEW_ARRAY(ctx, int, count),
                             .stall_s = NEW_ARRAY(ctx, double, count)};
    count_uses(scheduler);
    for (int i = 0; i < count; i++)
        if (!scheduler->unscheduled_use_counts[i])
            mark_ready(scheduler, i);
    while (schedule_next(
        scheduler,
        fmin(estimator->chip->early_result_share * get_device_hbm_size(estimator->chip), spare_bytes)))
        continue;
    return scheduler;
}

// A later policy is tried only while the core stalls for more than MIN_STALL_FRACTION of the time.
static Scheduler *find_best_schedule(LatencyEstimator *estimator, const Computation *computation,
                                     double spare_bytes, StreamAssignment assignment) {
    static const SchedulingPolicy policies[] = {{false, false}, {true, false}, {false, true}, {true, true}};
    constexpr double MIN_STALL_FRACTION = 1e-3;
    double work_s = 0;
    for (int i = 0; i < computation->instructions.count; i++)
        work_s += assignment.stream[i] == NO_STREAM ? assignment.time_s[i] : 0;
    Scheduler *best = run_scheduler(estimator, computation, spare_bytes, assignment, policies[0]);
    for (int i = 1; i < COUNT_OF(policies) && best->clock > (1 + MIN_STALL_FRACTION) * work_s; i++) {
        Scheduler *candidate = run_scheduler(estimator, computation, spare_bytes, assignment, policies[i]);
        if ((1 + MIN_STALL_FRACTION) * candidate->clock < best->clock)
            best = candidate;
    }
    return best;
}

// Offloads every candidate to SparseCores, then cancels the offloads that stall the core too long.
static void choose_sparsecore_offloads(LatencyEstimator *estimator, const Computation *computation,
                                       double spare_bytes, StreamAssignment *assignment) {
    InstructionList instructions = computation->instructions, offloaded = {0};
    for (int i = 0; i < instructions.count; i++)
        if (assignment->stream[i] != NO_STREAM && try_sparsecore_offload(estimator, instructions.items[i])) {
            assignment->time_s[i] = estimate_time(estimator, instructions.items[i]);
            PUSH(estimator->ctx, &offloaded, instructions.items[i]);
        }
    if (!offloaded.count)
        return;
    Scheduler *trial_schedule = find_best_schedule(estimator, computation, spare_bytes, *assignment);
    for (int i = 0; i < instructions.count; i++) // the margin is not a stall
        if (assignment->stream[i] != NO_STREAM)
            trial_schedule->stall_s[trial_schedule->busy_period[i]] -=
                (trial_schedule->margin - 1) * assignment->time_s[i];
    for (int i = 0; i < offloaded.count; i++) {
        int index = offloaded.items[i]->index;
        double *stall_s = &trial_schedule->stall_s[trial_schedule->busy_period[index]];
        *stall_s -= cancel_unprofitable_offload(estimator, offloaded.items[i], *stall_s);
        assignment->time_s[index] = estimate_time(estimator, offloaded.items[i]);
    }
}

void schedule_latency_hiding(ModuleRewriter *rewriter, LatencyEstimator *estimator, Computation *computation,
                             double spare_bytes) {
    StreamAssignment assignment = assign_streams(estimator, computation);
    if (assignment.stream_count && !is_manually_scheduled(computation)) {
        choose_sparsecore_offloads(estimator, computation, spare_bytes, &assignment);
        apply_schedule(rewriter, estimator->chip,
                       find_best_schedule(estimator, computation, spare_bytes, assignment), computation);
    }
    offload_scheduled_collectives(estimator, computation);
}
