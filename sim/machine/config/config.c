// Loads chips from the built-in and user configuration files.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "machine/config/file.h"
#include "machine/config/keys.h"

constexpr int CONFIG_FORMAT = 1;

static const char config_directory[] = "configs/";
static const char metadata_section[] = "config.";

// Returns the length of "v5e" in "configs/v5e.ini", or 0 if `path` is not a generation's file.
static size_t get_generation_name_length(const char *path) {
    if (!starts_with(path, config_directory) || !ends_with(path, ".ini") ||
        strchr(path + strlen(config_directory), '/'))
        return 0;
    return strlen(path) - strlen(config_directory) - strlen(".ini");
}

static long parse_generation_number(const char *name) {
    return strtol(name + strcspn(name, "0123456789"), nullptr, 10);
}

// Orders by the number in the name, then alphabetically: v4, v5e, v5p, v6e.
static int compare_by_generation(const void *left, const void *right) {
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    if (parse_generation_number(a) != parse_generation_number(b))
        return parse_generation_number(a) < parse_generation_number(b) ? -1 : 1;
    return strcmp(a, b);
}

StringList list_generations(Context *ctx) {
    StringList names = {0};
    for (const EmbeddedFile *file = embedded_files; file->name; file++) {
        size_t length = get_generation_name_length(file->name);
        if (length)
            PUSH(ctx, &names, copy_string(ctx, file->name + strlen(config_directory), length));
    }
    SORT(&names, compare_by_generation);
    return names;
}

static bool is_in_metadata_section(const ConfigLine *line) {
    return !strncasecmp(line->key, metadata_section, strlen(metadata_section));
}

// The metadata keys (format, base, name) describe the file. They are under [config] or before any section.
static bool is_metadata_key(const ConfigLine *line, const char *name) {
    const char *key = line->key;
    if (is_in_metadata_section(line))
        key += strlen(metadata_section);
    return !strcasecmp(key, name);
}

static const ConfigLine *find_metadata(Context *ctx, ConfigLines lines, const char *name) {
    const ConfigLine *found = nullptr;
    for (int i = 0; i < lines.count; i++) {
        if (!is_metadata_key(&lines.items[i], name))
            continue;
        if (found)
            fail_at(ctx, lines.items[i].position, "%s was already set on line %d", name,
                    found->position.line);
        found = &lines.items[i];
    }
    return found;
}

// A line of a built-in file assigns its key. A line of a user's file is an override, which scales dependent
// keys.
static const char *apply_line(Context *ctx, Chip *chip, const ChipKey *key, const ConfigLine *line) {
    const char *origin = line->origin ? line->origin : format_string(ctx, "user: %s", line->position.file);
    if (chip->modified)
        return override_key(ctx, chip, key, line->value, origin);
    chip->origin[key - chip_keys] = origin;
    return assign_key(ctx, chip, key, line->value);
}

// Fails unless `line` is metadata or a retired key.
static void check_unknown_key(Context *ctx, const ConfigLine *line) {
    if (is_metadata_key(line, "format") || is_metadata_key(line, "base") || is_metadata_key(line, "name"))
        return;
    if (is_retired_key(ctx, line->key))
        return;
    if (is_in_metadata_section(line))
        fail_at(ctx, line->position, "unknown key '%s'; [config] takes format, base and name", line->key);
    fail_at(ctx, line->position, "%s", format_unknown_key_error(ctx, line->key));
}

static void apply_lines(Context *ctx, Chip *chip, ConfigLines lines) {
    int set_on_line[CHIP_KEY_COUNT] = {0};
    for (int i = 0; i < lines.count; i++) {
        const ConfigLine *line = &lines.items[i];
        const ChipKey *key = find_chip_key(line->key);
        if (!key) {
            check_unknown_key(ctx, line);
            continue;
        }
        ptrdiff_t index = key - chip_keys;
        if (set_on_line[index])
            fail_at(ctx, line->position, "%s was already set on line %d", key->name, set_on_line[index]);
        set_on_line[index] = line->position.line;
        const char *error = apply_line(ctx, chip, key, line);
        if (error)
            fail_at(ctx, line->position, "%s = %s: %s", key->name, line->value, error);
    }
}

static ConfigLines read_built_in_lines(Context *ctx, const char *generation) {
    return read_config_lines(
        ctx, *find_embedded_file(format_string(ctx, "%s%s.ini", config_directory, generation)));
}

static Chip load_generation(Context *ctx, const char *generation) {
    ConfigLines lines = read_built_in_lines(ctx, generation);
    const ConfigLine *base = find_metadata(ctx, lines, "base");
    Chip chip = {0};
    if (base) {
        // Values inherited from the base are unvalidated for this generation.
        chip = load_generation(ctx, base->value);
        const char *inherited = format_string(ctx, "estimated: a guess; as %s", base->value);
        for (int i = 0; i < CHIP_KEY_COUNT; i++)
            chip.origin[i] = inherited;
    } else {
        for (int i = 0; i < CHIP_KEY_COUNT; i++)
            if (chip_keys[i].kind == VALUE_TYPE_TEXT)
                assign_key(ctx, &chip, &chip_keys[i], "");
    }
    chip.generation = generation;
    apply_lines(ctx, &chip, lines);
    return chip;
}

