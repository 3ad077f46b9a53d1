// Copy insertion. Loops, dynamic-update-slices and scatters update an array in place, so they get a copy if
// the old value is still live or is a parameter that was not donated.
#include "compiler/passes.h"

typedef struct {
    ModuleRewriter *rewriter;
    const Computation *computation;
    int *last_reader; // by index; includes reads through bitcasts and tuples
    Map donated;      // by Donation
    bool changed;
} CopyInsertion;

static void find_last_readers(CopyInsertion *pass) {
    InstructionList instructions = pass->computation->instructions;
    pass->last_reader[pass->computation->root->index] = instructions.count;
    for (int i = instructions.count - 1; i >= 0; i--) {
        const Instruction *user = instructions.items[i];
        bool is_alias = user->opcode == OP_BITCAST || user->opcode == OP_TUPLE;
        int use_index = is_alias ? pass->last_reader[i] : i;
        for (int k = 0; k < user->operands.count; k++) {
            int *last = &pass->last_reader[get_operand(user, k)->index];
            *last = use_index > *last ? use_index : *last;
        }
    }
}

static bool is_undonated_parameter(const CopyInsertion *pass, const Instruction *value) {
    bool is_element = value->opcode == OP_GET_TUPLE_ELEMENT;
    const Instruction *parameter = is_element ? get_operand(value, 0) : value;
    if (parameter->opcode != OP_PARAMETER || pass->computation != pass->rewriter->module->entry)
        return false;
    Donation whole = {parameter->number, -1}, part = {parameter->number, is_element ? value->number : -1};
    return !map_get(&pass->donated, &whole, sizeof whole) && !map_get(&pass->donated, &part, sizeof part);
}

static void copy_if_live(CopyInsertion *pass, Instruction **operand_slot, const Instruction *in_place_user) {
    Instruction *value = *operand_slot;
    const Instruction *origin = strip_bitcasts(value);
    if (!value->shape->rank || origin->index < 0)
        return;
    bool is_read_later = pass->last_reader[origin->index] > in_place_user->index;
    if (!is_read_later && !is_undonated_parameter(pass, origin))
        return;
    if (value->opcode == OP_BROADCAST) { // repeating the broadcast reads less than a copy
        *operand_slot = create_instruction_from(pass->rewriter, value, ".kept", OP_BROADCAST, value->shape, 1,
                                                value->operands.items);
        (*operand_slot)->attributes = value->attributes;
    } else {
        *operand_slot =
            create_instruction_from(pass->rewriter, value, ".kept", OP_COPY, value->shape, 1, &value);
    }
    pass->changed = true;
}

// The position of the operand of `matmul` that is element `index` of the loop state, or -1.
static int find_state_operand(const Instruction *matmul, int64_t index) {
    for (int k = 0; k < matmul->operands.count; k++) {
        const Instruction *value = strip_bitcasts(get_operand(matmul, k));
        if (value->opcode == OP_GET_TUPLE_ELEMENT && get_operand(value, 0)->opcode == OP_PARAMETER &&
            value->number == index)
            return k;
    }
    return -1;
}

// A loop body writes each element of its state over the old one, but a matmul cannot write over its operand.
// In x = f(x @ w), with f elementwise, it therefore reads a copy of x.
static void copy_overwritten_matmul_operands(CopyInsertion *pass, const Computation *body) {
    Instruction **last_matmul = NEW_ARRAY(pass->rewriter->ctx, Instruction *, body->instructions.count);
    for (int i = 0; i < body->instructions.count; i++) {
        Instruction *instruction = body->instructions.items[i];
        if (get_op_kind(instruction) == KIND_MATMUL)
            last_matmul[i] = instruction;
        for (int k = 0; get_op_kind(instruction) == KIND_ELEMENTWISE && k < instruction->operands.count;
             k++) {
            Instruction *matmul = last_matmul[get_operand(instruction, k)->index];
            if (matmul && (!last_matmul[i] || matmul->index > last_matmul[i]->index))
                last_matmul[i] = matmul;
        }
    }
    for (int element = 0; element < body->root->operands.count; element++) {
        Instruction *matmul = last_matmul[get_operand(body->root, element)->index];
        int position = matmul && matmul->shape->rank > 1 ? find_state_operand(matmul, element) : -1;
        if (position < 0)
            continue;
        Instruction *state = get_operand(matmul, position);
        matmul->operands.items[position] =
            create_instruction_from(pass->rewriter, state, ".kept", OP_COPY, state->shape, 1, &state);
        pass->changed = true;
    }
}

static bool is_loop_body(const Module *module, const Computation *computation) {
    return computation != module->entry && computation->root->opcode == OP_TUPLE &&
           computation->parameters.count == 1 &&
           is_same_shape(computation->parameters.items[0]->shape, computation->root->shape);
}

void insert_copies(ModuleRewriter *rewriter, Computation *computation) {
    CopyInsertion pass = {
        rewriter, computation, NEW_ARRAY(rewriter->ctx, int, computation->instructions.count), {0}, false};
    find_last_readers(&pass);
    if (is_loop_body(rewriter->module, computation))
        copy_overwritten_matmul_operands(&pass, computation);
    for (int i = 0; computation == rewriter->module->entry && i < rewriter->module->donations.count; i++) {
        const Donation *donation = &rewriter->module->donations.items[i];
        map_put(rewriter->ctx, &pass.donated, donation, sizeof *donation, donation);
    }
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *in_place_user = computation->instructions.items[i];
        Instruction *state = in_place_user->opcode == OP_WHILE ? get_operand(in_place_user, 0) : nullptr;
        if (state && state->opcode == OP_TUPLE) {
            for (int k = 0; k < state->operands.count; k++)
                if (!is_loop_invariant_element(in_place_user->called.items[0], k))
                    copy_if_live(&pass, &state->operands.items[k], in_place_user);
        } else if (state || in_place_user->opcode == OP_DYNAMIC_UPDATE_SLICE ||
                   in_place_user->opcode == OP_SCATTER) {
            copy_if_live(&pass, &in_place_user->operands.items[0], in_place_user);
        }
    }
    // A result has its own buffer, so an argument that is returned unchanged is copied.
    Instruction *root = computation->root;
    for (int k = 0; root->opcode == OP_TUPLE && k < root->operands.count; k++)
        if (is_undonated_parameter(&pass, strip_bitcasts(get_operand(root, k))) &&
            get_operand(root, k)->shape->type != TYPE_TUPLE)
            copy_if_live(&pass, &root->operands.items[k], root);
    if (pass.changed)
        eliminate_dead_code(rewriter->ctx, computation);
}
