"""The SDK in an application that exports OpenTelemetry to a vendor already."""

import json
import re

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import goldspan
from goldspan.calls.capture import capture

CARD = "4111 1111 1111 1111"


def set_up_vendor(sampler=sampling.DEFAULT_ON):
    exporter = InMemorySpanExporter()
    provider = TracerProvider(sampler, Resource({"service.name": "shop"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return exporter


def everything(exporter):
    return "".join(span.to_json() for span in exporter.get_finished_spans())


@goldspan.tool
def charge(card):
    raise ValueError(f"Declined: {card}")


@goldspan.agent
def answer(question, tracer):
    tracer.start_span("SELECT").end()
    with tracer.start_as_current_span("graph node"):
        tracer.start_span("other chat", attributes={"gen_ai.usage.input_tokens": 5}).end()
    with pytest.raises(ValueError, match="Declined"):
        charge(question)
    return f"You said {question}"


@pytest.mark.parametrize("init_first", [False, True])
def test_we_get_every_run_and_the_vendor_its_sample_without_content(receiver, init_first):
    if init_first:
        goldspan.init(version="2", endpoint=receiver.url)
        tracer = trace.get_tracer("app")
    vendor = set_up_vendor(sampling.ParentBasedTraceIdRatio(0.5))
    if not init_first:
        tracer = trace.get_tracer("app")
        goldspan.init(version="2", endpoint=receiver.url)

    sampled = 0
    for _ in range(40):
        with tracer.start_as_current_span("POST /chat") as request:
            answer(CARD, tracer)
        sampled += request.get_span_context().trace_id % 2**64 < 2**63
        tracer.start_span("GET /health", trace.set_span_in_context(request)).end()

    assert goldspan.flush()
    ours = receiver.spans
    names = ["other chat", "graph node", "execute_tool charge", "invoke_agent answer", "POST /chat"]
    assert sorted(s["name"] for s in ours) == sorted(names * 40)
    assert {span["parent"] for span in ours} <= {span["id"] for span in ours} | {b""}
    assert {(span["service.name"], span["service.version"]) for span in ours} == {("shop", "2")}
    assert CARD.encode() in receiver.raw
    assert len(vendor.get_finished_spans()) == 7 * sampled
    assert "ValueError" in everything(vendor)
    assert CARD not in everything(vendor)


@pytest.mark.parametrize("init", [False, True])
def test_the_vendor_gets_content_on_request_or_as_the_only_exporter(receiver, init):
    vendor = set_up_vendor()
    if init:
        goldspan.init(endpoint=receiver.url, share_content=True)

    answer(CARD, trace.get_tracer("app"))

    assert f"You said {CARD}" in everything(vendor)
    assert goldspan.flush()


def test_an_exporter_added_to_our_provider_is_treated_as_a_vendor(receiver):
    goldspan.init(endpoint=receiver.url)
    vendor = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(vendor))

    answer(CARD, trace.get_tracer("app"))

    assert goldspan.flush()
    assert "invoke_agent" in everything(vendor)
    assert CARD not in everything(vendor)


def test_the_applications_sampling_threshold_is_not_passed_on_as_ours(receiver):
    goldspan.init(endpoint=receiver.url)
    headers = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-00", "tracestate": "ot=th:8,acme=1"}

    with goldspan.from_headers(headers):
        goldspan.agent(lambda: None)()

    assert goldspan.flush()
    assert receiver.spans[0]["span"].trace_state == "acme=1"


def test_a_capture_exports_nowhere(receiver):
    vendor = set_up_vendor()
    goldspan.init(endpoint=receiver.url)

    with capture() as captured:
        answer(CARD, trace.get_tracer("app"))

    assert goldspan.flush()
    assert len(captured.spans) == 4
    assert (receiver.requests, vendor.get_finished_spans()) == ([], ())


def leak_everywhere():
    tracer = trace.get_tracer("library")
    answer(f"My card is {CARD}", tracer)
    list(goldspan.agent(lambda: (piece for piece in (CARD[:7], CARD[7:])))())
    goldspan.tool(lambda: {CARD: "x" * 985 + CARD + "x" * 500})()
    goldspan.feedback("a" * 32, False, comment=CARD)
    attributes = {
        "gen_ai.request.model": "gpt-4111",
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": CARD}]),
        "input.value": CARD,
    }
    link = trace.Link(trace.SpanContext(1, 1, is_remote=True), {"earlier.question": CARD})
    chat = tracer.start_as_current_span("chat", attributes=attributes, links=[link])
    with pytest.raises(KeyError), chat:
        raise KeyError(CARD)
    assert goldspan.flush()


def broken(text):
    raise RuntimeError(text)


@pytest.mark.parametrize(
    "options",
    [
        {"content": False},
        {"redact": lambda text: re.sub(r"(\d{4} ){3}\d{4}", '"card"', text)},
        {"redact": broken},
        {"redact": lambda text: None},
    ],
)
def test_content_is_withheld_or_redacted_wherever_it_is(receiver, options):
    goldspan.init(endpoint=receiver.url, max_characters=1000, **options)

    leak_everywhere()

    assert b"4111 " not in receiver.raw
    assert len(receiver.spans) == 8
    (chat,) = (span for span in receiver.spans if span["name"] == "chat")
    assert chat["gen_ai.request.model"] == "gpt-4111"
    if "redact" in options:
        assert json.loads(chat["gen_ai.input.messages"])[0]["role"] == "user"


@pytest.mark.parametrize(("own_provider", "dropped"), [(False, 0), (True, 172)])
def test_a_span_keeps_its_many_attributes_or_says_how_many_it_lost(receiver, own_provider, dropped):
    if own_provider:
        trace.set_tracer_provider(TracerProvider())
    goldspan.init(endpoint=receiver.url)
    many = {f"llm.input_messages.{number}.message.content": "hi" for number in range(300)}

    trace.get_tracer("library").start_span("chat", attributes=many).end()

    assert goldspan.flush()
    sent = receiver.spans[0]["span"]
    assert (len(sent.attributes), sent.dropped_attributes_count) == (300 - dropped, dropped)
