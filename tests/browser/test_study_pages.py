"""The pages of `compare`, `collective` and `sweep`, and every page given a damaged report."""

import json
import random
import re

import pytest
from playwright.sync_api import expect

MODEL = "transformer --layers 2 --d-model 512 --d-ff 2048 --heads 4 --vocab 1024 --seq 512 --batch 64"
COMMANDS = {
    "run": f"run {MODEL} --on v5p:2x2x2 --explain",
    "gemm": "gemm 1024x1024x1024 --on v6e-1",
    "compare": f"compare {MODEL} --on v5e-8,v5p-16,v6e-8",
    "collective": "collective all-reduce --bytes 1KiB..1GiB --factor 32 --on v5p-128 --dead-link 1,1,1:x",
    "dragonfly": "collective all-reduce --bytes 1MiB --on v5p:dragonfly:2x3 --dead-link 0:1 --algorithm all",
    "collectives": "compare all-gather --bytes 1KiB..1MiB --factor 32 --on v5e-16,v5p:ring:4",
    "sweep": f"sweep {MODEL} --vary on=v5e-8,v6e-8 --vary hbm.bandwidth=0.5x,1x,2x",
    "plan": f"plan {MODEL} --on v5e-4",
    "serve": "serve llama3-8b --on v6e-1 --request-rate 4 --num-prompts 40",
    "services": "compare llama3-8b --on v5e-1,v6e-1,v6e-4 --request-rate 4 --num-prompts 40",
    "capacity": "plan llama3-8b --on v6e-1,v5e-4 --request-rate 40 --goodput tpot:30 --num-prompts 40",
}
MARKUP = "</script><b>"


@pytest.fixture(scope="module")
def studies(tpusim, tmp_path_factory):
    """For each command, its page and its report."""
    directory = tmp_path_factory.mktemp("studies")
    pages = {name: directory / f"{name}.html" for name in COMMANDS}
    return {
        name: (pages[name], json.loads(tpusim(*line.split(), "--html", pages[name], "--json")))
        for name, line in COMMANDS.items()
    }


@pytest.fixture
def open_report(tpusim, open_page, tmp_path):
    def draw(report):
        (tmp_path / "saved.json").write_text(json.dumps(report))
        tpusim("report", tmp_path / "saved.json", "--json", "--html", tmp_path / "saved.html")
        page = open_page(tmp_path / "saved.html")
        expect(page.locator("footer")).to_be_visible()
        expect(page.locator(".figure:empty")).to_have_count(0)
        return page

    return draw


