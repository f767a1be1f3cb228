"""The pages, the run list and coverage, on traffic made for the purpose."""

import inspect
import json
import re
import time
from html import unescape

import pytest
from playwright.sync_api import expect

from goldspan_collector.http.web import formats
from goldspan_collector.http.web.waterfall import MAX_STEPS, waterfall
from goldspan_collector.monitor.meanings import MEANINGS
from goldspan_collector.store import StoreError, alerts, panels, retention
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_scorers import Score
from goldspan_stats.drift.incidents import Alert, Finding, Incidents
from goldspan_stats.drift.metrics import BUILT_IN
from goldspan_stats.drift.traffic import Slice
from goldspan_traces.run import Step
from support.collector import running
from support.otlp import EPOCH_NS, agent, chat, retrieval, tool

MARKUP = """'"></script></textarea><img src=x onerror=alert(1)><a href="//x.test">{{7*7}}%{x}\\"""
HOSTILE = f"{99:032x}"
QUESTIONS = [
    *["Where is my order 7?"] * 2,
    *["How do I reset my password?"] * 3,
    "Ist die Größe verfügbar?",
    "Hello!",
]


def key(number):
    return f"{number:032x}"


def text_of(reply):
    return " ".join(unescape(re.sub("<[^>]*>", " ", reply.text)).split())


