"""Receivers and workers as real processes, on the stand-in server."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from goldspan_cli.commands.serve import serve
from goldspan_collector.store.connect import open_server
from goldspan_traces import InputError
from support.collector import eventually, let_lapse, running, serve_process
from support.otlp import agent, chat, tool
from support.servers.clickhouse_server import ClickHouseServer

CARD = "4111 1111 1111 1111"
CONFIG = """
[runs]
settle_seconds = 0
[sampling]
rate = 1
[scorers.hallucination]
use = "scripted_judge:is_right"
"""
JUDGE = """
import os

def is_right(run):
    with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as calls:
        print(run.trace_id, file=calls)
    return int(run.trace_id, 16) % 5 > 0
"""


def trace(n):
    said = f"Order {n + (n % 7 == 0)} has shipped."
    root = agent(f"Order {n}, card {CARD}?", said, trace_id=f"{n:032x}", start=n)
    lookup = tool("find_order", {"id": n}, {"order": n, "status": "shipped"}, parent=root)
    return [root, lookup, chat(parent=root, tokens=(40 + n, 5))]


def spans(numbers, part=slice(None)):
    return [span for n in numbers for span in TRACES[n][part]]


TRACES = {n: trace(n) for n in range(1, 121)}


def figures(collector):
    summary = collector.settle(120)
    rates = {name: pytest.approx(rate) for name, rate in summary["rates"].items()}
    return summary | {"rates": rates, "cost_usd": pytest.approx(summary["cost_usd"])}


@pytest.mark.slow
def test_two_receivers_and_two_workers_killed_and_resharded_match_one_process(
    tmp_path, monkeypatch
):
    (tmp_path / "scripted_judge.py").write_text(JUDGE)
    monkeypatch.syspath_prepend(tmp_path)
    judge = {"hallucination": {"use": "scripted_judge:is_right"}}
    with running(sampling={"rate": 1}, scorers=judge) as single:
        single.send(*spans(TRACES))
        expected = figures(single)
    (tmp_path / "calls").unlink()

    with ClickHouseServer() as server, ExitStack() as stack, ThreadPoolExecutor(4) as pool:

        def start(role):
            folder = tmp_path / role.replace("/", "-")
            folder.mkdir()
            arguments = ("--role", role.split()[0], *re.findall(r"--shard=\S+", role))
            env = {"GOLDSPAN_CLICKHOUSE": server.dsn, "PYTHONPATH": str(tmp_path)}
            return stack.enter_context(serve_process(folder, *arguments, env=env, config=CONFIG))

        # All at once, on a database that is not there yet.
        roles = ("receiver a", "receiver b", "worker --shard=0/2", "worker --shard=1/2")
        left, right, even, odd = pool.map(start, roles)
        store = stack.enter_context(closing(open_server(server.dsn)))

        left.send(*spans(range(1, 21)))
        right.send(*spans(range(11, 41)))  # Ten of them again.
        left.send(*spans(range(41, 51), slice(1, 3)))  # A trace's spans come by different ways.
        right.send(*spans(range(41, 51), slice(1)))
        assert left.settle(120)["runs"] == 50
        placeholders = {left.run(f"{n:032x}")["input"].partition(",")[2] for n in (1, 40)}
        assert len(placeholders) == 1
        assert CARD not in str(placeholders)
        owners = "SELECT role FROM heartbeats WHERE schedules"
        eventually(lambda: store.query(owners) == [{"role": "worker"}])

        right.send(*spans(range(51, 81)))
        for each in (right, odd):
            each.process.kill()
            each.process.wait()
        left.send(*spans(range(81, 101)))

        def missed():
            let_lapse(store, "shard = 1")
            return left.get("/health") == {"status": "ok", "unworked_shards": ["1/2"]}

        eventually(missed)
        assert left.get("/api/backlog")["pending"] > 0

        whole = start("worker --shard=0/1")
        eventually(lambda: "the lease on shard 0/1 is held by" in whole.log.read_text())
        left.send(*spans(range(101, 121)))
        even.process.terminate()
        assert even.process.wait(60) == 0

        assert left.settle(120) == expected
        eventually(lambda: left.get("/health") == {"status": "ok"})

    calls = Counter(int(line, 16) for line in (tmp_path / "calls").read_text().split())
    assert set(calls) == set(TRACES)
    assert {n for n, count in calls.items() if count > 1} <= set(range(51, 81))  # At the kill.
    assert not any("Traceback" in each.log.read_text() for each in (left, right, even, odd, whole))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"role": "worker"}, "need --clickhouse"),
        ({"shard": "0/2"}, "need --clickhouse"),
        ({"shard": "2/2"}, "from 0 to N-1"),
        ({"shard": "1"}, "from 0 to N-1"),
        ({"role": "receiver", "shard": "0/2", "clickhouse": "unused"}, "has no --shard"),
    ],
)
def test_a_role_or_shard_that_cannot_work_is_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        serve(**options)

    assert not list(tmp_path.iterdir())
