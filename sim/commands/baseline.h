// The options that one side of a diff inherits when the other side is a saved result.
#pragma once

#include "base/json.h"
#include "commands/command.h"

// Prepends to `request` each option of `saved` that `command` accepts, that applies to the request's input
// and that the request does not override.
void apply_baseline_options(Context *ctx, const Command *command, const json_t *saved, Request *request);
