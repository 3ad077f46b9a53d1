// The terminal viewer, through a pseudo-terminal.
#include "support/testing.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

typedef struct {
    int master_fd, slave_fd;
    pid_t child;
} Terminal;

static void resize_terminal(const Terminal *terminal, unsigned short column_count) {
    assert_int_equal(
        ioctl(terminal->master_fd, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = column_count}), 0);
}

static Terminal spawn_in_terminal(const char **arguments, bool has_keyboard) {
    Terminal terminal = {.master_fd = posix_openpt(O_RDWR | O_NOCTTY)};
    if (terminal.master_fd < 0 || grantpt(terminal.master_fd) || unlockpt(terminal.master_fd))
        skip();
    terminal.slave_fd = open(ptsname(terminal.master_fd), O_RDWR | O_NOCTTY);
    resize_terminal(&terminal, 80);
    terminal.child = fork();
    if (terminal.child == 0) {
        int input_fd = has_keyboard ? terminal.slave_fd : open("/dev/null", O_RDONLY);
        if (input_fd < 0 || terminal.slave_fd < 0)
            _exit(127);
        dup2(input_fd, STDIN_FILENO);
        dup2(terminal.slave_fd, STDOUT_FILENO);
        close(terminal.master_fd);
        setenv("TERM", "xterm", 1);
        unsetenv("COLUMNS");
        const char *program = getenv("TPUSIM");
        execv(program ? program : "build/tpusim", (char **)arguments);
        _exit(127);
    }
    return terminal;
}

static Terminal start_viewer(bool has_keyboard) {
    const char *arguments[] = {"tpusim", "systolic", "--array", "2x2", "--gemm", "2x2x2", "--watch", nullptr};
    return spawn_in_terminal(arguments, has_keyboard);
}

// Writes `keys` to the terminal, and returns the output up to and including `expected`.
static const char *send_keys(Context *ctx, const Terminal *terminal, const char *keys, const char *expected) {
    assert_int_equal(write(terminal->master_fd, keys, strlen(keys)), strlen(keys));
    Buffer output = buffer_new(ctx);
    while (!strstr(output.data, expected)) {
        char byte;
        if (poll(&(struct pollfd){.fd = terminal->master_fd, .events = POLLIN}, 1, 30000) != 1 ||
            read(terminal->master_fd, &byte, 1) != 1)
            fail_test("waited for '%s', and saw '%s'", expected, output.data);
        buffer_write(&output, &byte, 1);
    }
    return output.data;
}

// Waits for the child, checks that it restored the terminal modes, and returns its wait status.
static int close_terminal(const Terminal *terminal) {
    int status;
    struct termios modes;
    assert_int_equal(waitpid(terminal->child, &status, 0), terminal->child);
    assert_int_equal(tcgetattr(terminal->slave_fd, &modes), 0);
    assert_int_equal(modes.c_lflag & (ICANON | ECHO), ICANON | ECHO);
    close(terminal->master_fd);
    close(terminal->slave_fd);
    return status;
}

TEST(keys_step_forward_and_backward_play_and_quit) {
    static const char *const steps[][2] = {
        {"", "cycle 0 "},       {"\033[C", "cycle 1 "}, {"n", "cycle 2 "},
        {"\033[D", "cycle 1 "}, {"G", "cycle 6 "},      {"\033[C", "cycle 6 "},
        {"b", "cycle 5 "},      {" ", "pause"},         {"", "cycle 6 "},
    };
    Terminal terminal = start_viewer(true);
    for (int i = 0; i < COUNT_OF(steps); i++)
        assert_contains(send_keys(ctx, &terminal, steps[i][0], "q quit"), steps[i][1]);
    assert_contains(send_keys(ctx, &terminal, "q", "utilisation"), "\033[?1049l");
    assert_int_equal(close_terminal(&terminal), 0);
}

TEST(wide_array_wraps_and_small_window_reports_required_size) {
    const char *arguments[] = {"tpusim", "systolic", "--array", "2x12",
                               "--gemm", "2x12x2",   "--watch", nullptr};
    Terminal terminal = spawn_in_terminal(arguments, true);
    const char *frame = send_keys(ctx, &terminal, "", "q quit");
    assert_contains(frame, "columns 6 to 11 of 12");
    assert_null(strstr(frame, "cut off"));
    resize_terminal(&terminal, 50);
    assert_contains(send_keys(ctx, &terminal, "n", "q quit"), "cut off: needs");
    send_keys(ctx, &terminal, "q", "utilisation");
    assert_int_equal(close_terminal(&terminal), 0);
}

TEST(an_interrupt_restores_the_terminal) {
    Terminal terminal = start_viewer(true);
    send_keys(ctx, &terminal, "", "q quit");
    kill(terminal.child, SIGINT);
    send_keys(ctx, &terminal, "", "\033[?1049l");
    int status = close_terminal(&terminal);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
}

TEST(without_a_keyboard_every_frame_is_printed_plainly) {
    Terminal terminal = start_viewer(false);
    const char *text = send_keys(ctx, &terminal, "", "product");
    for (int cycle = 0; cycle <= 6; cycle++)
        assert_contains(text, format_string(ctx, "cycle %d of 6", cycle));
    assert_null(strchr(text, '\033'));
    assert_int_equal(close_terminal(&terminal), 0);
}

TEST(saved_frame_cannot_inject_escape_sequences) {
    const char *path = get_scratch_path(ctx, "saved.json");
    const char *saved = "{\"format\": 1, \"command\": \"systolic\", \"cycles\": 1, \"macs\": 1, "
                        "\"cell_utilization\": 1, \"array\": {\"rows\": 1, \"columns\": 1, "
                        "\"input_rows_per_cycle\": 1, \"weight_rows_per_cycle\": 1}, "
                        "\"screens\": [\"\\u001b[2J\"]}";
    write_file(ctx, path, saved, strlen(saved));
    Terminal terminal = spawn_in_terminal((const char *[]){"tpusim", "report", path, nullptr}, false);
    const char *text = send_keys(ctx, &terminal, "", "output writes");
    assert_contains(text, "damaged");
    assert_null(strchr(text, '\033'));
    assert_int_equal(close_terminal(&terminal), 0);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_step_forward_and_backward_play_and_quit),
        cmocka_unit_test(wide_array_wraps_and_small_window_reports_required_size),
        cmocka_unit_test(an_interrupt_restores_the_terminal),
        cmocka_unit_test(without_a_keyboard_every_frame_is_printed_plainly),
        cmocka_unit_test(saved_frame_cannot_inject_escape_sequences),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
