// Resolves a path to a file or descriptor, and replaces a file by renaming a temporary file over it.
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

static const char *get_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Returns the path of `name` in the directory that contains `path`.
static const char *make_sibling_path(Context *ctx, const char *path, const char *name) {
    return format_string(ctx, "%.*s%s", (int)(get_basename(path) - path), path, name);
}

// Returns N for /dev/fd/N, otherwise -1. Reopening that path would overwrite a log that is being appended to.
static int parse_descriptor_path(Context *ctx, const char *path) {
    int64_t number;
    if (!parse_integer(get_basename(path), &number) || number < 0 || number > INT_MAX)
        return -1;
    char directory[PATH_MAX], descriptor_directory[PATH_MAX];
    if (!realpath(make_sibling_path(ctx, path, "."), directory) || !realpath("/dev/fd", descriptor_directory))
        return -1;
    return strcmp(directory, descriptor_directory) ? -1 : (int)number;
}

// Returns the target of the symbolic link `path`, or nullptr if it is not one.
static const char *follow_link(Context *ctx, const char *path) {
    char link[PATH_MAX];
    ssize_t length = readlink(path, link, sizeof link - 1);
    if (length < 0)
        return nullptr;
    const char *target = copy_string(ctx, link, (size_t)length);
    return *target == '/' ? target : make_sibling_path(ctx, path, target);
}

Location resolve_location(Context *ctx, const char *path, int dash_descriptor) {
    constexpr int MAX_SYMLINK_DEPTH = 64; // beyond this, stat() reports ELOOP
    Location location = {
        .path = path, .target = path, .descriptor = strcmp(path, "-") ? -1 : dash_descriptor};
    for (int link_count = 0; location.descriptor < 0 && link_count < MAX_SYMLINK_DEPTH; link_count++) {
        location.descriptor = parse_descriptor_path(ctx, location.target);
        const char *next = location.descriptor < 0 ? follow_link(ctx, location.target) : nullptr;
        if (!next)
            break;
        location.target = next;
    }
    if (location.descriptor >= 0 ? fstat(location.descriptor, &location.status)
                                 : stat(path, &location.status))
        location.error = errno;
    return location;
}

bool is_replaced_on_write(const Location *location) {
    return location->descriptor < 0 && (location->error || S_ISREG(location->status.st_mode));
}

static bool is_same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_same_file(Context *ctx, const Location *a, const Location *b) {
    if (a->descriptor >= 0 && a->descriptor == b->descriptor)
        return true;
    if (!a->error && !b->error)
        return is_same_inode(&a->status, &b->status) && !S_ISCHR(a->status.st_mode);
    if (a->error != ENOENT || b->error != ENOENT ||
        strcmp(get_basename(a->target), get_basename(b->target)) != 0)
        return false;
    struct stat directory_a, directory_b;
    return !stat(make_sibling_path(ctx, a->target, "."), &directory_a) &&
           !stat(make_sibling_path(ctx, b->target, "."), &directory_b) &&
           is_same_inode(&directory_a, &directory_b);
}

// ---- The functions below that return an int return 0 or an errno.

static int write_all(int descriptor, const char *data, size_t size) {
    while (size) {
        ssize_t written = write(descriptor, data, size);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0) {
            data += written;
            size -= (size_t)written;
        }
    }
    return 0;
}

static int close_keeping_error(int descriptor, int error) {
    return close(descriptor) && !error ? errno : error;
}

// A file in the target's directory, renamed over it when complete. SIGINT and SIGTERM are blocked while it
// exists.
typedef struct {
    const char *path;
    int descriptor;
    sigset_t saved_signal_mask;
} TemporaryFile;

static int begin_temporary(Context *ctx, const char *target, TemporaryFile *file) {
    file->path =
        make_sibling_path(ctx, target, format_string(ctx, "tpusim-%ld-%p.tmp", (long)getpid(), (void *)ctx));
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &interrupts, &file->saved_signal_mask);
    file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file->descriptor < 0 ? errno : 0;
}

static void end_temporary(const TemporaryFile *file, bool renamed) {
    if (file->descriptor >= 0 && !renamed)
        unlink(file->path);
    pthread_sigmask(SIG_SETMASK, &file->saved_signal_mask, nullptr);
}

static int fill_temporary(const TemporaryFile *file, const Location *location, const void *data,
                          size_t size) {
    bool target_exists = !location->error;
    if (target_exists)
        fchmod(file->descriptor, location->status.st_mode & 0777);
    int error = write_all(file->descriptor, data, size);
    if (!error && target_exists && fsync(file->descriptor))
        error = errno;
    return close_keeping_error(file->descriptor, error);
}

static int replace_file(Context *ctx, const Location *location, const void *data, size_t size) {
    TemporaryFile file;
    int error = begin_temporary(ctx, location->target, &file);
    if (!error)
        error = fill_temporary(&file, location, data, size);
    if (!error && rename(file.path, location->target))
        error = errno;
    end_temporary(&file, !error);
    return error;
}

// Creates and removes a temporary file. Permissions are not sufficient: /proc rejects new files even from
// root.
static int probe_directory(Context *ctx, const Location *location) {
    TemporaryFile file;
    int error = begin_temporary(ctx, location->target, &file);
    if (!error)
        close(file.descriptor);
    end_temporary(&file, false);
    return error;
}

static int write_in_place(const Location *location, const void *data, size_t size) {
    if (location->descriptor >= 0)
        return write_all(location->descriptor, data, size);
    int descriptor = open(location->path, O_WRONLY | O_CLOEXEC);
    return descriptor < 0 ? errno : close_keeping_error(descriptor, write_all(descriptor, data, size));
}

// Checks the file itself, not its directory.
static int check_write_access(const Location *location) {
    if (location->error == ENOENT && *get_basename(location->target))
        return 0;
    if (location->error)
        return location->error;
    if (location->descriptor >= 0)
        return (fcntl(location->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    if (S_ISDIR(location->status.st_mode))
        return EISDIR;
    return access(location->path, W_OK) ? errno : 0;
}

[[noreturn]] static void fail_writing(Context *ctx, const Location *location, int error) {
    bool is_stdout = location->descriptor == STDOUT_FILENO;
    fail_system(ctx, is_stdout ? "standard output" : location->path, "write", error);
}

void require_writable(Context *ctx, const Location *location) {
    int error = check_write_access(location);
    if (!error && is_replaced_on_write(location))
        error = probe_directory(ctx, location);
    if (error)
        fail_writing(ctx, location, error);
}

void write_file(Context *ctx, const char *path, const void *data, size_t size) {
    Location location = resolve_location(ctx, path, STDOUT_FILENO);
    int error = check_write_access(&location);
    if (!error)
        error = is_replaced_on_write(&location) ? replace_file(ctx, &location, data, size)
                                                : write_in_place(&location, data, size);
    if (error)
        fail_writing(ctx, &location, error);
}
