// A compiled module as tasks with estimated costs, and each device's control flow trace. It holds no
// timestamps.
#pragma once

#include "chip/cost.h"
#include "engine/executable/cost_model.h"
#include "event/time.h"
#include "hlo/control/control_flow_trace.h"
#include "network/routes.h"

typedef enum : int {
    TASK_COMPUTE,         // occupies the core until it completes
    TASK_START,           // starts an asynchronous transfer
    TASK_WAIT,            // waits for the oldest transfer in its slot
    TASK_SYNC_COLLECTIVE, // a blocking collective
    TASK_CALL,
    TASK_LOOP,        // its sequences are the condition and the body
    TASK_CONDITIONAL, // its sequences are the branches
} TaskKind;

typedef enum : int {
    STREAM_CORE,
    STREAM_DMA,
    STREAM_ICI,
    STREAM_DCN,
    STREAM_SPARSECORE,
    STREAM_HOST,
    STREAM_COUNT
} StreamKind;

// Replica groups with their routes, shared by all collectives that have the same routes.
typedef struct {
    int index;
    const Groups *groups; // of logical device ids
    const Routes *routes;
    bool is_pairwise;
} Communicator;

// Roles in a source-target pair. All members of any other group have ROLE_SENDER.
enum { ROLE_SENDER, ROLE_RECEIVER, MEMBER_ROLE_COUNT };

// A device's part in a collective, a send or a recv.
typedef struct {
    Collective collective;
    const CollectiveCost *cost;
    const Communicator *communicator;
    int rendezvous_key;               // the members' n-th ops with one key form one rendezvous
    bool has_role[MEMBER_ROLE_COUNT]; // a permute has both roles; a send or a recv has one
    const bool *includes_group;       // by group; nullptr if all groups participate
    double transfer_s;                // minimum transfer time of a group on the healthy machine
} CommunicationOp;

// The tasks of one computation.
typedef struct {
    const Computation *computation;
    int first, end;
    double serial_s;            // total time without overlap
    double executed_task_count; // per execution, including callees
} TaskSequence;

typedef struct {
    TaskKind kind;
    StreamKind stream;
    const Instruction *instruction;
    int next; // next task of its sequence; the tasks between belong to callees
    int slot; // of a start or a wait
    // A wait has the bound and note of its start. Its time is that of a fused collective's remaining rounds.
    OpCost cost;
    const CommunicationOp *communication; // nullptr for a local op
    const TaskSequence **sequences;       // of a call, a loop or a conditional
    int sequence_count;
    bool has_user_branch; // of a conditional that --operand-values decides
    int user_branch;
} Task;

typedef struct {
    const Module *module;
    Network *network;
    LIST(Task) tasks;
    const TaskSequence *entry;
    LIST(Communicator *) communicators;
    LIST(const Communicator *) rendezvous_keys; // the communicator of each key
    int slot_count;
    int device_count;
    const ControlFlowTrace *const *traces;   // by device
    const int32_t *pipeline_stage_by_device; // position in a chain of sends; nullptr without sends
    const bool *is_straggler;                // by device: it is in the slowest slice; may be nullptr
    double straggler_factor;                 // time multiplier of that slice's cores
    Time issue_time;                         // of each start and wait
    Time overhead;                           // of the whole program
} Executable;

const Executable *build_executable(Context *ctx, const Module *module, const Machine *machine,
                                   const Placement *placement, CostModel *cost_model, Network *network);

static inline int get_role(const Communicator *communicator, int rank) {
    return communicator->is_pairwise && rank ? ROLE_RECEIVER : ROLE_SENDER;
}

static inline bool is_group_included(const CommunicationOp *communication, int group) {
    return !communication->includes_group || communication->includes_group[group];
}

static inline const GroupCost *get_group_cost(const CommunicationOp *communication, int group) {
    const int32_t *variants = communication->cost->variant_of_group;
    return &communication->cost->variants[variants ? variants[group] : 0];
}

// Returns the index of the branch with the largest `serial_s`.
int find_slowest_branch(const Task *conditional);
