"""The embedded engine, which must be asked whether its writes reached the disk.

If the disk fills up during an insert or a merge, chdb-core 26.11 leaves the files cut short and
reports success. It does count the writes that failed, and loading a table sets such parts aside.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clickhouse_connect.driver import Client

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.layout import StoreLayout

FAILED_WRITES = """
    SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'
"""
_LOADED = """
    SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
"""


class EmbeddedStore(Store):
    def __init__(self, connect: Callable[[], Client], layout: StoreLayout) -> None:
        super().__init__(connect, layout)
        self._reloading = threading.Lock()
        self._failures_at_reload = 0  # The count of failed writes when the tables were last loaded.
        self._detached: str | None = None

    @contextmanager
    def _verified(self) -> Iterator[None]:
        """After every insert, since free space says nothing of a quota."""
        before = self._failures_at_reload
        try:
            yield
        finally:
            if self._count_failed_writes() != before:
                self._reload_tables()
                raise StoreError("A write to the data folder failed. Is its disk or quota full?")

    def _count_failed_writes(self) -> int:
        with self._client() as client:
            return int(client.raw_query(FAILED_WRITES, fmt="TabSeparated"))

    def _reload_tables(self) -> None:
        """A broken part fails every read. The parts that a broken merge replaced come back."""
        with self._reloading:
            failed = self._count_failed_writes()
            self._attach()
            for (name,) in self.tuples(_LOADED):
                self._detached = name
                self.execute(f"DETACH TABLE {name} SYNC")
                self._attach()
            self._failures_at_reload = failed

    def _attach(self) -> None:
        if self._detached:
            self.execute(f"ATTACH TABLE IF NOT EXISTS {self._detached}")
            self._detached = None
