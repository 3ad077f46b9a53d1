// Layer files are handwritten, so each row is classified separately as a header, a title or a layer. Columns
// are identified by heading if all required headings are recognized, and otherwise by SCALE-Sim's column
// order. Start at read_layer_file().
#include "formats/scalesim/scalesim.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "formats/table/csv_reader.h"

constexpr int64_t MAX_LAYER_ELEMENTS = (int64_t)1 << 48;

// The required fields of a convolution, and those of a GEMM, are contiguous and in SCALE-Sim's order.
typedef enum {
    HEIGHT,
    WIDTH,
    FILTER_HEIGHT,
    FILTER_WIDTH,
    CHANNELS,
    FILTERS,
    STRIDE,
    GEMM_M,
    GEMM_N,
    GEMM_K,
    COLUMN_STRIDE,
    BATCH,
    PADDING,
    GROUPS,
    DILATION,
    SPARSITY,
    NAME,
    FIELD_COUNT
} LayerField;

static const struct {
    const char *title;
    const char *aliases; // in lower case, letters only, with a space on each side
} fields[FIELD_COUNT] = {
    [HEIGHT] = {"IFMAP Height", " ifmapheight ifmaph inputheight height "},
    [WIDTH] = {"IFMAP Width", " ifmapwidth ifmapw inputwidth width "},
    [FILTER_HEIGHT] = {"Filter Height", " filterheight filterh kernelheight "},
    [FILTER_WIDTH] = {"Filter Width", " filterwidth filterw kernelwidth "},
    [CHANNELS] = {"Channels", " channels channel numchannels "},
    [FILTERS] = {"Num Filter", " numfilter numfilters filters "},
    [STRIDE] = {"Strides", " strides stride strideheight strideh rowstride "},
    [GEMM_M] = {"M", " m "},
    [GEMM_N] = {"N", " n "},
    [GEMM_K] = {"K", " k "},
    [COLUMN_STRIDE] = {"Stride Width", " stridewidth stridew columnstride colstride "},
    [BATCH] = {"Batch Size", " batchsize batch "},
    [PADDING] = {"Padding", " padding pad pads "},
    [GROUPS] = {"Groups", " groups group numgroups "},
    [DILATION] = {"Dilation", " dilation dilations dilationrate "},
    [SPARSITY] = {"Sparsity", " sparsity sparsityratio "},
    [NAME] = {"Layer name", " layername layer name "},
};

typedef struct {
    CsvReader csv;
    LayerField first_required, last_required; // `last_required` is 0 until the kind of file is known
    int column_indices[FIELD_COUNT];          // -1 for an absent field
    int header_width;
    StringList last_title; // the last row of several fields above the first layer
    int ambiguous_line;    // of an earlier row that may be a title or a malformed layer; otherwise 0
} LayerReader;

// Returns FIELD_COUNT for an unknown `heading`. An annotation in brackets, as in "M (rows)", is ignored.
static LayerField find_field_by_heading(const char *heading) {
    char word[32] = " ";
    size_t length = 1;
    for (const char *c = heading; *c && length < sizeof word - 2; c++) {
        bool starts_annotation = length > 1 && strchr("([", *c);
        if (starts_annotation)
            break;
        if (isalpha((unsigned char)*c))
            word[length++] = (char)tolower((unsigned char)*c);
    }
    word[length] = ' ';
    LayerField field = 0;
    while (field < FIELD_COUNT && !strstr(fields[field].aliases, word))
        field++;
    return field;
}

static int count_numbers(StringList row, int first_index) {
    int number_count = 0;
    for (int i = first_index; i < row.count; i++)
        if (is_numeric_field(row.items[i]))
            number_count++;
    return number_count;
}

// Also counts malformed sizes such as "4k" or "1O24".
static int count_sizes(StringList row) {
    int size_count = 0;
    for (int i = 1; i < row.count; i++)
        if (is_numeric_field(row.items[i]) || isdigit((unsigned char)row.items[i][0]))
            size_count++;
    return size_count;
}

