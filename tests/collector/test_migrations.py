import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from goldspan_collector.store import StoreError
from goldspan_collector.store.connect import open_folder
from goldspan_collector.store.schema.migrate import migrate
from goldspan_collector.store.schema.tables import MIGRATIONS, SECRETS
from goldspan_collector.store.secret import shared_secret
from goldspan_traces import InputError
from support.collector import folder, new_store, running
from support.otlp import agent

ADD_COLUMN = "ALTER TABLE run_rows ADD COLUMN IF NOT EXISTS region Nullable(String)"


def test_a_migration_that_was_cut_short_resumes_and_keeps_the_data():
    with new_store() as store:
        with running(store) as collector:
            collector.send(agent("Hi", "Hello"))
            collector.drain()

        with pytest.raises(StoreError):
            migrate(store, [*MIGRATIONS, [ADD_COLUMN, "not SQL"]])
        migrate(store, [*MIGRATIONS, [ADD_COLUMN]])

        assert store.query("SELECT input, region FROM run_texts") == [
            {"input": "Hi", "region": None}
        ]
        with pytest.raises(InputError, match="upgrade goldspan"):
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


def test_a_start_changes_nothing_and_an_upgrade_breaks_no_read():
    with new_store() as store, ThreadPoolExecutor(1) as pool:
        made = "SELECT name, uuid FROM system.tables WHERE database = currentDatabase() ORDER BY 1"
        before = store.query(made)
        migrate(store)
        assert store.query(made) == before

        upgrade = pool.submit(migrate, store, [*MIGRATIONS, [ADD_COLUMN]])
        while not upgrade.done():
            assert store.query("SELECT count() AS n FROM runs, alerts") == [{"n": 0}]
        upgrade.result()
        assert store.query("SELECT region FROM runs") == []
