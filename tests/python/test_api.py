"""The calls and their results, which need no JAX."""

import csv
import html
import io
import json
import os
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import MATMUL, MATMUL_FLOPS, run_python

import tpusim


@pytest.fixture(scope="module")
def result():
    return tpusim.simulate(MATMUL, on="v5e-1")


def test_a_large_matmul_is_near_the_published_peak(result):
    at_peak = MATMUL_FLOPS / 197e12
    assert at_peak <= result.step_time_s < 1.5 * at_peak


def test_text_bytes_and_paths_match_command_line(result, tmp_path):
    (path := tmp_path / "é matmul.hlo").write_text(MATMUL)
    printed = json.loads(
        run_python("-m", "tpusim", "run", path, "--on", "v5e-1", "--timeline", "--json").stdout
    )
    for program in (MATMUL, MATMUL.encode(), path, str(path), tpusim.Program(MATMUL)):
        assert tpusim.simulate(program, on="v5e-1") == printed


def test_settings_as_a_dict_or_a_list(result):
    settings = {"core.clock": "0.5GHz", "hbm.bandwidth": 2e12}
    slower = tpusim.simulate(MATMUL, on="v5e-1", set=settings)
    assert (slower.device["clock_hz"], slower.device["hbm_bandwidth"]) == (0.5e9, 2e12)
    listing = tpusim.simulate(MATMUL, on="v5e-1", set=["core.clock=0.5GHz", "hbm.bandwidth=2TB/s"])
    changes = ["--set core.clock=0.5GHz", "--set hbm.bandwidth=2TB/s"]
    assert listing == {**slower, "changes": changes, "options": ["--on v5e-1", *changes]}


def test_compare_agrees_with_single_runs():
    slices = ["v4-8", "v6e-1"]
    times = tpusim.compare(MATMUL, on=slices).to_pandas()["step_time_s"].tolist()
    assert times == [tpusim.simulate(MATMUL, on=name).step_time_s for name in slices]


def test_a_collective_takes_bytes_as_a_number_or_with_a_unit():
    result = tpusim.collective("all-reduce", bytes=2**30, on="v5p-128")
    assert result.program["collectives"]["all-reduce"]["bytes"] == 2**30
    assert result.step_time_s == tpusim.collective("all-reduce", bytes="1GiB", on="v5p-128").step_time_s


def test_each_command_has_its_own_main_table():
    sizes = tpusim.collective("all-reduce", bytes="1KiB..4KiB", on="v5e-4").to_pandas()["bytes"]
    assert sizes.tolist() == [1024, 2048, 4096]
    assert "v6e-16" in tpusim.execute("list", "v6e").to_pandas()["name"].tolist()
    assert "v6e" in tpusim.execute("list").to_pandas()["name"].tolist()
    assert "core.clock" in [row["key"] for row in tpusim.execute("show", "v6e").config]


def test_top_truncates_op_list():
    assert len(tpusim.simulate("resnet50", on="v5e-1", top=3).ops) == 3


def test_false_turns_an_option_off():
    def count_cycles(**options):
        return tpusim.execute("systolic", on="v6e", gemm="8x1024x1024", **options).cycles

    assert (
        count_cycles(shadow_weights=False)
        == count_cycles(shadow_weights="off")
        > count_cycles(shadow_weights=True)
    )


def test_a_model_by_name():
    result = tpusim.simulate("llama3-8b", on="v5p-16", layers=2, fsdp=8, batch=8)
    assert result.placement["devices"] == 8
    assert len(tpusim.plan("llama3-8b", on="v5p-16", layers=2, batch=8).to_pandas()) > 1


@pytest.mark.parametrize(
    ("program", "options", "error", "message"),
    [
        (MATMUL.replace("dot(a, b)", "dot(a, c)"), {}, tpusim.InputError, "<text>:5"),
        ("missing.hlo", {}, tpusim.InputError, "missing.hlo"),
        (MATMUL, {"exacct": True}, tpusim.UsageError, "--exact"),
        (MATMUL, {"set": {"core.clokc": 1}}, tpusim.Error, "core.clock"),
        (MATMUL, {"module": "a\0b"}, tpusim.UsageError, "zero byte"),
        (42, {}, tpusim.UsageError, "a program is"),
    ],
)
def test_errors_carry_the_librarys_message(program, options, error, message):
    with pytest.raises(error, match=message):
        tpusim.simulate(program, on="v5e-1", **options)


def test_unpickled_result_renders(result):
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result and result.summary in " ".join(str(copy).split())
    page = html.unescape(re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"></iframe>', copy._repr_html_())[1])
    assert page == result.render("html").decode() and "product" in page


def test_pandas_has_the_rows_of_the_csv(result):
    rows = csv.DictReader(io.StringIO(result.render("csv").decode()))
    assert result.to_pandas()["name"].tolist() == [row["name"] for row in rows]
    assert "lane" in result.to_pandas("timeline.spans")
    assert result.to_pandas("breakdown").sum(axis=1)[0] == pytest.approx(result.step_time_s)
    for table in ("opps", "summary"):
        with pytest.raises(tpusim.UsageError, match=f"no table '{table}'"):
            result.to_pandas(table)


def test_saving_and_loading(result, tmp_path):
    for name in ("a.json", "a.trace.json", "a.html", "a.xplane.pb"):
        result.save(tmp_path / name)
    assert tpusim.load(tmp_path / "a.json") == result
    assert "traceEvents" in json.loads((tmp_path / "a.trace.json").read_text())
    with pytest.raises(tpusim.UsageError):
        result.save(tmp_path / "a.json", "postscript")
    assert tpusim.load(tmp_path / "a.json") == result
    assert len(os.listdir(tmp_path)) == 4


def test_threads_get_identical_results(result):
    with ThreadPoolExecutor(4) as pool:
        assert all(
            each == result for each in pool.map(lambda _: tpusim.simulate(MATMUL, on="v5e-1"), range(16))
        )


def test_the_gil_is_released(result, tmp_path):
    """C blocks on a pipe that only another Python thread fills."""
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(MATMUL,), daemon=True).start()
    assert tpusim.simulate(pipe, on="v5e-1") == result


def test_it_works_without_jax_and_pandas():
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "numpy", "pandas"]))
import tpusim
print(tpusim.simulate({MATMUL!r}, on="v5e-1").flops)
tpusim.simulate(abs, 1, on="v5e-1")
"""
    process = run_python("-c", code)
    assert float(process.stdout) == MATMUL_FLOPS
    assert "CaptureError: capturing a program needs JAX" in process.stderr
