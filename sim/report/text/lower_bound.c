#include "report/text/lower_bound.h"

#include "base/text.h"
#include "base/units.h"

const char *get_time_qualifier(const json_t *report) {
    return get_bool(report, "step_time_is_lower_bound") ? "at least " : "";
}

StringList describe_lower_bound_causes(Context *ctx, const json_t *report) {
    constexpr size_t MAX_LISTED_CAUSES = 5;
    const json_t *causes = get_json(report, "lower_bound_causes");
    size_t cause_count = json_array_size(causes);
    StringList sentences = {};
    for (size_t i = 0; i < cause_count && i < MAX_LISTED_CAUSES; i++)
        PUSH(ctx, &sentences, make_printable(ctx, get_string(json_array_get(causes, i), "message")));
    if (cause_count > MAX_LISTED_CAUSES)
        PUSH(ctx, &sentences, format_string(ctx, "--json lists all %zu causes.", cause_count));
    return sentences;
}

const char *describe_lower_bound(Context *ctx, const json_t *report) {
    if (!get_bool(report, "step_time_is_lower_bound"))
        return "";
    return format_string(ctx, "The step takes at least %s. %s",
                         format_seconds(ctx, require_number(ctx, report, "step_time_s")),
                         join_strings(ctx, describe_lower_bound_causes(ctx, report), " "));
}
