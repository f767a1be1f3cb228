import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from goldspan_collector.privacy import erasure
from goldspan_collector.store import Store, run_locations
from goldspan_collector.store.connect import open_folder, open_server
from goldspan_collector.store.schema.migrate import migrate
from goldspan_collector.store.schema.tables import SCHEMA_VERSION, SECRETS
from goldspan_collector.store.secret import shared_secret
from goldspan_traces import InputError
from support.collector import folder, new_store, running
from support.otlp import TRACE_ID, agent, records, span
from support.released import create_released_tables, write_as_released
from support.servers.clickhouse_server import ClickHouseServer

_SHAPE = """SELECT table, name, type, default_expression, is_in_sorting_key FROM system.columns
    WHERE database = currentDatabase() ORDER BY table, name"""
JOB = "d" * 32


@contextmanager
def of_schema_1(where):
    """A store with the released tables, a run of two agent calls, and a trace in the queue."""
    with ClickHouseServer() as server:
        dsn = server.dsn + ("&cluster=two_shards" if where == "cluster" else "")
        with closing(open_server(dsn)) as store:
            create_released_tables(store)
            job = span("job", trace_id=JOB, end=9)
            calls = [agent(f"Q{n}", f"A{n}", parent=job, start=n) for n in range(2)]
            write_as_released(store, records(job, *calls), output="A1")
            write_as_released(store, records(agent("Hi", "Hello")), output=None)
        yield store, job


@pytest.mark.parametrize("where", ["server", "cluster"])
@pytest.mark.slow
def test_a_released_database_keeps_its_runs_scores_labels_and_queue(where, caplog):
    caplog.set_level("INFO")
    with of_schema_1(where) as (store, job):
        migrate(store)
        with running(store) as collector:
            assert collector.settle()["runs"] == 2
            run = collector.run(JOB)
            assert (run["id"], run["output"], run["scores"][0]["name"]) == (JOB, "A1", "old")
            assert [label["passed"] for label in collector.get(f"/api/runs/{JOB}/labels")] == [True]
            assert collector.run()["output"] == "Hello"
            left_out = "leave out the 1 run that version 0.1 stored"
            assert left_out in collector.http.get("/api/failures").headers["Goldspan-Notice"]
            assert left_out in collector.http.get("/failures").text
            assert left_out in collector.http.get("/api/notices").text

            collector.send(agent("Q2", "A2", parent=job, start=2))
            assert collector.settle()["runs"] == 4
            assert (collector.run(JOB)["id"], collector.run(JOB)["output"]) == (JOB, "A0")
    assert "100% of 1 runs" in caplog.text


@pytest.mark.slow
def test_a_migration_that_is_cut_short_at_any_step_ends_in_the_schema_of_a_new_store(caplog):
    class CutShort(Store):
        """Fails the first time that it comes to each statement, after it has done it."""

        def __init__(self, store):
            self.__dict__ |= store.__dict__
            self.done = set()

        def execute(self, sql, /, **parameters):
            if sql not in self.done:
                super().execute(sql, **parameters)
                self._stop_once(sql)

        def insert_native(self, table_name, pieces):
            super().insert_native(table_name, pieces)
            self._stop_once(tuple(pieces))

        def _stop_once(self, step):
            if step not in self.done:
                self.done.add(step)
                raise KeyboardInterrupt

    caplog.set_level("INFO")
    with of_schema_1("server") as (store, _), new_store() as fresh:
        write_as_released(store, records(agent("Hi", "Hello", trace_id="1" * 32)), output="Hello")
        cut_short = CutShort(store)
        while True:
            with suppress(KeyboardInterrupt):
                migrate(cut_short, runs_in_a_step=1)
                break
        store.execute("TRUNCATE TABLE schema_versions")
        migrate(store)  # Every statement runs a second time.

        assert store.query(_SHAPE) == fresh.query(_SHAPE)
        assert list(run_locations.find(store, ["1" * 32, JOB, TRACE_ID])) == ["1" * 32, JOB]
    assert "50% of 2 runs" in caplog.text


def test_a_newer_database_is_refused():
    with ClickHouseServer() as server, closing(open_server(server.dsn)) as store:
        store.execute(f"INSERT INTO schema_versions (version) VALUES ({SCHEMA_VERSION + 1})")
        with pytest.raises(InputError, match="Upgrade goldspan"):
            migrate(store)


def test_collectors_that_start_together_get_one_schema_and_one_secret():
    """In threads, which the engine really runs at once; the stand-in server takes turns."""
    database, together, path = f"test_{uuid.uuid4().hex}", threading.Barrier(4), folder()

    def start(_):
        together.wait()
        with closing(open_folder(path, database)) as store:
            together.wait(60)
            assert store.query("SELECT count() AS n FROM runs") == [{"n": 0}]
            return shared_secret(store, "redaction")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_a_secret_whose_insert_lands_late_does_not_replace_the_one_in_use():
    with new_store() as store:
        used = shared_secret(store, "redaction")
        store.insert(SECRETS, [{"name": "redaction", "value": "00" * 32, "created": 1}])

        assert shared_secret(store, "redaction") == used


def test_a_start_changes_nothing(store):
    made = "SELECT name, uuid FROM system.tables WHERE database = currentDatabase() ORDER BY 1"
    before = store.query(made)
    migrate(store)
    assert store.query(made) == before


@pytest.mark.slow
def test_erasing_a_user_from_a_released_run_of_several_users_keeps_the_others():
    with of_schema_1("cluster") as (store, _):
        job = span("job", trace_id="e" * 32, end=9)
        calls = [agent(user, parent=job, attributes={"user.id": user}) for user in ("ann", "bob")]
        write_as_released(store, records(job, *calls), output="")
        migrate(store)
        with running(store) as collector:
            collector.http.post(
                "/api/erasure?confirm=1", json={"users": ["ann"]}
            ).raise_for_status()
            erasure.process_requests(store, watch_seconds=3600)
            collector.drain()

            (left,) = collector.get("/api/runs", trace_id="e" * 32)["runs"]
            assert (left["user_id"], left["input"]) == ("bob", "bob")
