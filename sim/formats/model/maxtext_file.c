// Parses MaxText's flat YAML with libyaml. configs/maxtext/ has MaxText's key names and its named models.
#include "formats/model/maxtext_file.h"

#include <string.h>
#include <yaml.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

constexpr int MAX_FILE_BYTES = 1 << 20;
constexpr int MAX_OPEN_BRACKETS = 2000; // libyaml is quadratic in the depth of nesting
constexpr int MAX_BASE_CONFIG_DEPTH = 8;
constexpr int MAX_UNKNOWN_KEYS = 200;

static void release_parser(void *parser) {
    yaml_parser_delete(parser);
}

static void release_document(void *document) {
    yaml_document_delete(document);
}

// Fails unless the document's root is a mapping.
static yaml_document_t *parse_yaml(Context *ctx, Source text) {
    size_t bracket_count = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '[' || text.data[i] == '{')
            bracket_count++;
    if (text.size > MAX_FILE_BYTES || bracket_count > MAX_OPEN_BRACKETS)
        fail(ctx, "%s: a MaxText model file may have 1 MiB and %d lists", text.name, MAX_OPEN_BRACKETS);
    yaml_parser_t *parser = NEW(ctx, yaml_parser_t);
    yaml_document_t *document = NEW(ctx, yaml_document_t);
    if (!yaml_parser_initialize(parser))
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, release_parser, parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)text.data, text.size);
    if (!yaml_parser_load(parser, document)) {
        yaml_mark_t mark = parser->problem_mark;
        Position position = {text.name, (int)mark.line + 1, (int)mark.column + 1};
        fail_at(ctx, position, "not valid YAML: %s", parser->problem ? parser->problem : "out of memory");
    }
    defer(ctx, release_document, document);
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root || root->type != YAML_MAPPING_NODE)
        fail(ctx, "%s: expected lines of key: value", text.name);
    return document;
}

static const char *get_scalar_string(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

// Returns nullptr if the root mapping of `document` has no `key`.
static const yaml_node_t *find_root_value(yaml_document_t *document, const char *key) {
    const yaml_node_t *root = yaml_document_get_root_node(document);
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
         pair++)
        if (!strcmp(get_scalar_string(yaml_document_get_node(document, pair->key)), key))
            return yaml_document_get_node(document, pair->value);
    return nullptr;
}

static void append_settings(MaxTextFile *file, yaml_document_t *document, const yaml_node_t *mapping,
                            const char *path) {
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(document, pair->value);
        MaxTextSetting setting = {.key = to_lowercase(file->ctx, get_scalar_string(key)),
                                  .value = to_lowercase(file->ctx, get_scalar_string(value)),
                                  .position = {path, (int)key->start_mark.line + 1, 0}};
        if (value->type == YAML_SEQUENCE_NODE)
            setting.item_count = (int)(value->data.sequence.items.top - value->data.sequence.items.start);
        PUSH(file->ctx, &file->settings, setting);
    }
}

// Resolves `name` relative to the directory of `child_path`, or else to an enclosing configs/ directory.
static const char *resolve_base_config(Context *ctx, const char *name, const char *child_path) {
    const char *slash = strrchr(child_path, '/'), *configs = strstr(child_path, "configs/");
    if (*name == '/' || !slash)
        return copy_string(ctx, name, strlen(name));
    const char *path = format_string(ctx, "%.*s/%s", (int)(slash - child_path), child_path, name);
    if (is_existing_path(path) || !configs)
        return path;
    return format_string(ctx, "%.*sconfigs/%s", (int)(configs - child_path), child_path, name);
}

// Appends the settings of `text`, after those of its base_config. MaxText's base.yml may be absent, since its
// values are the fallbacks of the getters.
static void append_file(MaxTextFile *file, Source text, int depth) {
    Context *ctx = file->ctx;
    yaml_document_t *document = parse_yaml(ctx, text);
    const yaml_node_t *base = find_root_value(document, "base_config");
    if (base && *get_scalar_string(base)) {
        const char *name = get_scalar_string(base), *path = resolve_base_config(ctx, name, text.name);
        Position position = {text.name, (int)base->start_mark.line + 1, 0};
        if (depth == MAX_BASE_CONFIG_DEPTH)
            fail_at(ctx, position, "base_config is nested more than %d deep", MAX_BASE_CONFIG_DEPTH);
        if (is_existing_path(path) && (ends_with(path, ".yml") || ends_with(path, ".yaml")))
            append_file(file, convert_to_utf8(ctx, read_source(ctx, path)), depth + 1);
        else if (strcmp(name, "base.yml") != 0 && !ends_with(name, "/base.yml"))
            fail_at(ctx, position, "base_config: there is no YAML file %s", make_printable(ctx, path));
    }
    append_settings(file, document, yaml_document_get_root_node(document), text.name);
}

static StringList list_keys(Context *ctx, yaml_document_t *document, const char *group) {
    return split_string(ctx, get_scalar_string(find_root_value(document, group)), ' ');
}

static bool contains_key(StringList keys, const char *key) {
    for (int i = 0; i < keys.count; i++)
        if (!strcmp(keys.items[i], key))
            return true;
    return false;
}

