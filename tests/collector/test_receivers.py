"""OTLP over HTTP and gRPC, as its specification and the stock exporters need it."""

import gzip
import json
import secrets
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import grpc
import httpx2
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from goldspan_collector.ingest.ingest import MAX_BODY_BYTES
from support.collector import PROTOBUF, eventually, free_port, running
from support.otlp import agent, chat, json_lines, request

KEY = "a-test-key"
AUTHORIZATION = {"authorization": f"Bearer {KEY}"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def collector():
    port = free_port()
    with running(key=KEY, grpc_port=port) as collector:
        collector.grpc = f"127.0.0.1:{port}"
        yield collector


def new_run(question="Hi"):
    return agent(question, "Hello", trace_id=secrets.token_hex(16))


def body_of(*spans):
    return request(*spans).SerializeToString()


def grpc_status(collector, body, metadata=AUTHORIZATION):
    with grpc.insecure_channel(collector.grpc) as channel:
        call = channel.unary_unary(EXPORT).future(body, metadata=list(metadata.items()))
        return call.code()


def exporters(collector, transport):
    if transport == "grpc":
        options = {"insecure": True, "compression": grpc.Compression.Gzip, "headers": AUTHORIZATION}
        return (
            grpc_traces.OTLPSpanExporter(collector.grpc, **options),
            grpc_logs.OTLPLogExporter(collector.grpc, **options),
        )
    options = {"compression": Compression(transport), "headers": AUTHORIZATION}
    return (
        http_traces.OTLPSpanExporter(f"{collector.url}/v1/traces", **options),
        http_logs.OTLPLogExporter(f"{collector.url}/v1/logs", **options),
    )


@pytest.mark.parametrize("transport", ["none", "gzip", "deflate", "grpc"])
def test_the_stock_exporters_deliver_spans_and_logs(collector, transport):
    span_exporter, log_exporter = exporters(collector, transport)
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(span_exporter))
    logs.add_log_record_processor(SimpleLogRecordProcessor(log_exporter))
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 12}

    with traces.get_tracer("app").start_as_current_span("chat", attributes=attributes) as span:
        logs.get_logger("app").emit(event_name="gen_ai.user.message", body={"content": "Hi there"})
    traces.shutdown()
    logs.shutdown()
    collector.drain()

    run = collector.run(f"{span.context.trace_id:032x}")
    assert (run["input"], run["input_tokens"]) == ("Hi there", 12)


def test_json_is_answered_in_json_at_the_path_that_langfuse_uses(collector):
    span = new_run()
    reply = collector.post(
        json_lines(span),
        "/api/public/otel/v1/traces",
        content_type="Application/JSON; charset=utf-8",
    )
    collector.drain()

    assert (reply.status_code, reply.json()) == (200, {})
    assert collector.run(span.trace_id.hex().upper())["output"] == "Hello"


def test_a_span_with_a_bad_id_is_reported_and_the_others_are_kept(collector):
    good, bad = new_run(), new_run()
    bad.trace_id = bytes(16)

    reply = collector.post(body_of(bad, good))
    collector.drain()

    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    assert collector.run(good.trace_id.hex())["input"] == "Hi"


def test_broken_characters_and_nan_cost_no_span(collector):
    root = agent("cut BROKEN", "a\0b", trace_id=secrets.token_hex(16))
    odd = chat(parent=root, attributes={"goldspan.confidence": 0.125})
    body = json_lines(root, odd, chat(parent=root, start=2))

    body = body.replace("BROKEN", "\\ud83d").replace("0.125", '"NaN"')
    assert collector.post(body, content_type="application/json").json() == {}
    collector.drain()

    run = collector.run(root.trace_id.hex())
    assert (run["span_count"], run["confidence"]) == (3, None)
    assert (run["input"], run["output"]) == ("cut \ufffd", "a\0b")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (body_of(new_run())[:-9], {}, 400, "protobuf"),
        (gzip.compress(body_of(new_run()))[:-9], {"content_encoding": "gzip"}, 400, "cut short"),
        (b"plain", {"content_encoding": "gzip"}, 400, "not valid gzip"),
        (b"", {"content_encoding": "br"}, 415, "encoding"),
    ],
    ids=["cut", "cut gzip", "no gzip", "brotli"],
)
def test_a_refusal_is_an_otlp_status_that_names_the_cause(collector, body, headers, status, cause):
    reply = collector.post(body, **headers)

    assert reply.status_code == status
    assert cause in Status.FromString(reply.content).message


def test_other_content_types_and_broken_json_are_refused(collector):
    assert collector.post(b"{}", content_type="text/plain").status_code == 415
    broken = collector.post(b'{"resourceSpans": [', content_type="application/json")
    assert (broken.status_code, set(broken.json())) == (400, {"code", "message"})


def test_an_empty_request_succeeds(collector):
    assert collector.post(b"").status_code == 200


def test_the_size_limit_holds_before_and_after_decompression(collector):
    large = bytes(MAX_BODY_BYTES + 1)

    assert collector.post(zlib.compress(large, 1), content_encoding="deflate").status_code == 413
    assert collector.post(iter([large])).status_code == 413


