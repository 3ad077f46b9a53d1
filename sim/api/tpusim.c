// The public API: each call runs under context_try(), and a failure becomes a status.
#include "tpusim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/map.h"
#include "commands/catalog.h"
#include "commands/files.h"
#include "report/json/writers.h"

struct tpusim_request {
    Context *ctx;
    const Command *command;
    Request request;
    tpusim_status build_status; // the first error from building the request
};

struct tpusim_report {
    Context *ctx;
    json_t *root;
    bool is_from_saved_result; // if set, a failed gate in `root` is not reported
    int line_width;
    Map rendered; // cache: format name -> Buffer
};

static tpusim_status get_context_status(const Context *ctx) {
    static const tpusim_status statuses[] = {
        [FAILURE_NONE] = TPUSIM_OK,
        [FAILURE_INPUT] = TPUSIM_BAD_INPUT,
        [FAILURE_USAGE] = TPUSIM_BAD_USAGE,
        [FAILURE_MEMORY] = TPUSIM_NO_MEMORY,
        [FAILURE_CANCELLED] = TPUSIM_CANCELLED,
        [FAILURE_INTERNAL] = TPUSIM_INTERNAL_ERROR,
        [FAILURE_NEEDS_CAPTURE] = TPUSIM_NEEDS_CAPTURE,
    };
    return statuses[get_context_failure(ctx)];
}

const char *tpusim_version() {
    return TPUSIM_VERSION;
}

typedef struct {
    tpusim_request *request;
    const char *name, *value;
    const void *data;
    size_t size;
} RequestUpdate;

static tpusim_status update_request(void (*apply)(Context *, void *), RequestUpdate update) {
    if (!update.request)
        return TPUSIM_NO_MEMORY;
    update.name = update.name ? update.name : "";
    if (update.request->build_status == TPUSIM_OK && !context_try(update.request->ctx, apply, &update))
        update.request->build_status = get_context_status(update.request->ctx);
    return update.request->build_status;
}

static void set_command(Context *ctx, void *argument) {
    const RequestUpdate *update = argument;
    update->request->command = require_command(ctx, update->name);
}

static void set_input(Context *ctx, void *argument) {
    const RequestUpdate *update = argument;
    Request *request = &update->request->request;
    const Command *command = update->request->command;
    if (!command->argument)
        fail_usage(ctx, "%s takes only options, not '%s'", command->name, update->name);
    if (request->second.input)
        fail_usage(ctx, "%s takes two inputs, and '%s' is a third", command->name, update->name);
    const char *input = copy_string(ctx, update->name, strlen(update->name));
    const void *data = update->data ? copy_string(ctx, update->data, update->size) : nullptr;
    if (command->has_two_inputs && request->input) {
        request->second.input = input;
        request->second.data = data;
        request->second.data_size = update->size;
    } else {
        request->input = input;
        request->data = data;
        request->data_size = update->size;
    }
}

static void set_option(Context *ctx, void *argument) {
    const RequestUpdate *update = argument;
    Option option = require_option(ctx, update->request->command, update->name);
    if (option.argument && !update->value)
        fail_usage(ctx, "--%s needs a value: --%s %s", option.name, option.name, option.argument);
    if (!option.argument && update->value)
        fail_usage(ctx, "--%s takes no value", option.name);
    const char *value = update->value ? copy_string(ctx, update->value, strlen(update->value)) : "";
    add_request_option(ctx, &update->request->request, option.name, value);
}

tpusim_request *tpusim_request_new(const char *command) {
    tpusim_request *request = calloc(1, sizeof *request);
    if (!request)
        return nullptr;
    request->ctx = context_new();
    if (!request->ctx) {
        free(request);
        return nullptr;
    }
    update_request(set_command, (RequestUpdate){.request = request, .name = command});
    return request;
}

void tpusim_request_free(tpusim_request *request) {
    if (request)
        context_free(request->ctx);
    free(request);
}

tpusim_status tpusim_request_set_input(tpusim_request *request, const char *input) {
    return update_request(set_input, (RequestUpdate){.request = request, .name = input});
}

