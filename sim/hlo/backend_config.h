// Reads fields of an instruction's backend_config.
#pragma once

#include "hlo/ir.h"

#include "base/json.h"

// Reads a loop's known_trip_count, or the cost_estimate of a kernel or of a fusion without a body.
void read_backend_config(Context *ctx, Instruction *instruction, Attributes *attributes);

// A backend_config can be megabytes of kernel code, so these find `quoted_key` by substring search. The first
// returns the text that starts at its value, or ""; the second returns the parsed value, or nullptr. `config`
// may be nullptr.
const char *find_backend_config_text(const char *config, const char *quoted_key);
const json_t *parse_backend_config_value(Context *ctx, const char *config, const char *quoted_key);