// Fails for an unknown key that resembles a key read here. Other unknown keys only warn, since they may come
// from another MaxText release.
static void check_keys(const MaxTextFile *file) {
    Context *ctx = file->ctx;
    yaml_document_t *document = parse_yaml(ctx, *find_embedded_file("configs/maxtext/keys.yml"));
    StringList read_keys = list_keys(ctx, document, "read"), other_keys = list_keys(ctx, document, "other");
    int unknown_count = 0;
    for (int i = 0; i < file->settings.count; i++) {
        const MaxTextSetting *setting = &file->settings.items[i];
        if (contains_key(read_keys, setting->key) || contains_key(other_keys, setting->key))
            continue;
        const char *key = make_printable(ctx, setting->key), *hint = suggest_name(ctx, key, read_keys);
        if (*hint || ++unknown_count > MAX_UNKNOWN_KEYS)
            fail_at(ctx, setting->position, "'%s' is not a MaxText key%s", key, hint);
        add_warning(ctx, "%s:%d: '%s' is not a key of MaxText 0.2.8, and is not read", setting->position.file,
                    setting->position.line, key);
    }
}

// Returns false if a size is absent, or if the sizes are base.yml's placeholders.
static bool has_explicit_sizes(const MaxTextFile *file) {
    double width = get_maxtext_number(file, "base_emb_dim", 0);
    double layer_count = get_maxtext_number(file, "base_num_decoder_layers", 0);
    double mlp_width = get_maxtext_number(file, "base_mlp_dim", 0);
    bool is_placeholder = width == 2048 && layer_count == 16 && mlp_width == 7168;
    return width > 0 && layer_count > 0 && mlp_width > 0 &&
           find_maxtext_setting(file, "base_num_query_heads") && !is_placeholder;
}

static void append_named_model(MaxTextFile *file) {
    Context *ctx = file->ctx;
    const char *name = get_maxtext_string(file, "model_name", "default");
    if (!strcmp(name, "default"))
        return;
    if (ends_with(name, "-instruct"))
        name = copy_string(ctx, name, strlen(name) - strlen("-instruct"));
    yaml_document_t *document = parse_yaml(ctx, *find_embedded_file("configs/maxtext/models.yml"));
    const yaml_node_t *model = find_root_value(document, name);
    if (model) {
        Position position = find_maxtext_setting(file, "model_name")->position;
        int first_index = file->settings.count;
        append_settings(file, document, model, position.file);
        for (int i = first_index; i < file->settings.count; i++)
            file->settings.items[i].position = position;
    } else if (!has_explicit_sizes(file)) {
        MaxTextFile models = {.ctx = ctx};
        append_settings(&models, document, yaml_document_get_root_node(document), file->name);
        StringList names = {};
        for (int i = 0; i < models.settings.count; i++)
            PUSH(ctx, &names, models.settings.items[i].key);
        fail_maxtext_setting(
            file, "model_name",
            format_string(ctx, "is not a model of MaxText 0.2.8, and the file has no sizes of its own%s",
                          suggest_name(ctx, name, names)));
    }
}

MaxTextFile read_maxtext_file(Context *ctx, Source text) {
    MaxTextFile file = {.ctx = ctx, .name = text.name};
    append_file(&file, text, 0);
    check_keys(&file);
    bool has_sizes = strstr(text.data, "base_emb_dim") || strstr(text.data, "base_num_decoder_layers") ||
                     has_explicit_sizes(&file);
    if (!has_sizes && !strcmp(get_maxtext_string(&file, "model_name", "default"), "default"))
        fail(ctx, "%s: has no model; add model_name, or sizes such as base_emb_dim", text.name);
    append_named_model(&file);
    return file;
}

const MaxTextSetting *find_maxtext_setting(const MaxTextFile *file, const char *key) {
    for (int i = file->settings.count - 1; i >= 0; i--)
        if (!strcmp(file->settings.items[i].key, key))
            return &file->settings.items[i];
    return nullptr;
}

const char *get_maxtext_string(const MaxTextFile *file, const char *key, const char *fallback) {
    const MaxTextSetting *setting = find_maxtext_setting(file, key);
    return setting && *setting->value && strcmp(setting->value, "null") != 0 ? setting->value : fallback;
}

// YAML allows underscores in a number, as in 256_000.
double get_maxtext_number(const MaxTextFile *file, const char *key, double fallback) {
    const MaxTextSetting *setting = find_maxtext_setting(file, key);
    if (!setting)
        return fallback;
    double number;
    if (parse_quantity(join_strings(file->ctx, split_string(file->ctx, setting->value, '_'), ""), UNIT_NONE,
                       &number))
        fail_maxtext_setting(file, key, "must be a number");
    return number;
}

bool get_maxtext_bool(const MaxTextFile *file, const char *key, bool fallback) {
    const char *text = get_maxtext_string(file, key, fallback ? "true" : "false");
    bool is_true = !strcmp(text, "true") || !strcmp(text, "yes") || !strcmp(text, "on") || !strcmp(text, "1");
    if (!is_true && strcmp(text, "false") != 0 && strcmp(text, "no") != 0 && strcmp(text, "off") != 0 &&
        strcmp(text, "0") != 0)
        fail_maxtext_setting(file, key, "must be true or false");
    return is_true;
}

void fail_maxtext_setting(const MaxTextFile *file, const char *key, const char *reason) {
    const MaxTextSetting *setting = find_maxtext_setting(file, key);
    if (!setting)
        fail(file->ctx, "%s: %s is absent, and %s", file->name, key, reason);
    fail_at(file->ctx, setting->position, "%s: '%.60s' %s", key, make_printable(file->ctx, setting->value),
            reason);
}
