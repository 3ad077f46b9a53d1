"""The range of a kernel with unknown data contains its time with any stated data."""

import jax
import jax.numpy as jnp
import kernels
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import megablox
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from kernels import array

import tpusim

OPTIONS = {"on": "v6e-1", "set": {"vmem.scoped_share": 1}}


def make_integers(*shape):
    return array(*shape, dtype=jnp.int32)


def assert_range_covers(program, name, cases, assumption):
    assumed = tpusim.simulate(program, **OPTIONS)
    assert assumed["dominant_assumption"] == assumption
    assert not assumed["step_time_is_lower_bound"]
    low_s, high_s = assumed["step_time_range_s"]
    for values in cases:
        stated = tpusim.simulate(program, operand_values={name: values}, **OPTIONS)
        assert low_s <= stated.step_time_s <= high_s
        stated_low_s, stated_high_s = stated["step_time_range_s"]
        assert stated_high_s / stated_low_s < high_s / low_s


def test_conditions():
    program = tpusim.capture(kernels.masked_products, make_integers(300), array(300 * 256, 256))
    cases = [0, 1, np.random.default_rng(0).integers(0, 2, 300)]
    assert_range_covers(program, "mask", cases, "assumed conditions and indices in kernels")


def test_block_indices():
    program = tpusim.capture(kernels.chosen_blocks, make_integers(600), array(1024, 512))
    cases = [0, np.arange(600) % 4]
    assert_range_covers(program, "choices", cases, "assumed conditions and indices in kernels")


def test_lengths():
    pages = array(8, 64, 512, 128, dtype=jnp.float32)
    program = tpusim.capture(kernels.summed_pages(prefetch=True), make_integers(8), pages)
    assert_range_covers(program, "lengths", [1, 64, "uniform:1..64"], "assumed lengths in kernels")


@pytest.mark.parametrize("row_count", [128, 4096])
def test_group_sizes(row_count):
    program = tpusim.capture(
        lambda rows, weights, sizes: megablox.gmm(rows, weights, sizes, tiling=(128, 1024, 1024)),
        *(array(row_count, 1024), array(32, 1024, 1024), make_integers(32)),
    )
    random_sizes = np.random.default_rng(1).multinomial(row_count, np.full(32, 1 / 32))
    cases = [[0] * 31 + [row_count], [row_count - 31] + [1] * 31, "even", "zipf", random_sizes]
    assert_range_covers(program, "groups", cases, "assumed group sizes")


def test_paged_attention_lengths():
    cache = array(8, 512, 16, 128)
    program = tpusim.capture(
        lambda q, k, v, lengths, pages: paged_attention(q, k, v, lengths, pages, pages_per_compute_block=16),
        *(array(4, 32, 128), cache, cache, make_integers(4), make_integers(4, 128)),
    )
    low_s, high_s = tpusim.simulate(program, **OPTIONS)["step_time_range_s"]
    for length in (1, 2048):
        assert (
            low_s
            <= tpusim.simulate(program, operand_values={"lengths": length}, **OPTIONS).step_time_s
            <= high_s
        )


def test_unbounded_trip_count_gives_lower_bound():
    def kernel(count_ref, x_ref, result_ref):
        result_ref[...] = jax.lax.fori_loop(0, count_ref[0], lambda _, x: x * x, x_ref[...])

    def repeat_square(count, x):
        in_specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pltpu.VMEM)]
        return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype), in_specs=in_specs)(
            count, x
        )

    program = tpusim.capture(repeat_square, make_integers(1), array(256, 256, dtype=jnp.float32))
    assert tpusim.simulate(program, **OPTIONS)["step_time_is_lower_bound"]
    assert not tpusim.simulate(program, operand_values={"count": 1000}, **OPTIONS)["step_time_is_lower_bound"]
