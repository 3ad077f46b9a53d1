// The two kinds of input to `diff`.
#pragma once

#include "commands/request.h"
#include "study/diff/side.h"

// Loads the request's input if it is a saved result. Otherwise returns nullptr and stores the content in
// `request`, since a pipe can be read only once.
DiffSide *load_saved_side(Context *ctx, Request *request);

// Simulates the request's program or model.
DiffSide *simulate_diff_side(Context *ctx, const Request *request);
