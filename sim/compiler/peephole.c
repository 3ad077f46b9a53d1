// XLA's peephole rewrites that change an op's cost, applied in one pass.
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/equality.h"

constexpr int MAX_VISITED_INSTRUCTIONS = 100; // instructions searched for a device's id

typedef struct {
    ModuleRewriter *rewriter;
    const Computation *computation;
    InstructionList *users;
} PeepholePass;

static bool has_one_user(const PeepholePass *pass, const Instruction *instruction) {
    return instruction->index < 0 || pass->users[instruction->index].count == 1;
}

static bool is_single_use_all_reduce(const PeepholePass *pass, const Instruction *instruction) {
    return instruction->opcode == OP_ALL_REDUCE && instruction->operands.count == 1 &&
           has_one_user(pass, instruction);
}

// Turns `instruction` into a collective on `input` with the attributes of `prototype`, and keeps its name.
static void replace_with_collective(Instruction *instruction, const Instruction *prototype, Opcode opcode,
                                    Instruction *input) {
    instruction->opcode = opcode;
    instruction->attributes = prototype->attributes;
    instruction->called = prototype->called;
    instruction->operands.items[0] = input;
    instruction->operands.count = 1;
}

// all-reduce(a) + all-reduce(b) is all-reduce(a + b), at half the traffic.
static void try_reassociate_all_reduces(PeepholePass *pass, Instruction *add) {
    Instruction *a = get_operand(add, 0), *b = get_operand(add, 1);
    if (a == b || !is_single_use_all_reduce(pass, a) || !is_single_use_all_reduce(pass, b) ||
        !has_same_reducer(a, b) || a->attributes->groups != b->attributes->groups ||
        a->called.items[0]->root->opcode != OP_ADD)
        return;
    Instruction *sum = create_instruction_from(pass->rewriter, add, ".local", OP_ADD, add->shape, 2,
                                               (Instruction *[]){get_operand(a, 0), get_operand(b, 0)});
    replace_with_collective(add, a, OP_ALL_REDUCE, sum);
    const char *name = add->name;
    add->name = b->name;
    b->name = name;
}

// Returns the only dimension in which `part` differs from `whole`, or -1.
static int find_sliced_dimension(const Shape *whole, const Shape *part) {
    int sliced = -1;
    for (int i = 0; i < whole->rank; i++)
        if (whole->dims[i] != part->dims[i]) {
            if (sliced >= 0)
                return -1;
            sliced = i;
        }
    return sliced;
}

// A loop may receive the device id as an invariant state element.
static bool is_derived_from_device_id(const PeepholePass *pass, const Instruction *value, int *visits_left) {
    if (value->opcode == OP_PARTITION_ID || value->opcode == OP_REPLICA_ID)
        return true;
    if (value->opcode == OP_GET_TUPLE_ELEMENT && get_operand(value, 0)->opcode == OP_PARAMETER)
        return pass->computation != pass->rewriter->module->entry &&
               is_loop_invariant_element(pass->computation, value->number);
    for (int k = 0; k < value->operands.count && --*visits_left > 0; k++)
        if (is_derived_from_device_id(pass, get_operand(value, k), visits_left))
            return true;
    return false;
}

// An all-reduce of which each member keeps only its shard becomes a reduce-scatter.
static void create_reduce_scatter(PeepholePass *pass, Instruction *slice) {
    Instruction *whole = get_operand(slice, 0), *sum = whole;
    if (whole->opcode == OP_RESHAPE && has_one_user(pass, whole))
        sum = get_operand(whole, 0);
    int dimension = find_sliced_dimension(whole->shape, slice->shape);
    if (!is_single_use_all_reduce(pass, sum) || dimension < 0)
        return;
    int visits_left = MAX_VISITED_INSTRUCTIONS;
    int64_t full_size = slice->shape->dims[dimension] * get_group_size(sum->attributes->groups, 0);
    if (whole->shape->dims[dimension] != full_size ||
        !is_derived_from_device_id(pass, get_operand(slice, 1 + dimension), &visits_left))
        return;
    if (whole != sum)
        whole->operands.items[0] = get_operand(sum, 0);
    replace_with_collective(slice, sum, OP_REDUCE_SCATTER, whole != sum ? whole : get_operand(sum, 0));
    Context *ctx = pass->rewriter->ctx;
    get_mutable_attributes(ctx, slice)->dimensions =
        (IntList){copy_array(ctx, &(int64_t){dimension}, 1, sizeof(int64_t)), 1, 1};
    slice->name = sum->name;
}

