"""A sharded Flax NNX training step, with scanned layers and a Pallas kernel, from function to report.

    pip install flax optax
    python examples/nnx_step.py

nnx.eval_shape builds the model out of shapes, so its 1.1B parameters take no memory here.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.experimental import pallas
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

LAYERS, WIDTH, HIDDEN, TOKENS = 8, 4096, 16384, 65536

mesh = AbstractMesh((4, 4), ("data", "model"), (AxisType.Auto,) * 2)


def squared_relu_kernel(x: Any, out: Any) -> None:
    out[...] = jnp.square(jnp.maximum(x[...], 0))


@jax.custom_vjp
@jax.shard_map(mesh=mesh, in_specs=P("data", "model"), out_specs=P("data", "model"), check_vma=False)
def squared_relu(x: jax.Array) -> Any:
    rows = pallas.BlockSpec((256, x.shape[1]), lambda i: (i, 0))
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pallas.pallas_call(
        squared_relu_kernel,
        result,
        grid=(x.shape[0] // 256,),
        in_specs=[rows],
        out_specs=rows,
        name="squared_relu",
    )(x)


squared_relu.defvjp(lambda x: (squared_relu(x), x), lambda x, g: (2 * jnp.maximum(x, 0) * g,))


class Block(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.up = nnx.Linear(WIDTH, HIDDEN, use_bias=False, dtype=jnp.bfloat16, rngs=rngs)
        self.down = nnx.Linear(HIDDEN, WIDTH, use_bias=False, dtype=jnp.bfloat16, rngs=rngs)

    def __call__(self, x: jax.Array) -> Any:
        return x + self.down(squared_relu(self.up(x)))


def build_model() -> tuple[Block, Any]:
    blocks = nnx.vmap(lambda key: Block(nnx.Rngs(key)))(jax.random.split(jax.random.key(0), LAYERS))
    return blocks, nnx.Optimizer(blocks, optax.adam(1e-3), wrt=nnx.Param)


def compute_loss(blocks: Block, x: jax.Array) -> jax.Array:
    x = nnx.scan(lambda x, block: block(x), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)(x, blocks)
    return jnp.mean(jnp.square(x.astype(jnp.float32)))


@nnx.jit
def train_step(blocks: Block, optimizer: Any, x: jax.Array) -> Any:
    value, gradient = nnx.value_and_grad(compute_loss)(blocks, x)
    optimizer.update(blocks, gradient)
    return value


def add_sharding(array: Any) -> jax.ShapeDtypeStruct:
    """The hidden dimension of each weight, and of Adam's moments, is split among the chips."""
    spec = P(*("model" if size == HIDDEN else None for size in array.shape))
    return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=NamedSharding(mesh, spec))


blocks, optimizer = jax.tree.map(add_sharding, nnx.eval_shape(build_model))
batch = jax.ShapeDtypeStruct((TOKENS, WIDTH), jnp.bfloat16, sharding=NamedSharding(mesh, P("data")))

if __name__ == "__main__":
    print(tpusim.simulate(train_step, blocks, optimizer, batch, on="v6e-16"))
