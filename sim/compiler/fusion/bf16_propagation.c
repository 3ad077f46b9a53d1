// XLA's bf16 propagation. At the default precision the MXU rounds f32 operands to bf16, so a computed array
// that only matmuls read is rounded by its producer, and stored at half the size.
#include "compiler/fusion/fusion.h"

static bool is_rounding_matmul(const Instruction *user) {
    return (user->opcode == OP_DOT || user->opcode == OP_CONVOLUTION) && user->operands.count == 2 &&
           user->attributes->precision_passes <= 1;
}

// An update in place and a bitcast share their operand's buffer, and so its type.
static bool can_round_result(const Instruction *instruction) {
    OpKind kind = get_op_kind(instruction);
    return instruction->opcode != OP_DYNAMIC_UPDATE_SLICE && instruction->opcode != OP_BITCAST_CONVERT &&
           !is_host_copy(instruction) &&
           (kind == KIND_ELEMENTWISE || kind == KIND_MOVEMENT || kind == KIND_MATMUL ||
            kind == KIND_REDUCTION);
}

static bool is_data_movement(const Instruction *instruction) {
    return instruction->opcode == OP_BITCAST ||
           (get_op_kind(instruction) == KIND_MOVEMENT && can_round_result(instruction));
}

void run_bf16_propagation(Context *ctx, Computation *computation) {
    InstructionList instructions = computation->instructions;
    bool *needs_f32 = NEW_ARRAY(ctx, bool, instructions.count);
    needs_f32[computation->root->index] = true;
    for (int i = instructions.count - 1; i >= 0; i--) {
        const Instruction *user = instructions.items[i];
        if (is_rounding_matmul(user) || (is_data_movement(user) && !needs_f32[i]))
            continue;
        for (int k = 0; k < user->operands.count; k++)
            needs_f32[get_operand(user, k)->index] = true;
    }
    for (int i = 0; i < instructions.count; i++) {
        Instruction *instruction = instructions.items[i];
        if (needs_f32[i] || instruction->shape->type != TYPE_F32 || !instruction->shape->rank)
            continue;
        if (instruction->opcode == OP_BITCAST ? get_operand(instruction, 0)->shape->type != TYPE_BF16
                                              : !can_round_result(instruction))
            continue;
        Shape *rounded = copy_array(ctx, instruction->shape, 1, sizeof *rounded);
        rounded->type = TYPE_BF16;
        instruction->shape = rounded;
    }
}
