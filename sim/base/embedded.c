// Finds a built-in file by its path.
#include "base/file.h"

#include <string.h>

const EmbeddedFile *find_embedded_file(const char *path) {
    for (const EmbeddedFile *file = embedded_files; file->name; file++)
        if (!strcmp(file->name, path))
            return file;
    return nullptr;
}
