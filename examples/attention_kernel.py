"""Chooses the blocks of a causal attention kernel for a TPU, with no TPU.

    python examples/attention_kernel.py [SLICE]

The kernel is ordinary Pallas. It keeps a running maximum and sum for each query, so that it never stores
more than one block of scores.
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim

HEADS, SEQUENCE, HEAD = 16, 8192, 128


def contract(indices: str, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.einsum(indices, a, b, preferred_element_type=jnp.float32)


def attention(queries: int, keys: int) -> Callable[..., Any]:
    """Returns a kernel with blocks of `queries` query rows and `keys` key rows."""

    def body(q: Any, k: Any, v: Any, out: Any, row_max: Any, row_sum: Any, accumulator: Any) -> None:
        first_query, first_key = pl.program_id(1) * queries, pl.program_id(2) * keys

        @pl.when(first_key == 0)
        def clear() -> None:
            row_max[...] = jnp.full_like(row_max, -jnp.inf)
            row_sum[...] = jnp.zeros_like(row_sum)
            accumulator[...] = jnp.zeros_like(accumulator)

        @pl.when(first_key < first_query + queries)
        def attend() -> None:
            scores = contract("qd,kd->qk", q[...], k[...]) * HEAD**-0.5
            query = first_query + jax.lax.broadcasted_iota(jnp.int32, scores.shape, 0)
            key = first_key + jax.lax.broadcasted_iota(jnp.int32, scores.shape, 1)
            scores = jnp.where(key <= query, scores, -jnp.inf)

            new_row_max = jnp.maximum(row_max[...], scores.max(axis=1, keepdims=True))
            correction = jnp.exp(row_max[...] - new_row_max)
            weights = jnp.exp(scores - new_row_max)
            row_sum[...] = correction * row_sum[...] + weights.sum(axis=1, keepdims=True)
            values = contract("qk,kd->qd", weights.astype(v.dtype), v[...])
            accumulator[...] = correction * accumulator[...] + values
            row_max[...] = new_row_max

        @pl.when(first_key + keys == SEQUENCE)
        def finish() -> None:
            out[...] = (accumulator[...] / row_sum[...]).astype(out.dtype)

    query_spec = pl.BlockSpec((None, queries, HEAD), lambda head, i, j: (head, i, 0))
    key_spec = pl.BlockSpec((None, keys, HEAD), lambda head, i, j: (head, j, 0))
    return pl.pallas_call(
        body,
        jax.ShapeDtypeStruct((HEADS, SEQUENCE, HEAD), jnp.bfloat16),
        grid=(HEADS, SEQUENCE // queries, SEQUENCE // keys),
        in_specs=[query_spec, key_spec, key_spec],
        out_specs=query_spec,
        scratch_shapes=[pltpu.VMEM((queries, width), jnp.float32) for width in (1, 1, HEAD)],
        name="attention",
    )


def main() -> None:
    on = sys.argv[1] if len(sys.argv) > 1 else "v6e-1"
    x = jax.ShapeDtypeStruct((HEADS, SEQUENCE, HEAD), jnp.bfloat16)
    sizes = [128, 512, 2048, 8192]
    tuning = tpusim.tune(attention, {"queries": sizes, "keys": sizes}, x, x, x, on=on)
    print(tuning)
    print(tuning.best.result)
    tuning.best.result.save("attention.html")


if __name__ == "__main__":
    main()
