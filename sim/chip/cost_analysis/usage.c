// Sums the resource usage of an op graph's nodes: input and output bytes, vector work and GEMMs.
#include "chip/cost_analysis/usage.h"

#include <math.h>

#include "chip/convolution.h"
#include "chip/cost_analysis/prefetched.h"
#include "chip/layout.h"
#include "chip/tiles/tiling.h"
#include "hlo/counts.h"

static void add_register_accesses(const Chip *chip, const Shape *shape, double fraction, bool needs_widening,
                                  double *access_count, double *alu) {
    for (int i = 0; i < shape->element_count; i++)
        add_register_accesses(chip, shape->elements[i], fraction, needs_widening, access_count, alu);
    if (shape->rank == 0)
        return;
    *access_count += fraction * count_packed_registers(shape);
    if (needs_widening)
        *alu += fraction * count_array_registers(shape) * count_conversion_ops(chip, shape->type);
}

void add_input(const Chip *chip, RoleUsage *role_usage, const Shape *shape, double fraction,
               bool has_arithmetic_user) {
    add_read(&role_usage->traffic, shape, fraction);
    add_register_accesses(chip, shape, fraction, has_arithmetic_user, &role_usage->vector.loads,
                          &role_usage->vector.alu);
}

void add_output(const Chip *chip, RoleUsage *role_usage, const Shape *shape, double fraction,
                bool is_computed) {
    add_write(&role_usage->traffic, shape, fraction);
    add_register_accesses(chip, shape, fraction, is_computed, &role_usage->vector.stores,
                          &role_usage->vector.alu);
}

static void add_input_node(const Chip *chip, const OpNode *node, RoleUsage *role_usage) {
    const Shape *shape = node->instruction->shape;
    // A scalar constant is an immediate.
    if (shape->rank == 0 && node->instruction->opcode == OP_CONSTANT)
        return;
    if (shape->memory_space == SPACE_HBM)
        role_usage->traffic.run_count += node->run_count;
    bool feeds_mxu = node->role != ROLE_EPILOGUE && !node->has_arithmetic_user;
    if (feeds_mxu && !needs_conversion(chip, shape->type))
        add_read(&role_usage->traffic, shape, node->fraction); // the MXU instructions load it
    else
        add_input(chip, role_usage, shape, node->fraction, node->has_arithmetic_user || feeds_mxu);
}

static const OpNode *skip_bitcasts(const OpGraph *graph, const OpNode *node) {
    while (!node->is_input && node->instruction->opcode == OP_BITCAST)
        node = get_node_operand(graph, node, 0);
    return node;
}

// Returns the fraction of `result` that is written, which is below 1 for an in-place update.
static double compute_written_fraction(const OpGraph *graph, OpGraphOutput result, OpResourceUsage *usage,
                                       const Chip *chip) {
    double fraction = 0;
    const OpNode *node = skip_bitcasts(graph, &graph->nodes.items[result.node_index]);
    for (; !node->is_input; node = skip_bitcasts(graph, get_node_operand(graph, node, 0))) {
        const Instruction *update = node->instruction;
        if (update->opcode == OP_SCATTER)
            continue; // add_special_op_usage() counts its rows
        if (update->opcode != OP_DYNAMIC_UPDATE_SLICE)
            return 1;
        SliceRegion region = compute_slice_region(update->shape, get_operand(update, 1)->shape);
        fraction += region.fraction;
        if (result.shape->memory_space != SPACE_HBM)
            continue;
        usage->roles[ROLE_EPILOGUE].traffic.run_count += region.run_count;
        // One core writes each partial tile with a separate DMA.
        usage->serial_cycles += region.partial_tile_count * chip->dma_descriptor_cycles;
        if (region.partial_tile_count > 0)
            usage->serial_note =
                "the update covers only a part of each tile, so each tile takes a separate DMA";
    }
    bool in_place = node != skip_bitcasts(graph, &graph->nodes.items[result.node_index]);
    return in_place ? fmin(1, fraction) : 1;
}

// A load, a multiply and an add per register of products, after both operands are widened to 32 bits.
static VectorWork count_multiply_add_work(const Chip *chip, const Instruction *matmul,
                                          double register_count) {
    ElementType type = element_types[matmul->shape->type].bits > 32 ? matmul->shape->type : TYPE_F32;
    VectorWork multiply = count_register_work(chip, OP_MULTIPLY, type),
               add = count_register_work(chip, OP_ADD, type);
    VectorWork work = {.loads = register_count};
    add_vector_work(&work, &multiply, register_count);
    add_vector_work(&work, &add, register_count);
    for (int operand_index = ROLE_LHS; operand_index <= ROLE_RHS; operand_index++)
        if (get_element_bits(get_operand(matmul, operand_index)->shape) < 32)
            work.alu += count_array_registers(get_operand(matmul, operand_index)->shape);
    return work;
}

static bool is_lane_dimension_contracted(const Instruction *dot, int operand_index) {
    const DotDimensions *dimensions = dot->attributes->dot;
    return int_list_contains(operand_index == ROLE_LHS ? dimensions->lhs_contracting
                                                       : dimensions->rhs_contracting,
                             get_minor_dimensions(get_operand(dot, operand_index)->shape).lane);
}

// Operand `operand_index` keeps its layout, and is multiplied by each of the `row_count` rows of the other
// operand.
static VectorWork count_dot_work(const Chip *chip, const Instruction *dot, int operand_index,
                                 int64_t row_count) {
    const Shape *other = get_operand(dot, 1 - operand_index)->shape;
    VectorWork work = count_multiply_add_work(
        chip, dot, count_array_registers(get_operand(dot, operand_index)->shape) * (double)row_count);
    // Either each result is reduced across the lanes, or each factor is broadcast along them.
    work.cross_lane =
        (double)count_shape_elements(is_lane_dimension_contracted(dot, operand_index) ? dot->shape : other) /
        SUBLANES;
    if (is_lane_dimension_contracted(dot, operand_index) &&
        !is_lane_dimension_contracted(dot, 1 - operand_index))
        work.cross_lane += count_array_registers(other); // a transpose
    return work;
}

