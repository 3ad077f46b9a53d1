// The work of each Mosaic vector op on the vector, cross-lane and load/store units.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernel/body/bundles.h"

// The op being analyzed. `input` and `result` are its first operand and result, or -1.
typedef struct {
    const VectorCostModel *cost_model;
    const MlirOp *op;
    int64_t input, result;
    const MlirType *from, *to;
    Opcode opcode;
    VectorWork *work;
} VectorOp;

static const MlirType no_type = {.space = ""};

static int64_t get_minor_size(const MlirType *type, int index) {
    return index < type->rank ? type->dims[type->rank - 1 - index] : 1;
}

static unsigned get_lane_bit(const MlirType *type) {
    return type->rank > 0 ? 1U << (type->rank - 1) : 0;
}

static unsigned get_sublane_bit(const MlirType *type) {
    return get_lane_bit(type) >> 1;
}

static VectorLayout *get_layout(const VectorOp *v, int64_t value) {
    return &v->cost_model->layouts[value];
}

static double count_layout_registers(const MlirType *type, VectorLayout layout, int packing) {
    // The result of a lane reduction is laid out along the sublanes, although its type has no lane dimension.
    int lane = layout.is_lane_replicated && get_minor_size(type, 0) > 1 ? type->rank : type->rank - 1;
    double registers = type->kind == MLIR_VECTOR;
    for (int d = 0; d < type->rank; d++) {
        bool is_replicated = layout.replicated_mask >> d & 1; // one register for the dimension
        int64_t tile = 1;
        if (d == lane)
            tile = LANES;
        else if (d == lane - 1)
            tile = (int64_t)SUBLANES * packing;
        if (!is_replicated)
            registers *= (double)ceil_div(max_int(type->dims[d], 0), tile);
    }
    return registers;
}

static int get_packing_factor(ElementType type) {
    return 32 / (int)min_int(max_int(element_types[type].bits, 4), 32);
}

static double count_vector_registers(const VectorCostModel *cost_model, int64_t value) {
    return count_layout_registers(get_value_type(cost_model->module, value), cost_model->layouts[value], 1);
}

double count_packed_vector_registers(const VectorCostModel *cost_model, int64_t value) {
    const MlirType *type = get_value_type(cost_model->module, value);
    int packing = type->element == TYPE_PRED ? 1 : get_packing_factor(type->element);
    return count_layout_registers(type, cost_model->layouts[value], packing);
}

static double count_result_registers(const VectorOp *v) {
    return count_vector_registers(v->cost_model, v->result);
}

// The result is replicated only along the dimensions in which all vector operands are.
static void infer_elementwise_layout(const VectorOp *v) {
    VectorLayout layout = {~0U, false};
    for (int i = 0; i < v->op->operands.count; i++)
        if (get_value_type(v->cost_model->module, v->op->operands.items[i])->kind == MLIR_VECTOR) {
            layout.replicated_mask &= get_layout(v, v->op->operands.items[i])->replicated_mask;
            layout.is_lane_replicated |= get_layout(v, v->op->operands.items[i])->is_lane_replicated;
        }
    *get_layout(v, v->result) = layout;
}

static void add_nop_work(const VectorOp *v) {
    infer_elementwise_layout(v);
}

// Without arithmetic on packed values, narrow operands are widened for each op, and its result narrowed
// again.
static void add_elementwise_work(const VectorOp *v) {
    const Chip *chip = v->cost_model->chip;
    infer_elementwise_layout(v);
    ElementType type = v->opcode == OP_SELECT ? v->to->element : v->from->element;
    if (v->opcode == OP_SELECT || v->opcode == OP_AND || v->opcode == OP_OR || v->opcode == OP_XOR) {
        v->work->alu += count_packed_vector_registers(v->cost_model, v->result);
        return;
    }
    VectorWork per_register = count_register_work(chip, v->opcode, type == TYPE_INVALID ? TYPE_F32 : type);
    per_register.alu += 1.5 * count_conversion_ops(chip, type == TYPE_PRED ? TYPE_F32 : type);
    add_vector_work(v->work, &per_register, count_result_registers(v));
}

