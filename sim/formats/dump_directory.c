// Selects files by name and size, without opening them. XLA dumps a module at each compile stage, so a module
// is selected first, and its files are then ranked by stage.
#include "formats/program.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/text.h"

static void release_glob(void *matches) {
    globfree(matches);
}

// Returns the sorted paths under `directory` that match the glob `pattern`.
static StringList find_files(Context *ctx, const char *directory, const char *pattern) {
    Buffer escaped = buffer_new(ctx);
    for (const char *c = directory; *c; c++)
        buffer_printf(&escaped, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    buffer_printf(&escaped, ends_with(directory, "/") ? "%s" : "/%s", pattern);
    glob_t *matches = NEW(ctx, glob_t);
    if (glob(escaped.data, 0, nullptr, matches) != 0)
        return (StringList){0};
    defer(ctx, release_glob, matches);
    return (StringList){.items = (const char **)matches->gl_pathv, .count = (int)matches->gl_pathc};
}

// Returns the profiles under `directory`, in order of preference.
static StringList find_profiles(Context *ctx, const char *directory) {
    static const char *const subdirectories[] = {"", "*/", "plugins/profile/*/"};
    static const char *const patterns[] = {"*.xplane.pb", "*.xplane.pb.gz", "*.trace.json.gz"};
    StringList profiles = {0};
    for (int pattern_index = 0; pattern_index < COUNT_OF(patterns); pattern_index++)
        for (int subdirectory_index = 0; subdirectory_index < COUNT_OF(subdirectories);
             subdirectory_index++) {
            StringList matches = find_files(
                ctx, directory,
                format_string(ctx, "%s%s", subdirectories[subdirectory_index], patterns[pattern_index]));
            for (int i = matches.count - 1; i >= 0;
                 i--) // profile names are timestamps, so the latest sorts last
                PUSH(ctx, &profiles, matches.items[i]);
        }
    return profiles;
}

const char *find_latest_profile(Context *ctx, const char *directory) {
    StringList profiles = find_profiles(ctx, directory);
    return profiles.count ? profiles.items[0] : nullptr;
}

// The compile stages of a dump file, in order of preference.
enum { DUMP_TPU_COMPILED, DUMP_PARTITIONED, DUMP_LOWERED, DUMP_OTHER_BACKEND, DUMP_NOT_A_MODULE };

static const char *remove_suffix(Context *ctx, const char *name, const char *suffix) {
    return copy_string(ctx, name, strlen(name) - strlen(suffix));
}

// `name` is module_0007.jit_step.STAGE.txt or .hlo.pb, optionally with the suffix .gz.
static int get_dump_stage(Context *ctx, const char *name) {
    if (ends_with(name, ".gz"))
        name = remove_suffix(ctx, name, ".gz");
    if (ends_with(name, ".txt"))
        name = remove_suffix(ctx, name, ".txt");
    else if (ends_with(name, ".hlo.pb"))
        name = remove_suffix(ctx, name, ".hlo.pb");
    else
        return DUMP_NOT_A_MODULE;
    if (ends_with(name, ".after_optimizations") || ends_with(name, ".tpu_after_optimizations"))
        return DUMP_TPU_COMPILED;
    if (strstr(name, ".after_spmd-partitioning."))
        return DUMP_PARTITIONED;
    if (ends_with(name, ".before_optimizations"))
        return DUMP_LOWERED;
    return ends_with(name, "_after_optimizations") ? DUMP_OTHER_BACKEND : DUMP_NOT_A_MODULE;
}

static const char *get_dump_basename(const char *path) {
    return strrchr(path, '/') + 1;
}

StringList list_readable_files(Context *ctx, const char *directory) {
    StringList files = find_profiles(ctx, directory);
    StringList dumps = find_files(ctx, directory, "module_*.*");
    for (int i = 0; i < dumps.count; i++)
        if (get_dump_stage(ctx, get_dump_basename(dumps.items[i])) != DUMP_NOT_A_MODULE)
            PUSH(ctx, &files, dumps.items[i]);
    StringList config = find_files(ctx, directory, "config.json");
    if (config.count)
        PUSH(ctx, &files, config.items[0]);
    return files;
}

// Returns the file name of the largest dump, or nullptr. `prefix` is matched against both the file name and
// the module name.
static const char *find_largest_dump(Context *ctx, StringList paths, const char *prefix) {
    const char *largest = nullptr;
    off_t largest_size = -1;
    for (int i = 0; i < paths.count; i++) {
        const char *name = get_dump_basename(paths.items[i]);
        bool matches_prefix =
            !prefix || starts_with(name, prefix) || starts_with(strchr(name, '.') + 1, prefix);
        if (!matches_prefix || get_dump_stage(ctx, name) == DUMP_NOT_A_MODULE)
            continue;
        struct stat status;
        if (stat(paths.items[i], &status) == 0 && status.st_size > largest_size) {
            largest = name;
            largest_size = status.st_size;
        }
    }
    return largest;
}

StringList list_module_dumps(Context *ctx, const char *directory, const char *prefix) {
    StringList paths = find_files(ctx, directory, "module_*.*");
    const char *largest = find_largest_dump(ctx, paths, prefix);
    if (!largest && prefix && paths.count)
        fail(ctx, "%s has no module whose name starts with '%s'", directory, prefix);
    if (!largest)
        fail(ctx, "%s is a directory with no XLA dump (module_*.txt) and no profile (*.xplane.pb) in it",
             directory);
    // A module's files share the first two parts of their names, as in "module_0007.jit_step.".
    size_t length = strcspn(largest, ".") + 1;
    length += strcspn(largest + length, ".") + 1;
    StringList ranked = {0};
    for (int stage = 0; stage < DUMP_NOT_A_MODULE; stage++)
        for (int i = paths.count - 1; i >= 0; i--) {
            const char *name = get_dump_basename(paths.items[i]);
            if (!strncmp(name, largest, length) && get_dump_stage(ctx, name) == stage)
                PUSH(ctx, &ranked, paths.items[i]);
        }
    return ranked;
}
