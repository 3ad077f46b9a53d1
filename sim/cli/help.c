// Prints the list of commands and each command's options, wrapped to the terminal.
#include "cli/cli.h"

#include <string.h>

#include "tpusim.h"

constexpr int MAX_LINE_WIDTH = 100;
constexpr int NARROW_LINE_WIDTH = 72;
constexpr int COMMAND_COLUMN = 14;
constexpr int HELP_COLUMN = 30;
constexpr int NARROW_HELP_COLUMN = 8;

static int get_line_width(FILE *out) {
    int width = get_terminal_width(out);
    return width && width < MAX_LINE_WIDTH ? width : MAX_LINE_WIDTH;
}

// Prints `text` and a newline, starting at `column` and word-wrapped with a left margin of `indent`.
static void print_wrapped(FILE *out, int column, int indent, const char *text) {
    int width = get_line_width(out);
    for (const char *word = text; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (column > indent && column + 1 + length > width) {
            fputc('\n', out);
            column = 0;
        }
        int space_count = column < indent ? indent - column : column > 0;
        column += fprintf(out, "%*s%.*s", space_count, "", length, word);
        word += length;
    }
    fputc('\n', out);
}

void print_overview(FILE *out) {
    print_wrapped(out, 0, 0, "tpusim: how long an XLA program takes on Google TPUs, and why.");
    fputs("\nusage: tpusim COMMAND [ARGUMENT] [OPTIONS]\n\n", out);
    tpusim_description command;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++)
        print_wrapped(out, fprintf(out, "  %s", command.name), COMMAND_COLUMN, command.help);
    fputc('\n', out);
    print_wrapped(out, 0, 0,
                  "`tpusim COMMAND --help` lists a command's options. Every command takes --json.");
}

static void print_option(FILE *out, tpusim_description option) {
    int indent = get_line_width(out) < NARROW_LINE_WIDTH ? NARROW_HELP_COLUMN : HELP_COLUMN;
    int column = fprintf(out, "  --%s%s%s", option.name, option.argument ? " " : "",
                         option.argument ? option.argument : "");
    if (column + 2 > indent) {
        fputc('\n', out);
        column = 0;
    }
    print_wrapped(out, column, indent, option.help);
}

// --json is implemented by the front end, and applies to every command.
static void print_options(FILE *out, const char *command) {
    const char *current_heading = "Common options", *heading;
    fprintf(out, "\n%s:\n", current_heading);
    tpusim_description option;
    size_t i = 0;
    for (; tpusim_describe_grouped_option(command, i, &option, &heading) && !strcmp(heading, current_heading);
         i++)
        print_option(out, option);
    print_option(out, (tpusim_description){.name = "json", .help = "print the whole result as JSON"});
    for (; tpusim_describe_grouped_option(command, i, &option, &heading); i++) {
        if (strcmp(heading, current_heading) != 0)
            fprintf(out, "\n%s:\n", heading);
        current_heading = heading;
        print_option(out, option);
    }
}

bool print_command_help(FILE *out, const char *name) {
    tpusim_description command;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++) {
        if (strcmp(command.name, name) != 0)
            continue;
        print_wrapped(out, fprintf(out, "tpusim %s:", name), 2, command.help);
        fprintf(out, "\nusage: tpusim %s %s%s[OPTIONS]\n", name, command.argument ? command.argument : "",
                command.argument ? " " : "");
        if (command.example)
            print_wrapped(out, fprintf(out, "example:"), 4, command.example);
        print_options(out, name);
        return true;
    }
    return false;
}