// The reciprocal is computed once for each distinct register of the divisor, and then multiplied.
static void add_float_division_work(const VectorOp *v) {
    VectorWork division = {}, multiplication = {};
    VectorOp part = *v;
    part.work = &division;
    add_elementwise_work(&part);
    part.work = &multiplication;
    part.opcode = OP_MULTIPLY;
    add_elementwise_work(&part);
    double divisor_count =
        count_vector_registers(v->cost_model, v->op->operands.items[v->op->operands.count - 1]);
    double distinct_fraction = fmin(divisor_count / fmax(count_result_registers(v), 1), 1);
    add_vector_work(v->work, &division, distinct_fraction);
    add_vector_work(v->work, &multiplication, 1 - distinct_fraction);
}

// Integer division by a uniform divisor is a multiply by its reciprocal and shifts, or only a shift.
static void add_integer_division_work(const VectorOp *v) {
    constexpr int UNIFORM_DIVISOR_OP_COUNT = 3;
    if (v->op->operands.count < 2 || count_vector_registers(v->cost_model, v->op->operands.items[1]) > 1) {
        add_elementwise_work(v);
        return;
    }
    infer_elementwise_layout(v);
    v->work->alu += UNIFORM_DIVISOR_OP_COUNT * count_result_registers(v);
}

static void add_conversion_work(const VectorOp *v) {
    infer_elementwise_layout(v);
    bool changes_kind = element_types[v->from->element].kind != element_types[v->to->element].kind;
    bool changes_width = element_types[v->from->element].bits != element_types[v->to->element].bits;
    v->work->alu += changes_kind * count_result_registers(v) +
                    changes_width * count_packed_vector_registers(v->cost_model, v->result);
}

static void add_load_work(const VectorOp *v) {
    v->work->loads += count_packed_vector_registers(v->cost_model, v->result);
}

static void add_store_work(const VectorOp *v) {
    VectorLayout unreplicated = {0, get_layout(v, v->input)->is_lane_replicated};
    v->work->stores += count_layout_registers(v->from, unreplicated, get_packing_factor(v->from->element));
}

static void add_iota_work(const VectorOp *v) {
    IntList dimensions =
        get_mlir_integers(v->cost_model->ctx, v->op->attributes,
                          find_mlir_attribute(v->op->attributes, "dimensions") ? "dimensions" : "dimension");
    VectorLayout *layout = get_layout(v, v->result);
    layout->replicated_mask = dimensions.count ? ~0U : 0;
    for (int i = 0; i < dimensions.count; i++)
        layout->replicated_mask &= ~(1U << (dimensions.items[i] & 31));
    v->work->alu += count_result_registers(v);
}

static void add_broadcast_work(const VectorOp *v) {
    VectorLayout before =
        v->from->kind == MLIR_VECTOR ? *get_layout(v, v->input) : (VectorLayout){~0U, false};
    int added = v->to->rank - v->from->rank;
    VectorLayout *layout = get_layout(v, v->result);
    for (int d = 0; d < v->to->rank; d++)
        if (d < added || v->from->dims[d - added] == 1 || before.replicated_mask >> (d - added) & 1)
            layout->replicated_mask |= 1U << d;
    if (v->from->kind != MLIR_VECTOR)
        return;
    if (get_minor_size(v->from, 0) == 1 && get_minor_size(v->to, 0) > 1 && !before.is_lane_replicated)
        v->work->cross_lane += count_result_registers(v);
    else if (get_minor_size(v->from, 1) == 1 && get_minor_size(v->to, 1) > 1)
        v->work->alu += count_result_registers(v);
}

