// Internal interface of the command line: XLA compilation of inputs, help, the progress bar and the terminal.
#pragma once

#include <stdio.h>

#include "tpusim.h"

// Replaces this process by $TPUSIM_PYTHON, which compiles StableHLO or unpartitioned HLO inputs with XLA and
// runs `command_line` again. Returns if that is not possible. The indices locate the inputs in
// `command_line`; 0 is an absent input.
void exec_capture(char **command_line, int first_input_index, int second_input_index);

// Help text, from the library's own tables of commands and options.
void print_overview(FILE *out);
bool print_command_help(FILE *out, const char *command); // false if there is no such command

// A progress bar on standard error, and cancellation by Ctrl-C.
typedef struct {
    bool is_started, is_visible;
    int64_t shown_percent;
} ProgressBar;

tpusim_progress show_progress; // its first argument is a ProgressBar
void clear_progress(const ProgressBar *bar);

// Returns $COLUMNS if set, else the width of the terminal attached to `stream`, else 0.
int get_terminal_width(FILE *stream);

// Plays a report's animation frames: interactively on a terminal, otherwise by printing them in order.
void play_frames(const tpusim_report *report);
