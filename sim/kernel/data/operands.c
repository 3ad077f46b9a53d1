// hlo/values evaluates an operand from the program. For an array that is not constant, it calls
// lookup_user_values(), and then infer_group_sizes().
#include "kernel/data/operands.h"

#include <math.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "hlo/values/constant_evaluator.h"
#include "kernel/analytical/call.h"
#include "kernel/data/user_values.h"

// The --operand-values name that matches the group sizes of any grouped matmul.
static const char groups_name[] = "groups";

struct OperandValues {
    Context *ctx;
    UserValuesList user_values;
    ConstantEvaluator *evaluators[GROUP_DISTRIBUTION_COUNT]; // created lazily
    GroupDistribution distribution;                          // of the running evaluator
    bool has_assumed_groups;
    const Module *source_module;
    const Instruction *user;                      // whose operand is being evaluated
    KernelResultEvaluator evaluate_kernel_result; // may be nullptr
    void *evaluator_data;
    Map conditionals; // set of those with one call site; empty without user values
};

void set_kernel_result_evaluator(OperandValues *values, KernelResultEvaluator evaluator, void *user_data) {
    values->evaluate_kernel_result = evaluator;
    values->evaluator_data = user_data;
}

// Returns nullptr unless `instruction` is an integer result of a kernel.
static const double *find_kernel_result(OperandValues *values, const Instruction *instruction) {
    bool is_element = instruction->opcode == OP_GET_TUPLE_ELEMENT;
    const Instruction *call = is_element ? get_operand(instruction, 0) : instruction, *user = values->user;
    if (!values->evaluate_kernel_result || !is_custom_call(call, "tpu_custom_call") ||
        element_types[instruction->shape->type].kind != NUMBER_INTEGER)
        return nullptr;
    // The evaluator queries the operands of `call`, which overwrites the state of the current query.
    GroupDistribution distribution = values->distribution;
    const double *result = values->evaluate_kernel_result(values->evaluator_data, call,
                                                          is_element ? (int)instruction->number : 0);
    values->user = user;
    values->distribution = distribution;
    return result;
}

static bool is_fully_known(const double *elements, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (elements[i] == UNKNOWN_ELEMENT)
            return false;
    return true;
}

static const UserValues *find_user_values(const OperandValues *values, const Instruction *instruction,
                                          int index) {
    for (int i = values->user_values.count - 1; i >= 0; i--)
        if (values->user_values.items[i].operand_index == index &&
            matches_name_pattern(values->ctx, values->user_values.items[i].pattern, instruction))
            return &values->user_values.items[i];
    return nullptr;
}

// The result if it has three dimensions, or else the largest operand that has at least three. May be nullptr.
static const Shape *find_matrices(const Instruction *call) {
    const Shape *result = get_first_result(call);
    if (result->rank == 3)
        return result;
    const Shape *largest = nullptr;
    for (int n = 0; find_data_operand(call, n, 3); n++) {
        const Shape *shape = find_data_operand(call, n, 3);
        if (!largest || count_shape_elements(shape) > count_shape_elements(largest))
            largest = shape;
    }
    return largest;
}

// A grouped matmul has a matrix for each group, [groups, k, n], and a matrix of rows that is k or n wide.
static bool find_groups(const Instruction *call, int64_t *group_count, int64_t *row_count) {
    const Shape *first = find_data_operand(call, 0, 2);
    const Shape *matrices = find_matrices(call);
    if (!first || first->rank != 2 || !matrices || matrices->rank != 3 || !matrices->dims[0])
        return false;
    *group_count = matrices->dims[0];
    for (int dimension = 0; dimension < 2; dimension++) {
        *row_count = first->dims[dimension];
        int64_t width = first->dims[1 - dimension];
        if (width == matrices->dims[1] || width == matrices->dims[2])
            return true;
    }
    return false;
}

static const double *lookup_user_values(void *user_data, const Instruction *instruction) {
    OperandValues *values = user_data;
    const UserValues *user_values = find_user_values(values, instruction, INSTRUCTION_RESULT);
    if (!user_values) {
        const double *result = find_kernel_result(values, instruction);
        return result && is_fully_known(result, count_shape_elements(instruction->shape)) ? result : nullptr;
    }
    int64_t group_count, rows;
    double total = find_groups(values->user, &group_count, &rows) ? (double)rows : 0;
    return expand_user_values(values->ctx, user_values, instruction->name,
                              count_shape_elements(instruction->shape), total);
}

