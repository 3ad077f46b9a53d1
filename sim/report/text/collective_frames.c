// Draws one frame at the start of each round of either trace: every device's buffer and outgoing transfers.
#include "report/text/collective_frames.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/units.h"
#include "report/text/collective.h"
#include "report/text/link_map.h"

constexpr int PROGRESS_BAR_WIDTH = 32;
constexpr int MAX_BUFFER_WIDTH = 34;
constexpr int MAX_LISTED_SENDS = 2;
constexpr int DEFAULT_FRAME_WIDTH = 100;
constexpr int PANEL_GAP = 4;

// Column indices in a trace's buffer updates, transfers and route hops.
enum { UPDATE_DEVICE, UPDATE_SLOT, UPDATE_COUNT, UPDATE_CHUNK, UPDATE_TERMS, UPDATE_SUM };
enum { TRANSFER_ROUTE, TRANSFER_CHUNK, TRANSFER_TERMS, TRANSFER_SUM, TRANSFER_BYTES };
enum { HOP_LINK, HOP_INDEX };

typedef struct {
    int term_count, sum;
} ChunkValue;

// Playback state of one trace.
typedef struct {
    Context *ctx;
    const json_t *network, *row, *trace;
    const json_t **links; // by id
    int link_id_count, device_count, chunk_count, final_term_count;
    int digit_count;     // of the largest sum
    ChunkValue *buffers; // indexed by device, then slot
    size_t round_index;  // the current round, or the round count when playback has finished
} TracePlayback;

static int get_integer_item(const json_t *row, int index) {
    return (int)json_integer_value(json_array_get(row, (size_t)index));
}

static const json_t *get_list_item(const json_t *object, const char *list, int index) {
    return json_array_get(get_json(object, list), (size_t)index);
}

static const json_t *get_current_round(const TracePlayback *playback) {
    return get_list_item(playback->trace, "steps", (int)playback->round_index);
}

static void apply_buffer_updates(TracePlayback *playback, const json_t *updates) {
    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        ChunkValue *first =
            playback->buffers + get_integer_item(update, UPDATE_DEVICE) * playback->chunk_count;
        for (int k = 0; k < get_integer_item(update, UPDATE_COUNT); k++)
            first[get_integer_item(update, UPDATE_SLOT) + k] =
                (ChunkValue){get_integer_item(update, UPDATE_TERMS), get_integer_item(update, UPDATE_SUM)};
    }
}

static TracePlayback load_playback(Context *ctx, const json_t *collective, const json_t *row) {
    TracePlayback playback = {ctx, get_json(collective, "network"), row, .trace = get_json(row, "film")};
    if (get_json(playback.trace, "refusal"))
        fail_usage(ctx, "--watch cannot play this: %s", get_string(playback.trace, "refusal"));
    const json_t *links = get_json(playback.network, "links");
    for (size_t i = 0; i < json_array_size(links); i++)
        playback.link_id_count = (int)max_int(playback.link_id_count,
                                              (int)require_number(ctx, json_array_get(links, i), "id") + 1);
    playback.links = NEW_ARRAY(ctx, const json_t *, playback.link_id_count);
    for (size_t i = 0; i < json_array_size(links); i++)
        playback.links[(int)require_number(ctx, json_array_get(links, i), "id")] = json_array_get(links, i);
    playback.device_count = (int)json_array_size(get_json(playback.network, "devices"));
    playback.chunk_count = (int)require_number(ctx, playback.trace, "chunks");
    playback.final_term_count = (int)require_number(ctx, playback.trace, "full_terms");
    int largest =
        (int)max_int(playback.final_term_count * (playback.final_term_count + 1) / 2, playback.device_count);
    playback.digit_count = (int)strlen(format_string(ctx, "%d", largest));
    playback.buffers = NEW_ARRAY(ctx, ChunkValue, playback.device_count * playback.chunk_count);
    apply_buffer_updates(&playback, get_json(playback.trace, "inputs"));
    return playback;
}

static void advance_playback(TracePlayback *playback, double now_s) {
    for (; get_current_round(playback) &&
           require_number(playback->ctx, get_current_round(playback), "end_s") <= now_s;
         playback->round_index++)
        apply_buffer_updates(playback, get_json(get_current_round(playback), "changes"));
}

