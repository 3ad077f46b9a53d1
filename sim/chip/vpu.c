// Counts the vector instructions of each HLO instruction, by functional unit.
#include "chip/vpu.h"

#include <math.h>

#include "chip/layout.h"

void add_vector_work(VectorWork *total, const VectorWork *addend, double multiplier) {
    total->alu += multiplier * addend->alu;
    total->transcendental += multiplier * addend->transcendental;
    total->cross_lane += multiplier * addend->cross_lane;
    total->shuffles += multiplier * addend->shuffles;
    total->loads += multiplier * addend->loads;
    total->stores += multiplier * addend->stores;
    total->stall_cycles += multiplier * addend->stall_cycles;
}

// A VLIW bundle has slots for ALU ops, loads and one store. The most contended slot type sets the cycle
// count.
static double compute_issue_cycles(const Chip *chip, const VectorWork *work) {
    double arithmetic = work->alu / (chip->vpu_alus * chip->vpu_efficiency);
    double alu_slots = arithmetic + work->shuffles * chip->vpu_shuffle_cycles;
    double memory_slots = fmax(work->loads / chip->vpu_loads, work->stores);
    return fmax(alu_slots, memory_slots) / get_register_scale(chip);
}

static double compute_transcendental_cycles(const Chip *chip, const VectorWork *work) {
    return work->transcendental * chip->vpu_transcendental_cycles / get_register_scale(chip);
}

static double compute_cross_lane_cycles(const Chip *chip, const VectorWork *work) {
    return work->cross_lane * chip->xlu_cycles / chip->xlu_count;
}

double estimate_vector_time(const Chip *chip, const VectorWork *work) {
    double cycles = fmax(compute_issue_cycles(chip, work), fmax(compute_transcendental_cycles(chip, work),
                                                                compute_cross_lane_cycles(chip, work)));
    return (cycles / get_cores_per_device(chip) + work->stall_cycles) / chip->clock;
}

const char *describe_vector_bottleneck(const Chip *chip, const VectorWork *work) {
    double transcendental = compute_transcendental_cycles(chip, work),
           cross_lane = compute_cross_lane_cycles(chip, work);
    double issue = compute_issue_cycles(chip, work);
    if (work->stall_cycles * get_cores_per_device(chip) > fmax(issue, fmax(transcendental, cross_lane)))
        return "latency-bound: each step depends on the previous result";
    if (issue >= fmax(transcendental, cross_lane))
        return work->shuffles > work->alu ? "bound by sublane shuffles for a relayout" : nullptr;
    return transcendental > cross_lane ? "bound by the transcendental unit" : "bound by the cross-lane unit";
}

// `permutation` maps each result dimension to an operand dimension; empty means the identity.
static VectorWork count_relayout_work(const Shape *from, const Shape *to, IntList permutation) {
    MinorDimensions before = get_minor_dimensions(from), after = get_minor_dimensions(to);
    if (before.sublane < 0 || after.sublane < 0)
        return (VectorWork){0};
    if (permutation.count)
        after = (MinorDimensions){(int)permutation.items[after.lane], (int)permutation.items[after.sublane]};
    double registers = count_array_registers(to);
    if (before.lane != after.lane)
        return (VectorWork){.cross_lane = registers,
                            .shuffles = before.sublane == after.lane ? 0 : registers};
    return (VectorWork){.shuffles = before.sublane == after.sublane ? 0 : count_packed_registers(to)};
}

// A slice whose offset is not register-aligned needs a rotation, and a select that merges adjacent registers.
// Sub-word elements stay packed.
static VectorWork count_shift_work(const Shape *slice, int64_t lane_offset, int64_t sublane_offset) {
    double registers = count_packed_registers(slice);
    return (VectorWork){.cross_lane = lane_offset % LANES ? registers : 0,
                        .alu = sublane_offset % SUBLANES ? count_array_registers(slice) : 0};
}

// Returns the offset of `slice` in `array` along `dimension`. If `op` has no static offset, it is assumed to
// be the extent of `slice`.
static int64_t get_slice_offset(const Instruction *op, const Shape *array, const Shape *slice,
                                int dimension) {
    if (dimension < op->attributes->slice.count)
        return op->attributes->slice.items[dimension].start;
    if (dimension < op->attributes->padding.count)
        return op->attributes->padding.items[dimension].low;
    return slice->dims[dimension] == array->dims[dimension] ? 0 : slice->dims[dimension];
}

