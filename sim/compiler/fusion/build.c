// Replaces each group from groups.c with a fusion instruction and its fused computation.
#include "compiler/fusion/fusion.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "compiler/passes.h"

typedef struct {
    Instruction *instruction;
    int position;
} PositionedInstruction;

typedef struct {
    ModuleRewriter *rewriter;
    Instruction **fused_value;       // by index: its clone or parameter in the current fusion
    const FusionGroup **owner_group; // by index: the group that `fused_value` belongs to
    Instruction **replacement;
    int *available_at; // by index: the schedule position of its definition
    LIST(PositionedInstruction) sequence;
} FusionBuilder;

static int compare_by_index(const void *a, const void *b) {
    return (*(Instruction *const *)a)->index - (*(Instruction *const *)b)->index;
}

// A stable counting sort.
static void sort_by_position(Context *ctx, const PositionedInstruction *sequence, InstructionList ordered) {
    int *next = NEW_ARRAY(ctx, int, ordered.count + 1);
    for (int i = 0; i < ordered.count; i++)
        next[sequence[i].position + 1]++;
    for (int position = 1; position < ordered.count; position++)
        next[position] += next[position - 1];
    for (int i = 0; i < ordered.count; i++)
        ordered.items[next[sequence[i].position]++] = sequence[i].instruction;
}

static bool should_build_fusion(const FusionGroup *group) {
    int op_count = 0;
    for (int i = 0; i < group->members.count; i++)
        op_count += !is_nop(group->members.items[i]);
    return group->matmul || (op_count && group->members.count > 1);
}

// Clones the members into a new computation, and appends their external operands to `inputs`.
static Computation *build_body(FusionBuilder *builder, const FusionGroup *group, const Instruction *hero,
                               InstructionList *inputs) {
    ModuleRewriter *rewriter = builder->rewriter;
    Computation *body = create_computation(rewriter, make_numbered_name(rewriter, hero->name));
    RESERVE(rewriter->ctx, &body->instructions, 2 * group->members.count);
    for (int m = 0; m < group->members.count; m++) {
        const Instruction *member = group->members.items[m];
        if (builder->owner_group[member->index] == group)
            continue; // it was in both of two merged groups
        Instruction *copy = copy_instruction(rewriter->ctx, member);
        for (int k = 0; k < copy->operands.count; k++) {
            Instruction *input = get_operand(member, k);
            if (builder->owner_group[input->index] != group) {
                builder->owner_group[input->index] = group;
                builder->fused_value[input->index] = append_parameter(rewriter, body, input);
                PUSH(rewriter->ctx, inputs, input);
            }
            copy->operands.items[k] = builder->fused_value[input->index];
        }
        builder->owner_group[member->index] = group;
        builder->fused_value[member->index] = copy;
        append_instruction(rewriter->ctx, body, copy);
    }
    return body;
}

static void set_root(FusionBuilder *builder, const FusionGroup *group, Computation *body) {
    body->root = builder->fused_value[group->root->index];
    if (group->outputs.count == 1)
        return;
    InstructionList results = {0};
    for (int i = 0; i < group->outputs.count; i++)
        PUSH(builder->rewriter->ctx, &results, builder->fused_value[group->outputs.items[i]->index]);
    body->root = create_tuple_from(builder->rewriter, group->root, results);
    append_instruction(builder->rewriter->ctx, body, body->root);
}

// Returns the op that names the fusion: its matmul, else its reduction, else its root.
static const Instruction *find_hero(const FusionGroup *group) {
    if (group->matmul || group->reduction)
        return group->matmul ? group->matmul : group->reduction;
    return group->root;
}

static void build_fusion(FusionBuilder *builder, FusionGroup *group) {
    static const Attributes output_kind = {.variant = "kOutput"}, loop_kind = {.variant = "kLoop"};
    ModuleRewriter *rewriter = builder->rewriter;
    SORT(&group->members, compare_by_index);
    InstructionList inputs = {0};
    const Instruction *hero = find_hero(group);
    Computation *body = build_body(builder, group, hero, &inputs);
    set_root(builder, group, body);
    Instruction *fusion =
        create_instruction_from(rewriter, hero, "", OP_FUSION, body->root->shape, inputs.count, inputs.items);
    fusion->attributes = group->matmul ? &output_kind : &loop_kind;
    PUSH(rewriter->ctx, &fusion->called, body);

    // Keep the hero's position if possible: moving it to its last user would extend its operands' live
    // ranges.
    int position = hero->index;
    for (int i = 0; i < inputs.count; i++)
        position = (int)max_int(position, builder->available_at[inputs.items[i]->index]);
    PUSH(rewriter->ctx, &builder->sequence, (PositionedInstruction){fusion, position});
    for (int i = 0; i < group->outputs.count; i++) {
        int index = group->outputs.items[i]->index;
        builder->available_at[index] = position;
        builder->replacement[index] =
            group->outputs.count == 1 ? fusion : create_get_tuple_element(rewriter, fusion, i);
    }
}

void fuse_instructions(ModuleRewriter *rewriter, const Chip *chip, Computation *computation) {
    Context *ctx = rewriter->ctx;
    reorder_sibling_reduces(ctx, computation);
    int count = computation->instructions.count;
    FusionGroups groups = find_fusion_groups(ctx, chip, computation);
    run_bf16_propagation(ctx, computation);
    FusionBuilder builder = {rewriter,
                             NEW_ARRAY(ctx, Instruction *, count),
                             NEW_ARRAY(ctx, const FusionGroup *, count),
                             NEW_ARRAY(ctx, Instruction *, count),
                             NEW_ARRAY(ctx, int, count),
                             {0}};
    RESERVE(ctx, &builder.sequence, count);
    for (int i = 0; i < count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        // The groups were found from the end, so the last of them is the next.
        bool is_group_root = groups.count && groups.items[groups.count - 1]->root == instruction;
        FusionGroup *group = is_group_root ? groups.items[--groups.count] : nullptr;
        builder.available_at[i] = i;
        if (group && !group->merged_into && should_build_fusion(group))
            build_fusion(&builder, group);
        else // if it was fused, this is dead code
            PUSH(ctx, &builder.sequence, (PositionedInstruction){instruction, i});
    }
    sort_by_position(ctx, builder.sequence.items, computation->instructions);
    replace_uses(computation, builder.replacement, count);
    eliminate_dead_code(ctx, computation);
}
