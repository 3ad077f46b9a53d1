// The state of one simulation, and the internal interface of run/.
//
// A core executes its tasks in order (core.c), follows its control flow trace (frames.c) and fast-forwards
// the steady state of loops (fast_forward.c). A task issues a transfer, which consists of operations on the
// device's resources (transfer.c). The operations of a collective join a rendezvous, which moves the data
// over the links (rendezvous.c).
#pragma once

#include "base/map.h"
#include "engine/engine.h"
#include "engine/fold/fold.h"
#include "network/packet/queues.h"

typedef struct Engine Engine;
typedef struct Core Core;
typedef struct LocalOperation LocalOperation;

// One execution of a task whose work uses resources.
typedef struct Transfer {
    Core *core;
    const Task *task;
    Time issue_time;
    int pending_operation_count;
    struct Transfer *next; // in its slot, or in the free list
} Transfer;

// A transfer's use of local resources. A collective has one per participant that the device represents.
struct LocalOperation {
    Transfer *transfer;
    ResourceRequest request;
    int pending_part_count; // its request, and its rendezvous if any
    int participant;
    bool is_queued;
    Event latency;
    Flow flow;
    LocalOperation *next;        // in its rendezvous, or in the free list
    LocalOperation *next_queued; // in the core's serial_queue
};

// FIFO of the transfers that were started and have not been waited for.
typedef struct {
    Transfer *first, *last;
} TransferSlot;

// A core's progress through a loop.
typedef struct {
    const ControlDecision *decision; // nullptr if the trace has no trip count
    int range_index;
    int64_t iteration, trip_count; // `iteration` counts from 0
    int64_t range_end;             // first iteration of the next range
    int64_t simulated_count;       // iterations of this range since the last fast-forward
    int64_t unsteady_count;
    Time start_time;
    Time last_duration, previous_duration; // of the last two iterations
    Time min_duration, max_duration;       // of simulated iterations, except the first
    bool is_unbounded;
    bool began_quiescent, was_last_quiescent;
    int first_entry; // in the core's log
    int64_t first_span;
    struct {
        int64_t first_iteration, iteration_count; // none is pending if iteration_count is 0
        Time end_time;
    } fast_forward;
} LoopState;

constexpr int BETWEEN_ITERATIONS = -1;

// A call stack frame.
typedef struct {
    const Task *caller; // nullptr for the entry
    int sequence;       // index in caller->sequences, or BETWEEN_ITERATIONS
    int next, end;      // task indices
    const ControlFlowTrace *trace;
    int decision_index; // next decision in `trace`
    LoopState loop_state;
} Frame;

typedef struct {
    int task;
    TaskTotals totals;
} LogEntry;

// The core of a class's representative device.
struct Core {
    Engine *engine;
    int class;
    double slowdown, slowdown_factor; // of its chip; the same times the straggler factor
    Event wakeup;
    LIST(Frame) frames;
    int loop_depth;
    const Task *task; // the current task, since `start_time`
    Time start_time;
    int entry_instruction_index;
    TransferSlot *slots;
    Transfer *awaited_transfer;
    bool is_stalled;     // until one of its transfers ends
    int in_flight_count; // transfers
    int dma_queue_depth; // in-flight transfers other than sends and recvs
    LocalOperation *serial_queue;
    bool is_finished;
    int64_t span_count;   // including spans that are not recorded
    DeviceRecord *record; // nullptr unless it represents a record group
    LIST(LogEntry) log;   // records of the current iteration of its outermost loop
};

typedef struct RendezvousQueue RendezvousQueue;
typedef struct Rendezvous Rendezvous;

// Analysis of a loop and its callees. A component is a set of classes that its collectives connect.
typedef struct {
    bool has_channel, shares_links;
    int32_t *component_of;      // by class: the first class of its component
    int32_t *next_in_component; // by class; a circular list
    int32_t *last_unready;      // by component: the last class that was not ready
} LoopInfo;

struct Engine {
    Context *ctx;
    const Executable *executable;
    EngineOptions options;
    Folding folding;
    EventQueue queue;
    MaxMinSolver *solver;
    PacketNetwork *packets;              // nullptr for flows
    Core *cores;                         // by class
    RendezvousQueue **rendezvous_queues; // by rendezvous key, then by group class
    LoopInfo **loops;                    // by task
    int *active_flow_counts;             // by communicator
    IntList active_communicators;        // those with an active flow
    Map link_conflicts;                  // cache, by pair of communicators
    bool *observed_link_contention;      // by communicator; a new entry forces a rerun
    Transfer *free_transfers;
    LocalOperation *free_operations;
    Rendezvous *free_rendezvous;
    double executed_task_count;
    int64_t recorded_span_count;
    bool has_multiple_traces;
    ControlFlowRecord *control_flow; // by task
};

// core.c
void start_core(Core *core);
void schedule_wakeup(Core *core, Time duration, void (*callback)(void *core));
void run_next_task(void *core);
void on_transfer_completed(Transfer *transfer);

// frames.c. Returns nullptr if the core has finished, or is fast-forwarding and has scheduled its wakeup.
const Task *advance_to_next_task(Core *core);
void enter_program(Core *core);

// fast_forward.c. Called between iterations. try_fast_forward() returns true if the core is fast-forwarding.
void on_iteration_end(Core *core, LoopState *state);
bool try_fast_forward(Core *core, Frame *frame);
void on_iteration_begin(Core *core, LoopState *state);

// transfer.c
Transfer *begin_transfer(Core *core, const Task *task);
void release_transfer(Transfer *transfer);
LocalOperation *add_local_operation(Transfer *transfer, int part_count);
void start_local_operation(LocalOperation *operation, ResourceRequest request);
void complete_operation_part(LocalOperation *operation);

// rendezvous.c
void join_all_rendezvous(Transfer *transfer);
double compute_collective_core_time(const Core *core, const CommunicationOp *communication);

// Returns a device that has not joined a rendezvous in which `transfer` of `device` waits, or -1.
int find_missing_participant(const Engine *engine, const Transfer *transfer, int device);

// link_conflicts.c
void on_flow_started(Engine *engine, const Communicator *communicator);
void on_flow_ended(Engine *engine, const Communicator *communicator);

// records.c
void assign_records(Engine *engine, Timing *timing);
void record_task(Core *core, const Task *task, TaskTotals totals);
void record_span(Core *core, const Task *task, StreamKind stream, Time start, Time duration,
                 int64_t iteration_count);
void replay_log(Core *core, int first_entry, double count_factor, double time_factor);

// loop_components.c
const LoopInfo *get_loop_info(Engine *engine, const Task *loop);

// deadlock.c
void fail_if_deadlocked(const Engine *engine);

// Returns true for a send or a recv, which can wait for its peer indefinitely without occupying a DMA queue.
static inline bool is_on_channel(const Task *task) {
    return task->communication &&
           task->communication->has_role[ROLE_SENDER] != task->communication->has_role[ROLE_RECEIVER];
}

static inline int get_task_index(const Engine *engine, const Task *task) {
    return (int)(task - engine->executable->tasks.items);
}
