"""The page of `diff`."""

import json
import random
import re

import pytest
from playwright.sync_api import expect
from test_study_pages import MARKUP, mutate_report

LINE = "diff llama3-8b llama3-8b --layers 2 --on v5p-16 --b remat=minimal --fail-above 5%"


@pytest.fixture(scope="module")
def diff(tpusim, tmp_path_factory):
    path = tmp_path_factory.mktemp("diff") / "diff.html"
    return path, json.loads(tpusim(*LINE.split(), "--html", path, "--json"))


@pytest.fixture
def open_diff(tpusim, open_page, tmp_path):
    def draw(report):
        (tmp_path / "diff.json").write_text(json.dumps(report))
        tpusim("report", tmp_path / "diff.json", "--json", "--html", tmp_path / "diff.html")
        return open_page(tmp_path / "diff.html")

    return draw


def locate_changed_ops(page):
    return page.locator("section", has=page.get_by_role("heading", name="Ops that differ"))


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("width", [1280, 375])
def test_summary_and_largest_change_need_no_horizontal_scroll(open_page, diff, width, dark):
    path, report = diff
    page = open_page(path, width=width, dark=dark)
    expect(page.locator(".summary")).to_have_text(report["summary"])
    expect(page.locator(".gate")).to_contain_text("Passed")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert not re.search(r"NaN|undefined|Infinity", page.locator("main").text_content())
    largest = locate_changed_ops(page).locator("tbody tr").first
    expect(largest).to_contain_text(report["ops"][0]["name_a"])
    for heading in page.get_by_role("columnheader", name="Change").all():
        box = heading.bounding_box()
        assert box["x"] + box["width"] <= width


def test_change_bars_are_proportional_and_signed(open_page, diff):
    path, report = diff
    ops = report["ops"][:6]
    bars = locate_changed_ops(open_page(path)).locator(".change-bar > span").all()[:6]
    assert [bar.get_attribute("class") for bar in bars] == [
        "slower" if op["change_s"] > 0 else "faster" for op in ops
    ]
    widths = [bar.bounding_box()["width"] for bar in bars]
    fractions = [abs(op["change_s"] / ops[0]["change_s"]) for op in ops]
    assert [width / widths[0] for width in widths] == pytest.approx(fractions, abs=0.02)


def test_ops_can_be_filtered_and_grouped(open_page, diff):
    path, report = diff
    section = locate_changed_ops(open_page(path))
    section.get_by_label("Group by").select_option("Status")
    expect(section.locator("tbody tr")).to_have_count(len({op["status"] for op in report["ops"]}))
    section.get_by_label("Filter").fill("removed")
    expect(section.locator("tbody tr")).to_have_count(1)
    expect(section.locator(".caption")).to_contain_text(f"{report['by_status']['removed']['ops']} ops")


def test_a_failed_gate_and_a_result_of_release_1_0_are_shown(tpusim, open_diff):
    old = "tests/fixtures/model-run-1.0.json"
    report = json.loads(tpusim("diff", old, "llama3-8b", "--layers", 4, "--json"))
    page = open_diff(report | {"gate": {"passed": False, "reason": "too slow"}})
    expect(page.locator(".gate.alarm")).to_have_text("Failed: too slow")
    expect(page.get_by_role("cell", name="Not listed by A or B")).to_be_visible()
    expect(page.locator(".warnings")).to_contain_text("A lists only its longest-running ops")


def test_markup_is_escaped_and_corrupt_diff_opens(open_diff, diff):
    page = open_diff(mutate_report(diff[1], lambda value: MARKUP if isinstance(value, str) else value))
    expect(locate_changed_ops(page).locator("tbody tr").first).to_contain_text(MARKUP)
    expect(page.locator("b")).to_have_text(["tpusim", "A", "B", "Passed:"])

    generator = random.Random(1)
    invalid_values = [None, 0, -1, 1e300, "", "constructor", True, [], {}]
    page = open_diff(
        mutate_report(
            diff[1], lambda value: generator.choice(invalid_values) if generator.random() < 0.1 else value
        )
    )
    expect(page.locator("footer")).to_be_visible()
