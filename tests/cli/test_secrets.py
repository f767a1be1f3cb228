"""A real collector whose peers all fail, and quote what they were sent, gives away no secret."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from goldspan_collector.store.connect import open_server
from goldspan_dashboards.grafana.push import push
from goldspan_dashboards.grafana.setup import Setup
from goldspan_traces import InputError
from support.collector import eventually, serve_process
from support.otlp import TRACE_ID, agent, tool
from support.personal import raise_alert
from support.servers.clickhouse_server import PASSWORD, ClickHouseServer

KEYS = {
    "GOLDSPAN_API_KEY": "full-qzxwvk",
    "GOLDSPAN_INGEST_KEY": "ingest-jkqzxw",
    "ANTHROPIC_API_KEY": "judge-wxzqkj",
}
HOOK = "hook-xqjzvw"
CONFIG = """
runs = {settle_seconds = 0}
sampling = {rate = 1}
alerts = {min_minutes = 0, webhooks = [{url = "%s"}]}
"""
PATHS = f"""/ /health /metrics /alerts /openapi.json /runs/{TRACE_ID} /api/runs/{TRACE_ID}
    /api/summary /api/usage /api/alerts /api/export /api/erasure /sign-in"""


@contextmanager
def quoting_peer():
    """Refuses every request with its own address, headers and body. Yields its URL and paths."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            paths.append(self.path)
            keys = [self.headers.get(name) for name in ("x-api-key", "authorization")]
            said = f"{self.path} {keys} {sent.decode()}"
            body = json.dumps({"message": said, "error": {"message": said}}).encode()
            self.send_response(400)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = refuse  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.mark.slow
def test_no_secret_is_in_a_log_an_error_or_an_answer(tmp_path):
    with ClickHouseServer() as database, quoting_peer() as (peer, asked):
        env = KEYS | {"ANTHROPIC_BASE_URL": peer, "GOLDSPAN_CLICKHOUSE": database.dsn}
        with serve_process(tmp_path, env=env, config=CONFIG % f"{peer}/{HOOK}") as collector:
            root = agent("Where is order 7?", "It has shipped.")
            collector.send(root, tool("find_order", {}, "shipped", parent=root))
            with closing(open_server(database.dsn)) as store:
                raise_alert(store, "elsewhere", (TRACE_ID,))
            collector.drain()
            eventually(lambda: "send alert" in collector.log.read_text())
            assert "answered 400" in collector.score("hallucination")["reason"]
            (alert,) = collector.get("/api/alerts")
            paths = [*PATHS.split(), f"/alerts/{alert['id']}", f"/api/alerts/{alert['id']}"]
            replies = [collector.http.get(path) for path in paths]
            writer = {"authorization": f"Bearer {KEYS['GOLDSPAN_INGEST_KEY']}"}
            replies.append(collector.http.get("/api/summary", headers=writer))
            replies.append(collector.http.post("/sign-in", data={"key": writer["authorization"]}))
            database.down = True
            replies += [collector.http.get(path) for path in ("/health", "/api/summary", "/runs")]
            assert replies[-1].status_code == 503
            database.down = False

        with pytest.raises(InputError, match="HTTP 400") as refusal:
            list(
                push(
                    peer,
                    Setup(clickhouse="clickhouse://db/goldspan", page_url=peer, daily_budget_usd=5),
                    token="grafana-kvwxzq",
                    password=None,
                )
            )

    assert "kvwxzq" not in str(refusal.value)
    assert {"/v1/messages", f"/{HOOK}"} <= set(asked)
    shown = [f"{reply.headers.raw} {reply.text}" for reply in replies]
    shown.append(collector.log.read_text())
    for secret in (*KEYS.values(), HOOK, PASSWORD, quote(PASSWORD, safe="")):
        assert not [text for text in shown if secret in text]
