// Fits a few of a chip's constants to the times of the ops in a profile.
#pragma once

#include "base/progress.h"
#include "machine/config/keys.h"
#include "study/validate/validate.h"

typedef struct {
    const ChipKey *key;
    double before, after;
} Adjustment;

typedef struct {
    LIST(Adjustment) adjustments; // the parameters that the fit changed
    double op_error, step_time_s; // after the adjustments
} Calibration;

Calibration calibrate_chip(Context *ctx, const Profile *profile, const Machine *machine,
                           const SimulationConfig *config, Progress progress);
