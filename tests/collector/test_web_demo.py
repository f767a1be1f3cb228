"""The pages on the demo's data."""

import json
import re
import time
from html import unescape

import pytest
from playwright.sync_api import expect

from goldspan_dashboards.boards import DASHBOARDS
from support.collector import eventually, running
from support.demo import demo_store

pytestmark = pytest.mark.slow  # These tests need the whole demo to have run.

HOUR_MS = 3_600_000
PATIENCE_MS = 90_000  # A loaded machine is slow to draw charts.

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def page(page):
    page.set_default_timeout(PATIENCE_MS)
    return page


@pytest.fixture(scope="module")
def demo():
    with demo_store() as store, running(store) as collector:
        (collector.alert,) = collector.get("/api/alerts")
        yield collector


@pytest.mark.parametrize("board", DASHBOARDS, ids=lambda board: board.id)
def test_a_dashboard_draws_every_panel_and_says_that_it_is_scripted(demo, board):
    page = unescape(demo.http.get(f"/dashboards/{board.id}").raise_for_status().text)
    assert re.findall(r'<section id="([\w-]+)" class="card panel', page) == [
        panel.id for panel in board.panels
    ]
    assert all(panel.description in page for panel in board.panels)
    assert "The query failed" not in page
    assert not re.search(r">\d\.\d{9}", page), "a figure is not rounded"
    assert "Scripted demo data" in page


def test_the_overview_has_the_figures_of_the_api(demo):
    page = demo.http.get("/", params={"version": "1.5.0"}).text
    summary = demo.get("/api/summary", version="1.5.0")
    rate = summary["rates"]["hallucination"]
    stats = re.findall(r'<p class="stat">(\S+)', page)
    shares = [f"{each['estimate']:.1%}" for each in (summary["went_wrong"], rate)]
    assert stats[:4] == [*shares, "700", f"${summary['cost_usd']:.2f}"]
    assert f"{rate['low']:.1%} to {rate['high']:.1%}" in page


def test_a_chart_ends_with_its_period_and_knows_its_unfinished_interval(demo):
    until = (time.time_ns() // 10**6 // HOUR_MS - 1) * HOUR_MS + 60_000
    page = demo.http.get("/", params={"since": until - 3 * HOUR_MS, "until": until}).text
    chart = json.loads(re.findall("data-chart='(.*?)'", page)[-1])
    assert chart["intervals"][0][0] == chart["range"][0]
    assert chart["intervals"][-1] == [until - 60_000, until]
    assert chart["step"] > 60_000


def test_the_other_pages_say_that_they_are_scripted(demo):
    example = demo.run(demo.alert["examples"][0])
    for path in (
        *("/runs", "/alerts", "/coverage", "/labels", f"/alerts/{demo.alert['id']}"),
        *(f"/runs/{example['trace_id']}", f"/conversation?session={example['session_id']}"),
    ):
        assert "Scripted demo data" in demo.http.get(path).raise_for_status().text, path


@pytest.mark.browser
def test_from_the_alert_to_its_culprit_an_example_and_a_saved_label(demo, page):
    page.goto(demo.url)
    expect(page.locator(".chart .xtick:visible").last).to_be_visible()  # One at the edge is hidden.
    expect(page.locator("#firing")).to_contain_text("version = 1.5.0")
    page.locator("#firing").get_by_role("link", name=demo.alert["monitor"]).click()

    expect(page.locator("#since")).to_contain_text(demo.alert["started"][11:19] + " UTC")
    expect(page.locator("#examples mark").first).to_be_visible()
    page.locator("#culprits").get_by_role("link", name="version 1.5.0").click()

    expect(page.locator("[name=version]")).to_have_value("1.5.0")
    expect(page.get_by_label("Failed scorer")).to_have_value(demo.alert["monitor"])
    expect(page.locator("[data-title=Service]")).to_have_text(["scripted-demo 1.5.0"] * 50)
    page.locator("tr", has_text=re.compile("grounding hallucination")).locator("a").first.click()

    page.wait_for_url(re.compile("/runs/[0-9a-f]{32}$"))
    trace_id = page.url[-32:]
    (invented,) = demo.score("hallucination", trace_id)["details"]["unsupported"]
    assert invented["text"] in "".join(page.locator(".assistant mark").all_inner_texts())
    expect(page.locator(".claim").last).to_contain_text("Nearest evidence")
    expect(page.locator("#steps .step").first).to_have_text("agent answer")
    command = f"goldspan replay {trace_id} --collector {demo.url} --agent module:function"
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == command

    page.get_by_label("Comment").fill("Nobody promised that.")
    page.get_by_role("button", name="Fails").click()
    expect(page.get_by_role("status")).to_contain_text("fails hallucination")
    (label,) = demo.get(f"/api/runs/{trace_id}/labels")
    assert (label["passed"], label["comment"]) == (False, "Nobody promised that.")


@pytest.mark.browser
def test_the_queue_is_worked_by_keyboard_and_hides_every_verdict(demo, page):
    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)
        # The tag of a tool that failed is evidence, and no verdict.
        verdicts = "mark, .tag:not(summary .tag), #scores, main a[href^='/runs']"
        assert page.locator(verdicts).count() == 0
        assert "invented" not in page.content()
        return re.search("[0-9a-f]{32}", page.locator(".verdict").get_attribute("action"))[0]

    def label(trace_id):
        (found,) = demo.get(f"/api/runs/{trace_id}/labels")
        return found["passed"], found["comment"]

    page.goto(f"{demo.url}/labels")
    skipped = press("d")
    first = press("s")
    page.keyboard.type("cnot yes")  # Keys that are typed into the comment give no verdict.
    page.keyboard.press("Escape")
    second = press("n")
    assert label(first) == (False, "not yes")
    assert press("b") == first
    assert press("y") == second
    assert label(first) == (True, "not yes")
    assert len({skipped, first, second}) == 3
    assert page.locator("#waiting").inner_text() == "49"


@pytest.mark.browser
def test_on_a_phone_in_the_dark_a_filtered_chart_leads_to_its_runs(demo, page):
    def fits():
        page.wait_for_load_state()
        return page.evaluate("document.documentElement.scrollWidth") == 390

    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{demo.url}/coverage")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 21, 19)"
    page.get_by_text("Period and filters").click()
    page.get_by_label("Intent").select_option("refund")
    page.wait_for_url("**/coverage?intent=refund")
    assert fits()

    page.get_by_role("link", name="Cost", exact=True).click()
    area = page.locator("#cost-by-model .nsewdrag")
    chart = json.loads(page.locator("#cost-by-model [data-chart]").get_attribute("data-chart"))
    filled = [each for each, y in zip(chart["intervals"], chart["lines"][0]["y"], strict=True) if y]
    (start, end), middle = chart["range"], sum(filled[len(filled) // 2]) / 2

    def point(y):
        return {"x": area.bounding_box()["width"] * (middle - start) / (end - start), "y": y}

    def shows_its_time():  # Plotly ignores the pointer until it has drawn the chart.
        for y in (20, 30):
            area.hover(position=point(y))
        return "UTC" in page.locator("#cost-by-model .hoverlayer").text_content()

    eventually(shows_its_time, first_pause=0.1)
    assert fits()
    area.click(position=point(30))
    page.wait_for_url("**/runs?*")
    assert 0 < int(page.locator("#total").inner_text()) < 50
    assert set(page.locator("[data-title=Intent]").all_inner_texts()) == {"refund"}
    assert fits()

    page.locator(".exchange a").first.click()
    page.wait_for_url("**/runs/*")
    assert fits()
