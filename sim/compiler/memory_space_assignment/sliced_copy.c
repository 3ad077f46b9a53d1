// A partial prefetch is an asynchronous slice of the operand's bytes, like XLA's slice-start.
#include "compiler/memory_space_assignment/async_copy.h"

#include "chip/cost_analysis/prefetched.h"

static const Shape *make_byte_array_shape(Context *ctx, int64_t byte_count, int memory_space) {
    Shape *shape = copy_array(ctx, create_array_shape(ctx, TYPE_U8, 1, &byte_count), 1, sizeof *shape);
    shape->tile_rows = 1;
    shape->tile_columns = PREFETCH_GRANULE_BYTES;
    shape->memory_space = (int16_t)memory_space;
    return shape;
}

// The slice always starts at offset 0, since the time of a copy does not depend on its address.
Instruction *add_partial_prefetch(ModuleRewriter *rewriter, const Prefetch *prefetch, int64_t byte_count,
                                  int memory_space) {
    Context *ctx = rewriter->ctx;
    Instruction *value = get_operand(prefetch->fusion, prefetch->operand_index);
    const Shape *flat_shape = make_byte_array_shape(ctx, get_stored_bytes(value->shape), SPACE_HBM);
    Instruction *flat = create_instruction_from(rewriter, value, ".bytes", OP_BITCAST, flat_shape, 1, &value);
    Instruction *done =
        create_instruction_from(rewriter, prefetch->fusion, ".prefetch", OP_SLICE,
                                make_byte_array_shape(ctx, byte_count, memory_space), 1, &flat);
    PUSH(ctx, &get_mutable_attributes(ctx, done)->slice, (SliceDimension){0, byte_count, 1});
    Attributes *start_attributes = get_mutable_attributes(ctx, convert_to_async(rewriter, done));
    PUSH(ctx, &start_attributes->frontend, (FrontendAttribute){LOW_PRIORITY, "true"});
    return done;
}