// A buffer that a loop overwrites slice by slice needs no initialization.
static void elide_loop_buffer_init(PeepholePass *pass, Instruction *loop) {
    Instruction *initial = get_operand(loop, 0);
    const Instruction *next = loop->called.items[0]->root;
    if (initial->opcode != OP_TUPLE || next->opcode != OP_TUPLE || !has_one_user(pass, initial))
        return;
    for (int i = 0; i < initial->operands.count; i++) {
        const Instruction *zeros = get_operand(initial, i), *update = get_operand(next, i);
        bool is_filled = zeros->opcode == OP_BROADCAST && !get_operand(zeros, 0)->shape->rank;
        if (!is_filled || update->opcode != OP_DYNAMIC_UPDATE_SLICE)
            continue;
        int64_t elements_per_iteration = count_shape_elements(update->shape) / max_int(loop->number, 1);
        if (count_shape_elements(get_operand(update, 1)->shape) == elements_per_iteration)
            initial->operands.items[i] = create_allocate_buffer(pass->rewriter, zeros, zeros->shape);
    }
}

// XLA sinks a reshape below the convert that follows it, so that the convert can fuse into the dot.
static void sink_reshape_below_convert(PeepholePass *pass, Instruction *convert) {
    Instruction *reshape = get_operand(convert, 0);
    if (reshape->opcode != OP_RESHAPE || !has_one_user(pass, reshape) ||
        get_operand(reshape, 0)->opcode != OP_DOT)
        return;
    const Shape *before = get_operand(reshape, 0)->shape;
    reshape->opcode = OP_CONVERT;
    reshape->shape =
        create_array_shape(pass->rewriter->ctx, convert->shape->type, before->rank, before->dims);
    convert->opcode = OP_RESHAPE;
    const char *name = convert->name;
    convert->name = reshape->name;
    reshape->name = name;
}

// The bf16 value that `value` widens to f32, or nullptr.
static Instruction *get_widened_bf16(const Instruction *value) {
    bool widens = value->opcode == OP_CONVERT && value->shape->type == TYPE_F32 &&
                  get_operand(value, 0)->shape->type == TYPE_BF16;
    return widens ? get_operand(value, 0) : nullptr;
}

// A CPU's compiler widens the bf16 operands of matmuls and collectives to f32, which a TPU's does not.
static void convert_matmul_to_bf16(Instruction *matmul) {
    Instruction *lhs = get_widened_bf16(get_operand(matmul, 0)),
                *rhs = get_widened_bf16(get_operand(matmul, 1));
    if (lhs && rhs) {
        matmul->operands.items[0] = lhs;
        matmul->operands.items[1] = rhs;
    }
}

static void convert_collective_to_bf16(ModuleRewriter *rewriter, Instruction *collective) {
    const Shape *shape = collective->shape;
    Instruction *input =
        collective->operands.count == 1 ? get_widened_bf16(get_operand(collective, 0)) : nullptr;
    if (!input || shape->type != TYPE_F32)
        return;
    Instruction *narrowed = create_instruction_from(
        rewriter, collective, ".bf16", collective->opcode,
        create_array_shape(rewriter->ctx, TYPE_BF16, shape->rank, shape->dims), 1, &input);
    narrowed->attributes = collective->attributes;
    narrowed->called = collective->called;
    collective->opcode = OP_CONVERT;
    collective->attributes = &no_attributes;
    collective->called = (ComputationList){};
    collective->operands.items[0] = narrowed;
}

void remove_bf16_widening(ModuleRewriter *rewriter, Computation *computation) {
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (instruction->opcode == OP_DOT || instruction->opcode == OP_CONVOLUTION)
            convert_matmul_to_bf16(instruction);
        else if (get_op_kind(instruction) == KIND_COLLECTIVE)
            convert_collective_to_bf16(rewriter, instruction);
    }
    eliminate_dead_code(rewriter->ctx, computation);
}

// A collective whose groups have one member each is a no-op.
static void remove_degenerate_collective(Instruction *collective) {
    const Groups *groups = collective->attributes->groups;
    if (collective->operands.count != 1 || groups->starts[groups->count] != groups->count ||
        !is_same_shape(collective->shape, get_operand(collective, 0)->shape) ||
        collective->shape->type == TYPE_TUPLE)
        return;
    collective->opcode = OP_BITCAST;
    collective->attributes = &no_attributes;
    collective->called.count = 0;
}

void run_peephole_rewrites(ModuleRewriter *rewriter, Computation *computation) {
    PeepholePass pass = {rewriter, computation, find_users(rewriter->ctx, computation)};
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (instruction->opcode == OP_ADD)
            try_reassociate_all_reduces(&pass, instruction);
        else if (instruction->opcode == OP_DYNAMIC_SLICE &&
                 instruction->operands.count > instruction->shape->rank)
            create_reduce_scatter(&pass, instruction);
        else if (instruction->opcode == OP_DOT)
            strength_reduce_dot(rewriter, instruction);
        else if (instruction->opcode == OP_CONVERT)
            sink_reshape_below_convert(&pass, instruction);
        else if (instruction->opcode == OP_DIVIDE)
            rewrite_divide(rewriter, instruction);
        else if (instruction->opcode == OP_WHILE)
            elide_loop_buffer_init(&pass, instruction);
        else if (get_op_kind(instruction) == KIND_COLLECTIVE)
            remove_degenerate_collective(instruction);
    }
    eliminate_dead_code(rewriter->ctx, computation);
}