// Truncates `text` and replaces non-ASCII characters, which the viewer cannot display.
static const char *to_ascii(Context *ctx, const char *text) {
    constexpr int MAX_LENGTH = 30;
    char *ascii = format_string(ctx, "%.*s", MAX_LENGTH, text);
    for (char *c = ascii; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return ascii;
}

static const char *get_node_name(const TracePlayback *playback, int node) {
    return to_ascii(playback->ctx, get_string(get_list_item(playback->network, "nodes", node), "name"));
}

// The two devices of a chip are a and b.
static const char *format_device_name(const TracePlayback *playback, int device) {
    const json_t *chips = get_json(playback->network, "devices");
    const char *suffix = "";
    if (get_integer_item(chips, 0) == get_integer_item(chips, 1)) // two devices share each chip
        suffix = device % 2 ? "b" : "a";
    return format_string(playback->ctx, "%s%s", get_node_name(playback, get_integer_item(chips, device)),
                         suffix);
}

static bool can_show_sums(const TracePlayback *playback) {
    return playback->chunk_count * (playback->digit_count + 1) <= MAX_BUFFER_WIDTH;
}

static const char *get_chunk_symbol(const TracePlayback *playback, int term_count) {
    if (!term_count)
        return ".";
    if (term_count == playback->final_term_count)
        return "#";
    return term_count > 1 ? "+" : "-";
}

// Formats the buffer of `device` as sums if they fit; otherwise as one symbol per group of chunks, for the
// chunk with the most terms.
static const char *format_device_buffer(const TracePlayback *playback, int device) {
    const ChunkValue *buffer = playback->buffers + device * playback->chunk_count;
    Buffer text = buffer_new(playback->ctx);
    int chunks_per_symbol = (int)ceil_div(playback->chunk_count, MAX_BUFFER_WIDTH);
    for (int slot = 0; slot < playback->chunk_count; slot += chunks_per_symbol) {
        int term_count = 0;
        for (int k = slot; k < slot + chunks_per_symbol && k < playback->chunk_count; k++)
            term_count = (int)max_int(term_count, buffer[k].term_count);
        const char *gap = slot ? " " : "";
        if (can_show_sums(playback) && term_count)
            buffer_printf(&text, "%s%*d", gap, playback->digit_count, buffer[slot].sum);
        else if (can_show_sums(playback))
            buffer_printf(&text, "%s%*s", gap, playback->digit_count, ".");
        else
            buffer_puts(&text, get_chunk_symbol(playback, term_count));
    }
    return text.data;
}

// Formats a transfer's sum and its first path, such as "[3] -> (0,1) -> (1,1)".
static const char *format_transfer(const TracePlayback *playback, const json_t *transfer,
                                   const json_t *route) {
    Buffer text = buffer_new(playback->ctx);
    const json_t *hops = get_json(route, "legs"), *chips = get_json(playback->network, "devices");
    int node = get_integer_item(chips, (int)require_number(playback->ctx, route, "from")),
        to = (int)require_number(playback->ctx, route, "to");
    buffer_printf(&text, "[%d]", get_integer_item(transfer, TRANSFER_SUM));
    for (size_t i = 0; i < json_array_size(hops) && node != get_integer_item(chips, to); i++) {
        const json_t *link = playback->links[get_integer_item(json_array_get(hops, i), HOP_LINK)];
        if ((int)require_number(playback->ctx, link, "from") != node)
            continue;
        node = (int)require_number(playback->ctx, link, "to");
        if (node != get_integer_item(chips, to))
            buffer_printf(&text, " -> %s", get_node_name(playback, node));
    }
    buffer_printf(&text, " -> %s", format_device_name(playback, to));
    return text.data;
}

// Formats the transfers sent by `device` in descending order of hop count, so that detours are visible.
static const char *format_sends(const TracePlayback *playback, int device) {
    const json_t *transfers = get_json(get_current_round(playback), "moves"),
                 *listed[MAX_LISTED_SENDS + 1] = {0};
    const json_t *routes = get_json(playback->trace, "routes");
    size_t hop_counts[MAX_LISTED_SENDS + 1] = {0};
    int count = 0;
    for (size_t i = 0; i < json_array_size(transfers); i++) {
        const json_t *transfer = json_array_get(transfers, i);
        const json_t *route = json_array_get(routes, (size_t)get_integer_item(transfer, TRANSFER_ROUTE));
        if (json_integer_value(json_object_get(route, "from")) != device)
            continue;
        int index = (int)min_int(count++, MAX_LISTED_SENDS);
        size_t length = json_array_size(get_json(route, "legs"));
        for (; index > 0 && hop_counts[index - 1] < length; index--) {
            listed[index] = listed[index - 1];
            hop_counts[index] = hop_counts[index - 1];
        }
        listed[index] = transfer;
        hop_counts[index] = length;
    }
    StringList descriptions = {0};
    int shown_count = count > MAX_LISTED_SENDS ? 1 : count;
    for (int i = 0; i < shown_count; i++) {
        const json_t *route = json_array_get(routes, (size_t)get_integer_item(listed[i], TRANSFER_ROUTE));
        PUSH(playback->ctx, &descriptions, format_transfer(playback, listed[i], route));
    }
    if (shown_count < count)
        PUSH(playback->ctx, &descriptions, format_string(playback->ctx, "%d more", count - shown_count));
    return join_strings(playback->ctx, descriptions, ", ");
}

static void add_link_map(const TracePlayback *playback, StringList *lines) {
    const json_t *transfers = get_json(get_current_round(playback), "moves");
    bool *is_used = NEW_ARRAY(playback->ctx, bool, playback->link_id_count);
    for (size_t i = 0; i < json_array_size(transfers); i++) {
        const json_t *route = get_list_item(playback->trace, "routes",
                                            get_integer_item(json_array_get(transfers, i), TRANSFER_ROUTE));
        const json_t *hops = get_json(route, "legs");
        for (size_t k = 0; k < json_array_size(hops); k++)
            is_used[get_integer_item(json_array_get(hops, k), HOP_LINK)] = true;
    }
    StringList map = draw_link_map(playback->ctx, playback->network, is_used);
    for (int i = 0; i < map.count; i++)
        PUSH(playback->ctx, lines, map.items[i]);
    if (map.count)
        PUSH(playback->ctx, lines, "");
}

static const char *describe_round(const TracePlayback *playback) {
    const json_t *current_round = get_current_round(playback);
    int round_count = (int)json_array_size(get_json(playback->trace, "steps")) - 1;
    if (!current_round)
        return format_string(playback->ctx, "done after %d round%s", round_count,
                             round_count == 1 ? "" : "s");
    if (!playback->round_index)
        return "launch: nothing moves yet";
    return format_string(playback->ctx, "round %zu of %d: %s", playback->round_index, round_count,
                         get_string(current_round, "label"));
}

static StringList draw_panel(const TracePlayback *playback, double now_s, double duration_s) {
    Context *ctx = playback->ctx;
    double time_s = require_number(ctx, playback->row, "time_s");
    StringList lines = {0};
    PUSH(ctx, &lines,
         format_string(ctx, "%s: %s", to_ascii(ctx, get_string(playback->row, "algorithm")),
                       format_seconds(ctx, time_s)));
    char *bar = format_string(ctx, "[%*s]", (int)ceil(PROGRESS_BAR_WIDTH * time_s / duration_s), "");
    memset(bar + 1, '=', (size_t)ceil(PROGRESS_BAR_WIDTH * fmin(now_s, time_s) / duration_s));
    PUSH(ctx, &lines, bar);
    PUSH(ctx, &lines, describe_round(playback));
    PUSH(ctx, &lines, "");
    add_link_map(playback, &lines);
    int name_width = (int)strlen("chip");
    int buffer_width =
        (int)max_int((int64_t)strlen(format_device_buffer(playback, 0)), (int64_t)strlen("holds"));
    for (int device = 0; device < playback->device_count; device++)
        name_width = (int)max_int(name_width, (int64_t)strlen(format_device_name(playback, device)));
    PUSH(ctx, &lines,
         format_string(ctx, "%-*s  %-*s  sends [sum] -> to", name_width, "chip", buffer_width, "holds"));
    for (int device = 0; device < playback->device_count; device++)
        PUSH(ctx, &lines,
             format_string(ctx, "%-*s  %-*s  %s", name_width, format_device_name(playback, device),
                           buffer_width, format_device_buffer(playback, device),
                           format_sends(playback, device)));
    return lines;
}

typedef struct {
    double now_s;
    StringList panels[2];
} AnimationFrame;

static int get_trimmed_length(const char *line) {
    int length = (int)strlen(line);
    while (length && line[length - 1] == ' ')
        length--;
    return length;
}

static void write_panel(Buffer *out, StringList panel) {
    if (panel.count)
        buffer_puts(out, "\n");
    for (int i = 0; i < panel.count; i++)
        buffer_printf(out, "%.*s\n", get_trimmed_length(panel.items[i]), panel.items[i]);
}

// Joins `panels` side by side. Panels of one network have equal line counts.
static StringList join_panels(Context *ctx, const StringList panels[2], int left_width) {
    StringList lines = {0};
    for (int i = 0; i < panels[0].count; i++)
        PUSH(ctx, &lines,
             format_string(ctx, "%-*.*s%s", left_width, left_width, panels[0].items[i], panels[1].items[i]));
    return lines;
}

static void put_frames(Context *ctx, json_t *list, const char *title, const char *legend,
                       const AnimationFrame *frames, int count, int line_width) {
    int widths[2] = {0};
    for (const AnimationFrame *frame = frames; frame < frames + count; frame++)
        for (int side = 0; side < 2; side++)
            for (int i = 0; i < frame->panels[side].count; i++)
                widths[side] = (int)max_int(widths[side], get_trimmed_length(frame->panels[side].items[i]));
    int available_width = line_width ? line_width : DEFAULT_FRAME_WIDTH;
    bool side_by_side = widths[1] && widths[0] + PANEL_GAP + widths[1] <= available_width;
    for (const AnimationFrame *frame = frames; frame < frames + count; frame++) {
        Buffer text = buffer_new(ctx);
        buffer_printf(&text, "%s, at %s of %s\n%s\n", title, format_seconds(ctx, frame->now_s),
                      format_seconds(ctx, frames[count - 1].now_s), legend);
        if (side_by_side) {
            write_panel(&text, join_panels(ctx, frame->panels, widths[0] + PANEL_GAP));
        } else {
            write_panel(&text, frame->panels[0]);
            write_panel(&text, frame->panels[1]);
        }
        put_string(ctx, list, nullptr, text.data);
    }
}

static const char *format_legend(Context *ctx, const TracePlayback *playbacks, int count) {
    StringList lines = {0};
    PUSH(ctx, &lines, "The first device contributes 1s, the second 2s, and so on.");
    if (!can_show_sums(&playbacks[0]) || !can_show_sums(&playbacks[count - 1]))
        PUSH(ctx, &lines, "A chunk is . elsewhere, - one number, + a partial sum or # finished.");
    if (get_json(playbacks[0].network, "nodes.0.at"))
        PUSH(ctx, &lines, "On the map, o is a chip, . an idle link, X a dead one, and / a busy one along z.");
    return join_strings(ctx, lines, "\n");
}

void put_collective_frames(Context *ctx, json_t *report, int line_width) {
    const json_t *collective = get_json(report, "collective"), *rows = get_json(collective, "rows");
    size_t first = 0, last = json_array_size(rows) - 1;
    while (!get_json(json_array_get(rows, first), "film"))
        first++;
    int count = first < last ? 2 : 1;
    TracePlayback playbacks[2];
    double duration_s = 0;
    for (int side = 0; side < count; side++) {
        playbacks[side] = load_playback(ctx, collective, json_array_get(rows, side ? last : first));
        duration_s = fmax(duration_s, require_number(ctx, playbacks[side].row, "time_s"));
    }
    LIST(AnimationFrame) frames = {0};
    for (double now_s = 0, next_s; isfinite(now_s); now_s = next_s) {
        AnimationFrame frame = {.now_s = now_s};
        next_s = INFINITY;
        for (int side = 0; side < count; side++) {
            advance_playback(&playbacks[side], now_s);
            frame.panels[side] = draw_panel(&playbacks[side], now_s, duration_s);
            if (get_current_round(&playbacks[side]))
                next_s = fmin(next_s, require_number(ctx, get_current_round(&playbacks[side]), "end_s"));
        }
        PUSH(ctx, &frames, frame);
    }
    const char *title = format_string(ctx, "%s of %s", get_string(collective, "kind"),
                                      format_row_size(ctx, collective, playbacks[0].row));
    put_frames(ctx, put_array(ctx, report, "screens"), title, format_legend(ctx, playbacks, count),
               frames.items, frames.count, line_width);
}