tpusim_status tpusim_request_set_data(tpusim_request *request, const char *name, const void *data,
                                      size_t size) {
    return update_request(
        set_input,
        (RequestUpdate){.request = request, .name = name, .data = data ? data : "", .size = data ? size : 0});
}

tpusim_status tpusim_request_set(tpusim_request *request, const char *option, const char *value) {
    return update_request(set_option, (RequestUpdate){.request = request, .name = option, .value = value});
}

void tpusim_request_on_progress(tpusim_request *request, tpusim_progress *progress, void *user_data) {
    if (!request)
        return;
    request->request.progress = (Progress){progress, user_data};
}

void tpusim_request_set_width(tpusim_request *request, int columns) {
    constexpr int MIN_LINE_WIDTH = 40;
    if (request)
        request->request.line_width = columns <= 0 ? 0 : (int)max_int(columns, MIN_LINE_WIDTH);
}

const char *tpusim_request_error(const tpusim_request *request) {
    return request ? get_context_error(request->ctx) : "out of memory";
}

typedef struct {
    const tpusim_request *request;
    const char *path;
    tpusim_file_use result;
} FileUseQuery;

static void find_file_use(Context *ctx, void *argument) {
    FileUseQuery *query = argument;
    RequestFiles files = list_request_files(ctx, query->request->command, &query->request->request);
    Location location = resolve_location(ctx, query->path, STDOUT_FILENO);
    if (find_input_file(ctx, &files, &location))
        query->result = TPUSIM_FILE_READ;
    else if (find_output_file(ctx, &files, &location))
        query->result = TPUSIM_FILE_WRITTEN;
}

// A request with a build error does not run, so it uses no file.
tpusim_file_use tpusim_request_file_use(const tpusim_request *request, const char *path) {
    if (!request || request->build_status != TPUSIM_OK || !path)
        return TPUSIM_FILE_UNUSED;
    FileUseQuery query = {request, path, TPUSIM_FILE_UNUSED};
    Context *ctx = context_new();
    if (ctx)
        context_try(ctx, find_file_use, &query);
    context_free(ctx);
    return query.result;
}

// Renders all outputs before writing any, so that a rendering error changes no file.
static void write_outputs(Context *ctx, const tpusim_request *request, const json_t *root) {
    typedef struct {
        const char *path;
        Buffer content;
    } RenderedOutput;
    LIST(RenderedOutput) files = {0};
    for (const Output *output = request->command->outputs; output && output->name; output++) {
        RenderedOutput file = {get_string_option(&request->request, output->name, nullptr), buffer_new(ctx)};
        if (!file.path)
            continue;
        render_report(&file.content, root, output->name);
        PUSH(ctx, &files, file);
    }
    for (int i = 0; i < files.count; i++)
        write_file(ctx, files.items[i].path, files.items[i].content.data, files.items[i].content.size);
}

typedef struct {
    const tpusim_request *request;
    Context *job_ctx;
    json_t *root;
} Execution;

static void execute_command(Context *ctx, void *argument) {
    Execution *execution = argument;
    const Command *command = execution->request->command;
    RequestFiles files = list_request_files(ctx, command, &execution->request->request);
    require_safe_outputs(ctx, &files);
    json_t *root = execution->root = create_report(ctx, command->name);
    command->execute(ctx, &execution->request->request, root);
    put_warnings(ctx, root);
    write_outputs(ctx, execution->request, root);
}

// Runs the command in `job_ctx`, so that only the report or the error message outlives it.
static void execute_in_job_context(Context *ctx, void *argument) {
    Execution *execution = argument;
    if (!execution->job_ctx)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    if (!context_try(execution->job_ctx, execute_command, execution))
        fail_as(ctx, get_context_failure(execution->job_ctx), get_context_error(execution->job_ctx));
}

