// Energy is the sum of each activity count times its energy at 7 nm, scaled to the chip's published power.
// Area is the sum of the components' areas.
#include "chip/energy.h"

#include <math.h>

#include "base/settings.h"
#include "chip/mxu.h"

const char *const energy_unit_names[ENERGY_UNIT_COUNT] = {"mxu", "vpu", "vmem", "hbm", "links", "static"};

// Returns the first matmul in `op`. Returns nullptr for a kernel or a fusion without a body, whose MACs are
// assumed to be bf16.
static const Instruction *find_matmul(const Instruction *op) {
    if (get_op_kind(op) == KIND_MATMUL)
        return op;
    if (!is_fusion_with_body(op))
        return nullptr;
    InstructionList body = op->called.items[0]->instructions;
    for (int i = 0; i < body.count; i++)
        if (get_op_kind(body.items[i]) == KIND_MATMUL)
            return body.items[i];
    return nullptr;
}

// Counts only useful MACs, since zero padding causes little switching activity.
static void add_macs(Activity *activity, const Chip *chip, const Instruction *op, double macs) {
    const Instruction *matmul = find_matmul(op);
    if (!matmul) {
        activity->macs += macs;
        return;
    }
    ElementType lhs = get_operand(matmul, 0)->shape->type, rhs = get_operand(matmul, 1)->shape->type;
    TypeInfo wider = element_types[element_types[lhs].bits > element_types[rhs].bits ? lhs : rhs];
    if (wider.bits > 8 || needs_conversion(chip, lhs) || needs_conversion(chip, rhs))
        activity->macs += macs * (double)get_gemm_shape(chip, matmul).pass_count;
    else if (wider.kind == NUMBER_FLOAT)
        activity->fp8_macs += macs * wider.bits / 8;
    else
        activity->integer_macs += macs * wider.bits / 8;
}

// Returns the ALU count of one TensorCore.
static double count_vector_alus(const Chip *chip) {
    return (double)chip->vpu_alus * chip->vpu_sublanes * LANES;
}

static double count_vector_ops(const Chip *chip, double busy_s) {
    return busy_s * chip->clock * count_vector_alus(chip) * chip->vpu_efficiency * get_cores_per_device(chip);
}

void add_op_activity(Activity *activity, const Chip *chip, const Instruction *op, const OpCost *cost,
                     double multiplier) {
    if (cost->flops > 0)
        add_macs(activity, chip, op, multiplier * cost->flops / 2);
    activity->vector_ops += multiplier * count_vector_ops(chip, cost->vpu_s);
    activity->vmem_bytes += multiplier * compute_vmem_bytes(cost);
}

typedef struct {
    Context *ctx;
    const Settings *parameters;
} Technology;

static double get_technology_parameter(const Technology *technology, const char *name) {
    double value = 0;
    ASSERT(technology->ctx,
           !parse_quantity(get_setting(technology->parameters, name, "0"), UNIT_NONE, &value));
    return value;
}

// Each input is reused by a row of PEs and each result is accumulated by a column, so a larger MXU moves
// fewer bytes per MAC. VMEM energy per byte grows as the eighth root of its size, fitted to the SRAMs in
// Jouppi et al., "Ten Lessons".
static void set_dynamic_energy(double *joules, const Technology *technology, const Chip *chip,
                               const Activity *activity) {
    const double input_bytes = 2, result_bytes = 4, picojoule = 1e-12;
    double macs = activity->macs + activity->integer_macs + activity->fp8_macs;
    double array_bytes = macs * (input_bytes / chip->mxu_columns + result_bytes / chip->mxu_rows);
    double vmem_energy_scale = chip->baseline ? pow(chip->vmem_size / chip->baseline->vmem_size, 1.0 / 8) : 1;
    joules[ENERGY_MXU] = activity->macs * get_technology_parameter(technology, "mac") +
                         activity->integer_macs * get_technology_parameter(technology, "integer-mac") +
                         activity->fp8_macs * get_technology_parameter(technology, "fp8-mac") +
                         array_bytes * get_technology_parameter(technology, "grid-byte");
    joules[ENERGY_VPU] = activity->vector_ops * get_technology_parameter(technology, "vector-op");
    joules[ENERGY_VMEM] =
        activity->vmem_bytes * get_technology_parameter(technology, "vmem-byte") * vmem_energy_scale;
    joules[ENERGY_HBM] = activity->hbm_bytes * get_technology_parameter(technology, "hbm-byte");
    joules[ENERGY_LINKS] = activity->link_bytes * get_technology_parameter(technology, "link-byte");
    for (int unit = 0; unit < ENERGY_STATIC; unit++)
        joules[unit] *= picojoule;
}

