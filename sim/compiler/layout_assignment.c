// Layout assignment. A TPU tiles an array's two minor dimensions, so XLA chooses the pair with the least
// padding. The choice here depends only on the dimensions, so a value keeps its layout through elementwise
// ops and loops; convolution_layouts.h has the exception. If an op excludes the best pair, entry parameters
// and results keep that pair and get a relayout copy.
#include "compiler/passes.h"

#include "compiler/convolution_layouts.h"
#include "compiler/equality.h"

typedef struct {
    const Shape *from, *to;
} LayoutCacheEntry;

typedef struct {
    Context *ctx;
    Map must_be_major;      // from an array's dimensions to a DimensionSet
    Map reduced_dimensions; // from the dimensions of a batched dot to its reduced dimensions
    Map orders;             // from choose_convolution_layouts()
    Map cache;              // from a shape to a LayoutCacheEntry
} LayoutAssignment;

static size_t get_dims_byte_size(const Shape *shape) {
    return (size_t)shape->rank * sizeof *shape->dims;
}

static DimensionSet *get_dimension_set(Context *ctx, Map *sets, const Shape *shape) {
    DimensionSet *set = map_get(sets, shape->dims, get_dims_byte_size(shape));
    if (!set)
        map_put(ctx, sets, shape->dims, get_dims_byte_size(shape), set = NEW(ctx, DimensionSet));
    return set;
}

static void require_major(LayoutAssignment *layouts, const Shape *shape, DimensionSet dimensions) {
    for (int i = 0; i < shape->element_count; i++)
        require_major(layouts, shape->elements[i], dimensions);
    if (shape->rank >= 2 && dimensions)
        *get_dimension_set(layouts->ctx, &layouts->must_be_major, shape) |= dimensions;
}

static DimensionSet make_dimension_set(IntList dimensions) {
    DimensionSet set = 0;
    for (int i = 0; i < dimensions.count; i++)
        set |= 1U << dimensions.items[i];
    return set;
}

// The MXU cannot run along batch or spatial dimensions, and a kernel takes its arrays row-major.
static void record_constraints(LayoutAssignment *layouts, const Instruction *instruction) {
    const DotDimensions *dot = instruction->attributes->dot;
    const ConvolutionDimensions *convolution = instruction->attributes->convolution;
    if (instruction->opcode == OP_DOT && dot) {
        require_major(layouts, get_operand(instruction, 0)->shape, make_dimension_set(dot->lhs_batch));
        require_major(layouts, get_operand(instruction, 1)->shape, make_dimension_set(dot->rhs_batch));
        require_major(layouts, instruction->shape, (DimensionSet)((UINT64_C(1) << dot->lhs_batch.count) - 1));
    } else if (instruction->opcode == OP_CONVOLUTION) {
        require_major(layouts, get_operand(instruction, 0)->shape,
                      make_dimension_set(convolution->input_spatial));
        require_major(layouts, get_operand(instruction, 1)->shape,
                      make_dimension_set(convolution->kernel_spatial));
        require_major(layouts, instruction->shape, make_dimension_set(convolution->output_spatial));
    } else if (is_custom_call(instruction, "tpu_custom_call")) {
        for (int i = 0; i < instruction->operands.count; i++)
            require_major(layouts, get_operand(instruction, i)->shape, ~0U);
        require_major(layouts, instruction->shape, ~0U);
    } else if (instruction->opcode == OP_GATHER || instruction->opcode == OP_SCATTER) {
        require_major(layouts, get_operand(instruction, 0)->shape, ~0U);
    }
}

// The MXU can produce a batched dot in either orientation. XLA chooses the one that keeps a softmax's
// reduction off the lanes.
static void record_preferences(LayoutAssignment *layouts, const Instruction *instruction) {
    const DotDimensions *dot = instruction->attributes->dot;
    if (instruction->opcode == OP_DOT && dot && dot->lhs_batch.count && instruction->shape->rank > 2) {
        get_dimension_set(layouts->ctx, &layouts->reduced_dimensions, instruction->shape);
    } else if (instruction->opcode == OP_REDUCE) {
        const Shape *input = get_operand(instruction, 0)->shape;
        DimensionSet *reduced =
            input->rank > 2 ? map_get(&layouts->reduced_dimensions, input->dims, get_dims_byte_size(input))
                            : nullptr;
        if (reduced)
            *reduced |= make_dimension_set(instruction->attributes->dimensions);
    }
}

