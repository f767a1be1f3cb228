"""export, import and rescore, against running collectors."""

import time
from contextlib import contextmanager

import pytest

from goldspan_collector.limits import Limits
from goldspan_collector.queries import rescoring
from goldspan_collector.store import StoreError, retention
from goldspan_collector.store.schema.run_tables import SCORES
from goldspan_traces.otlp.files import read_records
from support.collector import new_store, running
from support.otlp import agent, log, records, tool
from support.servers.anthropic_server import AnthropicServer

IDS = [f"{number:032x}" for number in range(1, 6)]
CARD = "4111 1111 1111 1111"


def trace(number):
    answer = "It cost $99." if number == 3 else f"It cost ${number + 10}."
    root = agent("What did it cost?", answer, trace_id=IDS[number], start=number // 2)
    event = ("retry", {"attempt": 2, "raw": b"\xff"})
    return [root, tool("price", result={"cost": number + 10}, parent=root, events=[event])]


@contextmanager
def five_runs():
    with new_store() as store:
        with running(store) as collector:
            for version, numbers in (("1.0", range(4)), ("1.1", [4])):
                spans = [span for number in numbers for span in trace(number)]
                collector.send(*spans, resource={"service.version": version})
            collector.drain()
        yield store


@pytest.fixture(scope="module")
def store():
    """Shared, so a test adds only scores, under a name of its own."""
    with five_runs() as store:
        yield store


def exported(collector, path, **params):
    path.write_text(collector.http.get("/api/export", params=params).raise_for_status().text)
    return list(dict.fromkeys(record.trace_id for record in read_records(path)))


def test_an_export_holds_the_spans_and_logs_as_they_came_and_imports_again(goldspan, tmp_path):
    root, call = trace(0)
    note = log("gen_ai.user.message", {"content": "Hi"}, parent=root)
    file = tmp_path / "run.jsonl.gz"
    with running() as first, running() as second:
        for items in ([root, call], [call], [note]):
            first.send(*items)
        first.drain()

        assert goldspan("export", IDS[0], "--out", file, "--collector", first.url).returncode == 0
        assert goldspan("import", file, file, "--collector", second.url).returncode == 0

        assert sorted(read_records(file)) == sorted(records(root, call, note))
        assert second.settle()["spans"] == 2
        assert second.run(IDS[0]) == first.run(IDS[0])


def test_runs_are_chosen_by_version_time_and_failed_scorer(goldspan, store, tmp_path):
    file = tmp_path / "runs.jsonl"
    with running(store, limits=Limits(page_runs=2)) as collector:
        assert exported(collector, file) == IDS[::-1]
        assert exported(collector, file, limit=3) == IDS[:1:-1]
        assert exported(collector, file, version="1.1") == [IDS[4]]
        assert exported(collector, file, until=collector.run(IDS[2])["time"]) == IDS[1::-1]
        assert exported(collector, file, failed="grounding") == [IDS[3]]

        nothing = goldspan("export", "--version", "9", "--out", file, "--collector", collector.url)
        unknown = goldspan("export", "f" * 32, "--collector", collector.url)

    assert (nothing.returncode, "No run matches" in nothing.stderr) == (2, True)
    assert (unknown.returncode, "No trace" in unknown.stderr) == (2, True)
    assert file.read_text()


def test_secrets_are_redacted_before_they_are_stored():
    with new_store() as store:
        with running(store) as collector:
            collector.send(agent(f"My card is {CARD}", "Noted."))
        with running(store) as collector:
            collector.send(agent(f"My card is {CARD}", "Noted.", trace_id="e" * 32))
            collector.drain()

            assert collector.run("e" * 32)["input"] == collector.run()["input"]
            assert "4111 1111" not in collector.http.get("/api/export").text


def test_stored_runs_get_a_new_scorer_once(goldspan, store):
    scorers = {"short": {"use": "regex", "pattern": "99"}}
    with running(store, limits=Limits(page_runs=2), scorers=scorers) as collector:
        options = ["rescore", "--scorer", "short", "--collector", collector.url]
        first, second = goldspan(*options), goldspan(*options)
        rates = collector.settle()["rates"]

    assert "missing on 5 runs" in first.stdout
    assert "No run" in second.stdout
    assert (rates["short"]["n"], rates["short"]["estimate"], rates["grounding"]["n"]) == (5, 0.8, 5)


def test_runs_whose_content_has_expired_are_not_offered_for_rescoring():
    with (
        five_runs() as store,
        running(store, scorers={"short": {"use": "regex", "pattern": "99"}}) as collector,
    ):
        before = collector.get("/api/rescore", scorer="short")["runs"]
        retention.expire_content(store, int(time.time()) + 60)
        assert (before, collector.get("/api/rescore", scorer="short")["runs"]) == (5, 0)


def test_a_late_span_during_rescoring_has_the_last_word(monkeypatch):
    real = rescoring.look_up
    with (
        five_runs() as store,
        running(store, scorers={"tools_work": {"use": "tool_errors"}}) as collector,
    ):

        def overtaken(*arguments):
            found = real(*arguments)
            collector.send(tool("track", trace_id=IDS[0], error=True, start=0.5))
            collector.drain()
            return found

        monkeypatch.setattr(rescoring, "look_up", overtaken)
        collector.http.post("/api/rescore?scorer=tools_work").raise_for_status()

        assert collector.score("tools_work", IDS[0])["passed"] is False


def test_rescoring_that_is_cut_short_leaves_no_run_waiting_for_ever(store, monkeypatch):
    limits = Limits(rescore_hold_seconds=0.5)
    scorers = {"cut": {"use": "regex", "pattern": "99", "sampled": True}}
    real = store.insert

    def dies_after_scores(table, rows):
        real(table, rows)
        if table is SCORES and rows and rows[0]["status"] == "waiting":
            raise StoreError("the process died")

    monkeypatch.setattr(store, "insert", dies_after_scores)
    with running(store, limits=limits, scorers=scorers, sampling={"rate": 1}) as collector:
        assert collector.http.post("/api/rescore?scorer=cut").status_code == 503

        assert collector.settle()["rates"]["cut"]["n"] == 5


def test_a_judge_gives_its_estimate_before_anything_is_spent(goldspan, store, monkeypatch):
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        with running(store, sampling={"rate": 1}) as collector:
            options = ["rescore", "--scorer", "hallucination", "--collector", collector.url]
            asked = goldspan(*options)
            assert (asked.returncode, "estimated $0.00" in asked.stdout) == (2, True)
            assert judge.requests == []

            assert goldspan(*options, "--yes").returncode == 0
            assert collector.settle()["rates"]["hallucination"]["n"] == len(judge.requests) == 5
