// A hash map from byte strings to pointers, in context memory. A zero-initialized map is empty.
#pragma once

#include "base/context.h"

typedef struct {
    struct MapEntry *entries; // in insertion order
    uint32_t *slots;
    size_t count, capacity; // entry count and slot count
} Map;

[[nodiscard]] uint64_t hash_bytes(const void *bytes, size_t size);

[[nodiscard]] uint64_t extend_hash(uint64_t hash, const void *bytes,
                                   size_t size); // combines `hash` with that of `bytes`

[[nodiscard]] void *map_get(const Map *map, const void *key, size_t size); // nullptr if absent

// `key` is not copied, so it must outlive the map. Replaces an existing value.
void map_put(Context *ctx, Map *map, const void *key, size_t size, const void *value);

// Inserts `value` if `key` is absent. Returns the value that the map then has for `key`.
void *map_add(Context *ctx, Map *map, const void *key, size_t size, const void *value);

// Grows the map to hold `count` entries without rehashing.
void map_reserve(Context *ctx, Map *map, size_t count);
