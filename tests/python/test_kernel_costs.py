"""The mechanisms of a kernel's cost. Expected values follow from shapes and from the chip's configuration."""

import itertools

import jax
import jax.numpy as jnp
import kernels
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernels import array

import tpusim

IN_SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
MASK = array(30, dtype=jnp.int32)
BLOCKS = array(30 * 256, 256)
BLOCK_FLOPS = 2 * 256**3
V6E_CLOCK_HZ = 1.75e9


def simulate_body(body, output, *inputs, on="v6e-1", **options):
    return tpusim.simulate(pl.pallas_call(body, output), *inputs, on=on, **options)


def count_kernel_flops(result):
    return sum(op["flops"] for op in result.ops if op["opcode"] == "custom-call")


def get_mxu_time(result):
    return result.kernels[0]["time_s"] * result.kernels[0]["shares"]["mxu"]


def multiply(lhs, rhs, output):
    output[...] = jnp.dot(lhs[...], rhs[...], preferred_element_type=jnp.float32)


def simulate_matmul(m, k, n, on="v6e-1"):
    return simulate_body(multiply, array(m, n, dtype=jnp.float32), array(m, k), array(k, n), on=on)


def test_a_grid_step_with_a_small_block_takes_half_the_dma_latency():
    def copy(source, target):
        target[...] = source[...]

    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    rows = array(8 * 4096, 128, dtype=jnp.float32)
    call = pl.pallas_call(copy, rows, grid=(4096,), in_specs=[block], out_specs=block)
    result = tpusim.simulate(
        call, rows, on="v6e-1", set={"vmem.scoped_share": 1, "kernel.read_latency": "20us"}
    )
    assert result.kernels[0]["time_s"] == pytest.approx(4096 * 10e-6, rel=0.02)


def test_only_the_rows_that_hold_weights_are_loaded():
    full, quarter = (get_mxu_time(simulate_matmul(8, k, 4096)) for k in (256, 64))
    assert quarter == pytest.approx(full / 4, rel=0.05)


def test_small_weights_fill_both_diagonal_blocks_of_the_mxu():
    # XLA's v6e bundles for such a product have one matmul instruction for two registers of results.
    full, small = (get_mxu_time(simulate_matmul(4096, size, size)) for size in (256, 128))
    assert small == pytest.approx(full / 2, rel=0.01)


def test_a_larger_matmul_is_never_faster():
    generator = np.random.default_rng(23)
    for on, axis in itertools.product(("v5e-1", "v6e-1"), range(3)):
        sizes, previous_s = generator.integers(8, 300, 3), 0
        for _ in range(4):
            time_s = simulate_matmul(*sizes.tolist(), on=on).kernels[0]["time_s"]
            assert time_s > 0.95 * previous_s
            previous_s = time_s
            sizes[axis] += generator.integers(1, 200)


@pytest.mark.parametrize(("is_dependent", "chain_length"), [(True, 6), (False, 1)])
def test_only_dependent_matmuls_add_up_their_latencies(is_dependent, chain_length):
    def body(inputs, weights, output):
        value = inputs[...]
        for i in range(6):
            value += jnp.dot(value if is_dependent else inputs[...], weights[i])
        output[...] = value

    rows, weights = array(8, 128, dtype=jnp.float32), array(6, 128, 128, dtype=jnp.float32)
    short_s, long_s = (
        simulate_body(
            body, rows, rows, weights, set={"kernel.mxu_latency_cycles": cycles, "kernel.latency_exposure": 1}
        ).kernels[0]["time_s"]
        for cycles in (100, 1100)
    )
    assert long_s - short_s == pytest.approx(chain_length * 1000 / V6E_CLOCK_HZ, rel=1e-3)


def test_a_common_subexpression_is_counted_once():
    def simulate_sum(add_terms):
        def body(source, target):
            target[...] = add_terms(source[...])

        block = array(512, 512, dtype=jnp.float32)
        return simulate_body(body, block, block).kernels[0]["time_s"]

    assert simulate_sum(lambda x: jnp.sin(x) + jnp.sin(x)) == simulate_sum(lambda x: (y := jnp.sin(x)) + y)


@pytest.mark.parametrize(
    ("get_conditions", "product_count"),
    [
        (lambda a, b: (a > 0, ~(a > 0)), 2),
        (lambda a, b: ((a < 3) & (b != 0), (a >= 3) & (b != 0)), 2),
        (lambda a, b: (a == 1, a == 2), 2),
        (lambda a, b: (a > 0, b > 0), 3),
        (lambda a, b: (a != 1, a != 2), 3),
    ],
)
@pytest.mark.parametrize("counts", [(1, 2), (2, 1)])
def test_only_the_longest_of_mutually_exclusive_branches_is_timed(get_conditions, product_count, counts):
    def body(flags, block, output):
        def multiply_repeatedly(count):
            for _ in range(count):
                output[...] = jnp.dot(output[...], block[...])

        for condition, count in zip(get_conditions(flags[0], flags[1]), counts, strict=True):
            pl.when(condition)(lambda count=count: multiply_repeatedly(count))

    block = array(256, 256, dtype=jnp.float32)
    call = pl.pallas_call(body, block, in_specs=[IN_SMEM, pl.BlockSpec()])
    result = tpusim.simulate(call, array(2, dtype=jnp.int32), block, on="v6e-1")
    assert count_kernel_flops(result) == product_count * BLOCK_FLOPS


