// Latency and throughput tables of a service, a comparison of services, and a capacity plan.
#include "report/text/text.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/csv.h"
#include "report/text/metric_table.h"
#include "report/text/run.h"

bool is_serving_report(const json_t *report) {
    return !strcmp(get_string(report, "phase"), "serve");
}

static const char *format_count_field(Context *ctx, const json_t *report, const char *key) {
    return format_count(ctx, require_number(ctx, report, key));
}

static const char *describe_pool(Context *ctx, const json_t *pool) {
    double replica_count = require_number(ctx, pool, "replicas"),
           slice_count = require_number(ctx, pool, "slice.slices");
    return format_string(ctx, "%s replica%s (%s) on %s%s", format_count(ctx, replica_count),
                         replica_count == 1 ? "" : "s",
                         get_printable_string(ctx, pool, "sharding.description"),
                         slice_count > 1 ? format_string(ctx, "%.0f x ", slice_count) : "",
                         get_printable_string(ctx, pool, "slice.name"));
}

// A line on `parent.trace`, with a leading line break; "" for random requests.
static const char *describe_trace(Context *ctx, const json_t *parent) {
    if (!get_json(parent, "trace"))
        return "";
    const char *unit = get_printable_string(ctx, parent, "trace.time_unit");
    return format_string(ctx, "\nTrace: %s format, %s%s", get_printable_string(ctx, parent, "trace.format"),
                         strcmp(unit, "none") ? format_string(ctx, "times in %s", unit) : "no times",
                         get_json(parent, "trace.block_tokens")
                             ? format_string(ctx, ", %s tokens per hash id",
                                             format_count_field(ctx, parent, "trace.block_tokens"))
                             : "");
}

static const char *describe_load(Context *ctx, const json_t *load) {
    double rate = get_number_or(load, "request_rate", 0),
           max_concurrency = get_number_or(load, "max_concurrency", 0);
    return format_string(
        ctx, "%s requests of %s tokens in and %s out, %s%s%s", format_count_field(ctx, load, "prompts"),
        format_count_field(ctx, load, "mean_input_tokens"),
        format_count_field(ctx, load, "mean_output_tokens"),
        rate > 0 ? format_string(ctx, "%s per second", format_rate(ctx, rate)) : "sent without delay",
        max_concurrency > 0 ? format_string(ctx, ", at most %s at once", format_count(ctx, max_concurrency))
                            : "",
        describe_trace(ctx, load));
}

static const char *format_time_with_range(Context *ctx, const json_t *object, const char *key) {
    double time_s = require_number(ctx, object, key);
    const json_t *range = get_json(object, format_string(ctx, "%s_range", key));
    return format_string(
        ctx, "%s%s", format_seconds(ctx, time_s),
        format_time_bounds(ctx, time_s, get_number_or(range, "0", 0), get_number_or(range, "1", 0)));
}

static void render_latencies(Buffer *out, const json_t *report) {
    static const char *const metrics[][2] = {{"ttft_s", "Time to first token (TTFT)"},
                                             {"tpot_s", "Time per output token (TPOT)"},
                                             {"itl_s", "Inter-token latency (ITL)"},
                                             {"e2el_s", "End-to-end latency (E2EL)"}};
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "lrrr");
    add_table_row(&table, "", "mean", "median", "P99");
    for (int i = 0; i < COUNT_OF(metrics); i++) {
        const json_t *metric = get_json(report, metrics[i][0]);
        if (get_number_or(metric, "mean", 0) > 0)
            add_table_row(&table, metrics[i][1], format_seconds(ctx, get_number_or(metric, "mean", 0)),
                          format_time_with_range(ctx, metric, "median"),
                          format_time_with_range(ctx, metric, "p99"));
    }
    print_table(&table, out, 0);
}

