// The command line: turns arguments into a request, and prints the report.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "tpusim.h"

constexpr int EXIT_BAD_INPUT = 1;
constexpr int EXIT_FAILED_GATE = 1;
constexpr int EXIT_BAD_USAGE = 2;
constexpr int EXIT_INTERRUPTED = 130;

static bool is_help(const char *argument) {
    return !strcmp(argument, "--help") || !strcmp(argument, "-h");
}

static bool has_argument(char **arguments, const char *expected) {
    for (; *arguments; arguments++)
        if (!strcmp(*arguments, expected))
            return true;
    return false;
}

static bool does_option_take_value(const char *command, const char *name) {
    tpusim_description option;
    for (size_t i = 0; tpusim_describe_option(command, i, &option); i++)
        if (!strcmp(option.name, name))
            return option.argument != nullptr;
    return false;
}

// The command's placeholder has one word per input, as in "A B".
static bool has_two_inputs(const char *name) {
    tpusim_description command;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++)
        if (!strcmp(command.name, name))
            return command.argument && strchr(command.argument, ' ');
    return false;
}

typedef struct {
    char **arguments; // the command's name, and its arguments
    bool has_json_flag, has_watch_flag;
    int input_indices[2]; // into `arguments`; 0 for an absent input
} CommandLine;

// As in vLLM, --goodput and --metadata take several words, such as "ttft:500 tpot:50".
static bool is_additional_value(const char *name, const char *argument) {
    if (!argument || argument[0] == '-')
        return false;
    size_t letter_count = strspn(argument, "abcdefghijklmnopqrstuvwxyz2");
    if (!strcmp(name, "goodput"))
        return letter_count > 0 && argument[letter_count] == ':';
    return !strcmp(name, "metadata") && strchr(argument, '=');
}

// Copies the option's name with underscores replaced by dashes. Does not modify `argument`, because
// exec_capture() may forward the command line.
static void copy_option_name(char *name, size_t size, const char *argument) {
    snprintf(name, size, "%.*s", (int)strcspn(argument, "="), argument);
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
}

// Returns false if there are too many inputs. Other errors are stored in `request` and reported by
// tpusim_execute().
static bool fill_request(tpusim_request *request, CommandLine *line) {
    for (char **argument = line->arguments + 1; *argument; argument++) {
        if (strncmp(*argument, "--", 2) != 0) {
            bool is_second = line->input_indices[0] != 0;
            if (tpusim_request_set_input(request, *argument) == TPUSIM_OK && is_second &&
                !has_two_inputs(line->arguments[0]))
                return false;
            line->input_indices[is_second] = (int)(argument - line->arguments);
        } else if (strcmp(*argument, "--json") != 0) {
            char name[256];
            copy_option_name(name, sizeof name, *argument + 2);
            const char *equals = strchr(*argument, '=');
            if (equals) {
                tpusim_request_set(request, name, equals + 1);
            } else {
                bool has_value = does_option_take_value(line->arguments[0], name) && argument[1] &&
                                 strncmp(argument[1], "--", 2) != 0;
                tpusim_request_set(request, name, has_value ? *++argument : nullptr);
            }
            while (is_additional_value(name, argument[1]))
                tpusim_request_set(request, name, *++argument);
        }
    }
    return true;
}

static int print_failure(tpusim_status status, const char *message) {
    fprintf(stderr, "tpusim: %s\n", message);
    if (status == TPUSIM_CANCELLED)
        return EXIT_INTERRUPTED;
    return status == TPUSIM_BAD_USAGE ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
}

static int print_report(tpusim_report *report, const char *format, FILE *out) {
    const char *text;
    size_t size;
    tpusim_status status = tpusim_report_render(report, format, &text, &size);
    if (status != TPUSIM_OK)
        return print_failure(status, tpusim_report_error(report));
    fwrite(text, 1, size, out);
    fflush(out); // keep stdout ahead of the notes on stderr; main() checks for write errors
    if (strcmp(format, "text") == 0 && tpusim_report_render(report, "notes", &text, nullptr) == TPUSIM_OK)
        fputs(text, stderr);
    return EXIT_SUCCESS;
}

// If an output file is standard output, the text report goes to standard error.
static int execute_and_print(tpusim_request *request, const CommandLine *line) {
    bool is_json = line->has_json_flag;
    tpusim_file_use stdout_use = tpusim_request_file_use(request, "-");
    if (stdout_use == TPUSIM_FILE_READ)
        return print_failure(TPUSIM_BAD_USAGE,
                             "standard output is the same file as an input; send it elsewhere");
    if (stdout_use == TPUSIM_FILE_WRITTEN && (is_json || line->has_watch_flag))
        return print_failure(TPUSIM_BAD_USAGE,
                             "an output is the same file as standard output, which --json and "
                             "--watch need; name another file");
    FILE *out = stdout_use == TPUSIM_FILE_WRITTEN ? stderr : stdout;
    if (!is_json)
        tpusim_request_set_width(request, get_terminal_width(out));
    ProgressBar bar = {0};
    tpusim_request_on_progress(request, show_progress, &bar);
    // Intentionally not freed: freeing a report of thousands of ops takes as long as building it.
    static tpusim_report *report;
    tpusim_status status = tpusim_execute(request, &report);
    clear_progress(&bar);
    if (status == TPUSIM_NEEDS_CAPTURE)
        exec_capture(line->arguments, line->input_indices[0], line->input_indices[1]);
    if (status != TPUSIM_OK)
        return print_failure(status, tpusim_request_error(request));
    if (!is_json)
        play_frames(report);
    int exit_status = print_report(report, is_json ? "json" : "text", out);
    const char *failed_gate = tpusim_report_failed_gate(report);
    if (failed_gate) {
        fprintf(stderr, "tpusim: failed: %s\n", failed_gate);
        exit_status = EXIT_FAILED_GATE;
    }
    return exit_status;
}

static int execute_command_line(char **arguments) {
    const char *command = arguments[0];
    CommandLine line = {arguments, .has_json_flag = has_argument(arguments + 1, "--json"),
                        .has_watch_flag = has_argument(arguments + 1, "--watch")};
    tpusim_request *request = tpusim_request_new(command);
    // The text shows only a few ops, and listing thousands takes longer than simulating them.
    if (!line.has_json_flag && does_option_take_value(command, "top"))
        tpusim_request_set(request, "top", "8");
    int exit_status = fill_request(request, &line)
                          ? execute_and_print(request, &line)
                          : print_failure(TPUSIM_BAD_USAGE,
                                          "give one input; everything else is an option that starts with --");
    tpusim_request_free(request);
    return exit_status;
}

static int dispatch_arguments(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_BAD_USAGE;
    }
    if (!strcmp(argv[1], "--version")) {
        printf("tpusim %s\n", tpusim_version());
        return EXIT_SUCCESS;
    }
    if (is_help(argv[1]) || !strcmp(argv[1], "help")) {
        if (argc < 3 || !print_command_help(stdout, argv[2]))
            print_overview(stdout);
        return EXIT_SUCCESS;
    }
    bool is_help_requested = has_argument(argv + 2, "--help") || has_argument(argv + 2, "-h");
    if (is_help_requested && print_command_help(stdout, argv[1]))
        return EXIT_SUCCESS;
    return execute_command_line(argv + 1);
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); // report a write past the file size limit as an error, like a full disk
    int exit_status = dispatch_arguments(argc, argv);
    if (fflush(stdout) || ferror(stdout)) {
        fprintf(stderr, "tpusim: cannot write to standard output: %s\n", strerror(errno));
        return EXIT_BAD_INPUT;
    }
    return exit_status;
}
