// Imports an HLO module from text or from a protobuf.
#pragma once

#include "base/file.h"
#include "hlo/ir.h"

// Parses handwritten HLO, or the output of any XLA printer. `source` must be null-terminated UTF-8.
Module *read_hlo_text(Context *ctx, Source source);

// Reads an HloModuleProto, or an HloProto or HloSnapshot that wraps one.
Module *read_hlo_proto(Context *ctx, Source source);

// Fails with conversion instructions if `source` is StableHLO or torch_xla's IR.
void reject_non_hlo_ir(Context *ctx, Source source);

// Returns the largest module in `text` whose name starts with `prefix` (nullptr matches all), with its line
// numbers preserved. torch_xla saves several modules in one file, with log lines between them.
Source select_module_text(Context *ctx, Source text, const char *prefix);
