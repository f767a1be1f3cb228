"""The embedded engine, which must be asked whether its writes reached the disk.

If the disk fills up during an insert or a merge, chdb-core 26.11 leaves the files cut short and
reports success. It does count the writes that failed, and loading a table sets such parts aside.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clickhouse_connect.driver import Client

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.layout import StoreLayout
from goldspan_collector.store.table import Table

FAILED_WRITES = """
    SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'
"""
_LOADED = """
    SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
"""
# Asking costs a third of a small insert. With this much free space, it is done only at times.
_AMPLE_BYTES = 2**30
_ASK_EVERY_SECONDS = 1


class EmbeddedStore(Store):
    def __init__(self, connect: Callable[[], Client], layout: StoreLayout, folder: Path) -> None:
        super().__init__(connect, layout)
        self._folder = folder
        self._verified_at = 0.0
        self._reloading = threading.Lock()
        self._failures_at_reload = 0  # The count of failed writes when the tables were last loaded.
        self._detached: str | None = None

    def insert_columns(self, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
        with self._verified():
            super().insert_columns(table, columns)

    def insert_native(self, table_name: str, pieces: Iterable[bytes]) -> None:
        with self._verified():
            super().insert_native(table_name, pieces)

    @contextmanager
    def _verified(self) -> Iterator[None]:
        before, had_space = self._failures_at_reload, self._has_space()
        try:
            yield
        finally:
            now = time.monotonic()
            if now > self._verified_at + _ASK_EVERY_SECONDS or not (
                had_space and self._has_space()
            ):
                if self._failed_writes() != before:
                    self._reload_tables()
                    raise StoreError("a write to the data folder failed; is its disk full?")
                self._verified_at = now

    def _has_space(self) -> bool:
        import resource  # Like the embedded engine, it is not there on Windows.

        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY
        try:
            return unlimited and shutil.disk_usage(self._folder).free > _AMPLE_BYTES
        except OSError:
            return False

    def _failed_writes(self) -> int:
        with self._client() as client:
            return int(client.raw_query(FAILED_WRITES, fmt="TabSeparated"))

    def _reload_tables(self) -> None:
        """A broken part fails every read. The parts that a broken merge replaced come back."""
        with self._reloading:
            failed = self._failed_writes()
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