static VectorWork count_slice_work(const Instruction *op, const Shape *array, const Shape *slice) {
    MinorDimensions minor = get_minor_dimensions(array);
    if (minor.sublane < 0 || array->rank != slice->rank)
        return (VectorWork){};
    VectorWork work = count_shift_work(slice, get_slice_offset(op, array, slice, minor.lane),
                                       get_slice_offset(op, array, slice, minor.sublane));
    // Padding along the lanes is a select on every register of the result.
    if (op->opcode == OP_PAD && slice->dims[minor.lane] != array->dims[minor.lane])
        work.alu += count_array_registers(array);
    return work;
}

// A shift by whole registers only changes where they are stored.
static VectorWork count_rotation_work(const Instruction *shuffle) {
    IntList dimensions = shuffle->attributes->dimensions, shifts = shuffle->attributes->shifts;
    MinorDimensions minor = get_minor_dimensions(shuffle->shape);
    double registers = count_array_registers(shuffle->shape);
    VectorWork work = {0};
    for (int i = 0; i < dimensions.count; i++) {
        int64_t dimension = dimensions.items[i], shift = i < shifts.count ? shifts.items[i] : 1;
        // Each register is rotated, and then merged with its neighbor by a select.
        if (dimension == minor.lane && shift % LANES)
            add_vector_work(&work, &(VectorWork){.cross_lane = 1, .alu = 1}, registers);
        if (dimension == minor.sublane && shift % SUBLANES)
            add_vector_work(&work, &(VectorWork){.alu = 2}, registers);
    }
    return work;
}

// Broadcasting one value per row along the lanes uses the XLU.
static VectorWork count_broadcast_work(const Instruction *broadcast) {
    MinorDimensions minor = get_minor_dimensions(broadcast->shape);
    IntList operand_dimensions = broadcast->attributes->dimensions;
    bool broadcasts_along_lanes = int_list_contains(operand_dimensions, minor.sublane) &&
                                  !int_list_contains(operand_dimensions, minor.lane);
    return (VectorWork){.cross_lane =
                            broadcasts_along_lanes
                                ? count_cross_lane_ops(broadcast->shape, get_operand(broadcast, 0)->shape)
                                : 0};
}

static VectorWork count_movement_work(const Instruction *instruction) {
    const Shape *result = instruction->shape;
    if (instruction->opcode == OP_IOTA)
        return (VectorWork){.alu = count_array_registers(result)};
    const Shape *source = get_operand(instruction, 0)->shape;
    IntList dimensions = instruction->attributes->dimensions;
    switch (instruction->opcode) {
    case OP_COPY:
        return count_relayout_work(source, result, (IntList){0});
    case OP_BROADCAST:
        return count_broadcast_work(instruction);
    case OP_TRANSPOSE:
        return count_relayout_work(source, result, dimensions);
    case OP_RESHAPE:
    case OP_DYNAMIC_RESHAPE:
        return (VectorWork){.shuffles = fmax(count_array_registers(source), count_array_registers(result))};
    case OP_REVERSE: {
        bool reverses_lanes = int_list_contains(dimensions, get_minor_dimensions(result).lane);
        return (VectorWork){.cross_lane = reverses_lanes ? count_array_registers(result) : 0};
    }
    case OP_SHUFFLE:
        return count_rotation_work(instruction);
    case OP_SLICE:
    case OP_DYNAMIC_SLICE:
        return count_slice_work(instruction, source, result);
    case OP_PAD:
    case OP_CONCATENATE:
        return count_slice_work(instruction, result, source);
    default:
        return (VectorWork){0};
    }
}

VectorWork count_vector_work(const Chip *chip, const Instruction *instruction) {
    if (instruction->opcode == OP_REDUCE)
        return count_reduce_work(chip, instruction);
    if (instruction->opcode == OP_REDUCE_WINDOW)
        return count_reduce_window_work(chip, instruction);
    if (get_op_kind(instruction) == KIND_MOVEMENT)
        return count_movement_work(instruction);
    VectorWork per_register = instruction->opcode == OP_MAP ? count_combiner_work(chip, instruction, 0)
                                                            : count_elementwise_work(chip, instruction);
    VectorWork work = {};
    // Scalar work runs on the scalar unit, and is included in startup_s.
    add_vector_work(&work, &per_register,
                    instruction->shape->rank ? count_array_registers(instruction->shape) : 0);
    return work;
}
