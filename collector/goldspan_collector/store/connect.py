"""Opening a store: the embedded folder or a server, brought to the current schema."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.embedded import EmbeddedStore
from goldspan_collector.store.layout import Settings, StoreLayout
from goldspan_collector.store.schema.migrate import migrate, refuse_newer
from goldspan_collector.store.schema.tables import SCHEMA_VERSION
from goldspan_traces import InputError

DATABASE = "goldspan"
# The version is kept outside ClickHouse too: an older engine must not touch newer files.
FORMAT_MARK = "goldspan-format"
BACKUPS = Path("clickhouse", "backups")  # Where a running collector writes them, in the folder.
# By default the engine measures its memory 20 times a second, which takes 0.4% of a core.
_ENGINE = f"""<clickhouse>
    <backups><allowed_path>{BACKUPS.name}</allowed_path></backups>
    <memory_worker_period_ms>1000</memory_worker_period_ms>
</clickhouse>"""


def open_folder(folder: Path, database: str = DATABASE) -> Store:
    """The embedded engine. One process holds one folder, and no other process can open it."""
    try:
        with closing(start_engine(folder)) as outside:
            layout = StoreLayout(kind="embedded", database=_checked(database))
            connect = partial(_embedded, folder, database, layout.settings())
            store = EmbeddedStore(connect, layout)
            _prepare(store, outside)
    except StoreError as error:
        raise InputError(f"The data folder {folder} cannot be opened: {error}") from error
    # Only when it changes, so that a full disk or a kill cannot leave it empty at every start.
    mark, version = folder / FORMAT_MARK, f"{SCHEMA_VERSION}\n"
    if not mark.exists() or mark.read_text() != version:
        mark.write_text(version)
    return store


def start_engine(folder: Path, config: Path | None = None) -> Store:
    """The folder's ClickHouse outside any database, with nothing created or migrated."""
    import chdb  # noqa: F401  (so that a missing extra is named as such)

    mark = folder / FORMAT_MARK
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if mark.exists():
            refuse_newer(int(mark.read_text() or 0), f"the data folder {folder}")
    except FileExistsError as error:
        raise InputError(f"{folder} is a file. Give a new or existing data folder.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} cannot be used as the data folder: {error}") from error
    if is_in_use(folder):
        raise InputError(
            f"The data folder {folder} is in use by another goldspan. Stop that one, or give "
            "another folder."
        )
    if config is None:
        config = folder / "engine.xml"
        try:
            if not config.exists() or config.read_text() != _ENGINE:
                config.write_text(_ENGINE)
        except OSError as error:
            raise InputError(f"{folder} cannot be used as the data folder: {error}") from error
    layout = StoreLayout(kind="embedded", database="default")
    return Store(lambda: _embedded(folder, None, {}, config), layout)


def open_server(dsn: str, *, create: bool = True) -> Store:
    """A ClickHouse server over HTTP. The path names the database, and `?cluster=` a cluster."""
    try:
        parts = urlsplit(dsn)
        address = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
        # An @ after the host means that a password was cut in two, and errors would show it.
        valid = parts.scheme in ("http", "https") and dsn.count("@") == parts.netloc.count("@")
    except ValueError:
        address, valid = None, False
    if not (address and valid):
        raise InputError(
            "--clickhouse takes a DSN such as http://user:password@host:8123/goldspan, or https. "
            "In a password, write / as %2F, # as %23 and ? as %3F."
        )
    options = dict(parse_qsl(parts.query))
    if "password" in options:
        raise InputError("The DSN's password goes before the host: http://user:password@host")
    cluster, quorum = options.pop("cluster", None), options.pop("insert_quorum", None)
    database = _checked(parts.path.strip("/") or DATABASE)
    hidden = [parts.password, unquote(parts.password)] if parts.password else []

    def connect(database: str | None, settings: Settings) -> Client:
        try:
            return clickhouse_connect.get_client(
                dsn=parts._replace(path="", query=urlencode(options)).geturl(),
                interface=parts.scheme,  # The client goes by the port, not by the DSN's scheme.
                database=database,
                settings=dict(settings),
                tz_mode="aware",
                autogenerate_session_id=False,
                connect_timeout=3,
                send_receive_timeout=120,
            )
        except TypeError as error:
            unknown = str(error).rpartition(" ")[2]
            raise InputError(f"The DSN has an option that is not known: {unknown}.") from None

    plain = StoreLayout(kind="server", database="default")
    with _naming(address), closing(Store(lambda: connect(None, {}), plain, hidden)) as outside:
        known = dict(map(tuple, outside.tuples("SELECT name, value FROM system.settings")))
        layout = _layout(outside, database, cluster, cloud=known.get("cloud_mode") == "1")
        settings = layout.settings()
        if "deduplicate_insert" not in known:  # Before 26.2, `insert_deduplicate` decides alone.
            settings.pop("deduplicate_insert", None)
        if quorum is not None:
            # Not every replica has every write now, so all go to the first one that is up.
            settings |= {"insert_quorum": quorum, "load_balancing": "in_order"}
            settings |= {"prefer_localhost_replica": 0}
        if not create and not _exists(outside, database):
            raise InputError(f"ClickHouse at {address} has no database {database}.")
        store = Store(lambda: connect(database, settings), layout, hidden)
        _prepare(store, outside)
        return store


