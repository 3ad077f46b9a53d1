// Reads a file or standard input into memory, inflating it if it is gzipped.
#define ZLIB_CONST
#include "base/file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/job.h"
#include "base/text.h"

constexpr int READ_CHUNK_BYTES = 1 << 16;

[[noreturn]] static void fail_too_large(Context *ctx, const char *name) {
    fail(ctx, "%s: larger than the limit of 1 GiB", name);
}

[[noreturn]] void fail_system(Context *ctx, const char *path, const char *action, int error) {
    char reason[128] = "";
    strerror_r(error, reason, sizeof reason);
    fail(ctx, "%s: cannot %s: %s", path, action, reason);
}

static bool is_gzip(const void *data, size_t size) {
    return size >= 2 && !memcmp(data, "\x1f\x8b", 2);
}

static void end_inflate(void *stream) {
    inflateEnd(stream);
}

// Returns the decompressed size. Bytes beyond `capacity` are counted and discarded.
static size_t inflate_into(Context *ctx, Source compressed, char *out, size_t capacity) {
    z_stream *stream = NEW(ctx, z_stream);
    if (inflateInit2(stream, MAX_WBITS + 16) != Z_OK)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    defer(ctx, end_inflate, stream);
    stream->next_in = (const Bytef *)compressed.data;
    stream->avail_in = (uInt)compressed.size;
    Bytef *overflow = allocate(ctx, READ_CHUNK_BYTES, 1);
    for (size_t size = 0;;) {
        uInt available = size < capacity ? (uInt)(capacity - size) : READ_CHUNK_BYTES;
        stream->next_out = size < capacity ? (Bytef *)out + size : overflow;
        stream->avail_out = available;
        int status = inflate(stream, Z_NO_FLUSH);
        size += available - stream->avail_out;
        if (size > MAX_INPUT_BYTES)
            fail_too_large(ctx, compressed.name);
        if (status == Z_STREAM_END && !is_gzip(stream->next_in, stream->avail_in))
            return size;
        if (status == Z_STREAM_END)
            inflateReset(stream); // concatenated gzip members
        else if (status != Z_OK)
            fail(ctx, "%s: the gzip data is %s", compressed.name,
                 status == Z_BUF_ERROR ? "truncated" : "corrupt");
    }
}

// If the output exceeds the initial capacity, the first pass only measures it and a second decompresses it.
static Source decompress_gzip(Context *ctx, Source compressed) {
    constexpr int TYPICAL_COMPRESSION_RATIO = 40;
    constexpr int MAX_INITIAL_CAPACITY = 64 << 20;
    size_t capacity =
        (size_t)min_int(TYPICAL_COMPRESSION_RATIO * (int64_t)compressed.size, MAX_INITIAL_CAPACITY);
    char *data = allocate(ctx, capacity + 1, 1);
    size_t size = inflate_into(ctx, compressed, data, capacity);
    if (size > capacity) {
        data = allocate(ctx, size + 1, 1);
        inflate_into(ctx, compressed, data, size);
    }
    return (Source){compressed.name, data, size};
}

// A repository that was cloned without Git LFS has these in place of its large files.
static void reject_lfs_pointer(Context *ctx, Source source) {
    constexpr size_t MAX_POINTER_BYTES = 1024;
    if (source.size < MAX_POINTER_BYTES &&
        starts_with(source.data, "version https://git-lfs.github.com/spec/"))
        fail(ctx, "%s: a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
             source.name);
}

Source load_source_from_memory(Context *ctx, const char *name, const void *data, size_t size) {
    if (size > MAX_INPUT_BYTES)
        fail_too_large(ctx, name);
    if (is_gzip(data, size))
        return decompress_gzip(ctx, (Source){name, data, size});
    Source source = {name, copy_string(ctx, data, size), size};
    reject_lfs_pointer(ctx, source);
    return source;
}

static void close_file(void *file) {
    fclose(file);
}

FILE *open_file(Context *ctx, const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file)
        fail_system(ctx, path, *mode == 'r' ? "open" : "write", errno);
    defer(ctx, close_file, file);
    return file;
}

