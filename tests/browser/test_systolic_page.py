"""The page of tpusim systolic."""

import pytest
from playwright.sync_api import expect

MATRICES = ["--inputs", "traces/systolic/inputs.csv", "--weights", "traces/systolic/weights.csv"]
TITLES = ["Weight-stationary", "Output-stationary", "Input-stationary"]


@pytest.fixture
def systolic_page(tpusim, open_page, tmp_path):
    def make(*arguments, **view):
        tpusim("systolic", *arguments, "--html", tmp_path / "page.html")
        return open_page(tmp_path / "page.html", **view)

    return make


def seek_cycle(page, cycle):
    page.get_by_label("Cycle", exact=True).fill(str(cycle))


def locate_panel(page, title):
    return page.get_by_role("region", name=title)


def test_three_dataflows_are_adjacent_and_compute_product(systolic_page):
    page = systolic_page("--array", "2x2", *MATRICES)
    assert len({locate_panel(page, title).bounding_box()["y"] for title in TITLES}) == 1
    seek_cycle(page, 4)
    assert locate_panel(page, TITLES[0]).locator("td").all_inner_texts() == ["19", "·", "·", "·"]
    seek_cycle(page, 6)
    for title in TITLES:
        assert locate_panel(page, title).locator("td").all_inner_texts() == ["19", "22", "43", "50"]


def test_play_pause_and_step(systolic_page):
    page = systolic_page("--array", "2x2", *MATRICES)
    clock = page.locator("output")
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(1700)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(5000)
    expect(clock).to_have_text("cycle 3 of 6")
    page.keyboard.press("ArrowLeft")
    expect(clock).to_have_text("cycle 2 of 6")
    page.get_by_role("button", name="Next").click()
    expect(clock).to_have_text("cycle 3 of 6")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(9000)
    expect(clock).to_have_text("cycle 6 of 6")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_value_moves_one_pe_right_per_cycle(systolic_page):
    page = systolic_page("--array", "2x2", *MATRICES)
    page.emulate_media(reduced_motion="reduce")
    grid = locate_panel(page, TITLES[0])
    for cycle, index in [(3, 0), (4, 1)]:
        seek_cycle(page, cycle)
        value = grid.locator(".token.of-A", has_text="1").bounding_box()
        cell = grid.locator(".cell").nth(index).bounding_box()
        assert cell["x"] < value["x"] < cell["x"] + cell["width"]


@pytest.mark.parametrize(
    ("title", "cycle", "index", "expression"),
    [
        (TITLES[0], 5, 2, "C[1,0] = 3*5 + 4*7 = 43"),
        (TITLES[1], 2, 1, "Part of C[0,1] = 1*6 = 6"),
        (TITLES[1], 5, 2, "C[0,0] = 1*5 + 2*7 = 19"),
        (TITLES[2], 5, 2, "C[0,1] = 1*6 + 2*8 = 22"),
    ],
)
def test_hovering_pe_shows_terms_of_its_sum(systolic_page, title, cycle, index, expression):
    page = systolic_page("--array", "2x2", *MATRICES)
    seek_cycle(page, cycle)
    locate_panel(page, title).locator(".cell").nth(index).hover()
    expect(locate_panel(page, title).locator(".working")).to_have_text(
        expression.replace("*", "\N{MULTIPLICATION SIGN}")
    )


def test_every_idle_pe_is_labeled_in_every_cycle(systolic_page):
    page = systolic_page("--array", "3x2", "--gemm", "2x3x4", "--shadow-weights", "on")
    labels = set()
    for cycle in range(1, int(page.get_by_label("Cycle", exact=True).get_attribute("max")) + 1):
        seek_cycle(page, cycle)
        idle = page.locator(".cell:not(.multiply)").all_text_contents()
        labels.update(idle)
    assert labels == {"load", "fill", "drain", "readout", "pad"}


@pytest.mark.parametrize("dark", [False, True])
def test_phone_can_tap_pe_without_horizontal_scroll(systolic_page, dark):
    page = systolic_page("--array", "4x4", "--gemm", "6x4x4", width=375, dark=dark, touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") != dark
    seek_cycle(page, 5)
    locate_panel(page, TITLES[0]).locator(".cell").nth(1).tap()
    expect(locate_panel(page, TITLES[0]).locator(".explanation")).to_contain_text("operands are in flight")


def test_layer_table_escapes_names(systolic_page, tmp_path):
    name = "</script><img src=x onerror=alert(1)>"
    (tmp_path / "layers.csv").write_text(f"Layer,M,N,K\n{name},8,8,8\nsecond,128,128,128\n")
    page = systolic_page("--layers", tmp_path / "layers.csv")
    expect(locate_panel(page, "Layers").locator("tbody tr")).to_contain_text([name, "510"])
    expect(page.locator(".warnings")).to_contain_text("no animation")
    assert page.locator("img").count() == 0
