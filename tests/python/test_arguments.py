"""Concrete scalar arguments, host memory, host callbacks, large constants and dumps of older JAX."""

import functools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import io_callback
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import MATMUL, UNPARTITIONED, run_python

import tpusim

GIB = 2**30
MATRIX = jax.ShapeDtypeStruct((512, 512), jnp.bfloat16)
MATMUL_FLOPS = 2 * 512**3
PCIE_BYTES_PER_S = 16e9  # of v5e


def repeat_matmul(x, trip_count):
    return jax.lax.fori_loop(0, trip_count, lambda _, y: y @ y, x)


def count_matmuls(function, *args):
    return tpusim.inspect(function, *args).program["matmul_flops"] / MATMUL_FLOPS


def create_sharding(device_count, *axes, memory_kind=None):
    mesh = jax.make_mesh((device_count,), ("x",), (AxisType.Auto,), devices=tpusim.devices(device_count))
    return NamedSharding(mesh, P(*axes), memory_kind=memory_kind)


@pytest.mark.parametrize("convert", [int, np.int32, np.array, jnp.asarray])
def test_a_scalar_argument_sets_a_trip_count(convert):
    assert count_matmuls(repeat_matmul, MATRIX, convert(7)) == 7


def test_scalars_are_found_among_pytrees_tokens_constants_and_dropped_arguments():
    table = np.arange(1 << 19, dtype=np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def step(_static, _unused, x, settings):
        jax.debug.print("{}", x[0, 0], ordered=True)
        return repeat_matmul(x, settings["trips"]), table * settings["scale"]

    assert count_matmuls(step, 2, 3, MATRIX, {"ignored": 4, "scale": 5.0, "trips": 6}) == 6


def test_a_keyword_argument_and_nnx_jit():
    assert count_matmuls(functools.partial(jax.jit(repeat_matmul), trip_count=jnp.int32(9)), MATRIX) == 9
    assert count_matmuls(nnx.jit(repeat_matmul), MATRIX, 8) == 8


def test_a_scalar_stays_a_parameter_of_a_partitioned_program():
    mesh = AbstractMesh((4,), ("x",), (AxisType.Auto,))
    x = jax.ShapeDtypeStruct((512, 512), jnp.bfloat16, sharding=NamedSharding(mesh, P("x")))
    program = tpusim.capture(repeat_matmul, x, 12)
    assert re.search(r"s32\[\] parameter\(1\)", program.hlo)
    assert count_matmuls(program) == 12 / 4


@pytest.mark.parametrize(("false_value", "true_value"), [(False, True), (0.25, 0.75)])
def test_a_scalar_argument_chooses_a_branch(false_value, true_value):
    def step(x, selector):
        return jax.lax.cond(selector > 0.5, lambda: repeat_matmul(x, 100), lambda: x @ x)

    times = [
        tpusim.simulate(step, MATRIX, each, on="v5e-1").step_time_s for each in (false_value, true_value)
    ]
    assert times[1] > 10 * times[0]


def test_a_script_is_captured_with_the_arguments_of_its_last_call(tmp_path):
    (tmp_path / "script.py").write_text(
        "import jax, jax.numpy as jnp\n"
        "step = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: y @ y, x))\n"
        "for n in (1, 2, 5):\n"
        "    step(jnp.zeros((8, 8)), n=n)\n"
    )
    process = run_python("-m", "tpusim", "capture", tmp_path / "script.py")
    assert [loop["trips"] for loop in tpusim.inspect(process.stdout).loops] == [5]


@pytest.mark.parametrize("device_count", [1, 4])
def test_state_in_host_memory_is_not_hbm(device_count):
    host, device = (
        create_sharding(device_count, "x", memory_kind=kind) for kind in ("pinned_host", "device")
    )
    state = [jax.ShapeDtypeStruct((8192 * device_count, 8192), jnp.float32, sharding=host)] * 80

    def update(state):
        return [jax.device_put(jax.device_put(each, device) * 2, host) for each in state]

    result = tpusim.simulate(update, state, on=f"v5e-{device_count}")
    assert result.hbm_peak_bytes < 4 * GIB
    assert result.step_time_s > 20 * GIB / PCIE_BYTES_PER_S


def test_device_put_of_resident_array_takes_no_time():
    x = jax.ShapeDtypeStruct((8192, 8192), jnp.float32)
    moved = tpusim.simulate(lambda x: jax.device_put(x, jax.memory.Space.Device) * 2, x, on="v5e-1")
    assert moved.step_time_s == pytest.approx(tpusim.simulate(lambda x: x * 2, x, on="v5e-1").step_time_s)


def test_activations_that_a_scan_offloads_are_not_hbm():
    layer_count, activation_bytes = 64, 2 * 65536 * 1024
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["x"],
        offload_src="device",
        offload_dst="pinned_host",
    )

    @functools.partial(jax.checkpoint, policy=policy)
    def apply_layer(x, w):
        return jnp.tanh(checkpoint_name(x, "x") @ w), None

    def compute_loss(weights, x):
        return jax.lax.scan(apply_layer, x, weights)[0].sum()

    weights = jax.ShapeDtypeStruct((layer_count, 1024, 1024), jnp.bfloat16)
    x = jax.ShapeDtypeStruct((65536, 1024), jnp.bfloat16)
    result = tpusim.simulate(jax.grad(compute_loss), weights, x, on="v5e-1")
    assert result.hbm_peak_bytes < layer_count * activation_bytes / 4
    round_trip_s = 2 * layer_count * activation_bytes / PCIE_BYTES_PER_S
    assert round_trip_s < result.step_time_s < 1.5 * round_trip_s


