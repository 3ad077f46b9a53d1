// The frames of a cycle trace as plain text, which the command line animates.
#pragma once

#include "base/json.h"

// Adds `screens`, one for each frame of the report's dataflow. An array that is wider than `line_width`,
// unless that is 0, is drawn in bands of its columns.
void put_systolic_frames(Context *ctx, json_t *report, int line_width);
