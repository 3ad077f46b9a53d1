"""A training step of a 7B-parameter transformer, sharded over 256 chips, from JAX function to report.

    python examples/train_step.py [report.html]

It is ordinary JAX, with the Splash attention kernel. The mesh is abstract and the arguments are only shapes.
"""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

LAYERS, WIDTH, HIDDEN, HEADS, HEAD, VOCAB = 32, 4096, 11008, 32, 128, 32000
BATCH, SEQUENCE = 256, 4096

mesh = AbstractMesh((64, 4), ("fsdp", "tensor"), (AxisType.Auto,) * 2)
Weights = dict[str, Any]


def make_shape(dimensions: tuple[int, ...], spec: P, dtype: Any = jnp.float32) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(dimensions, dtype, sharding=NamedSharding(mesh, spec))


def shard(x: jax.Array, *axes: str | None) -> Any:
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P(*axes)))


def rms_norm(x: jax.Array) -> jax.Array:
    variance = jnp.mean(jnp.square(x.astype(jnp.float32)), axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(variance + 1e-6).astype(x.dtype)


@jax.shard_map(mesh=mesh, in_specs=P("fsdp", "tensor"), out_specs=P("fsdp", "tensor"), check_vma=False)
def attend(q: jax.Array, k: jax.Array, v: jax.Array) -> Any:
    mask = splash.MultiHeadMask([splash.CausalMask((SEQUENCE, SEQUENCE))] * q.shape[1])
    blocks = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    sizes: dict[str, Any] = {f"block_{name}": 1024 for name in blocks}
    kernel = splash.make_splash_mha_single_device(mask, block_sizes=splash.BlockSizes(**sizes))
    return jax.vmap(kernel)(q, k, v)


def apply_layer(x: jax.Array, weights: Weights) -> tuple[jax.Array, None]:
    w = {name: value.astype(jnp.bfloat16) for name, value in weights.items()}
    with jax.named_scope("attention"):
        q, k, v = (jnp.einsum("bsd,dhk->bhsk", rms_norm(x), w[name]) for name in "qkv")
        x = shard(x + jnp.einsum("bhsk,hkd->bsd", attend(q, k, v), w["out"]), "fsdp")
    with jax.named_scope("mlp"):
        gate, up = (shard(rms_norm(x) @ w[name], "fsdp", None, "tensor") for name in ("gate", "up"))
        return shard(x + (jax.nn.silu(gate) * up) @ w["down"], "fsdp"), None


def compute_loss(weights: Weights, tokens: jax.Array) -> jax.Array:
    x = shard(weights["embedding"].astype(jnp.bfloat16)[tokens], "fsdp")
    x, _ = jax.lax.scan(jax.checkpoint(apply_layer), x, weights["layers"])
    logits = shard(rms_norm(x) @ weights["head"].astype(jnp.bfloat16), "fsdp", None, "tensor")
    targets = jax.nn.one_hot(jnp.roll(tokens, -1, axis=1), VOCAB)
    return -jnp.mean(jnp.sum(targets * jax.nn.log_softmax(logits.astype(jnp.float32)), axis=-1))


@functools.partial(jax.jit, donate_argnums=(0, 1, 2))
def train_step(weights: Weights, mean: Weights, square: Weights, tokens: jax.Array) -> tuple[Any, ...]:
    value, gradient = jax.value_and_grad(compute_loss)(weights, tokens)
    with jax.named_scope("adam"):
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.95 * s + 0.05 * g * g, square, gradient)
        weights = jax.tree.map(lambda w, m, s: w - 3e-4 * m / (jnp.sqrt(s) + 1e-8), weights, mean, square)
    return weights, mean, square, value


weights = {
    "embedding": make_shape((VOCAB, WIDTH), P("tensor", "fsdp")),
    "head": make_shape((WIDTH, VOCAB), P("fsdp", "tensor")),
    "layers": {
        **dict.fromkeys("qkv", make_shape((LAYERS, WIDTH, HEADS, HEAD), P(None, "fsdp", "tensor"))),
        "out": make_shape((LAYERS, HEADS, HEAD, WIDTH), P(None, "tensor", None, "fsdp")),
        **dict.fromkeys(("gate", "up"), make_shape((LAYERS, WIDTH, HIDDEN), P(None, "fsdp", "tensor"))),
        "down": make_shape((LAYERS, HIDDEN, WIDTH), P(None, "tensor", "fsdp")),
    },
}
tokens = make_shape((BATCH, SEQUENCE), P("fsdp"), jnp.int32)

if __name__ == "__main__":
    result = tpusim.simulate(train_step, weights, weights, weights, tokens, on="v5p-512")
    print(result)
    if sys.argv[1:]:
        result.save(sys.argv[1])
