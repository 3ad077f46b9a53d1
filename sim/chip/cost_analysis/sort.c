// Sort and top-k. The instruction counts are from the v6e bundles of Junyi-99/hlo-visualizer.
#include <math.h>

#include "chip/cost_analysis/algorithms.h"
#include "chip/layout.h"
#include "chip/tiles/stepped.h"

// A float is compared in total order, after a compare, an xor and a select convert it to an integer.
constexpr int TOTAL_ORDER_OP_COUNT = 3;

typedef struct {
    const Shape *keys;
    int dimension;
    double length;         // of each sorted sequence
    double word_count;     // 32-bit words that move with each key
    double comparator_ops; // ALU ops of one comparison
} BitonicSort;

static double get_extent(const Shape *shape, int dimension) {
    return dimension >= 0 && dimension < shape->rank ? (double)shape->dims[dimension] : 1;
}

static double count_words(const Shape *shape) {
    return ceil(get_element_bits(shape) / 32.0);
}

// The number of elements along `dimension` that one register holds.
static double get_register_extent(const Shape *shape, int dimension) {
    MinorDimensions minor = get_minor_dimensions(shape);
    if (dimension == minor.lane)
        return (double)count_shape_elements(shape) == get_extent(shape, dimension) ? REGISTER_VALUES : LANES;
    return dimension == minor.sublane ? SUBLANES : 1;
}

// Returns the number of stages, in a bitonic network of 2^level_count elements, whose compare distance is
// below `distance`.
static double count_stages_within(double level_count, double distance) {
    double outer_level_count = fmax(0, level_count - floor(log2(distance)));
    return (level_count * (level_count + 1) - outer_level_count * (outer_level_count + 1)) / 2;
}

// The network is padded to a power of two. A stage within a register permutes each word and orders the pair
// for the comparator; a stage between registers handles two of them at once.
static VectorWork count_sort_work(const Chip *chip, const BitonicSort *sort) {
    constexpr int EXCHANGE_OP_COUNT = 7;
    double level_count = ceil(log2(fmax(1, sort->length)));
    double register_extent = get_register_extent(sort->keys, sort->dimension);
    double registers = count_array_registers(sort->keys) * ceil(exp2(level_count) / register_extent) /
                       fmax(1, ceil(get_extent(sort->keys, sort->dimension) / register_extent));
    double stage_count = count_stages_within(level_count, exp2(level_count));
    double inner_stage_count = count_stages_within(level_count, register_extent);
    double lane_stage_count = register_extent >= LANES ? count_stages_within(level_count, LANES) : 0;
    double outer_words = registers * sort->word_count * (stage_count - inner_stage_count);
    return (VectorWork){
        .alu = registers * (stage_count + inner_stage_count) / 2 *
               (sort->comparator_ops + EXCHANGE_OP_COUNT * sort->word_count),
        .cross_lane = registers * sort->word_count * lane_stage_count,
        .loads = outer_words,
        .stores = outer_words,
        .stall_cycles = lane_stage_count * get_cross_lane_latency(chip),
    };
}

// Each stage whose compare distance exceeds a VMEM block is one pass over HBM. The remaining stages of its
// level share one more pass.
static void add_merge_passes(const Chip *chip, const BitonicSort *sort, OpResourceUsage *usage) {
    double word_bytes = sort->word_count * sizeof(uint32_t);
    double sequence_count = REGISTER_VALUES / get_register_extent(sort->keys, sort->dimension);
    double block_length =
        chip->vmem_size * chip->vmem_scoped_share / (TILE_BUFFER_COUNT * word_bytes * sequence_count);
    double level_count = fmax(0, ceil(log2(fmax(1, sort->length))) - floor(log2(fmax(1, block_length))));
    double bytes =
        level_count * (level_count + 3) / 2 * word_bytes * (double)count_shape_elements(sort->keys);
    usage->extra_passes.read_bytes += bytes;
    usage->extra_passes.written_bytes += bytes;
}

