// Visits instructions in reverse order. Each joins the groups of its users if possible, and otherwise starts
// a new group. As in XLA for TPUs, a group has one matmul, or a chain of matmuls with small weights, with its
// elementwise producers and consumers.
#include "compiler/fusion/fusion.h"

#include <limits.h>
#include <math.h>

#include "base/arithmetic.h"
#include "compiler/fusion/producers.h"

// Bounds the search for siblings among the fusions that read one array, which is quadratic in their number.
constexpr int MAX_SIBLING_CANDIDATES = 64;

// How a group's result depends on a member, from the least to the most restrictive.
typedef enum {
    ACCESS_RESULT,       // the result itself, apart from converts and reshapes
    ACCESS_ELEMENTWISE,  // through elementwise ops and reshapes
    ACCESS_REDUCED,      // through a reduction
    ACCESS_OPERAND,      // through an operand of a matmul or of a window, or through a reversal
    ACCESS_REINDEXED,    // through a broadcast, a slice, a pad or a concatenation, or as an index
    ACCESS_MATERIALIZED, // it must be in memory
} AccessPattern;

typedef struct {
    FusionGroup *group;
    AccessPattern access;
} GroupLink;
typedef LIST(GroupLink) GroupLinks;

typedef struct {
    Context *ctx;
    const Chip *chip;
    InstructionList instructions;
    ProducerAnalysis producers;
    GroupLinks *memberships; // by instruction index
    FusionGroups groups;
    GroupLinks candidates; // the groups that use the current instruction
} FusionPass;

static bool can_fuse(const FusionPass *pass, const Instruction *instruction) {
    if (instruction->operands.count > pass->chip->fusion_max_ops)
        return false;
    if (is_host_copy(instruction) || instruction->opcode == OP_COPY)
        return false;
    if (is_unfused_reshape(instruction))
        return false;
    OpKind kind = get_op_kind(instruction);
    return kind == KIND_ELEMENTWISE || kind == KIND_MOVEMENT || kind == KIND_MATMUL ||
           kind == KIND_REDUCTION || instruction->opcode == OP_BITCAST || is_generator(instruction);
}

// Returns true if `instruction` is a dot whose operand `operand_index` has only batch and contracting
// dimensions.
static bool is_vector_operand(const Instruction *instruction, int operand_index) {
    const DotDimensions *dot = instruction->attributes->dot;
    return instruction->opcode == OP_DOT && dot && operand_index < 2 &&
           get_operand(instruction, operand_index)->shape->rank ==
               dot->lhs_batch.count + dot->lhs_contracting.count;
}

// XLA rewrites such a dot as a broadcast of the vector, a multiply and a reduce, and fuses it like those.
static bool is_matrix_vector_product(const Instruction *instruction) {
    return is_vector_operand(instruction, 0) || is_vector_operand(instruction, 1);
}

static AccessPattern get_access_pattern(const Instruction *user, int operand_index) {
    if (user->opcode == OP_DYNAMIC_UPDATE_SLICE) {
        const AccessPattern array_and_update[] = {ACCESS_MATERIALIZED, ACCESS_ELEMENTWISE};
        return operand_index < 2 ? array_and_update[operand_index] : ACCESS_REINDEXED;
    }
    if (user->opcode == OP_BROADCAST || is_vector_operand(user, operand_index) ||
        (!get_operand(user, operand_index)->shape->rank && user->shape->rank && !is_reshaping(user)))
        return ACCESS_REINDEXED;
    if (is_view(user) || user->opcode == OP_PAD || user->opcode == OP_CONCATENATE)
        return ACCESS_REINDEXED;
    if (user->opcode == OP_REDUCE)
        return ACCESS_REDUCED;
    if (user->opcode == OP_CONVERT || is_reshaping(user))
        return ACCESS_RESULT;
    return get_op_kind(user) == KIND_ELEMENTWISE ? ACCESS_ELEMENTWISE : ACCESS_OPERAND;
}

static bool is_unbatched_dot(const Instruction *matmul) {
    return matmul->opcode == OP_DOT && matmul->operands.count == 2 && matmul->attributes->dot &&
           !matmul->attributes->dot->lhs_batch.count && !is_matrix_vector_product(matmul);
}

// The bytes of the smaller operand.
static double get_weight_bytes(const Instruction *matmul) {
    return (double)min_int(get_shape_bytes(get_operand(matmul, 0)->shape),
                           get_shape_bytes(get_operand(matmul, 1)->shape));
}

