// Model files: the presets in configs/models, and Hugging Face and MaxText configurations.
#pragma once

#include "base/file.h"
#include "base/settings.h"
#include "workload/model.h"

typedef struct {
    const char *name;
    ModelFamily family;
    Settings settings; // the file's content, under the keys that configs/models uses
} Preset;

StringList list_presets(Context *ctx);

// nullptr if no preset has that name.
const Preset *find_preset(Context *ctx, const char *name);

// nullptr unless `source` is a Hugging Face config.json or a MaxText file.
const Preset *read_preset(Context *ctx, Source source);
