"""Small Pallas kernels whose work is known from their shapes."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

IN_HBM = pl.BlockSpec(memory_space=pl.ANY)


def array(*sizes, dtype=jnp.bfloat16, sharding=None):
    return jax.ShapeDtypeStruct(sizes, dtype, sharding=sharding)


def matmul(rows=512, columns=512, depth=512, name="matmul", parallel=True, vmem_limit=None):
    def body(a, b, out, total):
        @pl.when(pl.program_id(2) == 0)
        def clear():
            total[...] = jnp.zeros_like(total)

        total[...] += jnp.dot(a[...], b[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def finish():
            out[...] = total[...].astype(out.dtype)

    def call(a, b):
        (m, k), n = a.shape, b.shape[1]
        semantics = ["parallel" if parallel else "arbitrary", "arbitrary", "arbitrary"]
        return pl.pallas_call(
            body,
            array(m, n),
            grid=(m // rows, n // columns, k // depth),
            in_specs=[
                pl.BlockSpec((rows, depth), lambda i, j, k: (i, k)),
                pl.BlockSpec((depth, columns), lambda i, j, k: (k, j)),
            ],
            out_specs=pl.BlockSpec((rows, columns), lambda i, j, k: (i, j)),
            scratch_shapes=[pltpu.VMEM((rows, columns), jnp.float32)],
            compiler_params=pltpu.CompilerParams(dimension_semantics=semantics, vmem_limit_bytes=vmem_limit),
            name=name,
        )(a, b)

    return call


def masked_products(mask, x):
    """Multiplies each block of 256 x 256 by itself, if its entry in `mask` is set."""

    def body(mask, x, out):
        @pl.when(mask[pl.program_id(0)] != 0)
        def multiply():
            out[...] = jnp.dot(x[...], x[...], preferred_element_type=jnp.float32).astype(out.dtype)

    block = pl.BlockSpec((256, 256), lambda i, mask: (i, 0))
    grid = pltpu.PrefetchScalarGridSpec(1, grid=mask.shape, in_specs=[block], out_specs=block)
    return pl.pallas_call(body, array(*x.shape), grid_spec=grid, name="masked")(mask, x)


def chosen_blocks(choices, x):
    """Copies block `choices[i]` of 256 rows to block i."""

    def body(choices, x, out):
        out[...] = x[...]

    grid = pltpu.PrefetchScalarGridSpec(
        1,
        grid=choices.shape,
        in_specs=[pl.BlockSpec((256, x.shape[1]), lambda i, choices: (choices[i], 0))],
        out_specs=pl.BlockSpec((256, x.shape[1]), lambda i, choices: (i, 0)),
    )
    result = array(256 * choices.shape[0], x.shape[1])
    return pl.pallas_call(body, result, grid_spec=grid, name="chosen")(choices, x)


def summed_pages(prefetch):
    """Sums the first `lengths[i]` pages of each sequence. With `prefetch`, it prefetches the next page."""

    def body(lengths, pages, out, buffers, semaphores):
        sequence = pl.program_id(0)

        def copy(page):
            return pltpu.make_async_copy(
                pages.at[sequence, page], buffers.at[page % 2], semaphores.at[page % 2]
            )

        def add(page, total):
            if prefetch:
                pl.when(page + 1 < lengths[sequence])(lambda: copy(page + 1).start())
            else:
                copy(page).start()
            copy(page).wait()
            return total + jnp.sin(buffers[page % 2])

        if prefetch:
            copy(0).start()
        out[...] = jax.lax.fori_loop(0, lengths[sequence], add, jnp.zeros(out.shape, out.dtype))

    def call(lengths, pages):
        page = pages.shape[2:]
        grid = pltpu.PrefetchScalarGridSpec(
            1,
            grid=lengths.shape,
            in_specs=[IN_HBM],
            out_specs=pl.BlockSpec((None, *page), lambda i, lengths: (i, 0, 0)),
            scratch_shapes=[pltpu.VMEM((2, *page), jnp.float32), pltpu.SemaphoreType.DMA((2,))],
        )
        result = array(*lengths.shape, *page, dtype=jnp.float32)
        return pl.pallas_call(body, result, grid_spec=grid, name="pages")(lengths, pages)

    return call


def exchange(devices, get_target, by_kernel=True):
    """A function that sends each device's block to device `target_of(id)`, and its argument."""
    mesh = AbstractMesh((devices,), ("x",))

    def body(x, out, sent, received):
        target = (get_target(jax.lax.axis_index("x")),)
        copy = pltpu.make_async_remote_copy(x, out, sent, received, target)
        copy.start()
        copy.wait()

    def local(x):
        if not by_kernel:
            return jax.lax.ppermute(x, "x", [(i, get_target(i)) for i in range(devices)])
        semaphores = [pltpu.SemaphoreType.DMA] * 2
        return pl.pallas_call(
            body, array(*x.shape), in_specs=[IN_HBM], out_specs=IN_HBM, scratch_shapes=semaphores
        )(x)

    function = jax.shard_map(local, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    return function, array(devices * 4096, 8192, sharding=NamedSharding(mesh, P("x")))
