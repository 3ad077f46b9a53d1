// An append-only log of a sweep's completed rows, from which an interrupted sweep resumes. journal.c has the
// format.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "study/point_result.h"

typedef struct {
    const char *path;
    FILE *file;
    json_t *rows; // the rows present when the file was opened, keyed by point hash
    int error;    // the errno of a write that failed
} Journal;

// Returns the rows in `source`, keyed by point hash. Truncated or corrupt lines are skipped, so their points
// run again.
json_t *read_journal(Context *ctx, Source source);

Journal *open_journal(Context *ctx, const char *path);
const PointResult *find_journal_result(Context *ctx, const Journal *journal,
                                       uint64_t point_hash); // or nullptr

// Returns false, with `error` set, if it could not write.
bool append_to_journal(Context *ctx, Journal *journal, uint64_t point_hash, const PointResult *result);
