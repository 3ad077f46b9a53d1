// LLM request traces, as CSV or JSON Lines: Azure, BurstGPT, Mooncake, Qwen-Bailian, Vidur and Splitwise.
#pragma once

#include "base/file.h"
#include "base/list.h"

constexpr int MAX_REQUEST_COUNT = 2000000;
constexpr int MAX_REQUEST_TOKENS = 1 << 24;

typedef struct {
    double arrival_s;
    int input_length, output_length; // tokens
    IntList hash_ids;                // one per leading block of the prompt; equal ids mean a shared prefix
} InferenceRequest;

typedef struct {
    LIST(InferenceRequest) requests; // in order of arrival
    int block_size;
} RequestLoad;

typedef enum : uint8_t {
    TRACE_TIME_SECONDS,
    TRACE_TIME_MILLISECONDS,
    TRACE_TIME_MICROSECONDS,
    TRACE_TIME_NANOSECONDS,
    TRACE_TIME_DATES,
    TRACE_TIME_ABSENT,
} TraceTimeUnit;

extern const char *const trace_time_unit_names[]; // by TraceTimeUnit

typedef struct {
    int max_requests; // to read, from the start of the file
    bool has_time_unit;
    TraceTimeUnit time_unit;
    int block_size; // tokens per hash id; 0 to infer it
} RequestTraceOptions;

typedef struct {
    const char *name; // such as "Mooncake"
    TraceTimeUnit time_unit;
    bool has_hash_ids;
} RequestTraceFormat;

typedef struct {
    RequestLoad load; // the earliest request arrives at 0
    RequestTraceFormat format;
} RequestTrace;

// Fails if neither the file nor `options` determines the time unit and the block size.
RequestTrace read_request_trace(Context *ctx, Source source, RequestTraceOptions options);
