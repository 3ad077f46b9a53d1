// The report's table of Pallas kernels, aggregated over the calls of each kernel.
#include <stdlib.h>

#include "base/arithmetic.h"
#include "kernel/report.h"
#include "report/json/writers.h"
#include "study/result/summary.h"

typedef struct {
    const KernelReport *kernel;
    double call_count;
    int index;
} KernelCalls;

static void put_kernel(Context *ctx, json_t *object, const KernelCalls *entry) {
    const KernelReport *kernel = entry->kernel;
    put_string(ctx, object, "name", kernel->name);
    put_count(ctx, object, "count", entry->call_count);
    put_number(ctx, object, "time_s", kernel->time_s);
    put_string(ctx, object, "bound", kernel->bound);
    put_count(ctx, object, "grid_steps", kernel->step_count);
    put_count(ctx, object, "cores", kernel->core_count);
    json_t *fractions = put_object(ctx, object, "shares");
    put_number(ctx, fractions, "mxu", kernel->mxu_s / kernel->time_s);
    put_number(ctx, fractions, "vector", kernel->vector_s / kernel->time_s);
    put_number(ctx, fractions, "dma", kernel->dma_s / kernel->time_s);
    put_number(ctx, fractions, "dma_stalls", kernel->dma_stall_s / kernel->time_s);
    put_number(ctx, fractions, "link_stalls", kernel->link_stall_s / kernel->time_s);
    put_number(ctx, fractions, "overhead", kernel->overhead_s / kernel->time_s);
    put_number(ctx, object, "padding", kernel->padding_fraction);
    put_count(ctx, object, "vmem_bytes", kernel->vmem_bytes);
    put_count(ctx, object, "vmem_limit_bytes", kernel->vmem_limit_bytes);
    put_bool(ctx, object, "fits", kernel->vmem_bytes <= kernel->vmem_limit_bytes);
    put_bool(ctx, object, "compiles", is_within_vmem_limit(kernel->vmem_bytes, kernel->vmem_limit_bytes));
}

static int compare_by_time_descending(const void *a, const void *b) {
    const KernelCalls *first = *(KernelCalls *const *)a, *second = *(KernelCalls *const *)b;
    double first_s = first->call_count * first->kernel->time_s,
           second_s = second->call_count * second->kernel->time_s;
    if (first_s != second_s)
        return compare_numbers(second_s, first_s);
    return first->index - second->index;
}

void put_kernels(Context *ctx, json_t *report, const SimulationResult *result) {
    LIST(KernelCalls *) entries = {0};
    Map by_kernel = {0};
    for (int i = 0; i < result->executable->tasks.count; i++) {
        const KernelReport *kernel = result->executable->tasks.items[i].cost.kernel;
        if (!kernel)
            continue;
        KernelCalls *entry = map_get(&by_kernel, &kernel, sizeof kernel);
        if (!entry) {
            entry = copy_array(ctx, &(KernelCalls){kernel, .index = entries.count}, 1, sizeof *entry);
            map_put(ctx, &by_kernel, &entry->kernel, sizeof kernel, entry);
            PUSH(ctx, &entries, entry);
        }
        entry->call_count += result->timing.reported_record->tasks[i].count;
    }
    SORT(&entries, compare_by_time_descending);
    put_bool(ctx, report, "compiles", can_compile_kernels(result));
    json_t *list = put_array(ctx, report, "kernels");
    for (int i = 0; i < entries.count; i++)
        put_kernel(ctx, put_object(ctx, list, nullptr), entries.items[i]);
}
