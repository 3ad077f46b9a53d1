// The vector work of reduce and reduce-window.
#include <math.h>

#include "base/arithmetic.h"
#include "chip/layout.h"
#include "chip/vpu.h"

double count_cross_lane_ops(const Shape *array, const Shape *rows) {
    int lane = get_minor_dimensions(array).lane;
    double array_row_registers =
        lane < 0 ? 0 : count_array_registers(array) / fmax(1, ceil((double)array->dims[lane] / LANES));
    return fmin(array_row_registers, ceil((double)count_shape_elements(find_largest_array(rows)) / SUBLANES));
}

VectorWork count_reduce_work(const Chip *chip, const Instruction *reduce) {
    constexpr int SUBLANE_TREE_DEPTH = 3;
    const Shape *input = get_operand(reduce, 0)->shape;
    VectorWork combiner = count_combiner_work(chip, reduce, 0), work = {};
    add_vector_work(&work, &combiner, count_array_registers(input));
    MinorDimensions minor = get_minor_dimensions(input);
    bool reduces_lanes = int_list_contains(reduce->attributes->dimensions, minor.lane);
    bool reduces_sublanes = int_list_contains(reduce->attributes->dimensions, minor.sublane);
    int array_count = reduce->operands.count / 2;
    if (reduces_lanes && !reduces_sublanes) {
        work.cross_lane += count_cross_lane_ops(input, reduce->shape);
        // The ops of a variadic combiner depend on each other, so a group of rows issues one per cycle. Other
        // groups fill the remaining slots.
        if (array_count > 1 && minor.sublane >= 0 && input->dims[minor.sublane] > 1) {
            double chain_cycles = combiner.alu * floor((double)input->dims[minor.lane] / LANES);
            work.stall_cycles += fmax(0, chain_cycles - estimate_vector_time(chip, &work) * chip->clock);
        }
    } else if (reduces_sublanes) {
        // Each level of the tree rotates the sublanes of every accumulator and combines them.
        double accumulator_count = (double)count_shape_elements(find_largest_array(reduce->shape));
        if (reduces_lanes)
            work.cross_lane += accumulator_count;
        else
            accumulator_count /= LANES;
        combiner.alu += array_count;
        add_vector_work(&work, &combiner, SUBLANE_TREE_DEPTH * accumulator_count);
    }
    return work;
}

// A dimension of -1 has a window of one element.
// The dimension of which every window covers all, or -1. XLA writes a reduce and its broadcast this way.
static int find_full_window_dimension(const Instruction *reduce_window) {
    const Shape *input = get_operand(reduce_window, 0)->shape;
    for (int i = 0; i < reduce_window->attributes->window.count && i < input->rank; i++) {
        WindowDimension window = reduce_window->attributes->window.items[i];
        int64_t reach = input->dims[i] - 1;
        if (reach > 0 && window.stride == 1 && window.size > 2 * reach &&
            min_int(window.pad_low, window.pad_high) >= reach)
            return i;
    }
    return -1;
}

int find_scan_dimension(const Instruction *reduce_window) {
    const Shape *input = get_operand(reduce_window, 0)->shape;
    for (int i = 0; i < reduce_window->attributes->window.count && i < input->rank; i++) {
        WindowDimension window = reduce_window->attributes->window.items[i];
        bool is_padded = window.pad_low >= window.size - 1 || window.pad_high >= window.size - 1;
        if (window.size > 1 && window.size >= input->dims[i] && window.stride == 1 && is_padded &&
            find_full_window_dimension(reduce_window) < 0)
            return i;
    }
    return -1;
}

// A cumulative reduction combines each row with the row before it. Along the lanes, the bundles transpose a
// register, load and store each of its 128 columns, and transpose it back. XLA chooses a layout with other
// dimensions in the lanes where there are enough rows to fill them, so that applies to at most LANES
// registers.
static VectorWork count_scan_work(const Chip *chip, const Instruction *scan, int dimension) {
    constexpr int COLUMN_STORE_COUNT = 162;
    const Shape *input = get_operand(scan, 0)->shape;
    double registers = count_array_registers(input);
    MinorDimensions minor = get_minor_dimensions(input);
    VectorWork row = count_combiner_work(chip, scan, 0), work = {};
    row.loads = row.stores = 1;
    add_vector_work(&work, &row, registers * (dimension == minor.sublane ? SUBLANES : 1));
    if (dimension == minor.lane) {
        double column_fraction = fmin(1, (double)input->dims[dimension] / LANES);
        work.cross_lane += 2 * registers;
        work.stall_cycles += fmin(registers, LANES) *
                             (column_fraction * COLUMN_STORE_COUNT + 2 * get_cross_lane_latency(chip));
    }
    return work;
}

