// Lists of `key = value` pairs, and the built-in INI files in configs/ that hold them.
#pragma once

#include "base/list.h"

typedef struct {
    const char *name, *value;
} Setting;

typedef LIST(Setting) Settings;

// Neither string is copied.
void add_setting(Context *ctx, Settings *settings, const char *name, const char *value);
void append_settings(Context *ctx, Settings *settings, const Settings *overrides);
void remove_setting(Settings *settings, const char *name);

// Returns the last value of `name`, or `default_value`.
const char *get_setting(const Settings *settings, const char *name, const char *default_value);
bool has_setting(const Settings *settings, const char *name);

// Returns the names, without the suffix, of the INI files in configs/`directory`.
StringList list_builtin_files(Context *ctx, const char *directory);

// `section` is "" for the lines before any header. Returns nullptr if there is no such file.
Settings *read_builtin_settings(Context *ctx, const char *directory, const char *name, const char *section);
