// Lists the name scopes of a fusion's instructions, so that a diff can report which were added.
#include "report/json/writers.h"

#include <string.h>

constexpr int MAX_FUSED_SCOPES = 12;

// One slash-separated component of an op_name.
typedef struct {
    const char *start;
    size_t length;
} ScopeName;

// A set of at most `max_count` names. The fusion's own names are inserted first, to exclude them from the
// output.
typedef struct {
    LIST(ScopeName) names;
    int max_count;
} ScopeNames;

static bool has_name(const ScopeNames *scope_set, ScopeName name) {
    for (int i = 0; i < scope_set->names.count; i++) {
        ScopeName existing = scope_set->names.items[i];
        if (existing.length == name.length && !memcmp(existing.start, name.start, name.length))
            return true;
    }
    return false;
}

// Adds each component of `op_name` except the last, which names the primitive.
static void add_scope_names(Context *ctx, ScopeNames *scope_set, const char *op_name) {
    for (const char *slash; op_name && (slash = strchr(op_name, '/')); op_name = slash + 1) {
        ScopeName name = {op_name, (size_t)(slash - op_name)};
        if (scope_set->names.count < scope_set->max_count && name.length && !has_name(scope_set, name))
            PUSH(ctx, &scope_set->names, name);
    }
}

void put_fusion_details(Context *ctx, json_t *op, const Instruction *instruction) {
    constexpr int MAX_SCOPE_DEPTH = 64;
    if (!is_fusion_with_body(instruction))
        return;
    const Computation *body = instruction->called.items[0];
    put_count(ctx, op, "fused_ops", body->instructions.count - body->parameters.count);

    ScopeNames scope_set = {.max_count = MAX_SCOPE_DEPTH};
    add_scope_names(ctx, &scope_set, instruction->op_name);
    int own_count = scope_set.names.count;
    scope_set.max_count = own_count + MAX_FUSED_SCOPES;
    for (int i = 0; i < body->instructions.count; i++)
        if (body->instructions.items[i]->opcode != OP_PARAMETER)
            add_scope_names(ctx, &scope_set, body->instructions.items[i]->op_name);
    if (scope_set.names.count == own_count)
        return;
    json_t *scopes = put_array(ctx, op, "fused_scopes");
    for (int i = own_count; i < scope_set.names.count; i++)
        put_string(ctx, scopes, nullptr,
                   copy_string(ctx, scope_set.names.items[i].start, scope_set.names.items[i].length));
}
