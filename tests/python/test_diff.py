"""`tpusim.diff` on JAX functions, results and files, and the gates."""

import pickle

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import MATMUL, ROOT, UNPARTITIONED

import tpusim

BATCH, SEQ, WIDTH, HEADS, LAYERS = 8, 1024, 1024, 8, 3

# The two versions of a file, as before and after a commit. Lines that end in "# new" are only in the second,
# so every line below the first of them moves.
TRANSFORMER = """
import jax
import jax.numpy as jnp

def dropout(x, key, use):  # new
    with jax.named_scope("dropout"):  # new
        keep = jax.random.bernoulli(jax.random.fold_in(key, use), 0.9, x.shape)  # new
        return jnp.where(keep, x / 0.9, 0)  # new

def norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)

def layer(x, weights, key):
    with jax.named_scope("attention"):
        q, k, v = (jnp.einsum("bsd,dhe->bhse", norm(x), weights[name]) for name in "qkv")
        scores = jax.nn.softmax(jnp.einsum("bhse,bhte->bhst", q, k))
        scores = dropout(scores, key, 0)  # new
        y = jnp.einsum("bhse,dhe->bsd", scores @ v, weights["o"])
        y = dropout(y, key, 1)  # new
        x = x + y
    with jax.named_scope("mlp"):
        y = jax.nn.gelu(norm(x) @ weights["up"])
        y = y @ weights["down"]
        y = dropout(y, key, 2)  # new
        return x + y

def loss(layers, x, keys):
    for weights, key in zip(layers, keys):
        x = layer(x, weights, key)
    return jnp.mean(x.astype(jnp.float32) ** 2)

def step(layers, x, keys):
    gradients = jax.grad(loss)(layers, x, keys)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, layers, gradients)
"""


def build_transformer_step(with_dropout):
    lines = [line for line in TRANSFORMER.splitlines() if with_dropout or not line.endswith("# new")]
    names = {}
    exec(compile("\n".join(lines), "model.py", "exec"), names)
    return names["step"]


def bf16(*dimensions, sharding=None):
    return jax.ShapeDtypeStruct(dimensions, jnp.bfloat16, sharding=sharding)


def build_transformer_arguments():
    weights = {name: bf16(WIDTH, HEADS, WIDTH // HEADS) for name in "qkvo"}
    weights |= {"up": bf16(WIDTH, 4 * WIDTH), "down": bf16(4 * WIDTH, WIDTH)}
    return [weights] * LAYERS, bf16(BATCH, SEQ, WIDTH), [jax.ShapeDtypeStruct((2,), jnp.uint32)] * LAYERS


@pytest.mark.parametrize("on", ["v5e-1", "v6e-1"])
def test_dropout_cost_is_attributed_to_added_or_changed_ops(on):
    result = tpusim.diff(
        build_transformer_step(False), build_transformer_step(True), *build_transformer_arguments(), on=on
    )
    change = result.b["step_time_s"] - result.a["step_time_s"]
    assert result.step_time_ratio > 1.05

    def compute_fraction(rows):
        return sum(row["change_s"] for row in rows) / change

    assert 0.9 <= compute_fraction(row for row in result.ops if row["status"] in ("added", "changed")) <= 1.1
    # Nearly all of dropout is fused into existing ops, whose rows name its scope.
    assert compute_fraction(row for row in result.ops if "dropout" in f"{row['scope']} {row['how']}") >= 0.9
    # A diff that matched no ops would pass the checks above, but report a large removed time.
    assert abs(compute_fraction(row for row in result.ops if row["status"] == "removed")) < 0.1
    assert sum(abs(row["change_s"]) for row in result.ops) < 1.25 * change
    # Dropout adds no matmul, so each is matched, although its name and line have changed.
    matmuls = [row for row in result.ops if row["flops_a"] or row["flops_b"]]
    assert matmuls
    assert all(row["flops_a"] == row["flops_b"] for row in matmuls)


def test_results_files_and_programs_are_interchangeable(tmp_path):
    wider = MATMUL.replace("4096", "8192")
    saved = tpusim.simulate(MATMUL, on="v5e-1")
    saved.save(tmp_path / "before.json")
    expected = tpusim.simulate(wider, on="v5e-1").step_time_s / saved.step_time_s
    for before in (saved, tmp_path / "before.json", MATMUL):
        result = tpusim.diff(before, wider, on="v5e-1")
        assert result.step_time_ratio == pytest.approx(expected)
        assert "bf16[8192,8192]" in set(result.to_pandas()["shape_b"])
    assert tpusim.diff(wider, saved).step_time_ratio == pytest.approx(1 / expected)
    old = tpusim.load(ROOT / "tests/fixtures/run-1.0.json")
    assert tpusim.diff(old, old).ops == []


def test_each_side_has_its_own_options_and_mesh():
    def capture_on_mesh(*sizes):
        mesh = AbstractMesh(sizes, ("data", "model"), (AxisType.Auto,) * 2)
        left = bf16(4096, 4096, sharding=NamedSharding(mesh, P("data", "model")))
        right = bf16(4096, 4096, sharding=NamedSharding(mesh, P("model")))
        return tpusim.capture(jnp.matmul, left, right)

    before, after = capture_on_mesh(8, 2), capture_on_mesh(2, 8)
    slow_links = {"set": {"ici.link_bandwidth": "0.5x"}, "no_overlap": True}
    result = tpusim.diff(before, after, on="v5e-16", b=slow_links)
    assert (result.a["flags"][-1], result.b["flags"][-1]) == ("--mesh 8,2", "--mesh 2,8")
    assert result.a["step_time_s"] == tpusim.simulate(before, on="v5e-16").step_time_s
    assert result.b["step_time_s"] == tpusim.simulate(after, on="v5e-16", **slow_links).step_time_s


def test_modules_are_partitioned_on_both_sides():
    result = tpusim.diff(UNPARTITIONED, UNPARTITIONED.replace("512", "2048"), on="v5e-4")
    assert (result.a["flops"], result.b["flops"]) == (2 * 512 * 256 * 256, 2 * 2048 * 256 * 256)


def test_a_failed_gate_raises_with_the_whole_result(tmp_path):
    page = tmp_path / "diff.html"
    with pytest.raises(tpusim.GateError, match=r"^B is .* slower than A") as failure:
        tpusim.diff(MATMUL, MATMUL, a={"on": "v6e-1"}, b={"on": "v5e-1"}, fail_above="5%", html=page)
    result = pickle.loads(pickle.dumps(failure.value)).result
    assert page.read_bytes() == result.render("html")
    result.save(tmp_path / "diff.json")
    assert not tpusim.execute("report", tmp_path / "diff.json").gate["passed"]
    assert tpusim.diff(MATMUL, MATMUL, on="v5e-1", fail_above=0).gate["passed"]

    with pytest.raises(tpusim.GateError, match="does not fit") as failure:
        tpusim.simulate(MATMUL, on="v5e-1", set={"hbm.size": "64MiB"}, require_fit=True)
    assert failure.value.result.hbm_peak_bytes >= 3 * 2 * 4096**2


def test_only_a_function_takes_arguments():
    with pytest.raises(tpusim.UsageError, match="only a function"):
        tpusim.diff(MATMUL, MATMUL, "v5e-1")
