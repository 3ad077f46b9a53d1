// Resuming an interrupted sweep. With --csv FILE, finished rows are stored in FILE.partial.
#pragma once

#include "commands/request.h"
#include "report/json/journal.h"
#include "study/sweep/sweep.h"

typedef struct {
    Journal *journal; // nullptr without --csv
    uint64_t *hashes; // indexed by point
    int resumed_count;
} SweepCheckpoint;

// Returns nullptr unless --csv names a regular file. The caller removes the journal.
const char *get_sweep_journal_path(Context *ctx, const Request *request);

// Loads the results that are in the journal, and makes `sweep` append the others as they finish.
const SweepCheckpoint *resume_sweep(Context *ctx, const Request *request, Sweep *sweep);
