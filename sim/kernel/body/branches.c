// Finds the branches of a region whose conditions are mutually exclusive, such as `when(a & b)` and
// `when(~a & b)`, so that at most one of them is timed when the conditions depend on unknown data.
#include "kernel/body/lowering.h"

constexpr int MAX_TERMS = 8;
constexpr int MAX_TERM_DEPTH = 8;
constexpr int MAX_BRANCH_DISTANCE = 16; // in branches, which keeps the search linear

typedef enum : uint8_t { TERM_NONZERO, TERM_EQUAL, TERM_LESS } TermKind;

// The statement that `lhs != 0`, `lhs == rhs` or `lhs < rhs` has the truth value `is_true`.
typedef struct {
    TermKind kind;
    bool is_true;
    int32_t lhs, rhs;
} Term;

// Terms that all hold when the branch is taken.
typedef struct {
    int instruction_index, term_count;
    Term terms[MAX_TERMS];
} Conjunction;

static bool is_constant_value(const Lowering *lowering, int32_t value, int64_t expected) {
    return value >= 0 && lowering->is_constant[value] &&
           lowering->kernel->initial_registers[value] == expected;
}

static Term make_comparison_term(const KernelInstruction *comparison, bool is_true) {
    const char *direction = comparison->scalar_op.direction;
    bool is_swapped = is_in_name_list(" GT LE ", direction);
    return (Term){is_in_name_list(" EQ NE ", direction) ? TERM_EQUAL : TERM_LESS,
                  is_true != is_in_name_list(" NE GE LE ", direction),
                  is_swapped ? comparison->b : comparison->a, is_swapped ? comparison->a : comparison->b};
}

// Adds the terms implied by `value` having the truth value `is_true`.
static void add_terms(const Lowering *lowering, int32_t value, bool is_true, int depth,
                      Conjunction *conjunction) {
    const KernelInstruction *instruction = depth < MAX_TERM_DEPTH ? lowering->definitions[value] : nullptr;
    Opcode opcode =
        instruction && instruction->opcode == KERNEL_OP_SCALAR ? instruction->scalar_op.opcode : OP_UNKNOWN;
    bool is_logical = opcode != OP_UNKNOWN &&
                      get_value_type(lowering->kernel->module, instruction->a)->element == TYPE_PRED;
    if (is_logical && opcode == OP_CONVERT) {
        add_terms(lowering, instruction->a, is_true, depth + 1, conjunction);
    } else if (is_logical && instruction->b >= 0 && opcode == (is_true ? OP_AND : OP_OR)) {
        add_terms(lowering, instruction->a, is_true, depth + 1, conjunction);
        add_terms(lowering, instruction->b, is_true, depth + 1, conjunction);
    } else if (is_logical && instruction->b >= 0 && opcode == OP_XOR &&
               lowering->is_constant[instruction->b]) {
        add_terms(lowering, instruction->a, is_true == is_constant_value(lowering, instruction->b, 0),
                  depth + 1, conjunction);
    } else if (conjunction->term_count < MAX_TERMS) {
        Term term = opcode == OP_COMPARE ? make_comparison_term(instruction, is_true)
                                         : (Term){TERM_NONZERO, is_true, value, value};
        conjunction->terms[conjunction->term_count++] = term;
        if (term.kind == TERM_EQUAL && is_constant_value(lowering, term.rhs, 0))
            add_terms(lowering, term.lhs, !term.is_true, depth + 1, conjunction);
    }
}

static bool are_terms_contradictory(const Lowering *lowering, Term a, Term b) {
    if (a.kind != b.kind || a.lhs != b.lhs)
        return false;
    if (a.rhs == b.rhs)
        return a.is_true != b.is_true;
    return a.kind == TERM_EQUAL && a.is_true && b.is_true && lowering->is_constant[a.rhs] &&
           lowering->is_constant[b.rhs];
}

static bool are_exclusive(const Lowering *lowering, const Conjunction *a, const Conjunction *b) {
    for (int i = 0; i < a->term_count; i++)
        for (int k = 0; k < b->term_count; k++)
            if (are_terms_contradictory(lowering, a->terms[i], b->terms[k]))
                return true;
    return false;
}

void find_exclusive_branches(const Lowering *lowering, KernelRegion *region) {
    Conjunction recent[MAX_BRANCH_DISTANCE];
    for (int i = 0, branch_count = 0; i < region->instructions.count; i++) {
        KernelInstruction *branch = &region->instructions.items[i];
        if (branch->opcode != KERNEL_OP_IF)
            continue;
        branch->list = (IntList){};
        Conjunction conjunction = {.instruction_index = i};
        add_terms(lowering, branch->a, true, 0, &conjunction);
        for (int k = 0; k < branch_count && k < MAX_BRANCH_DISTANCE; k++)
            if (are_exclusive(lowering, &recent[k], &conjunction)) {
                PUSH(lowering->ctx, &branch->list, recent[k].instruction_index);
                PUSH(lowering->ctx, &region->instructions.items[recent[k].instruction_index].list, i);
            }
        recent[branch_count++ % MAX_BRANCH_DISTANCE] = conjunction;
    }
}
