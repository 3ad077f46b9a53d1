// Distinguishes a result saved with --json from other JSON.
#pragma once

#include "base/json.h"

constexpr int REPORT_FORMAT = 1;

bool is_saved_result(const json_t *root);

// Fails if the format of `saved` is newer than REPORT_FORMAT.
void require_known_format(Context *ctx, const char *file, const json_t *saved);
