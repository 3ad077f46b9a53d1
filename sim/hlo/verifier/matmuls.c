// Verifies dots and convolutions.
#include "base/arithmetic.h"
#include "hlo/verifier/verifier.h"

// Returns the logical shape of a matmul's operand 0 or 1, including a sparse operand's zeros.
static const Shape *get_dense_operand(const HloVerifier *verifier, int operand_index) {
    const Shape *stored = get_array_operand(verifier, operand_index);
    OperandEncoding encoding = get_operand_encoding(verifier->instruction, operand_index);
    int64_t auxiliary_operands[] = {encoding.scale_operand, encoding.zero_point_operand,
                                    encoding.indices_operand};
    for (int i = 0; i < COUNT_OF(auxiliary_operands); i++)
        if (auxiliary_operands[i] &&
            (auxiliary_operands[i] < 2 || auxiliary_operands[i] >= verifier->instruction->operands.count))
            reject_instruction(verifier, "takes scales or indices from operand %lld, which is out of range",
                               (long long)auxiliary_operands[i]);
    if (!encoding.block_size && !encoding.nonzero_count)
        return stored;
    if (encoding.nonzero_count < 1 || encoding.block_size < encoding.nonzero_count ||
        encoding.block_size > MAX_WINDOW_STEP || encoding.sparse_dimension < 0 ||
        encoding.sparse_dimension >= stored->rank)
        reject_instruction(verifier, "has a sparsity_config that does not fit %s",
                           describe_shape(verifier, stored));
    Dims dims = get_dims(stored);
    int64_t *size = &dims.sizes[encoding.sparse_dimension];
    *size = saturating_multiply(*size / encoding.nonzero_count, encoding.block_size);
    return create_inferred_array(verifier, stored->type, &dims);
}

static void require_two_matrices(const HloVerifier *verifier) {
    int count = verifier->instruction->operands.count;
    bool has_auxiliary_operands = verifier->instruction->attributes->encodings ||
                                  opcodes[verifier->instruction->opcode].operand_count > 2;
    if (count < 2 || (count > 2 && !has_auxiliary_operands))
        reject_instruction(verifier, "takes 2 operands, not %d", count);
}

static void require_matching_dims(const HloVerifier *verifier, const char *role, IntList left,
                                  IntList right) {
    const Shape *lhs = get_dense_operand(verifier, 0), *rhs = get_dense_operand(verifier, 1);
    bool equal = left.count == right.count;
    for (int i = 0; equal && i < left.count; i++)
        equal = lhs->dims[left.items[i]] == rhs->dims[right.items[i]];
    if (!equal)
        reject_instruction(verifier, "has %s dimensions that differ between %s and %s", role,
                           describe_shape(verifier, lhs), describe_shape(verifier, rhs));
}

