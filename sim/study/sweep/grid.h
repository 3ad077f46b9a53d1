// The points of a sweep: the Cartesian product of the --vary values. The first axis varies slowest.
#pragma once

#include "machine/config/keys.h"

constexpr int MAX_SWEEP_POINTS = 100000;

typedef struct {
    const char *name;
    const char *column; // `name` as a JSON key, with underscores
    const ChipKey *key; // nullptr for an option
    StringList values;
    int stride; // distance in points between consecutive values
} SweepAxis;

typedef struct {
    LIST(SweepAxis) axes;
    int point_count; // product of the axes' value counts
} SweepGrid;

static inline const char *get_axis_value(const SweepAxis *axis, int point_index) {
    return axis->values.items[point_index / axis->stride % axis->values.count];
}

static inline bool has_only_hardware_axes(const SweepGrid *grid) {
    for (int i = 0; i < grid->axes.count; i++)
        if (!grid->axes.items[i].key)
            return false;
    return true;
}
