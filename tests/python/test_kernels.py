"""Kernels are timed from their bodies. Expected values are derived from the shapes."""

import base64
import itertools
import re

import jax
import jax.numpy as jnp
import kernels
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu import megablox
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P
from kernels import array

import tpusim

MiB = 2**20
SQUARE = array(4096, 4096)
PAGES = array(8, 64, 512, 128, dtype=jnp.float32)
PAGE_BYTES = 512 * 128 * 4
# With no VMEM between ops, every operand and result is in HBM.
FROM_HBM = {"on": "v6e-1", "set": {"vmem.scoped_share": 1}}


def find_custom_call(result):
    return next(op for op in result.ops if op["opcode"] == "custom-call")


def make_integers(count):
    return array(count, dtype=jnp.int32)


@pytest.mark.parametrize("blocks", [(128, 128, 128), (512, 1024, 256), (1024, 512, 4096), (256, 4096, 4096)])
def test_a_block_is_copied_only_when_its_index_changes(blocks):
    rows, columns, depth = blocks
    steps = list(itertools.product(*(range(4096 // size) for size in blocks)))
    a_copies = len(list(itertools.groupby(steps, lambda step: (step[0], step[2]))))
    b_copies = len(list(itertools.groupby(steps, lambda step: (step[2], step[1]))))
    result = tpusim.simulate(kernels.matmul(*blocks), SQUARE, SQUARE, **FROM_HBM)
    assert find_custom_call(result)["hbm_bytes"] == 2 * (
        a_copies * rows * depth + b_copies * depth * columns + 4096**2
    )
    assert find_custom_call(result)["flops"] == 2 * 4096**3
    assert result.kernels[0]["grid_steps"] == len(steps)
    assert result.step_time_s > max(2 * 4096**3 / 918e12, find_custom_call(result)["hbm_bytes"] / 1640e9)
    assert not result.warnings


def test_kernel_time_is_independent_of_name():
    names = ["matmul", "splash_mha_fwd", "gmm", "ragged_paged_attention"]
    times = {
        tpusim.simulate(kernels.matmul(name=name), SQUARE, SQUARE, on="v5e-1").step_time_s for name in names
    }
    assert len(times) == 1


def test_blocks_narrower_than_the_mxu_are_padding():
    narrow = tpusim.simulate(kernels.matmul(512, 128, 128), SQUARE, SQUARE, on="v6e-1").kernels[0]
    assert narrow["padding"] == 1 - (128 / 256) ** 2
    assert tpusim.simulate(kernels.matmul(), SQUARE, SQUARE, on="v6e-1").kernels[0]["padding"] == 0


def test_a_megacore_shares_only_a_parallel_axis():
    both, one = (
        tpusim.simulate(kernels.matmul(1024, 1024, parallel=parallel), SQUARE, SQUARE, on="v5p-8").kernels[0]
        for parallel in (True, False)
    )
    assert (both["cores"], one["cores"], both["bound"]) == (2, 1, "MXU")
    assert one["time_s"] / both["time_s"] == pytest.approx(2, rel=0.05)


def test_vmem_holds_two_of_each_moving_block_and_the_scratch():
    needed = 2 * 2 * (2048 * 2048 * 2 + 2048 * 2048) + 2048 * 2048 * 4
    result = tpusim.simulate(kernels.matmul(2048, 2048, 2048), SQUARE, SQUARE, on="v6e-1")
    assert (result.kernels[0]["vmem_bytes"], result.kernels[0]["fits"]) == (needed, False)
    assert "would not compile" in result.warnings[0]
    assert "WOULD NOT COMPILE" in str(result)
    raised = tpusim.simulate(
        kernels.matmul(2048, 2048, 2048, vmem_limit=100 * MiB), SQUARE, SQUARE, on="v6e-1"
    )
    assert (raised.kernels[0]["vmem_limit_bytes"], raised.kernels[0]["fits"]) == (100 * MiB, True)
    assert raised.step_time_s == result.step_time_s


def test_a_value_that_is_read_twice_must_fit_in_vmem_whole():
    def body(x, out):
        scores = jnp.einsum("qd,kd->qk", x[...], x[...], preferred_element_type=jnp.float32)
        out[...] = (scores - scores.max(axis=1, keepdims=True)).sum(axis=1, keepdims=True)

    kernel = pl.pallas_call(body, array(4096, 1, dtype=jnp.float32))
    report = tpusim.simulate(kernel, array(4096, 128), on="v6e-1").kernels[0]
    assert (report["vmem_bytes"], report["fits"]) == (4096 * 4096 * 4, False)


def test_computed_mask_is_evaluated():
    result = tpusim.simulate(
        lambda x: kernels.masked_products(jnp.cumsum(jnp.ones(30, jnp.int32)) % 3 // 2, x),
        array(30 * 256, 256),
        on="v6e-1",
    )
    assert find_custom_call(result)["flops"] == 10 * 2 * 256**3
    assert not result.warnings


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("shape", [(30,), (3000,), (2, 3, 5)])
def test_a_constant_mask_survives_capture(shape, devices):
    mask = (np.random.default_rng(0).random(shape) < 0.3).astype(np.int32)
    step = jax.shard_map(
        lambda x: kernels.masked_products(jnp.ravel(mask), x),
        mesh=AbstractMesh((devices,), ("x",), (AxisType.Auto,)),
        in_specs=P("x"),
        out_specs=P("x"),
        check_vma=False,
    )
    result = tpusim.simulate(step, array(devices * mask.size * 256, 256), on=f"v6e-{devices}")
    assert find_custom_call(result)["flops"] == mask.sum() * 2 * 256**3
    assert not result.warnings


def test_capture_keeps_tables_but_not_weights():
    table, weights = np.arange(100, 164, dtype=np.int32), np.arange(64, dtype=np.float32) + 0.5
    hlo = tpusim.capture(lambda x: (x + table) * weights, make_integers(64)).hlo
    assert "161, 162, 163}" in hlo
    assert "62.5" not in hlo


def test_elided_constant_stays_unknown():
    dump = "HloModule dump\nENTRY main {\n  ROOT table = s32[30]{0} constant({...})\n}\n"
    assert "constant({...})" in tpusim.capture(dump).hlo


def test_runtime_mask_is_assumed_full_unless_specified():
    program = tpusim.capture(kernels.masked_products, make_integers(30), array(30 * 256, 256))
    unknown = tpusim.simulate(program, on="v6e-1")
    assert find_custom_call(unknown)["flops"] == 30 * 2 * 256**3
    advised_name = re.search(r"--operand-values '(.*)=VALUES'", unknown.warnings[0]).group(1)
    for name in (advised_name, "mask"):
        given = tpusim.simulate(program, on="v6e-1", operand_values={name: np.arange(30) < 7})
        assert find_custom_call(given)["flops"] == 7 * 2 * 256**3
        assert not given.warnings


def test_an_index_map_reads_its_table():
    program = tpusim.capture(kernels.chosen_blocks, make_integers(6), array(1024, 512))
    block_bytes = 256 * 512 * 2
    assert find_custom_call(tpusim.simulate(program, **FROM_HBM))["hbm_bytes"] == (6 + 6) * block_bytes
    given = tpusim.simulate(program, operand_values={"choices": jnp.array([0, 0, 0, 2, 2, 0])}, **FROM_HBM)
    assert find_custom_call(given)["hbm_bytes"] == (3 + 6) * block_bytes


def test_unknown_lengths_fill_the_arrays(tmp_path):
    program = tpusim.capture(kernels.summed_pages(prefetch=True), make_integers(8), PAGES)
    full = tpusim.simulate(program, **FROM_HBM)
    assert find_custom_call(full)["hbm_bytes"] == (8 * 64 + 8) * PAGE_BYTES
    assert "each is assumed to be 64" in full.warnings[0]
    np.save(tmp_path / "lengths.npy", np.arange(1, 9))
    for values, pages in [(tmp_path / "lengths.npy", 36), (5, 40), ("even:100", 100), ("zipf:80", 80)]:
        given = tpusim.simulate(program, operand_values={"lengths": values}, **FROM_HBM)
        assert find_custom_call(given)["hbm_bytes"] == (pages + 8) * PAGE_BYTES
        assert not given.warnings


def test_dma_overlaps_compute_only_when_prefetched():
    settings = {**FROM_HBM["set"], "kernel.read_latency": "0ns"}
    prefetch, serial = (
        tpusim.simulate(
            kernels.summed_pages(prefetch_enabled), make_integers(8), PAGES, on="v6e-1", set=settings
        ).kernels[0]
        for prefetch_enabled in (True, False)
    )
    assert prefetch["shares"]["dma_stalls"] < 0.03
    read = 8 * 64 / (8 * 64 + 8)  # the other DMAs write results, overlapped in both cases
    assert serial["shares"]["dma_stalls"] > read * serial["shares"]["dma"]
    hidden = (
        63 / 64 * read * prefetch["shares"]["dma"] * prefetch["time_s"]
    )  # all but each sequence's first page
    # Prefetching adds a branch, so scalar overhead is excluded.
    prefetch_s, serial_s = (each["time_s"] * (1 - each["shares"]["overhead"]) for each in (prefetch, serial))
    assert serial_s - prefetch_s == pytest.approx(hidden, rel=0.02)


def test_grouped_matmuls_visit_a_tile_for_each_group_in_it():
    program = tpusim.capture(
        lambda rows, weights, sizes: megablox.gmm(rows, weights, sizes, tiling=(128, 256, 256)),
        array(1024, 256),
        array(4, 256, 256),
        make_integers(4),
    )
    tile_flops = 2 * 128 * 256 * 256
    even = tpusim.simulate(program, on="v5e-1")
    assert find_custom_call(even)["flops"] == 8 * tile_flops
    assert "split evenly" in even.warnings[0]
    for name in ("groups", "sizes"):
        uneven = tpusim.simulate(program, on="v5e-1", operand_values={name: [1, 1, 200, 0]})
        assert find_custom_call(uneven)["flops"] == 4 * tile_flops


@pytest.mark.parametrize("get_target", [lambda i: (i + 1) % 16, lambda i: i ^ 5, lambda i: 15 - i])
@pytest.mark.parametrize("fault", [{}, {"slow_link": "1,1:x=4"}])
def test_a_remote_copy_loads_the_links_that_a_permute_does(get_target, fault):
    by_kernel, by_permute = (
        tpusim.simulate(*kernels.exchange(16, get_target, in_kernel), on="v5e-16", mesh=16, **fault)
        for in_kernel in (True, False)
    )
    assert by_kernel.step_time_s == pytest.approx(by_permute.step_time_s, rel=0.05)
    assert by_kernel.links == by_permute.links
    assert by_kernel.kernels[0]["bound"] == "links"


def mutate_kernel_body(change):
    text = tpusim.capture(kernels.matmul(), SQUARE, SQUARE).hlo
    body = re.search(r'"body": ?"([^"]*)"', text).group(1)
    return text.replace(body, base64.b64encode(change(base64.b64decode(body))).decode())


@pytest.mark.parametrize(
    "change", [lambda body: body[: len(body) // 2], lambda body: body[:4] + b"\x7f" + body[5:]]
)
def test_corrupt_or_newer_body_uses_fallback_estimate(change):
    result = tpusim.simulate(mutate_kernel_body(change), on="v6e-1")
    assert "cannot be interpreted" in result.warnings[0]
    assert not result.kernels
    assert result.step_time_s > 0


def test_an_unknown_op_is_named():
    result = tpusim.simulate(
        mutate_kernel_body(lambda body: body.replace(b"arith.addf", b"arith.newf")), on="v6e-1"
    )
    assert "arith.newf" in result.warnings[0]
    assert result.kernels


def test_tune_ranks_settings_and_drops_those_that_cannot_work():
    def matmul(rows, **others):
        if rows % 8:
            raise ValueError("rows must fill the sublanes")
        return kernels.matmul(rows, **others)

    settings = {"rows": [4, 128, 1024], "columns": [128, 1024, 4096], "depth": [1024]}
    tuning = tpusim.tune(matmul, settings, SQUARE, SQUARE, on="v6e-1")
    assert tuning.best.setting == {"rows": 1024, "columns": 1024, "depth": 1024}
    assert tuning.ranked[-1].setting == {"rows": 128, "columns": 128, "depth": 1024}
    reasons = {(each.setting["rows"], each.setting["columns"]): each.reason for each in tuning.dropped}
    assert set(reasons) == {(4, 128), (4, 1024), (4, 4096), (1024, 4096)}
    assert "52.0 MiB of VMEM" in reasons[1024, 4096]
    assert "rows=1024, columns=1024" in str(tuning).splitlines()[1]


def test_tune_needs_a_kernel_and_a_setting():
    with pytest.raises(tpusim.UsageError, match="no kernel"):
        tpusim.tune(lambda: jax.nn.relu, [{}], SQUARE, on="v6e-1")
    with pytest.raises(tpusim.UsageError, match="at least one"):
        tpusim.tune(kernels.matmul, [], SQUARE, SQUARE, on="v6e-1")


def test_jaxs_paged_attention_reads_a_full_cache_by_name_and_by_body():
    cache = array(8, 512, 16, 128)
    program = tpusim.capture(
        lambda q, k, v, lengths, pages: paged_attention(q, k, v, lengths, pages, pages_per_compute_block=16),
        *(array(4, 32, 128), cache, cache, make_integers(4), array(4, 128, dtype=jnp.int32)),
    )
    by_name = tpusim.simulate(program, **FROM_HBM)
    by_body = tpusim.simulate(program, operand_values={"lengths": 2048}, **FROM_HBM)
    assert "the cache is assumed to be full" in by_name.warnings[0]
    for result in (by_name, by_body):
        assert find_custom_call(result)["hbm_bytes"] == pytest.approx(2 * 2 * 8 * 512 * 16 * 128, rel=0.02)