def quoting(run):
    """Quotes with wrong offsets, overlapping, not to the letter, and not at all."""
    quotes = [{"text": "It has", "start": 5, "reason": MARKUP}, "has shipped", "unsaid", 7, {}]
    return Score(passed=False, reason=MARKUP, details={"unsupported": quotes})


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    cases = [{"id": "track", "input": QUESTIONS[0]}, {"id": MARKUP, "input": f"Refund {MARKUP}"}]
    (folder / "cases.json").write_text(json.dumps([c | {"expected_intent": MARKUP} for c in cases]))
    (folder / "web_checks.py").write_text(
        f"from goldspan_scorers import Score\nMARKUP = {MARKUP!r}\n{inspect.getsource(quoting)}"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        scorers = {"quoting": {"use": "web_checks:quoting"}}
        known = {"path": folder / "cases.json"}
        with running(cases=known, scorers=scorers, redaction={"emails": True}) as collector:
            _send(collector)
            yield collector


def _send(collector):
    spans = []
    for number, question in enumerate(QUESTIONS, start=1):
        own = {"gen_ai.conversation.id": "a/../b" if number in (3, 4) else f"chat-{number}"}
        answer = "It has shipped. It costs $93.50."
        top = agent(question, answer, trace_id=key(number), start=number // 2, attributes=own)
        spans += [top, retrieval("The order has shipped. It costs $12.00.", parent=top)]
        spans += [tool("reset", {}, "no", parent=top, error=True)] if number == 5 else []
    spans.append(agent("Again", trace_id=key(8), attributes={"goldspan.origin": "replay"}))
    collector.send(*spans, resource={"service.version": "1"})

    names = ("goldspan.intent", "gen_ai.conversation.id", "user.id", "goldspan.prompt_version")
    top = agent(
        *(f"Refund {MARKUP}", f"It has shipped for $5. {MARKUP}"),
        name=MARKUP,
        trace_id=HOSTILE,
        start=600,
        error=True,
        attributes=dict.fromkeys(names, MARKUP),
    )
    inner = chat(model=MARKUP, parent=top), tool(MARKUP, MARKUP, MARKUP, parent=top)
    resource = ("service.name", "service.version", "deployment.environment.name")
    collector.send(
        top, *inner, retrieval(MARKUP, parent=top), resource=dict.fromkeys(resource, MARKUP)
    )
    collector.drain()


@pytest.fixture(scope="module")
def overview(collector):
    return collector.http.get("/").raise_for_status()


def raise_alert(collector, monitor, service="elsewhere", **fields):
    finding = Finding(monitor=monitor, baseline=0.1, current=0.5, start_ns=EPOCH_NS, **fields)
    alert = Alert(
        id=f"{time.time_ns():x}", service=service, environment="", findings=(finding,), opened_ns=1
    )
    alerts.save(collector.store, Incidents(service, ""), Incidents(service, "", (alert,)))
    return f"/alerts/{alert.id}"


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({}, [99, 7, 6, 5, 4, 3, 2, 1]),
        ({"text": "PASSWORD shipped"}, [5, 4, 3]),
        ({"text": "GRÖßE"}, [6]),
        ({"text": "%_"}, []),
        ({"text": key(2)}, [2]),
        ({"text": MARKUP}, [99]),
        ({"service": MARKUP, "model": MARKUP, "user": MARKUP}, [99]),
        ({"errors": "true"}, [99, 5]),
        ({"slice": "tool=reset"}, [5]),
        ({"slice": f"prompt_version={MARKUP}"}, [99]),
        ({"slice": "plan=pro"}, []),
        ({"case": "track", "failed": "grounding"}, [2, 1]),
        ({"failed": "hallucination"}, []),  # A skipped score is no failure.
        ({"session": "a/../b"}, [4, 3]),
        ({"origin": "replay"}, [8]),
        ({"since": EPOCH_NS // 10**9 + 1, "until": EPOCH_NS // 10**9 + 2}, [3, 2]),
    ],
)
def test_the_run_list_is_filtered_by_its_address(collector, query, numbers):
    listed = collector.get("/api/runs", **query)
    assert [run["trace_id"] for run in listed["runs"]] == [key(n) for n in numbers]
    assert listed["total"] == len(numbers)


def test_paging_gives_each_run_once_even_among_runs_of_one_moment(collector):
    seen, place = [], {}
    for _ in range(4):
        listed = collector.get("/api/runs", limit=2, **place)
        seen, place = seen + listed["runs"], {"after": listed["next"]}
    assert place == {"after": None}
    assert seen == collector.get("/api/runs")["runs"]


def test_old_data_is_shown_by_default_and_without_a_judge_no_rate_is_claimed(overview):
    page = text_of(overview)
    assert "so this shows the day up to it" in page
    assert re.search(r"% Suspect answers \(classifier\)", page)
    assert "<small>Hallucination rate</small>" not in overview.text
    assert "Scripted" not in page


def test_a_run_marks_what_scorers_quote_and_shows_the_evidence_and_its_case(collector):
    reply = collector.http.get(f"/runs/{key(1)}")
    answer = re.search(r'Agent</span><div class="said">(.*?)</div>', reply.text)[1]
    merged = answer.replace("</mark><mark>", "")
    assert merged == "<mark>It has shipped</mark>. <mark>It costs $93.50.</mark>"
    page = text_of(reply)
    assert re.search(r"It costs \$93.50. Nearest evidence It costs \$12", page, re.IGNORECASE)
    assert f"The judge's reasoning {MARKUP}" in page
    assert f"Case track Similarity 1 Input {QUESTIONS[0]}" in page


def test_a_labels_comment_is_redacted_as_the_collector_is_configured(collector):
    form = {"scorer": "grounding", "verdict": "fail", "comment": "Ask kim@example.com"}
    collector.http.post(f"/labels/{key(2)}", data=form)
    assert collector.get(f"/api/runs/{key(2)}/labels")[0]["comment"].startswith("Ask [EMAIL_")


def test_a_conversation_has_its_turns_in_order(collector):
    page = collector.http.get("/conversation", params={"session": "a/../b"}).text
    assert re.findall(r'href="/runs/(\w+)"', page) == [key(3), key(4)]


def test_coverage_groups_the_requests_that_no_case_covers(collector):
    found = collector.get("/api/coverage", service="support")
    assert (found["runs"], found["uncovered"], found["sampled"]) == (7, 5, False)
    assert [round(7 * each["share"], 6) for each in found["clusters"]] == [3, 1]
    assert "password" in found["clusters"][0]["terms"]
    assert found["clusters"][1]["examples"] == [
        {"id": key(6), "trace_id": key(6), "text": QUESTIONS[5]}
    ]
    assert found["no_request_share"] == pytest.approx(1 / 7)
    assert [(case["id"], case["runs"]) for case in found["cases"]] == [("track", 2), (MARKUP, 0)]
    assert collector.get("/api/coverage", service="none")["uncovered_share"] is None


def test_the_shares_of_a_sample_still_add_up_to_what_is_uncovered(collector):
    with collector.limited(coverage_runs=3):
        found = collector.get("/api/coverage", limit=1)
    parts = sum(each["share"] for each in found["clusters"]) + found["other_share"]
    assert found["sampled"]
    assert parts + found["no_request_share"] == pytest.approx(5 / 8)


@pytest.mark.parametrize(
    ("monitor", "figure"),
    [
        *[("errors_limit", "Error rate"), ("silence", "Silence")],
        *[(name, f"Failure rate of {name}") for name in ("canary:live", "my_check")],
    ],
)
def test_any_kind_of_alert_has_a_page(collector, monitor, figure):
    path = raise_alert(collector, monitor)
    page = text_of(collector.http.get(path).raise_for_status())
    assert f"{figure} is at 50.0%" in page
    assert "10.0% → 50.0%" in page
    assert "No slice stands out" in page


def test_an_alert_is_accepted_on_its_page(collector):
    path = raise_alert(collector, "errors_limit")
    accepted = collector.http.post(f"{path}/accept", follow_redirects=True)
    assert "Accept the change" not in accepted.text
    assert collector.get(f"/api{path}")["accepted"]


def test_every_monitor_has_a_meaning_and_a_panel():
    assert set(BUILT_IN) <= MEANINGS.keys()
    panel_ids = {panel.id for board in DASHBOARDS for panel in board.panels}
    assert {meaning.panel for meaning in MEANINGS.values()} <= panel_ids


@pytest.mark.browser
def test_markup_and_script_in_traced_text_show_as_text(collector, page):
    culprits = Slice("version", MARKUP), Slice(MARKUP, MARKUP)
    alert = raise_alert(collector, MARKUP, MARKUP[:-1], culprits=culprits, examples=(HOSTILE,))
    collector.http.post("/labels/draw", params={"scorer": "quoting"})
    page.on("dialog", lambda dialog: pytest.fail(dialog.message))

    def check():
        assert MARKUP in page.locator("main").inner_text(), page.url
        assert page.locator("img, .chart a, a[href^='//']").count() == 0

    for path in ("/runs", "/alerts", alert, f"/labels?again={HOSTILE}", f"/runs/{HOSTILE}"):
        page.goto(collector.url + path)
        check()
    page.get_by_role("link", name="Whole conversation").click()
    page.wait_for_url("**/conversation?*")
    check()
    page.goto(collector.url)
    legend = page.locator("#volume-by-version .legendtext").first
    assert legend.text_content() == MARKUP
    check()
    page.get_by_label("Version", exact=False).first.select_option(MARKUP)
    page.wait_for_url("**/?version=*", wait_until="commit")  # Its charts are not needed.
    expect(page.locator("#volume .stat")).to_have_text("1", timeout=30_000)


@pytest.mark.slow
def test_the_other_dashboards_take_every_filter_at_once_and_escape_markup(collector):
    params = dict.fromkeys(("service", "model", "intent", "user"), MARKUP)
    params["slice"] = f"prompt_version={MARKUP}"
    for path in ("/coverage", *(f"/dashboards/{board.id}" for board in DASHBOARDS[1:])):
        own = {"trace": MARKUP} if path.endswith("tools") else {}
        reply = collector.http.get(path, params=params | own)
        assert "<img" not in reply.raise_for_status().text
        assert "The query failed" not in reply.text
        assert not re.search(">(not_enough_data|all_runs|no_api_key)", reply.text), "a raw code"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/?since=yesterdayish", 400, "is not a time"),
        ("/?since=1h&until=2h", 400, "is not earlier than until"),
        ("/runs?after=7", 400, "After:"),
        ("/runs?slice=tool", 400, "DIMENSION=VALUE"),
        ("/labels?scorer=groundng", 400, "grounding"),
        ("/runs/short", 404, "32 hexadecimal digits"),
        (f"/runs/{key(50)}", 404, "no such run"),
        ("/alerts/none", 404, "no alert"),
        ("/dashboards/none", 404, "no dashboard"),
        ("/conversation?session=", 404, "No run belongs"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(collector, path, status, cause):
    reply = collector.http.get(path)
    assert (reply.status_code, reply.headers["content-type"][:9]) == (status, "text/html")
    assert cause in text_of(reply)


def test_a_failing_panel_or_a_broken_configuration_is_named_and_the_rest_stands(
    collector, monkeypatch
):
    def rows(store, panel, *scope, real=panels.rows):
        if panel.id == "cost":
            raise StoreError("out of memory")
        return real(store, panel, *scope) if panel.id == "errors" else []

    monkeypatch.setattr(panels, "rows", rows)
    monkeypatch.setattr(collector.collector, "config_fault", "It is not TOML.")
    page = collector.http.get("/").raise_for_status().text
    assert page.count("The query failed") == 1
    assert "data-chart" in page
    assert re.search("last good configuration is in use.*It is not TOML", page)


def test_scripts_come_from_the_collector_and_may_be_kept(collector, overview):
    assert "unsafe" not in overview.headers["content-security-policy"]
    plotly = collector.http.get(re.search(r'src="(/static/plotly[^"]+)', overview.text)[1])
    assert "immutable" in plotly.headers["cache-control"]
    assert "plotly.js" in plotly.text[:100]
    assert collector.http.get("/static/assets.py").status_code == 404


def test_pages_say_why_there_is_nothing_to_read_before_a_first_trace_and_after_expiry():
    with running() as empty:
        for path in ("/runs", "/coverage", "/"):
            page = text_of(empty.http.get(path).raise_for_status())
            assert f'endpoint="{empty.url}"' in page
        assert "No answer was checked" in page
        assert "nothing to label" in empty.http.get("/labels").text
        assert "No alert has fired" in empty.http.get("/alerts").text

        empty.send(agent("Hi", "Bye", trace_id=key(1), attributes={"gen_ai.conversation.id": "c"}))
        empty.drain()
        alert = raise_alert(empty, "errors", examples=(key(1),))
        retention.expire_content(empty.store, int(time.time()) + 60)
        for path in ("/runs", "/runs?text=Hi", f"/runs/{key(1)}", "/conversation?session=c", alert):
            page = text_of(empty.http.get(path).raise_for_status())
            assert "has expired" in page, path
            assert not re.search("was recorded|--collector", page), path


def test_a_waterfall_puts_steps_under_their_parents_and_loses_none():
    def step(name, parent, start, end):
        return Step(span_id=name, parent_id=parent, name=name, start_ns=start, end_ns=end)

    steps = [step("top", "gone", 0, 100), step("a", "top", 0, 60), step("b", "top", 10, 20)]
    steps += [step("in a", "a", 50, 60), step("ring", "ring", 100, 90)]
    assert [(b.step.name, b.depth, b.left, b.width) for b in waterfall(steps).bars] == [
        *[("top", 0, 0, 100), ("a", 1, 0, 60), ("in a", 2, 50, 10)],
        *[("b", 1, 10, 10), ("ring", 0, 99.5, 0.5)],
    ]
    chain = [step(str(n), str(n - 1), n, n + 1) for n in range(10_000)]
    assert waterfall(chain).left_out == 10_000 - MAX_STEPS


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        *[(None, "usd", "–"), (float("nan"), "share", "–"), (0, "usd", "$0.00")],
        *[(0.000999, "usd", "$0.0010"), (-1234.5, "usd", "-$1,234.50"), (0.0004, "share", "0.04%")],
        (0.00001, "share", "<0.01%"),
        *[(999.7, "ms", "1 s"), (0.25, "ms", "0.25 ms"), (7260, "seconds", "2 h 1 min")],
        *[(1500.2, "tokens", "1,500 tokens"), (EPOCH_NS, "time", "2026-09-21 14:13:20 UTC")],
    ],
)
def test_figures_are_readable_and_unknown_is_not_zero(value, unit, shown):
    assert formats.show(value, unit) == shown


def test_backticks_become_code_and_markup_stays_text():
    assert formats.with_code("<b> in `a<b` or `") == "&lt;b&gt; in <code>a&lt;b</code> or `"