static const Shape *choose_min_padding_layout(Context *ctx, const Shape *shape, DimensionSet major) {
    int8_t order[MAX_RANK];
    Shape candidate = *shape, best = *shape;
    candidate.minor_to_major = order;
    best.minor_to_major = nullptr;
    int64_t min_bytes = INT64_MAX, unpadded = get_shape_bytes(shape);
    for (int minor = shape->rank - 1; minor >= 0 && min_bytes > unpadded; minor--)
        for (int second = shape->rank - 1; second >= 0 && min_bytes > unpadded; second--) {
            if (minor == second || (major >> minor & 1) || (major >> second & 1))
                continue;
            make_minor_to_major(order, shape->rank, minor, second);
            int64_t stored = get_stored_bytes(&candidate);
            if (stored < min_bytes) {
                min_bytes = stored;
                best.minor_to_major = copy_array(ctx, order, shape->rank, sizeof *order);
            }
        }
    return has_same_layout(&best, shape) ? shape : copy_array(ctx, &best, 1, sizeof best);
}

// Returns `shape` with its two minor dimensions swapped, if that moves a `reduced` dimension off the lanes
// and adds no padding.
static const Shape *swap_minor_pair_for_reduce(Context *ctx, const Shape *shape, DimensionSet reduced) {
    int minor = get_minor_dimension(shape, 0), second = get_minor_dimension(shape, 1);
    if (!(reduced >> minor & 1) || (reduced >> second & 1))
        return shape;
    int8_t *order = NEW_ARRAY(ctx, int8_t, shape->rank);
    make_minor_to_major(order, shape->rank, second, minor);
    Shape *swapped = copy_array(ctx, shape, 1, sizeof *shape);
    swapped->minor_to_major = order;
    return get_stored_bytes(swapped) <= get_stored_bytes(shape) ? swapped : shape;
}

static const int8_t *find_convolution_order(const LayoutAssignment *layouts, const Shape *shape) {
    return map_get(&layouts->orders, shape->dims, get_dims_byte_size(shape));
}

static const Shape *choose_layout(LayoutAssignment *layouts, const Shape *shape) {
    if (shape->rank < 2 && !shape->element_count)
        return shape;
    LayoutCacheEntry *entry = map_get(&layouts->cache, &shape, sizeof shape);
    if (entry)
        return entry->to;
    entry = copy_array(layouts->ctx, &(LayoutCacheEntry){shape, shape}, 1, sizeof *entry);
    if (shape->element_count) {
        const Shape **elements = NEW_ARRAY(layouts->ctx, const Shape *, shape->element_count);
        for (int i = 0; i < shape->element_count; i++)
            elements[i] = choose_layout(layouts, shape->elements[i]);
        entry->to = create_tuple_shape(layouts->ctx, shape->element_count, elements);
    } else if (find_convolution_order(layouts, shape)) {
        Shape *ordered = copy_array(layouts->ctx, shape, 1, sizeof *shape);
        ordered->minor_to_major = find_convolution_order(layouts, shape);
        entry->to = ordered;
    } else {
        const DimensionSet *major = map_get(&layouts->must_be_major, shape->dims, get_dims_byte_size(shape));
        entry->to = choose_min_padding_layout(layouts->ctx, shape, major ? *major : 0);
        const DimensionSet *reduced =
            map_get(&layouts->reduced_dimensions, shape->dims, get_dims_byte_size(shape));
        if (reduced)
            entry->to = swap_minor_pair_for_reduce(layouts->ctx, entry->to, *reduced);
    }
    map_put(layouts->ctx, &layouts->cache, &entry->from, sizeof shape, entry);
    return entry->to;
}

// Returns the layout of an entry parameter or result. Row-major is the front ends' default, and counts as
// unspecified.
static const Shape *choose_entry_layout(Context *ctx, const Shape *shape) {
    return has_same_layout(shape, &(Shape){.rank = shape->rank}) ? choose_min_padding_layout(ctx, shape, 0)
                                                                 : shape;
}

