// The writers of JSON reports. Each put_ function adds keys to `report`, or fills in `object`.
#pragma once

#include "base/json.h"
#include "machine/topology/fabric.h"
#include "study/capacity.h"
#include "study/compare.h"
#include "study/diff/changes.h"
#include "study/result/sensitivity.h"
#include "study/sharding_search.h"
#include "study/sweep/sweep.h"
#include "study/systolic.h"
#include "study/validate/calibrate.h"

// envelope.c

json_t *create_report(Context *ctx, const char *command);

// A gate is a check that the user requests, such as --fail-above. A failed gate is not an error: the report
// is complete, and the front end sets the exit status. `reason` says why it passed or failed.
void put_gate(Context *ctx, json_t *report, bool passed, const char *reason);

// run.c

typedef struct {
    StringList changes; // the flags that changed the machine
    int top;            // the number of ops to list; 0 for all
    bool has_timeline, has_links, has_csv;
} ReportOptions;

// Also warns if the program does not fit, or the generation is not validated.
void put_result(Context *ctx, json_t *report, const SimulationResult *result, const ReportOptions *options);
void put_validation(Context *ctx, json_t *report, const Chip *chip);
void put_run_options(Context *ctx, json_t *report, StringList flags);
void put_compiled_hlo(Context *ctx, json_t *report, const SimulationResult *result);
void put_sensitivity(Context *ctx, json_t *report, Sensitivities sensitivities);

// The parts of a run's report: ops.c, fusion.c, kernels.c, tile_trace.c, uncertainty.c and program.c

void put_ops(Context *ctx, json_t *report, const SimulationResult *result, const ReportOptions *options);
const char *format_plain_shape(Context *ctx, const Shape *shape); // without its layout
void put_fusion_details(Context *ctx, json_t *op, const Instruction *instruction);
void put_kernels(Context *ctx, json_t *report, const SimulationResult *result);
void put_tile_traces(Context *ctx, json_t *report, const SimulationResult *result);
void put_prediction_interval(Context *ctx, json_t *report, const SimulationResult *result);
void put_bounds(Context *ctx, json_t *object, const char *key, double low, double high);
void put_lower_bound(Context *ctx, json_t *report, LowerBoundCauses causes);
void put_work_errors(Context *ctx, json_t *object, const double by_kind[WORK_KIND_COUNT]);
void read_work_errors(const json_t *object, double by_kind[WORK_KIND_COUNT]);
void put_program_counts(Context *ctx, json_t *report, const Module *module);
void put_inspection(Context *ctx, json_t *report, const Module *module);

// workload.c

void put_generated_model(Context *ctx, json_t *report, const Model *model, const GeneratedProgram *generated);
void put_sharding(Context *ctx, json_t *object, const Model *model);
// Does nothing for a program from a file.
void put_simulated_workload(Context *ctx, json_t *report, const Simulation *simulation,
                            const WorkloadMetrics *metrics);

// machine.c

void put_slice(Context *ctx, json_t *object, const Chip *chip, const Slice *slice);
void put_machine_description(Context *ctx, json_t *report, const Machine *machine);
// Writes every generation, or only that of `machine` with its slices. `matches_size` keeps only slices of the
// machine's size; `lists_all` includes every shape of every size.
void put_generations(Context *ctx, json_t *report, const Machine *machine, bool matches_size, bool lists_all);

// collective.c, collective_trace.c and network.c. `bytes` is what each link of the fabric carries.

void put_collective_study(Context *ctx, json_t *report, const CollectiveStudy *study,
                          const ReportOptions *options);

// Writes the chips, then the switches, then the DCN if there are several slices, each with `name` and
// `is_switch`. For layout, a chip also has grid coordinates `at`, or the index of its densely connected
// `group`.
void put_nodes(Context *ctx, json_t *nodes, const Fabric *fabric);

const char *describe_link_state(const Fabric *fabric, int link); // "ok", "slow" or "dead"

void put_links(Context *ctx, json_t *report, const Fabric *fabric,
               const double *bytes); // the first slice's ICI

// The `nodes`, `links` and `devices` that the traces of one machine share.
void put_trace_network(Context *ctx, json_t *object, const Network *network);

void put_collective_trace(Context *ctx, json_t *object, const CollectiveTrace *trace);

// rows.c, sweep.c and sharding_plan.c

void put_rates(Context *ctx, json_t *object, const ThroughputMetrics *rates);
void put_point_result(Context *ctx, json_t *row, const PointResult *result, bool with_pareto);
PointResult *read_point_result(Context *ctx, const json_t *row); // nullptr if `row` lacks a metric
void put_sweep(Context *ctx, json_t *report, const Sweep *sweep, StringList fixed_flags, int resumed_count);
void rank_saved_rows(Context *ctx, json_t *sweep); // after the rows of several sweeps were joined
void put_sharding_plan(Context *ctx, json_t *report, const ShardingSearchResult *plan);

// serving.c

void put_service(Context *ctx, json_t *report, const Service *service, StringList changes);
void put_latency_curve(Context *ctx, json_t *report, LatencyCurve curve);
void put_capacity_plan(Context *ctx, json_t *report, const CapacityPlan *plan, StringList changes);

// compare.c

typedef struct {
    const SliceComparison *comparison;
    ReportOptions options;
    json_t *results;
} ComparisonWriter;

ComparisonWriter begin_comparison_report(Context *ctx, json_t *report, const SliceComparison *comparison,
                                         ReportOptions options);
CandidateObserver put_candidate; // its observer is a ComparisonWriter
void put_comparison_summary(Context *ctx, json_t *report, const SliceComparison *comparison);

// diff.c and diff_side.c

void put_diff(Context *ctx, json_t *report, const DiffSide *a, const DiffSide *b, OpChanges changes,
              int64_t top);
void render_diff_csv(Buffer *out, const json_t *report);
// Formats a positive `fraction` as a percentage, with enough digits to be nonzero.
const char *format_change(Context *ctx, double fraction);
DiffSide *read_diff_side(Context *ctx, const char *input, const json_t *run);

// validation.c

void put_profile_validation(Context *ctx, json_t *report, const SimulationResult *result,
                            const Profile *profile, Validation validation);
void put_calibration(Context *ctx, json_t *report, const Calibration *calibration);

// systolic.c and systolic_trace.c

// `results` has one item for each layer. `product_format` is "csv", "npy", or nullptr to omit the product.
void put_systolic_results(Context *ctx, json_t *report, const SystolicJob *job, SystolicMethod method,
                          const LayerResult *results, const char *product_format);
// Writes `matrix` as an array of rows. Non-finite values are "inf", "-inf" or "nan".
void put_matrix(Context *ctx, json_t *parent, const char *key, Matrix matrix);
bool can_trace_cycles(const SystolicJob *job, Dataflow dataflow);
const char *describe_cycle_trace_limits(Context *ctx);
void put_cycle_trace(Context *ctx, json_t *report, const SystolicJob *job, bool traces_all_dataflows);