static void render_throughput(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    Table table = create_table(ctx, "ll");
    add_table_row(&table, "Successful requests", format_count_field(ctx, report, "completed"));
    add_table_row(&table, "Benchmark duration", format_time_with_range(ctx, report, "duration_s"));
    add_table_row(
        &table, "Request throughput",
        format_string(ctx, "%s/s", format_rate(ctx, require_number(ctx, report, "requests_per_s"))));
    if (get_json(report, "goodput"))
        add_table_row(&table, "Request goodput",
                      format_string(ctx, "%s/s; %s meet the targets",
                                    format_rate(ctx, require_number(ctx, report, "goodput.requests_per_s")),
                                    format_percent(ctx, require_number(ctx, report, "goodput.attainment"))));
    add_table_row(
        &table, "Output token throughput",
        format_string(ctx, "%s/s (%s to %s); %s per chip; %s per million",
                      format_rate(ctx, require_number(ctx, report, "output_tokens_per_s")),
                      format_rate(ctx, require_number(ctx, report, "output_tokens_per_s_range.0")),
                      format_rate(ctx, require_number(ctx, report, "output_tokens_per_s_range.1")),
                      format_rate(ctx, require_number(ctx, report, "output_tokens_per_s_per_chip")),
                      format_dollars(ctx, require_number(ctx, report, "cost_per_million_tokens_usd"))));
    add_table_row(
        &table, "Total token throughput",
        format_string(ctx, "%s/s", format_rate(ctx, require_number(ctx, report, "total_tokens_per_s"))));
    print_table(&table, out, 0);
}

static const char *describe_steps(Context *ctx, const json_t *steps) {
    double model_s = require_number(ctx, steps, "model_s"),
           attention_s = require_number(ctx, steps, "attention_s");
    double other_s = require_number(ctx, steps, "overhead_s") + require_number(ctx, steps, "host_s"),
           total_s = model_s + attention_s + other_s;
    return format_string(ctx, "%s of %s: model %s, attention %s, host and launches %s",
                         format_count_field(ctx, steps, "count"),
                         format_seconds(ctx, total_s / require_number(ctx, steps, "count")),
                         format_percent(ctx, model_s / total_s), format_percent(ctx, attention_s / total_s),
                         format_percent(ctx, other_s / total_s));
}

static void render_counters(Buffer *out, const json_t *report) {
    static const char *const kinds[][2] = {{"computed", "computed"},
                                           {"padding", "of padding"},
                                           {"reused", "from cached prefixes"},
                                           {"lost", "lost to preemption"},
                                           {"wrong_drafts", "speculated and rejected"}};
    Context *ctx = out->ctx;
    StringList tokens = {0};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (require_number(ctx, get_json(report, "tokens"), kinds[i][0]) > 0)
            PUSH(ctx, &tokens,
                 format_string(ctx, "%s %s", format_count_field(ctx, get_json(report, "tokens"), kinds[i][0]),
                               kinds[i][1]));
    Table table = create_table(ctx, "ll");
    add_table_row(&table, "Steps", describe_steps(ctx, get_json(report, "steps")));
    add_table_row(&table, "Tokens", join_strings(ctx, tokens, ", "));
    add_table_row(&table, "Memory",
                  format_string(ctx, "weights %s and cache %s per device",
                                format_bytes(ctx, require_number(ctx, report, "weights_bytes")),
                                format_bytes(ctx, require_number(ctx, report, "cache.bytes"))));
    add_table_row(&table, "Cache",
                  format_string(ctx, "%s tokens per replica, up to %s in use; %s preemptions",
                                format_count_field(ctx, report, "cache.tokens"),
                                format_percent(ctx, require_number(ctx, report, "cache.peak_share")),
                                format_count_field(ctx, report, "cache.preemptions")));
    print_table(&table, out, 0);
}

