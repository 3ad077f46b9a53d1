// The keys that reports of every command share.

#include "report/json/writers.h"
#include "report/saved.h"
#include "tpusim.h"

json_t *create_report(Context *ctx, const char *command) {
    json_t *report = create_json_document(ctx);
    put_count(ctx, report, "format", REPORT_FORMAT);
    put_string(ctx, report, "command", command);
    put_string(ctx, report, "version", TPUSIM_VERSION);
    return report;
}

void put_gate(Context *ctx, json_t *report, bool passed, const char *reason) {
    json_t *gate = put_object(ctx, report, "gate");
    put_bool(ctx, gate, "passed", passed);
    put_string(ctx, gate, "reason", reason);
}
