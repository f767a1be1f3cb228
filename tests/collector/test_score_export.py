"""Scores go on to another backend as evaluation events."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from support.collector import running
from support.otlp import agent, chat, span


class Backend(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        accepted = self.server.up and (self.path, self.headers["x-key"]) == ("/v1/logs", "a b")
        if accepted:
            self.server.bodies.append(body)
        self.send_response(200 if accepted else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def backend():
    with HTTPServer(("127.0.0.1", 0), Backend) as server:
        server.up, server.bodies = False, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def events(backend):
    return [
        (record, {p.key: p.value.string_value or p.value.double_value for p in record.attributes})
        for body in backend.bodies
        for resource in ExportLogsServiceRequest.FromString(body).resource_logs
        for record in resource.scope_logs[0].log_records
    ]


def test_each_score_is_sent_once_through_an_outage_and_a_restart(store, backend, monkeypatch):
    monkeypatch.setenv("BACKEND_HEADERS", "x-key=a%20b")
    export = {
        "endpoint": f"http://127.0.0.1:{backend.server_port}",
        "headers_env": "BACKEND_HEADERS",
    }
    root = agent("Hi", "")
    with running(store) as collector:
        collector.send(agent("Before", "the export began", trace_id="e" * 32))
        collector.drain()
    with running(store, export=export) as collector:
        collector.send(root, chat(parent=root))
        collector.drain()
        collector.collector.run_stages(60)
        assert "goldspan_score_export_failures 0.0" not in collector.http.get("/metrics").text
    backend.up = True
    with running(store, export=export) as collector:
        collector.drain()
        scores = {s["name"]: s["value"] for s in collector.run()["scores"] if s["status"] == "ok"}
        collector.send(span("late", parent=root))
        collector.post(backend.bodies[0], "/v1/logs").raise_for_status()  # A shared pipeline.
        assert collector.settle()["feedback"] == {}

    sent = [
        (a["gen_ai.evaluation.name"], a["gen_ai.evaluation.score.value"])
        for _, a in events(backend)
    ]
    assert sorted(sent) == sorted(scores.items())
    assert ("no_answer", 0) in sent
    for record, attributes in events(backend):
        assert record.event_name == "gen_ai.evaluation.result"
        assert (record.trace_id, record.span_id) == (root.trace_id, root.span_id)
        assert "gen_ai.evaluation.explanation" not in attributes
