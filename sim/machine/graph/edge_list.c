// Finds the header row, reads one edge from each later row, and then numbers the switches after the chips.
// Start at read_edge_list().
#include "machine/graph/graph_topology.h"

#include <ctype.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "base/text.h"
#include "formats/table/csv_reader.h"

enum { FROM, TO, BANDWIDTH, LATENCY, EDGE_COLUMN_COUNT };

static const struct {
    const char *name;
    Unit unit;
    double min_value, max_value;
    const char *expected;
} columns[EDGE_COLUMN_COUNT] = {
    [FROM] = {.name = "from"},
    [TO] = {.name = "to"},
    [BANDWIDTH] = {"bandwidth", UNIT_BANDWIDTH, 1e6, 1e18,
                   "expected 1MB/s or more, with its unit, as 100GB/s"},
    [LATENCY] = {"latency", UNIT_SECONDS, 0, 0.1, "expected up to 100ms, with its unit, as 1us"},
};

// Until the chip count is known, switch k has the node id -1 - k.
typedef struct {
    CsvReader csv;
    int field_indices[EDGE_COLUMN_COUNT]; // -1 for a column that is absent
    double scales[EDGE_COLUMN_COUNT]; // multiplier for a value without a unit; 0 if the header has no unit
    StringList headings;
    GraphTopology *graph;
    StringList switches;
    Map switch_ids;
} EdgeListReader;

// Returns the field index of `column`, or -1. An exact header ("to") takes precedence over a longer one
// ("to_port").
static int find_column(const CsvReader *csv, int column) {
    int index = -1;
    for (int field = csv->fields.count - 1; field >= 0; field--) {
        Heading heading = parse_heading(csv->ctx, csv->fields.items[field]);
        if (!strcmp(heading.name, columns[column].name) && (index < 0 || !*heading.unit))
            index = field;
    }
    return index;
}

static bool is_heading(EdgeListReader *reader) {
    for (int column = 0; column < EDGE_COLUMN_COUNT; column++)
        reader->field_indices[column] = find_column(&reader->csv, column);
    return reader->field_indices[FROM] >= 0 && reader->field_indices[TO] >= 0;
}

static bool is_column_read(const EdgeListReader *reader, int field) {
    for (int column = 0; column < EDGE_COLUMN_COUNT; column++)
        if (reader->field_indices[column] == field)
            return true;
    return false;
}

static void read_headings(EdgeListReader *reader) {
    const CsvReader *csv = &reader->csv;
    Context *ctx = csv->ctx;
    for (int field = 0; field < csv->fields.count; field++) {
        const char *text = csv->fields.items[field];
        PUSH(ctx, &reader->headings, text);
        if (*text && !is_column_read(reader, field))
            add_warning(ctx, "%s: the column %s is not read", csv->position.file, quote_field(ctx, text));
    }
    for (int column = BANDWIDTH; column <= LATENCY; column++) {
        const char *text = get_csv_field(csv, reader->field_indices[column]),
                   *symbol = parse_heading(ctx, text).unit;
        const char *error =
            *symbol ? parse_unit_symbol(ctx, symbol, columns[column].unit, &reader->scales[column]) : nullptr;
        if (error)
            fail_at(ctx, csv->position, "the unit of the column %s: %s", quote_field(ctx, text), error);
    }
}

// Returns true if `text` is a quantity with a symbol of `unit`. Every time and bandwidth symbol contains an
// s.
static bool has_unit(const char *text, Unit unit) {
    double value;
    return strpbrk(text, "sS") && !parse_quantity(text, unit, &value);
}

