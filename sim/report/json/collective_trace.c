// Writes a collective's trace, and the network that it runs on, as JSON. docs/json.md describes the keys.
#include <math.h>

#include "report/json/writers.h"

static bool is_link_drawn(const Fabric *fabric, int link) {
    if (get_link_port(fabric, link) == PORT_DCN)
        return fabric->slice_count > 1;
    return get_link_port(fabric, link) != PORT_ON_CHIP && get_link_target(fabric, link) >= 0;
}

void put_trace_network(Context *ctx, json_t *object, const Network *network) {
    const Fabric *fabric = get_network_fabric(network);
    put_nodes(ctx, put_array(ctx, object, "nodes"), fabric);
    json_t *devices = put_array(ctx, object, "devices"), *links = put_array(ctx, object, "links");
    for (int device = 0; device < count_fabric_devices(fabric); device++)
        put_count(ctx, devices, nullptr, get_device_chip(fabric, device));
    for (int link = 0; link < count_links(fabric); link++) {
        if (!is_link_drawn(fabric, link))
            continue;
        int from, to;
        get_link_nodes(fabric, link, &from, &to);
        json_t *entry = put_object(ctx, links, nullptr);
        put_count(ctx, entry, "id", link);
        put_count(ctx, entry, "from", from);
        put_count(ctx, entry, "to", to);
        put_string(ctx, entry, "state", describe_link_state(fabric, link));
    }
}

// Appends `numbers` as an array. A trace has tens of thousands of rows, so objects would be too large.
static json_t *put_row(Context *ctx, json_t *rows, const int *numbers, int count) {
    json_t *row = put_array(ctx, rows, nullptr);
    for (int i = 0; i < count; i++)
        put_count(ctx, row, nullptr, numbers[i]);
    return row;
}

static void put_buffer_updates(Context *ctx, json_t *rows, BufferUpdates updates) {
    for (const BufferUpdate *update = updates.items; update < updates.items + updates.count; update++) {
        PartialSum first = update->first;
        int numbers[] = {update->device, update->slot,     update->count,
                         first.chunk,    first.term_count, first.sum};
        put_row(ctx, rows, numbers, first.term_count ? COUNT_OF(numbers) : 3);
    }
}

static void put_route(Context *ctx, json_t *object, const TracedRoute *route) {
    put_count(ctx, object, "from", route->from);
    put_count(ctx, object, "to", route->to);
    json_t *hops = put_array(ctx, object, "legs");
    for (const RouteHop *hop = route->hops.items; hop < route->hops.items + route->hops.count; hop++) {
        json_t *row = put_row(ctx, hops, (const int[]){hop->link, hop->hop}, 2);
        put_number(ctx, row, nullptr, round(hop->fraction * 1e4) / 1e4);
    }
}

static void put_round(Context *ctx, json_t *object, const TracedRound *traced_round) {
    put_string(ctx, object, "label", traced_round->label);
    put_number(ctx, object, "start_s", traced_round->start_s);
    put_number(ctx, object, "end_s", traced_round->end_s);
    json_t *transfers = put_array(ctx, object, "moves");
    for (const TracedTransfer *transfer = traced_round->transfers.items;
         transfer < traced_round->transfers.items + traced_round->transfers.count; transfer++) {
        int numbers[] = {transfer->route, transfer->first.chunk, transfer->first.term_count,
                         transfer->first.sum};
        put_count(ctx, put_row(ctx, transfers, numbers, COUNT_OF(numbers)), nullptr, ceil(transfer->bytes));
    }
    put_buffer_updates(ctx, put_array(ctx, object, "changes"), traced_round->updates);
}

void put_collective_trace(Context *ctx, json_t *object, const CollectiveTrace *trace) {
    if (trace->unsupported_reason) {
        put_string(ctx, object, "refusal", trace->unsupported_reason);
        return;
    }
    put_count(ctx, object, "chunks", trace->chunk_count);
    put_count(ctx, object, "full_terms", trace->final_term_count);
    put_buffer_updates(ctx, put_array(ctx, object, "inputs"), trace->inputs);
    json_t *routes = put_array(ctx, object, "routes"), *rounds = put_array(ctx, object, "steps");
    for (int i = 0; i < trace->routes.count; i++)
        put_route(ctx, put_object(ctx, routes, nullptr), &trace->routes.items[i]);
    for (int i = 0; i < trace->rounds.count; i++)
        put_round(ctx, put_object(ctx, rounds, nullptr), &trace->rounds.items[i]);
}
