// Lists each distinct warning of a study's rows, with its row count.
#include "report/text/text.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

constexpr int MAX_LISTED_WARNINGS = 5;

typedef struct {
    const char *text;
    int row_count;
} WarningCount;

typedef LIST(WarningCount *) WarningCounts;

static WarningCounts count_warnings(Context *ctx, const json_t *report) {
    WarningCounts counts = {0};
    Map by_text = {0};
    StringList report_warnings = get_strings(ctx, report, "warnings");
    for (int i = 0; i < report_warnings.count; i++)
        map_put(ctx, &by_text, report_warnings.items[i], strlen(report_warnings.items[i]),
                NEW(ctx, WarningCount));
    const json_t *rows = get_json(report, "rows");
    for (size_t row = 0; row < json_array_size(rows); row++) {
        StringList row_warnings = get_strings(ctx, json_array_get(rows, row), "warnings");
        for (int i = 0; i < row_warnings.count; i++) {
            WarningCount *first = NEW(ctx, WarningCount);
            first->text = row_warnings.items[i];
            WarningCount *warning = map_add(ctx, &by_text, first->text, strlen(first->text), first);
            if (warning == first)
                PUSH(ctx, &counts, first);
            warning->row_count++;
        }
    }
    return counts;
}

void render_row_warnings(Buffer *out, const json_t *report, const char *noun) {
    WarningCounts warnings = count_warnings(out->ctx, report);
    for (int shown_count = 0; shown_count < warnings.count && shown_count < MAX_LISTED_WARNINGS;
         shown_count++) {
        WarningCount *top_warning = warnings.items[0];
        for (int i = 1; i < warnings.count; i++)
            if (warnings.items[i]->row_count > top_warning->row_count)
                top_warning = warnings.items[i];
        buffer_printf(out, "%s%d %s%s: %s\n", shown_count ? "" : "\n", top_warning->row_count, noun,
                      top_warning->row_count == 1 ? "" : "s", make_printable(out->ctx, top_warning->text));
        top_warning->row_count = 0;
    }
}
