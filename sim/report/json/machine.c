// Slices, generations and configurations, each value with its source.
#include <string.h>

#include "base/text.h"
#include "machine/config/keys.h"
#include "report/json/writers.h"

void put_slice(Context *ctx, json_t *object, const Chip *chip, const Slice *slice) {
    put_string(ctx, object, "name", slice->name);
    put_string(ctx, object, "generation", chip->generation);
    put_string(ctx, object, "shape", format_slice_shape(ctx, slice));
    json_t *wraps = put_array(ctx, object, "wraps");
    for (int axis = 0; axis < slice->axis_count; axis++)
        put_bool(ctx, wraps, nullptr, slice->wraps[axis]);
    put_bool(ctx, object, "twisted", slice->is_twisted);
    if (slice->graph_topology)
        put_count(ctx, object, "cables", slice->graph_topology->edges.count);
    put_count(ctx, object, "chips", slice->chip_count);
    put_count(ctx, object, "hosts", slice->host_count);
    put_count(ctx, object, "devices", slice->device_count);
    put_count(ctx, object, "devices_per_chip", chip->devices);
}

static const char *format_cloud_name(Context *ctx, const Chip *chip, int chip_count) {
    return format_string(ctx, "%s-%d", split_string(ctx, chip->slice_prefixes, ',').items[0],
                         chip_count * chip->cores);
}

static void put_generation(Context *ctx, json_t *object, const Chip *chip) {
    put_string(ctx, object, "name", chip->generation);
    put_number(ctx, object, "peak_flops_per_s", compute_chip_peak_flops(chip));
    put_count(ctx, object, "hbm_size_bytes", chip->hbm_size);
    put_number(ctx, object, "hbm_bandwidth", chip->hbm_bandwidth);
    put_number(ctx, object, "ici_link_bandwidth", chip->ici_link_bandwidth);
    put_count(ctx, object, "axes", chip->slice_axes);
    put_bool(ctx, object, "provisional", chip->provisional);
    put_bool(ctx, object, "boardfly", chip->slice_network == NETWORK_BOARDFLY);
    put_count(ctx, object, "devices_per_chip", chip->devices);
    put_count(ctx, object, "pod_chips", chip->pod_chips);
    put_number(ctx, object, "price_per_chip_hour_usd", chip->price_per_hour);
    put_string(ctx, object, "smallest_slice", format_cloud_name(ctx, chip, chip->smallest_slice));
    put_string(ctx, object, "largest_slice", format_cloud_name(ctx, chip, chip->pod_chips));
    json_t *types = put_array(ctx, object, "machine_types");
    StringList names = split_string(ctx, chip->machine_types, ',');
    for (int i = 0; i < names.count && strcmp(chip->machine_types, "none") != 0; i++)
        put_string(ctx, types, nullptr, names.items[i]);
}

static void put_slice_shapes(Context *ctx, json_t *list, const Chip *chip, int chip_count,
                             bool lists_all_shapes) {
    SliceList slices = list_slices_with_chip_count(ctx, chip, chip_count);
    for (int i = 0; i < slices.count && (lists_all_shapes || !i); i++) {
        Slice slice = slices.items[i];
        slice.name = i ? slice.name : format_cloud_name(ctx, chip, chip_count);
        json_t *object = put_object(ctx, list, nullptr);
        put_slice(ctx, object, chip, &slice);
        put_bool(ctx, object, "twistable", can_twist_slice(chip, &slice));
    }
}

void put_generations(Context *ctx, json_t *report, const Machine *machine, bool matches_size,
                     bool lists_all) {
    json_t *generations = put_array(ctx, report, "generations"), *slices = put_array(ctx, report, "slices");
    StringList names = list_generations(ctx);
    for (int i = 0; i < names.count; i++) {
        if (machine && strcmp(machine->chip.generation, names.items[i]) != 0)
            continue;
        Chip chip = load_chip(ctx, names.items[i]);
        put_generation(ctx, put_object(ctx, generations, nullptr), &chip);
        for (int chip_count = 1; chip_count <= chip.pod_chips && (machine || lists_all); chip_count++) {
            bool is_common_size = !(chip_count & (chip_count - 1)) || chip_count == chip.pod_chips;
            if (machine && matches_size ? chip_count == machine->slice.chip_count
                                        : is_common_size || lists_all)
                put_slice_shapes(ctx, slices, &chip, chip_count, lists_all || matches_size);
        }
    }
}

static void put_config_value(Context *ctx, json_t *values, const Chip *chip, const ChipKey *key) {
    const char *origin = chip->origin[key - chip_keys] ? chip->origin[key - chip_keys] : "unset";
    size_t basis_length = strcspn(origin, ":");
    json_t *value = put_object(ctx, values, nullptr);
    put_string(ctx, value, "key", key->name);
    if (key->kind == VALUE_TYPE_TEXT || key->kind == VALUE_TYPE_CHOICE)
        put_string(ctx, value, "value", format_key_value(ctx, chip, key));
    else
        put_count(ctx, value, "value", get_key_number(chip, key));
    put_string(ctx, value, "text", format_key_value(ctx, chip, key));
    put_string(ctx, value, "meaning", key->description);
    put_string(ctx, value, "basis", copy_string(ctx, origin, basis_length));
    put_string(ctx, value, "source", origin + basis_length + strspn(origin + basis_length, ": "));
}

static bool is_same_section(const char *a, const char *b) {
    return !strncmp(a, b, strcspn(a, ".") + 1);
}

// Writes the configuration values grouped by section, in order of first declaration.
static void put_config_values(Context *ctx, json_t *values, const Chip *chip) {
    bool is_written[CHIP_KEY_COUNT] = {0};
    for (int first = 0; first < CHIP_KEY_COUNT; first++)
        for (int i = first; i < CHIP_KEY_COUNT; i++)
            if (!is_written[i] && is_same_section(chip_keys[first].name, chip_keys[i].name)) {
                put_config_value(ctx, values, chip, &chip_keys[i]);
                is_written[i] = true;
            }
}

void put_machine_description(Context *ctx, json_t *report, const Machine *machine) {
    const Chip *chip = &machine->chip;
    json_t *slice = put_object(ctx, report, "slice");
    put_slice(ctx, slice, chip, &machine->slice);
    put_count(ctx, slice, "slices", machine->slice_count);

    double chip_count = (double)machine->slice_count * machine->slice.chip_count;
    json_t *total = put_object(ctx, report, "total");
    put_number(ctx, report, "chip_peak_flops_per_s", compute_chip_peak_flops(chip));
    put_number(ctx, total, "peak_flops_per_s", chip_count * compute_chip_peak_flops(chip));
    put_count(ctx, total, "hbm_size_bytes", chip_count * chip->hbm_size);
    put_number(ctx, total, "hbm_bandwidth", chip_count * chip->hbm_bandwidth);
    put_number(ctx, total, "price_per_hour_usd", chip_count * chip->price_per_hour);
    put_config_values(ctx, put_array(ctx, report, "config"), chip);
}
