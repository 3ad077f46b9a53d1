// Compares a prediction with the measured times in a profile.
#pragma once

#include "engine/simulate.h"
#include "formats/profile/profile.h"

typedef struct {
    const char *name;                                 // of an op, or of a category
    const char *category;                             // of an op
    double count;                                     // executions of an op in a step, or ops in a category
    double predicted_s, measured_s, absolute_error_s; // each summed over `count`
    const Task *task;                                 // of an op; nullptr if the prediction does not run it
} TimeComparison;

typedef LIST(TimeComparison) TimeComparisons;

typedef struct {
    TimeComparisons ops;        // by descending absolute error
    TimeComparisons categories; // by descending measured time
    TimeComparison total;
} Validation;

// Builds the slice that `config` or the profile names, or else the smallest sufficient slice of the profile's
// generation.
const Machine *build_profile_machine(Context *ctx, const Profile *profile, const MachineConfig *config);

Validation compare_with_profile(Context *ctx, const SimulationResult *result, const Profile *profile);
