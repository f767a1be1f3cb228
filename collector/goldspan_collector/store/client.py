"""Connections to ClickHouse, embedded or a server, through one code path."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from queue import Empty, LifoQueue
from typing import Any, BinaryIO, TypeVar, cast

from clickhouse_connect.datatypes.base import ClickHouseType
from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, DataError
from urllib3.exceptions import HTTPError

from goldspan_collector.store.layout import StoreLayout
from goldspan_collector.store.table import LOCAL, Table

Row = dict[str, Any]
_Item = TypeVar("_Item")

FAILED_WRITE_SECONDS = 15  # Longer than from one heartbeat to the next, which are writes too.
_BINARY = {"resource": "bytes", "scope": "bytes", "payload": "bytes"}


class StoreError(Exception):
    """ClickHouse did not do what was asked. Trying again later is always safe."""


def in_chunks(items: Iterable[_Item], size: int = 2000) -> Iterator[list[_Item]]:
    """A server takes at most 128 KiB in a parameter."""
    listed = list(items)
    return (listed[at : at + size] for at in range(0, len(listed), size))


class Store:
    """Safe to share among threads: each call has a client to itself, so none waits for another."""

    def __init__(
        self, connect: Callable[[], Client], layout: StoreLayout, hidden: Collection[str] = ()
    ) -> None:
        """No error holds any of the `hidden` texts."""
        self.layout = layout
        self._hidden = hidden
        self._connect = connect
        self._idle: LifoQueue[Client] = LifoQueue()
        self._failed_writes: dict[str, float] = {}  # By table: when its last insert failed.
        self._types: dict[str, dict[str, ClickHouseType]] = {}

    def query(self, sql: str, /, **parameters: Any) -> list[Row]:
        """Rows by column name. Parameters are bound by the server: write `{name:Type}`."""
        with self._client() as client:
            return list(client.query(sql, parameters=parameters).named_results())

    def poll(self, tables: Collection[Table], sql: str, /, **parameters: Any) -> list[Row]:
        """`query` for a loop that keeps asking. The answer must depend on `tables` alone.

        Any process may write to a server, so it is asked every time. The embedded engine is not.
        """
        return self.query(sql, **parameters)

    def tuples(self, sql: str, /, **parameters: Any) -> Sequence[Sequence[Any]]:
        """Rows by position, with the columns that hold OTLP as bytes."""
        with self._client() as client:
            return client.query(sql, parameters, column_formats=dict(_BINARY)).result_rows

    def stream(self, sql: str, /, **parameters: Any) -> Iterator[Sequence[Any]]:
        """As `tuples`, for a result that need not be in memory all at once."""
        with (
            self._client() as client,
            client.query_row_block_stream(sql, parameters, column_formats=dict(_BINARY)) as blocks,
        ):
            for block in blocks:
                yield from block

    def columns(self, sql: str, /, **parameters: Any) -> Sequence[Sequence[Any]]:
        """A large result by column, which spares a Python object for each number. Empty if none."""
        with self._client() as client:
            return client.query(sql, parameters, column_oriented=True).result_columns

    def execute(self, sql: str, /, **parameters: Any) -> None:
        with self._client() as client:
            client.command(sql, parameters=parameters)

    def insert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Returns once the rows are on disk. All rows have the keys of the first."""
        if rows:
            self.insert_columns(table, {name: [row[name] for row in rows] for name in rows[0]})

    def insert_columns(self, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
        self.insert_in_order((table, columns))

    def insert_in_order(self, *inserts: tuple[Table, Mapping[str, Sequence[Any]]]) -> None:
        """Stops at an insert that is refused. Whether they reached the disk is asked only once."""
        with self._writing(*(table.name for table, _ in inserts)):
            for table, columns in inserts:
                self._insert_columns(table, columns)

    def _insert_columns(self, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
        if table.name not in self._types:
            described = self.query(f"DESCRIBE TABLE {table.name}")
            self._types[table.name] = {c["name"]: get_from_name(c["type"]) for c in described}
        types, data = [self._types[table.name][name] for name in columns], list(columns.values())
        try:
            with self._client() as client:
                client.insert(
                    table.name, data, list(columns), column_types=types, column_oriented=True
                )
        finally:
            data.clear()  # The client leaves it in a reference cycle, which is collected rarely.

    def insert_select(self, table: Table, select: str) -> None:
        with self._writing(table.name), self._client() as client:
            client.command(f"INSERT INTO {table.name} {select}")

    def alter(self, table: Table, action: str, /, **parameters: Any) -> None:
        """Returns once every replica has done it.

        `action` is what follows the table's name in ALTER TABLE, such as "DELETE WHERE ..." or
        "DROP PARTITION ID '...'", or else "OPTIMIZE" and what follows there. Each replica works
        it out for itself, so it may hold neither a subquery nor `now()`: pass values.
        """
        verb = "OPTIMIZE" if action.startswith("OPTIMIZE") else "ALTER"
        layout = self.layout
        target = f"{layout.database}.{table.name}{LOCAL * bool(layout.cluster)}{layout.on_cluster}"
        sql = f"{verb} TABLE {target} {action.removeprefix('OPTIMIZE')}"
        with self._client() as client:
            client.command(f"{sql} SETTINGS mutations_sync = 2, alter_sync = 2", parameters)

    def read_native(self, sql: str) -> Iterator[bytes]:
        """A result of any size, in pieces of ClickHouse's own format, which loses nothing."""
        with (
            self._client() as client,
            closing(cast(BinaryIO, client.raw_stream(sql, fmt="Native"))) as stream,
        ):
            yield from iter(partial(stream.read, 2**20), b"")

    def insert_native(self, table_name: str, pieces: Iterable[bytes]) -> None:
        with self._writing(table_name), self._client() as client:
            client.raw_insert(table_name, None, (piece for piece in pieces), fmt="Native")

    @property
    def writes_fail(self) -> bool:
        """Whether the last insert into some table failed. A small one may fit where spans do not.

        A failure lapses, or a receiver that gets no traffic while it is not ready would stay so.
        """
        since = time.monotonic() - FAILED_WRITE_SECONDS
        return any(failed > since for failed in list(self._failed_writes.values()))

    def ping(self) -> None:
        self.tuples("SELECT 1")

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    @contextmanager
    def _writing(self, *table_names: str) -> Iterator[None]:
        try:
            with self._verified():
                yield
        except StoreError:
            self._failed_writes.update(dict.fromkeys(table_names, time.monotonic()))
            raise
        for name in table_names:
            self._failed_writes.pop(name, None)

    @contextmanager
    def _verified(self) -> Iterator[None]:
        """Raises StoreError if the insert inside missed the disk. A server says so by itself."""
        yield

    @contextmanager
    def _client(self) -> Iterator[Client]:
        try:
            try:
                client = self._idle.get_nowait()
            except Empty:
                client = self._connect()
            try:
                yield client
            finally:
                self._idle.put(client)
        except DataError:
            raise  # A value does not fit its column, and never will.
        except (ClickHouseError, HTTPError, OSError) as error:
            message = str(error)
            for text in self._hidden:
                message = message.replace(text, "***")
            raise StoreError(message) from None  # A traceback would print the cause as it is.