void render_service(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    buffer_printf(out, "%s with %s: %s\n", get_printable_string(ctx, report, "name"),
                  get_printable_string(ctx, report, "engine"), describe_pool(ctx, report));
    if (get_json(report, "prefill"))
        buffer_printf(out, "Prefill runs on %s, which send %s of KV cache\n",
                      describe_pool(ctx, get_json(report, "prefill")),
                      format_bytes(ctx, require_number(ctx, report, "cache.transfer_bytes")));
    render_flags(out, get_json(report, "changes"));
    buffer_printf(out, "%s\n\n", describe_load(ctx, get_json(report, "load")));
    render_throughput(out, report);
    buffer_puts(out, "\n");
    render_latencies(out, report);
    buffer_puts(out, "\n");
    render_counters(out, report);
    buffer_printf(out, "\n%s\n", get_printable_string(ctx, report, "summary"));
    buffer_printf(out, "The ranges are prediction intervals; largest uncertainty: %s.\n",
                  get_printable_string(ctx, report, "least_sure_of"));
}

void render_service_comparison(Buffer *out, const json_t *report) {
    static const MetricColumn columns[] = {{"chips", "chips", format_chips},
                                           {"requests/s", "requests_per_s", format_rate},
                                           {"output tokens/s", "output_tokens_per_s", format_rate},
                                           {"ttft", "ttft_s.median", format_seconds},
                                           {"tpot", "tpot_s.median", format_seconds},
                                           {"in target", "goodput.attainment", format_percent},
                                           {"1M tokens", "cost_per_million_tokens_usd", format_dollars}};
    Context *ctx = out->ctx;
    const json_t *results = get_json(report, "results"), *load = nullptr;
    MetricTable metric_table = create_metric_table(ctx, results, columns, COUNT_OF(columns), 1, 2);
    add_table_cell(&metric_table.table, "slice");
    add_metric_cells(&metric_table, nullptr);
    add_table_cell(&metric_table.table, "e2el");
    add_table_cell(&metric_table.table, "");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        bool failed = get_json(result, "error");
        load = failed ? load : get_json(result, "load");
        add_table_cell(&metric_table.table, get_string(result, "slice.name"));
        add_metric_cells(&metric_table, result);
        add_table_cell(&metric_table.table,
                       failed ? "" : format_time_with_range(ctx, get_json(result, "e2el_s"), "median"));
        add_table_cell(&metric_table.table,
                       failed ? split_string(ctx, get_string(result, "error"), ':').items[0]
                              : format_string(ctx, "%.0f x %s%s", require_number(ctx, result, "replicas"),
                                              get_string(result, "sharding.description"),
                                              get_bool(result, "overloaded") ? "; overloaded" : ""));
    }
    buffer_printf(out, "%s%s%s\n", get_printable_string(ctx, report, "name"), load ? ": " : "",
                  load ? describe_load(ctx, load) : "");
    render_flags(out, get_json(results, "0.changes"));
    buffer_puts(out, "\n");
    print_table(&metric_table.table, out, 2);
    buffer_printf(out, "\n%s\nLatencies are medians.\n", get_printable_string(ctx, report, "summary"));
}

// The row's flags from --on to the end. Those before it are the user's, and the same in every row.
static const char *get_deployment_flags(const json_t *row) {
    const char *flags = get_string(row, "flags"), *slice = strstr(flags, "--on ");
    return slice ? slice : flags;
}

// Prints the error of the largest slice tried in each generation, when no deployment meets the targets.
static void render_deployment_errors(Buffer *out, const json_t *rows) {
    json_t *last = create_json_document(out->ctx), *row;
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set(last, get_string(json_array_get(rows, i), "generation"), json_array_get(rows, i));
    const char *generation;
    json_object_foreach(last, generation, row) {
        buffer_printf(out, "  %s: %s\n", make_printable(out->ctx, get_deployment_flags(row)),
                      get_printable_string(out->ctx, row, "error"));
    }
}

