from itertools import cycle, product

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceState

from goldspan.encoding import encode

VALUES = {
    "text": "é",
    "blank": "",
    "yes": True,
    "no": False,
    "zero": 0,
    "float": 0.5,
    "bytes": b"\0",
    "none": None,
    "empty": (),
    "list": ("a", None),
    "map": {"a": {}, 1: [2]},
    "too large": 2**64,
    "unknown": object(),
    "half a pair": "\ud83d",
    "last": -1,
}


def test_the_request_is_the_one_that_opentelemetry_makes():
    resources = [Resource({"service.name": "shop"}, "schema"), Resource({})]
    scopes = [InstrumentationScope("ours"), InstrumentationScope("theirs", "2", "url", {"a": 1})]
    remote = SpanContext(2**127, 2**63, True, trace_state=TraceState([("a", "1"), ("b", "2")]))
    local = SpanContext(1, 2, False)
    statuses = cycle([Status(), Status(StatusCode.OK), Status(StatusCode.ERROR, "why")])
    spans = [
        ReadableSpan(
            "name",
            remote if parent else local,
            parent,
            resource,
            VALUES if parent else None,
            [Event("event", {"a": 1}, 5)] if parent else [],
            [Link(parent, {"b": "c"})] if parent else [],
            kind,
            status=next(statuses),
            start_time=3,
            end_time=7,
            instrumentation_scope=scope,
        )
        for kind, parent, scope, resource in product(
            SpanKind, [None, local, remote], scopes, resources
        )
    ]

    assert encode(spans) == encode_spans(spans)
