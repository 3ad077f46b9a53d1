"""The tile trace, the power chart, and very large or stored reports."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
COMMANDS = {
    "large": "gemm 8192x8192x8192 --on v6e-1",
    "thin": "gemm 64x8192x8192 --on v5e-1",
    "kernel": "run traces/pallas_matmul.hlo --on v5p-8",
    "model": "run llama3-8b --layers 2 --on v6e-4",
}
VIEWPORTS = [("large", 1280, False), ("thin", 375, True), ("kernel", 1280, True), ("kernel", 375, False)]
BARS = """(bars) => bars.map((bar) => bar.getBBox()).map(({ x, width }) => [x, x + width])"""


def parse_seconds(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def find_op(report, name):
    return next(op for op in report["ops"] if op["name"] == name)


@pytest.fixture(scope="module")
def pages(tpusim, tmp_path_factory):
    """The page and the report of each of COMMANDS."""
    directory = tmp_path_factory.mktemp("inside")
    paths = {name: directory / f"{name}.html" for name in COMMANDS}
    return {
        name: (path, json.loads(tpusim(*COMMANDS[name].split(), "--html", path, "--json")))
        for name, path in paths.items()
    }


@pytest.mark.parametrize(("name", "width", "dark"), VIEWPORTS)
def test_an_animation_ends_at_the_reported_time(open_page, pages, name, width, dark):
    path, report = pages[name]
    op_time = max(op["time_s"] for op in report["ops"])
    page = open_page(path, width=width, dark=dark)
    for image in ("Tiles over time", "Tiles in the chip", "The PEs of one MXU"):
        expect(page.get_by_role("img", name=image)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == width

    page.get_by_label("Time in the op").fill("990")
    page.locator(".tiles").get_by_role("button", name="Play").click()
    expect(page.locator(".tiles .playback-status")).to_contain_text("Done")
    reached, length = page.locator(".tiles output").inner_text().split(" of ")
    assert [parse_seconds(reached), parse_seconds(length)] == pytest.approx([op_time, op_time], rel=1e-4)
    assert (
        page.locator("[data-buffer] text").all_text_contents()
        == ["empty"] * page.locator("[data-buffer]").count()
    )
    times = page.locator(".stalls tbody td:nth-child(2)").all_inner_texts()
    assert sum(map(parse_seconds, times)) == pytest.approx(op_time, rel=5e-3)


def test_large_matmul_overlaps_dma_and_compute(open_page, pages):
    page = open_page(pages["large"][0])
    expect(page.locator("section").first).to_have_attribute("aria-label", "Inside an op")
    expect(page.locator("[data-unit=MXU]")).to_have_attribute("data-busy", "true")
    states = page.locator("[data-buffer^=B] text").all_text_contents()
    assert sorted(states) == ["filling", "in use"]

    copies, work = (
        page.locator(f"[data-lane='{lane}'] rect").evaluate_all(BARS) for lane in ("DMA in", "MXU")
    )
    overlap = sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in copies for b in work)
    assert overlap > 0.6 * sum(end - start for start, end in work)

    # The timeline's HBM lane shows the op's traffic, and a click on it selects the op.
    page.locator("canvas[aria-label=Timeline]").click(position={"x": 600, "y": 104})
    expect(page.locator(".details .detail-title")).to_have_text("product")


def test_next_steps_through_thin_matmul_stalls(open_page, pages):
    page = open_page(pages["thin"][0])
    expect(page.locator(".stalls tbody td").first).to_have_text("DMA wait")
    page.get_by_label("Time in the op").fill("0")
    statuses = []
    for _ in range(6):
        page.locator(".tiles").get_by_role("button", name="Next").click()
        statuses.append(page.locator(".tiles .playback-status").inner_text())
    order = (
        "launching.*first blocks.*Iteration 1. The core computes.*iteration 2.*Iteration 2. The core waits"
    )
    assert re.search(order, " ".join(statuses))


def test_active_pe_count_matches_wavefront(open_page, pages):
    path, report = pages["thin"]
    cells = report["inside"]["drawn"][0]["cells"]
    page = open_page(path)
    cycle = int(page.locator(".cells output").inner_text().split()[1])
    # Streaming and loading take equally long, so there is no gap between wavefronts.
    assert cells["stream_cycles"] == cells["load_cycles"]
    reach = cycle - cells["load_cycles"]
    busy = sum(row + column <= reach for row in range(128) for column in range(128))
    expect(page.locator(".cells .playback-status")).to_contain_text(f"{busy:,} of 16,384 PEs")


def test_selecting_op_shows_tile_trace_or_reason(open_page, pages):
    path, report = pages["model"]
    page = open_page(path)

    def select_op(name):
        page.get_by_label("Filter").fill(name)
        page.get_by_role("button", name=name, exact=True).click()

    name = report["inside"]["drawn"][-1]["op"]
    select_op(name)
    page.get_by_role("button", name="See its tiles move").click()
    expect(page.locator(".trace-summary strong")).to_have_text(name)
    expect(page.locator(".trace-summary")).to_be_in_viewport()
    length = page.locator(".tiles output").inner_text().split(" of ")[1]
    assert parse_seconds(length) == pytest.approx(find_op(report, name)["time_s"], rel=1e-4)

    shared_trace = next(drawn for drawn in report["inside"]["drawn"] if len(drawn["stands_for"]) > 1)
    equivalent_op = next(name for name in shared_trace["stands_for"] if name != shared_trace["op"])
    select_op(equivalent_op)
    expect(page.get_by_label("Inside an op")).to_contain_text(f"has the same tiles as {shared_trace['op']}")

    select_op(report["inside"]["untiled"][0])
    expect(page.locator(".details")).to_contain_text("no tiles to draw")


def test_unit_power_sums_to_chip_power(open_page, pages):
    path, report = pages["large"]
    power = open_page(path).locator("section[aria-label=Power]")
    expect(power.locator("svg")).to_be_visible()
    watts = re.findall(r"([\d.]+) W,", " ".join(power.locator("svg text").all_text_contents()))
    assert sum(map(float, watts)) == pytest.approx(report["energy"]["watts_per_chip"], rel=0.02)
    expect(power).to_contain_text(f"{report['energy_per_step_j'] * 1000:.0f} mJ")


def test_the_page_of_a_pod_is_small_and_draws(open_page, tpusim, tmp_path):
    path = tmp_path / "pod.html"
    tpusim("run", "llama3-70b", "--on", "tpu7x:16x24x24", "--html", path)
    assert path.stat().st_size < 5e6
    expect(open_page(path).get_by_role("img", name="Tiles over time")).to_be_visible()


@pytest.mark.parametrize("name", ["run", "model-run", "sweep"])
def test_results_of_the_first_release_still_draw(open_page, tpusim, tmp_path, name):
    tpusim("report", Path("tests/fixtures", f"{name}-1.0.json"), "--html", tmp_path / "old.html")
    page = open_page(tmp_path / "old.html")
    expect(page.locator("section svg").first).to_be_visible()
    expect(page.get_by_label("Inside an op")).to_have_count(0)
    assert "NaN" not in page.locator("main").inner_text()


@pytest.mark.parametrize("name", ["run", "sweep", "serve", "collective", "diff"])
def test_results_of_release_1_1_still_draw(open_page, tpusim, tmp_path, name):
    tpusim("report", Path("tests/fixtures", f"{name}-1.1.json"), "--html", tmp_path / "old.html")
    page = open_page(tmp_path / "old.html")
    expect(page.locator("section svg").first).to_be_visible()
    assert "NaN" not in page.locator("main").inner_text()
