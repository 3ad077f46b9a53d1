// The settings of a MaxText YAML file, merged as MaxText merges them: its base_config, then the file, then
// the model file that model_name selects.
#pragma once

#include "base/file.h"
#include "base/list.h"

typedef struct {
    const char *key;   // in lower case
    const char *value; // in lower case; "" for a sequence or a mapping
    int item_count;    // of a sequence
    Position position;
} MaxTextSetting;

typedef struct {
    Context *ctx;
    const char *name;
    LIST(MaxTextSetting) settings; // the last value of a key wins
} MaxTextFile;

// Fails for a misspelled key and for an unknown model_name.
MaxTextFile read_maxtext_file(Context *ctx, Source text);

// Returns nullptr if `key` is absent.
const MaxTextSetting *find_maxtext_setting(const MaxTextFile *file, const char *key);

const char *get_maxtext_string(const MaxTextFile *file, const char *key, const char *fallback);
double get_maxtext_number(const MaxTextFile *file, const char *key, double fallback);
bool get_maxtext_bool(const MaxTextFile *file, const char *key, bool fallback);

// Fails with "FILE:LINE: KEY: VALUE " and `reason`.
[[noreturn]] void fail_maxtext_setting(const MaxTextFile *file, const char *key, const char *reason);
