// FLOPs and bytes of single instructions, and their totals over a module's loops and calls.
#include "hlo/counts.h"

#include <math.h>

#include "base/arithmetic.h"
#include "hlo/control/trip_count.h"

int64_t get_dense_size(const Instruction *matmul, int operand_index, int dimension) {
    OperandEncoding coding = get_operand_encoding(matmul, operand_index);
    int64_t stored = get_operand(matmul, operand_index)->shape->dims[dimension];
    return coding.block_size && coding.sparse_dimension == dimension
               ? stored / coding.nonzero_count * coding.block_size
               : stored;
}

static double count_dot_flops(const Instruction *dot) {
    // Each lhs element is multiplied once by each free rhs column, also in a ragged dot.
    const DotDimensions *numbers = dot->attributes->dot;
    double flops = 2;
    for (int i = 0; i < get_operand(dot, 0)->shape->rank; i++)
        flops *= (double)get_dense_size(dot, 0, i);
    for (int i = 0; i < get_operand(dot, 1)->shape->rank; i++)
        if (!int_list_contains(numbers->rhs_batch, i) && !int_list_contains(numbers->rhs_contracting, i) &&
            !int_list_contains(numbers->rhs_group, i))
            flops *= (double)get_dense_size(dot, 1, i);
    return flops;
}

double count_matmul_flops(const Instruction *instruction) {
    if (get_op_kind(instruction) != KIND_MATMUL)
        return 0;
    if (instruction->opcode != OP_CONVOLUTION)
        return count_dot_flops(instruction);
    const Attributes *attributes = instruction->attributes;
    double flops = 2 * (double)count_shape_elements(instruction->shape) *
                   (double)get_dense_size(instruction, 1, attributes->convolution->kernel_input);
    for (int i = 0; i < attributes->window.count; i++)
        flops *= (double)attributes->window.items[i].size;
    return flops;
}

// Extended Euclidean algorithm: returns gcd(a, b), and sets `*x` so that a * x = gcd(a, b) modulo b.
static int64_t compute_extended_gcd(int64_t a, int64_t b, int64_t *x) {
    int64_t next_x = 0;
    for (*x = 1; b;) {
        int64_t quotient = a / b, remainder = a % b, new_x = *x - quotient * next_x;
        a = b;
        b = remainder;
        *x = next_x;
        next_x = new_x;
    }
    return a;
}

static int64_t compute_modulo(int64_t a, int64_t b) {
    return (a % b + b) % b;
}

// Counts the positions first + i * step, for i in [0, count), that are multiples of `spacing` in [0, last].
static int64_t count_data_positions(int64_t first, int64_t step, int64_t count, int64_t spacing,
                                    int64_t last) {
    int64_t inverse, gcd = compute_extended_gcd(step, spacing, &inverse);
    if (first > last || first % gcd)
        return 0;
    int64_t period = spacing / gcd,
            phase = compute_modulo(compute_modulo(-first / gcd, period) * inverse, period);
    int64_t low = first < 0 ? ceil_div(-first, step) : 0, high = min_int(count - 1, (last - first) / step);
    low += compute_modulo(phase - low, period);
    return low > high ? 0 : (high - low) / period + 1;
}

// Returns the fraction of (output, tap) pairs along one dimension that read input data.
static double compute_useful_fraction(WindowDimension window, int64_t input_size, int64_t output_size) {
    constexpr int MAX_SAMPLE_COUNT = 4096; // exact up to this count, which covers real windows
    if (!input_size || !output_size || !window.size)
        return 0;
    bool by_tap = window.size <= output_size;
    int64_t outer_count = by_tap ? window.size : output_size,
            outer_stride = by_tap ? window.rhs_dilate : window.stride;
    int64_t inner_count = by_tap ? output_size : window.size,
            inner_stride = by_tap ? window.stride : window.rhs_dilate;
    double useful = 0, total = 0;
    for (int64_t i = 0, sample_stride = ceil_div(outer_count, MAX_SAMPLE_COUNT); i < outer_count;
         i += sample_stride) {
        useful += (double)count_data_positions(i * outer_stride - window.pad_low, inner_stride, inner_count,
                                               window.lhs_dilate, (input_size - 1) * window.lhs_dilate);
        total += (double)inner_count;
    }
    return useful / total;
}

double count_useful_matmul_flops(const Instruction *instruction) {
    double flops = count_matmul_flops(instruction);
    if (instruction->opcode != OP_CONVOLUTION)
        return flops;
    const Attributes *attributes = instruction->attributes;
    const ConvolutionDimensions *numbers = attributes->convolution;
    for (int i = 0; i < attributes->window.count; i++)
        flops = round(flops * compute_useful_fraction(
                                  attributes->window.items[i],
                                  get_operand(instruction, 0)->shape->dims[numbers->input_spatial.items[i]],
                                  instruction->shape->dims[numbers->output_spatial.items[i]]));
    return flops;
}

