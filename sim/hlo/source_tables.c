// Finds the innermost stack frame of an op that is in user code.
#include "hlo/source_tables.h"

#include <string.h>

bool is_user_file(const char *path) {
    return !strstr(path, "site-packages") && !strstr(path, "dist-packages") &&
           !strstr(path, "/lib/python3") && strncmp(path, "<frozen", strlen("<frozen")) != 0;
}

static SourceLine get_location_line(const SourceTables *tables, int64_t row) {
    if (row < 1 || row > tables->locations.count)
        return (SourceLine){0};
    FileLocation location = tables->locations.items[row - 1];
    if (location.file < 1 || location.file > tables->files.count)
        return (SourceLine){0};
    const char *file = tables->files.items[location.file - 1];
    return (SourceLine){file, (int)(location.line & INT32_MAX), is_user_file(file)};
}

static SourceLine get_frame_line(const SourceTables *tables, int64_t frame) {
    return frame >= 1 && frame <= tables->frames.count ? tables->frames.items[frame - 1] : (SourceLine){0};
}

void add_stack_frame(Context *ctx, SourceTables *tables, int64_t location, int64_t parent) {
    SourceLine frame_line = get_location_line(tables, location), caller_line = get_frame_line(tables, parent);
    PUSH(ctx, &tables->frames,
         !frame_line.is_user_code && caller_line.is_user_code ? caller_line : frame_line);
}

void set_source_location(const SourceTables *tables, int64_t frame, Instruction *instruction) {
    SourceLine found = get_frame_line(tables, frame);
    if (!found.file)
        return;
    instruction->source_file = found.file;
    instruction->source_line = found.line;
}