// Returns the `n`-th most minor dimension of size above 1, or -1.
static int get_nontrivial_minor(const Shape *shape, int n) {
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[get_minor_dimension(shape, i)] <= 1)
            continue;
        if (n == 0)
            return get_minor_dimension(shape, i);
        n--;
    }
    return -1;
}

static bool is_transpose_bitcast(const Shape *from, const Shape *to, IntList permutation) {
    for (int n = 0; get_nontrivial_minor(to, n) >= 0; n++)
        if (permutation.items[get_nontrivial_minor(to, n)] != get_nontrivial_minor(from, n))
            return false;
    return true;
}

// A reshape is a bitcast if it preserves the lane dimension, or splits and merges it in whole tiles.
static bool is_bitcast(const Instruction *instruction) {
    if (instruction->opcode != OP_RESHAPE && instruction->opcode != OP_TRANSPOSE)
        return false;
    const Shape *from = get_operand(instruction, 0)->shape, *to = instruction->shape;
    if (from->memory_space != to->memory_space)
        return false;
    if (instruction->opcode == OP_TRANSPOSE)
        return is_transpose_bitcast(from, to, instruction->attributes->dimensions);
    int before = get_nontrivial_minor(from, 0), after = get_nontrivial_minor(to, 0);
    return before < 0 || after < 0 || from->dims[before] == to->dims[after] ||
           (from->dims[before] % LANES == 0 && to->dims[after] % LANES == 0);
}

static const Instruction *skip_converts(const Instruction *value) {
    while (value->opcode == OP_CONVERT)
        value = get_operand(value, 0);
    return value;
}

static bool has_dot_user(InstructionList users) {
    for (int u = 0; u < users.count; u++)
        if (users.items[u]->opcode == OP_DOT)
            return true;
    return false;
}

// Splitting the lane dimension into few or narrow rows moves every row, as does merging such rows. A matmul
// can split its result and merge its operand; otherwise the reshape is a separate op.
static bool needs_lane_relayout(const Instruction *reshape, InstructionList users) {
    const Shape *from = get_operand(reshape, 0)->shape, *to = reshape->shape;
    if (from->rank < 2 || to->rank < 2 || from->dims[from->rank - 1] == to->dims[to->rank - 1])
        return false;
    if (map_reshaped_dimension(from, to, get_minor_dimension(from, 0)) == get_minor_dimension(to, 0))
        return false;
    bool is_merge = to->dims[to->rank - 1] > from->dims[from->rank - 1];
    const Shape *split_shape = is_merge ? from : to;
    int64_t rows = split_shape->dims[split_shape->rank - 2], lanes = split_shape->dims[split_shape->rank - 1];
    if (split_shape->rank < 3 || lanes == 1 || rows == 1 || (rows >= SUBLANES && lanes % LANES == 0))
        return false;
    bool is_dot_result = skip_converts(get_operand(reshape, 0))->opcode == OP_DOT;
    if (!is_merge)
        return !is_dot_result;
    return !has_dot_user(users) || (is_dot_result && rows < SUBLANES);
}

// Matmuls and transposes take the tiled pair in either order, and a convolution only in the order chosen for
// it. Anything else needs a copy.
static bool needs_copy(const LayoutAssignment *layouts, const Shape *from, const Shape *to) {
    if (find_convolution_order(layouts, from))
        return get_nontrivial_minor(from, 0) != get_nontrivial_minor(to, 0) ||
               get_nontrivial_minor(from, 1) != get_nontrivial_minor(to, 1);
    bool swapped = get_minor_dimension(from, 0) == get_minor_dimension(to, 1) &&
                   get_minor_dimension(from, 1) == get_minor_dimension(to, 0);
    return !swapped && get_nontrivial_minor(from, 0) != get_nontrivial_minor(to, 0);
}

static Instruction *create_relayout_copy(ModuleRewriter *rewriter, Instruction *value, const Shape *shape) {
    return create_instruction_from(rewriter, value, ".relaid", OP_COPY, shape, 1, &value);
}

