"""Capturing JAX functions as per-device programs. Expected counts follow from shapes and shardings."""

import functools
import json
import re

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas
from jax.experimental.pallas import tpu as pallas_tpu
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import ROOT, run_python

import tpusim

M, K, N = 8192, 4096, 2048
BF16 = 2


def make_auto_mesh(sizes, names):
    return AbstractMesh(sizes, names, (AxisType.Auto,) * len(sizes))


def make_shape(dimensions, mesh=None, *axes):
    return jax.ShapeDtypeStruct(dimensions, jnp.bfloat16, sharding=mesh and NamedSharding(mesh, P(*axes)))


def make_operands(mesh):
    return make_shape((M, K), mesh, "data", "model"), make_shape((K, N), mesh, "model")


def product(a, b):
    return a @ b


def count_work(program, *args):
    """One device's FLOPs and all-reduced bytes."""
    found = tpusim.inspect(program, *args).program
    return found["matmul_flops"], found["collectives"].get("all-reduce", {"bytes": 0})["bytes"]


def compute_expected_work(data, model):
    return 2 * M * K * N // (data * model), M // data * N * BF16


def test_abstract_mesh_of_256_is_partitioned_with_one_jax_device():
    assert len(jax.devices()) == 1
    program = tpusim.capture(product, *make_operands(make_auto_mesh((64, 1, 4), ("data", "spare", "model"))))
    assert program.mesh == (64, 4)
    assert count_work(program) == compute_expected_work(64, 4)
    assert re.search(r"= bf16\[128,2048\]\S* dot\(", program.hlo), "the CPU's compiler would make this f32"


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_mesh_of_virtual_devices(kind):
    mesh = jax.make_mesh((4, 2), ("data", "model"), (kind, kind), devices=tpusim.devices(8))
    sharded = {"out_sharding": P("data")} if kind == AxisType.Explicit else {}
    with jax.set_mesh(mesh):
        assert count_work(
            functools.partial(jnp.matmul, **sharded), *make_operands(mesh)
        ) == compute_expected_work(4, 2)


def test_shard_map():
    mesh = make_auto_mesh((2, 8), ("data", "model"))

    @jax.shard_map(mesh=mesh, in_specs=(P("data", "model"), P("model")), out_specs=P("data"))
    def manual(a, b):
        return jax.lax.psum(a @ b, "model")

    assert count_work(manual, make_shape((M, K)), make_shape((K, N))) == compute_expected_work(2, 8)


