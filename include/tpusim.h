/* tpusim: how long an XLA program takes on Google TPUs, and why.
 *
 * Create a request for a command, set its input and options, and execute it to get a report:
 *
 *     tpusim_request *request = tpusim_request_new("run");
 *     tpusim_request_set_input(request, "step.hlo");
 *     tpusim_request_set(request, "on", "v5p-128");
 *     tpusim_report *report;
 *     if (tpusim_execute(request, &report) == TPUSIM_OK)
 *         printf("%g s\n", tpusim_report_number(report, "step_time_s"));
 *     else
 *         fprintf(stderr, "%s\n", tpusim_request_error(request));
 *     tpusim_report_free(report);
 *     tpusim_request_free(request);
 *
 * Commands and options are those of the command line, and a report contains what its --json prints.
 * The library prints only to an output named "-", never exits and has no global state.
 * Any number of threads may call it, as long as each request and each report is used by one thread at a time.
 * Strings and data passed in are copied.
 */
#ifndef TPUSIM_H
#define TPUSIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TPUSIM_VERSION "1.2.0.dev0"
#define TPUSIM_API __attribute__((visibility("default")))

typedef struct tpusim_request tpusim_request;
typedef struct tpusim_report tpusim_report;

typedef enum {
    TPUSIM_OK = 0,
    TPUSIM_BAD_INPUT = 1, /* a file, a name or a program is invalid, or a file cannot be written */
    TPUSIM_BAD_USAGE = 2, /* a command or an option is unknown, missing or malformed */
    TPUSIM_NO_MEMORY = 3,
    TPUSIM_CANCELLED = 4,
    TPUSIM_INTERNAL_ERROR = 5, /* an assertion failed, which is a bug in tpusim */
    TPUSIM_NEEDS_CAPTURE = 6 /* an input is StableHLO or unpartitioned HLO: see `python -m tpusim capture` */
} tpusim_status;

/* The version of the library that is linked, which can be newer than TPUSIM_VERSION. */
TPUSIM_API const char *tpusim_version(void);

/* ---- Requests
 * The first error in building a request is sticky: later calls and tpusim_execute() return it again. */

/* Returns NULL only if out of memory; the functions below accept a NULL request. */
TPUSIM_API tpusim_request *tpusim_request_new(const char *command);
TPUSIM_API void tpusim_request_free(tpusim_request *request);

/* The command's positional argument: a path, "-" for standard input, a model's name, "512x512x512".
 * "diff" has two: the first call of this function or tpusim_request_set_data() sets A, the second B. */
TPUSIM_API tpusim_status tpusim_request_set_input(tpusim_request *request, const char *input);

/* Sets the input to `size` bytes of file content. `name` identifies the input in messages. */
TPUSIM_API tpusim_status tpusim_request_set_data(tpusim_request *request, const char *name, const void *data,
                                                 size_t size);

/* Sets --option to `value`, which is NULL for a switch. Repeat the call for an option that repeats. */
TPUSIM_API tpusim_status tpusim_request_set(tpusim_request *request, const char *option, const char *value);

/* Called periodically by long-running commands, on the executing thread. Return false to cancel. */
typedef bool tpusim_progress(void *listener, int64_t done, int64_t total);
TPUSIM_API void tpusim_request_on_progress(tpusim_request *request, tpusim_progress *progress,
                                           void *listener);

/* Wraps the report's "text", "notes" and animation frames to `columns`, with a minimum of 40.
 * 0, the default, disables wrapping. */
TPUSIM_API void tpusim_request_set_width(tpusim_request *request, int columns);

/* Returns the error message of the last call on `request`, or "". Valid until the next call on it. */
TPUSIM_API const char *tpusim_request_error(const tpusim_request *request);

typedef enum { TPUSIM_FILE_UNUSED = 0, TPUSIM_FILE_READ = 1, TPUSIM_FILE_WRITTEN = 2 } tpusim_file_use;

/* Returns whether `request` would read or write the file at `path`, through any name or link. Call this
 * before writing to `path`. "-" is standard output. A file that is read and written counts as read. */
TPUSIM_API tpusim_file_use tpusim_request_file_use(const tpusim_request *request, const char *path);

/* Runs the request and writes the files that its options name. On failure *report is NULL.
 * An output that is the same file as an input or another output, or cannot be written, fails before any work.
 * A request may be given more options and executed again.
 * A gate that fails, such as "fail-above" or "require-fit", is not an error: see tpusim_report_failed_gate().
 */
TPUSIM_API tpusim_status tpusim_execute(tpusim_request *request, tpusim_report **report);

/* ---- Reports
 * A path is JSON keys and list indices joined by dots: "step_time_s", "slice.chips", "ops.0.name". A key
 * may contain dots, as in "rows.0.mxu.count". Returned pointers are valid until the report is freed.
 * A NULL report, as set by a failed tpusim_execute(), is treated as empty. */

TPUSIM_API void tpusim_report_free(tpusim_report *report);

/* Returns the number at `path`, 0 or 1 for a boolean, or NaN for any other or a missing value. */
TPUSIM_API double tpusim_report_number(const tpusim_report *report, const char *path);

/* Returns NULL if the value at `path` is not a string. */
TPUSIM_API const char *tpusim_report_string(const tpusim_report *report, const char *path);

/* Returns 0 if the value at `path` is not a list. */
TPUSIM_API size_t tpusim_report_length(const tpusim_report *report, const char *path);

/* Returns key number `index` of the object at `path`, or NULL past the last. The root's path is "". */
TPUSIM_API const char *tpusim_report_key(const tpusim_report *report, const char *path, size_t index);

/* Returns the reason why the requested gate failed, or NULL if it passed or none was requested. */
TPUSIM_API const char *tpusim_report_failed_gate(const tpusim_report *report);

/* Renders the report as "text", "json", or an output of its command such as "csv" or "html". "notes" is the
 * warnings that "text" omits when it is HLO. The data is NUL-terminated, and `size` may be NULL. */
TPUSIM_API tpusim_status tpusim_report_render(tpusim_report *report, const char *format, const char **data,
                                              size_t *size);

/* Returns the error message of the last tpusim_report_render(), or "". */
TPUSIM_API const char *tpusim_report_error(const tpusim_report *report);

/* ---- Introspection of commands and options, for help text and front ends
 * Each returns false when `index` is past the last one. The strings are static. */

typedef struct {
    const char *name;
    const char *argument; /* placeholder for the value or positional argument in help; NULL if none */
    const char *help;
    const char *example; /* NULL for an option */
    bool repeats;        /* all values of the option apply, not only the last */
} tpusim_description;

TPUSIM_API bool tpusim_describe_command(size_t index, tpusim_description *command);
TPUSIM_API bool tpusim_describe_option(const char *command, size_t index, tpusim_description *option);

/* Like tpusim_describe_option(), in help order: grouped by heading, with "Common options" first. */
TPUSIM_API bool tpusim_describe_grouped_option(const char *command, size_t index, tpusim_description *option,
                                               const char **heading);

#ifdef __cplusplus
}
#endif

#endif