// Returns true if the unit or header of the unused `field` suggests that it holds `column`.
static bool is_similar_to_column(const EdgeListReader *reader, int field, int column) {
    Context *ctx = reader->csv.ctx;
    const char *text = get_csv_field(&reader->csv, field);
    if (has_unit(text, columns[column].unit))
        return true;
    if (!isdigit((unsigned char)*text) || field >= reader->headings.count)
        return false;
    const char *heading = to_lowercase(ctx, reader->headings.items[field]);
    Heading parts = parse_heading(ctx, heading);
    const char *name = columns[column].name;
    if (strstr(heading, name) ||
        (strlen(parts.name) > 4 && *suggest_name(ctx, parts.name, (StringList){.items = &name, .count = 1})))
        return true;
    double scale;
    if (column == LATENCY)
        return !strcmp(parts.name, "delay") ||
               (*parts.unit && !parse_unit_symbol(ctx, parts.unit, UNIT_SECONDS, &scale));
    return strstr(heading, "/s") || strstr(heading, "bps") || !strcmp(parts.name, "bw") ||
           !strcmp(parts.name, "rate") || !strcmp(parts.name, "speed");
}

// Without this check, the chip's defaults would silently replace the values of a misspelled column.
static void reject_misnamed_columns(const EdgeListReader *reader) {
    const CsvReader *csv = &reader->csv;
    for (int column = BANDWIDTH; column <= LATENCY; column++)
        for (int field = 0; field < csv->fields.count && reader->field_indices[column] < 0; field++)
            if (!is_column_read(reader, field) && is_similar_to_column(reader, field, column))
                fail_at(csv->ctx, csv->position, "the column %s seems to hold the %s; name it '%s'",
                        quote_field(csv->ctx,
                                    field < reader->headings.count ? reader->headings.items[field] : ""),
                        columns[column].name, columns[column].name);
}

static const char *get_column_field(const EdgeListReader *reader, int column) {
    return get_csv_field(&reader->csv, reader->field_indices[column]);
}

static int32_t read_node(EdgeListReader *reader, int column) {
    const CsvReader *csv = &reader->csv;
    Context *ctx = csv->ctx;
    const char *field = get_column_field(reader, column);
    if (isalpha((unsigned char)*field)) {
        const char *name = to_lowercase(ctx, field);
        int32_t *id = map_add(ctx, &reader->switch_ids, name, strlen(name), NEW(ctx, int32_t));
        if (!*id) {
            PUSH(ctx, &reader->switches, field);
            *id = -reader->switches.count;
        }
        return *id;
    }
    double chip;
    if (parse_csv_number(csv, field, &chip) || chip < 0 || chip >= MAX_GRAPH_NODES || chip != (int)chip)
        fail_at(ctx, csv->position,
                "%s is neither a chip, from 0 to %d, nor the name of a switch, which starts with a letter",
                quote_field(ctx, field), MAX_GRAPH_NODES - 1);
    reader->graph->chip_count = (int)max_int(reader->graph->chip_count, (int)chip + 1);
    return (int32_t)chip;
}

static double read_quantity(const EdgeListReader *reader, int column, double fallback) {
    const CsvReader *csv = &reader->csv;
    const char *field = get_column_field(reader, column);
    if (!*field)
        return fallback;
    double value;
    bool takes_heading_unit = reader->scales[column] > 0 && is_numeric_field(field);
    const char *error = takes_heading_unit ? parse_csv_number(csv, field, &value)
                                           : parse_quantity(field, columns[column].unit, &value);
    if (!error && takes_heading_unit)
        value *= reader->scales[column];
    if (!error && (value < columns[column].min_value || value > columns[column].max_value))
        error = columns[column].expected;
    if (error)
        fail_at(csv->ctx, csv->position, "%s: %s", quote_field(csv->ctx, field), error);
    return value;
}

static void read_edge(EdgeListReader *reader, const Chip *chip) {
    const CsvReader *csv = &reader->csv;
    reject_misnamed_columns(reader);
    GraphEdge edge = {.from = read_node(reader, FROM)};
    edge.to = read_node(reader, TO);
    edge.bandwidth = read_quantity(reader, BANDWIDTH, chip->ici_link_bandwidth);
    edge.latency_s = read_quantity(reader, LATENCY, chip->ici_hop_latency);
    if (edge.from == edge.to)
        fail_at(csv->ctx, csv->position, "a link from %s to itself",
                quote_field(csv->ctx, get_column_field(reader, FROM)));
    if (reader->graph->edges.count == MAX_GRAPH_EDGES ||
        reader->graph->chip_count + reader->switches.count > MAX_GRAPH_NODES)
        fail_at(csv->ctx, csv->position, "the limits are %d links, and %d chips and switches",
                MAX_GRAPH_EDGES, MAX_GRAPH_NODES);
    PUSH(csv->ctx, &reader->graph->edges, edge);
}

