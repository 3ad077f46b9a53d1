// Only the array's size and dataflow are used. inih parses one line at a time, so that errors have line
// numbers.
#include "formats/scalesim/scalesim.h"

#include <ini.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "formats/table/csv_reader.h"

constexpr int MAX_LINE_LENGTH = INI_MAX_LINE - 3;
constexpr int MAX_ARRAY_DIMENSION = 65536;

// Settings that enable a feature that is not modeled. `disabled_values` are in lower case.
static const struct {
    const char *key, *disabled_values, *warning;
} unmodeled_features[] = {
    {"interfacebandwidth", " calc ", "DRAM stalls are not modelled, so the cycles are those of CALC"},
    {"useramulatortrace", " false no off 0 ", "DRAM timing is not modelled"},
    {"sparsitysupport", " false no off 0 ", "sparsity is not modelled, so layers are counted as dense"},
    {"ifmapcustomlayout", " false no off 0 ", "SRAM bank conflicts are not modelled"},
    {"filtercustomlayout", " false no off 0 ", "SRAM bank conflicts are not modelled"},
    {"timelinearmodel", " none ", "cycles are not turned into time; tpusim run times layers on a TPU"},
};

// These keys only configure an unmodeled feature, or give file names and trace addresses.
static const char ignored_keys[] =
    " run_name ifmapoffset filteroffset ofmapoffset bandwidth memorybanks onchipmemorybanks"
    " onchipmemorybankports readrequestbuffer writerequestbuffer ifmapsrambankbandwidth ifmapsrambanknum"
    " ifmapsrambankport filtersrambankbandwidth filtersrambanknum filtersrambankport sparserep"
    " optimizedmapping blocksize randomnumbergeneratorseed topologycsvloc layoutcsvloc ";

typedef struct {
    char key[INI_MAX_LINE], value[INI_MAX_LINE];
} ConfigEntry;

static int store_entry(void *user_data, const char *section, const char *key, const char *value) {
    (void)section; // keys are unique, and SCALE-Sim versions use different sections
    ConfigEntry *entry = user_data;
    snprintf(entry->key, sizeof entry->key, "%s", key);
    snprintf(entry->value, sizeof entry->value, "%s", value);
    return 1;
}

static bool is_in_word_list(Context *ctx, const char *word, const char *words) {
    return !strchr(word, ' ') && strstr(words, format_string(ctx, " %s ", word));
}

static void read_array_dimension(Context *ctx, Position position, const char *key, const char *value,
                                 int *dimension) {
    int64_t number;
    if (!parse_integer(value, &number) || number < 1 || number > MAX_ARRAY_DIMENSION)
        fail_at(ctx, position, "%s: %s is not an integer from 1 to %d", key, quote_field(ctx, value),
                MAX_ARRAY_DIMENSION);
    if (*dimension && *dimension != number)
        fail_at(ctx, position, "%s was already given, as %d", key, *dimension);
    *dimension = (int)number;
}

static void read_dataflow(Context *ctx, Position position, const char *value, ScalesimConfig *config) {
    if (!is_in_word_list(ctx, value, " ws os is "))
        fail_at(ctx, position, "Dataflow: %s is not ws, os or is", quote_field(ctx, value));
    if (config->dataflow && strcmp(config->dataflow, value) != 0)
        fail_at(ctx, position, "Dataflow was already given, as %s", config->dataflow);
    config->dataflow = value;
}

static void warn_if_unmodeled(Context *ctx, Position position, const ConfigEntry *entry, const char *key,
                              const char *value) {
    for (int i = 0; i < COUNT_OF(unmodeled_features); i++)
        if (!strcmp(key, unmodeled_features[i].key)) {
            if (!is_in_word_list(ctx, value, unmodeled_features[i].disabled_values))
                add_warning(ctx, "%s: %s is %s, but %s", position.file, entry->key,
                            quote_field(ctx, entry->value), unmodeled_features[i].warning);
            return;
        }
    if (strstr(key, "sramsz"))
        add_warning(
            ctx,
            "%s: IfmapSramSzkB, FilterSramSzkB and OfmapSramSzkB are not used: they set DRAM traffic, "
            "which is not counted",
            position.file);
    else if (!is_in_word_list(ctx, key, ignored_keys))
        add_warning(ctx, "%s:%d: %s is not a known setting", position.file, position.line,
                    quote_field(ctx, entry->key));
}

// Returns `value` in lower case, without quotes or a trailing comment.
static const char *normalize_value(Context *ctx, const char *value) {
    value += strspn(value, "\"'");
    const char *lower = to_lowercase(ctx, copy_string(ctx, value, strcspn(value, "\"'#;")));
    return split_string(ctx, lower, '\n').items[0]; // splitting trims whitespace
}

ScalesimConfig read_scalesim_config(Context *ctx, Source source) {
    ScalesimConfig config = {0};
    // The lines are trimmed, so that inih takes no indented line for a continuation.
    StringList lines = split_string(ctx, normalize_text(ctx, source), '\n');
    for (int i = 0; i < lines.count; i++) {
        Position position = {source.name, i + 1, 0};
        ConfigEntry entry = {};
        if (ini_parse_string(format_string(ctx, "%.*s", MAX_LINE_LENGTH, lines.items[i]), store_entry,
                             &entry))
            fail_at(ctx, position, "%s is not a [section] or a 'key: value' line",
                    quote_field(ctx, lines.items[i]));
        const char *key = to_lowercase(ctx, entry.key);
        const char *value = normalize_value(ctx, entry.value);
        if (!strcmp(key, "arrayheight"))
            read_array_dimension(ctx, position, "ArrayHeight", value, &config.row_count);
        else if (!strcmp(key, "arraywidth"))
            read_array_dimension(ctx, position, "ArrayWidth", value, &config.column_count);
        else if (!strcmp(key, "dataflow"))
            read_dataflow(ctx, position, value, &config);
        else if (*key)
            warn_if_unmodeled(ctx, position, &entry, key, value);
    }
    if (!config.row_count)
        fail(ctx, "%s: ArrayHeight is missing", source.name);
    if (!config.column_count)
        fail(ctx, "%s: ArrayWidth is missing", source.name);
    if (!config.dataflow)
        fail(ctx, "%s: Dataflow is missing", source.name);
    return config;
}
