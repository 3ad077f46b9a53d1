// Extracts a kernel's body and VMEM limit from its backend_config.
#include "formats/mosaic/config.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/json.h"
#include "formats/mosaic/mlir.h"
#include "hlo/backend_config.h"

EncodedBody find_encoded_body(const char *config) {
    const char *value = find_backend_config_text(config, "\"body\"");
    if (*value != '"')
        return (EncodedBody){0};
    return (EncodedBody){.text = value + 1, .length = strcspn(value + 1, "\"")};
}

const MlirModule *read_encoded_body(Context *ctx, EncodedBody body) {
    Buffer bytes = buffer_new(ctx);
    if (!read_base64(&bytes, body.text, body.length))
        fail(ctx, "it is not base64");
    return read_mlir_bytecode(ctx, (const uint8_t *)bytes.data, bytes.size);
}

static double get_member_number(const json_t *object, const char *key) {
    return to_json_number(json_object_get(object, key));
}

double get_declared_vmem_limit(Context *ctx, const char *config) {
    const json_t *memories = parse_backend_config_value(ctx, config, "\"scoped_memory_configs\"");
    for (size_t i = 0; i < json_array_size(memories); i++) {
        const json_t *memory = json_array_get(memories, i);
        if (get_member_number(memory, "memory_space") == SPACE_VMEM && get_member_number(memory, "size") > 0)
            return get_member_number(memory, "size");
    }
    return 0;
}
