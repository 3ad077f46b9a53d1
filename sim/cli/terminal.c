// Finds the width of the terminal.
#include "cli/cli.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>

int get_terminal_width(FILE *stream) {
    const char *columns_variable = getenv("COLUMNS");
    char *end = nullptr;
    long columns = columns_variable ? strtol(columns_variable, &end, 10) : 0;
    if (columns > 0 && columns <= UINT16_MAX && !*end)
        return (int)columns;
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}