// The weights that stay in VMEM if `inner` computes an operand of the group's matmuls tile by tile.
static double sum_nested_weight_bytes(const FusionPass *pass, const Instruction *inner,
                                      const FusionGroup *group) {
    const Instruction *outer = group->innermost_matmul;
    bool is_left_operand = pass->producers.compare_by_index[get_operand(outer, 0)->index].source == inner;
    return group->nested_weight_bytes + (double)get_shape_bytes(get_operand(outer, is_left_operand)->shape);
}

// Whether `value` is a function of one matmul alone, and that matmul should join the group's. It saves an op
// and a write and a read of `value`, but the weights must all arrive before the first tile is computed.
static bool can_nest_matmul(const FusionPass *pass, const Instruction *value, const FusionGroup *group) {
    const Instruction *inner = get_exclusive_matmul(&pass->producers, value),
                      *outer = group->innermost_matmul;
    if (!inner || !is_unbatched_dot(inner) || !is_unbatched_dot(outer) ||
        pass->producers.compare_by_index[inner->index].last_consumer != outer)
        return false;
    double weight_bytes = sum_nested_weight_bytes(pass, inner, group) + get_weight_bytes(inner);
    double saved_bytes = 2 * (double)get_shape_bytes(inner->shape) + pass->chip->fusion_startup_bytes;
    return weight_bytes <= fmin(saved_bytes, pass->chip->nested_matmul_bytes);
}

// Returns true if `instruction` can fuse into its producer matmul, whose result is then never stored. Fused
// into a consumer matmul instead, it would be recomputed for every tile.
static bool is_matmul_epilogue(const FusionPass *pass, const Instruction *instruction) {
    for (int k = 0; k < instruction->operands.count && get_op_kind(instruction) == KIND_ELEMENTWISE; k++) {
        const Instruction *matmul = get_exclusive_matmul(&pass->producers, get_operand(instruction, k));
        if (matmul && !is_matrix_vector_product(matmul))
            return true;
    }
    return false;
}

static FusionGroup *resolve_merged_group(FusionGroup *group) {
    while (group->merged_into)
        group = group->merged_into;
    return group;
}

static void add_candidate(FusionPass *pass, const Instruction *instruction, FusionGroup *group,
                          AccessPattern access) {
    GroupLinks *candidates = &pass->candidates;
    if (group->visit_id != instruction->index + 1 || !candidates->items) {
        group->visit_id = instruction->index + 1;
        group->candidate = candidates->count;
        PUSH(pass->ctx, candidates, (GroupLink){group, access});
        return;
    }
    GroupLink *existing = &candidates->items[group->candidate];
    existing->access = (AccessPattern)max_int(existing->access, access);
}

// Collects the groups that use `instruction`. Returns the index of its first unfused user, or INT_MAX.
static int find_readers(FusionPass *pass, const Instruction *instruction) {
    int first_unfused_user = INT_MAX;
    pass->candidates.count = 0;
    InstructionList users = pass->producers.users[instruction->index];
    for (int u = 0; u < users.count; u++) {
        const Instruction *user = users.items[u];
        GroupLinks groups = pass->memberships[user->index];
        if (!groups.count)
            first_unfused_user = (int)min_int(first_unfused_user, user->index);
        AccessPattern edge = ACCESS_RESULT;
        for (int k = 0; groups.count && k < user->operands.count; k++)
            if (get_operand(user, k) == instruction)
                edge = (AccessPattern)max_int(edge, get_access_pattern(user, k));
        for (int g = 0; g < groups.count; g++)
            add_candidate(pass, instruction, resolve_merged_group(groups.items[g].group),
                          (AccessPattern)max_int(edge, groups.items[g].access));
    }
    return first_unfused_user;
}

static bool has_few_rows_per_group(const Instruction *ragged) {
    IntList rows = ragged->attributes->dot->lhs_ragged;
    return rows.count && get_operand(ragged, 0)->shape->dims[rows.items[0]] <
                             count_shape_elements(get_operand(ragged, 2)->shape) * LANES;
}

