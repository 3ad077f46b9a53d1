// The report of `collective`. docs/network.md describes the keys.
#include <math.h>

#include "report/json/writers.h"

static void put_busiest_link(Context *ctx, json_t *row, LinkLoad link) {
    if (!link.name) {
        put_string(ctx, row, "busiest_link", nullptr);
        return;
    }
    json_t *entry = put_object(ctx, row, "busiest_link");
    put_string(ctx, entry, "name", link.name);
    put_count(ctx, entry, "bytes", round(link.bytes));
    put_number(ctx, entry, "busy_s", link.busy_s);
}

static void put_row(Context *ctx, json_t *object, const CollectiveRow *row) {
    put_count(ctx, object, "bytes", row->bytes);
    put_string(ctx, object, "algorithm", row->algorithm);
    put_number(ctx, object, "time_s", row->time_s);
    put_bounds(ctx, object, "time_range_s", row->time_low_s, row->time_high_s);
    put_number(ctx, object, "latency_s", row->time_s - row->transfer_s);
    put_number(ctx, object, "transfer_s", row->transfer_s);
    put_number(ctx, object, "algorithm_bandwidth", row->algorithm_bandwidth);
    put_number(ctx, object, "bus_bandwidth", row->bus_bandwidth);
    put_number(ctx, object, "lower_bound_s", row->lower_bound_s);
    put_busiest_link(ctx, object, row->busiest_link);
    json_t *phases = put_array(ctx, object, "phases");
    for (int i = 0; i < row->phases.count; i++) {
        json_t *phase = put_object(ctx, phases, nullptr);
        put_string(ctx, phase, "label", row->phases.items[i].label);
        put_number(ctx, phase, "latency_s", row->phases.items[i].latency_s);
        put_number(ctx, phase, "transfer_s", row->phases.items[i].transfer_s);
        put_number(ctx, phase, "ends_s", row->phases.items[i].endpoint_s);
    }
    if (row->trace)
        put_collective_trace(ctx, put_object(ctx, object, "film"), row->trace);
}

void put_collective_study(Context *ctx, json_t *report, const CollectiveStudy *study,
                          const ReportOptions *options) {
    json_t *collective = put_object(ctx, report, "collective");
    put_string(ctx, collective, "kind", get_collective_name(study->spec.kind));
    put_count(ctx, collective, "group_size", study->spec.group_size);
    put_count(ctx, collective, "groups", (double)study->spec.device_count / study->spec.group_size);
    json_t *rows = put_array(ctx, collective, "rows");
    for (int i = 0; i < study->rows.count; i++)
        put_row(ctx, put_object(ctx, rows, nullptr), &study->rows.items[i]);
    if (study->xla_algorithm)
        put_string(ctx, collective, "xla_algorithm", study->xla_algorithm);
    put_result(ctx, report, study->result, options);
    if (study->is_one_group)
        put_string(ctx, get_json(report, "placement"), "description", "all in one group");
    if (study->schedule_xml)
        put_string(ctx, collective, "schedule_xml", study->schedule_xml);
    if (study->has_traces && !check_traceable(ctx, study->result->network))
        put_trace_network(ctx, put_object(ctx, collective, "network"), study->result->network);
}