static int count_present_fields(const int *column_indices, LayerField first, LayerField last) {
    int present_count = 0;
    for (LayerField field = first; field <= last; field++)
        if (column_indices[field] >= 0)
            present_count++;
    return present_count;
}

static void set_file_kind(LayerReader *reader, bool is_gemm) {
    reader->first_required = is_gemm ? GEMM_M : HEIGHT;
    reader->last_required = is_gemm ? GEMM_K : STRIDE;
}

static int count_required_fields(const LayerReader *reader) {
    return (int)(reader->last_required - reader->first_required) + 1;
}

// SCALE-Sim ignores the header, so published files have misspelled headings; such columns are read by
// position.
static void assign_positional_columns(LayerReader *reader) {
    reader->column_indices[NAME] = 0;
    for (LayerField field = reader->first_required; field <= reader->last_required; field++)
        reader->column_indices[field] = 1 + (int)(field - reader->first_required);
}

static void warn_about_unknown_headings(const LayerReader *reader, StringList headings) {
    Context *ctx = reader->csv.ctx;
    for (LayerField field = reader->first_required; field <= reader->last_required; field++) {
        int column = reader->column_indices[field];
        if (column < headings.count && find_field_by_heading(headings.items[column]) != field)
            add_warning(ctx, "%s: the columns are read by their order, so the one headed %s is taken as %s",
                        reader->csv.position.file, quote_field(ctx, headings.items[column]),
                        fields[field].title);
    }
}

static void warn_about_extra_columns(const LayerReader *reader, StringList headings) {
    Context *ctx = reader->csv.ctx;
    for (int i = 0; i < headings.count; i++) {
        LayerField field = 0;
        while (field < FIELD_COUNT && reader->column_indices[field] != i)
            field++;
        const char *heading = headings.items[i];
        bool is_extension = field >= PADDING && field <= DILATION;
        if (is_extension && reader->first_required == HEIGHT)
            add_warning(ctx, "%s: the column %s is read; SCALE-Sim has no such column",
                        reader->csv.position.file, quote_field(ctx, heading));
        else if (is_extension || (field == FIELD_COUNT && *heading))
            add_warning(ctx, "%s: the column %s is not read", reader->csv.position.file,
                        quote_field(ctx, heading));
    }
}

// Returns true, and sets the column indices, if the current row is a header. Concatenated files have several.
static bool read_header(LayerReader *reader) {
    StringList row = reader->csv.fields;
    int column_indices[FIELD_COUNT + 1]; // the last entry is for unknown headings
    memset(column_indices, -1, sizeof column_indices);
    for (int i = row.count - 1; i >= 0; i--)
        column_indices[find_field_by_heading(row.items[i])] = i;
    bool is_convolution = count_present_fields(column_indices, HEIGHT, STRIDE) >= 4;
    bool is_gemm = !is_convolution && count_present_fields(column_indices, GEMM_M, GEMM_K) == 3 &&
                   count_numbers(row, 0) == 0;
    if (!is_convolution && !is_gemm)
        return false;
    set_file_kind(reader, is_gemm);
    memcpy(reader->column_indices, column_indices, sizeof reader->column_indices);
    reader->header_width = row.count;
    if (reader->ambiguous_line)
        add_warning(reader->csv.ctx, "%s:%d: taken as a title, and skipped", reader->csv.position.file,
                    reader->ambiguous_line);
    if (count_present_fields(column_indices, reader->first_required, reader->last_required) <
        count_required_fields(reader)) {
        assign_positional_columns(reader);
        warn_about_unknown_headings(reader, row);
    } else if (column_indices[NAME] < 0 && find_field_by_heading(row.items[0]) == FIELD_COUNT) {
        reader->column_indices[NAME] = 0;
    }
    for (LayerField field = reader->first_required; field < reader->last_required; field++)
        if (reader->column_indices[field] > reader->column_indices[field + 1])
            add_warning(reader->csv.ctx,
                        "%s: the columns are read by their titles; SCALE-Sim would read them by their order",
                        reader->csv.position.file);
    warn_about_extra_columns(reader, row);
    return true;
}

