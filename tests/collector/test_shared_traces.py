"""Real programs that put many agent calls in one trace: a job, a socket, and two services."""

import json

import pytest

from support.collector import eventually, running
from support.servers.anthropic_server import AnthropicServer
from support.shared_traces import program

pytestmark = pytest.mark.slow


def check_job(collector):
    summary = collector.settle()
    runs = collector.get("/api/runs", limit=1000)["runs"]
    assert (summary["runs"], summary["errors"], len({r["trace_id"] for r in runs})) == (200, 100, 1)
    for run in runs:
        number = int(run["user_id"].removeprefix("user-"))
        assert run["input"] == f"question {number}" + ", which will fail" * (number % 2)
        assert run["output"] == (None if number % 2 else f"The answer to {run['input']} is yes.")
    return {run["input"]: run["id"] for run in runs}


def test_a_job_over_200_users_is_200_runs_and_one_user_is_erased_alone():
    with running() as collector, program("with_sdk", collector.url, "jobs", "1") as ask:
        ids = ask("job 200")
        assert sorted(check_job(collector).values()) == sorted(ids)

        ask(f"rate {json.dumps(ids[8])}")
        collector.drain()
        assert collector.store.tuples("SELECT run_id FROM feedback") == [(ids[8],)]

        collector.http.post("/api/erasure?confirm=1", json={"users": ["user-8"]}).raise_for_status()
        eventually(lambda: not collector.get("/api/erasure")["in_tables"])
        summary = collector.settle()
        assert (summary["runs"], summary["spans"]) == (199, 399)
        assert "question 8 " not in collector.http.get("/api/export").text


def test_a_langgraph_batch_under_one_span_is_a_run_for_each_input():
    with running() as collector, program("with_langgraph", collector.url) as ask:
        given = ask(200)
        ids = check_job(collector)

        assert collector.settle()["input_tokens"] == 100 * 100
        assert collector.run(given["question 8"])["id"] == ids["question 8"]
        found = collector.http.post("/api/erasure", json={"users": ["user-8"]}).json()
        assert found["runs"] == {"graph": 1}


def test_each_turn_under_an_open_socket_is_a_run_that_is_judged_once(monkeypatch):
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        with (
            running(sampling={"rate": 1}, scorers={"answer_relevance": {}}) as collector,
            program("with_sdk", collector.url, "chat", "1") as ask,
        ):
            for count, question in enumerate(["one", "two", "fail", "four", "five"], start=1):
                (run_id,) = ask(f'turn "{question}"')
                assert collector.settle()["runs"] == count
                assert collector.run(run_id)["input"] == question
            paid, verdict = len(judge.requests), collector.score("answer_relevance", run_id)

            ask("close null")
            summary = collector.settle()

            assert (summary["runs"], summary["errors"], paid, len(judge.requests)) == (5, 1, 4, 4)
            assert collector.score("answer_relevance", run_id) == verdict
            assert collector.store.tuples("SELECT DISTINCT user_id FROM scores") == [("kim",)]


def test_a_called_service_has_its_own_runs_and_an_alert_that_names_its_release():
    with running() as collector, program("with_sdk", collector.url, "front", "1") as front:
        for version, count in (("good", 80), ("broken", 30)):
            requests = front(f"calls {count}")
            with program("with_sdk", collector.url, "back", version) as back:
                ids = back(f"serve {json.dumps(requests)}")
            collector.drain()

        figures = (collector.get("/api/summary", service=name) for name in ("front", "back"))
        assert [(each["runs"], each["errors"], each["input_tokens"]) for each in figures] == [
            (110, 0, 11_000),
            (110, 30, 11_000),
        ]
        caller = collector.run(collector.run(ids[0])["caller_id"])
        assert [each["id"] for each in caller["callees"]] == ids[:1]
        assert caller["total"]["cost_usd"] == pytest.approx(2 * caller["cost_usd"])
        (alert,) = eventually(lambda: collector.get("/api/alerts"))
        assert (alert["service"], alert["culprits"][0]["value"]) == ("back", "broken")
        assert collector.run(alert["examples"][0])["version"] == "broken"