// `count` sizes that sum to `row_count`, of which the first `local_count` are this device's.
static const double *make_extreme_sizes(const OperandValues *values, int64_t count, int64_t local_count,
                                        int64_t row_count) {
    double *sizes = NEW_ARRAY(values->ctx, double, count + 1);
    int64_t index = values->distribution == GROUPS_REMOTE_ONLY && count > local_count ? count - 1 : 0;
    for (; values->distribution == GROUPS_UNALIGNED && index < local_count - 1 && row_count > 1; row_count--)
        sizes[index++] = 1;
    sizes[index] = (double)row_count;
    return sizes;
}

// Returns assumed group sizes if `instruction` has their shape, or nullptr. With sharded experts, the sizes
// cover every device's groups, while the kernel has only the local matrices.
static const double *infer_group_sizes(void *user_data, const Instruction *instruction) {
    OperandValues *values = user_data;
    const Shape *shape = instruction->shape;
    int64_t count = count_shape_elements(shape);
    bool is_integer_list = element_types[shape->type].kind == NUMBER_INTEGER && shape->rank == 1 && count > 0;
    int64_t group_count, rows;
    if (!is_integer_list || !find_groups(values->user, &group_count, &rows))
        return nullptr;
    bool is_index_list = count > group_count && count >= rows; // one element per row
    if (count % group_count || is_index_list)
        return nullptr;
    for (int i = values->user_values.count - 1; i >= 0; i--)
        if (!strcmp(values->user_values.items[i].pattern, groups_name))
            return expand_user_values(values->ctx, &values->user_values.items[i], instruction->name, count,
                                      (double)rows);
    if (values->distribution != GROUPS_EVEN)
        return make_extreme_sizes(values, count, group_count, rows);
    values->has_assumed_groups = true;
    add_warning(values->ctx, "the HLO does not contain the group sizes of grouped matmuls, so the rows are "
                             "split evenly; give them with --operand-values 'groups=VALUES'");
    return expand_user_values(values->ctx, &(UserValues){.kind = USER_VALUES_EVEN}, instruction->name, count,
                              (double)rows);
}

// Fails unless an instruction matches user_values->pattern. The error suggests a parameter or kernel name.
static void check_user_values(OperandValues *values, const UserValues *user_values) {
    Opcode suggested_opcode =
        user_values->operand_index == INSTRUCTION_RESULT ? OP_PARAMETER : OP_CUSTOM_CALL;
    StringList names = {0};
    for (int c = 0; c < values->source_module->computations.count; c++) {
        InstructionList body = values->source_module->computations.items[c]->instructions;
        for (int i = 0; i < body.count; i++) {
            if (matches_name_pattern(values->ctx, user_values->pattern, body.items[i]) &&
                user_values->operand_index < body.items[i]->operands.count)
                return;
            if (body.items[i]->opcode == suggested_opcode)
                PUSH(values->ctx, &names, get_kernel_name(values->ctx, body.items[i]));
        }
    }
    if (user_values->operand_index != INSTRUCTION_RESULT)
        fail_usage(values->ctx, "--operand-values: nothing named '%s' has an operand %d%s",
                   user_values->pattern, user_values->operand_index,
                   suggest_name(values->ctx, user_values->pattern, names));
    if (strcmp(user_values->pattern, groups_name) != 0)
        fail_usage(values->ctx, "--operand-values: nothing is named '%s'%s", user_values->pattern,
                   suggest_name(values->ctx, user_values->pattern, names));
}