static bool has_prefix(Context *ctx, const char *generation, const char *prefix) {
    ConfigLines lines = read_built_in_lines(ctx, generation);
    for (int i = 0; i < lines.count; i++) {
        if (strcmp(lines.items[i].key, chip_keys[KEY_slice_prefixes].name) != 0)
            continue;
        StringList prefixes = split_string(ctx, lines.items[i].value, ',');
        for (int j = 0; j < prefixes.count; j++)
            if (!strcasecmp(prefixes.items[j], prefix))
                return true;
    }
    return false;
}

const char *find_generation_by_prefix(Context *ctx, const char *prefix) {
    StringList names = list_generations(ctx);
    for (int i = 0; i < names.count; i++)
        if (!strcasecmp(names.items[i], prefix))
            return names.items[i];
    for (int i = names.count - 1; i >= 0; i--)
        if (has_prefix(ctx, names.items[i], prefix))
            return names.items[i];
    return nullptr;
}

static const char *format_unknown_generation_error(Context *ctx, const char *name) {
    StringList names = list_generations(ctx);
    StringList candidates = list_generations(ctx);
    for (int i = 0; i < names.count; i++) {
        Chip chip = load_generation(ctx, names.items[i]);
        const char *cloud_prefix = split_string(ctx, chip.slice_prefixes, ',').items[0];
        PUSH(ctx, &candidates, cloud_prefix);
    }
    return format_string(ctx, "unknown generation '%s' (there are %s)%s", name,
                         join_strings(ctx, names, ", "), suggest_name(ctx, name, candidates));
}

Chip load_chip(Context *ctx, const char *generation) {
    const char *found = find_generation_by_prefix(ctx, generation);
    if (!found)
        fail_usage(ctx, "%s", format_unknown_generation_error(ctx, generation));
    return load_generation(ctx, found);
}

static void check_format(Context *ctx, const ConfigLine *line) {
    int64_t format;
    if (!parse_integer(line->value, &format) || format < 1)
        fail_at(ctx, line->position, "format = %s: expected %d", line->value, CONFIG_FORMAT);
    if (format > CONFIG_FORMAT)
        fail_at(ctx, line->position, "format %s is for a newer tpusim; this one reads up to %d", line->value,
                CONFIG_FORMAT);
}

static const char *parse_chip_name(Context *ctx, const ConfigLine *line) {
    const char *name = to_lowercase(ctx, line->value);
    bool is_identifier = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == strlen(name);
    if (!isalpha((unsigned char)*name) || !is_identifier)
        fail_at(ctx, line->position, "name = %s: expected a letter, then letters, digits or '_'",
                line->value);
    if (find_generation_by_prefix(ctx, name))
        fail_at(ctx, line->position, "'%s' is a built-in name; choose another, or leave the name out", name);
    return name;
}

// The validation of the base generation does not apply to a custom chip.
static void mark_unvalidated(Context *ctx, Chip *chip, const char *file) {
    const char *note = format_string(ctx, "not validated: a custom chip, based on %s", chip->generation);
    set_chip_key(ctx, chip, "chip.validated", "0");
    set_chip_key(ctx, chip, "chip.validation_note", note);
    const char *origin = format_string(ctx, "user: %s", file);
    chip->origin[KEY_validated] = origin;
    chip->origin[KEY_validation] = origin;
}

Chip read_chip_config(Context *ctx, Source source, const char *default_base, bool *has_custom_name) {
    source = convert_to_utf8(ctx, source);
    warn_unless_utf8(ctx, source);
    ConfigLines lines = read_config_lines(ctx, source);
    if (!lines.count)
        fail(ctx, "%s: sets nothing", source.name);
    const ConfigLine *format = find_metadata(ctx, lines, "format");
    const ConfigLine *base = find_metadata(ctx, lines, "base");
    const ConfigLine *name = find_metadata(ctx, lines, "name");
    if (format)
        check_format(ctx, format);
    if (base && !find_generation_by_prefix(ctx, base->value))
        fail_at(ctx, base->position, "%s", format_unknown_generation_error(ctx, base->value));
    if (!base && (name || !default_base))
        fail(ctx, "%s: say which generation it starts from, as 'base = v6e' under [config]", source.name);

    Chip chip = load_chip(ctx, base ? base->value : default_base);
    if (name)
        mark_unvalidated(ctx, &chip, source.name);
    chip.modified = true;
    apply_lines(ctx, &chip, lines);
    const char *error = check_chip_consistency(ctx, &chip);
    if (error)
        fail(ctx, "%s: %s", source.name, error);
    if (name)
        chip.generation = chip.slice_prefixes = parse_chip_name(ctx, name);
    *has_custom_name = name != nullptr;
    return chip;
}
