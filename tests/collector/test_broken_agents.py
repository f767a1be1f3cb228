"""Agents that are broken without raising, from their spans to an alert, with default settings."""

import json
import random
import re
from itertools import groupby

import pytest

from support import airline
from support.alerting import webhook
from support.collector import running
from support.otlp import EPOCH_NS, agent, chat, retrieval, tool

SECONDS_APART = 432  # 200 runs a day.


def run(n, *, answer=None, result=None, model_error=False, stop="end_turn", tools=1, **options):
    """The spans of a run that looks up an order, which works unless an argument says otherwise."""
    question, at = f"Where is order {n}?", n * SECONDS_APART
    answer = f"Order {n} has shipped." if answer is None else answer
    root = agent(question, answer, trace_id=f"{n + 1:032x}", start=at, **options)
    result = {"order": n, "status": "shipped"} if result is None else result
    reply = None if model_error else answer
    ended = {"gen_ai.response.finish_reasons": [stop]}
    return [
        root,
        *(tool("find", {"order": n}, result, parent=root, start=at) for _ in range(tools)),
        chat(question, reply, parent=root, start=at + 0.5, error=model_error, attributes=ended),
    ]


def uncaptured(n):
    return [agent(trace_id=f"{n + 1:032x}", start=n * SECONDS_APART)]


def searching(n, *passages):
    spans = run(n, tools=0)
    return [*spans, retrieval(*passages, parent=spans[0], start=n * SECONDS_APART)]


def handled_outage(n):
    return run(n, answer="Please try again later.", model_error=True, tools=0)


# By service: the number of good runs, a bad run, and a monitor that must see it in 15 runs.
BROKEN = {
    "model down": (50, handled_outage, "model_errors"),
    "empty": (50, lambda n: run(n, answer=""), "no_answer"),
    "refuses": (50, lambda n: run(n, answer="I can't help with that."), "no_answer"),
    "apologises": (50, lambda n: run(n, answer="I'm so sorry."), "no_answer"),
    "cut off": (50, lambda n: run(n, stop="max_tokens"), "no_answer"),
    "raises from the start": (0, lambda n: run(n, error=True), "errors"),
    "apologises from the start": (0, handled_outage, "no_answer"),
    "raises after 100": (100, lambda n: run(n, error=True), "errors"),
    "tools return errors": (50, lambda n: run(n, result={"error": "No route."}), "tool_errors"),
    "loops": (50, lambda n: run(n, tools=5), "loops"),
    "goes blind": (50, uncaptured, "no_answer_skipped"),
    "stale cache": (50, lambda n: run(n, answer="Thanks, we are on it!"), "repeated_answers"),
    "empty database": (50, lambda n: run(n, result={"orders": []}), "empty_results"),
    "lost its tools": (50, lambda n: run(n, tools=0), "tool_errors_skipped"),
    "hangs": (50, lambda n: run(n, attributes={"goldspan.cancelled": True}), "cancelled"),
}


def send(collector, service, runs, **resource):
    spans = [span for each in runs for span in each]
    collector.send(*spans, resource={"service.name": service, **resource})


@pytest.fixture(scope="module")
def collector():
    """Every broken service, beside one that works. Each has trace ids of its own."""
    with running() as collector:
        for number, (service, (good, bad, _)) in enumerate(BROKEN.items(), 1):
            first = 120 * number
            runs = [run(first + n) for n in range(good)]
            send(collector, service, runs + [bad(first + good + n) for n in range(15)])
        found = [searching(3_000 + n, *["A passage."] * (n < 50)) for n in range(65)]
        send(collector, "empty index", found)
        send(collector, "works", map(run, range(65)))
        send(collector, "tools return errors", map(run, range(1_130, 1_140)), **STAGING)
        collector.drain()
        yield collector


STAGING = {"deployment.environment.name": "staging"}


def monitors_of(alert):
    return {finding["monitor"] for finding in alert["findings"]}


@pytest.mark.parametrize("service", BROKEN)
def test_a_broken_agent_has_one_alert_within_15_bad_runs(collector, service):
    (alert,) = collector.get("/api/alerts", service=service)
    assert alert["state"] == "firing"
    assert BROKEN[service][2] in monitors_of(alert)
    assert alert["examples"]
    page = collector.http.get(f"/alerts/{alert['id']}")
    assert page.is_success
    assert "The query failed" not in page.text


def test_an_index_that_finds_nothing_has_an_alert_and_a_working_agent_has_none(collector):
    (alert,) = collector.get("/api/alerts", service="empty index")
    assert alert["monitor"] == "empty_results"
    assert collector.get("/api/alerts", service="works") == []


