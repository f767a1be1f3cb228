"""Real collectors on real embedded ClickHouse: in this process, or as `goldspan serve`.

with running(sampling={"rate": 1}) as collector:
    collector.send(agent("Hi", "Hello"))
    assert collector.settle()["runs"] == 1
"""

import atexit
import functools
import os
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import chdb
import httpx2

from goldspan_collector.access import Access
from goldspan_collector.collector import Collector
from goldspan_collector.config import Config
from goldspan_collector.server import serving
from goldspan_collector.store.connect import open_folder, open_server, start_engine
from support import GOLDSPAN, otlp

PROTOBUF = {"content-type": "application/x-protobuf"}
_TLS = ssl.create_default_context()  # Or each client would read the certificates again.

SERVER = os.environ.get("GOLDSPAN_TEST_CLICKHOUSE")  # A DSN, to test on in the folder's place.
SYNC = "SYNC" if chdb.engine_version >= "26" else ""  # In older ones, DROP ... SYNC never returns.
# The clusters' servers are all the engine itself, so no connection is ever made.
_REPLICA = "<replica><host>127.0.0.1</host><port>{port}</port></replica>"
_ENGINE = f"""<clickhouse><backups><allowed_path>backups</allowed_path></backups>
<tcp_port>{{port}}</tcp_port><remote_servers>
    <two_shards>{f"<shard>{_REPLICA}</shard>" * 2}</two_shards>
    <two_replicas><shard>
        <internal_replication>true</internal_replication>{_REPLICA * 2}
    </shard></two_replicas>
    <written_twice><shard>{_REPLICA * 2}</shard></written_twice>
</remote_servers></clickhouse>"""


@functools.cache
def folder():
    """A process can hold only one folder, so tests share it and each has a database."""
    path = Path(tempfile.mkdtemp(prefix="goldspan-"))
    port = socket.socket()  # Held, so that the clusters' address can be nobody else's.
    port.bind(("127.0.0.1", 0))
    (path / "config.xml").write_text(_ENGINE.format(port=port.getsockname()[1]))
    anchor = start_engine(path, path / "config.xml")
    anchor.ping()  # Keeps the engine from restarting between tests.
    atexit.register(port.close)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    atexit.register(anchor.close)
    return path


_TABLES = """
    SELECT name, cityHash64(create_table_query), engine LIKE '%MergeTree' AND total_rows > 0
    FROM system.tables WHERE database = currentDatabase()
"""
_spare = []  # Emptied databases, each with the definitions of its tables.


@contextmanager
def new_store(*, embedded=False):
    """An empty store. Its database is emptied and used again, unless the test changed a table.

    `embedded` is for tests that look at the engine's files, which a server does not show.
    """
    on_server = SERVER and not embedded
    database, schema = (
        _spare.pop() if _spare and not on_server else (f"test_{uuid.uuid4().hex}", None)
    )
    dsn = on_server and urlsplit(SERVER)._replace(path=f"/{database}").geturl()
    with closing(open_server(dsn) if dsn else open_folder(folder(), database)) as store:
        schema = schema or {name: definition for name, definition, _ in store.tuples(_TABLES)}
        yield store
        if not on_server and _emptied(store, schema):
            _spare.append((database, schema))
        else:
            store.execute(f"DROP DATABASE {database}{store.layout.on_cluster} {SYNC}")


def _emptied(store, schema):
    tables = store.tuples(_TABLES)
    if not schema.items() <= {(name, definition) for name, definition, _ in tables}:
        return False
    if store.tuples("SELECT 1 FROM system.detached_parts WHERE database = currentDatabase()"):
        return False
    for name, _, has_rows in tables:
        if name not in schema:
            store.execute(f"DROP TABLE {name} {SYNC}")
        elif has_rows and name != "schema_versions":
            store.execute(f"TRUNCATE TABLE {name}")
    return True