static Source read_to_end(Context *ctx, const char *path, const char *name) {
    FILE *file = strcmp(path, "-") ? open_file(ctx, path, "rb") : stdin;
    struct stat status;
    size_t file_size = !fstat(fileno(file), &status) && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (file_size > MAX_INPUT_BYTES)
        fail_too_large(ctx, name);
    Buffer content = buffer_new(ctx);
    for (size_t read_size = file_size + 1; !feof(file); read_size = READ_CHUNK_BYTES) {
        char *destination = buffer_reserve(&content, read_size);
        content.size += fread(destination, 1, read_size, file);
        if (ferror(file))
            fail_system(ctx, name, "read", errno);
        if (content.size > MAX_INPUT_BYTES)
            fail_too_large(ctx, name);
    }
    Source source = {name, content.data, content.size};
    reject_lfs_pointer(ctx, source);
    return is_gzip(source.data, source.size) ? decompress_gzip(ctx, source) : source;
}

typedef struct {
    const char *path;
    uint64_t identity[2]; // device and inode, since one pipe can have several paths
    Source source;
} StreamRead;

static void read_cached_stream(Context *cache_ctx, Map *cache, void *argument) {
    StreamRead *stream = argument;
    const Source *cached = map_get(cache, stream->identity, sizeof stream->identity);
    if (!cached) {
        Source source = read_to_end(cache_ctx, stream->path, stream->source.name);
        cached = copy_array(cache_ctx, &source, 1, sizeof source);
        map_put(cache_ctx, cache, copy_array(cache_ctx, stream->identity, 1, sizeof stream->identity),
                sizeof stream->identity, cached);
    }
    stream->source.data = cached->data;
    stream->source.size = cached->size;
}

// Standard input and pipes can be read only once, so their content is cached for the job.
Source read_source(Context *ctx, const char *path) {
    bool is_stdin = !strcmp(path, "-");
    const char *name = is_stdin ? "<stdin>" : path;
    struct stat status;
    bool exists = !(is_stdin ? fstat(STDIN_FILENO, &status) : stat(path, &status));
    if (!exists || (!is_stdin && S_ISREG(status.st_mode)))
        return read_to_end(ctx, path, name);
    StreamRead stream = {path, {status.st_dev, status.st_ino}, {.name = name}};
    run_with_job_cache(ctx, read_cached_stream, &stream);
    return stream.source;
}

Source convert_to_utf8(Context *ctx, Source source) {
    if (source.size >= 3 && !memcmp(source.data, "\xef\xbb\xbf", 3))
        return (Source){source.name, source.data + 3, source.size - 3};
    if (source.size < 2 ||
        (memcmp(source.data, "\xff\xfe", 2) != 0 && memcmp(source.data, "\xfe\xff", 2) != 0))
        return source;
    size_t input_remaining = source.size, output_remaining = source.size / 2 * 3;
    char *text = allocate(ctx, output_remaining + 1, 1), *in = (char *)source.data, *out = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        fail(ctx, "%s: this system cannot read UTF-16; save the file as UTF-8", source.name);
    size_t converted = iconv(converter, &in, &input_remaining, &out, &output_remaining);
    iconv_close(converter);
    if (converted == (size_t)-1)
        fail(ctx, "%s: starts as UTF-16 but is invalid at byte %zu", source.name,
             source.size - input_remaining);
    return (Source){source.name, text, (size_t)(out - text)};
}

void warn_unless_utf8(Context *ctx, Source text) {
    size_t valid_size = get_valid_utf8_size(text.data, text.size);
    if (valid_size == text.size)
        return;
    int line = 1;
    for (size_t i = 0; i < valid_size; i++)
        line += text.data[i] == '\n';
    add_warning(ctx, "%s:%d: the text is not UTF-8, so some characters are shown as '?'; save it as UTF-8",
                text.name, line);
}

bool is_existing_path(const char *path) {
    return !access(path, F_OK);
}

bool is_directory(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}
