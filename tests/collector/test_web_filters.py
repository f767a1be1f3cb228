"""The filter form and the breakdown, in a browser."""

import re
import time
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from goldspan_collector.http.web import formats
from goldspan_collector.http.web.pages import SCOPE
from goldspan_collector.store import alerts
from goldspan_collector.times import parse_time
from goldspan_stats.drift.incidents import Alert, Finding, Incidents
from support.otlp import EPOCH_NS
from support.tenants import AWKWARD, tenants


@pytest.fixture(scope="module")
def collector():
    with tenants() as running:
        yield running


def menu(page, title):
    return page.locator(f"form.filters label:text-matches('^{title}') > select")


def choose(page, title, text):
    with page.expect_navigation():
        menu(page, title).select_option(label=text)


def query(page):
    return parse_qs(urlsplit(page.url).query)


@pytest.mark.browser
def test_the_form_offers_custom_dimensions_and_only_the_services_values(collector, page):
    page.goto(f"{collector.url}/runs")
    expect(menu(page, "Version").locator("option")).to_have_text(["All", "(none)", "a1", "a2"])
    choose(page, "Tenant", "(none)")
    expect(page.locator("#total")).to_have_text("3")
    choose(page, "Tenant", "acme")
    choose(page, "Plan", "pro")
    choose(page, "Service", "shop")
    expect(page.locator("#total")).to_have_text("20")
    expect(menu(page, "Version").locator("option")).to_have_text(["All", "a1", "a2"])
    assert query(page) == {"service": ["shop"], "slice": ["plan=pro", "tenant=acme"]}

    page.get_by_role("link", name="Reset").click()
    page.get_by_label("User").fill("1042")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("40")


@pytest.mark.browser
def test_the_breakdown_leads_to_a_values_runs(collector, page):
    page.goto(f"{collector.url}/dashboards/breakdown?by=tenant&service=shop")
    expect(page.locator("#breakdown td a").first).to_have_text("acme")
    expect(page.locator(".empty.bad")).to_have_count(0)
    page.locator("#breakdown").get_by_role("link", name=AWKWARD).click()
    expect(page.locator("#total")).to_have_text("2")
    assert query(page)["service"] == ["shop"]


@pytest.mark.browser
def test_a_dashboard_shows_any_of_its_panels_for_each_group(collector, page):
    page.goto(f"{collector.url}/dashboards/cost?service=shop&by=model")
    expect(page.locator(".groups h2")).to_have_text(["cheap 103 runs", "dear 40 runs"])
    expect(page.locator(".groups .stat")).to_have_text(["$0.010", "$0.40"])
    page.locator("#offered").get_by_role("link", name="Tokens", exact=True).click()
    choose(page, "Group by", "tenant")
    acme = page.locator(".groups section", has_text="acme")
    expect(acme.locator(".stat")).to_contain_text("44,000")
    acme.get_by_role("link", name="40 runs").click()
    expect(page.locator("#total")).to_have_text("40")


@pytest.mark.browser
def test_a_category_of_feedback_is_a_filter_that_the_form_keeps(collector, page):
    given = [{"run_id": f"{n:032x}", "name": "complaint", "value": "Too slow"} for n in (1, 2, 3)]
    collector.http.post("/api/feedback", json=given).raise_for_status()
    collector.drain()
    page.goto(f"{collector.url}/runs")
    choose(page, "Feedback", "complaint=too slow")
    choose(page, "Plan", "pro")
    expect(page.locator("#total")).to_have_text("2")
    page.locator(".exchange a").first.click()
    expect(page.locator("#scores code").last).to_be_visible()
    expect(page.locator("#scores")).to_contain_text("under [feedback.complaint].")
    expect(page.locator("#scores")).not_to_contain_text("`")


@pytest.mark.browser
def test_a_panel_says_which_filters_it_cannot_obey(collector, page):
    page.goto(f"{collector.url}/dashboards/drift?service=shop&version=a1&slice=tenant=acme")
    expect(page.locator("#monitors .ignored")).to_contain_text("Not filtered by version or tenant")
    expect(page.locator("#versions .ignored")).to_have_count(0)


