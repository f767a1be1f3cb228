"""Alerts on new and regressed failure modes, the modes behind an alert, and the judge's names."""

import json

import pytest

from goldspan_collector.limits import Limits
from goldspan_collector.monitor import AlertsConfig
from goldspan_collector.monitor.webhooks import deliver
from goldspan_stats.failure_modes import is_new
from support import failing
from support.alerting import webhook
from support.collector import eventually, running
from support.servers.openai_server import OpenAIServer, completion
from support.stored import trace_id

QUICK = {"grounding": {"enabled": False}}


def usual(number):
    return f"flight HAT{number} is full" if number % 5 == 0 else None


def mode(collector, words):
    return next(each for each in collector.get("/api/failures") if words in each["title"])


def decide(collector, mode_id, state):
    collector.http.post(f"/api/failures/{mode_id}", json={"state": state}).raise_for_status()
    collector.drain()


def test_a_mode_is_new_only_if_it_starts_late_and_reaches_several_people():
    assert is_new(6, 6, 2000, 100)
    assert not is_new(6, 6, 300, 100)
    assert not is_new(60, 1, 2000, 100)


def test_a_new_mode_alerts_although_the_rate_is_steady_and_a_webhook_gets_no_text():
    def changed(number):
        return f"the zanzibar gateway refused card {number}" if number % 5 == 0 else None

    with running(scorers=QUICK) as collector:
        failing.send(collector, range(200), usual)
        assert collector.get("/api/alerts") == []
        failing.send(collector, range(200, 240), changed, version="1.1")
        new, (alert,) = mode(collector, "zanzibar"), collector.get("/api/alerts")
        assert alert["monitor"] == f"new_failure:{new['id']}"
        assert alert["culprits"] == [{"dimension": "version", "value": "1.1"}]
        (listed,) = alert["failure_modes"]
        assert (listed["title"], listed["baseline"], listed["current"]) == (new["title"], 0, 0.2)
        assert f"/failures/{new['id']}" in collector.http.get(f"/alerts/{alert['id']}").text

        with webhook() as (url, bodies):
            hooks = [{"url": url}, {"url": url, "format": "slack"}]
            deliver(collector.store, AlertsConfig(min_minutes=0, webhooks=hooks))
        assert [new["id"] in json.dumps(body) for body in bodies] == [True, True]
        assert "zanzibar" not in json.dumps(bodies)

        decide(collector, new["id"], "ignored")
        assert collector.get("/api/alerts")[0]["state"] == "resolved"


@pytest.mark.slow
def test_an_alert_on_a_rate_lists_the_mode_that_rose_and_not_the_steady_one():
    def broken(number):
        return usual(number) or f"the database timed out after {number} ms"

    with running(scorers=QUICK) as collector:
        failing.send(collector, range(100), usual)
        failing.send(collector, range(100, 140), broken)
        (alert,) = collector.get("/api/alerts")
        assert alert["monitor"] == "tool_errors"
        titles = [each["title"] for each in alert["failure_modes"]]
        assert titles == ["book: the database timed out after <n>"]


@pytest.mark.slow
def test_a_resolved_mode_regresses_in_a_later_version_only():
    with running(scorers=QUICK) as collector:
        failing.send(collector, range(5), version="0.9")
        failing.send(collector, range(5, 11), usual)
        failing.send(collector, range(11, 15), version="1.1")
        full = mode(collector, "is full")["id"]
        decide(collector, full, "resolved")
        failing.send(collector, [15], usual, version="1.0")
        failing.send(collector, [20], usual, version="0.9")
        assert (mode(collector, "is full")["state"], collector.get("/api/alerts")) == (
            "resolved",
            [],
        )

        failing.send(collector, [25], usual, version="1.1")
        (alert,) = collector.get("/api/alerts", state="firing")
        assert mode(collector, "is full")["state"] == "regressed"
        assert (alert["monitor"], alert["examples"]) == (
            f"regressed_failure:{full}",
            [trace_id(25)],
        )

        decide(collector, full, "resolved")
        assert collector.get("/api/alerts", state="firing") == []
        assert mode(collector, "is full")["state"] == "resolved"


@pytest.mark.slow
def test_the_judge_names_a_cluster_once_and_the_name_goes_with_a_run_that_it_saw(monkeypatch):
    comments = [f"wrong refund amount {more}" for more in ("again", "sent", "today", "paid", "")]
    with OpenAIServer(completion({"title": "Refunds are miscalculated"})) as server:
        monkeypatch.setenv("OPENAI_API_KEY", "scripted-key")
        judge = {"provider": "openai", "model": "gpt-4o-mini", "base_url": f"{server.url}/v1"}
        limits = Limits(erasure_poll_seconds=0.2)
        with running(judge=judge, sampling={"rate": 0}, scorers=QUICK, limits=limits) as collector:
            failing.send(collector, range(5))
            for number, comment in enumerate(comments):
                body = {"name": "thumbs", "value": 0, "comment": comment}
                collector.http.post(f"/api/runs/{trace_id(number)}/feedback", json=body)
            collector.drain()
            collector.collector.namer.name_modes()
            collector.collector.namer.name_modes()
            assert len(server.requests) == 1
            assert mode(collector, "Refunds are miscalculated")["runs"] == 5
            assert collector.store.tuples("SELECT name FROM spend") == [("failure_names",)]

            collector.http.post("/api/erasure?confirm=true", json={"users": ["user-2"]})
            eventually(lambda: collector.get("/api/erasure")["in_tables"] == 0)
            assert mode(collector, "wrong refund amount")["runs"] == 4
            assert not collector.store.tuples("SELECT * FROM failure_name_rows")
