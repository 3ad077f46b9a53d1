// Open addressing over an array of entries. Keys are hashed with xxHash and compared in full.
#include "base/map.h"

#include <string.h>
#define XXH_INLINE_ALL // most keys are a few bytes, so a call would cost as much as the hash
#include <xxhash.h>

typedef struct MapEntry {
    const void *key, *value;
    uint32_t size, hash;
} MapEntry;

uint64_t hash_bytes(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}

// A slot holds a 1-based entry number in its low bits and the high bits of the entry's hash in the rest, so
// that probing seldom reads an entry that does not match.
static uint32_t encode_slot(const Map *map, uint32_t hash, size_t entry_number) {
    return (hash & ~(uint32_t)(map->capacity - 1)) | (uint32_t)entry_number;
}

static MapEntry *get_slot_entry(const Map *map, uint32_t slot) {
    return &map->entries[(slot & (map->capacity - 1)) - 1];
}

static uint32_t *find_slot(const Map *map, const void *key, size_t size, uint32_t hash) {
    for (size_t i = hash;; i++) {
        uint32_t *slot = &map->slots[i & (map->capacity - 1)];
        if (!*slot)
            return slot;
        const MapEntry *entry = get_slot_entry(map, *slot);
        if ((*slot ^ hash) < map->capacity && entry->size == size && !memcmp(entry->key, key, size))
            return slot;
    }
}

void *map_get(const Map *map, const void *key, size_t size) {
    uint32_t slot = map->count ? *find_slot(map, key, size, (uint32_t)hash_bytes(key, size)) : 0;
    return slot ? (void *)get_slot_entry(map, slot)->value : nullptr;
}

// Keeps the load factor at or below 0.5.
void map_reserve(Context *ctx, Map *map, size_t count) {
    if (2 * count <= map->capacity)
        return;
    Map grown = {.count = map->count, .capacity = 16};
    while (2 * count > grown.capacity)
        grown.capacity *= 2;
    grown.slots = NEW_ARRAY(ctx, uint32_t, grown.capacity);
    grown.entries = NEW_ARRAY(ctx, MapEntry, grown.capacity / 2);
    for (size_t i = 0; i < map->count; i++) {
        MapEntry entry = grown.entries[i] = map->entries[i];
        *find_slot(&grown, entry.key, entry.size, entry.hash) = encode_slot(&grown, entry.hash, i + 1);
    }
    *map = grown;
}

static MapEntry *find_or_insert_entry(Context *ctx, Map *map, const void *key, size_t size,
                                      const void *value) {
    map_reserve(ctx, map, map->count + 1);
    uint32_t hash = (uint32_t)hash_bytes(key, size), *slot = find_slot(map, key, size, hash);
    if (!*slot) {
        map->entries[map->count++] = (MapEntry){key, value, (uint32_t)size, hash};
        *slot = encode_slot(map, hash, map->count);
    }
    return get_slot_entry(map, *slot);
}

void map_put(Context *ctx, Map *map, const void *key, size_t size, const void *value) {
    find_or_insert_entry(ctx, map, key, size, value)->value = value;
}

void *map_add(Context *ctx, Map *map, const void *key, size_t size, const void *value) {
    return (void *)find_or_insert_entry(ctx, map, key, size, value)->value;
}

uint64_t extend_hash(uint64_t hash, const void *bytes, size_t size) {
    const uint64_t both[] = {hash, hash_bytes(bytes, size)};
    return hash_bytes(both, sizeof both);
}
