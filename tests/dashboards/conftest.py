import pytest

from support.collector import new_store

_WRITTEN = """
    SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0
        AND engine LIKE '%MergeTree' AND name NOT LIKE 'schema_versions%'
"""


@pytest.fixture(scope="session")
def reused_store():
    with new_store() as store:
        yield store


@pytest.fixture
def store(reused_store):
    """An empty store. Emptying a few tables costs far less than making them all."""
    yield reused_store
    for table in reused_store.query(_WRITTEN):
        reused_store.execute(f"TRUNCATE TABLE {table['name']}{reused_store.layout.on_cluster}")
