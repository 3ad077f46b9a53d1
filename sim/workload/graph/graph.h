// A program under construction. Generators build it with the functions of ops.h, and print it as HLO text.
//
// Each dimension of an array is named by a letter, from which ops infer broadcasts, reductions and
// contractions. Values record pullbacks for reverse-mode autodiff, so a model defines only its forward pass.
//
// C leaves the evaluation order of arguments unspecified, so at most one argument of a call may emit values.
// The text is then the same from every compiler.
#pragma once

#include "base/buffer.h"
#include "hlo/shape.h"
#include "workload/graph/dims.h"
#include "workload/graph/role.h"

typedef struct Graph Graph;
typedef struct Loop Loop;
typedef struct Value Value;
typedef struct Carry Carry;
typedef LIST(Value *) ValueList;

// A vector-Jacobian product: given the gradient of `result`, returns that of result->inputs[input_index].
typedef Value *Pullback(Value *result, int input_index, Value *gradient);

struct Value {
    Graph *graph;
    Loop *loop; // the loop whose body contains the value
    int id;
    ElementType type;
    NamedDims dims;
    bool on_host;
    ArrayRole role;

    Value *alias_target; // if set, the value is an alias and emits no instruction
    const char *opcode, *name;
    const char *literal;     // printed instead of the operands
    const char *attributes;  // each with ", " before it
    const char *tuple_shape; // the shape, when it is not an array
    const char *pass, *scope;
    ValueList operands;
    Carry *carry; // set if the value reads a loop's state, in or after the loop
    Loop *body;   // of a while
    bool is_live;

    ValueList inputs; // the values that its gradient propagates to
    Pullback *pullback;
    void *saved; // for the pullback
    bool requires_gradient;
    Value *gradient;
};

// One element of a loop's state.
struct Carry {
    Value *initial, *body_value;
    Value *next;     // nullptr if loop-invariant
    int tuple_index; // in the state's tuple, once dead elements are dropped
    bool is_live;
};

// The entry computation is the loop with no `parent`.
struct Loop {
    Loop *parent;
    const char *name;
    int64_t trip_count;        // a lower bound if `dynamic_trip_count` is set
    Carry *dynamic_trip_count; // nullptr if the trip count is a constant
    ValueList values;
    LIST(Carry *) carries;
    Value *counter; // from 0
    Value *instruction;
};

typedef struct {
    Value *value;
    Value *donor; // the donated parameter that it aliases, or nullptr
} GraphOutput;

struct Graph {
    Context *ctx;
    Loop *entry, *current;
    LIST(Loop *) loops; // inner before outer
    ValueList parameters;
    LIST(GraphOutput) outputs;
    ValueList side_effect_roots; // live although they are not outputs
    StringList subcomputations;  // small computations, such as the sum of two scalars
    const char *pass, *scope;    // the op_name of new values: "backward", "layers/mlp"
    int last_id;
};

Graph *create_graph(Context *ctx);
Value *add_graph_parameter(Graph *graph, const char *name, ElementType type, NamedDims dims, ArrayRole role);
void add_graph_output(Value *value, Value *donor);
void add_side_effect_root(Value *value); // keeps `value` and its operands live

// A ValueList of the arguments.
#define VALUES(...)                                                                                          \
    ((ValueList){.items = (Value *[]){__VA_ARGS__}, .count = COUNT_OF(((Value *[]){__VA_ARGS__}))})

// Adds an instruction to the current loop. Operands defined outside the loop are added to its state.
Value *emit_value(Graph *graph, const char *opcode, ElementType type, NamedDims dims, ValueList operands,
                  const char *attributes);

// Returns an alias of `value` through which no gradient propagates.
Value *stop_gradient(Value *value);

// Makes the gradient of `result` flow to `inputs`. Returns `result`.
Value *attach_pullback(Value *result, Pullback *pullback, ValueList inputs, void *saved);

// Sets the gradient of every value of the current loop that `result` depends on.
void run_backpropagation(Value *result, Value *gradient);

// Declares the scalar computation `opcode`(a, b), and returns the to_apply attribute for it.
const char *declare_reducer(Graph *graph, const char *opcode, ElementType type);
void add_subcomputation(Graph *graph, const char *computation);

// Values created between begin_while() and end_while() form the body of a counted while loop.
Loop *begin_while(Graph *graph, const char *name, int64_t trip_count);
Loop *begin_dynamic_while(const char *name, Value *trip_count, int64_t min_trip_count); // an s32 scalar
void end_while(Loop *loop);
Carry *add_loop_carry(Loop *loop, Value *initial);
void update_carry(Carry *carry, Value *next);
Value *get_final_carry(Carry *carry); // after end_while()

// Calls `make` in the parent of the open `loop`, to create the initial value of a carry.
Value *emit_before_loop(Loop *loop, Value *make(Graph *, ElementType, NamedDims), ElementType type,
                        NamedDims dims);

// Returns the module's HLO text, without dead values. Adds the bytes of the live arrays to `role_bytes`.
const char *print_graph_hlo(Graph *graph, const char *name, IntList mesh, double role_bytes[ROLE_COUNT]);

const char *format_array_shape(Context *ctx, ElementType type, NamedDims dims);  // "bf16[8,128]"
const char *format_dim_indices(Context *ctx, NamedDims dims, const char *names); // "{0,2}"
const char *format_dim_sizes(Context *ctx, NamedDims dims);                      // "{8,128}"

// A mutable value, converted to a carry of each nested loop that uses it.
typedef struct Variable Variable;

Variable *create_variable(Value *initial);

// Both act on the binding in the current loop.
Value *read_variable(Variable *variable);
void write_variable(Variable *variable, Value *value);
