// tpusim systolic: GEMMs on one systolic array, in closed form or cycle by cycle.

#include "commands/command.h"
#include "base/text.h"
#include "commands/systolic/job.h"
#include "report/json/writers.h"
#include "report/systolic/files.h"
#include "report/systolic/frames.h"
#include "report/systolic/text.h"

// Limits on the product matrix that a report includes, by default and with --product.
constexpr int MAX_DEFAULT_PRODUCT_ELEMENTS = 4096;
constexpr double MAX_PRODUCT_ELEMENTS = 0x1p24;

static const Option stepping_options[] = {
    {"step", nullptr,
     .help = "simulate the array cycle by cycle with real values, instead of using the formula"},
    {"stepper", "NAME", .help = "tuned (default), reference, or control, which computes no values"},
    {"watch", nullptr, .help = "show each cycle of a small array in the terminal"},
    {},
};

static SystolicMethod choose_method(Context *ctx, const Request *request, const SystolicJob *job) {
    bool has_stepper = get_string_option(request, "stepper", nullptr);
    bool needs_values = job->inputs.words || get_string_option(request, "product", nullptr);
    bool has_watch_flag = has_option(request, "watch");
    if (!has_stepper && !needs_values && !has_watch_flag && !has_option(request, "step"))
        return METHOD_FORMULA;
    SystolicMethod method =
        METHOD_CONTROL + get_choice_option(ctx, request, "stepper", systolic_method_names + METHOD_CONTROL,
                                           METHOD_SIMD - METHOD_CONTROL);
    if (method == METHOD_CONTROL && needs_values)
        fail_usage(ctx, "--stepper control computes no values, so it cannot give a product");
    return select_feasible_method(ctx, job, method, has_stepper || needs_values);
}

// Returns "npy" or "csv", or nullptr if the report does not include the product.
static const char *choose_product_format(Context *ctx, const Request *request, const SystolicJob *job,
                                         SystolicMethod method) {
    const char *path = get_string_option(request, "product", nullptr);
    GemmSize size = job->layers.items[0].size;
    double element_count = (double)size.m * (double)size.n;
    if (path && job->layers.count > 1)
        fail_usage(ctx, "--product writes one matrix, and there are %d layers", job->layers.count);
    if (path && element_count > MAX_PRODUCT_ELEMENTS)
        fail(ctx, "--product writes up to %s elements, and this one has %s",
             format_count(ctx, MAX_PRODUCT_ELEMENTS), format_count(ctx, element_count));
    if (!path &&
        (method < METHOD_SIMD || job->layers.count > 1 || element_count > MAX_DEFAULT_PRODUCT_ELEMENTS))
        return nullptr;
    return path && ends_with(to_lowercase(ctx, path), ".npy") ? "npy" : "csv";
}

static void execute_systolic(Context *ctx, const Request *request, json_t *report) {
    SystolicJob job = parse_systolic_job(ctx, request);
    bool has_watch_flag = has_option(request, "watch"),
         has_html = get_string_option(request, "html", nullptr);
    if (has_watch_flag && !can_trace_cycles(&job, job.dataflow))
        fail_usage(ctx, "--watch shows %s", describe_cycle_trace_limits(ctx));
    SystolicMethod method = choose_method(ctx, request, &job);
    const char *product_format = choose_product_format(ctx, request, &job, method);
    LayerResult *results = NEW_ARRAY(ctx, LayerResult, job.layers.count);
    for (int i = 0; i < job.layers.count; i++) {
        if (method != METHOD_FORMULA && job.layers.count > 1 &&
            !report_progress(request->progress, i, job.layers.count))
            fail_as(ctx, FAILURE_CANCELLED, "cancelled");
        results[i] = simulate_layer(ctx, &job, i, method, product_format != nullptr);
    }
    put_systolic_results(ctx, report, &job, method, results, product_format);
    if ((has_watch_flag || has_html) && can_trace_cycles(&job, job.dataflow))
        put_cycle_trace(ctx, report, &job, has_html);
    else if (has_html)
        add_warning(ctx, "the page has no animation, which is for %s", describe_cycle_trace_limits(ctx));
    if (has_watch_flag)
        put_systolic_frames(ctx, report, request->line_width);
}

const Command systolic_command = {
    .name = "systolic",
    .summary = "run matmuls on a systolic array, cycle by cycle, and watch them",
    .example = "tpusim systolic --array 4x4 --gemm 6x4x4 --watch",
    .options = (const Option *const[]){systolic_job_options, stepping_options, nullptr},
    .execute = execute_systolic,
    .render_text = render_systolic_text,
    .outputs =
        (const Output[]){
            {"html", render_systolic_page, "write a page that plays the three dataflows side by side"},
            {"csv", render_systolic_csv, "write the table of layers"},
            {"product", render_systolic_product,
             "write the product, as NumPy if FILE ends in .npy, or else as CSV"},
            {"compute-report", render_compute_report, "write SCALE-Sim's COMPUTE_REPORT.csv"},
            {"access-report", render_access_report,
             "write the SRAM counts of SCALE-Sim's DETAILED_ACCESS_REPORT.csv"},
            {0},
        },
};
