"""What lies past a stated limit is refused or set aside, and costs its neighbours nothing."""

import json
import secrets

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from goldspan_collector.limits import Limits
from goldspan_collector.pipeline.cardinality import OTHER, CardinalityLimit
from goldspan_collector.store import panels
from goldspan_collector.store.rows import SLICED
from goldspan_collector.times import Period
from goldspan_dashboards.boards.overview import VOLUME
from goldspan_traces import InputError
from goldspan_traces.otlp import codec
from support.collector import running
from support.otlp import TRACE_ID, agent, chat, log, request, span


def new_agent(**options):
    return agent("Hi", "Hello", trace_id=secrets.token_hex(16), **options)


def test_a_span_that_is_too_large_is_rejected_alone():
    huge = new_agent(attributes={"picture": "x" * codec.MAX_ITEM_BYTES})
    prompt = chat("word " * 10**6, "Done.", tokens=(10**6, 1))

    with running() as collector:
        reply = collector.post(request(huge, prompt).SerializeToString())
        summary = collector.settle()

    rejected = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (reply.status_code, rejected.rejected_spans) == (200, 1)
    assert "32 MiB" in rejected.error_message
    assert (summary["spans"], summary["input_tokens"]) == (1, 10**6)


def test_a_log_record_that_is_too_large_is_rejected_alone():
    records = [log("note", text, parent=span()) for text in ("x" * codec.MAX_ITEM_BYTES, "small")]

    batch = codec.decode(request(*records).SerializeToString(), kind="logs", json=False)

    assert (len(batch.records), batch.rejected) == (1, 1)


def test_a_request_of_too_many_spans_is_refused():
    many = [{}] * (codec.MAX_REQUEST_ITEMS + 1)
    document = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": many}]}]}).encode()
    binary = request(*[span()] * len(many)).SerializeToString()

    for body in (document, binary):
        with pytest.raises(InputError, match=r"^a request holds at most 100,000 spans"):
            codec.decode(body, kind="traces", json=body is document)


def test_a_small_request_cannot_grow_without_bound_through_its_resource():
    body = request(*[span()] * 300, resource={"padding": "x" * 2**20}).SerializeToString()

    with pytest.raises(InputError, match="resource and scope"):
        codec.decode(body, kind="traces", json=False)


@pytest.mark.parametrize(("limit", "value"), [("trace_spans", 5), ("trace_bytes", 3000)])
@pytest.mark.slow
def test_a_trace_that_outgrows_its_limit_keeps_its_spans_and_its_last_run(limit, value):
    limits = Limits(**{limit: value})
    root, big = agent("Hi", "Hello"), new_agent()

    with running(limits=limits) as collector:
        collector.send(root, chat(parent=root, tokens=(7, 1)))
        collector.drain()
        calls = [
            chat(parent=top, tokens=(100, 1), start=n) for top in (root, big) for n in range(20)
        ]
        collector.send(big, new_agent(), *calls)
        summary = collector.settle()
        refusal = collector.http.get(f"/api/runs/{big.trace_id.hex()}")
        assert collector.run(TRACE_ID)["span_count"] == 2
        assert collector.get("/api/summary", service="other")["left_out_traces"] == 0
        assert "The service support has 2 traces left out" in collector.http.get("/").text
        assert panels.rows(collector.store, VOLUME, Period(), {})[0]["unread"] == 2

    assert (summary["spans"], summary["runs"], summary["input_tokens"]) == (44, 2, 7)
    assert (refusal.status_code, f"{limits.trace_spans:,} spans" in refusal.text) == (404, True)
    assert summary["left_out_traces"] == 2


def test_values_past_the_limit_share_one_slice_and_still_count():
    roots = [new_agent(attributes={"goldspan.intent": f"free text {n}"}) for n in range(8)]

    with running(limits=Limits(dimension_values=3)) as collector:
        collector.send(*roots, *(chat(parent=root, tokens=(10, 1)) for root in roots))
        summary, other = collector.settle(), collector.get("/api/summary", intent=OTHER)
        scored = collector.store.query("SELECT uniqExact(intent) AS intents FROM scores")

    assert (summary["runs"], summary["input_tokens"], other["runs"]) == (8, 80, 5)
    assert scored == [{"intents": 4}]


def test_custom_dimensions_are_bounded_too_and_each_day_starts_afresh(caplog):
    limits = Limits(custom_dimensions=1, custom_dimension_values=1)
    now = [0]
    bounds = CardinalityLimit(limits, clock=lambda: now[0])

    def stored(**dimensions):
        return bounds.slices(dict.fromkeys(SLICED) | {"dimensions": dimensions})["dimensions"]

    assert stored(shop="a", tier="gold") == stored(shop="a") == {"shop": "a"}
    assert stored(shop="b") == stored(shop="c") == {"shop": OTHER}
    assert caplog.text.count("the dimension 'shop'") == 1
    now[0] += 86_400
    assert stored(shop="b") == {"shop": "b"}
