"""Traces that hold several runs: whatever the order of their spans, each run counts once."""

import itertools
import math
import os
import random
import secrets
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from goldspan_collector.collector import Collector
from goldspan_collector.config import Config
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline import pauses
from goldspan_collector.pipeline.worker import Worker
from goldspan_collector.store import StoreError, panels, queue, records
from goldspan_collector.store.schema.trace_tables import RECEIPTS
from goldspan_collector.times import Period
from goldspan_dashboards.boards.tools import WATERFALL
from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support import otlp
from support.collector import running
from support.otlp import TRACE_ID, agent, chat, log, span, tool
from support.random_traces import random_trace

SOCKET = b"a socket"
_STORED = """SELECT run_id, caller_id, service, user_id, error, span_count, input_tokens, input
    FROM run_texts"""


def new_worker(store, limits=None, **runs):
    config = Config.model_validate({"runs": {"settle_seconds": 0, **runs}})
    parts = Collector(store, config, limits=limits)
    return Worker(
        store, config, parts.prices, parts.scoring, queue.Shard(), lambda: None, parts.limits
    )


def work(store, limits=None, **runs):
    """Runs a new worker, as after a restart, until it has nothing to do."""
    worker = new_worker(store, limits, **runs)
    while worker.step() == 0 and queue.longest_wait(store, queue.Shard()) is not None:
        pass


@contextmanager
def dying_at(store, write):
    def insert(table, columns, real=store.insert_columns):
        if next(writes) == write:
            raise StoreError("The worker died.")
        real(table, columns)

    writes = itertools.count()
    with patch.object(store, "insert_columns", insert), suppress(StoreError):
        yield


def records_read(monkeypatch):
    """A list that gains the id of each record that is read from now on."""
    read, read_held = [], records.read_held

    def noting(*arguments):
        found = read_held(*arguments)
        read.extend(key for held in found.values() for key in held)
        return found

    monkeypatch.setattr(records, "read_held", noting)
    return read


def turn(number, parent=SOCKET, **options):
    root = agent(f"Q{number}", f"A{number}", parent=parent, start=number, **options)
    return [chat(parent=root, tokens=(10, 1), start=number), root]


def id_of(root):
    return f"{root.span_id.hex()}-{root.trace_id.hex()}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOLDSPAN_TEST_SEEDS", "1"))))
def test_random_trees_in_any_order_and_batches_end_as_the_same_runs(store, seed):
    rng = random.Random(seed)
    traces = [random_trace(rng, rng.randbytes(16).hex(), rng.randrange(2, 40)) for _ in range(80)]
    batches = [[] for _ in range(7)]
    for trace in traces:
        leaves_first = rng.random() < 0.3
        for at, record in enumerate(trace):
            place = (len(trace) - 1 - at) * 7 // len(trace) if leaves_first else rng.randrange(7)
            batches[place].append(record)
            if rng.random() < 0.05:  # A resend.
                rng.choice(batches).append(record)

    for number, sent in enumerate(batches):
        records.write(store, sent)
        # Twice the worker dies at one of its writes, and more spans come before the next starts.
        with dying_at(store, rng.randrange(8) if number in (1, 4) else None):
            work(store, orphan_seconds=0 if number == 2 else 3600)  # Once, patience runs out.
    work(store, orphan_seconds=0)

    runs = [run for trace in traces for run in assemble_runs(read_trace(trace), Prices())]
    assert {row[0]: tuple(row[1:]) for row in store.tuples(_STORED)} == {
        r.id: (r.caller_id, r.service, r.user_id, r.error, r.span_count, r.input_tokens, r.input)
        for r in runs
    }
    spans = [span for trace in traces for span in read_trace(trace).spans]
    sent_tokens = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert store.tuples("SELECT count(), sum(input_tokens) FROM runs") == [(len(runs), sent_tokens)]
    for view in ("scores", "run_locations FINAL WHERE NOT deleted"):
        assert {key for (key,) in store.tuples(f"SELECT run_id FROM {view}")} == {
            r.id for r in runs
        }
    assert sorted(store.tuples("SELECT run_id, name FROM feedback")) == sorted(
        (run.id, each.name) for run in runs for each in run.feedback
    )
    assert not store.tuples(
        "SELECT 1 FROM receipts FINAL WHERE stage IN ('received', 'incomplete')"
    )


