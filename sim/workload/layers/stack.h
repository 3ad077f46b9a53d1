// The forward or backward pass of one layer, shared by the circular and MPMD pipelines.
#pragma once

#include "workload/graph/graph.h"
#include "workload/step_builder.h"

typedef struct {
    Carry *carry;
    Value *donor;
} LayerCache;

struct LayerStack {
    StepBuilder *step;
    Value *(*layer)(StepBuilder *, Value *);
    const LayerKind *kind;
    int64_t stage_count; // 1 without pipelining
    int64_t row_count;   // of each stack of checkpoints
    bool is_backward;
    Loop *loop;             // the current pass's outermost loop; state is initialized before it
    Value *row_index;       // of the current layer in the checkpoint stacks
    LIST(Variable *) saved; // in the order of the calls to mark_checkpoint()
    int next_saved_index;
    LIST(LayerCache) caches;
    Variable **gradients; // by weight index; `gradient_count` entries
    int gradient_count;
};

// Adds one layer to the current loop. In the backward pass, `x` and the result are gradients.
Value *build_layer_pass(LayerStack *stack, Value *x, Value *row_index, Value *layer_index);

// Returns the forward iteration index for `counter`, which is reversed in the backward pass.
Value *emit_forward_index(const LayerStack *stack, Value *counter, Value *trip_count);

// Sets the gradient of each layer weight, after the backward pass.
void collect_layer_gradients(LayerStack *stack);
