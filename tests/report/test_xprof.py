"""The real XProf, and tpusim itself, read what --xplane writes."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from xprof.convert import raw_to_tool_data

TPUSIM = os.environ.get("TPUSIM", Path(__file__).resolve().parents[2] / "build" / "tpusim")
MODEL = (
    "--layers 100 --d-model 1024 --d-ff 4096 --heads 8 --kv-heads 8 --head-dim 128 --vocab 4096 --seq 1024"
)


def tpusim(*arguments, program=None):
    process = subprocess.run([TPUSIM, *map(str, arguments)], input=program, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def simulate(directory, devices, slice_name):
    program = tpusim("model", "transformer", *MODEL.split(), "--batch", devices, "--data", devices)
    outputs = ["--xplane", directory / "step.xplane.pb", "--trace", directory / "step.trace.json"]
    return json.loads(tpusim("run", "-", "--on", slice_name, "--json", *outputs, program=program))


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    return directory / "step.xplane.pb", simulate(directory, 64, "v5p-128")


def convert(path, tool):
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], tool, {"use_saved_result": False})
    return json.loads(data)


def test_the_trace_viewer_shows_every_execution_on_the_lines_of_a_tpu(step):
    path, report = step
    events = convert(path, "trace_viewer@")["traceEvents"]  # the streaming viewer, which XProf's page uses
    names = {(event["name"], event["args"].get("name")): event for event in events if event.get("ph") == "M"}
    assert ("process_name", "step /device:TPU:0") in names

    def get_durations(line):
        thread = names["thread_name", line]["tid"]
        return [event["dur"] * 1e-6 for event in events if event.get("ph") == "X" and event["tid"] == thread]

    assert get_durations("XLA Modules") == pytest.approx([report["step_time_s"]])
    assert len(get_durations("XLA Ops")) == sum(op["count"] for op in report["ops"])
    async_s = sum(op["background_s"] * op["count"] for op in report["ops"] if "background_s" in op)
    assert async_s > 0
    assert sum(get_durations("Async XLA Ops")) >= 0.999 * async_s


def test_the_op_table_has_the_reports_counts_and_times(step):
    path, report = step
    assert any("repeats" in span for span in report["timeline"]["spans"])
    table = convert(path, "hlo_stats")
    headings = [column["id"] for column in table["cols"]]
    rows = [dict(zip(headings, (cell["v"] for cell in row["c"]), strict=True)) for row in table["rows"]]
    found = {row["hlo_op_name"]: row for row in rows}
    for op in (op for op in report["ops"] if op["total_s"] > 0):
        row = found[op["name"]]
        assert (row["occurrences"], row["category"]) == (op["count"], op["category"])
        assert row["total_self_time"] * 1e-6 == pytest.approx(op["total_s"], rel=1e-4, abs=1e-10)


def test_the_overview_has_the_step_time_and_the_device(step):
    path, report = step
    properties = {
        key: value for part in convert(path, "overview_page") for key, value in part.get("p", {}).items()
    }
    assert properties["device_type"] == "TPU v5"
    assert float(properties["steptime_ms_average"]) == pytest.approx(report["step_time_s"] * 1e3, abs=0.01)


def test_a_pods_files_are_no_bigger_than_a_small_slices(step, tmp_path):
    simulate(tmp_path, 4096, "v5p-8192")
    for name in ("step.xplane.pb", "step.trace.json"):
        assert (tmp_path / name).stat().st_size < 1.2 * step[0].with_name(name).stat().st_size


def test_validate_reads_the_profile_back_and_predicts_its_times(step):
    path, report = step
    check = json.loads(tpusim("validate", path, "--json"))
    assert check["measured_step_time_s"] == pytest.approx(report["step_time_s"], rel=1e-4)
    assert check["predicted_step_time_s"] == pytest.approx(report["step_time_s"], rel=1e-4)
    assert check["op_error"] < 1e-6


def test_no_slices_of_the_perfetto_trace_cross_once_they_are_in_nanoseconds(step):
    events = json.loads(step[0].with_name("step.trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == len(step[1]["timeline"]["spans"]) + 1
    free_at = {}
    for event in slices:
        start = round(event["ts"] * 1000)
        assert start >= free_at.get(event["tid"], 0)
        free_at[event["tid"]] = start + round(event["dur"] * 1000)


def test_validate_finds_the_slice_that_a_small_program_ran_on(tmp_path):
    simulate(tmp_path, 8, "v6e-256")
    check = json.loads(tpusim("validate", tmp_path / "step.xplane.pb", "--json"))
    assert check["slice"]["name"] == "v6e-256"
    assert abs(check["step_error"]) < 1e-6
