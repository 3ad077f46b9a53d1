"""`python -m tpusim capture`, and modules that still need XLA's partitioner."""

import gzip
import json
import subprocess

import pytest
from support import UNPARTITIONED, find_shared_file, run_python

import tpusim
from tpusim._library import find_built_file

SCRIPT = """
import sys
import jax, jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

mesh = jax.make_mesh((jax.device_count() // 2, 2), ("data", "model"), (AxisType.Auto,) * 2)
x = jax.device_put(jnp.ones((int(sys.argv[1]), 32), jnp.bfloat16), NamedSharding(mesh, P("data")))
w = jax.device_put(jnp.ones((32, 32), jnp.bfloat16), NamedSharding(mesh, P(None, "model")))

@jax.jit
def step(x, w):
    return jnp.tanh(x @ w), jnp.sin(2 * x @ w)

@jax.jit
def evaluate(x, w):
    return x @ w

print("result", evaluate(x, w)[0, 0])
step(x, w)
print("finished")
"""
SCRIPT_PRODUCT_FLOPS = 2 * 64 * 32 * 32 // 8


def run_capture(*arguments, **options):
    return run_python("-m", "tpusim", "capture", *arguments, **options)


def count_flops(program):
    return tpusim.inspect(program).program["matmul_flops"]


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    return tmp_path / "train.py"


def test_script_runs_to_completion_and_largest_function_is_captured(script, tmp_path):
    process = run_capture(script, "--devices", 8, "-o", tmp_path / "step.hlo.gz", "--", 64)
    assert process.returncode == 0, process.stderr
    assert "result 32" in process.stderr and "finished" in process.stderr
    assert "took jit_step" in process.stderr and "--mesh 4,2" in process.stderr
    assert count_flops(tmp_path / "step.hlo.gz") == 2 * SCRIPT_PRODUCT_FLOPS


def test_module_stops_the_script_before_the_function_runs(script):
    process = run_capture(script, "--devices", 8, "--module", "evaluate", "--", 64)
    assert "result" not in process.stderr
    assert count_flops(process.stdout) == SCRIPT_PRODUCT_FLOPS


def test_unknown_module_lists_candidates_and_preserves_output(script, tmp_path):
    (output := tmp_path / "step.hlo").write_text("older")
    process = run_capture(script, "--devices", 8, "--module", "stpe", "-o", output, "--", 64)
    assert process.returncode == 1 and "'stpe'" in process.stderr and "jit_step" in process.stderr
    assert output.read_text() == "older"


def test_a_script_that_fails_is_an_error(script):
    process = run_capture(script, "--devices", 8)
    assert process.returncode == 1 and "it raised IndexError" in process.stderr and not process.stdout


def serialize_module_proto(text):
    from jaxlib import _hlo

    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def serialize_hlo_proto(text):
    module = serialize_module_proto(text)
    assert 128 <= len(module) < 128**2
    return bytes([0x0A, len(module) % 128 + 128, len(module) // 128]) + module


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        serialize_module_proto,
        serialize_hlo_proto,
    ],
    ids=["windows", "utf-16", "gzip", "HloModuleProto", "HloProto"],
)
def test_an_unpartitioned_module_in_any_form(save):
    program = tpusim.inspect(tpusim.capture(save(UNPARTITIONED))).program
    assert program["matmul_flops"] == 2 * 512 * 1024 * 256 // 4
    assert program["collectives"]["all-reduce"] == {"count": 1, "bytes": 512 * 256 * 2}


def test_executable_suggests_capture_and_python_entry_point_runs_it(tmp_path):
    (tmp_path / "in.hlo").write_text(UNPARTITIONED)
    command = "run", "in.hlo", "--on=v5e-4", "--json"
    rejected = subprocess.run(
        [find_built_file("tpusim"), *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert rejected.returncode == 1 and "python -m tpusim capture" in rejected.stderr
    assert run_capture("in.hlo", "-o", "out.hlo", cwd=tmp_path).returncode == 0
    by_hand = tpusim.simulate(tmp_path / "out.hlo", on="v5e-4")
    assert tpusim.simulate(tmp_path / "in.hlo", on="v5e-4").step_time_s == by_hand.step_time_s
    installed = run_python("-m", "tpusim", *command, cwd=tmp_path)
    assert json.loads(installed.stdout)["step_time_s"] == by_hand.step_time_s


def test_quantized_stablehlo_is_rejected():
    quantized = "tensor<8x!quant.uniform<i8:f32, 0.5>>"
    with pytest.raises(tpusim.CaptureError, match="quantised StableHLO"):
        tpusim.capture(f"func.func @main(%a: {quantized}) -> {quantized} {{\n return %a : {quantized} }}")


def test_a_module_is_never_partitioned_twice():
    with pytest.raises(tpusim.InputError, match="already one device's"):
        tpusim.capture(tpusim.capture(UNPARTITIONED).hlo)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a Python script"),
        (b"layer,m,n,k\n", "not a Python script"),
        (UNPARTITIONED.replace("dot(a, b)", "dot(a, c)").encode(), r"5:\d+.*does not exist: c"),
        (b"func.func @main() {\n  %0 = stablehlo.nothing\n}\n", r"2:\d+.*stablehlo.nothing"),
        (gzip.compress(UNPARTITIONED.encode())[:40], "ended"),
        (UNPARTITIONED.replace("4]<=[4", "99999]<=[99999").encode(), "limit"),
    ],
)
def test_error_names_invalid_input(content, message, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(tpusim.Error, match=f"(?s)bad: .*{message}"):
        tpusim.capture(tmp_path / "bad")


@pytest.mark.parametrize("form", ["stablehlo.mlir", "hlo", "hlo.pb"])
@pytest.mark.parametrize("name", ["mesh2d", "moe"])
def test_partitioning_matches_jax(name, form):
    expected = tpusim.inspect(find_shared_file(f"hlo/{name}.spmd.hlo")).program
    found = tpusim.inspect(tpusim.capture(find_shared_file(f"hlo/{name}.{form}"))).program
    assert found["matmul_flops"] == expected["matmul_flops"]
    assert found["collectives"] == expected["collectives"]