@pytest.mark.browser
def test_filters_carry_over_to_alerts(collector, page):
    finding = Finding(monitor="errors", unit="share", baseline=0.1, current=0.4, start_ns=EPOCH_NS)
    for name in ("shop", "billing"):
        alert = Alert(id=name, service=name, environment="", findings=(finding,), opened_ns=1)
        alerts.save(collector.store, Incidents(name, ""), Incidents(name, "", (alert,)))
    page.goto(f"{collector.url}/runs?service=shop&environment=(none)&slice=tenant=acme")
    page.get_by_role("link", name="Alerts").click()
    expect(page.locator("a[href='/alerts/shop']")).to_be_visible()
    expect(page.locator("a[href='/alerts/billing']")).to_have_count(0)
    expect(page.locator(".ignored")).to_contain_text("Not filtered by tenant.")
    expect(menu(page, "Tenant")).to_have_value("tenant=acme")
    assert len(collector.get("/api/alerts", service="billing", since="1h")) == 1
    assert collector.get("/api/alerts", until=EPOCH_NS // 10**9 - 60) == []


@pytest.mark.browser
def test_presets_keep_the_filters_and_a_pin_fixes_the_period(collector, page):
    page.goto(f"{collector.url}/runs?slice=tenant=acme&slice=plan=pro&until=1h")
    page.get_by_role("link", name="7 days").click()
    assert query(page) == {"slice": ["tenant=acme", "plan=pro"], "since": ["7d"]}
    page.get_by_role("link", name="Pin this period").click()
    expect(page.get_by_text("This period is pinned.")).to_be_visible()
    since, until = (parse_time(query(page)[name][0]) for name in ("since", "until"))
    assert query(page)["since"][0].endswith("Z")
    assert (until - since) / 10**9 == pytest.approx(7 * 86_400, abs=60)


@pytest.mark.browser
def test_a_wrong_time_keeps_the_form(collector, browser):
    with browser.new_page() as page:  # The fixture would count the 400 as a fault.
        reply = page.goto(f"{collector.url}/runs?since=yestreday&slice=tenant=acme&errors=true")
        assert reply.status == 400
        expect(page.get_by_text("'yestreday' is not a time")).to_be_visible()
        expect(page.get_by_label("Since")).to_have_value("yestreday")
        page.get_by_label("Since").fill(formats.show(EPOCH_NS + 50 * 10**9, "time"))
        page.keyboard.press("Enter")
        expect(page.locator("#total")).to_have_text("5")


@pytest.mark.parametrize("seconds", [5, 75.3, 300, 7380, 86_400 * 3, 86_400 * 1200, -7200])
def test_every_time_that_a_page_prints_is_accepted(seconds):
    time_ns = (time.time_ns() // 10**9 - round(seconds)) * 10**9
    shown, ago = formats.show(time_ns, "time"), formats.ago(time_ns)
    for text in (shown, f" {shown[:-4]} ", f"{shown} ({ago})"):
        assert parse_time(text) == time_ns
    assert parse_time(f"{shown[:16]} UTC") == time_ns - time_ns % (60 * 10**9)
    assert parse_time(ago) == pytest.approx(time_ns, abs=90 * 10**9)


@pytest.mark.slow
def test_no_page_links_to_an_address_that_is_refused(collector):
    """Follows one link of each kind: the same page, with the same names of parameters."""
    waiting, seen = ["/runs?service=shop&slice=tenant=acme&slice=plan=pro&user=1042"], set()
    while waiting:
        address = waiting.pop()
        reply = collector.http.get(address)
        assert reply.status_code == 200, address
        assert "slice0" not in reply.text, address
        for link in map(unescape, re.findall(r'href="(/[^"#]*)', reply.text)):
            parts = urlsplit(link)
            names = frozenset(parse_qs(parts.query)) - set(SCOPE)
            kind = re.sub(r"[0-9a-f]{12,}", "", parts.path), names
            if kind not in seen and not link.startswith("/static"):
                seen.add(kind)
                waiting.append(link)
    assert {"/alerts", "/failures", "/dashboards/breakdown"} <= {path for path, _ in seen}
