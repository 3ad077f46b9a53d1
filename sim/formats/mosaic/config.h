// The backend_config of a tpu_custom_call: the kernel's body and its VMEM limit.
#pragma once

#include "formats/mosaic/mlir.h"

// Base64 text that points into the backend_config.
typedef struct {
    const char *text;
    size_t length; // 0 if the call has no body, as in a profile
} EncodedBody;

// `config` may be nullptr.
EncodedBody find_encoded_body(const char *config);

// Fails as read_mlir_bytecode() does.
const MlirModule *read_encoded_body(Context *ctx, EncodedBody body);

// Returns Pallas's vmem_limit_bytes, or 0 if the kernel declares no limit.
double get_declared_vmem_limit(Context *ctx, const char *config);
