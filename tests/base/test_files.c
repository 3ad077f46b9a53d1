// File reading and atomic writing.
#include "support/testing.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "report/csv.h"

static void read_path(Context *ctx, void *path) {
    read_source(ctx, path);
}

// Appends one gzip member.
static void append_gzip(const char *path, const void *data, unsigned size) {
    gzFile file = gzopen(path, "ab");
    assert_int_equal(gzwrite(file, data, size), size);
    gzclose(file);
}

TEST(concatenated_and_high_ratio_gzip_is_decompressed) {
    constexpr int ZERO_COUNT = 1 << 20;
    const char *path = get_scratch_path(ctx, "joined.gz");
    append_gzip(path, allocate(ctx, ZERO_COUNT, 1), ZERO_COUNT);
    append_gzip(path, "end", 3);
    Source source = read_source(ctx, path);
    assert_int_equal(source.size, ZERO_COUNT + 3);
    assert_string_equal(source.data + ZERO_COUNT, "end");
}

TEST(truncated_gzip_and_missing_file_errors_name_path) {
    char *path = (char *)get_scratch_path(ctx, "cut.gz");
    assert_contains(expect_failure(ctx, read_path, path), "cut.gz: cannot open: No such file");
    append_gzip(path, "some text that will be cut", 26);
    assert_int_equal(truncate(path, 20), 0);
    assert_contains(expect_failure(ctx, read_path, path), "cut.gz: the gzip data is truncated");
}

TEST(oversized_file_is_rejected_before_reading) {
    char *path = (char *)get_scratch_path(ctx, "huge.hlo");
    write_file(ctx, path, "", 0);
    assert_int_equal(truncate(path, (off_t)MAX_INPUT_BYTES + 1), 0);
    assert_contains(expect_failure(ctx, read_path, path), "larger than the limit of 1 GiB");
}

TEST(bom_and_utf16_are_converted_to_utf8) {
    assert_string_equal(convert_to_utf8(ctx, (Source){"a", "\xef\xbb\xbfhi", 5}).data, "hi");
    assert_string_equal(convert_to_utf8(ctx, (Source){"a", "\xff\xfeh\0\xe9\0", 6}).data, "h\xc3\xa9");
    assert_string_equal(convert_to_utf8(ctx, (Source){"a", "\xfe\xff\0h\0i", 6}).data, "hi");
}

static void write_over_size_limit(Context *ctx, void *path) {
    write_file(ctx, path, allocate(ctx, 4096, 1), 4096);
}

static int count_files(const char *directory) {
    DIR *listing = opendir(directory);
    int count = 0;
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    if (listing)
        closedir(listing);
    return count;
}

TEST(failed_write_preserves_existing_file) {
    char *path = (char *)get_scratch_path(ctx, "result.csv");
    write_file(ctx, path, "old", 3);
    struct rlimit saved_limit;
    getrlimit(RLIMIT_FSIZE, &saved_limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, saved_limit.rlim_max});
    bool written = context_try(ctx, write_over_size_limit, path);
    setrlimit(RLIMIT_FSIZE, &saved_limit);
    assert_false(written);
    assert_contains(get_context_error(ctx), "result.csv: cannot write");
    assert_string_equal(read_source(ctx, path).data, "old");
    assert_int_equal(count_files(get_scratch_path(ctx, "")), 1);
}

TEST(write_follows_symlink_and_preserves_permissions) {
    const char *real = get_scratch_path(ctx, "real"), *link = get_scratch_path(ctx, "link");
    write_file(ctx, real, "old", 3);
    assert_int_equal(chmod(real, 0600), 0);
    assert_int_equal(symlink(real, link), 0);
    write_file(ctx, link, "new", 3);
    struct stat status;
    assert_int_equal(stat(real, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_string_equal(read_source(ctx, real).data, "new");
}

TEST(csv_cells_are_escaped) {
    const char *rows = "[{\"name\": \"=cmd()\", \"n\": -1.5}, {\"name\": \"a,\\\"b\\\"\", \"more\": [1, 2]}]";
    Buffer out = buffer_new(ctx);
    write_csv_table(&out, parse_json(ctx, (Source){"rows", rows, strlen(rows)}));
    assert_string_equal(out.data, "name,n,more\n'=cmd(),-1.5,\n\"a,\"\"b\"\"\",,1 2\n");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concatenated_and_high_ratio_gzip_is_decompressed),
        cmocka_unit_test(truncated_gzip_and_missing_file_errors_name_path),
        cmocka_unit_test(oversized_file_is_rejected_before_reading),
        cmocka_unit_test(bom_and_utf16_are_converted_to_utf8),
        cmocka_unit_test(failed_write_preserves_existing_file),
        cmocka_unit_test(write_follows_symlink_and_preserves_permissions),
        cmocka_unit_test(csv_cells_are_escaped),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
