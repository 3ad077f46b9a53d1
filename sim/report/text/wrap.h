// Word wrapping.
#pragma once

#include "base/buffer.h"
#include "base/list.h"

// Splits `text`, which has no line break, into at least one line. Only spaces at the breaks are dropped.
StringList wrap_line(Context *ctx, const char *text, int first_width, int later_width);

// Writes `text`, wrapping lines wider than `out->line_width` with a hanging indent.
void write_wrapped(Buffer *out, const char *text);
