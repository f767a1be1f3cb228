"""Failure modes on the demo's data: in a browser, and through the manual's commands."""

import re

import pytest
from playwright.sync_api import expect

from support.collector import running
from support.demo import demo_store
from support.docs import run_page, warm_start

pytestmark = pytest.mark.slow  # These tests need the whole demo to have run.

VOUCHER = "Unsupported amount: I have added a <n> voucher to your account"


@pytest.fixture(scope="module")
def demo():
    with demo_store() as store, running(store) as collector:
        yield collector


def test_the_demo_has_several_kinds_and_one_that_is_new_in_the_bad_release(demo):
    modes = demo.get("/api/failures")
    assert {"tool_error", "no_answer", "unsupported_claim"} <= {mode["kind"] for mode in modes}
    assert "find_order: there is no order <n>" in [mode["title"] for mode in modes]
    assert (modes[0]["title"], modes[0]["first_version"]) == (VOUCHER, "1.5.0")


@pytest.mark.browser
def test_from_the_alert_to_its_failure_mode_and_an_example(demo, page):
    page.set_default_timeout(90_000)
    (alert,) = demo.get("/api/alerts")
    page.goto(demo.url)
    expect(page.locator("#failure-modes")).to_contain_text(VOUCHER)
    page.locator("#firing").get_by_role("link", name=alert["monitor"]).click()
    page.locator("#modes a").first.click()

    page.wait_for_url(re.compile("/failures/"))
    expect(page.locator("h1")).to_contain_text(VOUCHER)
    expect(page.locator("#slices a").first).to_have_text("version 1.5.0")
    page.locator("#examples .example a").first.click()

    page.wait_for_url(re.compile("/runs/"))
    expect(page.locator("mark").first).to_contain_text("voucher")


@pytest.mark.timeout(600)
def test_the_manual_goes_from_a_mode_to_a_red_gate_a_fix_and_a_green_one(demo, tmp_path):
    with warm_start() as start:
        run_page("docs/failures.md", tmp_path, env={"GOLDSPAN_URL": demo.url}, start=start)
