"""Reads and rewrites single values in configs/, keeping the rest of each file."""

import re
from pathlib import Path

from accuracy.cases import ENGINES, ROOT

SCALES = {
    **{"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "": 1.0, "B": 1.0, "%": 0.01},
    **{"KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30, "MB/s": 1e6, "GB/s": 1e9, "MHz": 1e6, "GHz": 1e9},
}


def find_engine_value(engine: str, flag: str) -> tuple[Path, re.Match[str]]:
    path = ROOT / "configs" / "engines" / f"{engine}.ini"
    if match := re.search(rf"^{flag} = (?P<number>[\d.]+)(?P<unit>\w*) ;.*$", path.read_text(), re.MULTILINE):
        return path, match
    raise SystemExit(f"configs/engines/{engine}.ini has no {flag}")


def find_value(generation: str, key: str) -> tuple[Path, re.Match[str]]:
    section, name = map(re.escape, key.split("."))
    if section in ENGINES:
        return find_engine_value(section, name)
    pattern = (
        rf"^\[{section}\]\n(?:(?!\[).*\n)*?"
        rf"{name} *= *(?P<number>[\d.]+(?:e[+-]?\d+)?) ?(?P<unit>\S*) *\|.*$"
    )
    path = ROOT / "configs" / f"{generation}.ini"
    if match := re.search(pattern, path.read_text(), re.MULTILINE):
        return path, match
    raise SystemExit(f"configs/{generation}.ini has no {key}")


def read_value(generation: str, key: str) -> float:
    _, match = find_value(generation, key)
    return float(match["number"]) * SCALES[match["unit"]]


def write_value(generation: str, key: str, value: float, basis: str) -> None:
    """Stores `value` with three significant figures, in the unit that the file already uses."""
    path, match = find_value(generation, key)
    number = float(f"{value / SCALES[match['unit']]:.3g}")
    separator = ";" if key.split(".")[0] in ENGINES else "|"
    line = f"{number:.10g}{match['unit']} {separator} {basis}"
    path.write_text(match.string[: match.start("number")] + line + match.string[match.end() :])
