// Adds elements to a loop's state tuple, for passes that move work across iterations.
#include "compiler/loops/state.h"

static bool is_read_by_element(const Computation *computation, InstructionList users,
                               const Instruction *tuple) {
    for (int i = 0; i < users.count; i++)
        if (users.items[i]->opcode != OP_GET_TUPLE_ELEMENT)
            return false;
    return tuple != computation->root;
}

bool can_widen_loop_state(Context *ctx, const Computation *computation, const InstructionList *users,
                          const Instruction *loop) {
    const Instruction *initial = get_operand(loop, 0);
    if (initial->opcode != OP_TUPLE || users[initial->index].count != 1 ||
        loop->called.items[0]->root->opcode != OP_TUPLE ||
        !is_read_by_element(computation, users[loop->index], loop))
        return false;
    for (int i = 0; i < loop->called.count; i++) {
        const Computation *callee = loop->called.items[i];
        const Instruction *state = callee->parameters.items[0];
        if (!is_read_by_element(callee, find_users(ctx, callee)[state->index], state))
            return false;
    }
    return true;
}

void widen_loop_state(Context *ctx, Instruction *loop, InstructionList carried) {
    LIST(const Shape *) shapes = {0};
    for (int i = 0; i < loop->shape->element_count; i++)
        PUSH(ctx, &shapes, loop->shape->elements[i]);
    for (int i = 0; i < carried.count; i++)
        PUSH(ctx, &shapes, carried.items[i]->shape);
    loop->shape = get_operand(loop, 0)->shape = create_tuple_shape(ctx, shapes.count, shapes.items);
    loop->called.items[0]->root->shape = loop->shape;
    for (int i = 0; i < loop->called.count; i++)
        loop->called.items[i]->parameters.items[0]->shape = loop->shape;
}
