// Rotary position embedding (RoPE): pairs of a head's features rotate by an angle proportional to the
// position.
#include <math.h>

#include "workload/layers/layers.h"

// Context parallelism stripes positions across devices, to balance the causal attention work.
Value *build_token_positions(StepBuilder *step, int64_t length) {
    if (step->model->phase == PHASE_DECODE)
        return add_graph_parameter(step->graph, "position", TYPE_S32, DIMS("s", 1), ROLE_NONE);
    Value *positions = emit_iota(step->graph, DIMS("s", length), 's');
    if (step->mesh->size[MESH_CONTEXT] == 1)
        return positions;
    positions = emit_scale(positions, (double)step->mesh->size[MESH_CONTEXT]);
    return emit_add(positions, emit_axis_index(step->graph, step->mesh, AXIS(MESH_CONTEXT)));
}

// Features i and i + half form a pair, which rotates by position * 10000^(-i / half).
static Value *rotate_feature_pairs(Value *x, Value *positions) {
    int64_t half = get_dim_size(x, 'k') / 2;
    Value *index = emit_convert(emit_iota(x->graph, DIMS("k", half), 'k'), TYPE_F32);
    Value *frequency = emit_unary("exponential", emit_scale(index, -log(10000) / (double)half));
    Value *angle = emit_multiply(emit_convert(positions, TYPE_F32), frequency);
    Value *sine = emit_convert(emit_unary("sine", angle), x->type);
    Value *cosine = emit_convert(emit_unary("cosine", angle), x->type);
    Value *low = emit_slice(x, 'k', 0, half);
    Value *high = emit_slice(x, 'k', half, half);
    Value *first = emit_multiply(low, cosine);
    Value *second = emit_multiply(high, cosine);
    first = emit_subtract(first, emit_multiply(high, sine));
    second = emit_add(second, emit_multiply(low, sine));
    return emit_concatenate(first, second, 'k');
}

Value *apply_rope(Value *x, Value *positions, int64_t width) {
    width -= width % 2;
    if (!width)
        return x;
    int64_t unrotated_width = get_dim_size(x, 'k') - width;
    Value *rotated = rotate_feature_pairs(emit_slice(x, 'k', unrotated_width, width), positions);
    return unrotated_width ? emit_concatenate(emit_slice(x, 'k', 0, unrotated_width), rotated, 'k') : rotated;
}
