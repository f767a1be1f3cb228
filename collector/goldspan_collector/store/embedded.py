"""The embedded engine, which must be asked whether its writes reached the disk.

If the disk fills up during an insert or a merge, chdb-core 26.11 leaves the files cut short and
reports success. It does count the writes that failed, and loading a table sets such parts aside.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from clickhouse_connect.driver import Client

from goldspan_collector.store.client import Row, Store, StoreError
from goldspan_collector.store.layout import StoreLayout
from goldspan_collector.store.table import Table

FAILED_WRITES = """
    SELECT value FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'
"""  # It has no row until one has failed.
_LOADED = """
    SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
"""
# For each table, the answers of polls since it was last written to. A process has one engine.
_answers: dict[str, dict[str, list[Row]]] = {}
_MOST_ANSWERS = 100


class EmbeddedStore(Store):
    def __init__(self, connect: Callable[[], Client], layout: StoreLayout) -> None:
        super().__init__(connect, layout)
        self._reloading = threading.Lock()
        self._failures_at_reload = 0  # The count of failed writes when the tables were last loaded.
        self._detached: str | None = None
        self._gate = threading.Condition()
        self._inserts = 0
        self._paused = False

    def poll(self, tables: Collection[Table], sql: str, /, **parameters: Any) -> list[Row]:
        """Only this process can write, so an answer stands until it has written to a table."""
        key = f"{self.layout.database} {sql} {parameters}"
        # Taken before the query, so that a write during it discards the answer.
        kept = [_answers.setdefault(table.name, {}) for table in tables]
        rows = kept[0].get(key)
        if rows is None or any(each.get(key) is not rows for each in kept):
            rows = self.query(sql, **parameters)
            for each in kept:
                if len(each) >= _MOST_ANSWERS:
                    each.clear()
                each[key] = rows
        return [dict(row) for row in rows]

    def execute(self, sql: str, /, **parameters: Any) -> None:
        try:
            super().execute(sql, **parameters)
        finally:
            _answers.clear()

    def alter(self, table: Table, action: str, /, **parameters: Any) -> None:
        try:
            super().alter(table, action, **parameters)
        finally:
            _answers.pop(table.name, None)

    def table_names(self) -> list[str]:
        return [name for (name,) in self.tuples(_LOADED)]

    @contextmanager
    def writes_paused(self) -> Iterator[None]:
        """Waits for the inserts under way, and has new ones wait. For one caller at a time."""
        try:
            with self._gate:
                self._paused = True
                self._gate.wait_for(lambda: not self._inserts)
            yield
        finally:
            with self._gate:
                self._paused = False
                self._gate.notify_all()

    @contextmanager
    def _writing(self, *table_names: str) -> Iterator[None]:
        with self._gate:
            self._gate.wait_for(lambda: not self._paused)
            self._inserts += 1
        try:
            with super()._writing(*table_names):
                yield
        finally:
            for name in table_names:
                _answers.pop(name, None)
            with self._gate:
                self._inserts -= 1
                self._gate.notify_all()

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
            return int(client.raw_query(FAILED_WRITES, fmt="TabSeparated") or 0)

    def _reload_tables(self) -> None:
        """A broken part fails every read. The parts that a broken merge replaced come back."""
        with self._reloading:
            failed = self._count_failed_writes()
            self._attach()
            if failed == self._failures_at_reload:
                return  # Another insert saw to it. Each reload fails the reads that meet it.
            for name in self.table_names():
                self._detached = name
                self.execute(f"DETACH TABLE {name} SYNC")
                self._attach()
            self._failures_at_reload = failed

    def _attach(self) -> None:
        if self._detached:
            self.execute(f"ATTACH TABLE IF NOT EXISTS {self._detached}")
            self._detached = None
