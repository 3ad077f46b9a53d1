#!/usr/bin/env python3
"""Runs the sh and python blocks of the manual, and the cells of the notebooks: check-docs.py [PAGE...]

Each page runs from top to bottom in a process of its own and a scratch copy of the repository, with the built
`tpusim` on PATH. Lines that build or install are left out, since tools/check-packages.sh covers them.
Links between pages are checked too.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TPUSIM_BUILD", ROOT / "build")).resolve()
PAGE_TIMEOUT_S = 300

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
INSTALLS = re.compile(r"^\s*(sudo |make\b|(python3? -m )?pip install|git clone|cd tpusim\b).*", re.MULTILINE)
# Like `set -e`, but allows SIGPIPE from `| head`.
STRICT_SHELL = "set -uo pipefail; trap 'status=$?; [ $status = 141 ] || exit $status' ERR\n"


class Block(NamedTuple):
    language: str
    line: int  # in a notebook, the cell's number
    code: str


def extract_blocks(page: Path) -> Iterator[Block]:
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            if cell["cell_type"] == "code":
                yield Block("cell", number, "".join(cell["source"]))
        return
    for fence in FENCE.finditer(text):
        if fence[2] in ("sh", "python"):
            yield Block(fence[2], text.count("\n", 0, fence.start()) + 2, textwrap.dedent(fence[3]))


def run_cell(code: str, namespace: dict[str, Any]) -> None:
    """Executes `code` and renders the value of its last expression, as a notebook does."""
    cell = ast.parse(code)
    last = cell.body.pop() if cell.body and isinstance(cell.body[-1], ast.Expr) else None
    exec(compile(cell, "<cell>", "exec"), namespace)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), namespace)
        getattr(value, "_repr_html_", value.__repr__)()


def run_blocks(page: Path) -> None:
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for block in extract_blocks(page):
        print(f"--- {page.name}:{block.line}", file=sys.stderr, flush=True)
        if block.language == "sh":
            script = INSTALLS.sub(":", block.code.replace("\\\n", " "))
            if subprocess.run(["bash", "-c", STRICT_SHELL + script], check=False).returncode:
                sys.exit(f"this block failed:\n{block.code}")
        elif block.language == "cell":
            run_cell(block.code, namespace)
        else:
            exec(compile("\n" * (block.line - 1) + block.code, page, "exec"), namespace)


def check_page(page: Path) -> bool:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary, "tpusim")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__"))
        (copy / "build").symlink_to(BUILD)
        path = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = {**os.environ, "PATH": path, "PYTHONPATH": str(copy / "python"), "JAX_PLATFORMS": "cpu"}
        command = ["timeout", "--verbose", str(PAGE_TIMEOUT_S), sys.executable, __file__, "--here", str(page)]
        process = subprocess.run(
            command, cwd=copy, env=environment, input="", capture_output=True, errors="replace", check=False
        )
    last_block = process.stderr[max(process.stderr.rfind(f"--- {page.name}:"), 0) :]
    status = f"FAILED\n{last_block}" if process.returncode else f"ok, {time.monotonic() - started:.1f} s"
    print(f"{os.path.relpath(page)}: {status}", flush=True)
    return process.returncode == 0


def extract_anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub generates from the headings."""
    headings = HEADING.findall(FENCE.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page: Path) -> bool:
    broken = []
    for path, anchor in LINK.findall(FENCE.sub("", page.read_text(encoding="utf-8"))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in extract_anchors(target)):
            broken.append(f"{path}#{anchor}" if anchor else path)
    if broken:
        print(f"{os.path.relpath(page)}: FAILED, with broken links to {', '.join(broken)}")
    return not broken


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--here"]:
        run_blocks(Path(arguments[1]))
        return 0
    all_pages = [*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.ipynb")]
    pages = [Path(name).resolve() for name in arguments] or sorted(all_pages)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check_page, [page for page in pages if any(extract_blocks(page))]))
    linked = [check_links(page) for page in pages if page.suffix == ".md"]
    return 0 if passed and all(passed) and all(linked) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
