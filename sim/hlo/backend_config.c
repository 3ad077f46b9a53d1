// Reads the JSON of a backend_config for the few fields that the IR keeps.
#include "hlo/backend_config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "hlo/control/trip_count.h"

const char *find_backend_config_text(const char *config, const char *quoted_key) {
    const char *key = config ? strstr(config, quoted_key) : nullptr;
    if (!key)
        return "";
    const char *value = key + strlen(quoted_key);
    return value + strspn(value, ": \t\r\n");
}

const json_t *parse_backend_config_value(Context *ctx, const char *config, const char *quoted_key) {
    const char *text = find_backend_config_text(config, quoted_key);
    json_t *value =
        *text ? json_loads(text, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, nullptr) : nullptr;
    if (value)
        defer(ctx, release_json, value);
    return value;
}

// Returns the number under `key`, clamped to [0, limit]. Protobuf's JSON omits zeros.
static double read_clamped_count(const json_t *object, const char *key, double limit) {
    const json_t *value = json_object_get(object, key);
    double count = to_json_number(value);
    return count > 0 ? fmin(count, limit) : 0;
}

void read_backend_config(Context *ctx, Instruction *instruction, Attributes *attributes) {
    const double max_count = 1e24;
    const char *config = attributes->backend_config;
    if (instruction->opcode == OP_WHILE) {
        const json_t *trip_count = parse_backend_config_value(ctx, config, "\"known_trip_count\"");
        if (json_is_object(trip_count))
            instruction->number = (int64_t)read_clamped_count(trip_count, "n", (double)MAX_TRIP_COUNT);
        return;
    }
    if (is_fusion_with_body(instruction))
        return;
    const json_t *estimate = parse_backend_config_value(ctx, config, "\"cost_estimate\"");
    if (!json_is_object(estimate))
        return;
    attributes->has_declared_cost = true;
    attributes->declared_flops = read_clamped_count(estimate, "flops", max_count);
    attributes->declared_transcendentals = read_clamped_count(estimate, "transcendentals", max_count);
    attributes->declared_bytes = read_clamped_count(estimate, "bytes_accessed", max_count);
    attributes->declared_category = json_string_value(json_object_get(estimate, "category"));
}
