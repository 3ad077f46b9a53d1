// Control-flow traces: the path of a device through a program's loops and branches.
#pragma once

#include "hlo/ir.h"

typedef struct ControlFlowTrace ControlFlowTrace;

// `repeat_count` consecutive iterations of a loop, or executions of a branch, that have the same `trace`.
typedef struct {
    int64_t repeat_count;
    int64_t branch; // 0 for a loop
    const ControlFlowTrace *trace;
} IterationRange;

typedef enum {
    DECISION_KNOWN,
    DECISION_BOUNDED,        // a loop that runs to its bound, although data may end it earlier
    DECISION_DATA_DEPENDENT, // depends on run-time data
    DECISION_SYMBOLIC,       // depends on a device id or an iteration that is symbolic in this evaluation
} DecisionStatus;

// One execution of a while or a conditional. An undecided loop has its minimum trip count, or 1 if that is 0.
// An undecided conditional has a range for each branch.
typedef struct {
    const Instruction *op;
    DecisionStatus status;
    int count;
    const IterationRange *ranges;
    int64_t min_trips; // of a loop whose status is not DECISION_KNOWN
} ControlDecision;

// The decisions of one execution of a computation and its callees, in order. An iteration has those of its
// condition, then those of its body. Equal traces are interned, and nullptr is the empty trace. A trace is
// truncated if the evaluation reached its step limit.
struct ControlFlowTrace {
    int count;
    const ControlDecision *const *decisions;
};

// Returns the trace of the entry computation for each device of `module`.
const ControlFlowTrace *const *trace_control_flow(Context *ctx, const Module *module);

// Returns the trace for a symbolic device id. It visits every branch, taken or not.
const ControlFlowTrace *trace_all_branches(Context *ctx, const Module *module);
