"""Evaluations sent to a collector, and the canary's alert."""

import json
import time

import pytest

from goldspan_collector.limits import Limits
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.result import Outcome, Result
from support import run_goldspan
from support.collector import running


@pytest.fixture
def collector():
    with running() as collector:
        yield collector


def send(collector, hour, version, *, broken=0, status="failed", canary=True):
    results = tuple(
        Result(
            id=f"case-{n}",
            fingerprint=str(n),
            attempts=(Outcome(status=status if n < broken else "passed"),),
        )
        for n in range(40)
    )
    when = time.time() - (24 - hour) * 3600
    sent = Evaluation(
        agent="live", version=version, results=results, metrics={}, checks=(), time=when
    )
    reply = collector.http.post("/api/evaluations", params={"canary": canary}, json=sent.to_json())
    reply.raise_for_status()
    collector.drain()
    return collector.get("/api/alerts")


def test_the_command_stores_its_results_apart_from_production(collector, tmp_path):
    (tmp_path / "shop.py").write_text("def answer(question): return 'We open at nine.'")
    cases = [{"input": "When?", "expected_keywords": [word]} for word in ("nine", "ten")]
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    options = ["--agent", "shop:answer", "--version", "2.0", "--json", "--collector", collector.url]
    printed = json.loads(run_goldspan("eval", "cases.json", *options, cwd=tmp_path).stdout)
    collector.http.post("/api/evaluations", json=printed).raise_for_status()

    (stored,) = collector.get("/api/evaluations")
    assert (stored["version"], stored["cases"], stored["passed"]) == ("2.0", 2, 1)
    assert (stored["canary"], stored["gate_passed"]) == (False, False)
    assert collector.get(f"/api/evaluations/{stored['id']}") == printed
    assert collector.settle()["runs"] == 0
    assert collector.http.post("/api/evaluations", json={"id": 1}).status_code == 400


def test_a_canary_fires_once_on_a_regression_and_resolves(collector):
    assert send(collector, 0, "1.0", broken=1) == []
    assert send(collector, 1, "1.1", broken=20, canary=False) == []
    assert send(collector, 2, "1.0", broken=20, status="unscored") == []

    send(collector, 3, "1.1", broken=20)
    (alert,) = send(collector, 4, "1.1", broken=20)
    assert (alert["state"], alert["current"]) == ("firing", 0.5)
    assert alert["culprits"] == [{"dimension": "version", "value": "1.1"}]

    assert [alert["state"] for alert in send(collector, 5, "1.2", broken=1)] == ["resolved"]


def test_a_regression_that_outlasts_the_rounds_that_are_read_still_fires():
    with running(limits=Limits(evaluation_rounds=2)) as collector:
        send(collector, 0, "1.0")
        send(collector, 1, "1.1", broken=20)
        assert [alert["state"] for alert in send(collector, 2, "1.1", broken=20)] == ["firing"]


def test_an_accepted_regression_is_the_canarys_new_baseline(collector):
    send(collector, 0, "1.0")
    (alert,) = send(collector, 1, "1.1", broken=15)
    collector.http.post(f"/api/alerts/{alert['id']}/accept").raise_for_status()

    assert [alert["state"] for alert in send(collector, 2, "1.1", broken=15)] == ["resolved"]
    assert send(collector, 3, "1.2", broken=40)[0]["state"] == "firing"