// A transpose next to a convolution is a separate op, which reads and writes any layout.
static bool is_relayout_transpose(const LayoutAssignment *layouts, const Instruction *instruction) {
    return instruction->opcode == OP_TRANSPOSE && find_convolution_order(layouts, instruction->shape);
}

static void lay_out_arguments(ModuleRewriter *rewriter, const LayoutAssignment *layouts, Computation *entry,
                              const Shape *const *input_shapes) {
    Instruction **replacement = NEW_ARRAY(rewriter->ctx, Instruction *, entry->instructions.count);
    InstructionList *users = layouts->orders.count ? find_users(rewriter->ctx, entry) : nullptr;
    for (int i = 0; i < entry->parameters.count; i++) {
        Instruction *parameter = entry->parameters.items[i];
        const Shape *internal_shape = parameter->shape;
        if (internal_shape->rank < 2 || internal_shape->memory_space != SPACE_HBM)
            continue;
        parameter->shape = choose_entry_layout(rewriter->ctx, input_shapes[parameter->index]);
        bool has_relayout_user = users && users[parameter->index].count == 1 &&
                                 is_relayout_transpose(layouts, users[parameter->index].items[0]);
        if (!has_relayout_user && needs_copy(layouts, parameter->shape, internal_shape))
            replacement[parameter->index] = create_relayout_copy(rewriter, parameter, internal_shape);
    }
    replace_uses(entry, replacement, entry->instructions.count);
}

static Instruction *lay_out_result(ModuleRewriter *rewriter, const LayoutAssignment *layouts,
                                   Instruction *value, const Shape *const *input_shapes) {
    if (value->index < 0) // the relayout copy of a parameter that is returned unchanged
        return get_operand(value, 0);
    if (value->shape->rank < 2 || value->opcode == OP_PARAMETER)
        return value;
    if (value->opcode == OP_COPY) {
        value->shape = choose_entry_layout(rewriter->ctx, input_shapes[value->index]);
        return value;
    }
    const Shape *result_shape = choose_min_padding_layout(rewriter->ctx, value->shape, 0);
    if (is_relayout_transpose(layouts, value))
        value->shape = result_shape;
    return needs_copy(layouts, value->shape, result_shape)
               ? create_relayout_copy(rewriter, value, result_shape)
               : value;
}

static void lay_out_results(ModuleRewriter *rewriter, const LayoutAssignment *layouts, Computation *entry,
                            const Shape *const *input_shapes) {
    Instruction *root = entry->root;
    if (root->opcode != OP_TUPLE) {
        entry->root = lay_out_result(rewriter, layouts, root, input_shapes);
        return;
    }
    const Shape **shapes = NEW_ARRAY(rewriter->ctx, const Shape *, root->operands.count);
    for (int i = 0; i < root->operands.count; i++) {
        root->operands.items[i] = lay_out_result(rewriter, layouts, get_operand(root, i), input_shapes);
        shapes[i] = get_operand(root, i)->shape;
    }
    root->shape = create_tuple_shape(rewriter->ctx, root->operands.count, shapes);
}

// A dot reads the tiled pair in either order, so a transpose that only dots read keeps its operand's layout,
// unless that would put a batch dimension in the tile.
static void fold_transpose_into_dots(const LayoutAssignment *layouts, Instruction *transpose,
                                     InstructionList users) {
    for (int u = 0; u < users.count; u++)
        if (users.items[u]->opcode != OP_DOT)
            return;
    const Shape *from = get_operand(transpose, 0)->shape;
    if (!users.count || from->rank < 2)
        return;
    int8_t destination[MAX_RANK], *order = NEW_ARRAY(layouts->ctx, int8_t, from->rank);
    for (int d = 0; d < from->rank; d++)
        destination[transpose->attributes->dimensions.items[d]] = (int8_t)d;
    for (int i = 0; i < from->rank; i++)
        order[i] = destination[get_minor_dimension(from, i)];
    const DimensionSet *major =
        map_get(&layouts->must_be_major, transpose->shape->dims, get_dims_byte_size(transpose->shape));
    if (major && (*major & (1U << order[0] | 1U << order[1])))
        return;
    Shape *folded = copy_array(layouts->ctx, transpose->shape, 1, sizeof *folded);
    folded->minor_to_major = order;
    transpose->shape = folded;
}