@pytest.mark.parametrize("call", [jax.pure_callback, io_callback])
def test_callback_includes_pcie_transfers_in_both_directions(call):
    x = jax.ShapeDtypeStruct((16384, 16384), jnp.float32)
    result = tpusim.simulate(lambda x: call(np.sin, x, x), x, on="v5e-1")
    assert result.step_time_s == pytest.approx(2 * GIB / PCIE_BYTES_PER_S, rel=0.2)


def test_a_function_with_a_callback_is_lowered_for_the_tpu():
    def step(x):
        jax.debug.print("{}", x[0, 0])
        return jax.lax.platform_dependent(x, tpu=lambda x: x @ x, default=lambda x: x)

    assert count_matmuls(step, MATRIX) == 1


@pytest.mark.parametrize("device_count", [1, 2])
def test_integer_constants_are_kept_in_a_large_module(device_count):
    weights = [np.random.default_rng(seed).random((1024, 200), dtype=np.float32) for seed in range(24)]

    def step(x):
        return functools.reduce(jnp.multiply, weights, x).astype(jnp.int32) + np.arange(7000, 7200)

    x = jax.ShapeDtypeStruct((1024, 200), jnp.float32, sharding=create_sharding(device_count, "x"))
    program = tpusim.capture(step, x)
    assert "7198, 7199" in program.hlo
    assert program.hlo.count("constant({...})") == len(weights)
    assert not tpusim.simulate(program, on="v5e-4").warnings


def test_a_packed_hexadecimal_mask_is_read_lowest_bit_first():
    program = tpusim.capture(
        "func.func @main() -> tensor<2x6xi1> {\n"
        ' %mask = stablehlo.constant dense<"0x4308"> : tensor<2x6xi1>\n'
        " return %mask : tensor<2x6xi1> }"
    )
    literal = re.search(r"constant\((.*?)\)", program.hlo)[1]
    assert "".join(re.findall("[01]", literal)) == "110000100001"


def test_results_that_are_reshaped_after_their_shardy_annotation():
    sharding = r"<@mesh, [{\"x\"}]>"
    results = "".join(
        f' annotated{i} = f32[64] custom-call(a), custom_call_target="xla.sdy.FuncResultSharding", '
        "custom_call_has_side_effect=true, "
        f'frontend_attributes={{xla.sdy.sharding="#sdy.sharding_per_value<[{sharding}]>"}}\n'
        f" result{i} = f32[64] reshape(annotated{i}), sharding={{devices=[4]<=[4]}}\n"
        for i in range(2)
    )
    program = tpusim.capture(
        'HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["x"=4]>}}, num_partitions=4\n'
        f"ENTRY main {{\n a = f32[64] parameter(0)\n{results}"
        " ROOT results = (f32[64], f32[64]) tuple(result0, result1)\n}"
    )
    assert "-> (f32[16], f32[16])" in program.hlo


def test_diff_on_the_command_line_captures_either_input(tmp_path):
    (tmp_path / "sharded.hlo").write_text(UNPARTITIONED)
    (tmp_path / "plain.hlo").write_text(MATMUL)
    expected = tpusim.simulate(UNPARTITIONED, on="v5e-4").step_time_s
    for inputs, side in ((("sharded.hlo", "sharded.hlo"), "a"), (("plain.hlo", "sharded.hlo"), "b")):
        process = run_python("-m", "tpusim", "diff", *inputs, "--on", "v5e-4", "--json", cwd=tmp_path)
        assert json.loads(process.stdout)[side]["step_time_s"] == expected