// The slices are divided equally among the arrays of the input.
static double sum_slice_bytes(const Instruction *permute) {
    const Shape *input = get_operand(permute, 0)->shape;
    IntList slices = permute->attributes->slice_elements;
    double bytes = 0;
    for (int i = 0; i < slices.count; i++) {
        const Shape *array = input;
        if (input->element_count)
            array = input->elements[(int64_t)i * input->element_count / slices.count];
        bytes += (double)slices.items[i] * element_types[array->type].bits / 8;
    }
    return bytes;
}

double get_collective_operand_bytes(const Instruction *collective) {
    if (collective->attributes->slice_elements.count)
        return sum_slice_bytes(collective);
    double bytes = 0;
    for (int i = 0; i < collective->operands.count - collective->attributes->has_dynamic_root; i++)
        bytes += (double)get_shape_bytes(get_operand(collective, i)->shape);
    return bytes;
}

const Opcode counted_collectives[COUNTED_COLLECTIVE_KINDS] = {
    OP_ALL_REDUCE,         OP_ALL_GATHER,        OP_REDUCE_SCATTER,       OP_ALL_TO_ALL,
    OP_COLLECTIVE_PERMUTE, OP_RAGGED_ALL_TO_ALL, OP_COLLECTIVE_BROADCAST, OP_COLLECTIVE_REDUCE,
};

static void add_totals(Totals sum, const Totals part, long double multiplier) {
    for (int i = 0; i < TOTAL_COUNT; i++)
        sum[i] += part[i] * multiplier;
}

static void add_callees(Totals sum, const Instruction *caller, Totals *totals) {
    Computation *const *called = caller->called.items;
    if (caller->opcode == OP_WHILE) {
        long double trips = (long double)get_timed_trips(caller);
        add_totals(sum, totals[called[0]->index], trips);
        add_totals(sum, totals[called[1]->index], trips);
    } else if (get_op_kind(caller) == KIND_CALL || caller->opcode == OP_ASYNC_START) {
        int max_flops_index = called[0]->index;
        for (int i = 1; i < caller->called.count; i++)
            if (totals[called[i]->index][MATMUL_FLOPS] > totals[max_flops_index][MATMUL_FLOPS])
                max_flops_index = called[i]->index;
        add_totals(sum, totals[max_flops_index], 1);
    }
}

static void add_instruction(Totals sum, const Instruction *instruction, Totals *totals) {
    Opcode collective = get_collective_opcode(instruction->opcode);
    if (get_op_kind(instruction) == KIND_MATMUL) {
        sum[MATMUL_FLOPS] += count_matmul_flops(instruction);
        sum[USEFUL_FLOPS] += count_useful_matmul_flops(instruction);
    } else if (instruction->attributes->has_declared_cost) {
        sum[KERNEL_FLOPS] += instruction->attributes->declared_flops;
    }
    if (instruction->called.count)
        add_callees(sum, instruction, totals);
    if (collective == OP_ALL_GATHER)
        sum[GATHERED_BYTES] +=
            get_collective_operand_bytes(instruction) * get_group_size(instruction->attributes->groups, 0);
    for (int kind = 0; collective && kind < COUNTED_COLLECTIVE_KINDS; kind++) {
        if (counted_collectives[kind] != collective)
            continue;
        sum[FIRST_COLLECTIVE + 2 * kind]++;
        sum[FIRST_COLLECTIVE + 2 * kind + 1] += get_collective_operand_bytes(instruction);
    }
}

ProgramCounts count_program(Context *ctx, const Module *module) {
    // Callees come first, so each computation is counted once however often it is called.
    Totals *totals = allocate(ctx, module->computations.count, sizeof(Totals));
    ProgramCounts counts = {.totals = totals[module->entry->index]};
    for (int c = 0; c < module->computations.count; c++) {
        InstructionList list = module->computations.items[c]->instructions;
        counts.instruction_count += list.count;
        for (int i = 0; i < list.count; i++) {
            add_instruction(totals[c], list.items[i], totals);
            counts.unknown_loop_count += list.items[i]->opcode == OP_WHILE && list.items[i]->number < 0;
        }
    }
    for (int i = 0; i < module->entry->parameters.count; i++)
        counts.parameter_bytes = saturating_add(counts.parameter_bytes,
                                                get_shape_bytes(module->entry->parameters.items[i]->shape));
    return counts;
}
