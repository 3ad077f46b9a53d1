"""The collective animation page, and the page that compares slices on a collective."""

import json
import re

import pytest
from playwright.sync_api import expect

ALL_REDUCE = "collective all-reduce --bytes 64MiB"
LINKS_CSV = "from,to\n0,left\n1,left\n2,right\n3,right\nleft,right\n1,2\n"
# The options of each page, and its number of devices.
ANIMATIONS = {
    "ring": ("--on v5p:ring:4 --algorithm ring,two-way-ring", 4),
    "2D": ("--on v6e-16 --dead-link 1,1:x --algorithm all", 16),
    "3D": ("--on v5p:4x4x4", 64),
    "graph": ("--on v5p --graph {directory}/cables.csv --schedule {directory}/own.xml", 4),
}
LAPTOP, PHONE = 1280, 375
VIEWPORTS = [
    *[("ring", width, dark) for width in (LAPTOP, PHONE) for dark in (False, True)],
    ("2D", LAPTOP, True),
    ("2D", PHONE, False),
    ("3D", LAPTOP, False),
    ("3D", PHONE, True),
    ("graph", LAPTOP, True),
    ("graph", PHONE, False),
]
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}


@pytest.fixture(scope="module")
def make_page(tpusim, tmp_path_factory):
    """Returns the path of a command's page, and its report."""
    directory = tmp_path_factory.mktemp("collectives")
    (directory / "cables.csv").write_text(LINKS_CSV)
    tpusim(*f"{ALL_REDUCE} --on v6e-4 --algorithm direct --export-schedule".split(), directory / "own.xml")
    cache = {}

    def make(line):
        if line not in cache:
            path = directory / f"{len(cache)}.html"
            arguments = [word.format(directory=directory) for word in line.split()]
            cache[line] = path, json.loads(tpusim(*arguments, "--html", path, "--json"))
        return cache[line]

    return make


@pytest.fixture
def open_animation(make_page, open_page):
    """Returns the page, and the report rows that it selects initially."""

    def open_named(name, **options):
        path, report = make_page(f"{ALL_REDUCE} {ANIMATIONS[name][0]}")
        rows = report["collective"]["rows"]
        shown = rows[:1] + rows[1:][-1:]
        page = open_page(path, **options)
        expect(page.locator(".panel .figure > svg")).to_have_count(len(shown))
        return page, shown

    return open_named


def parse_times(text):
    return [float(number) * SECONDS[unit] for number, unit in re.findall(r"([\d.]+) ([nµm]?s)\b", text)]


def measure_strip_fraction(panel):
    """Returns the fraction of the clock that a trace's rounds occupy."""
    return panel.locator(".step-strip").evaluate(
        """strip => {
            const whole = strip.getBoundingClientRect();
            const last = strip.querySelector("span:last-of-type").getBoundingClientRect();
            return (last.right - whole.left) / whole.width;
        }"""
    )


@pytest.mark.parametrize(("name", "width", "dark"), VIEWPORTS)
def test_an_all_reduce_ends_on_time_with_the_full_sum_on_every_chip(open_animation, name, width, dark):
    page, rows = open_animation(name, width=width, dark=dark, touch=width == PHONE)
    devices = ANIMATIONS[name][1]
    longest = max(row["time_s"] for row in rows)
    expect(page.locator(".buffer.done")).to_have_count(0)
    page.get_by_role("slider").press("End")
    assert parse_times(page.locator(".player output").inner_text()) == pytest.approx([longest] * 2, rel=5e-3)
    for panel, row in zip(page.locator(".panel").all(), rows, strict=True):
        expect(panel.locator(".buffer.done")).to_have_count(devices)
        expect(panel.locator(".buffer:has(text)")).to_have_count(devices)
        assert set(panel.locator(".buffer text").all_text_contents()) == {str(sum(range(devices + 1)))}
        assert parse_times(panel.locator(".status").inner_text()) == pytest.approx([row["time_s"]], rel=5e-3)
        assert measure_strip_fraction(panel) == pytest.approx(row["time_s"] / longest, abs=5e-3)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert not re.search(r"NaN|undefined|Infinity", page.locator("main").inner_html())


