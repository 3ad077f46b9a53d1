"""Release 1.0's documented interface, which interface.py recorded by running that release."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from interface import capture_stdout, collect_keys, collect_python_names, parse_options, run_command_line
from support import ROOT, run_python

import tpusim

BUILD = Path(os.environ.get("TPUSIM_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "tpusim"
RELEASE = json.loads((ROOT / "tests/fixtures/interface-1.0.json").read_text())


def assert_has_options(help_text, expected):
    takes_value = {name: bool(value) for name, value in parse_options(help_text).items()}
    assert {name: takes_value.get(name) for name in expected} == {
        name: bool(value) for name, value in expected.items()
    }


@pytest.mark.parametrize("command", RELEASE["commands"])
def test_a_command_runs_with_each_option_and_gives_each_key_and_column(command):
    expected = RELEASE["commands"][command]
    assert_has_options(capture_stdout(PROGRAM, command, "--help"), expected["options"])
    lines = [
        f"{command} {base} {suffix}" for base, suffixes in expected["lines"].items() for suffix in suffixes
    ]
    results = {line: run_command_line(PROGRAM, line) for line in lines}
    # Release 1.0 only warned of a --kernel-cost that matches nothing, and its inputs have no Splash kernel.
    for line, result in results.items():
        if "--kernel-cost splash*" in line and result.error:
            assert "no custom call is named 'splash*'" in result.error
        else:
            assert not result.error, line
    keys = set().union(*(collect_keys(result.report) for result in results.values()))
    columns = set().union(*(result.columns for result in results.values()))
    assert set(expected["keys"]) - keys == set()
    assert set(expected["columns"]) - columns == set()


def test_capture_has_its_options():
    assert_has_options(run_python("-m", "tpusim", "capture", "--help").stdout, RELEASE["capture_options"])


@pytest.mark.parametrize("model", RELEASE["models"])
def test_a_model_keeps_its_name(model):
    shape = {"layers": 2, "d_model": 256} if model == "transformer" else {}  # which has none of its own
    assert tpusim.simulate(model, on="v5p-128", timeline=False, **shape).step_time_s > 0


def test_every_setting_can_be_set():
    for key, value in RELEASE["settings"].items():
        tpusim.gemm(8, 8, 8, on="v5p-8", set={key: value})


def test_python_names_keep_their_parameters_and_bases():
    actual = collect_python_names(tpusim)
    for name, expected in RELEASE["python"].items():
        # A parameter may gain a default, and a new one must be a keyword that has one.
        parts = [part.split("=")[0] if part.split("=")[0] in expected else part for part in actual[name]]
        assert [part for part in parts if part in expected] == expected, name
        added = [part for part in parts if part not in expected]
        assert all(re.match(r"keyword_only \w+=|\w+$", part) for part in added), name


def test_a_c_program_with_the_old_header_runs_on_the_shared_library(tmp_path):
    client = tmp_path / "client"
    # The loader looks for the name that release 1.0 gave its library.
    library = [f"-L{BUILD}", "-l:libtpusim.so.1", f"-Wl,-rpath,{BUILD}"]
    subprocess.run(
        ["cc", ROOT / "tests/api/client_1_0.c", f"-I{ROOT}/tests", *library, "-o", client], check=True
    )
    called = capture_stdout("nm", "--dynamic", "--undefined-only", client).split()
    assert set(RELEASE["c_functions"]) <= set(called)
    subprocess.run([client], check=True)
