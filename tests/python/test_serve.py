"""`tpusim.serve`. Expected values follow from the requested load and from Little's law."""

import json

import pytest
from support import run_python

import tpusim

LOAD = {"on": "v6e-1", "layers": 2, "num_prompts": 200, "random_input_len": 256, "random_output_len": 32}


def test_serve_matches_command_line():
    result = tpusim.serve("llama3-8b", **LOAD, request_rate=20, goodput=["ttft:500", "tpot:50"])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in LOAD.items()]
    flags += ["--request-rate=20", "--goodput=ttft:500", "--goodput=tpot:50", "--timeline", "--json"]
    assert dict(result) == json.loads(run_python("-m", "tpusim", "serve", "llama3-8b", *flags).stdout)
    assert result.goodput["attainment"] == 1
    assert "Time to first token" in str(result)
    assert {"time_s", "waiting", "running"} <= set(result.to_pandas().columns)
    assert result.curve and b"<!doctype html>" in result.render("html")


def test_closed_loop_satisfies_littles_law():
    result = tpusim.serve("llama3-8b", **LOAD, max_concurrency=8, timeline=False)
    assert result.requests_per_s * result.e2el_s["mean"] == pytest.approx(8, rel=0.05)
    assert result.output_tokens_per_s == pytest.approx(32 * result.requests_per_s)


def test_invalid_options_raise():
    with pytest.raises(tpusim.UsageError, match="--engine"):
        tpusim.serve("llama3-8b", **LOAD, engine="none")
    with pytest.raises(tpusim.InputError):
        tpusim.serve("llama3-70b", on="v5e-1")
