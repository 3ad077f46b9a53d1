// Describes how the work of two matched ops differs.
#include "study/diff/changes.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

constexpr int MAX_SHAPE_WIDTH = 40;
constexpr int MAX_LISTED_SCOPES = 2;
constexpr int MAX_SEARCHED_SCOPES = 16;

static bool contains_scope(const DiffOp *op, const char *name) {
    for (int i = 0; i < op->fused_scopes.count && i < MAX_SEARCHED_SCOPES; i++)
        if (!strcmp(op->fused_scopes.items[i], name))
            return true;
    return strstr(op->op_name, name) != nullptr;
}

// Returns a suffix such as ", from dropout" that lists scopes in `larger` but not in `smaller`, or "".
static const char *format_extra_scopes(Context *ctx, const DiffOp *larger, const DiffOp *smaller) {
    StringList names = {0};
    for (int i = 0; i < larger->fused_scopes.count && i < MAX_SEARCHED_SCOPES; i++) {
        const char *name = larger->fused_scopes.items[i];
        if (names.count < MAX_LISTED_SCOPES && !contains_scope(smaller, name))
            PUSH(ctx, &names, name);
    }
    return names.count ? format_string(ctx, ", from %s", join_strings(ctx, names, ", ")) : "";
}

static const char *describe_fusion_difference(Context *ctx, const DiffOp *a, const DiffOp *b) {
    bool is_b_larger = b->fused_op_count > a->fused_op_count;
    double difference = fabs(b->fused_op_count - a->fused_op_count);
    return format_string(ctx, "fuses %s %s op%s%s", format_count(ctx, difference),
                         is_b_larger ? "more" : "fewer", difference == 1 ? "" : "s",
                         is_b_larger ? format_extra_scopes(ctx, b, a) : format_extra_scopes(ctx, a, b));
}

const char *describe_work_difference(Context *ctx, const DiffOp *a, const DiffOp *b) {
    if (a->execution_count != b->execution_count)
        return format_string(ctx, "runs %s time%s, not %s", format_count(ctx, b->execution_count),
                             b->execution_count == 1 ? "" : "s", format_count(ctx, a->execution_count));
    if (a->fused_op_count > 0 && b->fused_op_count > 0 && a->fused_op_count != b->fused_op_count)
        return describe_fusion_difference(ctx, a, b);
    if (strcmp(a->shape, b->shape) != 0)
        return format_string(ctx, "%s, not %s", truncate_middle(ctx, b->shape, MAX_SHAPE_WIDTH),
                             truncate_middle(ctx, a->shape, MAX_SHAPE_WIDTH));
    if (strcmp(a->category, b->category) != 0)
        return format_string(ctx, "%s, not %s", b->category, a->category);
    if (a->flops != b->flops)
        return format_string(ctx, "does %s %s", format_si(ctx, fabs(b->flops - a->flops), "FLOP"),
                             b->flops > a->flops ? "more" : "less");
    if (a->hbm_bytes != b->hbm_bytes)
        return format_string(ctx, "%s %s HBM traffic", format_bytes(ctx, fabs(b->hbm_bytes - a->hbm_bytes)),
                             b->hbm_bytes > a->hbm_bytes ? "more" : "less");
    return nullptr;
}
