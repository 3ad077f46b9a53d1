// Delegates a command to the Python package when an input needs XLA.
#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void exec_capture(char **command_line, int first_input_index, int second_input_index) {
    const char *python = getenv("TPUSIM_PYTHON");
    if (!python || !first_input_index)
        return;
    // A pipe has been consumed and cannot be read again. A nonexistent path is a model name.
    const int input_indices[] = {first_input_index, second_input_index};
    for (int i = 0; i < 2 && input_indices[i]; i++) {
        const char *input = command_line[input_indices[i]];
        struct stat status;
        if (!strcmp(input, "-") ||
            (!stat(input, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return;
    }
    char indices[32];
    snprintf(indices, sizeof indices, "%d,%d", first_input_index, second_input_index);
    const char *prefix[] = {python, "-m", "tpusim", "--capture-and-retry", indices};
    size_t argument_count = 0;
    while (command_line[argument_count])
        argument_count++;
    char **arguments = calloc(1, sizeof prefix + (argument_count + 1) * sizeof *arguments);
    if (!arguments)
        return;
    memcpy(arguments, prefix, sizeof prefix);
    memcpy(arguments + sizeof prefix / sizeof *prefix, command_line, argument_count * sizeof *arguments);
    execv(python, arguments);
    free(arguments);
}