def build_mask_in_smem(length):
    def body(length, mask):
        @pl.loop(0, 30)
        def set_element(i):
            mask[i] = (i < length[0]).astype(jnp.int32)

    return pl.pallas_call(body, MASK, in_specs=[IN_SMEM], out_specs=IN_SMEM)(length)


def build_mask_in_hbm(length):
    def body(length, mask, scratch):
        @pl.loop(0, 30)
        def set_element(i):
            scratch[0, i] = (i >= length[0]).astype(jnp.int32)

        pltpu.sync_copy(scratch, mask)

    scratch = [pltpu.SMEM((1, 30), jnp.int32)]
    row = array(1, 30, dtype=jnp.int32)
    call = pl.pallas_call(body, row, in_specs=[IN_SMEM], out_specs=kernels.IN_HBM, scratch_shapes=scratch)
    return 1 - call(length)[0]


def build_mask_in_conditional(length):
    return jax.lax.cond(
        length[0] > 0,
        lambda n: (jnp.arange(30) < n).astype(jnp.int32),
        lambda n: jnp.ones(30, jnp.int32),
        length,
    )


@pytest.mark.parametrize("build_mask", [build_mask_in_smem, build_mask_in_hbm, build_mask_in_conditional])
def test_given_values_pass_through_kernels_and_conditionals(build_mask):
    def step(length, blocks):
        return kernels.masked_products(build_mask(length), blocks)

    program = tpusim.capture(step, array(1, dtype=jnp.int32), BLOCKS, on="v6e-1")
    assert count_kernel_flops(tpusim.simulate(program, on="v6e-1")) == 30 * BLOCK_FLOPS
    assert (
        count_kernel_flops(tpusim.simulate(program, on="v6e-1", operand_values={"length": [7]}))
        == 7 * BLOCK_FLOPS
    )


@pytest.mark.parametrize(("length", "product_count"), [(0, 0), (5, 30)])
def test_given_values_decide_a_conditional(length, product_count):
    def step(length, blocks):
        mask = jnp.ones(30, jnp.int32)
        return jax.lax.cond(length > 0, lambda x: kernels.masked_products(mask, x), lambda x: -x, blocks)

    result = tpusim.simulate(
        step, array(dtype=jnp.int32), BLOCKS, on="v6e-1", operand_values={"length": [length]}
    )
    assert count_kernel_flops(result) == product_count * BLOCK_FLOPS
    assert not result.warnings


def test_given_values_reach_a_kernel_inside_a_conditional():
    def step(flag, mask, blocks):
        return jax.lax.cond(flag, kernels.masked_products, lambda mask, blocks: blocks, mask, blocks)

    values = {"mask": np.arange(30) < 20}
    result = tpusim.simulate(step, array(dtype=jnp.bool_), MASK, BLOCKS, on="v6e-1", operand_values=values)
    assert count_kernel_flops(result) == 20 * BLOCK_FLOPS


@pytest.mark.skipif(
    not hasattr(pltpu, "matmul_lhs_fifo"), reason="this JAX has no explicit MXU ops with a FIFO"
)
@pytest.mark.parametrize("mxu_count", [1, 2])
def test_explicit_mxu_ops_occupy_the_mxus_that_they_name(mxu_count):
    def body(lhs, rhs, output):
        for i in range(4):
            pltpu.matmul_push_rhs(rhs[i], staging_register=0, mxu_index=i % mxu_count)
            pltpu.matmul_lhs_fifo(lhs[...], i % mxu_count, load_staged_rhs=0)
            output[i] = pltpu.matmul_pop_fifo((512, 256), jnp.float32, i % mxu_count)

    result = simulate_body(body, array(4, 512, 256, dtype=jnp.float32), array(512, 256), array(4, 256, 256))
    flops = 4 * 2 * 512 * 256 * 256
    assert count_kernel_flops(result) == flops
    assert get_mxu_time(result) == pytest.approx(flops / (918e12 / 2 * mxu_count), rel=0.01)
    assert not result.warnings


@pytest.mark.skipif(
    jax.__version_info__ < (0, 12), reason="this JAX does not lower a convolution in a kernel"
)
def test_a_convolution_is_a_matmul_for_each_tap():
    def body(signal, weights, output):
        output[...] = jax.lax.conv_general_dilated(
            signal[...], weights[...], (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
        )

    shapes = [(2, 512, 512), (2, 512, 256), (5, 256, 512)]
    result = simulate_body(body, *(array(*shape, dtype=jnp.float32) for shape in shapes))
    flops = 2 * 2 * 512 * 5 * 256 * 512
    assert count_kernel_flops(result) == flops
    assert get_mxu_time(result) == pytest.approx(flops / 918e12, rel=0.01)
    assert not result.warnings


def test_an_argument_that_is_returned_unchanged_is_copied():
    text = """HloModule m
    ENTRY e {
      large = f32[8192,8192] parameter(0)
      small = f32[] parameter(1)
      negated = f32[] negate(small)
      ROOT results = (f32[8192,8192], f32[]) tuple(large, negated)
    }"""
    copied_bytes = sum(op["hbm_bytes"] for op in tpusim.simulate(text, on="v6e-1").ops)
    assert copied_bytes == pytest.approx(2 * 4 * 8192**2, rel=1e-3)
