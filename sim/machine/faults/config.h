// The faults to inject. Locations are names, resolved against the fabric: see fault_spec.h.
#pragma once

#include "base/list.h"
#include "base/optional.h"

typedef struct {
    StringList dead_links, dead_switches;
    StringList slow_links, slow_chips; // LOCATION=FACTOR
    double jitter;                     // the maximum random slowdown of a chip, as a fraction
    OptionalInteger seed;              // of the jitter; 1 if unset
} FaultConfig;
