// A convolution has its batch and its features in the tile, in the order that takes fewer cycles. That layout
// then propagates through transposes, reshapes and pooling, so that only arguments and results are copied.
#include "compiler/convolution_layouts.h"

#include <math.h>

#include "chip/convolution.h"
#include "chip/layout.h"

// All the arrays that have the same dimensions.
typedef struct {
    const Shape *shape;
    InstructionList edges;   // the ops that propagate a layout to or from these arrays
    double cycles[MAX_RANK]; // of the convolutions that read them, by the dimension in the lanes
} ArrayClass;

typedef struct {
    Context *ctx;
    const Map *must_be_major;
    Map classes, orders;      // both by dimensions
    LIST(ArrayClass *) queue; // classes that have an order and have not yet propagated it
} LayoutGraph;

void make_minor_to_major(int8_t *order, int rank, int minor, int second) {
    order[0] = (int8_t)minor;
    order[1] = (int8_t)second;
    for (int dimension = rank - 1, next = 2; dimension >= 0; dimension--)
        if (dimension != minor && dimension != second)
            order[next++] = (int8_t)dimension;
}

int map_reshaped_dimension(const Shape *from, const Shape *to, int dimension) {
    int64_t from_major = 1, to_major = 1;
    for (int d = 0; d < dimension; d++)
        from_major *= from->dims[d];
    for (int d = 0; d < to->rank; to_major *= to->dims[d++])
        if (to_major == from_major && to->dims[d] == from->dims[dimension])
            return d;
    return -1;
}

