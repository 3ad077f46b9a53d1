// Pages are counted and have no addresses. Shared blocks are in a map, and unreferenced blocks are also in an
// LRU list, whose head is evicted first.
#include "serving/kv_cache.h"

#include "base/arithmetic.h"

struct CachedBlock {
    int64_t key[2]; // block id, and block index in the prompt
    int64_t page_count;
    int reference_count;
    bool is_resident;
    CachedBlock *previous, *next;
};

// Returns the number of pages that the first `block_count` blocks of a prompt fill.
static int64_t count_block_pages(const KvCache *cache, int block_count) {
    return block_count * cache->prefix_block_size / cache->page_size;
}

// Counts the full blocks in the first `token_count` tokens. The last prompt token is never cached, because
// its logits are needed.
static int count_full_blocks(const KvCache *cache, const InferenceRequest *request, int64_t token_count) {
    if (!cache->prefix_block_size)
        return 0;
    int64_t shareable_token_count = min_int(token_count, request->input_length - 1);
    return (int)min_int(request->hash_ids.count, shareable_token_count / cache->prefix_block_size);
}

static CachedBlock *find_block(const KvCache *cache, const InferenceRequest *request, int block_index) {
    int64_t key[2] = {request->hash_ids.items[block_index], block_index};
    return map_get(&cache->blocks, key, sizeof key);
}

static int count_resident_blocks(const KvCache *cache, const InferenceRequest *request) {
    int count = 0;
    for (; count < count_full_blocks(cache, request, request->input_length); count++) {
        const CachedBlock *block = find_block(cache, request, count);
        if (!block || !block->is_resident)
            break;
    }
    return count;
}

int64_t count_cached_tokens(const KvCache *cache, const InferenceRequest *request) {
    return count_block_pages(cache, count_resident_blocks(cache, request)) * cache->page_size;
}

static void remove_from_lru(KvCache *cache, CachedBlock *block) {
    if (block->previous)
        block->previous->next = block->next;
    else
        cache->lru_head = block->next;
    if (block->next)
        block->next->previous = block->previous;
    else
        cache->lru_tail = block->previous;
    cache->evictable_page_count -= block->page_count;
}

static void acquire_block(KvCache *cache, CachedBlock *block) {
    if (block->reference_count == 0)
        remove_from_lru(cache, block);
    block->reference_count++;
}

static void release_block(KvCache *cache, CachedBlock *block) {
    block->reference_count--;
    if (block->reference_count > 0)
        return;
    block->previous = cache->lru_tail;
    block->next = nullptr;
    if (cache->lru_tail)
        cache->lru_tail->next = block;
    else
        cache->lru_head = block;
    cache->lru_tail = block;
    cache->evictable_page_count += block->page_count;
}

bool grow_kv_allocation(KvCache *cache, KvAllocation *allocation, int64_t page_count) {
    int64_t extra_page_count = max_int(page_count - allocation->page_count, 0);
    if (extra_page_count > count_available_pages(cache))
        return false;
    while (cache->free_page_count < extra_page_count) {
        CachedBlock *evicted = cache->lru_head;
        remove_from_lru(cache, evicted);
        evicted->is_resident = false;
        cache->free_page_count += evicted->page_count;
    }
    cache->free_page_count -= extra_page_count;
    allocation->page_count += extra_page_count;
    return true;
}

bool allocate_prompt_pages(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request,
                           int64_t page_count, int64_t reserved_page_count) {
    int block_count = count_resident_blocks(cache, request);
    *allocation = (KvAllocation){.shared_block_count = block_count,
                                 .page_count = count_block_pages(cache, block_count)};
    for (int block_index = 0; block_index < block_count; block_index++)
        acquire_block(cache, find_block(cache, request, block_index));
    if (count_available_pages(cache) >= page_count - allocation->page_count + reserved_page_count)
        return grow_kv_allocation(cache, allocation, page_count);
    free_kv_allocation(cache, allocation, request);
    return false;
}

static CachedBlock *add_block(KvCache *cache, const InferenceRequest *request, int block_index) {
    CachedBlock *block = NEW(cache->ctx, CachedBlock);
    block->key[0] = request->hash_ids.items[block_index];
    block->key[1] = block_index;
    block->page_count = count_block_pages(cache, block_index + 1) - count_block_pages(cache, block_index);
    map_put(cache->ctx, &cache->blocks, block->key, sizeof block->key, block);
    return block;
}

void cache_full_blocks(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request,
                       int64_t computed_token_count) {
    for (; allocation->shared_block_count < count_full_blocks(cache, request, computed_token_count);
         allocation->shared_block_count++) {
        int block_index = allocation->shared_block_count;
        CachedBlock *block = find_block(cache, request, block_index);
        if (!block)
            block = add_block(cache, request, block_index);
        if (block->is_resident) { // another sequence cached the block first, so free this duplicate
            acquire_block(cache, block);
            cache->free_page_count += block->page_count;
        } else {
            block->is_resident = true;
            block->reference_count = 1;
        }
    }
}

// Blocks are released in reverse order, so that a block is evicted before the prefix that it depends on.
void free_kv_allocation(KvCache *cache, KvAllocation *allocation, const InferenceRequest *request) {
    cache->free_page_count +=
        allocation->page_count - count_block_pages(cache, allocation->shared_block_count);
    for (int block_index = allocation->shared_block_count - 1; block_index >= 0; block_index--)
        release_block(cache, find_block(cache, request, block_index));
    *allocation = (KvAllocation){0};
}