@pytest.mark.parametrize("parent_first", [False, True])
def test_a_new_turn_reads_only_its_own_spans(store, monkeypatch, parent_first):
    socket = span("socket", span_id=SOCKET)
    earlier = [each for number in range(30) for each in turn(number)]
    noise = [span("send", parent=socket) for _ in range(30)]
    records.write(store, otlp.records(*earlier, *noise, *[socket] * parent_first))
    work(store)
    read = records_read(monkeypatch)
    for each in turn(30):  # The model call waits for its agent.
        records.write(store, otlp.records(each))
        work(store)

    assert len(set(read)) == 2 + parent_first
    assert store.tuples("SELECT count(), sum(input_tokens) FROM runs") == [(31, 310)]


def test_feedback_that_names_only_the_trace_reads_only_the_earliest_run(store, monkeypatch):
    def thumbs(name):
        given = log("gen_ai.evaluation.result", None, {"gen_ai.evaluation.name": name}, parent=root)
        given.span_id = b""
        return given

    (_, root), earlier = (first := turn(1)), turn(0)
    later = [each for number in range(2, 30) for each in turn(number)]
    records.write(store, otlp.records(*first, *later, thumbs("one")))
    work(store)
    read = records_read(monkeypatch)
    records.write(store, otlp.records(*turn(30), thumbs("two")))
    work(store)

    assert len(set(read)) == 6
    assert store.tuples("SELECT run_id FROM feedback") == [(id_of(root),)] * 2
    records.write(store, otlp.records(*earlier))
    work(store)
    assert store.tuples("SELECT run_id FROM feedback") == [(id_of(earlier[1]),)] * 2


@pytest.mark.parametrize("root", [agent("Hi", "Hello"), span("socket")], ids=["agent", "socket"])
def test_a_long_run_is_not_read_again_for_each_further_span(store, monkeypatch, root):
    def send_calls(count):
        calls = [chat(parent=root, tokens=(1, 1)) for _ in range(count)]
        records.write(store, otlp.records(root, *calls))
        worker.step()

    monkeypatch.setattr(pauses, "_SECONDS_FOR_A_RECORD", 3600)  # Or it would take 500 spans.
    worker = new_worker(store)
    send_calls(20)
    send_calls(1)
    read = records_read(monkeypatch)
    send_calls(1)
    send_calls(1)

    assert not read
    monkeypatch.setattr(pauses, "time", SimpleNamespace(monotonic=lambda: math.inf))
    worker.step()
    assert store.tuples("SELECT count(), sum(input_tokens) FROM runs") == [(1, 23)]


def test_a_run_that_has_gone_quiet_is_taken_from_a_busy_trace(store):
    quiet, busy = turn(0), turn(1)
    records.write(store, otlp.records(*quiet, busy[1]))
    store.execute(
        """INSERT INTO receipts
        SELECT * REPLACE (arrived - INTERVAL 30 MINUTE AS arrived) FROM receipts"""
    )
    store.alter(RECEIPTS, "DELETE WHERE arrived > '{}'".format(*store.tuples(_TEN_MINUTES_AGO)[0]))
    records.write(store, otlp.records(busy[0]))

    work(store, settle_seconds=600, orphan_seconds=3600)
    assert store.tuples("SELECT run_id FROM runs") == [(id_of(quiet[1]),)]

    work(store)
    assert store.tuples("SELECT count(), sum(input_tokens) FROM runs") == [(2, 20)]


_TEN_MINUTES_AGO = "SELECT toString(now() - 600)"


