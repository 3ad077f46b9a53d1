"""Load time of the page for 16,000 instructions, compared with a plain HTML table of its ops."""

import html
import importlib.util
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from .timing import TPUSIM, make_row

LAYERS = 8000
RUNS = 5

# Milliseconds from the start of navigation until a frame with `selector` in it has been painted.
MEASURE_PAINT_TIME = """async (selector) => {
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector(selector)) await frame();
    await frame();
    await frame();
    return performance.now();
}"""


def build_unrolled_program() -> str:
    """A matmul and an all-reduce for each layer. Neither fuses, so each instruction is an op on the page."""
    shape = "bf16[1024,1024]"
    lines = [
        "HloModule unrolled, num_partitions=64",
        "add { a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n ROOT s = bf16[] add(a, b) }",
        f"ENTRY main {{\n w = {shape} parameter(0)\n x.0 = {shape} parameter(1)",
    ]
    for layer in range(LAYERS):
        scope = f'metadata={{op_name="step/layer_{layer}/mlp" source_file="m.py" source_line={layer % 90}}}'
        contracted = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        groups = f"channel_id={layer + 1}, replica_groups=[1,64]<=[64], use_global_device_ids=true"
        lines.append(f"y.{layer} = {shape} dot(x.{layer}, w), {contracted}, {scope}")
        lines.append(f"x.{layer + 1} = {shape} all-reduce(y.{layer}), {groups}, to_apply=add, {scope}")
    return "\n".join([*lines, "}"])


def measure_load_time(path: Path, selector: str) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(RUNS):
            page = browser.new_page()
            page.goto(path.as_uri())
            times.append(float(page.evaluate(MEASURE_PAINT_TIME, selector)) / 1000)
            page.close()
        return statistics.median(times)


def run_benchmarks() -> list[dict[str, str]]:
    description = f"open the page of {2 * LAYERS:,} instructions"
    if not importlib.util.find_spec("playwright") or not shutil.which("chromium"):
        return [make_row(description, "needs playwright and chromium")]
    with tempfile.TemporaryDirectory() as directory:
        page, table = Path(directory, "page.html"), Path(directory, "table.html")
        command = [str(TPUSIM), "run", "-", "--on", "v5p-128", "--json", "--html", str(page)]
        process = subprocess.run(
            command, input=build_unrolled_program(), text=True, capture_output=True, check=True
        )
        ops = json.loads(process.stdout)["ops"]
        keys = ("name", "total_s", "bound", "count", "flops", "hbm_bytes", "category")
        lines = ("<tr>" + "".join(f"<td>{html.escape(str(op[key]))}" for key in keys) for op in ops)
        table.write_text(f"<!doctype html><table>{''.join(lines)}</table>")
        page_s, table_s = (
            measure_load_time(page, "[aria-label=Roofline] svg"),
            measure_load_time(table, "table"),
        )
    return [make_row(description, f"{page_s:.2f} s", f"a plain HTML table: {table_s:.2f} s")]