static bool has_iota_operand(const Instruction *sort) {
    for (int i = 0; i < sort->operands.count; i++)
        if (get_operand(sort, i)->opcode == OP_IOTA)
            return true;
    return false;
}

void add_sort_usage(const Chip *chip, const Instruction *op, RoleUsage *role_usage, OpResourceUsage *usage) {
    constexpr int TIE_BREAK_OP_COUNT = 3;
    const Shape *keys = get_operand(op, 0)->shape;
    IntList dimensions = op->attributes->dimensions;
    BitonicSort sort = {.keys = keys,
                        .dimension = dimensions.count ? (int)dimensions.items[0] : keys->rank - 1,
                        .comparator_ops = count_combiner_work(chip, op, 0).alu};
    sort.length = get_extent(keys, sort.dimension);
    for (int i = 0; i < op->operands.count; i++)
        sort.word_count += count_words(get_operand(op, i)->shape);
    if (element_types[keys->type].kind == NUMBER_FLOAT)
        sort.comparator_ops += 2 * TOTAL_ORDER_OP_COUNT;
    // XLA makes a sort stable by comparing the keys in both directions, and ties by their indices.
    if (op->attributes->is_stable) {
        sort.comparator_ops += count_register_work(chip, OP_COMPARE, keys->type).alu + TIE_BREAK_OP_COUNT;
        sort.word_count += !has_iota_operand(op);
    }
    VectorWork work = count_sort_work(chip, &sort);
    add_vector_work(&role_usage->vector, &work, 1);
    add_merge_passes(chip, &sort, usage);
}

// Each of k passes finds the largest value below the previous one, and then reduces across the lanes with two
// transposes. Up to SUBLANES rows lie in the sublanes. More rows lie in the lanes, so 16 take as long as 128.
static VectorWork count_selection_work(const Chip *chip, double row_count, double length, double k) {
    constexpr int SELECTION_OP_COUNT = 14;
    constexpr int LANE_REDUCTION_OP_COUNT = 160;
    constexpr int LANE_REDUCTION_LATENCY_COUNT = 4;
    double registers =
        row_count <= SUBLANES ? ceil(length / LANES) : ceil(row_count / LANES) * ceil(length / SUBLANES);
    return (VectorWork){.alu = k * (SELECTION_OP_COUNT * registers + LANE_REDUCTION_OP_COUNT),
                        .loads = k * registers,
                        .stall_cycles = k * LANE_REDUCTION_LATENCY_COUNT * get_cross_lane_latency(chip)};
}

// XLA sorts rows of up to 256 values with their indices, whatever k is. A longer row takes the cheaper of
// that sort and k selection passes, and at least the time of its first 256 values.
void add_top_k_usage(const Chip *chip, const Instruction *op, RoleUsage *role_usage) {
    constexpr int MAX_SORTED_LENGTH = 256;
    constexpr int STABLE_COMPARE_OP_COUNT = 5;
    const Shape *values = get_operand(op, 0)->shape, *result = find_largest_array(op->shape);
    double length = fmax(1, get_extent(values, values->rank - 1));
    // A 16-bit value and its index share a word.
    bool is_packed = get_element_bits(values) <= 16 && length <= 1 << 16;
    BitonicSort sort = {.keys = values,
                        .dimension = values->rank - 1,
                        .length = length,
                        .word_count = is_packed ? 1 : count_words(values) + 1,
                        .comparator_ops = is_packed ? 1 : STABLE_COMPARE_OP_COUNT};
    VectorWork work = count_sort_work(chip, &sort);
    VectorWork selection = count_selection_work(chip, (double)count_shape_elements(values) / length, length,
                                                get_extent(result, result->rank - 1));
    if (estimate_vector_time(chip, &selection) < estimate_vector_time(chip, &work)) {
        sort.length = fmin(length, MAX_SORTED_LENGTH);
        work = count_sort_work(chip, &sort);
        if (estimate_vector_time(chip, &selection) > estimate_vector_time(chip, &work))
            work = selection;
    }
    add_vector_work(&role_usage->vector, &work, 1);
}
