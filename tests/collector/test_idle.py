"""A collector that has nothing to do asks its embedded store nothing, and misses no write."""

import threading

import pytest

from goldspan_collector.store.schema.tables import EXPIRIES, SECRETS
from support.alerting import webhook
from support.collector import new_store, running
from support.otlp import agent

NAMES = "SELECT name FROM expiries UNION ALL SELECT name FROM secrets"


@pytest.fixture
def store():
    with new_store(embedded=True) as store:
        yield store


def test_the_stages_of_an_idle_collector_make_no_query(store, monkeypatch):
    with webhook() as (url, _):
        tables = {"alerts": {"webhooks": [{"url": url}]}, "monitors": {"silence_minutes": 15}}
        with running(store, **tables) as collector:
            collector.send(agent("Hi", "Hello"))
            collector.drain()
            for _ in range(2):
                collector.collector.run_stages(60)
            asked, client = set(), store._client
            monkeypatch.setattr(
                store, "_client", lambda: asked.add(threading.current_thread().name) or client()
            )
            collector.collector.run_stages(60)
            assert not asked & {"worker", "judge", "monitor", "webhook sender"}
            collector.send(agent("Hi again", "Hello", trace_id="ab" * 16))
            assert collector.settle()["runs"] == 2
            assert "worker" in asked


def test_a_poll_sees_every_kind_of_write_to_any_of_its_tables(store):
    def names():
        return sorted(row["name"] for row in store.poll([EXPIRIES, SECRETS], NAMES))

    assert names() == []
    store.insert(SECRETS, [{"name": "a"}])
    assert names() == ["a"]
    store.execute("INSERT INTO expiries (name) VALUES ('b')")
    assert names() == ["a", "b"]
    store.alter(SECRETS, "DELETE WHERE true")
    assert names() == ["b"]


def test_a_write_during_a_poll_is_seen_by_the_next(store, monkeypatch):
    query = store.query

    def overtaken(sql):
        monkeypatch.undo()
        rows = query(sql)
        store.insert(SECRETS, [{"name": "late"}])
        return rows

    monkeypatch.setattr(store, "query", overtaken)
    assert store.poll([EXPIRIES, SECRETS], NAMES) == []
    assert store.poll([EXPIRIES, SECRETS], NAMES) == [{"name": "late"}]
