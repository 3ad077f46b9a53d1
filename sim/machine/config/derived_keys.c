// Applies an override to a key, and scales its dependent keys. Many values are stored in seconds or bytes per
// second but are physically a cycle count or a fraction of HBM bandwidth, so they scale with the clock or
// with HBM.
#include "machine/config/keys.h"

#include <math.h>
#include <string.h>

// `dependent_key` is proportional to `source_key` raised to `exponent`.
typedef struct {
    int dependent_key, source_key, exponent;
} KeyDependency;

static const KeyDependency key_dependencies[] = {
    // Quantities that scale with a component count.
    {KEY_hbm_size, KEY_hbm_stacks, 1},
    {KEY_hbm_bandwidth, KEY_hbm_stacks, 1},
    {KEY_ici_links, KEY_slice_axes, 1},
    {KEY_vmem_bandwidth, KEY_clock, 1},
    {KEY_vmem_bandwidth, KEY_vpu_sublanes, 1},
    // Fixed cycle counts on a TensorCore.
    {KEY_program_overhead, KEY_clock, -1},
    {KEY_dma_issue, KEY_clock, -1},
    {KEY_kernel_startup, KEY_clock, -1},
    {KEY_collective_startup, KEY_clock, -1},
    {KEY_collective_permute_startup, KEY_clock, -1},
    {KEY_collective_step, KEY_clock, -1},
    {KEY_collective_ring_step, KEY_clock, -1},
    {KEY_collective_message, KEY_clock, -1},
    // Bytes per cycle per TensorCore of a device.
    {KEY_collective_core_bandwidth, KEY_clock, 1},
    {KEY_collective_core_bandwidth, KEY_cores, 1},
    {KEY_collective_core_bandwidth, KEY_devices, -1},
    // Fixed cycle counts on a SparseCore.
    {KEY_sparsecore_startup, KEY_sparsecore_clock, -1},
    {KEY_collective_offload_step, KEY_sparsecore_clock, -1},
    // Fractions of one device's sustained HBM bandwidth.
    {KEY_collective_staging_bandwidth, KEY_hbm_bandwidth, 1},
    {KEY_collective_staging_bandwidth, KEY_hbm_efficiency, 1},
    {KEY_collective_staging_bandwidth, KEY_devices, -1},
    {KEY_collective_shuffle_bandwidth, KEY_hbm_bandwidth, 1},
    {KEY_collective_shuffle_bandwidth, KEY_hbm_efficiency, 1},
    {KEY_collective_shuffle_bandwidth, KEY_devices, -1},
};

static void scale_dependent_key(Context *ctx, Chip *chip, const KeyDependency *dependency, double ratio) {
    const ChipKey *key = &chip_keys[dependency->dependent_key];
    double *value = (double *)(void *)((char *)chip + key->offset);
    double scaled = dependency->exponent > 0 ? *value * ratio : *value / ratio;
    *value = fmin(fmax(scaled, key->min_value), key->max_value);
    const char **origin = &chip->origin[dependency->dependent_key];
    const char *note = format_string(ctx, "; scaled with %s", chip_keys[dependency->source_key].name);
    if (*origin && !strstr(*origin, note))
        *origin = format_string(ctx, "%s%s", *origin, note);
}

static void scale_dependent_keys(Context *ctx, Chip *chip, int source_key, double ratio) {
    for (int i = 0; i < COUNT_OF(key_dependencies); i++) {
        const KeyDependency *dependency = &key_dependencies[i];
        if (dependency->source_key != source_key || chip->is_user_specified[dependency->dependent_key])
            continue;
        scale_dependent_key(ctx, chip, dependency, ratio);
        scale_dependent_keys(ctx, chip, dependency->dependent_key, pow(ratio, dependency->exponent));
    }
}

// Setting collective.offload_bytes implies compiler.offload=by-size, or never if the value is 0.
static void derive_offload_policy(Chip *chip) {
    if (chip->is_user_specified[KEY_offload_policy])
        return;
    chip->offload_policy = chip->collective_offload_bytes > 0 ? OFFLOAD_BY_SIZE : OFFLOAD_NEVER;
    chip->origin[KEY_offload_policy] = "user: implied by collective.offload_bytes";
}

const char *override_key(Context *ctx, Chip *chip, const ChipKey *key, const char *text, const char *origin) {
    int index = (int)(key - chip_keys);
    Chip before = *chip;
    if (!chip->baseline)
        chip->baseline = copy_array(ctx, &before, 1, sizeof before);
    const char *error = assign_key(ctx, chip, key, text);
    if (error)
        return error;
    chip->origin[index] = origin;
    if (!is_multiplier(text))
        chip->is_user_specified[index] = true;
    bool is_number = key->kind == VALUE_TYPE_QUANTITY || key->kind == VALUE_TYPE_COUNT;
    if (is_number && get_key_number(chip, key) != get_key_number(&before, key))
        scale_dependent_keys(ctx, chip, index, get_key_number(chip, key) / get_key_number(&before, key));
    // Enabling collective.engine also enables offloading.
    bool adds_engine = index == KEY_has_collective_engine && chip->has_collective_engine;
    if (adds_engine && chip->offload_policy == OFFLOAD_NEVER)
        chip->offload_policy = OFFLOAD_AUTO;
    if (index == KEY_collective_offload_bytes)
        derive_offload_policy(chip);
    return nullptr;
}

void set_chip_key(Context *ctx, Chip *chip, const char *key, const char *value) {
    const ChipKey *found = find_chip_key(key);
    if (!found && is_retired_key(ctx, key))
        return;
    if (!found)
        fail_usage(ctx, "--set: %s", format_unknown_key_error(ctx, key));
    const char *error = override_key(ctx, chip, found, value, "user: --set");
    if (error)
        fail_usage(ctx, "--set %s=%s: %s", key, value, error);
    chip->modified = true;
}