// Returns true if the reshape only adds or drops dimensions of size 1, and sets the result's
// `replicated_mask`.
static bool is_degenerate_reshape(const VectorOp *v, unsigned *replicated_mask) {
    int from = 0;
    *replicated_mask = 0;
    for (int to = 0; to < v->to->rank; to++) {
        if (v->to->dims[to] == 1)
            continue;
        while (from < v->from->rank && v->from->dims[from] == 1)
            from++;
        if (from == v->from->rank || v->from->dims[from] != v->to->dims[to])
            return false;
        *replicated_mask |= (get_layout(v, v->input)->replicated_mask >> from++ & 1) << to;
    }
    return true;
}

static void add_reshape_work(const VectorOp *v) {
    VectorLayout *layout = get_layout(v, v->result);
    unsigned replicated_mask;
    bool keeps_order = is_degenerate_reshape(v, &replicated_mask),
         keeps_lanes = get_minor_size(v->from, 0) == get_minor_size(v->to, 0);
    *layout = (VectorLayout){keeps_order ? replicated_mask : 0,
                             keeps_order && get_layout(v, v->input)->is_lane_replicated};
    if (layout->is_lane_replicated || get_layout(v, v->input)->replicated_mask == ~0U) {
        layout->replicated_mask |= get_layout(v, v->input)->replicated_mask == ~0U ? ~0U : 0;
        return;
    }
    double register_count = fmax(count_vector_registers(v->cost_model, v->input), count_result_registers(v));
    bool keeps_tiles =
        get_minor_size(v->from, 1) == get_minor_size(v->to, 1) ||
        (get_minor_size(v->from, 1) % SUBLANES == 0 && get_minor_size(v->to, 1) % SUBLANES == 0);
    if (!keeps_lanes && (get_minor_size(v->from, 0) % LANES || get_minor_size(v->to, 0) % LANES))
        v->work->cross_lane += register_count;
    else if (!keeps_lanes || !keeps_tiles)
        v->work->shuffles += register_count;
}

static void add_transpose_work(const VectorOp *v) {
    IntList permutation = get_mlir_integers(v->cost_model->ctx, v->op->attributes, "permutation");
    int rank = permutation.count;
    double register_count = fmax(count_packed_vector_registers(v->cost_model, v->input),
                                 count_packed_vector_registers(v->cost_model, v->result));
    if (rank > 0 && permutation.items[rank - 1] != rank - 1)
        v->work->cross_lane += register_count;
    else if (rank > 1 && permutation.items[rank - 2] != rank - 2)
        v->work->shuffles += register_count;
}

// Each register is rotated, and then merged with its neighbor.
static void add_shift(const VectorOp *v, int64_t lanes, int64_t sublanes, double registers) {
    if (lanes % LANES)
        add_vector_work(v->work, &(VectorWork){.cross_lane = 1, .alu = 1}, registers);
    else if (sublanes % SUBLANES)
        v->work->alu += 2 * registers;
}

static void add_slice_work(const VectorOp *v) {
    IntList offsets = get_mlir_integers(v->cost_model->ctx, v->op->attributes, "offsets");
    int lane = v->from->rank - 1;
    *get_layout(v, v->result) = *get_layout(v, v->input);
    add_shift(v, lane >= 0 && lane < offsets.count ? offsets.items[lane] : 0,
              lane >= 1 && lane - 1 < offsets.count ? offsets.items[lane - 1] : 0,
              count_packed_vector_registers(v->cost_model, v->result));
}

static void add_concatenation_work(const VectorOp *v) {
    unsigned dimension_mask = 1U << (get_mlir_integer(v->op->attributes, "dimension", 0) & 31);
    bool is_one_value = true;
    int64_t offset = 0;
    infer_elementwise_layout(v);
    for (int i = 0; i < v->op->operands.count; i++) {
        int64_t part = v->op->operands.items[i];
        is_one_value &= part == v->input;
        add_shift(v, dimension_mask == get_lane_bit(v->to) ? offset : 0,
                  dimension_mask == get_sublane_bit(v->to) ? offset : 0,
                  count_packed_vector_registers(v->cost_model, part));
        offset += get_minor_size(get_value_type(v->cost_model->module, part),
                                 dimension_mask != get_lane_bit(v->to));
    }
    VectorLayout *layout = get_layout(v, v->result);
    bool is_one_tile = dimension_mask == get_lane_bit(v->to) && get_minor_size(v->from, 0) == LANES;
    layout->replicated_mask = is_one_value && is_one_tile ? layout->replicated_mask | dimension_mask
                                                          : layout->replicated_mask & ~dimension_mask;
    layout->is_lane_replicated &= dimension_mask != get_lane_bit(v->to);
}