def _embedded(
    folder: Path, database: str | None, settings: Settings, config: Path | None = None
) -> Client:
    return clickhouse_connect.get_client(
        interface="chdb",
        path=str(folder / "clickhouse"),
        database=database,
        settings=settings,
        tz_mode="aware",
        chdb_options={"config-file": str(config)} if config else None,
    )


@contextmanager
def _naming(address: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise InputError(f"ClickHouse at {address} cannot be used: {error}") from error


def _layout(outside: Store, database: str, cluster: str | None, *, cloud: bool) -> StoreLayout:
    if cluster is None:
        return StoreLayout(kind="cloud" if cloud else "server", database=database)
    if cloud:
        raise InputError("ClickHouse Cloud replicates by itself. Leave `cluster` out of the DSN.")
    shards = outside.query(
        """SELECT count() AS replicas, min(internal_replication) AS internal FROM system.clusters
        WHERE cluster = {cluster:String} GROUP BY shard_num""",
        cluster=cluster,
    )
    if not shards or not re.fullmatch(r"[\w.-]+", cluster, re.ASCII):
        names = sorted(
            row[0] for row in outside.tuples("SELECT DISTINCT cluster FROM system.clusters")
        )
        raise InputError(f"The server has no cluster {cluster!r}; it has {names}.")
    replicas = {shard["replicas"] for shard in shards}
    if len(replicas) > 1:
        raise InputError(f"The shards of the cluster {cluster} need the same number of replicas.")
    if replicas != {1} and not all(shard["internal"] for shard in shards):
        raise InputError(
            f"Set internal_replication to true in each shard of the cluster {cluster}. "
            "Without it, every row is written once for each replica."
        )
    return StoreLayout(
        kind="cluster",
        database=database,
        cluster=cluster,
        shards=len(shards),
        replicas=replicas.pop(),
    )


def is_in_use(folder: Path) -> bool:
    """Whether another process holds the folder. The engine would print a refusal of its own."""
    import fcntl  # Like the embedded engine, it is not there on Windows.

    try:
        with (folder / "clickhouse" / "status").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.readline().split() != ["PID:", str(os.getpid())]
    except OSError:
        pass
    return False


def _checked(database: str) -> str:
    if not re.fullmatch(r"\w+", database, re.ASCII):
        raise InputError(
            f"A database name may have only letters, digits and _, so {database!r} cannot be one."
        )
    return database


def _exists(outside: Store, database: str) -> bool:
    return bool(outside.query(f"EXISTS DATABASE {database}")[0]["result"])


def _prepare(store: Store, outside: Store) -> None:
    layout = store.layout
    try:
        # A user who was given one database may lack the right to create it.
        if not _exists(outside, layout.database):
            outside.execute(f"CREATE DATABASE IF NOT EXISTS {layout.database}{layout.on_cluster}")
        migrate(store)
    except BaseException:
        store.close()
        raise
