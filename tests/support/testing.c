// Runs a test's body in a context, and commands through the public API.
#include "support/testing.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tpusim.h"

// cmocka leaves a failed or skipped test by longjmp, so the running test's context is kept here.
static Context *current_context;
static const char *scratch_directory;

static void end_test() {
    context_free(current_context);
    current_context = nullptr;
    scratch_directory = nullptr;
}

void run_test_body(void (*body)(Context *, void *)) {
    end_test();
    current_context = context_new();
    if (!context_try(current_context, body, nullptr))
        fail_test("unexpected error: %s", get_context_error(current_context));
    end_test();
}

void check_near(double actual, double expected, double tolerance, const char *file, int line) {
    if (fabs(actual - expected) <= tolerance * fabs(expected))
        return;
    print_error("%.9g is not within %g%% of %.9g\n", actual, 100 * tolerance, expected);
    _fail(file, line);
}

void check_contains(const char *text, const char *substring, const char *file, int line) {
    if (text && strstr(text, substring))
        return;
    print_error("\"%s\" is not in \"%.2000s\"\n", substring, text ? text : "(null)");
    _fail(file, line);
}

const char *expect_failure(Context *ctx, void (*callback)(Context *, void *), void *argument) {
    if (context_try(ctx, callback, argument))
        fail_test("expected an error, but there was none");
    return format_string(ctx, "%s", get_context_error(ctx));
}

static void free_request(void *request) {
    tpusim_request_free(request);
}

static void free_report(void *report) {
    tpusim_report_free(report);
}

static tpusim_request *parse_command_line(Context *ctx, const char *line, const char *content) {
    StringList words = split_string(ctx, line, ' ');
    tpusim_request *request = tpusim_request_new(words.items[0]);
    defer(ctx, free_request, request);
    for (int i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        if (starts_with(word, "--")) {
            bool has_value = i + 1 < words.count && !starts_with(words.items[i + 1], "--");
            tpusim_request_set(request, word + 2, has_value ? words.items[++i] : nullptr);
        } else if (*word) {
            tpusim_request_set_input(request, word);
        }
    }
    if (content)
        tpusim_request_set_data(request, "test.hlo", content, strlen(content));
    return request;
}

static const char *execute_and_render(Context *ctx, tpusim_request *request, const char *line,
                                      const char *format) {
    tpusim_report *report;
    if (tpusim_execute(request, &report) != TPUSIM_OK)
        fail_test("%s: %s", line, tpusim_request_error(request));
    defer(ctx, free_report, report);
    const char *text;
    if (tpusim_report_render(report, format, &text, nullptr) != TPUSIM_OK)
        fail_test("%s: %s", line, tpusim_report_error(report));
    return text;
}

const char *run_command_output(Context *ctx, const char *line, const char *content, const char *format) {
    return execute_and_render(ctx, parse_command_line(ctx, line, content), line, format);
}

const char *run_command_with_width(Context *ctx, const char *line, int columns, const char *format) {
    tpusim_request *request = parse_command_line(ctx, line, nullptr);
    tpusim_request_set_width(request, columns);
    return execute_and_render(ctx, request, line, format);
}

json_t *run_command_json(Context *ctx, const char *line, const char *content) {
    const char *text = run_command_output(ctx, line, content, "json");
    return parse_json(ctx, (Source){line, text, strlen(text)});
}

const char *run_command_error(Context *ctx, const char *line, const char *content) {
    tpusim_request *request = parse_command_line(ctx, line, content);
    tpusim_report *report;
    if (tpusim_execute(request, &report) == TPUSIM_OK)
        fail_test("%s: expected an error, but there was none", line);
    return tpusim_request_error(request);
}

const char *get_shared_path(Context *ctx, const char *relative) {
    const char *root = getenv("TPUSIM_SHARED");
    const char *path = format_string(ctx, "%s/%s", root ? root : "../shared", relative);
    if (!is_existing_path(path))
        skip();
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_directory(void *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *get_scratch_path(Context *ctx, const char *name) {
    if (!scratch_directory) {
        const char *root = getenv("TMPDIR");
        char *directory = mkdtemp(format_string(ctx, "%s/tpusim-test-XXXXXX", root ? root : "/tmp"));
        if (!directory)
            fail_test("cannot create a scratch directory");
        defer(current_context, remove_directory, directory);
        scratch_directory = directory;
    }
    return format_string(ctx, "%s/%s", scratch_directory, name);
}

const char *write_scratch_file(Context *ctx, const char *name, const char *content) {
    const char *path = get_scratch_path(ctx, name);
    write_file(ctx, path, content, strlen(content));
    return path;
}
