"""An HTTP server on loopback that answers by a function of the request, and keeps the requests."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_json = "json" in self.headers.get("content-type", "")
        request = SimpleNamespace(
            path=self.path, headers=self.headers, body=body, json=is_json and json.loads(body)
        )
        self.server.requests.append(request)
        reply = self.server.answer(request)
        status, reply, headers = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
        if isinstance(reply, Iterator):
            kind, chunks = "text/event-stream", reply
        elif isinstance(reply, str):
            kind, chunks = "text/plain", [reply]
        else:
            kind, chunks = "application/json", [json.dumps(reply)]
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"content-type": kind, **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer):
    """`answer` gives JSON data, text, an iterator of event text, or (status, that[, headers])."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
