// Allocates the arena's blocks, in huge pages once its total size exceeds HUGE_PAGE_THRESHOLD.
#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

// Under AddressSanitizer each allocation has its own block, so that overruns are detected.
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
constexpr int SHARES_BLOCKS = false;
#else
constexpr int SHARES_BLOCKS = true;
#endif

// Without huge pages, page faults take a third of a large job's time.
constexpr int SMALL_BLOCK_BYTES = 64 << 10;
constexpr int HUGE_PAGE_THRESHOLD = 512 << 10;
constexpr int HUGE_PAGE_BYTES = 2 << 20;
constexpr int CACHE_LINE_BYTES = 64;

typedef struct Block {
    struct Block *next;
    void *mapping; // nullptr if the block came from calloc()
    size_t mapped_size;
    max_align_t data[];
} Block;

static Block *map_huge_pages(size_t size) {
    size_t mapped_size = size + HUGE_PAGE_BYTES;
    char *mapping = mmap(nullptr, mapped_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return nullptr;
    Block *block = (Block *)(mapping + -(uintptr_t)mapping % HUGE_PAGE_BYTES);
#ifdef MADV_HUGEPAGE
    madvise(block, size, MADV_HUGEPAGE);
#endif
    block->mapping = mapping;
    block->mapped_size = mapped_size;
    return block;
}

void *arena_allocate_block(Arena *arena, size_t bytes) {
    bool uses_huge_pages = SHARES_BLOCKS && arena->total_size + bytes > HUGE_PAGE_THRESHOLD;
    size_t required_size = sizeof(Block) + bytes;
    size_t small_unit = SHARES_BLOCKS ? SMALL_BLOCK_BYTES : 1;
    size_t unit = uses_huge_pages ? HUGE_PAGE_BYTES : small_unit;
    size_t size = (required_size + unit - 1) / unit * unit;
    Block *block = uses_huge_pages ? map_huge_pages(size) : calloc(1, size);
    if (!block)
        return nullptr;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total_size += size;
    size_t spare_size = (size - required_size) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    if (spare_size > arena->free_size) {
        arena->free_space = (char *)block + size - spare_size;
        arena->free_size = spare_size;
    }
    return block->data;
}

void arena_free(Arena *arena) {
    for (Block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        if (block->mapping)
            munmap(block->mapping, block->mapped_size);
        else
            free(block);
    }
    *arena = (Arena){0};
}