// Returns the dynamic power at full load, assumed to be 100% MXU, 50% HBM and 25% vector unit utilization.
static double estimate_baseline_busy_watts(const Technology *technology, const Chip *baseline_chip) {
    double hbm_bytes = baseline_chip->hbm_bandwidth / 2, joules[ENERGY_UNIT_COUNT], watts = 0;
    Activity per_second = {.macs = compute_chip_peak_flops(baseline_chip) / 2,
                           .vector_ops = count_vector_ops(baseline_chip, 0.25) * baseline_chip->devices,
                           .vmem_bytes = 2 * hbm_bytes,
                           .hbm_bytes = hbm_bytes};
    set_dynamic_energy(joules, technology, baseline_chip, &per_second);
    for (int unit = 0; unit < ENERGY_STATIC; unit++)
        watts += joules[unit];
    return watts;
}

static double estimate_area(const Technology *technology, const Chip *chip) {
    const double mebibyte = 0x1p20, terabyte = 1e12;
    double macs_per_cycle = compute_chip_peak_flops(chip) / 2 / chip->clock;
    double sram_mib = (chip->cores * chip->vmem_size + chip->cmem_size) / mebibyte;
    double area = macs_per_cycle * get_technology_parameter(technology, "mac-area");
    area += sram_mib * get_technology_parameter(technology, "sram-mib-area");
    area += chip->cores * count_vector_alus(chip) * get_technology_parameter(technology, "alu-area");
    area += chip->cores * chip->vmem_bandwidth / terabyte *
            get_technology_parameter(technology, "vmem-tb-per-s-area");
    area += chip->hbm_bandwidth / terabyte * get_technology_parameter(technology, "hbm-tb-per-s-area");
    area += chip->ici_links * chip->ici_link_bandwidth / terabyte *
            get_technology_parameter(technology, "link-tb-per-s-area");
    return area + get_technology_parameter(technology, "other-area");
}

// Static power is proportional to area. Dynamic energy is scaled so that the baseline chip draws busy_power
// at full load.
EnergyAndArea estimate_energy_and_area(Context *ctx, const Chip *chip, const Activity *activity,
                                       double time_s) {
    Technology technology = {ctx, read_builtin_settings(ctx, "technology", "7nm", "")};
    const Chip *baseline_chip = chip->baseline ? chip->baseline : chip;
    EnergyAndArea result = {.area_mm2 = estimate_area(&technology, chip)};
    result.relative_area = result.area_mm2 / estimate_area(&technology, baseline_chip);
    double scale = fmax(chip->busy_power - chip->idle_power, 0) /
                   estimate_baseline_busy_watts(&technology, baseline_chip);
    set_dynamic_energy(result.joules, &technology, chip, activity);
    for (int unit = 0; unit < ENERGY_STATIC; unit++)
        result.joules[unit] *= scale;
    result.joules[ENERGY_STATIC] = chip->idle_power * result.relative_area * time_s / chip->devices;
    for (int unit = 0; unit < ENERGY_UNIT_COUNT; unit++)
        result.total_j += result.joules[unit];
    return result;
}