[[noreturn]] static void fail_field(const LayerReader *reader, LayerField field, int column,
                                    const char *reason) {
    const char *text = get_csv_field(&reader->csv, column);
    Context *ctx = reader->csv.ctx;
    fail_at(ctx, reader->csv.position, "field %d (%s)%s", column + 1, fields[field].title,
            *text ? format_string(ctx, ": %s %s", quote_field(ctx, text), reason) : " is missing");
}

// Returns true for "1.024", or for the "024" that remains when "1,024" is split at its comma.
static bool is_thousands_fragment(const char *text, double value) {
    const char *point = strchr(text, '.');
    if (point)
        return strlen(point + 1) == 3 && value < 1000;
    return text[0] == '0' && strlen(text) == 3;
}

static int64_t read_size(const LayerReader *reader, LayerField field, int column) {
    const char *text = get_csv_field(&reader->csv, column);
    double value;
    const char *reason = parse_csv_number(&reader->csv, text, &value);
    if (reason)
        fail_field(reader, field, column, reason);
    if (is_thousands_fragment(text, value))
        fail_field(reader, field, column, "looks like grouped thousands; write sizes with digits only");
    if (value < 1 || value > INT32_MAX || value != floor(value))
        fail_field(reader, field, column, "is not an integer from 1 to 2147483647");
    return (int64_t)value;
}

static int64_t read_optional_size(const LayerReader *reader, LayerField field, int64_t fallback) {
    int column = reader->column_indices[field];
    return *get_csv_field(&reader->csv, column) ? read_size(reader, field, column) : fallback;
}

static bool is_sparse_ratio(Context *ctx, const char *text) {
    if (!isdigit((unsigned char)*text) || !strchr(text, ':'))
        return false;
    StringList parts = split_string(ctx, text, ':');
    return strcmp(parts.items[0], parts.items[1]) != 0;
}

// Reads the columns after the required fields: a sparsity ratio, SCALE-Sim v2's column stride, or a comment.
static void read_extra_columns(const LayerReader *reader, ScalesimLayer *layer) {
    Context *ctx = reader->csv.ctx;
    const char *file = reader->csv.position.file;
    int next = reader->column_indices[reader->last_required] + 1;
    for (int i = next; i < reader->csv.fields.count; i++) {
        const char *text = get_csv_field(&reader->csv, i);
        if (is_sparse_ratio(ctx, text)) {
            add_warning(ctx, "%s: sparsity is not modelled, so its layers are counted as dense", file);
        } else if (i < reader->header_width || !is_numeric_field(text)) {
            continue;
        } else if (i == next && reader->last_required == STRIDE) {
            layer->column_stride = read_size(reader, COLUMN_STRIDE, i);
            add_warning(ctx, "%s: a ninth field is read as the column stride, as in SCALE-Sim v2", file);
        } else {
            add_warning(ctx, "%s: numbers in columns without a title are ignored", file);
        }
    }
}

// Adds the padding to the input size: "same", "valid", or an element count per side.
static void apply_padding(const LayerReader *reader, int64_t *sizes) {
    int column = reader->column_indices[PADDING];
    const char *text = get_csv_field(&reader->csv, column);
    double value;
    if (!*text || !strcasecmp(text, "valid") || (!parse_csv_number(&reader->csv, text, &value) && value == 0))
        return;
    for (int axis = 0; axis < 2; axis++) {
        int64_t *size = &sizes[HEIGHT + axis];
        int64_t stride = axis ? read_optional_size(reader, COLUMN_STRIDE, sizes[STRIDE]) : sizes[STRIDE];
        if (!strcasecmp(text, "same"))
            *size = (ceil_div(*size, stride) - 1) * stride + sizes[FILTER_HEIGHT + axis];
        else
            *size += 2 * read_size(reader, PADDING, column);
        if (*size > INT32_MAX)
            fail_field(reader, PADDING, column, "makes the input larger than 2147483647");
    }
}

