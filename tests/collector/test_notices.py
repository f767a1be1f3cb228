"""Nothing is taken in silence: the page, the log and `doctor` say what is missing, and why."""

import json
import logging

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from goldspan_cli.doctor_checks import examine
from support import otlp
from support.collector import running
from support.otlp import agent, chat, span, tool

LIMIT = "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
CONTENT_MODE = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"


def trace_id(number):
    return f"{number:032x}"


def send(collector, service, *spans, **options):
    collector.send(*spans, resource={"service.name": service}, **options)


def test_each_gap_is_named_with_what_to_turn_on(caplog):
    caplog.set_level(logging.INFO, "goldspan_collector")
    with running() as collector:
        send(collector, "web", span("GET /<b>cart", trace_id=trace_id(1)), scope="flask")
        silent = chat(tokens=(9, 9), trace_id=trace_id(2))
        send(collector, "silent", silent, scope="com.anthropic.sdk.python")
        send(collector, "streams", chat("Hi", "Hello", trace_id=trace_id(3)))
        send(collector, "long", chat("Hi", "Hey", trace_id=trace_id(4), dropped_attributes_count=9))
        send(collector, "new", chat("Hi", "Hey", model="own", tokens=(9, 9), trace_id=trace_id(5)))
        send(collector, "bare", agent("Hi", "Hello", trace_id=trace_id(6)))
        send(collector, "sound", chat("Hi", "Hello", tokens=(9, 9), trace_id=trace_id(7)))
        send(collector, "sound", span("GET /health", trace_id=trace_id(8)))
        send(collector, "unfinished", span("query", trace_id=trace_id(9), parent=b"12345678"))
        summary = collector.settle()

        found = {each["service"]: each for each in collector.get("/api/notices")}
        page = collector.http.get("/").text
        run_page = collector.http.get(f"/runs/{trace_id(4)}").text
        checks = [each for each in examine(collector.url, 0) if each.name == "traffic"]
        only = collector.get("/api/notices", service="web")

    expected = {
        "web": ("no_runs", "from flask"),
        "silent": ("no_text", CONTENT_MODE),
        "streams": ("no_usage", "include_usage"),
        "long": ("truncated", LIMIT),
        "new": ("no_price", "goldspan reprice"),
        "bare": ("no_model_calls", "goldspan.wrap"),
    }
    assert {name: each["kind"] for name, each in found.items()} == {
        name: kind for name, (kind, _) in expected.items()
    }
    for service, (_, words) in expected.items():
        assert words in found[service]["message"]
        assert words in page
        assert any(words in each.detail and each.status == "warning" for each in checks)
    assert all(words in caplog.text for words in (LIMIT, CONTENT_MODE, "from flask"))
    assert "GET /&lt;b&gt;cart" in page
    assert LIMIT in run_page
    assert (summary["truncated_runs"], summary["incomplete_runs"]) == (1, 1)
    assert only == [found["web"]]


def test_the_messages_of_failures_are_in_the_api_and_on_the_page():
    raised = {"error": True, "events": [("exception", {"exception.message": "Overloaded <now>"})]}
    root = agent("Hi", error=True)
    with running() as collector:
        collector.send(
            root, tool("find", {}, "Error: gone", parent=root), chat(parent=root, **raised)
        )
        collector.drain()
        run, page = collector.run(), collector.http.get(f"/runs/{otlp.TRACE_ID}").text

    assert run["error_message"] == "Overloaded <now>"
    assert [call["message"] for call in run["failed_calls"]] == ["Overloaded <now>", "Error: gone"]
    assert "Overloaded &lt;now&gt;" in page


def test_a_body_that_is_not_otlp_gets_400():
    with running() as collector:
        refused = collector.post(json.dumps({"spans": []}), content_type="application/json")
        wrong = collector.post(otlp.request(chat()).SerializeToString(), "/v1/logs")

    assert (refused.status_code, wrong.status_code) == (400, 400)
    assert "expected resourceSpans" in refused.json()["message"]


def test_log_records_without_a_trace_id_are_not_dropped_in_silence():
    event = otlp.log("claude_code.api_request", parent=span())
    event.trace_id = event.span_id = b""
    with running() as collector:
        for service in ("claude-code", "support"):
            request = otlp.request(event, event, resource={"service.name": service})
            reply = collector.post(request.SerializeToString(), "/v1/logs")
        collector.send(chat("Hi", "Hello", tokens=(9, 9)))
        collector.drain()
        collector.collector.ingest.store_counts()

        (notice,) = collector.get("/api/notices")

    assert ExportLogsServiceResponse.FromString(reply.content).partial_success.rejected_log_records
    assert (notice["kind"], notice["service"], notice["count"]) == ("only_logs", "claude-code", 2)
    assert "OTEL_TRACES_EXPORTER" in notice["message"]