// The evaluator follows only a computation's first call, so it cannot decide a conditional that has others.
static void find_unshared_conditionals(OperandValues *values) {
    const Module *module = values->source_module;
    int *call_counts = NEW_ARRAY(values->ctx, int, module->computations.count); // saturates at 2
    call_counts[module->entry->index] = 1;
    for (int c = module->computations.count - 1; c >= 0; c--) {
        InstructionList instructions = module->computations.items[c]->instructions;
        for (int i = 0; i < instructions.count; i++) {
            Instruction *const *caller = &instructions.items[i];
            if ((*caller)->opcode == OP_CONDITIONAL && call_counts[c] == 1)
                map_put(values->ctx, &values->conditionals, caller, sizeof *caller, *caller);
            for (int k = 0; k < (*caller)->called.count; k++) {
                int *count = &call_counts[(*caller)->called.items[k]->index];
                *count = *count + call_counts[c] < 2 ? *count + call_counts[c] : 2;
            }
        }
    }
}

OperandValues *create_operand_values(Context *ctx, UserValuesList user_values, const Module *source_module) {
    OperandValues *values = NEW(ctx, OperandValues);
    *values = (OperandValues){.ctx = ctx, .user_values = user_values, .source_module = source_module};
    for (int i = 0; i < values->user_values.count; i++)
        check_user_values(values, &values->user_values.items[i]);
    if (values->user_values.count)
        find_unshared_conditionals(values);
    return values;
}

static const double *evaluate_operand(OperandValues *values, const Instruction *user, int index,
                                      GroupDistribution distribution) {
    if (user->origin)
        user = user->origin;
    if (index >= user->operands.count)
        return nullptr;
    const Shape *shape = get_operand(user, index)->shape;
    if (shape->type == TYPE_TUPLE)
        return nullptr;
    // Only a kernel can take a table that is partly unknown, or too large for the HLO evaluator.
    const double *table = is_custom_call(user, "tpu_custom_call") && !find_user_values(values, user, index) &&
                                  !find_user_values(values, get_operand(user, index), INSTRUCTION_RESULT)
                              ? find_kernel_result(values, get_operand(user, index))
                              : nullptr;
    if (table || count_shape_elements(shape) > MAX_LITERAL_ELEMENTS)
        return table;
    const UserValues *user_values = find_user_values(values, user, index);
    if (user_values)
        return expand_user_values(values->ctx, user_values,
                                  format_string(values->ctx, "its operand %d", index),
                                  count_shape_elements(shape), 0);
    if (!values->evaluators[distribution])
        values->evaluators[distribution] =
            create_constant_evaluator(values->ctx, values->source_module,
                                      (ValueSources){lookup_user_values, infer_group_sizes, values});
    values->user = user;
    values->distribution = distribution;
    return find_operand_values(values->evaluators[distribution], user, index);
}

const double *get_operand_elements(OperandValues *values, const Instruction *user, int index) {
    return evaluate_operand(values, user, index, GROUPS_EVEN);
}

const double *find_alternative_values(OperandValues *values, const Instruction *user, int index,
                                      GroupDistribution distribution) {
    return values->has_assumed_groups ? evaluate_operand(values, user, index, distribution) : nullptr;
}

bool find_user_selected_branch(OperandValues *values, const Instruction *conditional, int *branch) {
    const Instruction *original = conditional->origin ? conditional->origin : conditional;
    const double *selector = map_get(&values->conditionals, &original, sizeof original)
                                 ? get_operand_elements(values, original, 0)
                                 : nullptr;
    if (!selector || original->called.count != conditional->called.count)
        return false;
    *branch = select_branch(original, selector[0]);
    return true;
}

bool find_ragged_all_to_all_bytes(OperandValues *values, const Instruction *all_to_all, double *bytes) {
    constexpr int SEND_SIZES = 3;
    const Shape *input = get_operand(all_to_all, 0)->shape;
    const double *sizes = get_operand_elements(values, all_to_all, SEND_SIZES);
    if (!sizes || !input->rank || !input->dims[0]) {
        add_warning(values->ctx,
                    "the HLO does not contain the sizes of a ragged all-to-all, so the smaller of its two "
                    "buffers is sent, evenly; give them with --operand-values '%s:%d=VALUES'",
                    get_kernel_name(values->ctx, all_to_all), SEND_SIZES);
        return false;
    }
    double rows = 0;
    for (int64_t i = 0; i < count_shape_elements(get_operand(all_to_all, SEND_SIZES)->shape); i++)
        rows += fmax(sizes[i], 0);
    *bytes = (double)get_shape_bytes(input) * fmin(rows / (double)input->dims[0], 1);
    return true;
}