static void add_reduction_work(const VectorOp *v) {
    constexpr int SUBLANE_TREE_DEPTH = 3; // each a rotation and the op itself
    static const char *const keys[] = {"reduction_dims", "axis", "dim"};
    unsigned reduced = 0;
    for (int k = 0; k < COUNT_OF(keys); k++) {
        IntList dimensions = get_mlir_integers(v->cost_model->ctx, v->op->attributes, keys[k]);
        for (int i = 0; i < dimensions.count; i++)
            reduced |= 1U << (dimensions.items[i] & 31);
    }
    double inputs = count_layout_registers(v->from, (VectorLayout){0}, 1),
           outputs = count_layout_registers(v->from, (VectorLayout){reduced, false}, 1);
    v->work->alu += v->opcode == OP_COMPARE ? 3 * inputs : inputs;
    // The XLU reduces only floats, so an integer is converted and reduced as two halves of 16 bits.
    constexpr VectorWork INTEGER_REDUCTION = {.alu = 8, .cross_lane = 2};
    bool is_integer = element_types[v->from->element].kind == NUMBER_INTEGER;
    if (reduced & get_lane_bit(v->from))
        add_vector_work(v->work, is_integer ? &INTEGER_REDUCTION : &(VectorWork){.cross_lane = 1}, outputs);
    if (reduced & get_sublane_bit(v->from))
        v->work->alu += 2 * SUBLANE_TREE_DEPTH * outputs;
    get_layout(v, v->result)->is_lane_replicated = reduced & get_lane_bit(v->from);
}

static void add_rotation_work(const VectorOp *v) {
    IntList dimensions =
        get_mlir_integers(v->cost_model->ctx, v->op->attributes,
                          find_mlir_attribute(v->op->attributes, "dimensions") ? "dimensions" : "dimension");
    bool on_lanes = dimensions.count && dimensions.items[0] == v->to->rank - 1;
    add_shift(v, on_lanes, 1, count_packed_vector_registers(v->cost_model, v->result));
}

// The core has a hardware random number generator.
static void add_random_work(const VectorOp *v) {
    v->work->alu += count_result_registers(v);
}

typedef struct {
    const char *names; // with a space on each side
    void (*add_work)(const VectorOp *);
    Opcode opcode;
} VectorRule;

