// A preset in configs/models may start from the default model of an architecture.
#include "workload/preset.h"

#include <string.h>

#include "base/text.h"
#include "formats/model/config.h"

StringList list_presets(Context *ctx) {
    return list_builtin_files(ctx, "models");
}

// Returns nullptr if `settings` is nullptr.
static const Preset *create_preset(Context *ctx, const char *name, const Settings *settings) {
    if (!settings)
        return nullptr;
    Preset preset = {name, FAMILY_TRANSFORMER, *settings};
    for (int family = 0; family_names[family]; family++)
        if (!strcmp(get_setting(settings, "family", ""), family_names[family]))
            preset.family = family;
    return copy_array(ctx, &preset, 1, sizeof preset);
}

const Preset *find_preset(Context *ctx, const char *name) {
    name = to_lowercase(ctx, name);
    const Settings *overrides = read_builtin_settings(ctx, "models", name, "");
    const char *architecture = overrides ? get_setting(overrides, "architecture", nullptr) : nullptr;
    if (!architecture)
        return create_preset(ctx, name, overrides);
    Settings *settings = load_default_model_flags(ctx, architecture);
    append_settings(ctx, settings, overrides);
    return create_preset(ctx, name, settings);
}

const Preset *read_preset(Context *ctx, Source source) {
    const Settings *settings = read_model_config_flags(ctx, source);
    return settings ? create_preset(ctx, get_setting(settings, "architecture", nullptr), settings) : nullptr;
}
