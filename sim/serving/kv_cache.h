// One rank's paged KV cache, with prefix caching. A page is the unit of allocation. A block is the unit of
// prefix sharing, identified by the request's block ids; an unreferenced block stays resident until evicted.
#pragma once

#include "base/map.h"
#include "formats/table/request_trace.h"

typedef struct CachedBlock CachedBlock;

// Initialize `ctx`, the two sizes (in tokens) and `free_page_count`.
typedef struct {
    Context *ctx;
    int64_t page_size;
    int64_t prefix_block_size;                     // 0 if prefixes are not cached
    int64_t free_page_count, evictable_page_count; // evictable pages belong to unreferenced blocks
    Map blocks;                                    // CachedBlock by (block id, block index)
    CachedBlock *lru_head, *lru_tail;              // list of the unreferenced blocks
} KvCache;

// One sequence's pages: shared blocks for the start of its prompt, then private pages.
typedef struct {
    int shared_block_count;
    int64_t page_count; // shared and private
} KvAllocation;

static inline int64_t count_available_pages(const KvCache *cache) {
    return cache->free_page_count + cache->evictable_page_count;
}

// Returns the length of the cached prefix of `request`: whole pages, and never the last token.
int64_t count_cached_tokens(const KvCache *cache, const InferenceRequest *request);

// Initializes `allocation` with the cached blocks of `request` and grows it to `page_count`. Returns false,
// and allocates nothing, if fewer than `reserved_page_count` pages would remain available.
bool allocate_prompt_pages(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request,
                           int64_t page_count, int64_t reserved_page_count);

// Grows `allocation` to `page_count`. Returns false, and allocates nothing, if too few pages are available.
bool grow_kv_allocation(KvCache *cache, KvAllocation *allocation, int64_t page_count);

// Adds the full blocks within the first `computed_token_count` tokens to the prefix cache.
void cache_full_blocks(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request,
                       int64_t computed_token_count);

void free_kv_allocation(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request);
