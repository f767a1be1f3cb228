"""The SDK's quick ways of writing a span give what the general ones give."""

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider

import goldspan
from goldspan.export.encoding import encode

VALUES = {"text": "é", "flag": False, "count": -3, "share": 0.5, "raw": b"\0", "none": None}


def test_a_request_equals_that_of_opentelemetrys_own_encoder():
    remote = trace.SpanContext(7, 8, True, trace.TraceFlags(1), trace.TraceState([("a", "b")]))
    parent = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    link = trace.Link(trace.SpanContext(9, 10, False), VALUES)
    nested = VALUES | {"list": [1, "a", []], "map": VALUES | {"empty": {}}}
    providers = [TracerProvider(resource=Resource({"n": n}, "https://a.example")) for n in (1, 2)]
    tracers = [p.get_tracer(n, "1", "https://b.example", VALUES) for p in providers for n in "ab"]
    spans = []
    for kind in trace.SpanKind:
        for tracer in tracers:
            spans += [tracer.start_span("full", parent, kind, nested, [link])]
            spans[-1].add_event("event", nested)
            spans[-1].set_status(trace.StatusCode.ERROR, "It failed.")
            spans += [tracer.start_span("bare")]
    for span in spans:
        span.end()

    assert encode(spans) == encode_spans(spans)


def test_a_value_that_otlp_cannot_hold_becomes_text():
    odd = {"big": 2**64, "half\ud83d": "pair\ud83d"}
    span = ReadableSpan("odd", trace.SpanContext(1, 2, False), attributes=odd)

    (written,) = encode([span]).resource_spans[0].scope_spans[0].spans

    found = {pair.key: pair.value.string_value for pair in written.attributes}
    assert found == {"big": str(2**64), "half\ufffd": "pair\ufffd"}


@pytest.mark.parametrize("text", ["", 'a "b"\\\n\0 é \ud83d', "<Client>", "…[truncated 1 items]"])
def test_an_agent_of_one_text_is_recorded_like_any_other_call(spans, text):
    for decorator in (goldspan.agent, goldspan.llm):
        decorator(lambda words: words)(text)

    names = ("goldspan.arguments", "goldspan.result", "goldspan.truncated")
    names += ("gen_ai.input.messages", "gen_ai.output.messages")
    agent, llm = ([span.attributes.get(name) for name in names] for span in spans)
    assert agent == llm