def test_a_busy_run_is_read_once_while_it_grows_and_once_when_it_ends(store, monkeypatch):
    def send(*spans):
        """All that was sent before is no longer fresh."""
        aged = "REPLACE (arrived - INTERVAL 30 MINUTE AS arrived)"
        store.execute(f"CREATE TABLE aged ENGINE = Memory AS SELECT * {aged} FROM receipts FINAL")
        store.execute("TRUNCATE TABLE receipts")
        store.execute("INSERT INTO receipts SELECT * FROM aged")
        store.execute("DROP TABLE aged")
        if spans:
            records.write(store, otlp.records(*spans))
        worker.step()

    worker = new_worker(
        store, Limits(open_trace_seconds=10**5), settle_seconds=600, orphan_seconds=10**5
    )
    root = agent("Hi", "Hello")
    calls = [chat(parent=root, tokens=(1, 1)) for _ in range(4)]
    send(calls[0])
    send(calls[1])
    read = records_read(monkeypatch)
    for each in (*calls[2:], root):
        send(each)

    assert read == [each.span_id.hex() for each in calls[1:]]
    send()
    assert store.tuples("SELECT count(), sum(input_tokens) FROM runs") == [(1, 4)]


def test_a_job_that_is_too_large_to_read_at_once_is_read_in_parts(store):
    limits = Limits(trace_spans=40)
    job = span("job", {"user.id": "ann"}, span_id=SOCKET)
    for first in range(0, 30, 6):
        records.write(store, otlp.records(*(s for n in range(first, first + 6) for s in turn(n))))
    work(store, limits)
    records.write(store, otlp.records(job))
    work(store, limits)

    totals = "SELECT user_id, count(), sum(input_tokens) FROM runs GROUP BY user_id"
    assert store.tuples(totals) == [("ann", 30, 300)]


def test_a_late_parent_joins_two_runs_and_takes_their_labels():
    outer = agent("Plan a trip", "Done", parent=SOCKET, end=9)
    first, second = turn(1, outer), turn(2, outer)
    with running() as collector:
        collector.send(*first, *second)
        assert collector.settle()["runs"] == 2
        label = {"scorer": "grounding", "passed": False}
        collector.http.post(f"/api/runs/{id_of(second[1])}/labels", json=label).raise_for_status()

        collector.send(outer)
        summary = collector.settle()

        assert (summary["runs"], summary["input_tokens"]) == (1, 20)
        assert collector.run(id_of(first[1]))["id"] == collector.run()["id"] == id_of(outer)
        assert len(collector.get(f"/api/runs/{id_of(outer)}/labels")) == 1


def test_runs_are_listed_linked_and_exported_by_their_ids():
    job = span("job", {"session.id": "s"}, end=9)
    (call, front), other = turn(0, job), turn(1, job)
    asking = tool("ask", parent=front)
    behind = turn(0.5, asking, error=True)
    with running() as collector:
        collector.send(*behind, resource={"service.name": "back"})
        collector.drain()
        collector.send(job, call, front, asking, *other)
        collector.send(agent("Elsewhere", trace_id=secrets.token_hex(16)))
        collector.drain()

        listed = collector.get("/api/runs", trace_id=TRACE_ID, limit=2)
        rest = collector.get("/api/runs", trace_id=TRACE_ID, after=listed["next"])
        ids = [id_of(other[1]), id_of(behind[1]), id_of(front)]
        assert [run["id"] for run in listed["runs"] + rest["runs"]] == ids
        caller, callee = collector.run(TRACE_ID), collector.run(ids[1])
        assert (caller["id"], callee["caller_id"], callee["session_id"]) == (ids[2], ids[2], "s")
        assert [each["id"] for each in caller["callees"]] == [ids[1]]
        assert (caller["input_tokens"], caller["total"]["input_tokens"]) == (10, 20)
        assert f'href="/runs/{ids[1]}"' in collector.http.get(f"/runs/{ids[2]}").text
        assert f'href="/runs/{ids[2]}"' in collector.http.get(f"/runs/{ids[1]}").text

        def exported(**asked):
            text = collector.http.get("/api/export", params=asked).text
            return [each in text for each in ("Q0", "Q0.5", "Q1", '"job"')]

        assert exported(run_id=ids[0]) == [False, False, True, True]
        assert exported(run_id=ids[1])[1:] == [True, False, False]
        assert all(exported(trace_id=TRACE_ID))

        def drawn(asked):
            period = Period(otlp.EPOCH_NS, otlp.EPOCH_NS + 10**11)
            rows = panels.rows(collector.store, WATERFALL, period, {"trace": asked})
            return rows[0]["spanID"]

        assert [drawn(key) for key in (*ids, TRACE_ID)] == [key[:16] for key in (*ids, ids[2])]
