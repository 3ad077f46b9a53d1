// Detects a saved result, and rejects one whose format is newer than REPORT_FORMAT.
#include "report/saved.h"

bool is_saved_result(const json_t *root) {
    return json_is_string(get_json(root, "command")) && json_is_number(get_json(root, "format"));
}

void require_known_format(Context *ctx, const char *file, const json_t *saved) {
    if (get_number(saved, "format") > REPORT_FORMAT)
        fail(ctx, "%s: saved by a newer tpusim, in format %.0f; this one reads up to %d", file,
             get_number(saved, "format"), REPORT_FORMAT);
}
