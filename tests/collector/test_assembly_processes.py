"""A backlog is shared with further processes, which changes nothing that is stored."""

import os
import pickle
import secrets
from functools import partial
from itertools import count

import psutil
import pytest

from goldspan_collector.collector import Collector
from goldspan_collector.config import Config
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline import processes, worker
from goldspan_collector.store import StoreError, queue, records
from goldspan_scorers.catalog import BUILT_IN
from goldspan_scorers.registry import build_scorers
from support import otlp
from support.collector import eventually, new_store, serve_process

RUNS = """SELECT * EXCEPT (arrived, written) FROM run_rows FINAL ORDER BY run_id"""
SCORES = """SELECT run_id, name, status, value, passed, reason, details, features, failure_ids
    FROM score_rows FINAL ORDER BY run_id, name"""


def trace(number):
    answer = f"Your refund is ${40 + number % 3} and was sent on May {1 + number}."
    root = otlp.agent("Where is my refund?", answer, trace_id=secrets.token_hex(16))
    found = otlp.tool("find_refund", {"id": number}, {"amount": 40}, parent=root)
    return [root, found, otlp.chat("Where is my refund?", answer, parent=root, tokens=(9, 3))]


@pytest.fixture(scope="module")
def backlog():
    return otlp.records(*(span for number in range(12) for span in trace(number)))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(worker, "BATCH_TRACES", 4)
    monkeypatch.setattr(processes, "_CHUNK_TRACES", 2)
    for module in (worker, processes):
        monkeypatch.setattr(module, "spare_cores", lambda: 1)


def worked(backlog, step=worker.Worker.step):
    """Returns the stored rows, and the ids of the processes that the worker had started."""
    config, before = Config.model_validate({"runs": {"settle_seconds": 0}}), children()
    with new_store() as store:
        parts = Collector(store, config)
        own = worker.Worker(
            store, config, parts.prices, parts.scoring, queue.Shard(), print, Limits()
        )
        records.write(store, backlog)
        while queue.longest_wait(store, queue.Shard()) is not None:
            step(own)
        started = children() - before
        own.close()
        assert not children() - before
        return (store.tuples(RUNS), store.tuples(SCORES)), started


def children():
    return {each.pid for each in psutil.Process(os.getpid()).children()}


@pytest.fixture(scope="module")
def alone(backlog):
    rows, started = worked(backlog)
    assert (len(rows[0]), started) == (12, set())  # A small collector starts no process.
    return rows


@pytest.mark.slow
def test_processes_give_the_rows_that_the_worker_gives(backlog, alone, small_batches, monkeypatch):
    def offer_and_wait(self, reads, real=processes.AssemblyProcesses._offer):
        (offered := real(self, reads)).result()
        return offered

    monkeypatch.setattr(processes.AssemblyProcesses, "_offer", offer_and_wait)
    monkeypatch.setattr(worker.Worker, "_changes", None)  # It can assemble nothing by itself.
    rows, started = worked(backlog)
    assert (rows, len(started)) == (alone, 1)


@pytest.mark.slow
def test_the_chunk_of_a_lost_process_is_done_by_the_worker(
    backlog, alone, small_batches, monkeypatch, caplog
):
    def offer_a_crash(self, reads, real=processes.AssemblyProcesses._offer):
        (offered := real(self, reads)).exception()
        return offered

    monkeypatch.setattr(processes, "partial", lambda *_: partial(os._exit, 1))
    monkeypatch.setattr(processes.AssemblyProcesses, "_offer", offer_a_crash)
    assert worked(backlog)[0] == alone
    assert "crashed its process" in caplog.text


@pytest.mark.slow
def test_a_batch_that_was_read_ahead_outlives_no_failed_write(backlog, alone, small_batches):
    steps = count()

    def step_or_fail(own):
        with pytest.MonkeyPatch.context() as patch:
            if next(steps) == 1:
                patch.setattr(queue, "move", lambda *_: own.store.execute("SELECT throwIf(1)"))
                with pytest.raises(StoreError):
                    own.step()
            else:
                own.step()

    assert worked(backlog, step_or_fail)[0] == alone


def test_every_pure_scorer_can_be_sent_to_a_process():
    settings = {
        "regex": {"pattern": "a"},
        "json_schema": {"schema": {"type": "object"}},
        "latency": {"max_ms": 1},
        "cost": {"max_usd": 1},
    }
    config = Config.model_validate({"scorers": settings})
    names = [name for name, kind in BUILT_IN.items() if "checks" in kind.__module__]
    scorers = build_scorers(config, ["grounding", *names])
    assert all(scorer.pure for scorer in scorers)
    assert [each.version for each in pickle.loads(pickle.dumps(scorers))] == [
        each.version for each in scorers
    ]


@pytest.mark.slow
def test_a_kill_in_a_backlog_loses_no_run_and_leaves_no_process(tmp_path):
    if not processes.spare_cores():
        pytest.skip("This machine has one core.")
    sent = 2 * worker.BATCH_TRACES + 100
    spans = [otlp.agent("Hi", "Hello", trace_id=secrets.token_hex(16)) for _ in range(sent)]
    with serve_process(tmp_path) as first:
        first.send(*spans)
        started = eventually(psutil.Process(first.process.pid).children, timeout=120)
        eventually(lambda: first.get("/api/summary")["runs"], timeout=120)
        first.process.kill()
    eventually(lambda: not any(map(is_at_work, started)), timeout=120)

    with serve_process(tmp_path) as second:
        summary = second.settle(timeout=240)
        started = psutil.Process(second.process.pid).children()
    assert (summary["runs"], summary["rates"]["no_answer"]["n"]) == (sent, sent)
    assert (second.process.returncode, any(map(is_at_work, started))) == (0, False)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_end_of_a_backlog_is_announced_once(backlog, alone, monkeypatch):
    monkeypatch.setattr(worker, "BATCH_TRACES", 7)
    monkeypatch.setattr(worker, "spare_cores", lambda: 0)
    events = []

    def step(own):
        own.on_caught_up = partial(events.append, "caught up")
        events.append("step")
        own.step()

    assert worked(backlog, step) == (alone, set())  # On one core it starts no process.
    assert events == ["step", "step", "caught up"]
