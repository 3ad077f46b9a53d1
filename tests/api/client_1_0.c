// Uses every function of release 1.0 through that release's header. tests/python/test_release.py builds it
// against today's shared library.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixtures/tpusim-1.0.h"

#define CHECK(condition) check(condition, #condition)

static void check(bool holds, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "does not hold: %s\n", condition);
    exit(1);
}

static const char product[] = "HloModule m\nENTRY e {\n a = bf16[512,512] parameter(0)\n"
                              " ROOT p = bf16[512,512] dot(a, a), lhs_contracting_dims={1}, "
                              "rhs_contracting_dims={0}\n}\n";

static void read_a_report(void) {
    tpusim_request *request = tpusim_request_new("run");
    CHECK(tpusim_request_set_input(request, "replaced by the next call") == TPUSIM_OK);
    CHECK(tpusim_request_set_data(request, "product", product, strlen(product)) == TPUSIM_OK);
    CHECK(tpusim_request_set(request, "on", "v5e-1") == TPUSIM_OK);
    CHECK(tpusim_request_set(request, "exact", NULL) == TPUSIM_OK);
    tpusim_report *report;
    CHECK(tpusim_execute(request, &report) == TPUSIM_OK);
    tpusim_request_free(request);

    CHECK(tpusim_report_number(report, "flops") == 2.0 * 512 * 512 * 512);
    CHECK(isnan(tpusim_report_number(report, "name")));
    CHECK(!strcmp(tpusim_report_string(report, "slice.generation"), "v5e"));
    CHECK(tpusim_report_length(report, "ops") > 0);
    CHECK(!strcmp(tpusim_report_key(report, "", 0), "format"));
    const char *text;
    size_t size;
    CHECK(tpusim_report_render(report, "text", &text, &size) == TPUSIM_OK);
    CHECK(size == strlen(text) && strstr(text, "Step time"));
    CHECK(tpusim_report_render(report, "pdf", &text, NULL) == TPUSIM_BAD_USAGE);
    CHECK(strstr(tpusim_report_error(report), "pdf"));
    tpusim_report_free(report);
}

static bool cancel(void *calls, int64_t done, int64_t total) {
    CHECK(done <= total);
    ++*(int *)calls;
    return false;
}

static void meet_each_failure(void) {
    tpusim_request *request = tpusim_request_new("sweep");
    tpusim_request_set_input(request, "missing.hlo");
    tpusim_request_set(request, "vary", "on=v5e-1,v6e-1");
    tpusim_report *report;
    CHECK(tpusim_execute(request, &report) == TPUSIM_BAD_INPUT && !report);
    CHECK(strstr(tpusim_request_error(request), "missing.hlo"));

    int calls = 0;
    tpusim_request_set_data(request, "product", product, strlen(product));
    tpusim_request_on_progress(request, cancel, &calls);
    CHECK(tpusim_execute(request, &report) == TPUSIM_CANCELLED && calls > 0);
    CHECK(tpusim_request_set(request, "no-such-option", "1") == TPUSIM_BAD_USAGE);
    tpusim_request_free(request);
}

// The library fills a struct of the caller's, so one that had grown would overwrite the next.
static void list_options(void) {
    tpusim_description found[2] = {{0}, {.name = "untouched"}};
    CHECK(tpusim_describe_command(0, &found[0]));
    CHECK(!strcmp(found[0].name, "run") && strstr(found[0].example, "tpusim run"));
    size_t index = 0;
    do
        CHECK(tpusim_describe_option("run", index++, &found[0]));
    while (strcmp(found[0].name, "set") != 0);
    CHECK(found[0].repeats && !strcmp(found[0].argument, "KEY=VALUE") && !found[0].example);
    CHECK(found[1].name && !strcmp(found[1].name, "untouched"));
}

int main(void) {
    CHECK(!strncmp(tpusim_version(), "1.", 2));
    read_a_report();
    meet_each_failure();
    list_options();
    return 0;
}
