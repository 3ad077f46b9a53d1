// Reads one side of a diff from a run's report. New and saved runs share this code, so they are interpreted
// identically.
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "kernel/report.h"
#include "report/json/writers.h"

static void split_source(Context *ctx, DiffOp *op) {
    const char *slash = strrchr(op->source, '/');
    const char *file = slash ? slash + 1 : op->source;
    const char *colon = strrchr(file, ':');
    int64_t line = 0;
    bool has_line = colon && parse_integer(colon + 1, &line) && line > 0 && line <= INT_MAX;
    op->file = has_line ? copy_string(ctx, file, (size_t)(colon - file)) : "";
    op->line = has_line ? (int)line : 0;
}

static DiffOp read_op(Context *ctx, const json_t *object) {
    DiffOp op = {
        .name = get_string(object, "name"),
        .category = get_string(object, "category"),
        .shape = get_string(object, "shape"),
        .op_name = get_string(object, "scope"),
        .source = get_string(object, "source"),
        .execution_count = get_number(object, "count"),
        .total_s = get_number(object, "total_s"),
        .flops = get_number(object, "flops"),
        .hbm_bytes = get_number(object, "hbm_bytes"),
        .fused_op_count = get_number(object, "fused_ops"),
        .fused_scopes = get_strings(ctx, object, "fused_scopes"),
    };
    split_source(ctx, &op);
    return op;
}

static void read_ops(Context *ctx, DiffSide *side, const json_t *run) {
    const json_t *ops = get_json(run, "ops");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        if (!json_is_number(get_json(op, "total_s")) || get_number(op, "total_s") < 0)
            fail(ctx, "%s: op %zu has no time in `total_s`", side->input, i + 1);
        bool is_on_other_device = get_json(op, "device");
        if (!is_on_other_device)
            PUSH(ctx, &side->ops, read_op(ctx, op));
    }
    double listed_count = (double)json_array_size(ops), op_count = get_number(run, "op_count");
    side->unlisted_op_count = op_count > listed_count ? op_count - listed_count : 0;
}

// Results of release 1.1 have no `compiles`, but list their kernels.
static bool read_compiles(const json_t *run) {
    const json_t *kernels = get_json(run, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        if (!is_within_vmem_limit(get_number(kernel, "vmem_bytes"), get_number(kernel, "vmem_limit_bytes")))
            return false;
    }
    return true;
}

DiffSide *read_diff_side(Context *ctx, const char *input, const json_t *run) {
    DiffSide *side = NEW(ctx, DiffSide);
    *side = (DiffSide){
        .input = input,
        .name = get_string(run, "name"),
        .version = get_string(run, "version"),
        .slice_name = get_string(run, "slice.name"),
        .slice_count = get_number(run, "slice.slices"),
        .changes = get_strings(ctx, run, "changes"),
        .step_time_s = get_number(run, "step_time_s"),
        .step_time_low_s = get_number(run, "step_time_range_s.0"),
        .step_time_high_s = get_number(run, "step_time_range_s.1"),
        .breakdown = {.compute_s = get_number(run, "breakdown.compute_s"),
                      .memory_s = get_number(run, "breakdown.memory_s"),
                      .communication_s = get_number(run, "breakdown.communication_s"),
                      .overhead_s = get_number(run, "breakdown.overhead_s")},
        .flops = get_number(run, "flops"),
        .hbm_bytes = get_number(run, "hbm_bytes"),
        .hbm_peak_bytes = get_number(run, "hbm_peak_bytes"),
        .hbm_size_bytes = get_number(run, "device.hbm_size_bytes"),
        .fits = !json_is_false(get_json(run, "memory.fits")),
        .compiles = read_compiles(run),
        .is_lower_bound = get_bool(run, "step_time_is_lower_bound"),
        .warnings = get_strings(ctx, run, "warnings"),
    };
    if (!(side->step_time_s > 0))
        fail(ctx, "%s: has no time in `step_time_s`", input);
    side->error = make_prediction_error(get_string(run, "slice.generation"), side->step_time_low_s,
                                        side->step_time_high_s, nullptr);
    read_work_errors(run, side->error.by_kind);
    read_ops(ctx, side, run);
    return side;
}
