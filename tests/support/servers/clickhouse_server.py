"""A stand-in for a ClickHouse server: its HTTP interface on loopback, over the embedded engine.

with ClickHouseServer() as server:
    store = open_server(server.dsn)

It has one user, and the server's limit on a form field. It takes inserts plain or in gzip,
compresses no answer, and speaks only the first revision of the Native format.

With `&cluster=two_shards` in the DSN it simulates a cluster. The Distributed tables are real, and
so is the splitting and merging of each query. But there is no Keeper and no network: ON CLUSTER
and Replicated are parsed and then left out, and both shards are one table, of which each reads
only the rows that the sharding key gives it.
"""

import base64
import email
import gzip
import re
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

import chdb

from support.collector import SYNC, folder

USER, PASSWORD = "writer", "s3cret/#pass@word"
MAX_FIELD_BYTES = 128 * 1024  # The default of http_max_field_value_size.
_OF_THE_TRANSPORT = ("query", "query_id", "wait_end_of_query", "client_protocol_version")
_OF_THE_TRANSPORT += ("prefer_localhost_replica",)  # There is no other.


def read_body(handler):
    if "content-length" in handler.headers:
        return handler.rfile.read(int(handler.headers["content-length"]))
    chunks = []
    while size := int(handler.rfile.readline(), 16):
        chunks.append(handler.rfile.read(size + 2)[:-2])
    handler.rfile.readline()
    return b"".join(chunks)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = read_body(self)
        if self.server.down:
            self.close_connection = True
            return
        try:
            status, answer = 200, self._answer(body)
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("content-length", len(answer))
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", re.search(rb"\d+", answer)[0].decode())
        self.end_headers()
        self.wfile.write(answer)

    def _answer(self, body):
        credentials = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers.get("authorization") != f"Basic {credentials}":
            raise RuntimeError("Code: 516. Authentication failed. (AUTHENTICATION_FAILED)")
        fields = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        kind = self.headers.get("content-type", "")
        if kind == "application/octet-stream":
            return self._insert(body, fields)
        if kind.startswith("multipart/form-data"):
            form = email.message_from_bytes(f"content-type: {kind}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                if len(value := part.get_payload(decode=True)) > MAX_FIELD_BYTES:
                    raise RuntimeError("Code: 1000. HTML Form Exception: Field value too long")
                fields[part.get_param("name", header="content-disposition")] = value.decode()
        return self.server.run(fields.get("query") or body.decode(), fields)

    def _insert(self, body, fields):
        if self.headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        if "query" in fields:
            body = fields["query"].encode() + b"\n" + body
        statement, _, rows = body.partition(b" FORMAT Native\n")
        with tempfile.NamedTemporaryFile() as file:
            file.write(rows)
            file.flush()
            sql = f"{statement.decode()} FROM INFILE '{file.name}' FORMAT Native"
            return self.server.run(sql, fields)

    def log_message(self, *_):
        pass


class ClickHouseServer(ThreadingHTTPServer):
    down = False  # While set, connections close without an answer.
    cloud = False  # While set, it says that it is ClickHouse Cloud.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.database = f"test_{uuid.uuid4().hex}"
        self.address = f"127.0.0.1:{self.server_port}"
        login = f"{USER}:{quote(PASSWORD, safe='')}"
        self.dsn = f"http://{login}@{self.address}/{self.database}?compress=gzip"
        self._sessions = {}  # By database and settings.
        self._sharding_keys = {}  # By database and local table.
        self._lock = threading.Lock()
        self.on_cluster = []  # Such statements, as ClickHouse has understood them.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.run(f"DROP DATABASE IF EXISTS {self.database} {SYNC}", {})
        for session in self._sessions.values():
            session.close()

    def run(self, sql, fields):
        params = {key[6:]: value for key, value in fields.items() if key.startswith("param_")}
        settings = tuple(
            f"USE {value}" if key == "database" else f"SET {key} = '{value}'"
            for key, value in sorted(fields.items())
            if key not in _OF_THE_TRANSPORT and not key.startswith("param_")
        )
        if self.cloud and sql.startswith("SELECT name, value FROM system.settings"):
            sql = sql.replace("system.settings", "system.settings SETTINGS cloud_mode = 1")
        with self._lock:
            if settings not in self._sessions:
                session = chdb.connect(str(folder() / "clickhouse"))
                for statement in settings:
                    session.query(statement)
                self._sessions[settings] = session
            session = self._sessions[settings]
            if "distributed_foreground_insert" in fields or " ON CLUSTER " in sql:
                sql = self._as_cluster(session, sql, fields.get("database"))
            return session.query(sql, "TabSeparated", params=params).bytes() or b""

    def _as_cluster(self, session, sql, database):
        if " ON CLUSTER " in sql:
            parse = f"SELECT formatQuerySingleLine(unhex('{sql.encode().hex()}'))"
            self.on_cluster.append(session.query(parse, "TSVRaw").bytes().decode().strip())
            sql = re.sub(r" ON CLUSTER '\w+'", "", sql)
            sql = re.sub(r"Replicated(\w+)\('[^']+', '\{replica\}'(, )?", r"\1(", sql)
            if found := re.search(r"Distributed\('two_shards', '(\w+)', '(\w+)', (.*)\)", sql):
                self._sharding_keys.setdefault(found[1], {})[found[2]] = found[3]
        keys = self._sharding_keys.get(database, {}) if re.search(r"\bSELECT\b", sql) else {}
        filters = (f"'{database}.{t}': '{key} % 2 + 1 = shardNum()'" for t, key in keys.items())
        session.query(f"SET additional_table_filters = {{{', '.join(filters)}}}")
        return sql
