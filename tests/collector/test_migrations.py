import pytest

from goldspan_collector.store import StoreError
from goldspan_collector.store.migrate import migrate
from goldspan_collector.store.schema import MIGRATIONS
from goldspan_traces import InputError
from support.collector import new_store, running
from support.otlp import agent

ADD_COLUMN = "ALTER TABLE run_rows ADD COLUMN IF NOT EXISTS region Nullable(String)"


def test_a_migration_that_was_cut_short_resumes_and_keeps_the_data():
    with new_store() as store:
        with running(store) as collector:
            collector.send(agent("Hi", "Hello"))
            collector.settle()

        with pytest.raises(StoreError):
            migrate(store, [*MIGRATIONS, [ADD_COLUMN, "not SQL"]])
        migrate(store, [*MIGRATIONS, [ADD_COLUMN]])

        assert store.query("SELECT input, region FROM run_texts") == [
            {"input": "Hi", "region": None}
        ]
        with pytest.raises(InputError, match="upgrade goldspan"):
            migrate(store)