def map_json(value, change):
    """A copy of a JSON value, with `change` applied to each part of it from the leaves up."""
    if isinstance(value, dict):
        value = {key: map_json(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        value = [map_json(item, change) for item in value]
    return change(value)


def mutate_report(report, change):
    kept = {"format": report["format"], "command": report["command"]}
    return {key: map_json(value, change) for key, value in report.items()} | kept


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "run"])
def test_phone_shows_every_chart_without_horizontal_scroll(open_page, studies, command):
    page = open_page(studies[command][0], width=375, dark=True, touch=True)
    expect(page.locator(".figure:empty")).to_have_count(0)
    assert page.locator(".figure svg").count() >= (1 if command == "plan" else 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not re.search(r"NaN|undefined|Infinity", page.locator("main").text_content())


def test_compare_draws_bars_in_proportion(open_page, studies):
    path, report = studies["compare"]
    chart = open_page(path).get_by_role("img", name="Throughput per chip")
    expect(chart.locator("rect")).to_have_count(3)
    widths = [float(bar.get_attribute("width")) for bar in chart.locator("rect").all()]
    rates = [run["workload"]["tokens_per_s_per_chip"] for run in report["results"]]
    assert [width / widths[0] for width in widths] == pytest.approx([rate / rates[0] for rate in rates])


def test_the_torus_has_every_link_and_marks_the_dead_one(open_page, studies):
    page = open_page(studies["collective"][0])
    torus = page.get_by_role("img", name="Link load")
    expect(torus).to_be_visible()

    def count_half_links(selector):
        return sum(path.get_attribute("d").count("M") for path in torus.locator(selector).all())

    # 64 chips send on 6 links each. Each of 3 axes has 16 rings, with a link that wraps.
    assert count_half_links(".links") == 64 * 6 - 2
    assert count_half_links(".links[stroke-dasharray]") == 3 * 16 * 2
    page.get_by_label("View").select_option("z = 1")
    page.get_by_label("Axis").select_option("x")
    assert count_half_links(".links") == 16 * 2 - 2
    torus.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    cross = torus.locator(".dead").last.bounding_box()
    page.mouse.move(cross["x"], cross["y"] + cross["height"] / 2)
    expect(page.locator(".tooltip")).to_contain_text(re.compile(r"\(1, 1, 1\) → \(2, 1, 1\).*dead"))


def test_a_sweep_plots_every_point_against_either_setting(open_page, studies):
    path, report = studies["sweep"]
    page = open_page(path)
    trend = page.get_by_role("img", name="Trend")
    expect(trend.locator(".line")).to_have_count(2)
    page.get_by_label("Against", exact=True).select_option("on")
    expect(trend.locator(".line")).to_have_count(3)
    expect(trend.locator("circle")).to_have_count(6)
    on_front = sum(row["pareto"] for row in report["rows"])
    expect(page.get_by_role("cell", name="Pareto front")).to_have_count(on_front)


@pytest.mark.parametrize(("front", "key"), [("energy", "pareto_energy_j"), ("area", "pareto_area_mm2")])
def test_sweep_draws_requested_pareto_front(tpusim, open_page, tmp_path, front, key):
    line = f"sweep {MODEL} --on v6e-8 --vary mxu.count=1x,2x,4x --vary hbm.stacks=1x,2x --front {front}"
    rows = json.loads(tpusim(*line.split(), "--html", tmp_path / "s.html", "--json"))["rows"]
    points = [(row["pareto_time_s"], row[key]) for row in rows]
    nondominated = [a for a in points if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in points)]
    chart = open_page(tmp_path / "s.html").get_by_role("img", name=f"{front.title()} against time")
    expect(chart.locator("circle")).to_have_count(6)
    expect(chart.locator("circle[style*=blue]")).to_have_count(len(nondominated))


def test_markup_in_hlo_is_escaped(tpusim, open_page, tmp_path):
    (tmp_path / "m.hlo").write_text(
        "HloModule m\nENTRY e {\n a = f32[512,512] parameter(0)\n"
        f' ROOT r = f32[512,512] exponential(a), metadata={{op_name="{MARKUP}"}}\n}}'
    )
    tpusim("run", tmp_path / "m.hlo", "--on", "v6e-1", "--html", tmp_path / "m.html")
    page = open_page(tmp_path / "m.html")
    page.locator("canvas[tabindex]").press("n")
    expect(page.locator(".details")).to_contain_text(MARKUP)
    expect(page.locator("b")).to_have_text(["tpusim"])


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "gemm"])
def test_markup_in_any_name_is_escaped(open_report, studies, command):
    keywords = {"core", "ici", "dma", "x", "y", "z", "on", "hbm.bandwidth", "serve"}
    report = mutate_report(
        studies[command][1],
        lambda value: MARKUP if isinstance(value, str) and value not in keywords else value,
    )
    page = open_report(report)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    in_table = {"collective": "x", "serve": "latency"}.get(command, MARKUP)  # these two tables hold no names
    expect(page.locator("tbody:not(.stalls *)").first).to_contain_text(in_table)
    expect(page.locator("b")).to_have_text(["tpusim"])


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "gemm"])
def test_corrupt_report_opens(open_report, studies, command):
    generator = random.Random(1)
    invalid_values = [None, 0, -1, 0.5, 1e300, 1e39, 1e-39, "", "constructor", True, [], [[]], {}]
    page = open_report(
        mutate_report(
            studies[command][1],
            lambda value: generator.choice(invalid_values) if generator.random() < 0.1 else value,
        )
    )
    expect(page.locator("h1")).to_be_visible()
