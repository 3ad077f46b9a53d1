// The options that determine a result, as flags that reproduce it.
#pragma once

#include "commands/request.h"

// Returns nullptr for an option that affects no result, such as --threads or an output.
const Option *find_result_option(const char *name);

// Returns "--name value" for each such option in `request`, omitting overridden values.
StringList list_result_flags(Context *ctx, const Request *request);

// Returns list_result_flags() as one command line, quoted for a POSIX shell.
const char *format_result_flags(Context *ctx, const Request *request);
