// Memoizes outermost loops. Devices that enter a loop with the same state have the same trace, unless the
// loop reads a device id. A pipeline-parallel loop is thus evaluated once per stage, not once per device.
#include <math.h>

#include "base/buffer.h"
#include "hlo/control/evaluator.h"

constexpr int MAX_CACHED_LOOPS = 1024;

typedef struct {
    const ControlDecision *decision;
    const AbstractValue *result;
} LoopCacheEntry;

static void write_key(Buffer *key, const AbstractValue *value) {
    int64_t words[5] = {-1};
    if (value) {
        words[0] = value->kind + ((int64_t)value->count << 8);
        words[1] = (int64_t)(value->number / 0x1p32L);
        words[2] = (int64_t)(value->number - (long double)words[1] * 0x1p32L);
        words[4] = (int64_t)(fmodl(value->number, 1) * 0x1p62L);
        words[3] = (int64_t)((uintptr_t)value->instruction + value->dependences);
    }
    buffer_write(key, words, sizeof words);
    for (int i = 0; value && value->kind == VALUE_TUPLE && i < value->count; i++)
        write_key(key, value->elements[i]);
}

// Outside loops there are no affine values, so only tuples refer to other values.
static const AbstractValue *copy_value_to_context(Context *ctx, const AbstractValue *value) {
    if (!value || (value->elements && value->kind != VALUE_TUPLE))
        return nullptr;
    AbstractValue *copy = copy_array(ctx, value, 1, sizeof *value);
    if (value->kind != VALUE_TUPLE)
        return copy;
    const AbstractValue **elements = NEW_ARRAY(ctx, const AbstractValue *, value->count);
    for (int i = 0; i < value->count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a tuple has elements
        elements[i] = copy_value_to_context(ctx, value->elements[i]);
    copy->elements = elements;
    return copy;
}

const AbstractValue *evaluate_loop_cached(ControlFlowEvaluator *evaluator, const Instruction *loop,
                                          const AbstractValue *initial) {
    if (evaluator->device < 0 || evaluator->loop_depth)
        return evaluate_loop(evaluator, loop, initial);
    Context *ctx = evaluator->ctx;
    Buffer *key = &evaluator->key;
    key->size = 0;
    buffer_write(key, &loop, sizeof loop);
    write_key(key, initial);
    evaluator->remaining_steps -= (int64_t)key->size / 40;
    const LoopCacheEntry *cached = map_get(&evaluator->loop_cache, key->data, key->size);
    if (cached) {
        PUSH(ctx, &evaluator->decisions, cached->decision);
        return cached->result;
    }
    int64_t id_read_count = evaluator->id_read_count;
    const AbstractValue *result = evaluate_loop(evaluator, loop, initial);
    if (evaluator->id_read_count == id_read_count && evaluator->remaining_steps >= 0 &&
        evaluator->loop_cache.count < MAX_CACHED_LOOPS) {
        LoopCacheEntry entry = {evaluator->decisions.items[evaluator->decisions.count - 1],
                                copy_value_to_context(ctx, result)};
        map_put(ctx, &evaluator->loop_cache, copy_array(ctx, key->data, key->size, 1), key->size,
                copy_array(ctx, &entry, 1, sizeof entry));
    }
    return result;
}
