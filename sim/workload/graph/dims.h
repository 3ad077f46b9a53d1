// The dimensions of an array, each named by a letter: DIMS("bsd", batch, length, width).
#pragma once

#include <stdint.h>

constexpr int MAX_NAMED_RANK = 7;

typedef struct {
    char names[MAX_NAMED_RANK + 1];
    int64_t size[MAX_NAMED_RANK];
} NamedDims;

#define DIMS(names, ...) ((NamedDims){names, {__VA_ARGS__}})
#define SCALAR DIMS("", 0)

int get_dims_rank(NamedDims dims);
int find_dim(NamedDims dims, char name); // -1 if there is no such dimension
int64_t count_dims_elements(NamedDims dims);
NamedDims resize_dim(NamedDims dims, char name, int64_t size);
NamedDims remove_dims(NamedDims dims, const char *names);
NamedDims join_dims(NamedDims first, NamedDims second); // ordered union
