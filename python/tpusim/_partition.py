"""Runs XLA's SPMD partitioner in a child process, independent of this process's JAX state."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from ._errors import CaptureError
from ._jax_versions import MISSING_JAX_MESSAGE, check_version, format_version_advice

_POLL_SECONDS = 0.01
_MAX_MESSAGE_LENGTH = 1500
# Large float constants are elided. Integer constants are kept: they may be masks or index tables.
_LONG_FLOAT_CONSTANT = re.compile(r"( = (?:bf|f)\w+\[\S+ constant\()\{[^)\n]{200,}\)")
_OMITTED_CONSTANT = re.compile(r'custom-call\(\), custom_call_target="tpusim.omitted_constant.\d+"')
_PARAMETER = re.compile(r"^(.* parameter\((\d+)\))(.*)$", re.MULTILINE)


def _annotate_parameters(text: str, attributes: Mapping[str, Mapping[int, object]]) -> str:
    """Adds frontend attributes, given by key and then by parameter number, to the entry's parameters."""

    def annotate(match: re.Match[str]) -> str:
        definition, number, rest = match[1], int(match[2]), match[3]
        added = ",".join(f'{key}="{each[number]}"' for key, each in attributes.items() if number in each)
        if not added:
            return match[0]
        before, opening, after = rest.partition("frontend_attributes={")
        if opening:
            return f"{definition}{before}{opening}{added},{after}"
        return f"{definition}, frontend_attributes={{{added}}}{rest}"

    start = text.index("\nENTRY ")
    return text[:start] + _PARAMETER.sub(annotate, text[start:])


def _build_environment() -> dict[str, str]:
    # The user's XLA_FLAGS may hold TPU flags, at which the CPU's compiler aborts.
    inherited = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    path = os.pathsep.join(filter(None, sys.path))
    return inherited | {"JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONPATH": path}


def _read_complete_module(directory: Path) -> str | None:
    for path in (*directory.glob("*after_spmd-partitioning*.txt"), *directory.glob("one-device.txt")):
        text = path.read_text(encoding="utf-8", errors="replace")
        if "\nENTRY " in text and text.rstrip().endswith("\n}"):  # the entry is written last
            return text
    return None


def _wait_for_module(worker: subprocess.Popen[bytes], directory: Path) -> str | None:
    while True:
        ended = worker.poll() is not None
        if (text := _read_complete_module(directory)) or ended:
            return text
        time.sleep(_POLL_SECONDS)


def partition(source: bytes, name: str, parameter_values: Mapping[int, float]) -> tuple[str, tuple[int, ...]]:
    """The per-device HLO text and the mesh of StableHLO or HLO, in text or binary form."""
    if not importlib.util.find_spec("jaxlib"):
        raise CaptureError(f"{name}: {MISSING_JAX_MESSAGE}")
    check_version()
    with tempfile.TemporaryDirectory(prefix="tpusim-") as temporary:
        directory = Path(temporary)
        (directory / "input").write_bytes(source)
        command = [sys.executable, str(Path(__file__).with_name("_xla_worker.py")), temporary]
        with (
            open(directory / "description.json", "wb") as description_file,
            open(directory / "errors", "wb") as errors,
            subprocess.Popen(
                command, stdout=description_file, stderr=errors, env=_build_environment()
            ) as worker,
        ):
            try:
                text = _wait_for_module(worker, directory)
            finally:
                worker.kill()  # only CPU code generation remains
        if text is None:
            reason = (directory / "errors").read_text(errors="replace").strip()[:_MAX_MESSAGE_LENGTH]
            reason = reason or f"XLA ended with status {worker.returncode}"
            raise CaptureError(f"{name}: {reason}{format_version_advice()}")
        text = _LONG_FLOAT_CONSTANT.sub(r"\1{...})", text)
        text = _OMITTED_CONSTANT.sub("constant({...})", text)
        description = json.loads((directory / "description.json").read_bytes())
    memory_kinds = dict(enumerate(description["memory_kinds"]))
    attributes = {"tpusim_value": parameter_values, "_xla_buffer_placement": memory_kinds}
    return _annotate_parameters(text, attributes), tuple(description["mesh"])
