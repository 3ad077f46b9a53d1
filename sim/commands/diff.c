// tpusim diff: what changed between two programs, models or saved results.
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "commands/baseline.h"
#include "commands/catalog.h"
#include "commands/diff_side.h"
#include "commands/files.h"
#include "report/json/writers.h"
#include "report/page/page.h"
#include "report/text/text.h"
#include "study/workload.h"

static const Option diff_options[] = {
    {"a", "OPTION=VALUE",
     .help = "an option for A only, such as remat=none or on=v5p-64, or a switch's name" MAY_REPEAT},
    {"b", "OPTION=VALUE", .help = "an option for B only" MAY_REPEAT},
    {"fail-above", "FRACTION",
     .help =
         "exit with 1 if B is slower than A by more than this, such as 5%, or if B does not fit, would not "
         "compile or has only a lower bound"},
    {"fail-memory-above", "FRACTION", .help = "like --fail-above, for the increase in peak HBM usage"},
    {"top", "N", .help = "show N ops in the text (default 8); other outputs list all ops that differ"},
    {},
};

#define SIDE_OPTION_TABLES SIMULATION_OPTION_TABLES, program_options, MODEL_OPTION_TABLES

// A pseudo-command that declares the options accepted for each side.
static const Command side_command = {
    .name = "a side of diff",
    .options = (const Option *const[]){SIDE_OPTION_TABLES, nullptr},
};

typedef struct {
    const char *label;  // "A"
    const char *option; // "a"
    Request *request;
    DiffSide *side;
    const json_t *baseline; // the other side, if it is a saved result
    const Request *diff_request;
} DiffOperand;

// Parses a value of --a or --b, such as "remat=none".
static Setting parse_side_setting(Context *ctx, const char *side_option, const char *text) {
    const char *equals = strchr(text, '=');
    const char *name = equals ? copy_string(ctx, text, (size_t)(equals - text)) : text;
    Option option = require_option(ctx, &side_command, name);
    if (option.argument && !equals)
        fail_usage(ctx, "--%s %s needs a value: --%s %s=%s", side_option, name, side_option, name,
                   option.argument);
    if (!option.argument && equals)
        fail_usage(ctx, "--%s %s takes no value", side_option, name);
    return (Setting){option.name, equals ? equals + 1 : ""};
}

// Returns a request with the shared options followed by the side's own, which override them.
static Request *create_side_request(Context *ctx, const Request *request, const char *option) {
    Request *side = NEW(ctx, Request);
    Option unused;
    for (int i = 0; i < request->settings.count; i++)
        if (find_option(&side_command, request->settings.items[i].name, &unused))
            PUSH(ctx, &side->settings, request->settings.items[i]);
    StringList assignments = get_option_values(ctx, request, option);
    for (int i = 0; i < assignments.count; i++)
        PUSH(ctx, &side->settings, parse_side_setting(ctx, option, assignments.items[i]));
    return side;
}

static DiffOperand create_operand_a(Context *ctx, const Request *request) {
    Request *side = create_side_request(ctx, request, "a");
    side->input = request->input;
    side->data = request->data;
    side->data_size = request->data_size;
    return (DiffOperand){.label = "A", .option = "a", .request = side};
}

static DiffOperand create_operand_b(Context *ctx, const Request *request) {
    Request *side = create_side_request(ctx, request, "b");
    side->input = request->second.input;
    side->data = request->second.data;
    side->data_size = request->second.data_size;
    return (DiffOperand){.label = "B", .option = "b", .request = side};
}

static void add_files(Context *ctx, const Request *request, RequestFiles *files) {
    const DiffOperand operands[] = {create_operand_a(ctx, request), create_operand_b(ctx, request)};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        RequestFiles side_files = list_request_files(ctx, &side_command, operands[i].request);
        for (int j = 0; j < side_files.inputs.count; j++)
            PUSH(ctx, &files->inputs, side_files.inputs.items[j]);
    }
}

static void load_if_saved(Context *ctx, const Request *request, DiffOperand *operand) {
    operand->side = load_saved_side(ctx, operand->request);
    if (operand->side && has_option(request, operand->option))
        fail_usage(ctx, "--%s cannot change %s, which is a saved result", operand->option,
                   operand->side->input);
}

static void simulate_operand(Context *ctx, void *argument) {
    DiffOperand *operand = argument;
    if (operand->baseline) {
        apply_baseline_options(ctx, &side_command, operand->baseline, operand->request);
        // An inherited option can name an input file, which no output may overwrite.
        RequestFiles files = list_request_files(ctx, &diff_command, operand->diff_request);
        files.inputs = list_request_files(ctx, &side_command, operand->request).inputs;
        require_safe_outputs(ctx, &files);
    }
    operand->side = simulate_diff_side(ctx, operand->request);
}

static void simulate_unless_saved(Context *ctx, const Request *request, DiffOperand *operand,
                                  const DiffSide *other) {
    if (operand->side)
        return;
    operand->baseline = other ? other->saved : nullptr;
    operand->diff_request = request;
    if (!context_try(ctx, simulate_operand, operand))
        fail_as(ctx, get_context_failure(ctx),
                format_string(ctx, "%s: %s", operand->label, get_context_error(ctx)));
}

