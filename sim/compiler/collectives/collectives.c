// Finds the collectives in an instruction, including fused and asynchronous ones, and describes each for the
// network model.
#include "compiler/collectives/collectives.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "hlo/counts.h"

constexpr int MAX_WRAPPED_COLLECTIVES = 256;

static bool is_collective(const Instruction *instruction) {
    OpKind kind = get_op_kind(instruction);
    return (kind == KIND_COLLECTIVE || kind == KIND_START) && instruction->attributes->groups &&
           !instruction->attributes->host_transfer && instruction->opcode != OP_ASYNC_START;
}

static void merge_summary(Context *ctx, ComputationSummary *summary, const ComputationSummary *inner) {
    for (int i = 0; i < inner->collectives.count && summary->collectives.count <= MAX_WRAPPED_COLLECTIVES;
         i++)
        PUSH(ctx, &summary->collectives, inner->collectives.items[i]);
    summary->has_matmul |= inner->has_matmul;
    summary->has_sliced_all_reduce |= inner->has_sliced_all_reduce;
}

const ComputationSummary *get_callee_summary(Context *ctx, ComputationSummary *cache,
                                             const Instruction *caller) {
    const Computation *computation = caller->called.items[0];
    ComputationSummary *summary = &cache[computation->index];
    for (int i = 0; !summary->is_computed && i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (is_collective(instruction)) {
            PUSH(ctx, &summary->collectives, instruction);
        } else if (instruction->opcode == OP_DYNAMIC_SLICE) {
            summary->has_sliced_all_reduce |= get_operand(instruction, 0)->opcode == OP_ALL_REDUCE;
        } else if (instruction->opcode == OP_CUSTOM_CALL) {
            summary->starts_collective |= is_custom_call(instruction, "AsyncCollectiveStart");
            summary->ends_collective |= is_custom_call(instruction, "AsyncCollectiveDone");
        } else if (instruction->called.count &&
                   (get_op_kind(instruction) == KIND_CALL || instruction->opcode == OP_ASYNC_START)) {
            merge_summary(ctx, summary, get_callee_summary(ctx, cache, instruction));
        }
        summary->has_matmul |= get_op_kind(instruction) == KIND_MATMUL;
    }
    summary->is_computed = true;
    return summary;
}

static CollectiveKind get_collective_kind(Opcode opcode) {
    switch (opcode) {
    case OP_ALL_REDUCE:
    case OP_ALL_REDUCE_START:
    case OP_COLLECTIVE_REDUCE: // its root receives as many bytes as an all-reduce member
        return COLLECTIVE_ALL_REDUCE;
    case OP_ALL_GATHER:
    case OP_ALL_GATHER_START:
        return COLLECTIVE_ALL_GATHER;
    case OP_REDUCE_SCATTER:
        return COLLECTIVE_REDUCE_SCATTER;
    case OP_ALL_TO_ALL:
    case OP_RAGGED_ALL_TO_ALL:
        return COLLECTIVE_ALL_TO_ALL;
    case OP_COLLECTIVE_BROADCAST:
        return COLLECTIVE_BROADCAST;
    default:
        return COLLECTIVE_PERMUTE;
    }
}

static const Shape *get_first_array(const Shape *shape) {
    while (shape->element_count)
        shape = shape->elements[0];
    return shape;
}

// Returns the maximum number of targets per source: an in-place permute distributes its slices over several.
// Returns 1 for any other collective.
static int compute_max_target_count(const Instruction *instruction) {
    const Groups *pairs = instruction->attributes->groups;
    int slice_count = instruction->attributes->slice_elements.count, max_target_count = 1;
    // No source has more targets than slices, so sampling the first sources suffices.
    for (int i = 0; slice_count > 1 && i < pairs->count && i < slice_count; i++) {
        int target_count = 0;
        for (int k = 0; k < pairs->count; k++)
            target_count += get_group_members(pairs, k)[0] == get_group_members(pairs, i)[0];
        max_target_count = target_count > max_target_count ? target_count : max_target_count;
    }
    return max_target_count;
}

static bool is_marked_for_sparsecore(const Instruction *instruction) {
    const char *type = get_frontend_attribute(instruction, COMPUTE_TYPE);
    return type && starts_with(type, "sparse");
}

