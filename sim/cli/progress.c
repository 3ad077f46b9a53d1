// Draws the progress bar, and converts SIGINT and SIGTERM to cancellation.
#include "cli/cli.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal_number) {
    (void)signal_number;
    is_interrupted = 1;
}

bool show_progress(void *user_data, int64_t done, int64_t total) {
    constexpr int BAR_WIDTH = 30;
    ProgressBar *bar = user_data;
    if (!bar->is_started) {
        // Only commands that report progress are cancelable. A second signal terminates the process.
        struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
        sigaction(SIGINT, &action, nullptr);
        sigaction(SIGTERM, &action, nullptr);
        *bar = (ProgressBar){.is_started = true, .shown_percent = -1};
    }
    int64_t percent = total > 0 ? 100 * done / total : 0;
    if (percent != bar->shown_percent && isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r[%-*.*s] %" PRId64 " of %" PRId64, BAR_WIDTH, (int)(percent * BAR_WIDTH / 100),
                "##############################", done, total);
        bar->shown_percent = percent;
        bar->is_visible = true;
    }
    return !is_interrupted;
}

void clear_progress(const ProgressBar *bar) {
    if (bar->is_visible)
        fputs("\r\033[K", stderr);
}