static ScalesimLayer make_convolution_layer(const LayerReader *reader, const char *name, int64_t *sizes) {
    if (read_optional_size(reader, DILATION, 1) != 1)
        fail_field(reader, DILATION, reader->column_indices[DILATION],
                   "is not modelled; only a dilation of 1 is");
    apply_padding(reader, sizes);
    int64_t group_count = read_optional_size(reader, GROUPS, 1);
    if (sizes[CHANNELS] % group_count || sizes[FILTERS] % group_count)
        fail_field(reader, GROUPS, reader->column_indices[GROUPS],
                   "does not divide both the channels and the filters");
    for (int axis = 0; axis < 2; axis++)
        if (sizes[FILTER_HEIGHT + axis] > sizes[HEIGHT + axis])
            fail_field(
                reader, FILTER_HEIGHT + axis, reader->column_indices[FILTER_HEIGHT + axis],
                format_string(reader->csv.ctx, "is more than the input's %" PRId64, sizes[HEIGHT + axis]));
    bool is_depthwise = group_count == 1 && strstr(name, "DP");
    if (is_depthwise)
        add_warning(reader->csv.ctx, "%s: layers with DP in their name are depthwise, as in SCALE-Sim",
                    reader->csv.position.file);
    return (ScalesimLayer){
        .height = sizes[HEIGHT],
        .width = sizes[WIDTH],
        .channel_count = is_depthwise ? 1 : sizes[CHANNELS] / group_count,
        .filter_height = sizes[FILTER_HEIGHT],
        .filter_width = sizes[FILTER_WIDTH],
        .filter_count = sizes[FILTERS] / group_count,
        .row_stride = sizes[STRIDE],
        .column_stride = read_optional_size(reader, COLUMN_STRIDE, sizes[STRIDE]),
        .group_count = is_depthwise ? sizes[CHANNELS] : group_count,
    };
}

static ScalesimLayer make_gemm_layer(const int64_t *sizes) {
    return (ScalesimLayer){
        .height = sizes[GEMM_M],
        .width = 1,
        .channel_count = sizes[GEMM_K],
        .filter_height = 1,
        .filter_width = 1,
        .filter_count = sizes[GEMM_N],
        .row_stride = 1,
        .column_stride = 1,
        .group_count = 1,
    };
}

static void check_size(const LayerReader *reader, const ScalesimLayer *layer) {
    int64_t pixel_count = saturating_multiply(layer->batch, layer->height * layer->width);
    int64_t depth = saturating_multiply(layer->channel_count, layer->filter_height * layer->filter_width);
    int64_t max_element_count =
        max_int(saturating_multiply(pixel_count, max_int(layer->channel_count, layer->filter_count)),
                saturating_multiply(depth, layer->filter_count));
    if (saturating_multiply(max_element_count, layer->group_count) > MAX_LAYER_ELEMENTS)
        fail_at(reader->csv.ctx, reader->csv.position, "the layer has an array of more than 2^48 elements");
}

static ScalesimLayer read_layer(const LayerReader *reader, int index) {
    int64_t sizes[FIELD_COUNT] = {0};
    for (LayerField field = reader->first_required; field <= reader->last_required; field++)
        sizes[field] = read_size(reader, field, reader->column_indices[field]);
    const char *name = get_csv_field(&reader->csv, reader->column_indices[NAME]);
    ScalesimLayer layer = reader->first_required == GEMM_M ? make_gemm_layer(sizes)
                                                           : make_convolution_layer(reader, name, sizes);
    layer.name = *name ? name : format_string(reader->csv.ctx, "layer%d", index);
    if (index && !strcasecmp(name, "total"))
        fail_at(reader->csv.ctx, reader->csv.position,
                "the row named %s could be a layer or a sum; rename it or remove it", name);
    layer.line = reader->csv.position.line;
    layer.batch = read_optional_size(reader, BATCH, 1);
    read_extra_columns(reader, &layer);
    check_size(reader, &layer);
    return layer;
}

// Returns true if `field` is an entire row of numbers with a different separator from the rest of the file.
static bool has_other_separator(Context *ctx, const char *field) {
    for (const char *separator = ",;\t| "; *separator; separator++)
        if (count_numbers(split_string(ctx, field, *separator), 1) >= 3)
            return true;
    return false;
}

