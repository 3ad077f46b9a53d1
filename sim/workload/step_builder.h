// What all model generators share: inputs, sharded weights, the loop over layers, and the optimizer.
#pragma once

#include "workload/graph/mesh.h"
#include "workload/model.h"

typedef struct LayerStack LayerStack;

typedef struct {
    const char *name;
    Value *stored;                     // this device's shard; stacked over layers for a layer's weight
    Value *compute_copy;               // `stored`, in the type that the loop over layers reads
    const LayerStack *stack;           // nullptr for a weight outside the layers
    Value *gradient_source, *gathered; // in the current pass: the autodiff leaf; the matmul operand
    Value *gradient;                   // shaped like `stored`
} Weight;

typedef struct {
    Graph *graph;
    const Model *model;
    const Mesh *mesh;
    LIST(Weight *) weights;
    Value *accumulation_index; // nullptr without gradient accumulation
    LayerStack *stack;         // while a layer is being built
    const LayerKind *kind;     // of that layer
    void *layer_argument;      // extra input of a generator's layer function
    Value *layer_index;        // among this device's layers
    double parameter_count;    // of the whole model
    double forward_flops;      // of the whole batch; each generator counts its own
} StepBuilder;

void build_transformer(StepBuilder *step);
void build_encoder(StepBuilder *step);
void build_flux(StepBuilder *step);
void build_resnet(StepBuilder *step);
void build_dlrm(StepBuilder *step);

// In step_builder.c.
Value *declare_input(StepBuilder *step, const char *name, ElementType type, NamedDims dims);

// The axes that split the features of the activations between blocks.
AxisSet get_feature_axes(const StepBuilder *step);

// In weights.c. Returns the weight `name`, gathered for computation on this device. `global_dims` is its
// unsharded shape, whose dimension names determine the sharding; see get_partition_axes().
Value *use_weight(StepBuilder *step, const char *name, NamedDims global_dims, ElementType precision);

// Gradients accumulated over several passes are all-reduced over the data axis once, at the end.
static inline bool should_defer_gradient_reduction(const Model *model) {
    return model->accumulation_steps > 1 || model->mesh.size[MESH_PIPELINE] > 1;
}

// In layers/circular_pipeline.c. Applies the layers of `kind`, pipelined if the mesh has stages and `kind` is
// get_pipelined_kind().
Value *build_layer_stack(StepBuilder *step, Value *x, const LayerKind *kind,
                         Value *layer(StepBuilder *, Value *));

// The functions that pipeline stages compute, and the shapes of one microbatch.
typedef struct {
    Value *(*embed)(StepBuilder *, Value *tokens);
    Value *(*layer)(StepBuilder *, Value *x);
    Value *(*loss)(StepBuilder *, Value *x, Value *targets);
    NamedDims tokens, activations;
} StageFunctions;

// In layers/mpmd_pipeline.c. Sets the gradient of every weight, and returns the loss.
Value *build_mpmd_pipeline(StepBuilder *step, const StageFunctions *functions);

// In layers/stack.c. Returns `x`, tagged as `tensor` for the rematerialization policy, like JAX's
// checkpoint_name.
Value *mark_checkpoint(StepBuilder *step, LayerTensor tensor, Value *x);

// Declares a cache with one `row` per layer. It is an output of the program, and also a parameter when
// decoding.
Carry *declare_layer_cache(StepBuilder *step, const char *name, ElementType type, NamedDims row);

// In training.c. Runs `loss` and its backward pass, once for each accumulation step.
void compute_gradients(StepBuilder *step, Value *loss(StepBuilder *, void *), void *argument);

// Makes `loss` an output of the program, and emits any deferred gradient all-reduces.
void finish_gradients(StepBuilder *step, Value *loss);

typedef enum { OPTIMIZER_SGD, OPTIMIZER_MOMENTUM, OPTIMIZER_ADAMW } Optimizer;
void update_weights(StepBuilder *step, Optimizer optimizer);

// Returns the mean loss over the global batch. The last dimension of `logits` is the classes, sharded over
// `class_axes`.
Value *build_cross_entropy(StepBuilder *step, Value *logits, Value *labels, AxisSet class_axes);