// Returns the work of `matmul` on the vector unit, or zero if it must use the MXUs. XLA has already assigned
// an ungrouped convolution to the MXUs.
static VectorWork count_gemm_vpu_work(const Chip *chip, const Instruction *matmul, const GemmShape *gemm) {
    const ConvolutionDimensions *dimension_numbers = matmul->attributes->convolution;
    if (matmul->opcode == OP_CONVOLUTION &&
        (dimension_numbers->feature_groups > 1 || dimension_numbers->batch_groups > 1))
        return count_multiply_add_work(chip, matmul, (double)gemm->k * count_array_registers(matmul->shape));
    if (matmul->opcode != OP_DOT || needs_decoding(matmul, ROLE_LHS) || needs_decoding(matmul, ROLE_RHS))
        return (VectorWork){};
    VectorWork keeping_lhs = count_dot_work(chip, matmul, ROLE_LHS, gemm->n);
    VectorWork keeping_rhs = count_dot_work(chip, matmul, ROLE_RHS, gemm->m);
    return estimate_vector_time(chip, &keeping_lhs) < estimate_vector_time(chip, &keeping_rhs) ? keeping_lhs
                                                                                               : keeping_rhs;
}

static void add_matmul(const Chip *chip, const Instruction *matmul, bool is_tiled, OpResourceUsage *usage) {
    double flops = count_useful_matmul_flops(matmul);
    if (flops <= 0)
        return;
    usage->flops += flops;
    GemmShape gemm = get_gemm_shape(chip, matmul);
    if (gemm.stationary == STATIONARY_RHS)
        usage->roles[ROLE_EPILOGUE].vector.cross_lane +=
            map_convolution(chip, matmul, matmul->attributes->convolution->input_feature).lane_rotation_count;
    if (is_tiled) {
        usage->gemm = gemm;
        usage->gemm_on_vpu = count_gemm_vpu_work(chip, matmul, &gemm);
    } else {
        MxuSchedule schedule = schedule_mxus(chip, &gemm);
        usage->other_mxu_cycles += estimate_mxu_cycles(chip, &schedule);
    }
}

// No MXU is known to support scaled or sparse operands, so the VPU converts them to dense matrices.
static void add_decoding(Context *ctx, const Instruction *matmul, bool is_tiled, OpResourceUsage *usage) {
    for (int role = ROLE_LHS; role <= ROLE_RHS; role++) {
        OperandEncoding coding = get_operand_encoding(matmul, role);
        double registers = count_array_registers(get_operand(matmul, role)->shape);
        VectorWork *vector = &usage->roles[is_tiled ? role : ROLE_EPILOGUE].vector;
        usage->unmeasured_op_count += coding.scale_operand || coding.block_size;
        if (coding.scale_operand) {
            vector->alu += registers * (coding.zero_point_operand ? 2 : 1);
            add_warning(ctx, "block-scaled matmuls are timed as scaling on the vector unit and then a bf16 "
                             "matmul, which no measurement has checked");
        }
        if (coding.block_size) {
            vector->alu += registers * (double)coding.block_size; // one select per position in a block
            add_warning(ctx, "sparse matmuls are timed as dense ones, which no measurement has checked");
        }
    }
}

OpResourceUsage analyze_op_usage(ChipModel *model, const Instruction *op) {
    const Chip *chip = model->chip;
    OpGraph *graph = &model->graph;
    build_op_graph(model->ctx, graph, op);
    OpResourceUsage usage = {0};
    bool has_arithmetic = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        const OpNode *node = &graph->nodes.items[i];
        const Instruction *instruction = node->instruction;
        OpKind kind = get_op_kind(instruction);
        RoleUsage *role_usage = &usage.roles[node->role];
        if (node->fraction == 0)
            continue;
        if (node->is_input) {
            add_input_node(chip, node, role_usage);
        } else if (kind == KIND_MATMUL) {
            add_matmul(chip, instruction, i == graph->matmul_index, &usage);
            add_decoding(model->ctx, instruction, i == graph->matmul_index, &usage);
        } else if (kind == KIND_ELEMENTWISE || kind == KIND_MOVEMENT || kind == KIND_REDUCTION) {
            VectorWork vector = count_vector_work(chip, instruction);
            add_vector_work(&role_usage->vector, &vector, node->fraction);
            if (instruction->opcode == OP_REDUCE_WINDOW)
                add_scan_passes(instruction, &usage);
        } else if (kind != KIND_NOP || instruction->opcode == OP_UNKNOWN) {
            add_special_op_usage(model, instruction, role_usage, &usage);
        }
        has_arithmetic |= !node->is_input && kind != KIND_MOVEMENT && kind != KIND_NOP;
    }
    apply_prefetched_bytes(chip, graph, op, &usage);
    if (graph->matmul_index >= 0 && usage.gemm.batch)
        usage.recorded_tile =
            read_recorded_tile(op, graph->nodes.items[graph->matmul_index].instruction, &usage.gemm);
    for (int i = 0; i < graph->results.count; i++) {
        OpGraphOutput result = graph->results.items[i];
        double fraction = compute_written_fraction(graph, result, &usage, chip);
        add_output(chip, &usage.roles[ROLE_EPILOGUE], result.shape, fraction, has_arithmetic);
    }
    return usage;
}
