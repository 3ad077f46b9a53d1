// A list or a distribution is expanded only when an array of a known length needs its values.
#include "kernel/data/user_values.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"

const char *const user_values_kind_names[] = {[USER_VALUES_EVEN] = "even",
                                              [USER_VALUES_ZIPF] = "zipf",
                                              [USER_VALUES_UNIFORM] = "uniform",
                                              [USER_VALUES_RANGE] = "range"};

// Zipf split: parts[i] is proportional to 1 / (i + 1)^exponent. Rounding the prefix sum keeps the total
// exact.
static void split_total(double total, double exponent, int64_t count, double *parts) {
    double total_weight = 0, cumulative_weight = 0, assigned = 0;
    for (int64_t i = 0; i < count; i++)
        total_weight += pow((double)(i + 1), -exponent);
    for (int64_t i = 0; i < count; i++) {
        cumulative_weight += pow((double)(i + 1), -exponent);
        parts[i] = round(total * cumulative_weight / total_weight) - assigned;
        assigned += parts[i];
    }
}

const double *expand_user_values(Context *ctx, const UserValues *user_values, const char *name, int64_t count,
                                 double total) {
    if (user_values->kind == USER_VALUES_LIST && user_values->count != count && user_values->count != 1)
        fail_usage(ctx, "--operand-values %s: %s has %" PRId64 " elements, and %" PRId64 " are given",
                   user_values->pattern, name, count, user_values->count);
    double *values = NEW_ARRAY(ctx, double, count + 1);
    uint64_t seed = 0;
    if (user_values->kind == USER_VALUES_EVEN || user_values->kind == USER_VALUES_ZIPF) {
        if (user_values->total == 0 && total == 0)
            fail_usage(ctx, "--operand-values %s: specify the sum of %s, as in %s:4096", user_values->pattern,
                       name, user_values_kind_names[user_values->kind]);
        split_total(user_values->total > 0 ? user_values->total : total, user_values->exponent, count,
                    values);
        return values;
    }
    for (int64_t i = 0; i < count; i++) {
        if (user_values->kind == USER_VALUES_UNIFORM)
            values[i] = (double)draw_random_integer(&seed, user_values->low, user_values->high);
        else if (user_values->kind == USER_VALUES_RANGE)
            values[i] = (double)i;
        else
            values[i] = user_values->list[i % user_values->count];
    }
    return values;
}
