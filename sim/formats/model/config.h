// Converts a model's configuration to flags. A file in configs/architectures/ describes each model_type:
// - before any section, the flags that the type implies;
// - under [sizes], the flags that are read from the configuration, with the transformers library's defaults;
//   "none" leaves a flag unset, and "required" has no default;
// - under [TYPE], the defaults that differ for a type in its list `also`, without the suffix _text;
// - under [keys], the configuration keys whose names differ from those of other types.
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/settings.h"
#include "formats/model/maxtext_file.h"

// Returns nullptr unless `source` is a Hugging Face config.json or a MaxText model file. Fails for a model
// with an unsupported architecture or feature.
const Settings *read_model_config_flags(Context *ctx, Source source);

Settings *load_default_model_flags(Context *ctx, const char *architecture);

// Returns 0 if `flags` has no value for `name`.
int64_t get_model_size(Context *ctx, const Settings *flags, const char *name);

Settings *read_huggingface_flags(Context *ctx, const json_t *root, const char *file);

// Returns nullptr unless `text` is a MaxText file.
const Settings *read_maxtext_flags(Context *ctx, Source text);

// Adds the flags for the batch, mesh, rematerialization and dtypes.
void add_maxtext_run_flags(const MaxTextFile *file, Settings *flags);

// Adds the dtype flags that `quantization`, a quantization_config object, specifies.
void add_quantization_flags(Context *ctx, Settings *flags, const json_t *quantization, const char *file);