def test_pmap_gets_the_devices_that_its_axis_needs():
    mapped = jax.pmap(lambda a, b: jax.lax.psum(a @ b, "i"), axis_name="i")
    program = tpusim.capture(mapped, make_shape((16, M, K // 16)), make_shape((16, K // 16, N)))
    assert program.mesh == (16,)
    assert count_work(program) == compute_expected_work(1, 16)
    assert jax.pmap(jnp.negative)(jnp.ones((1, 2))).tolist() == [[-1, -1]], "JAX is left as it was"


def test_traced_lowered_and_compiled_give_the_program_of_the_function():
    mesh = jax.make_mesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2, devices=tpusim.devices(4))
    function, args = jax.jit(product), make_operands(mesh)
    compiled = function.lower(*args).compile()
    for stage in (compiled, function.trace(*args), function.lower(*args)):
        assert count_work(stage) == compute_expected_work(2, 2)
    with pytest.raises(tpusim.UsageError, match="takes no arguments"):
        tpusim.capture(compiled, *args)


def test_one_device_takes_the_time_of_the_same_gemm():
    result = tpusim.simulate(product, make_shape((M, K)), make_shape((K, N)), on="v5e-1")
    assert result.step_time_s == pytest.approx(tpusim.gemm(M, N, K, on="v5e-1").step_time_s, rel=0.01)


def test_nothing_is_allocated():
    petabyte = make_shape((1 << 25, 1 << 24), make_auto_mesh((256,), ("x",)), "x")
    assert "bf16[131072,16777216]" in tpusim.capture(jnp.negative, petabyte).hlo


def test_the_users_mesh_reaches_placement_unless_another_is_given():
    program = tpusim.capture(product, *make_operands(make_auto_mesh((4, 4, 4), ("data", "other", "model"))))
    assert tpusim.simulate(program, on="v5p-128").placement["mesh"] == [4, 4, 4]
    assert tpusim.simulate(program, on="v5p-128", mesh=(16, 4)).placement["mesh"] == [16, 4]


def test_scopes_and_source_lines_reach_the_ops():
    def scoped(a, b):
        with jax.named_scope("my_layer"):
            return a @ b

    ops = tpusim.simulate(scoped, *make_operands(make_auto_mesh((2, 2), ("data", "model"))), on="v5e-4").ops
    matmul = max(ops, key=lambda op: op["flops"])
    assert "my_layer" in matmul["scope"]
    assert matmul["source"].endswith(f"test_jax.py:{scoped.__code__.co_firstlineno + 2}")


@pytest.mark.parametrize("devices", [1, 4])
def test_a_pallas_kernel_keeps_its_name_shape_and_estimate(devices):
    def kernel(x, out):
        out[...] = x[...] * 2

    @jax.shard_map(
        mesh=make_auto_mesh((devices,), ("x",)), in_specs=P("x"), out_specs=P("x"), check_vma=False
    )
    def doubled(x):
        estimate = pallas.CostEstimate(flops=12345, transcendentals=0, bytes_accessed=678)
        return pallas.pallas_call(kernel, make_shape(x.shape), name="double", cost_estimate=estimate)(x)

    hlo = tpusim.capture(doubled, make_shape((1024, 128))).hlo
    assert re.search(rf'%double[.\d]* = bf16\[{1024 // devices},128\].*"tpu_custom_call"', hlo)
    assert re.search(r'"flops": ?12345', hlo)


def test_the_example_step_has_splash_kernels_and_a_plausible_time(tmp_path):
    process = run_python(ROOT / "examples/train_step.py", tmp_path / "step.json")
    assert process.returncode == 0, process.stderr
    result = json.loads((tmp_path / "step.json").read_text())
    kernels = {op["name"].split("_")[2] for op in result["ops"] if op["name"].startswith("splash_mha")}
    assert kernels == {"fwd", "dq", "dkv"}
    assert result["placement"]["mesh"] == [64, 4]
    # With full rematerialisation, 8 FLOPs a parameter and a token; a v5p peaks at 459 TFLOP/s.
    at_peak = 8 * 6.5e9 * 256 * 4096 / 256 / 459e12
    assert at_peak < result["step_time_s"] < 4 * at_peak


def test_jax_platform_defaults_to_cpu():
    code = "from tpusim._jax_versions import import_jax; print(import_jax().config.jax_platforms)"
    assert run_python("-c", code, env={"JAX_PLATFORMS": ""}).stdout == "cpu\n"


def test_tpu_flags_in_the_environment_do_not_reach_the_partitioner(monkeypatch):
    jax.devices()
    monkeypatch.setenv("XLA_FLAGS", "--xla_tpu_enable_async_collective_fusion=true")
    assert count_work(
        product, *make_operands(make_auto_mesh((2, 2), ("data", "model")))
    ) == compute_expected_work(2, 2)


def test_more_partitions_than_a_process_may_have_cpus():
    assert count_work(
        product, *make_operands(make_auto_mesh((2048, 4), ("data", "model")))
    ) == compute_expected_work(2048, 4)


def test_offloading_to_the_host_is_kept():
    def offload_round_trip(a):
        return jax.device_put(jax.device_put(a * 2, jax.memory.Space.Host), jax.memory.Space.Device) * 2

    hlo = tpusim.capture(offload_round_trip, make_shape((1024, 128), make_auto_mesh((4,), ("x",)), "x")).hlo
    assert re.findall(r'= bf16\[256,128\].*"(MoveTo\w+)"', hlo) == ["MoveToHost", "MoveToDevice"]


def test_a_function_that_prints():
    def print_and_multiply(a, b):
        jax.debug.print("{}", a[0, 0])
        return a @ b

    assert count_work(print_and_multiply, make_shape((M, K)), make_shape((K, N)))[0] == 2 * M * K * N


@pytest.mark.parametrize(("on", "columns"), [("v5litepod-4", 128), ("v6e:2x2", 256)])
def test_pallas_reports_simulated_chip(on, columns):
    program = tpusim.capture(lambda: jnp.zeros(pallas_tpu.get_tpu_info().mxu_column_size), on=on)
    assert f"f32[{columns}]" in program.hlo


def test_the_serialized_form_of_jax_export():
    args = make_operands(make_auto_mesh((2, 2), ("data", "model")))
    exported = jax.export.export(jax.jit(product), platforms=["tpu"])(*args)
    assert count_work(tpusim.capture(exported.mlir_module_serialized)) == compute_expected_work(2, 2)


def test_tuple_as_shape_suggests_shape_dtype_struct():
    with pytest.raises(tpusim.UsageError, match="ShapeDtypeStruct"):
        tpusim.capture(product, (M, K), (K, N))
