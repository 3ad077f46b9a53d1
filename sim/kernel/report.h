// The results of interpreting a kernel's body.
#pragma once

#include "base/groups.h"
#include "base/list.h"

// One permute: the total bytes that each source device of `pairs` sends to its target.
typedef struct {
    const Groups *pairs;
    double bytes;
} KernelSend;

typedef struct KernelReport KernelReport;
typedef struct KernelReplay KernelReplay;

struct KernelReport {
    const char *name;
    double time_s, step_count;
    int core_count;
    double mxu_s, vector_s, dma_s;                // busy times
    double dma_stall_s, link_stall_s, overhead_s; // MXU and VPU both idle
    double padding_fraction;                      // of the MXU's FLOPs
    double vmem_bytes, vmem_limit_bytes;
    const char *bound; // "MXU", "vector unit", "HBM", "links" or "overhead"
    LIST(KernelSend) sends;
    bool has_trailing_sends; // the sends overlap no compute, so the OpCost excludes them
    const KernelReplay *replay;
};

// Whether a kernel's estimated VMEM is within its limit, allowing for the error of the estimate.
static inline bool is_within_vmem_limit(double vmem_bytes, double vmem_limit_bytes) {
    constexpr double MAX_OVERESTIMATE = 1.03; // against the allocations that Mosaic reports
    return vmem_bytes <= MAX_OVERESTIMATE * vmem_limit_bytes;
}
