// Attention over a paged KV cache.
#pragma once

#include "chip/cost.h"

constexpr int DEFAULT_QUERY_BLOCK = 128;

// Identical sequences, in one layer on one device.
typedef struct {
    ElementType type; // of the queries
    bool is_ragged;
    bool is_interleaved;                // vector ops, not strided loads, de-interleave the heads
    double sequence_count, token_count; // token_count is the queries of all sequences
    double query_block;                 // maximum queries of one sequence per step
    double query_bytes;                 // in HBM, of all sequences
    double head_count, kv_head_count, head_dim;
    double context_length; // cached tokens of one sequence
    double window;         // maximum tokens that a query attends to
    double token_bytes;    // KV bytes per token
} PagedAttention;

OpCost estimate_paged_attention_cost(const Chip *chip, const PagedAttention *paged);