// A ragged dot is a built-in XLA kernel. It fuses only views of its operands and a convert of its result.
static bool is_illegal_ragged_fusion(const Instruction *instruction, const FusionGroup *group) {
    if (instruction->opcode == OP_RAGGED_DOT)
        return group->members.count != 1 || group->root->opcode != OP_CONVERT;
    return group->matmul && group->matmul->opcode == OP_RAGGED_DOT &&
           !(has_few_rows_per_group(group->matmul) && (is_view(instruction) || is_reshaping(instruction)));
}

static bool is_windowed_op(const Instruction *instruction) {
    return instruction && (instruction->opcode == OP_REDUCE_WINDOW ||
                           (instruction->opcode == OP_CONVOLUTION && instruction->attributes->window.count));
}

// A windowed op reads neighboring elements in its own layout, so it cannot fuse with a transpose.
static bool is_illegal_window_fusion(const Instruction *instruction, const FusionGroup *group) {
    if (instruction->opcode == OP_TRANSPOSE)
        return is_windowed_op(group->matmul) || is_windowed_op(group->reduction);
    for (int i = 0; is_windowed_op(instruction) && i < group->members.count; i++)
        if (group->members.items[i]->opcode == OP_TRANSPOSE)
            return true;
    return false;
}

static int count_nontrivial_dimensions(const Shape *shape) {
    int count = 0;
    for (int d = 0; d < shape->rank; d++)
        count += shape->dims[d] > 1;
    return count;
}

// jnp.repeat: a broadcast whose copies are then merged into another dimension. A matmul cannot index that.
static bool is_repeat_broadcast(const FusionPass *pass, const Instruction *instruction) {
    if (instruction->opcode != OP_BROADCAST ||
        count_nontrivial_dimensions(get_operand(instruction, 0)->shape) < 2)
        return false;
    InstructionList users = pass->producers.users[instruction->index];
    for (int u = 0; u < users.count; u++)
        if (is_reshaping(users.items[u]) && count_nontrivial_dimensions(users.items[u]->shape) <
                                                count_nontrivial_dimensions(instruction->shape))
            return true;
    return false;
}

static bool are_reductions_compatible(const Instruction *a, const Instruction *b) {
    return has_same_dimensions(get_operand(a, 0)->shape, get_operand(b, 0)->shape);
}

static bool can_join_group(const FusionPass *pass, const Instruction *instruction, GroupLink link) {
    const FusionGroup *group = link.group;
    if (link.access == ACCESS_MATERIALIZED ||
        (group->members.count >= pass->chip->fusion_max_ops && !is_generator(instruction)))
        return false;
    if (instruction->shape->type == TYPE_TUPLE || instruction->opcode == OP_DYNAMIC_UPDATE_SLICE)
        return false;
    if (is_illegal_ragged_fusion(instruction, group) || is_illegal_window_fusion(instruction, group))
        return false;
    if (group->matmul && is_repeat_broadcast(pass, instruction))
        return false;
    if (is_matrix_vector_product(instruction) && link.access != ACCESS_RESULT)
        return false;
    if (get_op_kind(instruction) == KIND_MATMUL && group->matmul)
        return link.access == ACCESS_OPERAND && can_nest_matmul(pass, instruction, group);
    if (get_op_kind(instruction) == KIND_MATMUL)
        return group->reduction ? link.access == ACCESS_REDUCED : link.access <= ACCESS_ELEMENTWISE;
    if (instruction->opcode == OP_REDUCE_WINDOW)
        return link.access <= ACCESS_ELEMENTWISE && !group->matmul && !group->reduction;
    // In compiled modules a reduce is always a result of its fusion.
    if (instruction->opcode == OP_REDUCE)
        return link.access == ACCESS_RESULT && !group->matmul &&
               (!group->reduction || are_reductions_compatible(group->reduction, instruction));
    // Arithmetic is never fused into the operand of a broadcast, a slice, a pad or a concatenation.
    return link.access != ACCESS_REINDEXED || count_shape_elements(instruction->shape) == 1 ||
           is_generator(instruction) || is_view(instruction) || instruction->opcode == OP_BITCAST ||
           instruction->opcode == OP_CONVERT || instruction->opcode == OP_PAD;
}