def test_a_gzip_body_of_several_streams_is_read_whole(collector):
    first, second = new_run(), new_run()
    body = gzip.compress(body_of(first)) + gzip.compress(body_of(second))

    collector.post(body, content_encoding="gzip").raise_for_status()
    collector.drain()

    assert collector.run(second.trace_id.hex())["span_count"] == 1


def test_grpc_takes_more_than_its_default_of_four_megabytes(collector):
    assert grpc_status(collector, body_of(new_run("x" * 5_000_000))) == grpc.StatusCode.OK
    assert grpc_status(collector, b"\x0a\xff") == grpc.StatusCode.INVALID_ARGUMENT


def test_the_largest_request_fits_an_idle_collector(collector):
    body = body_of(new_run())
    size = MAX_BODY_BYTES - len(body) - 5
    length = bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14 & 127 | 128, size >> 21])
    body += b"\x7a" + length + bytes(size)  # A field that OTLP does not know.

    assert (len(body), collector.post(body).status_code) == (MAX_BODY_BYTES, 200)
    assert collector.post(gzip.compress(body, 1), content_encoding="gzip").status_code == 200
    assert grpc_status(collector, body) == grpc.StatusCode.OK
    assert grpc_status(collector, body + b"0") == grpc.StatusCode.RESOURCE_EXHAUSTED


def begin_post(collector, length, part=b""):
    connection = HTTPConnection(collector.url.removeprefix("http://"), timeout=60)
    headers = PROTOBUF | AUTHORIZATION | {"content-length": length}
    connection.request("POST", "/v1/traces", part, headers)
    return closing(connection)


def test_what_is_over_the_memory_limit_is_refused_before_it_is_read_or_inflated(collector):
    ingest, body = collector.collector.ingest, body_of(new_run("x" * 5000))
    with ingest.backpressure.admit() as take:
        take(collector.collector.limits.bytes_in_flight - 1000)
        with begin_post(collector, 1001) as connection:
            unread = connection.getresponse()
        packed = collector.post(gzip.compress(body), content_encoding="gzip")
        status = grpc_status(collector, body)
        collector.send(new_run())

    assert (unread.status, unread.headers["retry-after"], packed.status_code) == (503, "1", 503)
    assert status == grpc.StatusCode.UNAVAILABLE
    assert (ingest.totals()["overloaded", "refused_requests"], ingest.bytes_in_flight) == (3, 0)


def test_a_stalled_sender_holds_only_what_it_sent_and_a_slot(collector):
    ingest = collector.collector.ingest
    with (
        collector.limited(requests_in_flight=1),
        begin_post(collector, MAX_BODY_BYTES, b"12345") as stalled,
    ):
        eventually(lambda: ingest.bytes_in_flight == 5)
        assert collector.post(b"").status_code == 503
        assert grpc_status(collector, b"") == grpc.StatusCode.UNAVAILABLE
        stalled.close()
        eventually(lambda: collector.post(b"").status_code == 200)


def test_a_stalled_sender_is_told_to_try_again(collector):
    over = threading.Event()

    with collector.limited(read_seconds=0.1), grpc.insecure_channel(collector.grpc) as channel:
        with begin_post(collector, 100, b"12345") as connection:
            reply = connection.getresponse()
        silence = iter(over.wait, True)
        call = channel.stream_unary(EXPORT).future(silence, metadata=list(AUTHORIZATION.items()))
        status = call.code()
        over.set()

    assert (reply.status, reply.will_close, status) == (503, True, grpc.StatusCode.UNAVAILABLE)
    assert collector.collector.ingest.totals()["too_slow", "refused_requests"] == 2


def test_every_acknowledged_span_is_stored_when_requests_share_an_insert(collector):
    before = collector.get("/api/summary")["spans"]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: collector.send(new_run(), new_run()), range(40)))

    assert collector.get("/api/summary")["spans"] == before + 80


@pytest.mark.parametrize("table", ["records", "receipts"])
def test_a_store_failure_is_answered_so_that_exporters_retry(collector, table):
    span = new_run()
    collector.store.execute(f"RENAME TABLE {table} TO away")
    try:
        reply = collector.post(body_of(span))
        status = grpc_status(collector, body_of(span))
    finally:
        collector.store.execute(f"RENAME TABLE away TO {table}")
    collector.send(span)
    collector.drain()

    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert status == grpc.StatusCode.UNAVAILABLE
    assert collector.run(span.trace_id.hex())["span_count"] == 1


def test_every_route_but_health_needs_the_key(collector):
    paths = collector.get("/openapi.json")["paths"]
    wrong = {"authorization": "Bearer wrong"}
    with httpx2.Client(base_url=collector.url, headers=wrong) as stranger:
        open_routes = {
            path
            for path, methods in paths.items()
            for method in methods
            if stranger.request(method, path).status_code != 401
        }
        health = stranger.get("/health").text

    assert open_routes == {"/health"}
    assert json.loads(health) == {"status": "ok"}
    assert grpc_status(collector, b"", wrong) == grpc.StatusCode.UNAUTHENTICATED