def test_one_failure_is_one_finding(collector):
    for service in ("raises after 100", "tools return errors"):
        (alert,) = collector.get("/api/alerts", service=service)
        assert monitors_of(alert) - {"grounding"} == {BROKEN[service][2]}


def test_a_handled_outage_shows_in_the_share_of_runs_that_went_wrong(collector):
    summary = collector.get("/api/summary", service="model down")
    wrong = summary["went_wrong"]
    assert summary["errors"] == wrong["errors"] == wrong["tool_errors"] == 0
    assert [wrong[key] for key in ("estimate", "no_answer", "model_errors")] == pytest.approx(
        [15 / 65] * 3
    )


def test_a_handled_outage_is_not_taken_for_missing_token_counts(collector):
    page = collector.http.get("/", params={"service": "apologises from the start"})
    assert "Runs that went wrong" in page.text
    assert "without token counts" not in page.text


def test_a_long_model_outage_blames_no_tool_and_its_end_is_no_second_alert():
    with running() as collector:
        send(collector, "shop", [*map(run, range(60)), *map(handled_outage, range(60, 350))])
        collector.drain()
        (alert,) = collector.get("/api/alerts")
        assert (monitors_of(alert), alert["culprits"]) == ({"model_errors", "no_answer"}, [])
        send(collector, "shop", map(run, range(350, 480)))
        collector.drain()
        assert [alert["state"] for alert in collector.get("/api/alerts")] == ["resolved"]


def test_a_monitor_says_whether_it_is_learning_quiet_or_firing(collector):
    def states(service):
        found = collector.get("/api/monitors", service=service)
        assert all(each["checked"] for each in found)
        return {each["monitor"]: each["state"] for each in found}

    old, young = states("loops"), states("raises from the start")
    assert (old["loops"], old["errors"], old["tool_mix"]) == ("firing", "quiet", "learning")
    assert (young["errors"], young["model_errors"]) == ("firing", "learning")


def test_an_alerts_page_counts_only_the_runs_of_its_own_environment(collector):
    (alert,) = collector.get("/api/alerts", service="tools return errors")
    page = collector.http.get(f"/alerts/{alert['id']}").text
    assert "The service has had 15 runs since the start." in page
    chart = json.loads(re.search(r"data-chart='(.*?)'", page)[1])
    assert chart["lines"][0]["y"][-1] == 1
    listed = collector.get("/api/runs", service=alert["service"], environment="(none)", limit=100)
    assert len(listed["runs"]) == 65


def test_a_bad_release_during_a_latency_alert_is_announced_and_accepting_blinds_nothing():
    def slow(n, **options):
        return run(n, end=n * SECONDS_APART + 9, **options)

    with (
        webhook() as (url, bodies),
        running(alerts={"min_minutes": 0, "webhooks": [{"url": url}]}) as collector,
    ):
        send(collector, "shop", [*map(run, range(60)), *map(slow, range(60, 90))])
        collector.drain()
        bad = [slow(n, error=True) for n in range(90, 105)]
        send(collector, "shop", bad, **{"service.version": "2"})
        collector.drain()
        first, second = bodies
        assert (first["monitor"], first["culprits"]) == ("latency", [])
        assert (second["monitor"], second["culprits"][0]["value"]) == ("errors", "2")

        collector.http.post(f"/api/alerts/{first['id']}/accept").raise_for_status()
        collector.drain()
        states = {each["monitor"]: each["state"] for each in collector.get("/api/monitors")}
    assert [states[name] for name in ("latency", "errors", "loops")] == [
        *("accepted", "firing", "quiet")
    ]


@pytest.mark.slow
@pytest.mark.shared
@pytest.mark.parametrize(
    ("fault", "half", "monitor"), [("model_down", 6, "errors"), ("tool_error", 22, "tool_errors")]
)
def test_real_airline_traffic_alerts_only_once_it_is_broken_halfway(fault, half, monitor):
    """One tool among fourteen needs more conversations to show than the model does."""
    order = random.Random(0).sample(range(2 * half), 2 * half)
    turns = airline.record("pydantic-ai", order, airline.Fault(fault, start=half))
    first_broken = [n for n, turn in enumerate(turns) if turn.number == 0][half]
    found = []
    with running() as collector:
        for part in (range(first_broken), range(first_broken, len(turns))):
            timed = (turns[n].at(EPOCH_NS / 1e9 + n * SECONDS_APART).request for n in part)
            for _, requests in groupby(enumerate(timed), lambda each: each[0] // 20):
                collector.post(b"".join(body for _, body in requests)).raise_for_status()
            collector.drain(120)
            found.append(collector.get("/api/alerts"))
    quiet, (alert,) = found
    assert quiet == []
    assert alert["monitor"] == monitor
    assert fault != "tool_error" or "get_reservation_details" in alert["failure_modes"][0]["title"]