// A row that contains sizes is accepted as a title only if a header follows it.
static void record_title_row(LayerReader *reader, int size_count) {
    StringList row = reader->csv.fields;
    bool is_wide = row.count > 3;
    if ((size_count > 1 || (size_count && is_wide)) && !reader->ambiguous_line)
        reader->ambiguous_line = reader->csv.position.line;
    if (is_wide)
        reader->last_title =
            (StringList){.items = copy_array(reader->csv.ctx, row.items, row.count, sizeof *row.items),
                         .count = row.count};
}

// Returns false for titles and comments. Without a header, the first layer determines the kind of file.
static bool is_layer_row(LayerReader *reader) {
    Context *ctx = reader->csv.ctx;
    StringList row = reader->csv.fields;
    int number_count = count_sizes(row);
    if (row.items[0][0] == '#') {
        if (number_count >= 3)
            add_warning(ctx, "%s: layers that start with # are skipped", reader->csv.position.file);
        return false;
    }
    if (row.count == 1 && reader->last_required && has_other_separator(ctx, row.items[0]))
        fail_at(ctx, reader->csv.position,
                "field 1 holds the whole row; use the same separator as the other rows");
    if (reader->last_required)
        return number_count > 0 || row.count > count_required_fields(reader);
    if (number_count < 3) {
        record_title_row(reader, number_count);
        return false;
    }
    // A GEMM row has a name, M, N and K, and at most two extra fields.
    bool is_gemm = count_numbers(row, 1) <= 3 && row.count <= 6;
    set_file_kind(reader, is_gemm);
    assign_positional_columns(reader);
    if (reader->ambiguous_line)
        fail_at(ctx, (Position){reader->csv.position.file, reader->ambiguous_line, 0},
                "this row has too few sizes for a layer; fix it, or start it with # if it is a title");
    warn_about_unknown_headings(reader, reader->last_title);
    return true;
}

static LayerReader create_reader(Context *ctx, Source source) {
    LayerReader reader = {.csv = open_csv_reader(ctx, source)};
    memset(reader.column_indices, -1, sizeof reader.column_indices);
    if (reader.csv.separator == ',') // sizes are integers, so a quoted comma groups thousands
        reader.csv.comma_meaning = COMMA_THOUSANDS;
    return reader;
}

ScalesimLayerList read_layer_file(Context *ctx, Source source) {
    LayerReader reader = create_reader(ctx, source);
    ScalesimLayerList layers = {0};
    int64_t total_layer_count = 0;
    while (read_csv_row(&reader.csv)) {
        if (read_header(&reader) || !is_layer_row(&reader))
            continue;
        ScalesimLayer layer = read_layer(&reader, layers.count);
        total_layer_count += layer.group_count;
        if (total_layer_count > MAX_LAYER_COUNT)
            fail_at(ctx, reader.csv.position, "more than %d layers, counting each depthwise channel",
                    MAX_LAYER_COUNT);
        PUSH(ctx, &layers, layer);
    }
    if (!layers.count)
        fail_at(ctx, (Position){source.name, max_int(reader.csv.position.line, 1), 0},
                "no layers; a row is 'name, M, N, K' or 'name, height, width, filter height, filter width, "
                "channels, filters, stride'");
    return layers;
}

typedef struct {
    Source prefix;
    bool is_match;
} FormatProbe;

static void probe_prefix(Context *ctx, void *argument) {
    FormatProbe *probe = argument;
    LayerReader reader = create_reader(ctx, probe->prefix);
    if (strstr(reader.csv.remaining_text, "HloModule"))
        return;
    while (!probe->is_match && read_csv_row(&reader.csv) && !strpbrk(reader.csv.fields.items[0], "{="))
        probe->is_match = read_header(&reader) || is_layer_row(&reader);
}

bool is_layer_file(Source source) {
    constexpr int PROBED_BYTES = 2048;
    FormatProbe probe = {.prefix = source};
    if (source.size > PROBED_BYTES)
        probe.prefix.size = PROBED_BYTES;
    Context *ctx = context_new();
    bool found = ctx && context_try(ctx, probe_prefix, &probe) && probe.is_match;
    context_free(ctx);
    return found;
}
