// Copies standard input to standard output, replacing marker lines with the library's commands and options.
// Generates the man page and the shell completion.
#include <stdio.h>
#include <string.h>

#include "tpusim.h"

static void print_roff_escaped(const char *text) {
    fputs("\\&", stdout); // escapes a leading dot, which roff treats as a request
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else
            putchar(*text);
    }
}

static void print_man_option(tpusim_description option) {
    fputs(".TP\n\\fB\\-\\-", stdout);
    print_roff_escaped(option.name);
    if (option.argument) {
        fputs(" \\fI", stdout);
        print_roff_escaped(option.argument);
    }
    fputs("\\fR\n", stdout);
    print_roff_escaped(option.help);
    putchar('\n');
}

static void print_man_command(tpusim_description command) {
    printf(".SS tpusim %s ", command.name);
    print_roff_escaped(command.argument ? command.argument : "");
    putchar('\n');
    print_roff_escaped(command.help);
    putchar('\n');
    if (command.example) {
        fputs(".IP\n.EX\n", stdout);
        print_roff_escaped(command.example);
        fputs("\n.EE\n", stdout);
    }
    tpusim_description option;
    const char *heading, *current_heading = "";
    for (size_t i = 0; tpusim_describe_grouped_option(command.name, i, &option, &heading); i++) {
        if (strcmp(heading, current_heading) != 0) {
            fputs(".PP\n\\fI", stdout);
            print_roff_escaped(heading);
            fputs("\\fR\n", stdout);
        }
        current_heading = heading;
        print_man_option(option);
    }
}

static void print_bash_command(tpusim_description command) {
    tpusim_description option;
    const char *heading;
    printf("        [%s]='", command.name);
    for (size_t i = 0; tpusim_describe_grouped_option(command.name, i, &option, &heading); i++)
        printf("--%s ", option.name);
    puts("--json --help'");
}

static void print_commands(void (*print_command)(tpusim_description)) {
    tpusim_description command;
    for (size_t i = 0; tpusim_describe_command(i, &command); i++)
        print_command(command);
}

int main() {
    char line[1024];
    while (fgets(line, sizeof line, stdin)) {
        if (strstr(line, "@MAN_COMMANDS@"))
            print_commands(print_man_command);
        else if (strstr(line, "@BASH_COMMANDS@"))
            print_commands(print_bash_command);
        else
            fputs(line, stdout);
    }
    return fflush(stdout) || ferror(stdout) || ferror(stdin);
}
