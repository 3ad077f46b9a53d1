// Reads a traffic matrix: a row per sender and a column per receiver, in bytes.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "formats/network/step_graph.h"
#include "formats/table/csv_reader.h"

constexpr int MAX_TRAFFIC_RANKS = 512;
constexpr double MAX_TRAFFIC_BYTES = 0x1p40;

// Parses a plain number (in units of `scale` bytes), a size with a unit, or an empty field (0). Returns
// nullptr, or the error message.
static const char *parse_size(const CsvReader *csv, const char *field, double scale, double *bytes) {
    *bytes = 0;
    if (!*field)
        return nullptr;
    const char *error = parse_csv_number(csv, field, bytes);
    bool has_unit = !is_numeric_field(field) && !parse_quantity(field, UNIT_BYTES, bytes);
    if (error && !has_unit)
        return error;
    if (!has_unit)
        *bytes *= scale;
    if (*bytes < 0 || *bytes > MAX_TRAFFIC_BYTES)
        return "is not from 0 to 1 TiB";
    return nullptr;
}

static bool is_title(const CsvReader *csv) {
    for (int i = 0; i < csv->fields.count; i++) {
        const char *field = csv->fields.items[i];
        double bytes;
        if (*field && (is_numeric_field(field) || !parse_size(csv, field, 1, &bytes)))
            return false;
    }
    return true;
}

// Returns the symbol at `word` in `title` if it is a size unit after a bracket, an underscore or "in";
// otherwise nullptr.
static const char *find_size_symbol(Context *ctx, const char *title, const char *word) {
    bool has_unit_prefix = word > title && strchr("([_", word[-1]);
    has_unit_prefix |= word - title >= 3 && !strncmp(word - 3, "in ", 3);
    if (!has_unit_prefix)
        return nullptr;
    size_t length = 0;
    while (isalpha((unsigned char)word[length]) || word[length] == '/')
        length++;
    const char *symbol = copy_string(ctx, word, length), *lower = to_lowercase(ctx, symbol);
    if (!*lower || !strchr("kmgt", *lower))
        return nullptr;
    const char *rest = lower + (lower[1] == 'i' ? 2 : 1);
    return !strcmp(rest, "b") || starts_with(rest, "b/") || starts_with(rest, "bit") ||
                   starts_with(rest, "bps")
               ? symbol
               : nullptr;
}

// A title such as "Traffic (MiB)" sets `scale`, the unit of plain numbers, which is initially 0.
static void read_title_unit(const CsvReader *csv, double *scale) {
    Context *ctx = csv->ctx;
    const char *title = join_strings(ctx, csv->fields, " ");
    for (const char *word = title; *word; word++) {
        const char *symbol = find_size_symbol(ctx, title, word);
        if (!symbol)
            continue;
        double symbol_scale;
        const char *error = parse_unit_symbol(ctx, symbol, UNIT_BYTES, &symbol_scale);
        if (!error && *scale > 0 && *scale != symbol_scale)
            error = "the titles have two units; write the unit in each cell";
        if (error)
            fail_at(ctx, csv->position, "the unit %s: %s", quote_field(ctx, symbol), error);
        *scale = symbol_scale;
    }
}

// Adds a message with no dependencies. Its entry of traffic_fractions is in bytes until all rows are read.
static void add_message(Context *ctx, StepGraph *graph, int sender, int receiver, double bytes) {
    GraphStep send = create_step(sender, STEP_READ_SOURCE | STEP_SEND, (ChunkAddress){BUFFER_INPUT, receiver},
                                 (ChunkAddress){BUFFER_OUTPUT, sender}, 1);
    send.send_peer = (int16_t)receiver;
    add_message_steps(ctx, graph, send, 0);
    while (graph->traffic_fractions.count < graph->steps.count)
        PUSH(ctx, &graph->traffic_fractions, bytes);
}

static void add_row(StepGraph *graph, const CsvReader *csv, double scale) {
    Context *ctx = csv->ctx;
    if (graph->rank_count == MAX_TRAFFIC_RANKS || csv->fields.count > MAX_TRAFFIC_RANKS)
        fail_at(ctx, csv->position, "the limit is %d rows and columns", MAX_TRAFFIC_RANKS);
    int sender = graph->rank_count;
    double sent_bytes = 0;
    for (int receiver = 0; receiver < csv->fields.count; receiver++) {
        double bytes;
        const char *error = parse_size(csv, csv->fields.items[receiver], scale, &bytes);
        if (error)
            fail_at(ctx, csv->position,
                    "%s %s; the matrix has only sizes, such as 4096 or 2MiB, and no labels",
                    quote_field(ctx, csv->fields.items[receiver]), error);
        sent_bytes += bytes;
        if (bytes != 0 && receiver != sender)
            add_message(ctx, graph, sender, receiver, bytes);
    }
    graph->traffic_bytes = fmax(graph->traffic_bytes, sent_bytes);
    graph->rank_count++;
}

StepGraph *read_traffic(Context *ctx, Source source) {
    StepGraph *graph = NEW(ctx, StepGraph);
    *graph = (StepGraph){
        .name = "traffic", .file = source.name, .kind = COLLECTIVE_ALL_TO_ALL, .channel_count = 1};
    CsvReader csv = open_csv_reader(ctx, source);
    int column_count = 0;
    double scale = 0;
    while (read_csv_row(&csv)) {
        if (!graph->rank_count && is_title(&csv)) {
            read_title_unit(&csv, &scale);
            continue;
        }
        add_row(graph, &csv, fmax(scale, 1));
        if (csv.fields.count > column_count)
            column_count = csv.fields.count;
    }
    if (column_count != graph->rank_count)
        fail(ctx,
             "%s has %d rows and %d columns; expected one of each for every device, with 0 where nothing is "
             "sent",
             source.name, graph->rank_count, column_count);
    if (!graph->steps.count)
        fail(ctx, "%s: no device sends to another", source.name);
    for (int i = 0; i < graph->steps.count; i++)
        graph->traffic_fractions.items[i] /= graph->traffic_bytes;
    graph->chunk_count = graph->rank_count;
    PUSH(ctx, &graph->phase_ends, graph->steps.count);
    return graph;
}
