// Self-contained HTML pages, assembled from the files in sim/report/page/assets/.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"

// Writes the HTML page of `report`.
void render_page(Buffer *out, const json_t *report);

// Writes the asset `name`, with these lines filled in, so that the page needs no other file:
//   <link rel="stylesheet" href="FILE">
//   <script type="module" src="FILE"></script>              and the modules that it imports
//   <script type="application/json" id="report"></script>   with `data`
// A path is relative to the file that it is written in, as in a browser.
// The modules are joined into one, so each import takes one line, and their top-level names must differ.
void write_page(Buffer *out, const char *name, const json_t *data);

// Writes `text` as zlib data in base64, which assets/unpack.js decompresses.
void write_compressed(Buffer *out, const Buffer *text);