tpusim_status tpusim_execute(tpusim_request *request, tpusim_report **report) {
    *report = nullptr;
    if (!request || request->build_status != TPUSIM_OK)
        return request ? request->build_status : TPUSIM_NO_MEMORY;
    tpusim_report *new_report = calloc(1, sizeof *new_report);
    if (new_report)
        new_report->ctx = context_new();
    Execution execution = {.request = request,
                           .job_ctx = new_report && new_report->ctx ? context_new() : nullptr};
    if (context_try(request->ctx, execute_in_job_context, &execution) && new_report) {
        new_report->root = json_incref(execution.root);
        new_report->is_from_saved_result = request->command == &report_command;
        new_report->line_width = request->request.line_width;
        *report = new_report;
    } else {
        tpusim_report_free(new_report);
    }
    context_free(execution.job_ctx);
    return get_context_status(request->ctx);
}

void tpusim_report_free(tpusim_report *report) {
    if (!report)
        return;
    json_decref(report->root);
    context_free(report->ctx);
    free(report);
}

static json_t *get_report_value(const tpusim_report *report, const char *path) {
    return report && path ? get_json(report->root, path) : nullptr;
}

double tpusim_report_number(const tpusim_report *report, const char *path) {
    const json_t *value = get_report_value(report, path);
    if (json_is_boolean(value))
        return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *tpusim_report_string(const tpusim_report *report, const char *path) {
    return json_string_value(get_report_value(report, path));
}

size_t tpusim_report_length(const tpusim_report *report, const char *path) {
    return json_array_size(get_report_value(report, path));
}

const char *tpusim_report_key(const tpusim_report *report, const char *path, size_t index) {
    json_t *object = get_report_value(report, path);
    void *member = json_object_iter(object);
    for (; member && index; index--)
        member = json_object_iter_next(object, member);
    return json_object_iter_key(member);
}

const char *tpusim_report_failed_gate(const tpusim_report *report) {
    bool failed =
        report && !report->is_from_saved_result && json_is_false(get_report_value(report, "gate.passed"));
    return failed ? tpusim_report_string(report, "gate.reason") : nullptr;
}

typedef struct {
    tpusim_report *report;
    const char *format;
    Buffer *out;
} RenderArguments;

static void render_cached(Context *ctx, void *argument) {
    RenderArguments *arguments = argument;
    Map *cache = &arguments->report->rendered;
    size_t length = strlen(arguments->format);
    arguments->out = map_get(cache, arguments->format, length);
    if (arguments->out)
        return;
    arguments->out = NEW(ctx, Buffer);
    *arguments->out = buffer_new(ctx);
    arguments->out->line_width = arguments->report->line_width;
    render_report(arguments->out, arguments->report->root, arguments->format);
    map_put(ctx, cache, copy_string(ctx, arguments->format, length), length, arguments->out);
}

tpusim_status tpusim_report_render(tpusim_report *report, const char *format, const char **data,
                                   size_t *size) {
    RenderArguments arguments = {.report = report, .format = format ? format : ""};
    bool is_rendered = report && context_try(report->ctx, render_cached, &arguments);
    *data = is_rendered ? arguments.out->data : nullptr;
    if (size)
        *size = is_rendered ? arguments.out->size : 0;
    return report ? get_context_status(report->ctx) : TPUSIM_BAD_USAGE;
}

const char *tpusim_report_error(const tpusim_report *report) {
    return report ? get_context_error(report->ctx) : "there is no report; tpusim_request_error() says why";
}

bool tpusim_describe_command(size_t index, tpusim_description *command) {
    const Command *found = get_command(index);
    if (found)
        *command = (tpusim_description){found->name, found->argument, found->summary, found->example, false};
    return found != nullptr;
}

static tpusim_description get_option_description(Option option) {
    return (tpusim_description){option.name, option.argument, option.help, nullptr,
                                is_option_repeatable(&option)};
}

bool tpusim_describe_option(const char *command, size_t index, tpusim_description *option) {
    const Command *found = find_command(command);
    Option row;
    if (!found || !get_command_option(found, index, &row))
        return false;
    *option = get_option_description(row);
    return true;
}

bool tpusim_describe_grouped_option(const char *command, size_t index, tpusim_description *option,
                                    const char **heading) {
    const Command *found = find_command(command);
    Option row;
    if (!found || !get_grouped_option(found, index, &row, heading))
        return false;
    *option = get_option_description(row);
    return true;
}
