"""Jaeger's and Tempo's JSON is read from files, and refused where OTLP is expected."""

import base64
import json

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from goldspan_traces import InputError
from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.otlp import codec, files
from goldspan_traces.prices import Prices
from support import SHARED, otlp


def tag(key, value, kind="string"):
    return {"key": key, "type": kind, "value": value}


JAEGER = {
    "traceID": "5a5a",
    "spans": [
        {
            "traceID": "5a5a",
            "spanID": "a1",
            "operationName": "invoke_agent shop",
            "startTime": 1798110000000000,
            "duration": 2500000,
            "tags": [tag("gen_ai.operation.name", "invoke_agent"), tag("error", True, "bool")],
            "logs": [
                {
                    "timestamp": 1798110002000000,
                    "fields": [tag("event", "exception"), tag("exception.message", "No stock.")],
                }
            ],
            "processID": "p1",
        },
        {
            "traceID": "5a5a",
            "spanID": "b2",
            "operationName": "chat",
            "references": [{"refType": "CHILD_OF", "traceID": "5a5a", "spanID": "a1"}],
            "startTime": 1798110000100000,
            "duration": 1000000,
            "tags": [
                tag("gen_ai.operation.name", "chat"),
                tag("gen_ai.usage.input_tokens", 40, "int64"),
                tag("gen_ai.response.finish_reasons", '["length"]'),
                tag("otel.dropped_attributes_count", 3, "int64"),
            ],
            "processID": "p1",
        },
    ],
    "processes": {"p1": {"serviceName": "shop", "tags": [tag("service.version", "7")]}},
}


def run_in(path):
    assert files.is_trace_file(path)
    (trace,) = files.read_traces(path)
    (run,) = assemble_runs(trace, Prices())
    return run


@pytest.mark.parametrize("sort_keys", [False, True])
@pytest.mark.parametrize("document", [JAEGER, [JAEGER], {"data": [JAEGER], "errors": None}])
def test_jaegers_json_keeps_parents_errors_and_times(document, sort_keys, tmp_path):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(document, indent=2, sort_keys=sort_keys))

    run = run_in(path)

    assert (run.trace_id, run.service, run.version) == ("5a5a".zfill(32), "shop", "7")
    assert (run.error_message, run.latency_ms, run.input_tokens) == ("No stock.", 2500, 40)
    assert run.steps[1].parent_id == run.steps[0].span_id
    assert (run.model_calls[0].stop_reason, run.truncated) == ("length", True)


@pytest.mark.parametrize("outer", [None, "trace", "result"])
def test_the_apis_of_tempo_and_jaeger_wrap_otlp_with_ids_in_base64(outer, tmp_path):
    resources = json.loads(otlp.json_lines(otlp.chat("Hi", "Hello")))["resourceSpans"]
    (span,) = resources[0]["scopeSpans"][0]["spans"]
    span |= {k: base64.b64encode(bytes.fromhex(span[k])).decode() for k in ("traceId", "spanId")}
    path = tmp_path / "trace.json"
    document = {outer: {"resourceSpans": resources}} if outer else {"batches": resources}
    path.write_text(json.dumps(document))

    assert (run_in(path).trace_id, run_in(path).output) == (otlp.TRACE_ID, "Hello")


def test_an_export_that_lacks_a_field_names_it(tmp_path):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(JAEGER | {"processes": {}}))

    with pytest.raises(InputError, match="not a whole Jaeger export: 'p1' is missing"):
        files.read_traces(path)


@pytest.mark.shared
@pytest.mark.parametrize("tool", ["Jaeger", "Tempo"])
def test_an_export_is_read_from_a_file_and_refused_as_a_request(tool):
    path = SHARED / f"cases/files/{tool.lower()}-export/trace.json"

    run = run_in(path)

    assert (run.trace_id, run.llm_calls, run.input_tokens, run.output_tokens) == (
        "5a" * 16,
        1,
        40,
        6,
    )
    with pytest.raises(InputError, match=f"{tool}'s JSON, not OTLP.*goldspan import"):
        codec.decode(path.read_bytes(), kind="traces", json=True)


def _metrics():
    request = ExportMetricsServiceRequest()
    metric = request.resource_metrics.add().scope_metrics.add().metrics.add(name="tokens")
    metric.sum.data_points.add(as_int=3)
    return request.SerializeToString()


SPANS = otlp.request(otlp.chat("Hi")).SerializeToString()
LOGS = otlp.request(otlp.log("gen_ai.choice", parent=otlp.chat())).SerializeToString()


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (b'{"hello": "world"}', "traces", "expected resourceSpans, but found hello"),
        (b'{"resourceLogs": []}', "traces", "found resourceLogs"),
        (b'{"resourceSpans": [{"spans": [{}]}]}', "traces", "expected scopeSpans"),
        (b'{"resourceSpans": []}', "logs", "expected resourceLogs"),
        (LOGS, "traces", "send it to /v1/logs"),
        (SPANS, "logs", "send it to /v1/traces"),
        (_metrics(), "traces", "another type"),
        (b"\x10\x01", "traces", "another type"),
    ],
    ids=range(8),
)
def test_a_body_that_is_not_the_expected_otlp_is_refused(body, kind, cause):
    with pytest.raises(InputError, match=cause):
        codec.decode(body, kind=kind, json=body.startswith(b"{"))


@pytest.mark.parametrize("body", [b"{}", b'{"resourceSpans": [], "later": 1}', b"", b"\n\0"])
def test_an_empty_request_succeeds(body):
    assert codec.decode(body, kind="traces", json=body.startswith(b"{")).records == []