def test_playing_finishes_each_algorithm_at_its_own_time(open_animation):
    page, (fast, slow) = open_animation("ring")
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.get_by_role("button", name="Play").click()
    # At normal speed, the launch and the six rounds of the slower algorithm average 1.5 s each.
    total_ms = 7 * 1500
    fast_ms = round(total_ms * fast["time_s"] / slow["time_s"])
    page.clock.run_for(50)
    played_ms = 50
    for until_ms, finished in [
        (fast_ms - 100, 0),
        (fast_ms + 100, 1),
        (total_ms - 100, 1),
        (total_ms + 100, 2),
    ]:
        page.clock.fast_forward(until_ms - played_ms)
        played_ms = until_ms
        expect(page.locator(".status", has_text="Done")).to_have_count(finished)
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_partial_sums_propagate_around_ring(make_page, open_page):
    page = open_page(make_page(f"{ALL_REDUCE} --on v5p:ring:4 --algorithm ring")[0])
    expect(page.locator(".buffer")).to_have_count(4)
    # Sums of one, two and three neighbours among 1, 2, 3 and 4, and then of all.
    for sums in [[1, 2, 3, 4], [3, 5, 5, 7], [6, 7, 8, 9], [10] * 4]:
        page.get_by_role("button", name="Next").click()
        assert sorted(map(int, page.locator(".markers text").all_text_contents())) == sums
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".status")).to_contain_text("Round 3 of 6, reduce-scatter")


def test_dead_link_is_marked_and_detoured(open_animation):
    page, _ = open_animation("2D")
    panel = page.locator(".panel").first
    menu = panel.get_by_label("Algorithm")
    menu.select_option(menu.locator("option", has_text=re.compile("^ring")).inner_text())
    expect(panel.get_by_role("img", name="ring, round by round", exact=True)).to_be_visible()
    page.get_by_role("button", name="Next").click()
    assert panel.locator(".dead").get_attribute("d").count("M") == 1
    # The ring uses the link in one direction; that flow is split over two detours of three hops.
    assert panel.locator(".detour .shafts").get_attribute("d").count("M") == 6


def test_graph_page_draws_links_and_omits_xla(make_page, open_page):
    page = open_page(make_page(ALL_REDUCE + " --on v5p --graph {directory}/cables.csv --algorithm all")[0])
    image = page.locator(".panel").first
    expect(image.locator(".switch")).to_have_count(2)
    assert image.locator(".idle-links").get_attribute("d").count("M") == 2 * 6
    expect(page.get_by_role("img", name="Link load")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("XLA")
    expect(page.locator(".subtitle")).not_to_contain_text("cables.csv")


def test_large_slice_reports_animation_limit(make_page, open_page):
    page = open_page(make_page(f"{ALL_REDUCE} --on v6e-256")[0])
    expect(page.locator(".unavailable")).to_contain_text("256 devices, and at most 64")


def test_the_page_of_a_pod_stays_under_5_mb(tpusim, tmp_path):
    tpusim(*ALL_REDUCE.split(), "--on", "v5p:16x16x24", "--html", tmp_path / "pod.html")
    assert (tmp_path / "pod.html").stat().st_size < 5e6


def test_algorithms_are_charted_against_size_above_the_lower_bound(make_page, open_page):
    path, report = make_page(
        "collective all-reduce --bytes 1MiB..1GiB --factor 32 --on v6e-8 --algorithm all"
    )
    page = open_page(path)
    chart = page.get_by_role("img", name="Time", exact=True)
    expect(chart.locator(".line")).to_have_count(5)
    expect(chart.locator(".dot")).to_have_count(5 * 3)
    bound_top = chart.locator(".limit").bounding_box()["y"]
    assert all(line.bounding_box()["y"] < bound_top for line in chart.locator(".line").all())
    bars = " ".join(page.get_by_role("img", name="Algorithms").locator("text").all_text_contents())
    largest = report["collective"]["rows"][-5:]
    expected = [largest[0]["lower_bound_s"]] + [row["time_s"] for row in largest]
    assert parse_times(bars) == pytest.approx(expected, rel=5e-3)


def test_compare_draws_a_line_for_each_slice(make_page, open_page):
    path, report = make_page(
        "compare all-gather --bytes 1KiB..1MiB --factor 32 --on v5e-16,v6e-16,v5p:ring:16"
    )
    page = open_page(path, width=PHONE)
    dots = page.get_by_role("img", name="Time", exact=True).locator(".dot")
    expect(dots).to_have_count(9)
    heights = [-float(dot.get_attribute("cy")) for dot in dots.all()]
    times = [row["time_s"] for run in report["results"] for row in run["collective"]["rows"]]
    assert sorted(range(9), key=heights.__getitem__) == sorted(range(9), key=times.__getitem__)
    expect(page.get_by_role("cell", name="16 MiB (16 \N{MULTIPLICATION SIGN} 1 MiB)")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
