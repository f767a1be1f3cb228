"""A judge that keeps failing is reported, and its verdicts are given once it works."""

import itertools
import time

import pytest

from support.collector import eventually, running
from support.otlp import agent, tool
from support.servers.anthropic_server import AnthropicServer, approve, failure, prompt_of, refusal

NO_CREDIT = failure(400, "Your credit balance is too low.")
TABLES = {"sampling": {"rate": 1}, "judge": {"retries": 0}}


@pytest.fixture
def judge(monkeypatch):
    with AnthropicServer() as server:
        server.models = ["claude-haiku-5-5"]
        server.install(monkeypatch)
        yield server


def send(collector, numbers):
    for n in numbers:
        root = agent("Where is it?", f"Order {n} has shipped.", trace_id=f"{n:032x}")
        collector.send(root, tool("find_order", {"id": n}, {"status": "shipped"}, parent=root))
    collector.drain()


def without_pauses(collector):
    hours = itertools.count(time.time(), 3600)
    collector.collector.judging.retries.clock = lambda: next(hours)


def verdicts(collector):
    collector.collector.run_stages(60)
    return collector.get("/api/summary")["rates"]["hallucination"]["n"]


def firing(collector):
    collector.collector.run_stages(60)
    alerts = collector.get("/api/alerts", state="firing")
    return [alert for alert in alerts if alert["service"] == "goldspan"]


def test_no_credit_gives_a_log_line_a_metric_an_alert_and_a_finding(judge, caplog):
    judge.otherwise = NO_CREDIT
    with running(**TABLES) as collector:
        send(collector, range(1, 7))

        (alert,) = eventually(lambda: firing(collector))
        finding = collector.get("/api/doctor")["checks"]["judge"]
        metrics = collector.http.get("/metrics").text
        assert all(
            "credit balance is too low" in str(each) for each in (alert, finding, caplog.text)
        )
        assert finding["status"] == "failed"
        assert 'goldspan_judge_failing{scorer="hallucination"} 1' in metrics
        assert (
            'goldspan_judge_failures_total{cause="rejected",scorer="hallucination"} 0'
            not in metrics
        )

        judge.otherwise = approve
        without_pauses(collector)

        eventually(lambda: verdicts(collector) == 6)
        eventually(lambda: not firing(collector))
        assert (
            'judge_verdicts_total{scorer="hallucination"} 6' in collector.http.get("/metrics").text
        )


def test_a_restart_with_the_right_key_gives_the_missed_verdicts(judge, store):
    judge.otherwise = failure(401, "The key is invalid.")
    with running(store, **TABLES) as collector:
        send(collector, range(1, 5))
        eventually(lambda: firing(collector))

    judge.otherwise = approve
    with running(store, **TABLES) as collector:
        without_pauses(collector)
        eventually(lambda: verdicts(collector) == 4)
        eventually(lambda: not firing(collector))


def test_billed_refusals_are_reported_and_not_tried_again(judge):
    judge.otherwise = refusal("general_harms")
    with running(**TABLES) as collector:
        without_pauses(collector)
        send(collector, range(1, 6))

        assert "refuses to judge" in str(eventually(lambda: firing(collector)))
        assert len(judge.requests) == 5


def test_one_run_that_alone_is_rejected_is_given_up_and_opens_no_alert(judge):
    judge.otherwise = lambda request: (
        failure(400, "Odd input.") if "Order 1 has" in prompt_of(request) else approve(request)
    )
    numbers = itertools.count(2)
    with running(**TABLES) as collector:
        send(collector, [1])
        collector.store.execute(
            "INSERT INTO score_rows SELECT * REPLACE (written + 5 AS written, 7 AS attempts) "
            "FROM score_rows FINAL WHERE name = 'hallucination'"
        )

        def is_given_up():
            send(collector, [next(numbers)])
            without_pauses(collector)
            collector.collector.run_stages(60)
            collector.collector.judging.retries.clock = time.time
            return collector.score("hallucination", f"{1:032x}")["cause"] == "gave_up"

        eventually(is_given_up)
        assert firing(collector) == []
