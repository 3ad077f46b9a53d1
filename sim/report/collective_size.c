// Formats a collective's size, for reports and op notes.
#include "report/collective_size.h"

#include "base/units.h"

const char *format_collective_size(Context *ctx, CollectiveKind kind, double operand_bytes,
                                   double member_count) {
    if ((kind != COLLECTIVE_ALL_GATHER && kind != COLLECTIVE_REDUCE_SCATTER) || member_count < 2)
        return format_bytes(ctx, operand_bytes);
    double array_bytes = kind == COLLECTIVE_ALL_GATHER ? operand_bytes * member_count : operand_bytes;
    return format_string(ctx, "%s (%s x %s)", format_bytes(ctx, array_bytes), format_count(ctx, member_count),
                         format_bytes(ctx, array_bytes / member_count));
}

const char *format_collective_note(Context *ctx, const Collective *collective, const char *algorithm) {
    int member_count = collective->groups->count ? get_group_size(collective->groups, 0) : 1;
    return format_string(ctx, "%s of %s, %s", get_collective_name(collective->kind),
                         format_collective_size(ctx, collective->kind, collective->bytes, member_count),
                         algorithm);
}
