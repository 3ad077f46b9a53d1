// Internal interface of the control-flow evaluator.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "hlo/control/abstract_value.h"
#include "hlo/control/control_flow_trace.h"

typedef struct {
    Context *ctx;
    const Module *module;
    ValueArena *arena;
    int device;               // -1 for a symbolic device id
    bool visits_all_branches; // and evaluates single iterations only to count them
    int loop_depth;
    int64_t remaining_steps;
    DependenceMask unresolved;               // dependences of the decisions left undecided
    struct ComputationScratch *scratch;      // by computation index
    LIST(const ControlDecision *) decisions; // stack of the open traces' decisions, innermost last
    Map interned_decisions, interned_traces;
    int64_t id_read_count;
    Map loop_cache; // results of outermost loops, by `key`
    Buffer key;
} ControlFlowEvaluator;

// Appends the decisions of `computation` to the open trace, and returns its result.
const AbstractValue *evaluate_computation(ControlFlowEvaluator *evaluator, const Computation *computation,
                                          const AbstractValue *const *arguments);

// Pops the decisions from index `first` on, and returns them as an interned trace.
const ControlFlowTrace *finish_trace(ControlFlowEvaluator *evaluator, int first);

void add_decision(ControlFlowEvaluator *evaluator, ControlDecision decision); // copies its ranges

const AbstractValue *evaluate_loop(ControlFlowEvaluator *evaluator, const Instruction *loop,
                                   const AbstractValue *initial);
const AbstractValue *evaluate_loop_cached(ControlFlowEvaluator *evaluator, const Instruction *loop,
                                          const AbstractValue *initial);
