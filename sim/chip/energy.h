// Activity-based energy model and component-based area model. The parameters are in configs/technology/.
#pragma once

#include "chip/cost.h"

// Activity counts of one device.
typedef struct {
    double macs, integer_macs, fp8_macs; // one per bf16 pass; a 4-bit MAC counts 0.5
    double vector_ops, vmem_bytes, hbm_bytes, link_bytes;
} Activity;

void add_op_activity(Activity *activity, const Chip *chip, const Instruction *op, const OpCost *cost,
                     double multiplier);

typedef enum {
    ENERGY_MXU,
    ENERGY_VPU,
    ENERGY_VMEM,
    ENERGY_HBM,
    ENERGY_LINKS,
    ENERGY_STATIC,
    ENERGY_UNIT_COUNT
} EnergyUnit;

extern const char *const energy_unit_names[ENERGY_UNIT_COUNT];

typedef struct {
    double joules[ENERGY_UNIT_COUNT], total_j; // of one device
    double area_mm2, relative_area;            // at 7 nm; and relative to the baseline chip
} EnergyAndArea;

EnergyAndArea estimate_energy_and_area(Context *ctx, const Chip *chip, const Activity *activity,
                                       double time_s);