static int32_t get_final_node_id(const GraphTopology *graph, int32_t node) {
    if (node >= 0)
        return node;
    int32_t switch_index = -1 - node;
    return graph->chip_count + switch_index;
}

static void assign_node_ids(Context *ctx, const EdgeListReader *reader) {
    GraphTopology *graph = reader->graph;
    for (int chip = 0; chip < graph->chip_count; chip++)
        PUSH(ctx, &graph->node_names, format_string(ctx, "%d", chip));
    for (int i = 0; i < reader->switches.count; i++)
        PUSH(ctx, &graph->node_names, reader->switches.items[i]);
    for (int i = 0; i < graph->edges.count; i++) {
        GraphEdge *edge = &graph->edges.items[i];
        edge->from = get_final_node_id(graph, edge->from);
        edge->to = get_final_node_id(graph, edge->to);
    }
}

// A file that lists every pair in both directions is ambiguous: its rows may be directed links.
static void check_reversed_pairs(Context *ctx, const GraphTopology *graph) {
    Map pairs = {};
    for (int i = 0; i < graph->edges.count; i++) {
        const GraphEdge *edge = &graph->edges.items[i];
        int32_t endpoints[2] = {edge->from, edge->to};
        map_put(ctx, &pairs, copy_array(ctx, endpoints, 1, sizeof endpoints), sizeof endpoints, edge);
    }
    int reversed_count = 0;
    for (int i = 0; i < graph->edges.count; i++) {
        int32_t reversed[2] = {graph->edges.items[i].to, graph->edges.items[i].from};
        reversed_count += map_get(&pairs, reversed, sizeof reversed) != nullptr;
    }
    if (reversed_count == graph->edges.count)
        fail(ctx,
             "%s lists every pair in both directions, which could be one link or two; a link is "
             "bidirectional, so list it once, or twice in the same direction for two",
             graph->name);
    if (reversed_count)
        add_warning(ctx, "%s lists some pairs both ways; a link is bidirectional, so those pairs have two",
                    graph->name);
}

// A switch of degree 1 carries no traffic, and usually results from a misspelled name.
static void reject_dead_end_switches(Context *ctx, const GraphTopology *graph) {
    int32_t *degrees = NEW_ARRAY(ctx, int32_t, graph->node_names.count);
    for (int i = 0; i < graph->edges.count; i++) {
        degrees[graph->edges.items[i].from]++;
        degrees[graph->edges.items[i].to]++;
    }
    for (int node = graph->chip_count; node < graph->node_names.count; node++)
        if (degrees[node] == 1)
            fail(ctx,
                 "%s: the switch %s has only one link, so it carries no traffic; correct its name or remove "
                 "it",
                 graph->name, quote_field(ctx, graph->node_names.items[node]));
}

const GraphTopology *read_edge_list(Context *ctx, Source source, const Chip *chip) {
    EdgeListReader reader = {.csv = open_csv_reader(ctx, source), .graph = NEW(ctx, GraphTopology)};
    reader.graph->name = source.name;
    for (int row = 0; !read_csv_row(&reader.csv) || !is_heading(&reader); row++)
        if (row == MAX_TITLE_ROWS)
            fail_at(ctx, (Position){source.name, 1, 0}, "expected the heading from,to,bandwidth,latency");
    read_headings(&reader);
    while (read_csv_row(&reader.csv))
        read_edge(&reader, chip);
    if (!reader.graph->chip_count)
        fail(ctx, "%s: no link connects to a chip; chips are numbered from 0", source.name);
    assign_node_ids(ctx, &reader);
    check_reversed_pairs(ctx, reader.graph);
    reject_dead_end_switches(ctx, reader.graph);
    finalize_graph_topology(ctx, reader.graph);
    return reader.graph;
}
