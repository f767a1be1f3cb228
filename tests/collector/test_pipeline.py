"""From spans, in whatever order and however often they come, to runs that count once."""

import re
import secrets
import time
from dataclasses import replace

import pytest

from goldspan_collector.collector import Collector
from goldspan_collector.config import Config
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline import assembler, worker
from goldspan_collector.store import queue
from goldspan_collector.store.schema.trace_tables import RECEIPTS
from support.collector import eventually, new_store, running
from support.otlp import TRACE_ID, agent, chat, log, span, tool


@pytest.fixture
def collector():
    with running() as collector:
        yield collector


def test_a_run_has_its_text_figures_and_local_score(collector):
    own = {"goldspan.intent": "order", "goldspan.confidence": 0.6, "goldspan.llm_fallback": True}
    root = agent("Where is order 7?", "The status of order 7 is shipped.", attributes=own, end=3)
    cached = {
        "gen_ai.usage.cache_read.input_tokens": 700,
        "gen_ai.usage.cache_write.input_tokens": 200,
    }
    call = chat(parent=root, tokens=(1000, 50), attributes=cached, start=2)
    lookup = tool("find_order", {"id": "7"}, {"order": 7, "status": "shipped"}, parent=root)
    assert collector.http.get(f"/api/runs/{TRACE_ID}").status_code == 404

    collector.send(call, lookup, root, resource={"service.version": "1.4.0"})
    summary = collector.settle()

    run = collector.run()
    assert (run["service"], run["version"], run["intent"]) == ("support", "1.4.0", "order")
    assert (run["confidence"], run["llm_fallback"], run["error"]) == (0.6, True, False)
    assert (run["input_tokens"], run["cache_read_tokens"], run["output_tokens"]) == (1000, 700, 50)
    assert run["cost_usd"] == summary["cost_usd"] == pytest.approx(0.00067)
    assert run["tool_calls"][0]["arguments"] == {"id": "7"}
    assert collector.score("grounding")["passed"] is True
    assert summary["rates"]["grounding"]["estimate"] == 0


def test_overlapping_requests_count_each_span_once(collector):
    root = agent("Hi", "Hello", attributes={"gen_ai.usage.input_tokens": 100}, end=5)
    first, second = chat(parent=root, tokens=(40, 1)), chat(parent=root, tokens=(60, 1), start=2)

    collector.send(first, second)
    collector.send(second, root)
    summary = collector.settle()

    assert (summary["spans"], summary["runs"], summary["input_tokens"]) == (3, 1, 100)
    assert collector.run()["llm_calls"] == 2


def test_a_late_span_or_log_revises_the_run_and_keeps_its_time(collector):
    root = agent(end=5)
    collector.send(root)
    collector.drain()
    before = collector.run()

    late = chat(parent=root, tokens=(40, 5), start=-60)
    collector.send(late)
    collector.send(log("gen_ai.user.message", {"content": "Hi"}, parent=late))
    summary = collector.settle()

    after = collector.run()
    assert (before["input_tokens"], after["input_tokens"], after["input"]) == (None, 40, "Hi")
    assert after["time"] == before["time"]
    assert (summary["runs"], summary["input_tokens"]) == (1, 40)


def test_a_span_that_comes_again_with_more_in_it_revises_the_run(collector):
    begun, whole = (agent("Hi", answer, span_id=b"one span") for answer in (None, "Hello"))

    for version in (begun, whole, begun):
        collector.send(version)
        summary = collector.settle()

    assert (summary["spans"], collector.run()["output"]) == (1, "Hello")
    assert collector.store.query("SELECT output FROM run_texts") == [{"output": "Hello"}]


def test_children_wait_for_their_root(collector):
    root = agent("Hi", "Hello")
    collector.send(chat(parent=root, tokens=(40, 5)))
    eventually(lambda: "waits" in collector.http.get(f"/api/runs/{TRACE_ID}").text)
    assert collector.get("/api/summary")["pending"] == 1

    collector.send(root)
    collector.drain()

    assert collector.run()["span_count"] == 2


def test_a_trace_is_not_assembled_while_its_spans_keep_coming():
    with running(runs={"settle_seconds": 3600}) as collector:
        collector.send(agent("Hi", "Hello"))
        options = {"orphan_seconds": 3600, "open_seconds": 3600, "limit": 9}

        assert not queue.settled(collector.store, queue.Shard(), settle_seconds=3600, **options)
        assert queue.settled(collector.store, queue.Shard(), settle_seconds=0, **options)


def test_an_idle_worker_rests_until_a_trace_can_have_settled():
    limits = Limits(idle_worker_seconds=300)
    with new_store() as store:
        config = Config.model_validate({"runs": {"settle_seconds": 600}})
        parts = Collector(store, config)
        step = worker.Worker(
            store, config, parts.prices, parts.scoring, queue.Shard(), print, limits
        ).step

        def arrived(trace_id, ago):
            row = {"trace_id": trace_id, "arrived": time.time_ns() - ago * 10**9}
            store.insert(RECEIPTS, [row])

        assert step() == 300
        arrived("still talking", ago=0)
        arrived("still talking", ago=500)
        assert 5 < step() < 100
        arrived("still talking", ago=700)
        assert step() == 2  # It may settle at any moment, so the queue is looked at again soon.


