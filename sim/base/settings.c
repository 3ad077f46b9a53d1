// Lists are short, so a lookup is a linear search.
#include "base/settings.h"

#include <ini.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define SUFFIX ".ini"

void add_setting(Context *ctx, Settings *settings, const char *name, const char *value) {
    PUSH(ctx, settings, (Setting){name, value});
}

void append_settings(Context *ctx, Settings *settings, const Settings *overrides) {
    for (int i = 0; i < overrides->count; i++)
        PUSH(ctx, settings, overrides->items[i]);
}

void remove_setting(Settings *settings, const char *name) {
    int kept_count = 0;
    for (int i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].name, name) != 0)
            settings->items[kept_count++] = settings->items[i];
    settings->count = kept_count;
}

const char *get_setting(const Settings *settings, const char *name, const char *default_value) {
    for (int i = settings->count - 1; i >= 0; i--)
        if (!strcmp(settings->items[i].name, name))
            return settings->items[i].value;
    return default_value;
}

bool has_setting(const Settings *settings, const char *name) {
    return get_setting(settings, name, nullptr) != nullptr;
}

StringList list_builtin_files(Context *ctx, const char *directory) {
    const char *prefix = format_string(ctx, "configs/%s/", directory);
    StringList names = {0};
    for (const EmbeddedFile *file = embedded_files; file->name; file++)
        if (starts_with(file->name, prefix))
            PUSH(ctx, &names,
                 copy_string(ctx, file->name + strlen(prefix),
                             strlen(file->name) - strlen(prefix) - strlen(SUFFIX)));
    return names;
}

typedef struct {
    Context *ctx;
    const char *section;
    Settings *settings;
} SectionReader;

static int read_ini_entry(void *argument, const char *section, const char *name, const char *value) {
    const SectionReader *reader = argument;
    if (!strcmp(section, reader->section))
        add_setting(reader->ctx, reader->settings, copy_string(reader->ctx, name, strlen(name)),
                    copy_string(reader->ctx, value, strlen(value)));
    return 1;
}

Settings *read_builtin_settings(Context *ctx, const char *directory, const char *name, const char *section) {
    const EmbeddedFile *file =
        find_embedded_file(format_string(ctx, "configs/%s/%s" SUFFIX, directory, name));
    if (!file)
        return nullptr;
    SectionReader reader = {ctx, section, NEW(ctx, Settings)};
    int line = ini_parse_string(copy_string(ctx, file->data, file->size), read_ini_entry, &reader);
    if (line)
        fail_at(ctx, (Position){file->name, line, 0}, "expected key = value");
    return reader.settings;
}
