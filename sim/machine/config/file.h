// The key-value lines of a configuration file, before validation.
#pragma once

#include "base/file.h"
#include "base/list.h"

typedef struct {
    const char *key; // "section.name"
    const char *value;
    const char *origin; // what follows the '|', or nullptr
    Position position;
} ConfigLine;

typedef LIST(ConfigLine) ConfigLines;

ConfigLines read_config_lines(Context *ctx, Source source);
