// Parses and prints HLO modules for the tests.
#pragma once

#include "hlo/ir.h"

// Computations that snippets may call: `sum` of two f32 scalars.
#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"

const Module *parse_test_module(Context *ctx, const char *text);
const Module *read_test_module(Context *ctx, const char *path);
const char *print_module_to_string(Context *ctx, const Module *module);

// Returns the last instruction called `name` in any computation. The test fails if there is none.
const Instruction *find_named_instruction(const Module *module, const char *name);

// Returns the error message from reading `data` as a program.
const char *expect_read_failure(Context *ctx, const void *data, size_t size);

// Formats `groups` like "0,2|1,3".
const char *format_group_list(Context *ctx, const Groups *groups);

// Returns the printed module with its lines sorted, since XLA's order for an unscheduled module differs.
const char *print_sorted_lines(Context *ctx, const Module *module);
