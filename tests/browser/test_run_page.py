"""The `run` page, driven through its controls."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

ZOOM_4X_LABEL = "Zoom 4\N{MULTIPLICATION SIGN}"
UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
SMALL_MODEL = (
    "--layers 12 --d-model 1024 --d-ff 4096 --heads 8 --kv-heads 8 --head-dim 128 --vocab 4096 --seq 1024"
)


def parse_seconds(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def read_column(page, index):
    return page.locator(f"[aria-label=Ops] tbody td:nth-child({index + 1}):not(.more)").all_inner_texts()


@pytest.fixture(scope="module")
def step(tpusim, tmp_path_factory):
    """A sharded training step with a loop over its layers: its page and its report."""
    directory = tmp_path_factory.mktemp("step")
    program, page = directory / "step.hlo", directory / "step.html"
    program.write_text(tpusim("model", "transformer", *SMALL_MODEL.split(), "--batch", 64, "--fsdp", 64))
    return page, json.loads(tpusim("run", program, "--on", "v5p-128", "--html", page, "--json"))


def test_header_shows_step_time_and_bottleneck(open_page, step):
    path, report = step
    page = open_page(path)
    expect(page.locator("h1")).to_have_text(f"{report['name']} on v5p-128")
    expect(page.locator(".summary")).to_have_text(report["summary"])
    assert parse_seconds(page.locator(".value").first.inner_text()) == pytest.approx(
        report["step_time_s"], rel=5e-3
    )
    for chart in ("Roofline", "HBM over time", "Link load"):
        expect(page.get_by_role("img", name=chart)).to_be_visible()


def test_the_op_table_sorts_filters_and_groups(open_page, step):
    path, report = step
    page = open_page(path)
    totals = sorted((op["total_s"] for op in report["ops"]), reverse=True)
    assert [parse_seconds(text) for text in read_column(page, 1)] == pytest.approx(totals[:15], rel=5e-3)

    page.get_by_role("button", name="Name", exact=True).click()
    assert read_column(page, 0)[0][0] == min(op["name"].lower() for op in report["ops"])[0]

    page.get_by_label("Group by").select_option("Category")
    page.get_by_role("button", name="Total").click()
    by_category = Counter()
    for op in report["ops"]:
        by_category[op["category"]] += op["total_s"]
    category, total = by_category.most_common(1)[0]
    assert read_column(page, 0)[0] == category
    assert parse_seconds(read_column(page, 1)[0]) == pytest.approx(total, rel=5e-3)

    page.get_by_label("Filter").fill("no op has this name")
    assert read_column(page, 0) == []


def test_scopes_and_source_lines_group_the_ops(open_page, tpusim, tmp_path):
    op_specs = [
        ("f/jvp(a/b)/mlp/dot", "m.py:1", 4),
        ("f/jvp(a/b)/norm", "m.py:2", 2),
        ("f/loss", "m.py:1", 1),
    ]
    ops = [
        {"name": f"op.{time}", "scope": scope, "source": source, "total_s": time, "count": 1}
        for scope, source, time in op_specs
    ]
    (tmp_path / "r.json").write_text(json.dumps({"format": 1, "command": "run", "ops": ops}))
    tpusim("report", tmp_path / "r.json", "--json", "--html", tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")

    page.get_by_label("Group by").select_option("Scope")
    page.get_by_role("button", name="f", exact=True).press("Enter")
    page.get_by_role("button", name="jvp(a/b)").press("Enter")
    assert read_column(page, 0) == ["f", "jvp(a/b)", "mlp/dot", "norm", "loss"]
    assert [parse_seconds(text) for text in read_column(page, 1)] == [7, 6, 4, 2, 1]

    page.get_by_label("Group by").select_option("Source line")
    assert read_column(page, 0) == ["m.py:1", "m.py:2"]
    assert [parse_seconds(text) for text in read_column(page, 1)] == [5, 2]


def test_the_timeline_zooms_and_selects(open_page, step):
    path, report = step
    page = open_page(path)
    canvas, zoom = page.locator("canvas[tabindex]"), page.locator("[aria-label=Timeline] output")
    expect(canvas).to_have_attribute("width", re.compile(r"\d+"))
    whole = canvas.screenshot()
    canvas.press("+")
    canvas.press("+")
    expect(zoom).to_have_text(ZOOM_4X_LABEL)
    canvas.press("0")
    expect(zoom).to_have_text("")

    # Clicking an op's name centers it on the timeline, so a click at the center selects it again.
    slowest = max(report["ops"], key=lambda op: op["total_s"] * (op["bound"] == "mxu"))
    page.get_by_label("Filter").fill(slowest["name"])
    page.get_by_role("button", name=slowest["name"], exact=True).click()
    expect(page.locator(".details pre")).to_have_text(slowest["text"])
    canvas.press("Escape")
    expect(page.locator(".details")).to_be_empty()
    canvas.click(position={"x": (canvas.bounding_box()["width"] + 44) / 2, "y": 64})
    expect(page.locator(".details .detail-title")).to_have_text(slowest["name"])
    assert canvas.screenshot() != whole


def test_phone_supports_pinch_zoom_without_horizontal_scroll(open_page, step):
    page = open_page(step[0], width=375, dark=True, touch=True)
    expect(page.get_by_role("img", name="Link load")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    canvas = page.locator("canvas[tabindex]")
    canvas.scroll_into_view_if_needed()
    y = canvas.bounding_box()["y"] + 80
    touch = page.context.new_cdp_session(page)
    for kind, spread in (("touchStart", 30), ("touchMove", 60), ("touchMove", 120)):
        fingers = [{"x": 200 + side * spread, "y": y, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    expect(page.locator("[aria-label=Timeline] output")).to_have_text(ZOOM_4X_LABEL)


def test_the_theme_follows_the_system_and_its_button(open_page, step):
    page = open_page(step[0], dark=True)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_role("button", name="theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_chart_is_read_by_keyboard_and_saved_with_its_styles(open_page, step):
    page = open_page(step[0])
    page.get_by_role("img", name="Roofline").focus()
    page.evaluate("new Promise(requestAnimationFrame)")
    page.keyboard.press("ArrowRight")
    assert page.locator(".tooltip .detail-title").inner_text() in {op["name"] for op in step[1]["ops"]}
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save roofline.svg").click()
    text = saved.value.path().read_text()
    dots = ElementTree.fromstring(text).findall("{*}circle")
    assert dots
    assert all(dot.get("fill").startswith("rgb") for dot in dots)
    assert "var(" not in text


def test_a_pipeline_has_a_lane_for_each_stage(tpusim, open_page, tmp_path):
    def measure_timeline_height(stages):
        path = tmp_path / f"{stages}.html"
        flags = f"--layers 4 --on v5p-8 --pipeline {stages} --fsdp 1 --data 1 --tensor 1"
        flags += " --pipeline-schedule gpipe"
        tpusim("run", "llama3-8b", *flags.split(), "--html", path)
        return open_page(path).locator("canvas[aria-label=Timeline]").bounding_box()["height"]

    assert measure_timeline_height(4) - measure_timeline_height(2) == pytest.approx(2 * 43, abs=20)
