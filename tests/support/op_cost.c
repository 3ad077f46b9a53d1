// Estimates the cost of one op for the tests.
#include "support/op_cost.h"

#include "engine/executable/cost_model.h"
#include "formats/program.h"

OpCost estimate_root_cost(Context *ctx, const Chip *chip, const char *callees, const char *body) {
    const char *text = format_string(ctx, "HloModule test\n%s\nENTRY main {\n%s\n}\n", callees, body);
    const Module *module = parse_program_text(ctx, "test", text);
    return estimate_op_cost(create_cost_model(ctx, chip, &(CostModelConfig){}, module), module->entry->root);
}

OpCost estimate_dot_cost(Context *ctx, const Chip *chip, const char *type, int64_t m, int64_t n, int64_t k,
                         const char *attributes) {
    long long rows = m, columns = n, depth = k;
    return estimate_root_cost(
        ctx, chip, "",
        format_string(ctx,
                      "a = %s[%lld,%lld] parameter(0)\n b = %s[%lld,%lld] parameter(1)\n"
                      "ROOT c = %s[%lld,%lld] dot(a, b), lhs_contracting_dims={1}, "
                      "rhs_contracting_dims={0}%s",
                      type, rows, depth, type, depth, columns, type, rows, columns, attributes));
}
