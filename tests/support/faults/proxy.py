"""A loopback proxy before a ClickHouse server, which fails in the way that `fault` names."""

import random
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.servers.clickhouse_server import read_body

_NO_SPACE = b"Code: 243. DB::Exception: Cannot reserve 1.00 MiB. (NOT_ENOUGH_SPACE)"
_OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding", "content-length")
_SHARE = 0.4  # Of replies that are lost or cut, so that work gets to each of its steps.


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, dsn, seed):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = urlsplit(dsn)
        login = self.target.netloc.rpartition("@")[0]
        self.dsn = self.target._replace(netloc=f"{login}@127.0.0.1:{self.server_port}").geturl()
        self.fault = None
        self.hits = 0  # Requests that met a fault.
        self.random = random.Random(seed)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.fault = None
        self.shutdown()
        self.server_close()

    def meets(self, fault, share=1.0):
        hit = self.fault == fault and self.random.random() < share
        self.hits += hit
        return hit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, ValueError):  # The collector ended in mid-request.
            super().handle()

    def do_POST(self):
        proxy, body = self.server, read_body(self)
        inserts = self.headers.get("content-type") == "application/octet-stream"
        if proxy.meets("away"):
            raise ConnectionResetError
        if inserts and proxy.meets("out of disk"):
            return self._reply(500, {"X-ClickHouse-Exception-Code": "243"}, _NO_SPACE)
        if proxy.meets("slow"):
            time.sleep(proxy.random.uniform(0, 0.5))
        if inserts and proxy.meets("hanging"):
            while proxy.fault == "hanging":
                time.sleep(0.05)
        status, headers, answer = self._forward(body)
        if inserts and proxy.meets("lost reply", _SHARE):
            raise ConnectionResetError
        cut = answer and proxy.meets("cut reply", _SHARE)
        return self._reply(
            status, headers, answer, proxy.random.randrange(len(answer)) if cut else None
        )

    def _forward(self, body):
        target = self.server.target
        with closing(HTTPConnection(target.hostname, target.port)) as connection:
            connection.request("POST", self.path, body, _end_to_end(self.headers))
            reply = connection.getresponse()
            return reply.status, _end_to_end(reply.headers), reply.read()

    def _reply(self, status, headers, body, cut_at=None):
        self.send_response_only(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_at])
        self.close_connection = cut_at is not None


def _end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _OF_ONE_HOP}
