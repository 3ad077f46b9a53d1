"""Libraries built on JAX, and versions of JAX itself."""

import importlib.metadata
import runpy

import jax
import jax.numpy as jnp
import pytest
from flax import nnx
from jax.experimental.pallas import tpu as pallas_tpu
from jax.extend import backend
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P
from support import ROOT

import tpusim

X = jax.ShapeDtypeStruct((8, 128), jnp.float32)


def test_device_queries_report_tpu_and_traces_are_cached_per_device():
    seen = []

    @jax.jit
    def inner(x):
        device = backend.get_default_device()
        seen.append((jax.default_backend(), device.device_kind, pallas_tpu.get_tpu_info().generation))
        return -x

    mesh = AbstractMesh((2,), ("x",), (AxisType.Auto,))
    mapped = jax.shard_map(inner, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    for on in ("v4-8", "trillium-4"):
        tpusim.capture(mapped, X, on=on)
    assert seen == [("tpu", "TPU v4", 4), ("tpu", "TPU v6 lite", 6)]
    assert jax.default_backend() == backend.get_default_device().platform == "cpu"


def test_tokamax_selects_tpu_kernel():
    tokamax = pytest.importorskip("tokamax")
    q = jax.ShapeDtypeStruct((1, 2048, 4, 128), jnp.bfloat16)
    assert "tpu_custom_call" in tpusim.capture(tokamax.dot_product_attention, q, q, q, on="v6e-1").hlo


def test_the_stages_of_nnx_jit_are_programs():
    step, args = (
        nnx.jit(lambda layer, x: layer(x)),
        (nnx.Linear(128, 32, rngs=nnx.Rngs(0)), jnp.ones((8, 128))),
    )
    for stage in (step.trace(*args), step.lower(*args), step.lower(*args).compile()):
        assert tpusim.inspect(stage).program["matmul_flops"] == 2 * 8 * 128 * 32


def test_the_nnx_example_has_its_flops_its_kernel_and_its_own_lines():
    example = runpy.run_path(str(ROOT / "examples/nnx_step.py"))
    result = tpusim.simulate(
        *(example[name] for name in ("train_step", "blocks", "optimizer", "batch")), on="v6e-16"
    )
    parameters = 8 * 2 * 4096 * 16384
    assert sum(
        op["flops"] * op["count"] for op in result.ops if op["name"].startswith("dot")
    ) == pytest.approx(6 * parameters * 65536 / 16)
    assert any(op["name"].startswith("squared_relu") for op in result.ops)
    assert {op["source"].rpartition(":")[0] for op in result.ops if "source" in op} == {
        str(ROOT / "examples/nnx_step.py")
    }


def test_untested_jax_version_is_reported(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "1.4.0")
    with pytest.warns(UserWarning, match=r"JAX 1\.4 is newer"):
        tpusim.capture(jnp.negative, X)
        with pytest.raises(tpusim.CaptureError, match=r"This is JAX 1\.4, and tpusim works with JAX"):
            tpusim.capture("func.func @main() {\n")
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.9.2")
    with pytest.raises(tpusim.CaptureError, match=r"JAX 0\.9 is too old"):
        tpusim.capture(jnp.negative, X)


def test_changed_private_api_reports_supported_versions(monkeypatch):
    monkeypatch.delattr("jax._src.pmap._get_mesh_devices")
    with pytest.raises(tpusim.CaptureError, match="tpusim works with JAX"):
        tpusim.capture(jax.pmap(jnp.negative), X)