void verify_dot(HloVerifier *verifier) {
    require_two_matrices(verifier);
    const Shape *lhs = get_dense_operand(verifier, 0), *rhs = get_dense_operand(verifier, 1);
    const DotDimensions *numbers = verifier->instruction->attributes->dot;
    uint64_t left = 0, right = 0;
    require_dimensions(verifier, "lhs_batch_dims", numbers->lhs_batch, lhs->rank, &left);
    require_dimensions(verifier, "lhs_contracting_dims", numbers->lhs_contracting, lhs->rank, &left);
    require_dimensions(verifier, "lhs_ragged_dims", numbers->lhs_ragged, lhs->rank, &(uint64_t){0});
    require_dimensions(verifier, "rhs_batch_dims", numbers->rhs_batch, rhs->rank, &right);
    require_dimensions(verifier, "rhs_contracting_dims", numbers->rhs_contracting, rhs->rank, &right);
    require_dimensions(verifier, "rhs_group_dims", numbers->rhs_group, rhs->rank, &right);
    require_matching_dims(verifier, "batch", numbers->lhs_batch, numbers->rhs_batch);
    require_matching_dims(verifier, "contracting", numbers->lhs_contracting, numbers->rhs_contracting);
    Dims dims = {0};
    if (verifier->instruction->opcode != OP_RAGGED_DOT) {
        require_entry_count(verifier, "rhs_group_dims", numbers->rhs_group.count, 0);
    } else {
        const Shape *groups = get_array_operand(verifier, 2);
        require_entry_count(verifier, "lhs_ragged_dims", numbers->lhs_ragged.count, 1);
        int64_t count = groups->rank ? groups->dims[groups->rank - 1] : 0;
        if (!count || numbers->rhs_group.count > 1 ||
            (numbers->rhs_group.count && rhs->dims[numbers->rhs_group.items[0]] != count))
            reject_instruction(verifier, "needs at least one group, and a size for each");
        if (int_list_contains(numbers->lhs_contracting, numbers->lhs_ragged.items[0]))
            append_size(verifier, &dims, count);
    }
    for (int i = 0; i < numbers->lhs_batch.count; i++)
        append_size(verifier, &dims, lhs->dims[numbers->lhs_batch.items[i]]);
    append_unused_dims(verifier, &dims, lhs, left);
    append_unused_dims(verifier, &dims, rhs, right);
    expect_array(verifier, lhs->type, &dims);
}

static void require_dim_labels(const HloVerifier *verifier, int rank, int first, int second,
                               IntList spatial) {
    uint64_t used = 0;
    require_entry_count(verifier, "window", verifier->instruction->attributes->window.count, spatial.count);
    require_entry_count(verifier, "each part of dim_labels", spatial.count + 2, rank);
    require_dimensions(verifier, "dim_labels", (IntList){(int64_t[]){first, second}, 2, 2}, rank, &used);
    require_dimensions(verifier, "dim_labels", spatial, rank, &used);
}

void verify_convolution(HloVerifier *verifier) {
    require_two_matrices(verifier);
    const Shape *input = get_dense_operand(verifier, 0), *kernel = get_dense_operand(verifier, 1);
    const ConvolutionDimensions *numbers = verifier->instruction->attributes->convolution;
    if (!numbers)
        reject_instruction(verifier, "needs dim_labels, as in b01f_01io->b01f");
    require_dim_labels(verifier, input->rank, numbers->input_batch, numbers->input_feature,
                       numbers->input_spatial);
    require_dim_labels(verifier, kernel->rank, numbers->kernel_input, numbers->kernel_output,
                       numbers->kernel_spatial);
    require_dim_labels(verifier, input->rank, numbers->output_batch, numbers->output_feature,
                       numbers->output_spatial);
    int64_t output_features = kernel->dims[numbers->kernel_output];
    if (numbers->feature_groups < 1 || numbers->batch_groups < 1 ||
        output_features % numbers->feature_groups || output_features % numbers->batch_groups ||
        input->dims[numbers->input_batch] % numbers->batch_groups ||
        saturating_multiply(kernel->dims[numbers->kernel_input], numbers->feature_groups) !=
            input->dims[numbers->input_feature])
        reject_instruction(verifier, "has features or groups that do not agree between %s and %s",
                           describe_shape(verifier, input), describe_shape(verifier, kernel));
    Dims dims = get_dims(input);
    dims.sizes[numbers->output_batch] = input->dims[numbers->input_batch] / numbers->batch_groups;
    dims.sizes[numbers->output_feature] = output_features;
    for (int i = 0; i < numbers->input_spatial.count; i++) {
        WindowDimension window = verifier->instruction->attributes->window.items[i];
        if (window.size != kernel->dims[numbers->kernel_spatial.items[i]])
            reject_instruction(verifier, "has a window that is not the size of its kernel, %s",
                               describe_shape(verifier, kernel));
        dims.sizes[numbers->output_spatial.items[i]] =
            count_window_positions(verifier, input->dims[numbers->input_spatial.items[i]], window);
    }
    expect_array(verifier, input->type, &dims);
}