// Returns -1 if `option` is absent. Rejects a bare number of 1 or more, since 5 would mean 500%.
static double read_gate_limit(Context *ctx, const Request *request, const char *option) {
    const char *text = get_string_option(request, option, "");
    double fraction = get_quantity_option(ctx, request, option, UNIT_NONE, -1);
    if (fraction >= 1 && !strchr(text, '%'))
        fail_usage(ctx, "--%s %s: write a percentage, as 5%%, or a fraction below 1, as 0.05", option, text);
    return fraction;
}

typedef struct {
    StringList failures, passes; // a clause for each check
} GateChecks;

// If A is a lower bound, the slowdown is an upper bound, so a pass still holds.
static void check_slowdown(Context *ctx, GateChecks *checks, const DiffSide *a, const DiffSide *b,
                           double limit) {
    double slowdown = b->step_time_s / a->step_time_s - 1;
    const char *description = "B is no slower than A";
    if (slowdown > SAME_TIME_TOLERANCE)
        description = format_string(ctx, "B is %s%s slower than A", a->is_lower_bound ? "up to " : "",
                                    format_change(ctx, slowdown));
    StringList *clauses = slowdown <= limit + SAME_TIME_TOLERANCE ? &checks->passes : &checks->failures;
    PUSH(ctx, clauses,
         format_string(ctx, "%s (%s against %s%s), and --fail-above allows %g%%", description,
                       format_seconds(ctx, b->step_time_s), a->is_lower_bound ? "at least " : "",
                       format_seconds(ctx, a->step_time_s), 100 * limit));
}

static void check_memory_growth(Context *ctx, GateChecks *checks, const DiffSide *a, const DiffSide *b,
                                double limit) {
    bool passed = b->hbm_peak_bytes <= a->hbm_peak_bytes * (1 + limit + SAME_TIME_TOLERANCE);
    StringList *clauses = passed ? &checks->passes : &checks->failures;
    PUSH(ctx, clauses,
         format_string(ctx, "B's peak HBM is %s against A's %s, and --fail-memory-above allows %g%% more",
                       format_bytes(ctx, b->hbm_peak_bytes), format_bytes(ctx, a->hbm_peak_bytes),
                       100 * limit));
}

static void put_diff_gate(Context *ctx, json_t *report, const DiffSide *a, const DiffSide *b,
                          double time_limit, double memory_limit) {
    GateChecks checks = {};
    if (!b->fits)
        PUSH(ctx, &checks.failures,
             format_string(ctx, "B does not fit: it needs %s of HBM, and a device has %s",
                           format_bytes(ctx, b->hbm_peak_bytes), format_bytes(ctx, b->hbm_size_bytes)));
    if (!b->compiles)
        PUSH(ctx, &checks.failures, "B would not compile: a kernel exceeds its VMEM limit");
    if (b->is_lower_bound)
        PUSH(ctx, &checks.failures,
             format_string(ctx,
                           "B takes at least %s, which is only a lower bound; "
                           "--trip-count and --kernel-cost supply what is unknown",
                           format_seconds(ctx, b->step_time_s)));
    else if (time_limit >= 0)
        check_slowdown(ctx, &checks, a, b, time_limit);
    if (memory_limit >= 0)
        check_memory_growth(ctx, &checks, a, b, memory_limit);
    bool passed = !checks.failures.count;
    put_gate(ctx, report, passed, join_strings(ctx, passed ? checks.passes : checks.failures, "; "));
}

static bool is_standard_input(const Request *request) {
    return !request->data && !strcmp(request->input, "-");
}

static void execute_diff(Context *ctx, const Request *request, json_t *report) {
    if (!request->second.input)
        fail_usage(ctx, "name two programs, models or saved results: tpusim diff A B");
    double time_limit = read_gate_limit(ctx, request, "fail-above");
    double memory_limit = read_gate_limit(ctx, request, "fail-memory-above");
    int64_t max_op_count = get_integer_option(ctx, request, "top", 0, 1, INT_MAX);
    DiffOperand a = create_operand_a(ctx, request), b = create_operand_b(ctx, request);
    if (is_standard_input(a.request) && is_standard_input(b.request))
        fail_usage(ctx, "only one of A and B can be standard input");
    load_if_saved(ctx, request, &a);
    load_if_saved(ctx, request, &b);
    if (a.side && b.side && a.request->settings.count)
        add_warning(ctx, "A and B are both saved results, so --%s changes nothing",
                    a.request->settings.items[0].name);
    simulate_unless_saved(ctx, request, &a, b.side);
    simulate_unless_saved(ctx, request, &b, a.side);
    put_diff(ctx, report, a.side, b.side, find_changes(ctx, a.side, b.side), max_op_count);
    if (time_limit >= 0 || memory_limit >= 0)
        put_diff_gate(ctx, report, a.side, b.side, time_limit, memory_limit);
}

const Command diff_command = {
    .name = "diff",
    .argument = "A B",
    .has_two_inputs = true,
    .summary = "report the differences between two programs, models or saved results",
    .example = "tpusim diff llama3-8b llama3-8b --on v5p-64 --b remat=minimal",
    .options = (const Option *const[]){diff_options, SIDE_OPTION_TABLES, nullptr},
    .execute = execute_diff,
    .add_files = add_files,
    .render_text = render_diff,
    .outputs =
        (const Output[]){
            {"csv", render_diff_csv, "write every op that differs"},
            {"html", render_page, "write a page with the changes"},
            {0},
        },
};