static WindowDimension get_window_dimension(const Instruction *reduce_window, int dimension) {
    bool exists = dimension >= 0 && dimension < reduce_window->attributes->window.count;
    return exists ? reduce_window->attributes->window.items[dimension]
                  : (WindowDimension){.size = 1, .stride = 1};
}

// Every tap is loaded, widened, shifted into position and combined. Loads can stride only over sublanes of
// 32-bit values; for any other stride every position is computed, and the unused ones are discarded.
static VectorWork count_tap_work(const Chip *chip, const Instruction *reduce_window, ElementType type,
                                 MinorDimensions minor, double result_registers) {
    WindowDimension lane = get_window_dimension(reduce_window, minor.lane);
    WindowDimension sublane = get_window_dimension(reduce_window, minor.sublane);
    bool has_strided_loads = sublane.stride > 1 && element_types[type].bits >= 32;
    double tap_count =
        result_registers * (double)lane.stride * (has_strided_loads ? 1 : (double)sublane.stride);
    for (int i = 0; i < reduce_window->attributes->window.count; i++)
        tap_count *= (double)reduce_window->attributes->window.items[i].size;
    VectorWork tap = count_combiner_work(chip, reduce_window, 0), work = {};
    tap.alu += count_conversion_ops(chip, type);
    tap.loads = 1;
    tap.cross_lane = lane.size > 1;
    tap.shuffles = sublane.size > 1 && !has_strided_loads;
    add_vector_work(&work, &tap, tap_count);
    return work;
}

static double count_result_registers(const Shape *result, MinorDimensions minor, double lane_stride) {
    double lanes = minor.lane < 0 ? 1 : (double)result->dims[minor.lane];
    double rows = minor.sublane < 0 ? 1 : (double)result->dims[minor.sublane];
    double elements = (double)count_shape_elements(result);
    if (elements == 0 || elements == lanes)
        return count_array_registers(result);
    return elements / (lanes * rows) * ceil(lanes * lane_stride / LANES) / lane_stride *
           ceil(rows / SUBLANES);
}

VectorWork count_reduce_window_work(const Chip *chip, const Instruction *reduce_window) {
    int full_dimension = find_full_window_dimension(reduce_window);
    if (full_dimension >= 0) {
        const Shape *array = get_operand(reduce_window, 0)->shape;
        VectorWork combiner = count_combiner_work(chip, reduce_window, 0), work = {};
        add_vector_work(&work, &combiner, count_array_registers(array));
        if (full_dimension == get_minor_dimensions(array).lane)
            work.cross_lane +=
                count_array_registers(array) / ceil((double)array->dims[full_dimension] / LANES);
        return work;
    }
    int scan_dimension = find_scan_dimension(reduce_window);
    if (scan_dimension >= 0)
        return count_scan_work(chip, reduce_window, scan_dimension);
    const Shape *input = get_operand(reduce_window, 0)->shape,
                *result = find_largest_array(reduce_window->shape);
    MinorDimensions minor = get_minor_dimensions(input), swapped_minor = {minor.sublane, minor.lane};
    if (result->rank != input->rank)
        return (VectorWork){};
    double lane_stride = (double)get_window_dimension(reduce_window, minor.lane).stride;
    VectorWork direct = count_tap_work(chip, reduce_window, input->type, minor,
                                       count_result_registers(result, minor, lane_stride));
    if (minor.sublane < 0 || get_window_dimension(reduce_window, minor.sublane).size > 1)
        return direct;
    // The alternative widens and transposes the operand, so that the window moves along the sublanes.
    VectorWork transposed = count_tap_work(chip, reduce_window, TYPE_F32, swapped_minor,
                                           count_result_registers(result, swapped_minor, 1));
    transposed.cross_lane += count_array_registers(input) + count_array_registers(result);
    return estimate_vector_time(chip, &transposed) < estimate_vector_time(chip, &direct) ? transposed
                                                                                         : direct;
}
