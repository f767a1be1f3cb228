"""Opening a store: the embedded folder or a server, brought to the current schema."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.migrate import migrate, refuse_newer
from goldspan_collector.store.schema import MIGRATIONS
from goldspan_traces import InputError

DATABASE = "goldspan"

_SETTINGS = {
    "session_timezone": "UTC",
    "async_insert": 0,  # We batch by ourselves, and acknowledge only what is written.
    "max_partitions_per_insert_block": 0,  # Marks for a long backlog touch many partitions.
    # Compiling a query to machine code takes up to a second, far more than ours would gain.
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
}


def open_folder(folder: Path, database: str = DATABASE) -> Store:
    """The embedded engine. One process holds one folder, and no other process can open it."""
    import chdb  # noqa: F401  (so that a missing extra is named as such)

    # The version is kept outside ClickHouse too: an older engine must not touch newer files.
    mark = folder / "goldspan-format"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if mark.exists():
            refuse_newer(int(mark.read_text() or 0), f"the data folder {folder}")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use {folder} as the data folder: {error}") from error
    if _held_by_another(folder / "clickhouse" / "status"):
        raise InputError(
            f"the data folder {folder} is in use by another goldspan; stop it, or give another"
        )

    def connect(database: str | None) -> Client:
        return clickhouse_connect.get_client(
            interface="chdb",
            path=str(folder / "clickhouse"),
            database=database,
            settings=dict(_SETTINGS),
            tz_mode="aware",
        )

    try:
        store = _open(connect, database)
    except StoreError as error:
        raise InputError(f"cannot open the data folder {folder}: {error}") from error
    mark.write_text(f"{len(MIGRATIONS)}\n")
    return store


def open_server(dsn: str) -> Store:
    """A ClickHouse server over HTTP. The DSN's path names the database."""
    try:
        parts = urlsplit(dsn)
        address = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
        # An @ after the host means that a password was cut in two, and errors would show it.
        sound = parts.scheme in ("http", "https") and dsn.count("@") == parts.netloc.count("@")
    except ValueError:
        address, sound = None, False
    if not (address and sound):
        raise InputError(
            "--clickhouse takes a DSN such as http://user:password@host:8123/goldspan, or https; "
            "in a password, write / as %2F, # as %23 and ? as %3F"
        )

    def connect(database: str | None) -> Client:
        return clickhouse_connect.get_client(
            dsn=parts._replace(path="").geturl(),
            interface=parts.scheme,  # The client goes by the port, not by the DSN's scheme.
            database=database,
            settings=dict(_SETTINGS),
            tz_mode="aware",
            autogenerate_session_id=False,
            connect_timeout=3,
            send_receive_timeout=120,
        )

    try:
        return _open(connect, parts.path.strip("/") or DATABASE)
    except StoreError as error:
        raise InputError(f"cannot use ClickHouse at {address}: {error}") from error


def _held_by_another(status: Path) -> bool:
    """Asked beforehand, since the engine prints its own refusal."""
    import fcntl  # Like the embedded engine, it is not there on Windows.

    try:
        with status.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.readline().split() != ["PID:", str(os.getpid())]
    except OSError:
        pass
    return False


def _open(connect: Callable[[str | None], Client], database: str) -> Store:
    if not re.fullmatch(r"\w+", database, re.ASCII):
        raise InputError(f"a database name has only letters, digits and _, not {database!r}")
    outside = Store(lambda: connect(None))
    store = Store(lambda: connect(database))
    try:
        # A user who was given one database may lack the right to create it.
        if not outside.query(f"EXISTS DATABASE {database}")[0]["result"]:
            outside.execute(f"CREATE DATABASE IF NOT EXISTS {database}")
        migrate(store)
    except BaseException:
        store.close()
        raise
    finally:
        outside.close()
    return store