def test_runs_whose_root_never_arrives_are_still_scored():
    browser, other = secrets.token_bytes(8), secrets.token_hex(16)
    with running(runs={"orphan_seconds": 0.5}) as collector:
        collector.send(agent("Hi", "Hello", parent=browser))
        collector.send(chat("Hey", "Hello", parent=browser, trace_id=other))

        assert collector.settle()["runs"] == 2
        assert (collector.run()["input"], collector.run(other)["input"]) == ("Hi", "Hey")
        assert collector.score("grounding", other)["status"] == "skipped"


def test_a_trace_without_an_agent_or_model_is_no_run(collector):
    collector.send(span("GET /health", {"http.request.method": "GET"}))

    summary = collector.settle()

    assert (summary["spans"], summary["runs"], summary["cost_usd"]) == (1, 0, None)
    assert collector.http.get(f"/api/runs/{TRACE_ID}").status_code == 404


def test_totals_say_how_many_calls_are_unpriced_and_take_overrides():
    with running(prices={"our-model": {"input": 2, "output": 10}}) as collector:
        collector.send(chat(model="claude-haiku-4-9", tokens=(1000, 0)))
        collector.send(chat(model="our-model", tokens=(1000, 100), trace_id=secrets.token_hex(16)))
        summary = collector.settle()

        assert collector.run()["cost_usd"] is None
        assert (summary["cost_usd"], summary["unpriced_calls"]) == (pytest.approx(0.003), 1)


def test_no_senders_clock_hides_a_run(collector):
    years = 365 * 86_400
    starts = [-50 * years, -3 * 86_400, 400 * years]
    collector.send(*(agent("Hi", trace_id=secrets.token_hex(16), start=s) for s in starts))

    summary = collector.settle()

    assert (summary["spans"], summary["runs"]) == (3, 3)
    assert collector.get("/api/summary", since="1h")["runs"] == 1  # Placed at its arrival.


def test_the_summary_takes_a_period_and_a_slice_of_production(collector):
    def run_at(hours, **attributes):
        trace_id = secrets.token_hex(16)
        return agent("Hi", trace_id=trace_id, epoch_ns=0, start=hours * 3600, attributes=attributes)

    collector.send(run_at(23.5), run_at(24), resource={"service.version": "it's 1"})
    collector.send(run_at(25), run_at(25, **{"goldspan.origin": "eval"}))
    collector.drain()

    def runs(**params):
        return collector.get("/api/summary", **params)["runs"]

    assert runs() == 3
    assert runs(until="1970-01-02") == runs(until="1970-01-02T09:00:00+09:00") == 1
    assert runs(since="86400") == runs(version="it's 1") == 2
    refused = collector.http.get("/api/summary?since=yesterday-ish")
    assert (refused.status_code, "not a time" in refused.text) == (400, True)


def test_a_poisonous_trace_fails_alone_with_its_reason(collector, monkeypatch):
    real = assembler.assemble
    poisons = {
        "unreadable": lambda _: 1 / 0,
        "unfit for a row": lambda run: replace(run, version=7),
        "unfit for a column": lambda run: replace(run, latency_ms="long"),
        "Hi": lambda run: run,
    }

    def assemble(*arguments):
        run = real(*arguments)
        return poisons[run.input](run)

    monkeypatch.setattr(assembler, "assemble", assemble)
    ids = [secrets.token_hex(16) for _ in poisons]
    collector.send(*(agent(asked, trace_id=key) for asked, key in zip(poisons, ids, strict=True)))

    assert collector.settle(timeout=20)["runs"] == 1
    said = [collector.http.get(f"/api/runs/{key}").text for key in ids]
    assert "ZeroDivisionError" in said[0]
    assert ["could not be read" in text for text in said] == [True, True, True, False]


@pytest.mark.parametrize("table", ["traces", "run_locations", "score_rows", "run_rows"])
def test_work_that_was_cut_short_is_done_again_and_counts_once(table, caplog):
    root = agent("Hi", "Hello")
    with new_store() as store:
        store.execute(f"ALTER TABLE {table} ADD CONSTRAINT broken CHECK trace_id = ''")
        with running(store) as collector:
            collector.send(root)
            collector.collector.run_stages(60)
            assert re.search("The worker will try again.*broken", caplog.text)
            assert collector.get("/api/summary")["pending"] == 1
        store.execute(f"ALTER TABLE {table} DROP CONSTRAINT broken")

        with running(store) as collector:
            collector.send(chat(parent=root, tokens=(40, 5), start=-1))
            summary = collector.settle()

        assert (summary["runs"], summary["input_tokens"]) == (1, 40)
        counts = store.tuples("SELECT count() FROM scores GROUP BY name")
        assert counts == [(1,)] * len(collector.collector.scorers)


def test_only_finished_receipts_are_dropped(collector):
    root = agent("Hi")
    collector.send(chat(parent=root))
    queue.drop_finished(collector.store, older_than_seconds=0)
    assert collector.get("/api/summary")["pending"] == 1

    collector.send(root)
    collector.drain()
    queue.drop_finished(collector.store, older_than_seconds=0)

    assert collector.store.query("SELECT * FROM receipts") == []
    assert collector.run()["span_count"] == 2