static void join_group(FusionPass *pass, Instruction *instruction, GroupLink link) {
    GroupLinks *groups = &pass->memberships[instruction->index];
    RESERVE(pass->ctx, groups, 1); // most join only one
    PUSH(pass->ctx, groups, link);
    PUSH(pass->ctx, &link.group->members, instruction);
    if (get_op_kind(instruction) == KIND_MATMUL && link.group->matmul)
        link.group->nested_weight_bytes = sum_nested_weight_bytes(pass, instruction, link.group);
    else if (get_op_kind(instruction) == KIND_MATMUL)
        link.group->matmul = instruction;
    if (get_op_kind(instruction) == KIND_MATMUL)
        link.group->innermost_matmul = instruction;
    if (get_op_kind(instruction) == KIND_REDUCTION)
        link.group->reduction = instruction;
}

static bool is_mergeable_loop_fusion(GroupLink link) {
    return link.access <= ACCESS_REDUCED && !link.group->matmul &&
           link.group->root->shape->type != TYPE_TUPLE;
}

static bool can_merge(const Chip *chip, GroupLink early, GroupLink late) {
    const FusionGroup *a = early.group, *b = late.group;
    if (!is_mergeable_loop_fusion(early) || !is_mergeable_loop_fusion(late))
        return false;
    bool can_delay = a->root->index < b->root->index && a->first_reader > b->root->index;
    bool is_within_limits = a->members.count + b->members.count <= chip->fusion_max_ops &&
                            a->outputs.count + b->outputs.count <= chip->fusion_max_outputs;
    return can_delay && is_within_limits &&
           (!a->reduction || !b->reduction || are_reductions_compatible(a->reduction, b->reduction));
}

// Sibling multi-output fusion: merges groups that read the same large array, such as a sum and a sum of
// squares.
static void merge_siblings(FusionPass *pass) {
    GroupLinks *list = &pass->candidates;
    for (int i = 0; i < list->count && list->count <= MAX_SIBLING_CANDIDATES; i++)
        for (int j = 0; j < list->count; j++) {
            if (!can_merge(pass->chip, list->items[i], list->items[j]))
                continue;
            FusionGroup *from = list->items[i].group, *into = list->items[j].group;
            for (int m = 0; m < from->members.count; m++)
                PUSH(pass->ctx, &into->members, from->members.items[m]);
            for (int m = 0; m < from->outputs.count; m++)
                PUSH(pass->ctx, &into->outputs, from->outputs.items[m]);
            into->reduction = into->reduction ? into->reduction : from->reduction;
            into->first_reader = (int)min_int(into->first_reader, from->first_reader);
            from->merged_into = into;
            list->items[j].access = (AccessPattern)max_int(list->items[i].access, list->items[j].access);
            list->items[i--] = list->items[--list->count];
            break;
        }
}

static bool should_duplicate(FusionPass *pass, const Instruction *instruction) {
    int matmul_count = 0;
    for (int i = 0; i < pass->candidates.count; i++)
        matmul_count += pass->candidates.items[i].group->matmul != nullptr;
    return is_cheaper_to_recompute(&pass->producers, instruction, pass->candidates.count, matmul_count);
}

static bool can_be_output(const FusionPass *pass, const Instruction *instruction, GroupLink reader) {
    if (is_generator(instruction) || instruction->opcode == OP_BITCAST)
        return false;
    bool is_within_limits = reader.group->outputs.count < pass->chip->fusion_max_outputs &&
                            reader.group->root->shape->type != TYPE_TUPLE;
    return is_within_limits && reader.access <= ACCESS_REDUCED && can_join_group(pass, instruction, reader);
}

// Makes `instruction` an extra output of its first user's group if possible, and otherwise the root of a new
// group.
static void add_fusion_output(FusionPass *pass, Instruction *instruction, int first_unfused_user) {
    const GroupLink *first = nullptr;
    int next_reader = first_unfused_user;
    for (int i = 0; i < pass->candidates.count; i++) {
        const GroupLink *other = &pass->candidates.items[i];
        if (!first || other->group->root->index < first->group->root->index) {
            const GroupLink *earlier = other;
            other = first;
            first = earlier;
        }
        next_reader = other ? (int)min_int(next_reader, other->group->root->index) : next_reader;
    }
    GroupLink link;
    if (first && first->group->root->index < next_reader && can_be_output(pass, instruction, *first)) {
        link = *first;
    } else {
        link = (GroupLink){NEW(pass->ctx, FusionGroup), ACCESS_RESULT};
        *link.group =
            (FusionGroup){.root = instruction, .first_reader = first ? first->group->root->index : INT_MAX};
        PUSH(pass->ctx, &pass->groups, link.group);
    }
    link.group->first_reader = (int)min_int(link.group->first_reader, next_reader);
    PUSH(pass->ctx, &link.group->outputs, instruction);
    join_group(pass, instruction, link);
}

