// A core runs one op at a time, so the change in step time is the sum of the per-op changes plus a remainder.
#include "study/diff/changes.h"

#include <math.h>
#include <stdlib.h>

static bool is_same_time(double first_s, double second_s) {
    return fabs(second_s - first_s) <= SAME_TIME_TOLERANCE * fmax(first_s, second_s);
}

double compute_time_change(double first_s, double second_s) {
    return is_same_time(first_s, second_s) ? 0 : second_s - first_s;
}

static ChangeKind classify_change(OpPair pair, const char *description, const DiffSide *a,
                                  const DiffSide *b) {
    if (!pair.a)
        return a->unlisted_op_count > 0 ? CHANGE_UNKNOWN : CHANGE_ADDED;
    if (!pair.b)
        return b->unlisted_op_count > 0 ? CHANGE_UNKNOWN : CHANGE_REMOVED;
    if (description)
        return CHANGE_MODIFIED;
    return is_same_time(pair.a->total_s, pair.b->total_s) ? CHANGE_NONE : CHANGE_RETIMED;
}

static int compare_by_change_descending(const void *left, const void *right) {
    const OpChange *first = left, *second = right;
    if (fabs(first->change_s) != fabs(second->change_s))
        return fabs(first->change_s) < fabs(second->change_s) ? 1 : -1;
    return first->pair_index - second->pair_index;
}

OpChanges find_changes(Context *ctx, const DiffSide *a, const DiffSide *b) {
    OpChanges changes = {.step_change_s = compute_time_change(a->step_time_s, b->step_time_s)};
    OpPairs pairs = match_ops(ctx, a, b);
    for (int i = 0; i < pairs.count; i++) {
        OpPair pair = pairs.items[i];
        const char *description = pair.a && pair.b ? describe_work_difference(ctx, pair.a, pair.b) : nullptr;
        ChangeKind kind = classify_change(pair, description, a, b);
        changes.counts[kind]++;
        if (kind >= CHANGE_NONE)
            continue;
        double change_s = compute_time_change(pair.a ? pair.a->total_s : 0, pair.b ? pair.b->total_s : 0);
        changes.change_s[kind] += change_s;
        PUSH(ctx, &changes.listed, (OpChange){pair, kind, description, change_s, i});
    }
    SORT(&changes.listed, compare_by_change_descending);
    return changes;
}

bool is_change_within_error(const DiffSide *a, const DiffSide *b) {
    return !is_same_time(a->step_time_s, b->step_time_s) && !a->is_lower_bound && !b->is_lower_bound &&
           fabs(log(b->step_time_s / a->step_time_s)) <= estimate_ratio_error(&a->error, &b->error);
}