void render_capacity_plan(Buffer *out, const json_t *report) {
    constexpr int MAX_ROWS = 10;
    static const MetricColumn columns[] = {{"per hour", "price_per_hour_usd", format_dollars},
                                           {"chips", "chips", format_chips},
                                           {"ttft P99", "ttft_p99_s", format_seconds},
                                           {"tpot P99", "tpot_p99_s", format_seconds},
                                           {"e2el", "e2el_median_s", format_seconds},
                                           {"in target", "attainment", format_percent},
                                           {"1M tokens", "cost_per_million_tokens_usd", format_dollars}};
    Context *ctx = out->ctx;
    const json_t *rows = get_json(report, "rows");
    buffer_printf(out, "%s at %s requests per second", get_printable_string(ctx, report, "name"),
                  format_rate(ctx, require_number(ctx, report, "request_rate")));
    if (*get_string(report, "targets"))
        buffer_printf(out, ", %s of them within %s",
                      format_percent(ctx, require_number(ctx, report, "attainment")),
                      get_printable_string(ctx, report, "targets"));
    buffer_printf(out, "%s\n\n%s\n\n", describe_trace(ctx, report),
                  get_printable_string(ctx, report, "summary"));
    if (*get_string(rows, "0.error")) {
        render_deployment_errors(out, rows);
        return;
    }
    MetricTable metric_table = create_metric_table(ctx, rows, columns, COUNT_OF(columns), 0, 1);
    add_metric_cells(&metric_table, nullptr);
    add_table_cell(&metric_table.table, "");
    for (size_t i = 0; i < json_array_size(rows) && i < MAX_ROWS; i++) {
        const json_t *row = json_array_get(rows, i);
        if (*get_string(row, "error"))
            break;
        add_metric_cells(&metric_table, row);
        add_table_cell(&metric_table.table, get_deployment_flags(row));
        for (int column = 0; column < metric_table.columns.count; column++)
            add_table_cell(&metric_table.table, "");
        add_table_cell(&metric_table.table,
                       format_string(ctx, "  limited by %s%s", get_string(row, "limit"),
                                     get_bool(row, "too_close_to_call") ? "; too close to call" : ""));
    }
    print_table(&metric_table.table, out, 2);
    buffer_puts(out, "\nTo simulate a plan, give `tpusim serve` the same model and load, and its flags.\n");
}

static void put_service_row(Context *ctx, json_t *row, const json_t *service) {
    static const char *const keys[] = {"replicas",
                                       "chips",
                                       "completed",
                                       "rejected",
                                       "overloaded",
                                       "duration_s",
                                       "requests_per_s",
                                       "output_tokens_per_s",
                                       "total_tokens_per_s",
                                       "cost_per_million_tokens_usd",
                                       "error"};
    static const char *const metrics[] = {"ttft", "tpot", "itl", "e2el"}, *const kinds[] = {"mean", "median",
                                                                                            "p99"};
    put_string(ctx, row, "slice", get_string(service, "slice.name"));
    put_string(ctx, row, "sharding_description", get_string(service, "sharding.description"));
    for (int i = 0; i < COUNT_OF(keys); i++)
        json_object_set(row, keys[i], get_json(service, keys[i]));
    for (int metric = 0; metric < COUNT_OF(metrics); metric++)
        for (int kind = 0; kind < COUNT_OF(kinds); kind++)
            json_object_set(row, format_string(ctx, "%s_%s_s", metrics[metric], kinds[kind]),
                            get_json(service, format_string(ctx, "%s_s.%s", metrics[metric], kinds[kind])));
}

void render_services_csv(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *results = get_json(report, "results");
    json_t *rows = put_array(ctx, create_json_document(ctx), "rows");
    if (!results)
        put_service_row(ctx, put_object(ctx, rows, nullptr), report);
    for (size_t i = 0; i < json_array_size(results); i++)
        put_service_row(ctx, put_object(ctx, rows, nullptr), json_array_get(results, i));
    write_csv_table(out, rows);
}
