// Loop-invariant code motion: computes invariants before the loop and passes them in its state. As in XLA, a
// value larger than its inputs is not hoisted.
#include "compiler/passes.h"

#include "compiler/loops/state.h"
#include "hlo/control/trip_count.h"

typedef struct {
    bool is_invariant;
    bool has_compute;          // it or a transitive operand is more than a view or a broadcast
    double source_bytes;       // of the state elements that it depends on
    Instruction *hoisted_copy; // its clone before the loop, or nullptr
} InvarianceInfo;

static bool can_hoist(const Instruction *instruction) {
    OpKind kind = get_op_kind(instruction);
    if (instruction->shape->type == TYPE_TUPLE || is_host_copy(instruction) || has_side_effect(instruction))
        return false;
    return kind == KIND_ELEMENTWISE || kind == KIND_MOVEMENT || kind == KIND_MATMUL ||
           kind == KIND_REDUCTION || instruction->opcode == OP_CONSTANT || instruction->opcode == OP_GATHER;
}

// Scalars, data movement and converts are free inside the fusion that uses them.
static bool is_compute_op(const Instruction *instruction) {
    return instruction->shape->rank && get_op_kind(instruction) != KIND_MOVEMENT &&
           get_op_kind(instruction) != KIND_NOP && instruction->opcode != OP_CONVERT;
}

static InvarianceInfo *find_invariants(Context *ctx, const Computation *body) {
    InvarianceInfo *infos = NEW_ARRAY(ctx, InvarianceInfo, body->instructions.count);
    for (int i = 0; i < body->instructions.count; i++) {
        const Instruction *instruction = body->instructions.items[i];
        InvarianceInfo *info = &infos[i];
        if (is_loop_state_element(instruction)) {
            info->is_invariant = is_loop_invariant_element(body, instruction->number);
            info->source_bytes = (double)get_shape_bytes(instruction->shape);
            continue;
        }
        info->is_invariant = can_hoist(instruction);
        info->has_compute = is_compute_op(instruction);
        for (int k = 0; k < instruction->operands.count && info->is_invariant; k++) {
            const InvarianceInfo *input = &infos[get_operand(instruction, k)->index];
            info->is_invariant = input->is_invariant;
            info->has_compute |= input->has_compute;
            info->source_bytes += input->source_bytes;
        }
    }
    return infos;
}

// Returns the last profitable value of each invariant chain, by a backward traversal.
static InstructionList choose_hoisted(Context *ctx, const Computation *body, const InvarianceInfo *infos) {
    InstructionList chosen = {0};
    bool *is_needed = NEW_ARRAY(ctx, bool, body->instructions.count);
    is_needed[body->root->index] = true;
    for (int i = body->instructions.count - 1; i >= 0; i--) {
        Instruction *instruction = body->instructions.items[i];
        if (!is_needed[i] && !has_side_effect(instruction))
            continue;
        if (infos[i].is_invariant && infos[i].has_compute &&
            (double)get_shape_bytes(instruction->shape) <= infos[i].source_bytes) {
            PUSH(ctx, &chosen, instruction);
            continue;
        }
        for (int k = 0; k < instruction->operands.count; k++)
            is_needed[get_operand(instruction, k)->index] = true;
    }
    return chosen;
}

// Clones every invariant. Dead code elimination removes the unused clones.
static void copy_invariants(ModuleRewriter *rewriter, const Instruction *loop, InvarianceInfo *infos) {
    InstructionList instructions = loop->called.items[0]->instructions;
    for (int i = 0; i < instructions.count; i++) {
        const Instruction *inner = instructions.items[i];
        if (!infos[i].is_invariant)
            continue;
        if (is_loop_state_element(inner)) {
            infos[i].hoisted_copy = get_operand(get_operand(loop, 0), (int)inner->number);
            continue;
        }
        Instruction *copy = infos[i].hoisted_copy = copy_instruction(rewriter->ctx, inner);
        copy->name = make_unique_name(rewriter, append_suffix(rewriter->ctx, inner->name, ".hoisted"));
        for (int k = 0; k < copy->operands.count; k++)
            copy->operands.items[k] = infos[get_operand(inner, k)->index].hoisted_copy;
    }
}

static bool hoist_from_loop(ModuleRewriter *rewriter, Instruction *loop) {
    Context *ctx = rewriter->ctx;
    Computation *body = loop->called.items[0];
    InvarianceInfo *infos = find_invariants(ctx, body);
    InstructionList hoisted = choose_hoisted(ctx, body, infos);
    if (!hoisted.count)
        return false;
    copy_invariants(rewriter, loop, infos);
    int first = loop->shape->element_count, count = body->instructions.count;
    widen_loop_state(ctx, loop, hoisted);
    Instruction **replacement = NEW_ARRAY(ctx, Instruction *, count);
    for (int i = 0; i < hoisted.count; i++) {
        int index = hoisted.items[i]->index;
        replacement[index] = create_get_tuple_element(rewriter, body->parameters.items[0], first + i);
        PUSH(ctx, &get_operand(loop, 0)->operands, infos[index].hoisted_copy);
        PUSH(ctx, &body->root->operands, hoisted.items[i]);
    }
    replace_uses(body, replacement, count);
    eliminate_dead_code(ctx, body);
    return true;
}

void hoist_invariants(ModuleRewriter *rewriter, Computation *computation) {
    InstructionList *users = nullptr;
    bool changed = false;
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *loop = computation->instructions.items[i];
        if (loop->opcode != OP_WHILE || get_declared_min_trips(loop) < 2)
            continue;
        users = users ? users : find_users(rewriter->ctx, computation);
        if (can_widen_loop_state(rewriter->ctx, computation, users, loop))
            changed |= hoist_from_loop(rewriter, loop);
    }
    if (changed)
        eliminate_dead_code(rewriter->ctx, computation);
}