// Whether `value` is only broadcast to `shape`, after any conversions and reshapes.
static bool is_only_broadcast_to(const FusionPass *pass, const Instruction *value, const Shape *shape) {
    while (pass->producers.users[value->index].count == 1) {
        value = pass->producers.users[value->index].items[0];
        if (value->opcode != OP_CONVERT && !is_reshaping(value))
            return value->opcode == OP_BROADCAST && has_same_dimensions(value->shape, shape);
    }
    return false;
}

// The maximum of each row that a softmax subtracts. XLA turns the reduce and its broadcast into a
// reduce-window, which each user computes from the rows that it reads anyway. The maximum of a matmul's
// result is instead an output of that matmul's fusion, and that of a widened array is taken before the
// conversion, which hides the pattern.
static bool is_row_maximum(const FusionPass *pass, const Instruction *instruction) {
    if (instruction->opcode != OP_REDUCE || instruction->operands.count != 2 ||
        instruction->attributes->dimensions.count != 1 || !instruction->shape->rank ||
        instruction->called.items[0]->root->opcode != OP_MAXIMUM)
        return false;
    const Instruction *rows = get_operand(instruction, 0);
    int last_hero = pass->producers.compare_by_index[rows->index].last_hero;
    return !is_widening(rows) &&
           !(last_hero && get_op_kind(pass->instructions.items[last_hero - 1]) == KIND_MATMUL) &&
           instruction->attributes->dimensions.items[0] == rows->shape->rank - 1 &&
           is_only_broadcast_to(pass, instruction, rows->shape);
}

// Duplicates `reduce` into its users' groups if all use it through a broadcast, and returns true if so. It
// does not become their `reduction`, because it does not determine their tiling.
static bool try_duplicate_row_maximum(FusionPass *pass, Instruction *reduce) {
    for (int i = 0; i < pass->candidates.count; i++)
        if (pass->candidates.items[i].access != ACCESS_REINDEXED)
            return false;
    for (int i = 0; i < pass->candidates.count; i++) {
        FusionGroup *group = pass->candidates.items[i].group;
        PUSH(pass->ctx, &pass->memberships[reduce->index],
             (GroupLink){group, group->matmul ? ACCESS_OPERAND : ACCESS_REDUCED});
        PUSH(pass->ctx, &group->members, reduce);
    }
    return true;
}

static void assign_to_groups(FusionPass *pass, Instruction *instruction, bool is_root) {
    int first_unfused_user = find_readers(pass, instruction);
    if (pass->producers.compare_by_index[instruction->index].source &&
        count_shape_elements(instruction->shape) > 1)
        merge_siblings(pass);
    if (!can_fuse(pass, instruction))
        return;
    bool is_materialized = is_root || first_unfused_user != INT_MAX;
    if (!is_materialized && is_row_maximum(pass, instruction) && try_duplicate_row_maximum(pass, instruction))
        return;
    for (int i = 0; i < pass->candidates.count; i++) {
        GroupLink link = pass->candidates.items[i];
        is_materialized |=
            !can_join_group(pass, instruction, link) ||
            (link.group->matmul && link.access == ACCESS_OPERAND && is_matmul_epilogue(pass, instruction) &&
             !can_nest_matmul(pass, instruction, link.group));
    }
    is_materialized =
        is_materialized || (pass->candidates.count != 1 && !should_duplicate(pass, instruction));
    if (is_materialized)
        add_fusion_output(pass, instruction, first_unfused_user);
    for (int i = 0; i < pass->candidates.count; i++)
        if (!is_materialized ||
            (is_generator(instruction) && can_join_group(pass, instruction, pass->candidates.items[i])))
            join_group(pass, instruction, pass->candidates.items[i]);
}

FusionGroups find_fusion_groups(Context *ctx, const Chip *chip, const Computation *computation) {
    InstructionList instructions = computation->instructions;
    FusionPass pass = {ctx, chip, instructions, analyze_producers(ctx, chip, computation),
                       .memberships = NEW_ARRAY(ctx, GroupLinks, instructions.count)};
    for (int i = instructions.count - 1; i >= 0; i--)
        assign_to_groups(&pass, instructions.items[i], instructions.items[i] == computation->root);
    return pass.groups;
}
