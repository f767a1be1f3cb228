"""Who holds a shard and the schedules, and what health says of it."""

import threading
import time
from contextlib import closing

import pytest

from goldspan_collector.judging.sampling import Sampler, SamplingConfig
from goldspan_collector.runtime.leases import Leases
from goldspan_collector.store import monitors, panels, processes
from goldspan_collector.store.connect import open_server
from goldspan_collector.store.queue import Shard
from goldspan_collector.store.schema.tables import INGEST
from goldspan_collector.times import Period
from goldspan_dashboards.boards.health import PROCESSES, SHARDS
from goldspan_scorers.scorer import Scorer
from support.collector import eventually, let_lapse, running
from support.servers import grafana
from support.servers.clickhouse_server import ClickHouseServer


@pytest.fixture(scope="module")
def shared():
    with ClickHouseServer() as server, closing(open_server(server.dsn)) as store:
        yield store


@pytest.fixture
def store(shared):
    shared.execute("TRUNCATE TABLE heartbeat_rows")
    return shared


def worker(store, index, count, role="worker", stalled=()):
    leases = Leases(store, role, Shard(index, count), lambda: stalled)
    leases.beat()
    return leases


def holds(leases, lease):
    return leases.only_while_holding(lease, lambda: "done")() == "done"


def holders(workers, lease):
    for each in workers:
        each.beat()
    return [holds(each, lease) for each in workers]


def test_a_change_from_two_shards_to_three_never_has_two_holders(store):
    old = [worker(store, index, 2) for index in range(2)]
    new = [worker(store, index, 3) for index in range(3)]
    assert holders(old + new, "works") == [True, True, False, False, False]
    assert holders(old + new, "schedules") == [True, False, False, False, False]
    assert processes.unworked_shards(store) == []

    old[0].release()
    assert holders([*new, old[1]], "schedules") == [True, False, False, False]
    assert processes.unworked_shards(store) == ["0/3", "1/3", "2/3"]  # Half of each.

    old[1].release()
    assert holders(new, "works") == [True, True, True]
    assert processes.unworked_shards(store) == []


def test_a_shard_can_be_split_while_the_others_go_on(store):
    workers = [worker(store, 0, 2), worker(store, 1, 4)]
    assert processes.unworked_shards(store) == ["3/4"]

    workers.append(worker(store, 3, 4))
    assert holders(workers, "works") == [True, True, True]
    assert processes.unworked_shards(store) == []


def test_of_workers_that_claim_at_the_same_moment_one_holds(store, monkeypatch):
    together, write = threading.Barrier(3), processes.write

    def late(store, heartbeat):
        if heartbeat.beat == 1:
            together.wait(60)  # Each has looked, and seen nobody.
        write(store, heartbeat)

    monkeypatch.setattr(processes, "write", late)
    workers = [Leases(store, "worker", Shard(), list) for _ in range(3)]
    threads = [threading.Thread(target=each.beat) for each in workers]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)

    assert sum(holds(each, "schedules") for each in workers) <= 1
    holders(workers, "schedules")
    assert sum(holders(workers, "schedules")) == sum(holders(workers, "works")) == 1


def test_a_worker_that_was_taken_for_dead_waits_for_the_step_under_way(store):
    first, second = worker(store, 0, 2), worker(store, 1, 2)
    let_lapse(store, "shard = 0")
    assert processes.unworked_shards(store) == ["0/2"]
    second.beat()

    def step():
        return [holders([first, second], "schedules")[0] for _ in range(2)]

    assert second.only_while_holding("schedules", step)() == [False, False]
    holders([first, second], "schedules")
    assert sum(holders([first, second], "schedules")) == 1


def test_the_dashboard_and_the_rule_tell_idle_from_dead(store):
    sql = grafana.every_query(0, 1)["goldspan-evaluator"]

    def problems():
        return {row["problem"]: row["minutes"] for row in store.query(sql)}

    store.insert(INGEST, [{"time": int(time.time()) - 2400, "accepted": 5}])
    worker(store, 0, 1, "receiver")
    worker(store, 0, 3)
    worker(store, 1, 3, stalled=["judge"])
    assert problems() == {
        "silent": 40,
        "stalled": 1,
        "without a worker for shard 1/3": 1,
        "without a worker for shard 2/3": 1,
    }
    assert panels.rows(store, SHARDS, Period(), {}) == [{"unworked": 2, "total": 3}]
    assert [
        (row["share"], row["state"]) for row in panels.rows(store, PROCESSES, Period(), {})
    ] == [
        ("1/3", "missing"),
        ("2/3", "missing"),
        ("", "up"),
        ("0/3", "up, with the monitors"),
        ("1/3", "stalled: judge"),
    ]

    let_lapse(store, "true", seconds=300)
    assert problems() == {"down": 5}


def test_the_days_budget_holds_when_the_number_of_shards_changes(store):
    config, paid = (
        SamplingConfig(daily_budget_usd=1),
        Scorer(name="judge", version="1", function=max),
    )
    sql = "SELECT toString(number) AS id FROM numbers(99) WHERE cityHash64(id) % 2 = {i:UInt8}"
    ids = [[key for (key,) in store.tuples(sql, i=index)] for index in range(2)]
    noon = time.time() // 86_400 * 86_400 + 43_200
    Sampler(config, store, clock=lambda: noon).charge(paid, ids[0][0], 0.8)

    spent, samplers = 0.8, [Sampler(config, store, 2, i, lambda: noon) for i in range(2)]
    while samplers[1].may_spend(paid):
        samplers[1].charge(paid, ids[1].pop(), 0.1)
        spent += 0.1
    assert spent == pytest.approx(1)  # Not its own half on top.
    assert not samplers[0].may_spend(paid)

    config = SamplingConfig(daily_budget_usd=2)
    standby = Sampler(config, store, clock=lambda: noon)
    assert standby.may_spend(paid)
    Sampler(config, store, clock=lambda: noon).charge(paid, ids[0][1], 1)
    standby.refresh()
    assert not standby.may_spend(paid)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_liveness_needs_no_store_and_names_loops_that_are_stuck_or_dead(store, monkeypatch):
    released = threading.Event()

    def die(*_, **__):
        raise SystemExit

    def live():
        answer = collector.http.get("/health?probe=live")
        return answer.status_code, answer.json()

    with running(store, key="k") as collector:
        collector.http.headers.clear()
        assert collector.get("/health") == {"status": "ok"}
        monkeypatch.setattr(store, "ping", released.wait)
        with collector.limited(probe_seconds=0.05):
            assert collector.http.get("/health").status_code == 503
        assert live() == (200, {"status": "ok"})

        monkeypatch.setattr(monitors, "unchecked", die)
        stuck = collector.collector.liveness.watch("slow", released.wait, seconds=0)
        threading.Thread(target=stuck).start()
        eventually(lambda: live() == (503, {"status": "stalled", "loops": ["monitor", "slow"]}))
        released.set()
