// State shared by all the contexts and threads of one job.
#pragma once

#include "base/map.h"

// Returns a context in the same job as `parent`, which must outlive it, or nullptr if out of memory.
Context *context_new_child(Context *parent);

// Runs `callback` under the job's lock. `cache` and `cache_ctx`, from which its entries are allocated, live
// as long as the job. A failure of `callback` is rethrown in `ctx`.
typedef void CacheCallback(Context *cache_ctx, Map *cache, void *argument);
void run_with_job_cache(Context *ctx, CacheCallback *callback, void *argument);
