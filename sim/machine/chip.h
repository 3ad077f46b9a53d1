// The parameters of one generation, from configs/ and the user's overrides.
#pragma once

#include "base/file.h"
#include "base/list.h"
#include "base/units.h"

enum {
#define QUANTITY(field, ...) KEY_##field,
#define COUNT QUANTITY
#define TEXT QUANTITY
#define CHOICE QUANTITY
#include "machine/config/all.def"
#undef QUANTITY
#undef COUNT
#undef TEXT
#undef CHOICE
    CHIP_KEY_COUNT
};

// The values of compiler.overlap and compiler.offload.
enum { OVERLAP_AUTO, OVERLAP_ALWAYS };
enum { OFFLOAD_NEVER, OFFLOAD_AUTO, OFFLOAD_BY_SIZE, OFFLOAD_ALWAYS };

enum { NETWORK_TORUS, NETWORK_BOARDFLY }; // of slice.network

typedef struct Chip {
    const struct Chip *baseline;            // the chip before overrides; nullptr if there are none
    const char *generation;                 // "v6e", or the name that a --config file gives its chip
    bool modified;                          // by --set or --config
    const char *origin[CHIP_KEY_COUNT];     // "published: XProf"; nullptr for a key that no file has set
    bool is_user_specified[CHIP_KEY_COUNT]; // set to an absolute value, so never scaled with another key
#define QUANTITY(field, key, unit, lowest, highest, meaning) double field;
#define COUNT(field, key, lowest, highest, meaning) int field;
#define TEXT(field, key, meaning) const char *field;
#define CHOICE(field, key, names, meaning) int field;
#include "machine/config/all.def"
#undef QUANTITY
#undef COUNT
#undef TEXT
#undef CHOICE
} Chip;

// The built-in generations, oldest first.
StringList list_generations(Context *ctx);
Chip load_chip(Context *ctx, const char *generation);

// Returns the built-in generation for a slice name's `prefix` ("v5e" for "v5litepod"), or nullptr.
const char *find_generation_by_prefix(Context *ctx, const char *prefix);

// Reads a user's configuration file. The chip's `generation` is config.name, or else config.base, which
// defaults to `default_base` (may be nullptr).
Chip read_chip_config(Context *ctx, Source source, const char *default_base, bool *has_custom_name);

// Applies one override, such as ("hbm.bandwidth", "2TB/s"), or ("vmem.size", "2x") for twice the current
// value, and scales the dependent keys.
void set_chip_key(Context *ctx, Chip *chip, const char *key, const char *value);

// Returns chip.validation_note, qualified if the chip has overrides.
const char *get_validation_note(Context *ctx, const Chip *chip);

static inline int get_cores_per_device(const Chip *chip) {
    return chip->cores / chip->devices;
}

static inline double get_device_hbm_size(const Chip *chip) {
    return chip->hbm_size / chip->devices;
}

// Returns the chip's peak bf16 FLOP/s: each PE does one multiply-add per input row.
static inline double compute_chip_peak_flops(const Chip *chip) {
    return 2 * chip->clock * chip->cores * chip->mxu_count * chip->mxu_rows * chip->mxu_columns *
           chip->mxu_input_rows;
}

// Returns the size of the chip's vector register in units of 8 sublanes, in which vector work is counted.
static inline double get_register_scale(const Chip *chip) {
    return chip->vpu_sublanes / 8.0;
}

// Returns the raw bandwidth per direction of one edge when the chip's links are divided among `degree` edges.
static inline double compute_edge_bandwidth(const Chip *chip, int degree) {
    return chip->ici_link_bandwidth * chip->ici_links / degree;
}

// Returns the payload bytes per second to one torus neighbor, per direction.
static inline double compute_ici_payload_rate(const Chip *chip) {
    return compute_edge_bandwidth(chip, 2 * chip->slice_axes) * chip->ici_efficiency;
}
