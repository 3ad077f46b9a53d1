// A variable has a stack of bindings, one per open loop that has used it. The stack is updated lazily, on a
// read or write.
#include "workload/graph/graph.h"

typedef struct {
    Loop *loop;
    Carry *carry; // nullptr in the loop that created the variable
    Value *value;
} Binding;

struct Variable {
    Graph *graph;
    LIST(Binding) bindings; // outermost first
};

Variable *create_variable(Value *initial) {
    Variable *variable = NEW(initial->graph->ctx, Variable);
    variable->graph = initial->graph;
    PUSH(initial->graph->ctx, &variable->bindings, (Binding){initial->loop, nullptr, initial});
    return variable;
}

static Binding *get_innermost_binding(const Variable *variable) {
    return &variable->bindings.items[variable->bindings.count - 1];
}

static void assign_binding(Binding *binding, Value *value) {
    binding->value = value;
    if (binding->carry)
        update_carry(binding->carry, value);
}

static void enter_loops(Variable *variable, Loop *loop) {
    if (get_innermost_binding(variable)->loop == loop)
        return;
    enter_loops(variable, loop->parent);
    Carry *carry = add_loop_carry(loop, get_innermost_binding(variable)->value);
    PUSH(variable->graph->ctx, &variable->bindings, (Binding){loop, carry, carry->body_value});
}

static bool has_ended(const Binding *binding) {
    return binding->carry && binding->loop->instruction;
}

static Binding *get_current_binding(Variable *variable) {
    while (has_ended(get_innermost_binding(variable))) {
        Value *result = get_final_carry(get_innermost_binding(variable)->carry);
        variable->bindings.count--;
        assign_binding(get_innermost_binding(variable), result);
    }
    enter_loops(variable, variable->graph->current);
    return get_innermost_binding(variable);
}

Value *read_variable(Variable *variable) {
    return get_current_binding(variable)->value;
}

void write_variable(Variable *variable, Value *value) {
    assign_binding(get_current_binding(variable), value);
}