// Only the first operand of a send or of a ragged all-to-all is data. The others are tokens, offsets and
// sizes.
static double compute_sent_bytes(const Instruction *instruction, const Shape *first, const Shape *result) {
    switch (instruction->opcode) {
    case OP_SEND:
        return (double)get_shape_bytes(first);
    case OP_RECV:
        return (double)get_shape_bytes(get_first_array(result));
    case OP_RAGGED_ALL_TO_ALL: // one buffer is sized for the worst case, the other for the actual data
        return fmin((double)get_shape_bytes(first), (double)get_shape_bytes(result));
    default:
        return get_collective_operand_bytes(instruction) / compute_max_target_count(instruction);
    }
}

Collective describe_collective(const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    const Shape *result = instruction->shape;
    if (get_collective_opcode(opcode) && get_op_kind(instruction) == KIND_START &&
        has_operands_in_shape(instruction))
        result = result->elements[1];
    const Shape *first =
        opcode == OP_RECV || !instruction->operands.count ? result : get_operand(instruction, 0)->shape;
    return (Collective){
        .kind = get_collective_kind(opcode),
        .groups = instruction->attributes->groups,
        .bytes = compute_sent_bytes(instruction, first, result),
        .operand_in_hbm = get_first_array(first)->memory_space == SPACE_HBM,
        .result_in_hbm = get_first_array(result)->memory_space == SPACE_HBM,
        .on_sparsecore = is_marked_for_sparsecore(instruction),
    };
}

CollectiveList collect_collectives(Context *ctx, ComputationSummary *cache, const Instruction *instruction) {
    CollectiveList list = {0};
    if (is_collective(instruction)) {
        PUSH(ctx, &list, describe_collective(instruction));
    } else if (instruction->called.count && get_op_kind(instruction) != KIND_COLLECTIVE) {
        const ComputationSummary *inner = get_callee_summary(ctx, cache, instruction);
        if (inner->collectives.count > MAX_WRAPPED_COLLECTIVES)
            fail(ctx, "%s holds more than the limit of %d collectives", instruction->name,
                 MAX_WRAPPED_COLLECTIVES);
        for (int i = 0; i < inner->collectives.count; i++) {
            Collective collective = describe_collective(inner->collectives.items[i]);
            if (collective.kind == COLLECTIVE_ALL_REDUCE && inner->has_sliced_all_reduce)
                collective.kind = COLLECTIVE_REDUCE_SCATTER;
            PUSH(ctx, &list, collective);
        }
    }
    const char *thread = instruction->attributes->thread;
    if (!thread && instruction->called.count)
        thread = instruction->called.items[0]->thread;
    for (int i = 0; i < list.count; i++)
        list.items[i].on_sparsecore |= thread && !strcmp(thread, "sparsecore");
    return list;
}

// Traces a get-tuple-element to the operand of its tuple; returns the tuple if that is not built here.
static const Instruction *trace_tuple_element(const Instruction *element) {
    const Instruction *tuple = get_operand(element, 0);
    while (tuple->opcode == OP_OPT_BARRIER)
        tuple = get_operand(tuple, 0);
    bool is_local_tuple = tuple->opcode == OP_TUPLE && element->number < tuple->operands.count;
    return is_local_tuple ? get_operand(tuple, (int)element->number) : tuple;
}

const Instruction *find_async_start(const Instruction *done) {
    const Instruction *source = get_operand(done, 0);
    while (get_op_kind(source) != KIND_START && source->operands.count) {
        if (source->opcode == OP_GET_TUPLE_ELEMENT)
            source = trace_tuple_element(source);
        else if (get_op_kind(source) == KIND_NOP || source->opcode == OP_CUSTOM_CALL)
            source = get_operand(source, 0);
        else
            break;
    }
    return get_op_kind(source) == KIND_START ? source : nullptr;
}

bool is_cross_slice(const GroupCost *cost) {
    for (int i = 0; i < cost->phases.count; i++)
        if (cost->phases.items[i].port_busy_s[PORT_DCN] > 0)
            return true;
    return false;
}