static void lay_out_instructions(LayoutAssignment *layouts, const Computation *computation) {
    InstructionList *users = nullptr;
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        instruction->shape = choose_layout(layouts, instruction->shape);
        if ((instruction->opcode == OP_RESHAPE || instruction->opcode == OP_TRANSPOSE) && !users)
            users = find_users(layouts->ctx, computation);
        if (instruction->opcode == OP_TRANSPOSE && instruction != computation->root)
            fold_transpose_into_dots(layouts, instruction, users[i]);
        if (instruction->opcode == OP_RESHAPE && needs_lane_relayout(instruction, users[i])) {
            get_mutable_attributes(layouts->ctx, instruction)->variant = UNFUSED;
        } else if (is_bitcast(instruction)) {
            instruction->opcode = OP_BITCAST;
            instruction->attributes = &no_attributes;
        }
    }
}

// Whether the MXU rounds `value` to bf16 in all of its uses. `is_rounded` is set for the later instructions.
static bool is_rounded_by_users(const Instruction *value, InstructionList users, const bool *is_rounded) {
    for (int u = 0; u < users.count; u++) {
        const Instruction *user = users.items[u];
        bool is_one_pass = (user->opcode == OP_DOT || user->opcode == OP_CONVOLUTION) &&
                           user->attributes->precision_passes <= 1;
        if (!is_one_pass && !(user->opcode == OP_BITCAST && is_rounded[user->index]))
            return false;
    }
    return value->shape->type == TYPE_F32 && users.count > 0;
}

// A relayout copy of an f32 argument writes bf16 if only matmuls at the default precision read it.
static void convert_parameter_copies_to_bf16(Context *ctx, const Computation *entry) {
    InstructionList instructions = entry->instructions, *users = find_users(ctx, entry);
    bool *is_rounded = NEW_ARRAY(ctx, bool, instructions.count);
    for (int i = instructions.count - 1; i >= 0; i--)
        is_rounded[i] = instructions.items[i] != entry->root &&
                        is_rounded_by_users(instructions.items[i], users[i], is_rounded);
    for (int i = 0; i < instructions.count; i++) {
        Instruction *value = instructions.items[i];
        if (!is_rounded[i])
            continue;
        if ((value->opcode == OP_COPY && get_operand(value, 0)->opcode == OP_PARAMETER) ||
            (value->opcode == OP_BITCAST && get_operand(value, 0)->shape->type == TYPE_BF16)) {
            Shape *narrow = copy_array(ctx, value->shape, 1, sizeof *narrow);
            narrow->type = TYPE_BF16;
            value->shape = narrow;
        }
    }
}

void assign_layouts(ModuleRewriter *rewriter, const Chip *chip, ComputationList computations) {
    LayoutAssignment layouts = {.ctx = rewriter->ctx};
    Computation *entry = rewriter->module->entry;
    const Shape **input_shapes = NEW_ARRAY(rewriter->ctx, const Shape *, entry->instructions.count);
    for (int i = 0; i < entry->instructions.count; i++)
        input_shapes[i] = entry->instructions.items[i]->shape;
    for (int c = 0; c < computations.count; c++)
        for (int i = 0; i < computations.items[c]->instructions.count; i++) {
            record_constraints(&layouts, computations.items[c]->instructions.items[i]);
            record_preferences(&layouts, computations.items[c]->instructions.items[i]);
        }
    layouts.orders = choose_convolution_layouts(rewriter->ctx, chip, computations, &layouts.must_be_major);
    for (int c = 0; c < computations.count; c++)
        lay_out_instructions(&layouts, computations.items[c]);
    size_t names_before = rewriter->names.count;
    lay_out_arguments(rewriter, &layouts, entry, input_shapes);
    lay_out_results(rewriter, &layouts, entry, input_shapes);
    if (rewriter->names.count > names_before) { // there are new copies
        eliminate_dead_code(rewriter->ctx, entry);
        convert_parameter_copies_to_bf16(rewriter->ctx, entry);
    }
}
