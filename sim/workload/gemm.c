// Writes a module of one dot.
#include "workload/gemm.h"

#include <inttypes.h>

#include "workload/dtype.h"

const char *const gemm_precision_names[] = {"default", "high", "highest", nullptr};

// 4-bit and 8-bit operands accumulate in a wider type.
static ElementType get_gemm_result_type(ElementType operand_type) {
    if (operand_type == TYPE_S8 || operand_type == TYPE_S4)
        return TYPE_S32;
    return operand_type == TYPE_F8E4M3FN ? TYPE_BF16 : operand_type;
}

const char *generate_gemm_hlo(Context *ctx, const GemmConfig *config) {
    int64_t m = config->m, n = config->n, k = config->k;
    ElementType type = config->type;
    const char *operand = element_types[type].name;
    const char *result = element_types[get_gemm_result_type(type)].name;
    const char *precision = gemm_precision_names[config->precision];
    return format_string(
        ctx,
        "HloModule gemm_%" PRId64 "x%" PRId64 "x%" PRId64 "_%s\n"
        "ENTRY main {\n"
        "  input = %s[%" PRId64 ",%" PRId64 "] parameter(0)\n"
        "  weights = %s[%" PRId64 ",%" PRId64 "] parameter(1)\n"
        "  ROOT product = %s[%" PRId64 ",%" PRId64 "] dot(input, weights), lhs_contracting_dims={1}, "
        "rhs_contracting_dims={0}, operand_precision={%s,%s}\n"
        "}\n",
        m, n, k, get_dtype_alias(type), operand, m, k, operand, k, n, result, m, n, precision, precision);
}
