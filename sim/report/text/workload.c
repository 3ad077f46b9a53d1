// The model section of a run's text: memory, throughput, and the totals for --tokens.
#include "report/text/text.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "report/text/table.h"

static const char *format_bytes_by_kind(Context *ctx, const json_t *memory, const char *const (*kinds)[2],
                                        int count) {
    StringList parts = {0};
    for (int i = 0; i < count; i++)
        if (get_number_or(memory, kinds[i][0], 0) > 0)
            PUSH(ctx, &parts,
                 format_string(ctx, "%s %s", kinds[i][1],
                               format_bytes(ctx, get_number_or(memory, kinds[i][0], 0))));
    return join_strings(ctx, parts, ", ");
}

static void add_memory(Table *table, const json_t *memory) {
    static const char *const top_level[][2] = {{"weights_bytes", "weights"},
                                               {"optimizer_bytes", "optimizer"},
                                               {"kv_cache_bytes", "KV cache"},
                                               {"working_bytes", "working"},
                                               {"offloaded_bytes", "on the host"}};
    static const char *const working[][2] = {{"gradients_bytes", "gradients"},
                                             {"saved_activations_bytes", "saved activations"}};
    Context *ctx = table->ctx;
    add_table_row(table, "By kind", format_bytes_by_kind(ctx, memory, top_level, COUNT_OF(top_level)));
    const char *parts = format_bytes_by_kind(ctx, memory, working, COUNT_OF(working));
    if (*parts)
        add_table_row(table, "", format_string(ctx, "working memory holds %s", parts));
}

static void add_rates(Table *table, const json_t *workload) {
    Context *ctx = table->ctx;
    const char *unit = get_json(workload, "tokens_per_s") ? "tokens" : "samples";
    add_table_row(
        table, "Throughput",
        format_string(
            ctx, "%s %s/s, %s per chip; MFU %s; %s per million %s",
            format_rate(ctx, require_number(ctx, workload, format_string(ctx, "%s_per_s", unit))), unit,
            format_rate(ctx, require_number(ctx, workload, format_string(ctx, "%s_per_s_per_chip", unit))),
            format_percent(ctx, require_number(ctx, workload, "mfu")),
            format_dollars(
                ctx, require_number(ctx, workload, format_string(ctx, "cost_per_million_%s_usd", unit))),
            unit));
    double ttft_s = get_number_or(workload, "time_to_first_token_s", 0),
           tpot_s = get_number_or(workload, "time_per_token_s", 0);
    if (ttft_s > 0)
        add_table_row(table, "Latency",
                      format_string(ctx, "%s to the first token", format_seconds(ctx, ttft_s)));
    if (tpot_s > 0)
        add_table_row(table, "Latency",
                      format_string(ctx, "%s per token: %s tokens/s per sequence",
                                    format_seconds(ctx, tpot_s), format_rate(ctx, 1 / tpot_s)));
}

static const char *format_long_duration(Context *ctx, double seconds, const json_t *range) {
    double unit = 60;
    const char *name = "minutes";
    if (seconds >= 2 * SECONDS_PER_DAY) {
        unit = SECONDS_PER_DAY;
        name = "days";
    } else if (seconds >= 2 * SECONDS_PER_HOUR) {
        unit = SECONDS_PER_HOUR;
        name = "hours";
    }
    const char *text = format_string(ctx, "%s %s", format_rate(ctx, seconds / unit), name);
    if (!range)
        return text;
    return format_string(ctx, "%s (%s to %s)", text, format_rate(ctx, require_number(ctx, range, "0") / unit),
                         format_rate(ctx, require_number(ctx, range, "1") / unit));
}

static void add_totals(Table *table, const json_t *workload) {
    Context *ctx = table->ctx;
    if (get_number_or(workload, "total_time_s", 0) > 0)
        add_table_row(
            table, "Total",
            format_string(
                ctx, "%s take %s, %s and %s",
                format_si(ctx, require_number(ctx, workload, "total_tokens"), " tokens"),
                format_long_duration(ctx, require_number(ctx, workload, "total_time_s"),
                                     get_json(workload, "total_time_range_s")),
                format_dollars(ctx, require_number(ctx, workload, "total_cost_usd")),
                format_si(ctx, require_number(ctx, workload, "total_energy_j") / SECONDS_PER_HOUR, "Wh")));
    if (!get_json(workload, "goodput"))
        return;
    add_table_row(table, "With failures",
                  format_string(ctx, "%s, at a goodput of %s",
                                format_long_duration(ctx, require_number(ctx, workload, "elapsed_time_s"),
                                                     get_json(workload, "elapsed_time_range_s")),
                                format_percent(ctx, require_number(ctx, workload, "goodput"))));
    add_table_row(table, "",
                  format_string(ctx, "a failure every %s, and a checkpoint every %s",
                                format_long_duration(ctx, require_number(ctx, workload, "mtbf_s"), nullptr),
                                format_long_duration(ctx, require_number(ctx, workload, "checkpoint_every_s"),
                                                     nullptr)));
}

void render_workload(Buffer *out, const json_t *report) {
    Context *ctx = out->ctx;
    const json_t *workload = get_json(report, "workload");
    if (!workload)
        return;
    double seq = get_number_or(workload, "seq", 0);
    Table table = create_table(ctx, "ll");
    add_table_row(&table, "Model",
                  format_string(ctx, "%s, %s; %s, batch %s%s", get_string(workload, "model"),
                                format_si(ctx, require_number(ctx, workload, "parameters"), " parameters"),
                                get_string(workload, "phase"),
                                format_count(ctx, require_number(ctx, workload, "batch")),
                                seq > 0 ? format_string(ctx, " x %s tokens", format_count(ctx, seq)) : ""));
    add_table_row(&table, "Sharding", get_string(workload, "sharding.description"));
    add_rates(&table, workload);
    add_totals(&table, workload);
    add_memory(&table, get_json(workload, "memory"));
    buffer_puts(out, "\n");
    print_table(&table, out, 0);
}
