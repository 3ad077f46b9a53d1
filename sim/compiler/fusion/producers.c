// Producer duplication by cost. Costs are bytes of memory traffic, so that the choice does not depend on the
// chip's rates and a faster chip never gets a worse program.
#include "compiler/fusion/producers.h"

#include "base/arithmetic.h"

// Bounds the search for a value's inputs, which keeps the pass linear. A longer expression is stored.
constexpr int MAX_EXPRESSION_SIZE = 64;

// The instructions that a duplicate of a value would repeat.
typedef struct {
    const Instruction *root;
    int size;
    double element_ops;
    double input_bytes;
    // If the value can be an epilogue of a matmul: the bytes of that input, which storing does not read,
    // and whether only recomputing has to write them.
    double matmul_bytes;
    bool is_matmul_exclusive;
} Expression;

static bool is_pointwise(const Instruction *instruction) {
    return get_op_kind(instruction) == KIND_ELEMENTWISE ||
           (is_reshaping(instruction) && !is_unfused_reshape(instruction));
}

static const Instruction *find_source(const Producer *compare_by_index, const Instruction *instruction) {
    if (!is_pointwise(instruction))
        return is_generator(instruction) || !instruction->shape->rank ? nullptr : instruction;
    const Instruction *source = nullptr;
    for (int k = 0; k < instruction->operands.count; k++) {
        const Instruction *other = compare_by_index[get_operand(instruction, k)->index].source;
        if (source && other && source != other)
            return instruction;
        source = source ? source : other;
    }
    return source;
}

static int find_last_hero(const Producer *compare_by_index, const Instruction *instruction) {
    if (is_hero_op(instruction))
        return instruction->index + 1;
    int last_hero = 0;
    for (int k = 0; k < instruction->operands.count; k++)
        last_hero = (int)max_int(last_hero, compare_by_index[get_operand(instruction, k)->index].last_hero);
    return last_hero;
}

static void count_consumer(Producer *compare_by_index, const Instruction *instruction) {
    for (int k = 0; k < instruction->operands.count; k++) {
        const Instruction *source = compare_by_index[get_operand(instruction, k)->index].source;
        if (!source || source == compare_by_index[instruction->index].source)
            continue;
        compare_by_index[source->index].consumer_count +=
            compare_by_index[source->index].last_consumer != instruction;
        compare_by_index[source->index].last_consumer = instruction;
    }
}

ProducerAnalysis analyze_producers(Context *ctx, const Chip *chip, const Computation *computation) {
    InstructionList instructions = computation->instructions;
    Producer *compare_by_index = NEW_ARRAY(ctx, Producer, instructions.count);
    for (int i = 0; i < instructions.count; i++) {
        compare_by_index[i].source = find_source(compare_by_index, instructions.items[i]);
        compare_by_index[i].last_hero = find_last_hero(compare_by_index, instructions.items[i]);
        count_consumer(compare_by_index, instructions.items[i]);
    }
    return (ProducerAnalysis){chip, compare_by_index, find_users(ctx, computation)};
}

const Instruction *get_exclusive_matmul(const ProducerAnalysis *producers, const Instruction *value) {
    const Instruction *source = producers->compare_by_index[value->index].source;
    bool is_exclusive = source && get_op_kind(source) == KIND_MATMUL &&
                        producers->compare_by_index[source->index].consumer_count == 1;
    return is_exclusive ? source : nullptr;
}

// Whether a duplicate of a user of `value` is expected to include `value`, rather than to read it.
static bool is_part_of_expression(const ProducerAnalysis *producers, const Instruction *value) {
    const Instruction *source = producers->compare_by_index[value->index].source;
    return is_pointwise(value) &&
           (producers->users[value->index].count == 1 ||
            (source != value && get_shape_bytes(source->shape) <= get_shape_bytes(value->shape)));
}

static void add_to_expression(ProducerAnalysis *producers, const Instruction *value, Expression *expression) {
    Producer *producer = &producers->compare_by_index[value->index];
    if (!producer->source || producer->visited_from == expression->root ||
        ++expression->size > MAX_EXPRESSION_SIZE)
        return;
    producer->visited_from = expression->root;
    if (value != expression->root && !is_part_of_expression(producers, value)) {
        expression->input_bytes += (double)get_shape_bytes(value->shape);
        if (get_op_kind(producer->source) == KIND_MATMUL &&
            producers->compare_by_index[expression->root->index].last_hero == producer->source->index + 1) {
            expression->matmul_bytes = (double)get_shape_bytes(value->shape);
            expression->is_matmul_exclusive = get_exclusive_matmul(producers, value) != nullptr;
        }
        return;
    }
    if (get_op_kind(value) == KIND_ELEMENTWISE && value->opcode != OP_CONVERT)
        expression->element_ops += (double)count_shape_elements(value->shape);
    for (int k = 0; k < value->operands.count; k++)
        add_to_expression(producers, get_operand(value, k), expression);
}

bool is_cheaper_to_recompute(ProducerAnalysis *producers, const Instruction *value, int fusion_count,
                             int matmul_count) {
    if (!producers->compare_by_index[value->index].source || is_view(value) || is_widening(value) ||
        value->opcode == OP_BITCAST)
        return true;
    if (!is_pointwise(value) && value->opcode != OP_PAD && value->opcode != OP_CONCATENATE)
        return false;
    Expression expression = {.root = value};
    add_to_expression(producers, value, &expression);
    double repeated_ops = expression.element_ops * (double)max_int(0, fusion_count - matmul_count - 1);
    double recompute_bytes = fusion_count * expression.input_bytes +
                             (expression.is_matmul_exclusive ? expression.matmul_bytes : 0) +
                             repeated_ops * producers->chip->recompute_op_bytes;
    double store_bytes = expression.input_bytes - expression.matmul_bytes +
                         (fusion_count + 1) * (double)get_shape_bytes(value->shape);
    return expression.size <= MAX_EXPRESSION_SIZE && recompute_bytes < store_bytes;
}
