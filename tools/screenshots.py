"""Regenerates the images in docs/images. Needs a built tpusim, chromium, playwright and pillow."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
MARGIN = 14
ANIMATION = "section[aria-label='Round by round']"
TILE_TRACE = "section[aria-label='Inside an op']"

# Each picture shows the page of a command, from the top of one element to the bottom of another.
SCREENSHOTS = {
    "report.png": ("run llama3-8b --on v6e-64", ".masthead", ".tiles"),
    "report-torus.png": (
        "collective all-reduce --bytes 1GiB --on v5p-128 --dead-link 1,1,1:x",
        "section[aria-label='Link load']",
        "[aria-label='Link load'] .figure",
    ),
    "all-reduce-ring.png": (
        "collective all-reduce --bytes 64MiB --on v5p:ring:4 --algorithm ring,two-way-ring",
        ANIMATION,
        ".panels",
    ),
    "all-reduce-torus.png": (
        "collective all-reduce --bytes 64MiB --on v6e:4x4:torus --algorithm ring,multi-color",
        ANIMATION,
        ".panels",
    ),
    "all-reduce-sizes.png": (
        "collective all-reduce --bytes 1KiB..1GiB --factor 4 --on v5p:4x4x4 --algorithm all",
        "section[aria-label=Time]",
        "section[aria-label=Time] .figure",
    ),
    "report-collective.png": (
        "collective all-reduce --bytes 64MiB --on v6e-16 --algorithm ring,two-way-ring --dead-link 1,1:x",
        ANIMATION,
        ".panels",
    ),
    "study-networks.png": (
        "compare all-to-all --bytes 64KiB..1GiB --factor 4 "
        "--on v5p:4x4x8,v5p:4x4x8:twisted,v5p:dragonfly:16x8",
        "section[aria-label=Time]",
        "section[aria-label=Time] .figure",
    ),
    "inside-thin.png": ("gemm 64x8192x8192 --on v5e-1", TILE_TRACE, ".tiles"),
    "inside-large.png": ("gemm 8192x8192x8192 --on v6e-1", TILE_TRACE, ".tiles"),
    "inside-kernel.png": ("run traces/pallas_matmul.hlo --on v6e-1", TILE_TRACE, TILE_TRACE),
    "study-mxu.png": (
        "compare llama3-8b --phase decode --seq 2048 --batch 32 --on v6e-4,mxu64-4,mxu128-4,mxu512-4 "
        + " ".join(f"--config traces/chips/mxu{side}.ini" for side in (64, 128, 512)),
        ".masthead",
        "section[aria-label='Step time']",
    ),
}
# Number of clicks on Next before the screenshot of a collective animation.
NEXT_CLICK_COUNTS = {"all-reduce-ring.png": 5, "all-reduce-torus.png": 2, "report-collective.png": 2}


def main() -> None:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 3000}, device_scale_factor=1.5)
        for name, (command, first, last) in SCREENSHOTS.items():
            path = Path(directory, name).with_suffix(".html")
            arguments = [*command.split(), "--html", str(path)]
            subprocess.run([ROOT / "build/tpusim", *arguments], check=True, capture_output=True, cwd=ROOT)
            page.goto(path.as_uri())
            page.wait_for_selector(f"{last} svg")
            for _ in range(NEXT_CLICK_COUNTS.get(name, 0)):
                page.get_by_role("button", name="Next").dispatch_event("click")
            top = page.locator(first).evaluate("element => element.getBoundingClientRect().top") - MARGIN
            bottom = page.locator(last).evaluate("element => element.getBoundingClientRect().bottom") + 4
            image = page.screenshot(clip={"x": 0, "y": top, "width": 1120, "height": bottom - top})
            colors = Image.open(io.BytesIO(image)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            colors.save(ROOT / "docs/images" / name, optimize=True)


if __name__ == "__main__":
    main()
