// Times a program on a slice, and prints the ops that take at least 5% of the step time.
//
//     cc top_ops.c $(pkg-config --cflags --libs tpusim) -o top_ops
//     ./top_ops step.hlo v5p-128
#include <stdio.h>
#include <tpusim.h>

static const char *format_op_path(char path[64], size_t index, const char *key) {
    snprintf(path, 64, "ops.%zu.%s", index, key);
    return path;
}

static void print_report(const tpusim_report *report) {
    double step_time_s = tpusim_report_number(report, "step_time_s");
    printf("%.3f ms. %s\n", step_time_s * 1e3, tpusim_report_string(report, "summary"));
    for (size_t i = 0; i < tpusim_report_length(report, "ops"); i++) {
        char path[64];
        double fraction = tpusim_report_number(report, format_op_path(path, i, "total_s")) / step_time_s;
        const char *name = tpusim_report_string(report, format_op_path(path, i, "name"));
        const char *bound = tpusim_report_string(report, format_op_path(path, i, "bound"));
        if (fraction >= 0.05)
            printf("%5.1f%%  %-10s %s\n", fraction * 100, bound, name);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s FILE SLICE\n", argv[0]);
        return 2;
    }
    tpusim_request *request = tpusim_request_new("run");
    tpusim_request_set_input(request, argv[1]);
    tpusim_request_set(request, "on", argv[2]);

    tpusim_report *report;
    tpusim_status status = tpusim_execute(request, &report);
    if (status == TPUSIM_OK)
        print_report(report);
    else
        fprintf(stderr, "%s\n", tpusim_request_error(request));

    tpusim_report_free(report);
    tpusim_request_free(request);
    return status != TPUSIM_OK;
}
