// Bump allocator of zeroed memory, which is freed all at once. A zero-initialized arena is empty.
#pragma once

#include <stddef.h>

typedef struct {
    struct Block *blocks;
    char *free_space;
    size_t free_size, total_size;
} Arena;

[[nodiscard]] void *arena_allocate_block(Arena *arena, size_t bytes);

// Returns nullptr if the system is out of memory.
[[nodiscard]] static inline void *arena_allocate(Arena *arena, size_t bytes) {
    constexpr int ALIGNMENT = 8;
    size_t rounded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (rounded >= arena->free_size)
        return arena_allocate_block(arena, bytes);
    arena->free_space += rounded;
    arena->free_size -= rounded;
    return arena->free_space - rounded;
}

void arena_free(Arena *arena);
