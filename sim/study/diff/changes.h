// What changed between two runs.
#pragma once

#include "study/diff/match.h"
#include "study/diff/side.h"

// Relative tolerance for equal times. Saved results are rounded.
constexpr double SAME_TIME_TOLERANCE = 1e-9;

typedef enum {
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_MODIFIED, // different work
    CHANGE_RETIMED,  // same work, different time
    CHANGE_NONE,     // this kind and CHANGE_UNKNOWN are counted but not listed
    CHANGE_UNKNOWN,  // its match may be among the ops omitted from a saved result
    CHANGE_KIND_COUNT
} ChangeKind;

typedef struct {
    OpPair pair;
    ChangeKind kind;
    const char *description; // nullptr unless `kind` is CHANGE_MODIFIED
    double change_s;
    int pair_index;
} OpChange;

typedef struct {
    LIST(OpChange) listed; // by descending absolute change
    double counts[CHANGE_KIND_COUNT], change_s[CHANGE_KIND_COUNT];
    double step_change_s;
} OpChanges;

OpChanges find_changes(Context *ctx, const DiffSide *a, const DiffSide *b);

// Returns `second_s` - `first_s`, or 0 if they are equal within SAME_TIME_TOLERANCE.
double compute_time_change(double first_s, double second_s);

// Whether the step times differ, but by less than the uncertainty of their ratio.
bool is_change_within_error(const DiffSide *a, const DiffSide *b);

// Returns the most significant difference in work between matched ops, such as "runs 32 times, not 16", or
// nullptr if there is none.
const char *describe_work_difference(Context *ctx, const DiffOp *a, const DiffOp *b);
