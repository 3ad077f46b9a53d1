// Plays a report's animation frames, with keys to pause, step and scroll.
#include "cli/cli.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

constexpr char ENTER_ALTERNATE_SCREEN[] =
    "\033[?1049h\033[?25l\033[?7l"; // also disables the cursor and wrapping
constexpr char LEAVE_ALTERNATE_SCREEN[] = "\033[?7h\033[?25h\033[?1049l";

constexpr int FRAME_MS = 500;
constexpr int ESCAPE_TIMEOUT_MS = 50;
constexpr int NO_KEY = -1;
constexpr int FULL_STATUS_WIDTH = 74;

typedef struct {
    const tpusim_report *report;
    size_t frame_index, last_frame_index;
    int scroll_offset; // in lines
    bool is_playing;
} Viewer;

static volatile sig_atomic_t termination_signal;

static void on_signal(int number) {
    if (number != SIGWINCH)
        termination_signal = number;
}

static const char *get_frame(const tpusim_report *report, size_t index) {
    char path[32];
    snprintf(path, sizeof path, "screens.%zu", index);
    const char *frame = tpusim_report_string(report, path);
    for (const char *c = frame; c && *c; c++) // reject escape sequences in a saved report
        if (*c != '\n' && (*c < ' ' || *c > '~'))
            return "This screen is damaged.\n";
    return frame ? frame : "";
}

static int get_max_line_width(const char *text) {
    int max_width = 0;
    while (*text) {
        int length = (int)strcspn(text, "\n");
        max_width = length > max_width ? length : max_width;
        text += length + (text[length] == '\n');
    }
    return max_width;
}

// A frame can be wider than `columns` if the window was resized or the report is a saved result.
static void draw_status(const Viewer *viewer, const char *frame, int columns, bool can_scroll) {
    fputs("\033[J\033[7m", stdout);
    int required_width = get_max_line_width(frame);
    if (columns && required_width > columns)
        printf(" cut off: needs %d columns  ", required_width);
    bool is_narrow = columns && columns < FULL_STATUS_WIDTH;
    printf(" right/left step   space %s   %s%sq quit \033[m", viewer->is_playing ? "pause" : "play",
           is_narrow ? "" : "g/G first/last   ", can_scroll ? "up/down scroll   " : "");
}

static void draw_frame(Viewer *viewer) {
    struct winsize size = {0};
    int height = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1 ? size.ws_row : 24;
    const char *text = get_frame(viewer->report, viewer->frame_index);
    int line_count = 0;
    for (const char *c = text; *c; c++)
        line_count += *c == '\n';
    int hidden_line_count = line_count >= height ? line_count - (height - 1) : 0;
    viewer->scroll_offset =
        viewer->scroll_offset > hidden_line_count ? hidden_line_count : viewer->scroll_offset;
    fputs("\033[H", stdout);
    for (int line = 0; *text && line < viewer->scroll_offset + height - 1; line++) {
        int length = (int)strcspn(text, "\n");
        if (line >= viewer->scroll_offset)
            printf("\033[2K%.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
    draw_status(viewer, get_frame(viewer->report, viewer->frame_index), size.ws_col, hidden_line_count > 0);
    fflush(stdout);
}

// Returns NO_KEY on timeout, and 'q' at end of input. A negative `timeout_ms` blocks indefinitely.
static int read_byte(int timeout_ms) {
    unsigned char byte;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) <= 0)
        return NO_KEY;
    return read(STDIN_FILENO, &byte, 1) == 1 ? byte : 'q';
}

// Maps the escape sequences of the arrow keys, Home and End to their equivalent letter keys.
static int read_key(int timeout_ms) {
    static const char final_bytes[] = "ABCDHF", letters[] = "kjlhgG";
    int byte = read_byte(timeout_ms);
    if (byte != '\033')
        return byte;
    if (read_byte(ESCAPE_TIMEOUT_MS) == NO_KEY)
        return 'q';
    do
        byte = read_byte(ESCAPE_TIMEOUT_MS);
    while (byte > 0 && byte < '@');
    const char *final_byte = byte > 0 ? strchr(final_bytes, byte) : nullptr;
    return final_byte ? letters[final_byte - final_bytes] : '?';
}

// Returns false to quit.
static bool handle_key(Viewer *viewer, int key) {
    if (key == ' ' && !viewer->is_playing && viewer->frame_index == viewer->last_frame_index)
        viewer->frame_index = 0;
    if (key == 'l' || key == 'n' || key == '\n' || (key == NO_KEY && viewer->is_playing))
        viewer->frame_index += viewer->frame_index < viewer->last_frame_index;
    else if (key == 'h' || key == 'b')
        viewer->frame_index -= viewer->frame_index > 0;
    else if (key == 'g' || key == 'G')
        viewer->frame_index = key == 'g' ? 0 : viewer->last_frame_index;
    else if (key == 'j' || key == 'k')
        viewer->scroll_offset += key == 'j' ? 1 : -(viewer->scroll_offset > 0);
    if (key != NO_KEY)
        viewer->is_playing = key == ' ' && !viewer->is_playing;
    viewer->is_playing &= viewer->frame_index < viewer->last_frame_index;
    return key != 'q' && key != 'D' - '@';
}

static void run_viewer(Viewer *viewer, const struct termios *original_mode) {
    static const int handled_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH};
    for (size_t i = 0; i < sizeof handled_signals / sizeof *handled_signals; i++)
        sigaction(handled_signals[i], &(struct sigaction){.sa_handler = on_signal}, nullptr);
    struct termios raw_mode = *original_mode;
    raw_mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw_mode.c_cc[VMIN] = 1;
    raw_mode.c_cc[VTIME] = 0;
    raw_mode.c_cc[VSUSP] = _POSIX_VDISABLE; // suspending would leave the alternate screen active
    tcsetattr(STDIN_FILENO, TCSANOW, &raw_mode);
    fputs(ENTER_ALTERNATE_SCREEN, stdout);
    do
        draw_frame(viewer);
    while (!termination_signal && handle_key(viewer, read_key(viewer->is_playing ? FRAME_MS : -1)));
    fputs(LEAVE_ALTERNATE_SCREEN, stdout);
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSANOW, original_mode);
    for (size_t i = 0; i < sizeof handled_signals / sizeof *handled_signals; i++)
        signal(handled_signals[i], SIG_DFL);
    if (termination_signal)
        raise(termination_signal);
}

void play_frames(const tpusim_report *report) {
    size_t frame_count = tpusim_report_length(report, "screens");
    const char *terminal = getenv("TERM");
    struct termios original_mode;
    bool is_interactive = isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &original_mode) == 0 &&
                          !(terminal && !strcmp(terminal, "dumb"));
    if (frame_count && is_interactive)
        run_viewer(&(Viewer){.report = report, .last_frame_index = frame_count - 1}, &original_mode);
    for (size_t i = 0; !is_interactive && i < frame_count; i++)
        printf("%s\n", get_frame(report, i));
}
