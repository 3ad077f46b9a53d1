// Discrete-event simulation of an executable. Each device follows its own control flow and contends for HBM,
// PCIe and links.
#pragma once

#include "chip/energy.h"
#include "engine/executable/executable.h"

typedef struct {
    int task_index; // into executable->tasks
    StreamKind stream;
    int entry_instruction_index; // of the entry instruction that contains the task
    int64_t iteration_count;     // of a fast-forwarded loop; otherwise 0
    Time start, duration;
} Span;

// Sums over all executions of a task.
typedef struct {
    double count, core_s;
    double background_s; // of a start or a collective: time from issue to completion
} TaskTotals;

// A core's time by category.
typedef struct {
    double compute_s, memory_s, communication_s, overhead_s;
} Breakdown;

// Statistics of the slowest of the devices that share a control flow trace and a pipeline stage.
typedef struct {
    int device, device_count; // `device` is a logical device id
    bool is_straggler;
    TaskTotals *tasks; // indexed by task
    LIST(Span) timeline;
    Time end;
    Breakdown breakdown; // communication includes waiting at the end for other devices
} DeviceRecord;

// Assumptions made about a loop or a conditional, over all devices.
typedef struct {
    bool is_undecided;            // a loop without a bound, or a conditional that took its slowest branch
    bool has_shorter_path;        // data may end the loop earlier, or choose another branch
    double iteration_time_s;      // of the last iteration of a loop without a bound
    double extrapolation_error_s; // of the fast-forwarded iterations of a loop that reached no steady state
} ControlFlowRecord;

typedef struct {
    double step_time_s;
    ControlFlowRecord *control_flow;       // by task
    LIST(DeviceRecord *) records;          // in order of their first devices
    const DeviceRecord **record_by_device; // by device
    const DeviceRecord *reported_record;   // of the busiest device
    double straggler_wait_s;               // its communication time spent waiting for the slowest slice
    double flops, hbm_bytes, mxu_s, vpu_s, hbm_s; // means over the devices
    Activity activity;                            // mean over the devices
    const double *link_bytes; // by link of the fabric; nullptr if there are no collectives
    double ici_s, dcn_s;      // of the busiest link of each kind
    int trace_count;
    int device_class_count; // number of devices actually simulated
} Timing;

typedef struct {
    bool is_exact;            // no symmetry reduction and no fast-forwarding
    bool records_timeline;    // record the spans
    bool takes_shortest_path; // for data-dependent control flow: earliest exit, fastest branch
} EngineOptions;

Timing run_executable(Context *ctx, const Executable *executable, EngineOptions options);

// Computes each record's breakdown, and the fields of `timing` that derive from the records and the step
// time.
void compute_totals(Context *ctx, Timing *timing, const Executable *executable);

// Returns the bottleneck of `task`: "mxu", "vpu", "hbm", "pcie", "sparsecore", "ici", "dcn" or "latency".
const char *get_task_bound_name(const Task *task);

// HBM traffic of one execution.
double get_task_hbm_bytes(const Task *task);