static const VectorRule rules[] = {
    {" arith.constant tpu.bitcast arith.bitcast vector.bitcast tpu.assume_layout tpu.assume_multiple "
     "tpu.annotate tpu.mask_cast tpu.repeat vector.extract ",
     add_nop_work, OP_UNKNOWN},
    {" arith.addf arith.addi arith.subf arith.subi arith.mulf arith.negf arith.maximumf arith.minimumf "
     "arith.maxnumf arith.minnumf arith.maxsi arith.minsi arith.maxui arith.minui arith.cmpf arith.cmpi "
     "arith.shli arith.shrsi arith.shrui math.absf math.absi math.floor math.ceil math.roundeven math.ctlz "
     "math.ctpop math.copysign tpu.weird ",
     add_elementwise_work, OP_ADD},
    {" arith.andi arith.ori arith.xori ", add_elementwise_work, OP_AND},
    {" arith.select ", add_elementwise_work, OP_SELECT},
    {" arith.muli ", add_elementwise_work, OP_MULTIPLY},
    {" arith.mulsi_extended arith.mului_extended ", add_elementwise_work, OP_MULHI},
    {" arith.divf ", add_float_division_work, OP_DIVIDE},
    {" arith.divsi arith.divui arith.floordivsi arith.remsi arith.remui ", add_integer_division_work,
     OP_DIVIDE},
    {" arith.remf ", add_elementwise_work, OP_REMAINDER},
    {" tpu.reciprocal math.rsqrt ", add_elementwise_work, OP_RSQRT},
    {" math.sqrt ", add_elementwise_work, OP_SQRT},
    {" math.exp ", add_elementwise_work, OP_EXPONENTIAL},
    {" math.exp2 math.log2 math.tanh ", add_elementwise_work, OP_EXP2},
    {" math.expm1 ", add_elementwise_work, OP_EXPONENTIAL_MINUS_ONE},
    {" math.log ", add_elementwise_work, OP_LOG},
    {" math.log1p ", add_elementwise_work, OP_LOG_PLUS_ONE},
    {" tpu.logistic ", add_elementwise_work, OP_LOGISTIC},
    {" math.powf math.fpowi ", add_elementwise_work, OP_POWER},
    {" math.erf ", add_elementwise_work, OP_ERF},
    {" math.sin math.cos math.tan ", add_elementwise_work, OP_SINE},
    {" math.atan2 ", add_elementwise_work, OP_ATAN2},
    {" math.round tpu.reduce_precision ", add_elementwise_work, OP_ROUND_NEAREST_AFZ},
    {" arith.extf arith.truncf arith.extsi arith.extui arith.trunci arith.sitofp arith.uitofp arith.fptosi "
     "arith.fptoui arith.index_cast tpu.extf tpu.truncf tpu.sitofp tpu.uitofp tpu.fptosi tpu.fptoui "
     "tpu.stochastic_convert tpu.pack_elementwise tpu.unpack_elementwise ",
     add_conversion_work, OP_CONVERT},
    {" vector.load tpu.load tpu.vector_load tpu.strided_load ", add_load_work, OP_UNKNOWN},
    {" vector.store tpu.store tpu.vector_store tpu.strided_store ", add_store_work, OP_UNKNOWN},
    {" tpu.iota ", add_iota_work, OP_IOTA},
    {" vector.broadcast ", add_broadcast_work, OP_BROADCAST},
    {" vector.shape_cast tpu.reshape ", add_reshape_work, OP_RESHAPE},
    {" tpu.transpose vector.transpose ", add_transpose_work, OP_TRANSPOSE},
    {" vector.extract_strided_slice ", add_slice_work, OP_SLICE},
    {" tpu.concatenate ", add_concatenation_work, OP_CONCATENATE},
    {" vector.multi_reduction tpu.all_reduce tpu.reduce ", add_reduction_work, OP_ADD},
    {" tpu.reduce_index ", add_reduction_work, OP_COMPARE},
    {" tpu.rotate tpu.dynamic_rotate tpu.dynamic_gather tpu.gather ", add_rotation_work, OP_SHUFFLE},
    {" tpu.prng_random_bits ", add_random_work, OP_UNKNOWN},
};

static const VectorRule *find_rule(const char *name) {
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (is_in_name_list(rules[i].names, name))
            return &rules[i];
    return nullptr;
}

bool add_vector_op(const VectorCostModel *cost_model, const MlirOp *op, CoreWork *work) {
    VectorOp v = {cost_model,
                  op,
                  op->operands.count ? op->operands.items[0] : -1,
                  op->results.count ? op->results.items[0] : -1,
                  &no_type,
                  &no_type,
                  .work = &work->vector};
    v.from = v.input < 0 ? &no_type : get_value_type(cost_model->module, v.input);
    v.to = v.result < 0 ? &no_type : get_value_type(cost_model->module, v.result);
    const VectorRule *rule = find_rule(op->name);
    bool needs_input = rule && rule->add_work != add_nop_work && rule->add_work != add_iota_work &&
                       rule->add_work != add_random_work;
    if (!rule || (needs_input && v.input < 0) || (rule->add_work != add_store_work && v.result < 0)) {
        work->vector.alu += v.result < 0 ? 0 : count_result_registers(&v);
        return false;
    }
    v.opcode = rule->opcode;
    rule->add_work(&v);
    return true;
}