def let_lapse(store, where, seconds=60):
    """Simulates the time in which processes that have died are not heard from."""
    store.execute(
        f"""INSERT INTO heartbeat_rows
        SELECT * REPLACE (now64(3) - {seconds} AS time) FROM heartbeat_rows FINAL WHERE {where}"""
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, timeout=60, first_pause=0.02):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + timeout, first_pause
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(1.5 * pause, 0.5)  # Asking takes CPU from the work that is waited for.
    return result


class Remote:
    """A collector as its users see it."""

    def __init__(self, url, key=None):
        self.url = url
        self.collector = None  # Set where it runs in this process.
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self.http = httpx2.Client(base_url=url, headers=headers, timeout=60, verify=_TLS)

    def post(self, body, path="/v1/traces", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.post(path, content=body, headers=PROTOBUF | headers)

    def send(self, *items, **options):
        """Spans, or log records, in one request."""
        request = otlp.request(*items, **options)
        path = "/v1/logs" if "Logs" in type(request).__name__ else "/v1/traces"
        self.post(request.SerializeToString(), path).raise_for_status()

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def drain(self, timeout=60):
        """Returns when no work is pending. In this process, the stages are run without a pause."""

        def idle():
            if self.collector:
                self.collector.run_stages(timeout)
            return self.get("/api/backlog")["pending"] == 0

        eventually(idle, timeout, first_pause=0.005 if self.collector else 0.1)

    def settle(self, timeout=60):
        """The summary, once no work is pending."""
        self.drain(timeout)
        return self.get("/api/summary")

    @contextmanager
    def limited(self, **changes):
        """Changes limits that are read for each request, on a collector that tests share."""
        holders, before = (
            (self.collector, self.collector.ingest.backpressure),
            self.collector.limits,
        )
        try:
            for holder in holders:
                holder.limits = replace(before, **changes)
            yield
        finally:
            for holder in holders:
                holder.limits = before

    def run(self, trace_id=otlp.TRACE_ID):
        return self.get(f"/api/runs/{trace_id}")

    def score(self, name, trace_id=otlp.TRACE_ID):
        return next(score for score in self.run(trace_id)["scores"] if score["name"] == name)


@contextmanager
def running(
    store=None,
    *,
    key=None,
    ingest_key=None,
    figures_key=None,
    grpc_port=0,
    limits=None,
    role="all",
    **tables,
):
    """A collector in this process. Further keywords are tables of the configuration."""
    tables["runs"] = {"settle_seconds": 0, **tables.get("runs", {})}
    with _given_or_new(store) as store:
        collector = Collector(store, Config.model_validate(tables), role=role, limits=limits)
        place = {"host": "127.0.0.1", "port": 0, "grpc_port": grpc_port}
        access = Access(key=key, ingest_key=ingest_key, figures_key=figures_key)
        with serving(collector, access=access, **place) as url:
            remote = Remote(url, key)
            remote.store, remote.collector = store, collector
            with closing(remote.http):
                yield remote


@contextmanager
def _given_or_new(store):
    if store:
        yield store
    else:
        with new_store() as store:
            yield store


@contextmanager
def serve_process(cwd, *arguments, env=None, config="[runs]\nsettle_seconds = 0\n"):
    """`goldspan serve` in a process of its own, with its output in `.log`."""
    (cwd / "goldspan.toml").write_text(config)
    log = cwd / f"serve-{uuid.uuid4().hex}.log"
    command = [*GOLDSPAN, "serve", "--port", "0", "--grpc-port", "0", "--config", "goldspan.toml"]
    env = {**os.environ, **(env or {})}
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *map(str, arguments)], cwd=cwd, env=env, stdout=output, stderr=output
        )

    def listening():
        assert process.poll() is None, log.read_text()
        return re.search(r"Listening on (http://[\d.:]+)", log.read_text())

    try:
        remote = Remote(eventually(listening)[1], env.get("GOLDSPAN_API_KEY"))
        remote.process, remote.log = process, log
        with closing(remote.http):
            yield remote
    finally:
        process.terminate()
        process.wait(60)
