// The table of keys is expanded from all.def. Each key knows the offset of its field in a Chip, through which
// values are read and assigned.
#include "machine/config/keys.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "machine/placement/mesh.h"

const ChipKey chip_keys[CHIP_KEY_COUNT] = {
#define QUANTITY(field, key, unit, lowest, highest, meaning)                                                 \
    {key, meaning, offsetof(Chip, field), VALUE_TYPE_QUANTITY, unit, lowest, highest, nullptr},
#define COUNT(field, key, lowest, highest, meaning)                                                          \
    {key, meaning, offsetof(Chip, field), VALUE_TYPE_COUNT, UNIT_NONE, lowest, highest, nullptr},
#define TEXT(field, key, meaning)                                                                            \
    {key, meaning, offsetof(Chip, field), VALUE_TYPE_TEXT, UNIT_NONE, 0, 0, nullptr},
#define CHOICE(field, key, names, meaning)                                                                   \
    {key, meaning, offsetof(Chip, field), VALUE_TYPE_CHOICE, UNIT_NONE, 0, 0, names},
#include "machine/config/all.def"
};

const ChipKey *find_chip_key(const char *name) {
    int initial = tolower((unsigned char)name[0]);
    for (int i = 0; i < CHIP_KEY_COUNT; i++)
        if (chip_keys[i].name[0] == initial && !strcasecmp(chip_keys[i].name, name))
            return &chip_keys[i];
    return nullptr;
}

const char *format_unknown_key_error(Context *ctx, const char *name) {
    StringList known = {0};
    for (int i = 0; i < CHIP_KEY_COUNT; i++)
        PUSH(ctx, &known, chip_keys[i].name);
    const char *hint = suggest_name(ctx, name, known);
    return format_string(ctx, "unknown key '%s'%s", name,
                         *hint ? hint : "; `tpusim show v6e` lists the keys");
}

double get_key_number(const Chip *chip, const ChipKey *key) {
    const void *field = (const char *)chip + key->offset;
    return key->kind == VALUE_TYPE_QUANTITY ? *(const double *)field : *(const int *)field;
}

static const char *format_with_unit(Context *ctx, double value, Unit unit) {
    static const struct {
        double step, first;
        const char *names[5];
    } scales[] = {
        [UNIT_BYTES] = {1024, 1, {"B", "KiB", "MiB", "GiB", "TiB"}},
        [UNIT_BANDWIDTH] = {1000, 1, {"B/s", "kB/s", "MB/s", "GB/s", "TB/s"}},
        [UNIT_FREQUENCY] = {1000, 1, {"Hz", "kHz", "MHz", "GHz", "THz"}},
        [UNIT_SECONDS] = {1000, 1e-12, {"ps", "ns", "us", "ms", "s"}},
    };
    if (unit == UNIT_NONE || value == 0)
        return format_string(ctx, "%.7g", value);
    double next_unit_threshold = scales[unit].step * (1 - 1e-9); // 999.9999999 would be printed as 1000
    int max_index = COUNT_OF(scales[unit].names) - 1;
    int index = 0;
    value /= scales[unit].first;
    while (value >= next_unit_threshold && index < max_index) {
        value /= scales[unit].step;
        index++;
    }
    return format_string(ctx, "%.7g%s", value, scales[unit].names[index]);
}

const char *format_key_value(Context *ctx, const Chip *chip, const ChipKey *key) {
    if (key->kind == VALUE_TYPE_CHOICE)
        return split_string(ctx, key->choices, ',').items[(int)get_key_number(chip, key)];
    if (key->kind != VALUE_TYPE_TEXT)
        return format_with_unit(ctx, get_key_number(chip, key), key->unit);
    return *(const char *const *)(const void *)((const char *)chip + key->offset);
}

static bool parse_multiplier(const char *text, double *factor) {
    char *end;
    *factor = strtod(text, &end);
    return end != text && isfinite(*factor) && !strcasecmp(end + strspn(end, " "), "x");
}

bool is_multiplier(const char *text) {
    double factor;
    return parse_multiplier(text, &factor);
}

// Returns the index of `text` in the choices of `key`, or -1.
static int find_choice(const ChipKey *key, const char *text) {
    const char *name = key->choices;
    for (int index = 0; *name; index++) {
        size_t length = strcspn(name, ",");
        if (strlen(text) == length && !strncasecmp(name, text, length))
            return index;
        name += length + strspn(name + length, ", ");
    }
    return -1;
}

const char *check_key_syntax(const ChipKey *key, const char *text) {
    if (key->kind == VALUE_TYPE_CHOICE)
        return find_choice(key, text) < 0 ? "not one of its choices, which `tpusim show` lists" : nullptr;
    double value;
    if (key->kind == VALUE_TYPE_TEXT || is_multiplier(text))
        return nullptr;
    return parse_quantity(text, key->unit, &value);
}

// Parses `text` into `value` and checks its range. Returns an error message, or nullptr on success.
static const char *parse_number(Context *ctx, const Chip *chip, const ChipKey *key, const char *text,
                                double *value) {
    const char *error = nullptr;
    if (parse_multiplier(text, value))
        *value *= get_key_number(chip, key);
    else
        error = parse_quantity(text, key->unit, value);
    if (key->kind == VALUE_TYPE_COUNT && (error || *value != floor(*value)))
        return "expected a whole number";
    if (error)
        return error;
    if (*value >= key->min_value && *value <= key->max_value)
        return nullptr;
    bool is_low = *value < key->min_value;
    double limit = is_low ? key->min_value : key->max_value;
    return format_string(ctx, "%s is %s the limit of %s", format_with_unit(ctx, *value, key->unit),
                         is_low ? "below" : "above", format_with_unit(ctx, limit, key->unit));
}

const char *assign_key(Context *ctx, Chip *chip, const ChipKey *key, const char *text) {
    void *field = (char *)chip + key->offset;
    if (key->kind == VALUE_TYPE_TEXT) {
        *(const char **)field = text;
        return nullptr;
    }
    if (key->kind == VALUE_TYPE_CHOICE) {
        int index = find_choice(key, text);
        if (index < 0)
            return format_string(ctx, "expected one of %s", key->choices);
        *(int *)field = index;
        return nullptr;
    }
    double value;
    const char *error = parse_number(ctx, chip, key, text, &value);
    if (error)
        return error;
    if (key->kind == VALUE_TYPE_COUNT)
        *(int *)field = (int)value;
    else
        *(double *)field = value;
    return nullptr;
}

const char *check_chip_consistency(Context *ctx, const Chip *chip) {
    if (chip->cores % chip->devices)
        return format_string(ctx, "chip.cores (%d) must be a multiple of chip.devices (%d)", chip->cores,
                             chip->devices);
    if (find_mesh_order(chip->mesh_order) == MESH_ORDER_COUNT)
        return format_string(ctx,
                             "slice.mesh_order is '%s'; expected tray, lite, cube, chiplet, quad or none",
                             chip->mesh_order);
    return nullptr;
}

const char *get_validation_note(Context *ctx, const Chip *chip) {
    if (chip->modified && chip->validated)
        return format_string(ctx, "%s, before your changes", chip->validation);
    return chip->validation;
}