static void *find_by_dimensions(const Map *map, const Shape *shape) {
    return map_get(map, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

static ArrayClass *get_class(LayoutGraph *graph, const Shape *shape) {
    ArrayClass *class = find_by_dimensions(&graph->classes, shape);
    if (!class) {
        class = copy_array(graph->ctx, &(ArrayClass){.shape = shape}, 1, sizeof *class);
        map_put(graph->ctx, &graph->classes, shape->dims, (size_t)shape->rank * sizeof *shape->dims, class);
    }
    return class;
}

// The first order that a class gets is final.
static void assign_order(LayoutGraph *graph, const Shape *shape, const int8_t *order) {
    if (find_by_dimensions(&graph->orders, shape))
        return;
    map_put(graph->ctx, &graph->orders, shape->dims, (size_t)shape->rank * sizeof *shape->dims,
            copy_array(graph->ctx, order, (size_t)shape->rank, sizeof *order));
    PUSH(graph->ctx, &graph->queue, get_class(graph, shape));
}

static Shape make_ordered_shape(const Shape *shape, const int8_t *order) {
    return (Shape){.type = shape->type, .rank = shape->rank, .dims = shape->dims, .minor_to_major = order};
}

static bool is_layout_preserving(const Instruction *instruction) {
    switch (instruction->opcode) {
    case OP_TRANSPOSE:
    case OP_RESHAPE:
    case OP_REDUCE_WINDOW:
    case OP_PAD:
    case OP_SLICE:
    case OP_CONCATENATE:
        return instruction->shape->rank >= 2 && get_operand(instruction, 0)->shape->rank >= 2 &&
               count_shape_elements(instruction->shape) > 0;
    default:
        return false;
    }
}

// Keeps the lane dimension, and puts the least padded of the others in the sublanes. Returns false if the
// reshape splits or merges the lane dimension.
static bool map_reshaped_order(const Shape *from, const int8_t *from_order, const Shape *to, int8_t *order) {
    int lane = map_reshaped_dimension(from, to, from_order[0]), best_sublane = -1;
    double min_register_count = INFINITY;
    for (int sublane = to->rank - 1; sublane >= 0 && lane >= 0; sublane--) {
        if (sublane == lane)
            continue;
        make_minor_to_major(order, to->rank, lane, sublane);
        Shape candidate = make_ordered_shape(to, order);
        if (count_array_registers(&candidate) < min_register_count) {
            min_register_count = count_array_registers(&candidate);
            best_sublane = sublane;
        }
    }
    if (best_sublane >= 0)
        make_minor_to_major(order, to->rank, lane, best_sublane);
    return best_sublane >= 0;
}

// Gives the array at the other end of `edge` the layout that moves no data.
static void infer_order_along_edge(LayoutGraph *graph, const Shape *from, const Instruction *edge) {
    bool is_forward = !has_same_dimensions(from, edge->shape);
    const Shape *to = is_forward ? edge->shape : get_operand(edge, 0)->shape;
    const int8_t *from_order = find_by_dimensions(&graph->orders, from);
    int8_t order[MAX_RANK] = {}, mapping[MAX_RANK] = {};
    if (edge->opcode == OP_RESHAPE) {
        if (!map_reshaped_order(from, from_order, to, order))
            return;
    } else {
        for (int d = 0; d < to->rank; d++) {
            int source = edge->opcode == OP_TRANSPOSE ? (int)edge->attributes->dimensions.items[d] : d;
            mapping[is_forward ? source : d] = (int8_t)(is_forward ? d : source);
        }
        for (int i = 0; i < to->rank; i++)
            order[i] = mapping[from_order[i]];
    }
    const DimensionSet *major = find_by_dimensions(graph->must_be_major, to);
    if (!major || !(*major & (1U << order[0] | 1U << order[1])))
        assign_order(graph, to, order);
}

static void infer_orders(LayoutGraph *graph) {
    for (int i = 0; i < graph->queue.count; i++) {
        const ArrayClass *class = graph->queue.items[i];
        for (int e = 0; e < class->edges.count; e++)
            infer_order_along_edge(graph, class->shape, class->edges.items[e]);
    }
    graph->queue.count = 0;
}

// The roles of the dimensions of a convolution's input or output.
typedef struct {
    const Shape *shape;
    int batch, feature;
    IntList spatial;
} Activation;

static Activation get_input(const Instruction *convolution) {
    const ConvolutionDimensions *labels = convolution->attributes->convolution;
    return (Activation){get_operand(convolution, 0)->shape, labels->input_batch, labels->input_feature,
                        labels->input_spatial};
}

static Activation get_output(const Instruction *convolution) {
    const ConvolutionDimensions *labels = convolution->attributes->convolution;
    return (Activation){convolution->shape, labels->output_batch, labels->output_feature,
                        labels->output_spatial};
}

// The sublanes hold the other of the batch and the features. If that cannot fill a register, they hold the
// last spatial dimension, as XLA has it for an RGB image.
static Shape lay_out_activation(Activation activation, bool has_batch_in_lanes, int8_t *order) {
    int lane = has_batch_in_lanes ? activation.batch : activation.feature;
    int sublane = has_batch_in_lanes ? activation.feature : activation.batch;
    int spatial = (int)activation.spatial.items[activation.spatial.count - 1];
    const int64_t *sizes = activation.shape->dims;
    if (sizes[sublane] < SUBLANES && sizes[spatial] > sizes[sublane])
        sublane = spatial;
    make_minor_to_major(order, activation.shape->rank, lane, sublane);
    return make_ordered_shape(activation.shape, order);
}

static double count_registers(Activation activation, bool has_batch_in_lanes) {
    int8_t order[MAX_RANK];
    Shape shape = lay_out_activation(activation, has_batch_in_lanes, order);
    return count_array_registers(&shape);
}

static void assign_activation_order(LayoutGraph *graph, Activation activation, bool has_batch_in_lanes) {
    int8_t order[MAX_RANK];
    lay_out_activation(activation, has_batch_in_lanes, order);
    assign_order(graph, activation.shape, order);
}

// In steady state, on one MXU and one cross-lane unit, so that adding units never changes a layout. A grouped
// convolution takes a cycle for each register and term.
static double estimate_cycles(const Chip *chip, const Instruction *convolution, bool has_batch_in_lanes) {
    Activation input = get_input(convolution);
    Chip single_mxu_chip = *chip;
    single_mxu_chip.mxu_count = 1;
    ConvolutionMapping mapping =
        map_convolution(&single_mxu_chip, convolution, has_batch_in_lanes ? input.batch : input.feature);
    if (mapping.gemm.stationary == STATIONARY_EITHER)
        return (double)mapping.gemm.k * count_registers(input, has_batch_in_lanes);
    mapping.gemm.pass_count = mapping.gemm.speedup = 1;
    MxuSchedule schedule = schedule_mxus(&single_mxu_chip, &mapping.gemm);
    double fold_cycles = fmax((double)schedule.row_count / schedule.array.input_rows_per_cycle,
                              (double)schedule.array.row_count / schedule.array.weight_rows_per_cycle);
    return fmax((double)schedule.fold_count * fold_cycles, mapping.lane_rotation_count * chip->xlu_cycles);
}

static void assign_input_orders(LayoutGraph *graph, const Chip *chip, InstructionList convolutions) {
    constexpr double TIE_TOLERANCE = 0.01; // covers the rounding of M to whole tiles
    for (int i = 0; i < convolutions.count; i++) {
        Activation input = get_input(convolutions.items[i]);
        double *cycles = get_class(graph, input.shape)->cycles;
        cycles[input.batch] += estimate_cycles(chip, convolutions.items[i], true);
        cycles[input.feature] += estimate_cycles(chip, convolutions.items[i], false);
    }
    for (int i = 0; i < convolutions.count; i++) {
        Activation input = get_input(convolutions.items[i]);
        const double *cycles = get_class(graph, input.shape)->cycles;
        double batch_cycles = cycles[input.batch], feature_cycles = cycles[input.feature];
        bool is_tie = fabs(batch_cycles - feature_cycles) <= TIE_TOLERANCE * feature_cycles;
        assign_activation_order(graph, input,
                                is_tie ? count_registers(input, true) < count_registers(input, false)
                                       : batch_cycles < feature_cycles);
    }
}

// An output whose order differs from the input's needs a transpose, which doubles its cost.
static void assign_output_order(LayoutGraph *graph, const Instruction *convolution) {
    Activation input = get_input(convolution), output = get_output(convolution);
    const int8_t *input_order = find_by_dimensions(&graph->orders, input.shape);
    bool has_batch_in_lanes = input_order[0] == input.batch;
    if (2 * count_registers(output, !has_batch_in_lanes) < count_registers(output, has_batch_in_lanes))
        has_batch_in_lanes = !has_batch_in_lanes;
    assign_activation_order(graph, output, has_batch_in_lanes);
}

static void add_edges(LayoutGraph *graph, const Computation *computation) {
    for (int i = 0; i < computation->instructions.count; i++) {
        Instruction *instruction = computation->instructions.items[i];
        if (!is_layout_preserving(instruction))
            continue;
        ArrayClass *result = get_class(graph, instruction->shape);
        ArrayClass *source = get_class(graph, get_operand(instruction, 0)->shape);
        PUSH(graph->ctx, &result->edges, instruction);
        PUSH(graph->ctx, &source->edges, instruction);
    }
}

Map choose_convolution_layouts(Context *ctx, const Chip *chip, ComputationList computations,
                               const Map *must_be_major) {
    InstructionList convolutions = {};
    for (int c = 0; c < computations.count; c++)
        for (int i = 0; i < computations.items[c]->instructions.count; i++) {
            Instruction *instruction = computations.items[c]->instructions.items[i];
            if (instruction->opcode == OP_CONVOLUTION && has_sliding_window(instruction))
                PUSH(ctx, &convolutions, instruction);
        }
    LayoutGraph graph = {.ctx = ctx, .must_be_major = must_be_major};
    for (int c = 0; c < computations.count && convolutions.count; c++)
        add_edges(&graph, computations.items[c]);
    assign_input_orders(&graph, chip, convolutions);
    infer_orders(&graph);
    for (int i = 0; i < convolutions.count; i++) {
        assign_output_order(&graph, convolutions.items[i]);
        infer_orders(&graph);
    }
    return graph.orders;
}
