// Applies a fusion's prefetched_bytes attribute to its memory traffic.
#include "chip/cost_analysis/prefetched.h"

#include <math.h>
#include <stdlib.h>

void apply_prefetched_bytes(const Chip *chip, const OpGraph *graph, const Instruction *op,
                            OpResourceUsage *usage) {
    const char *cursor = get_frontend_attribute(op, PREFETCHED_BYTES);
    for (int i = 0; cursor && i < op->operands.count; i++) {
        Traffic *traffic = &usage->roles[graph->nodes.items[graph->edges.items[i]].role].traffic;
        char *end;
        double bytes = fmin(fmax(strtod(cursor, &end), 0), traffic->read_bytes);
        traffic->read_bytes -= bytes;
        *(uses_cmem(chip) ? &traffic->cmem_bytes : &traffic->vmem_bytes) += bytes;
        cursor = *end == ',' ? end + 1 : nullptr;
    }
}
