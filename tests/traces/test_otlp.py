import base64
import contextlib
import json

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider

from goldspan_traces import InputError
from goldspan_traces.otlp import codec
from goldspan_traces.otlp.span import read_trace
from support.otlp import TRACE_ID, json_lines, log, records, request, span

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text(max_size=8)
    | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def json_span(number=1, value=None, **fields):
    attributes = [{"key": "v", "value": value}] if value else []
    return {"traceId": TRACE_ID, "spanId": f"{number:016x}", "attributes": attributes} | fields


def decode_json(*spans):
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    return codec.decode(body.encode(), kind="traces", json=True)


def decode_protobuf(body):
    return codec.decode(body, kind="traces", json=False)


def values_of(batch):
    return [each.attributes.get("v") for each in read_trace(batch.records).spans]


def test_json_follows_the_specification():
    batch = decode_json(
        json_span(
            1,
            {"intValue": "9007199254740993"},
            traceId=TRACE_ID.upper(),
            parentSpanId="00000000000000AB",
            startTimeUnixNano=1790000000123456789,
            endTimeUnixNano="1790000001123456789",
            status={"code": 2, "message": None},
            futureField={"a": 1},
        )
    )

    (read,) = read_trace(batch.records).spans
    assert batch.records[0].trace_id == TRACE_ID
    assert (read.parent_id, read.failed) == ("00000000000000ab", True)
    assert (read.start_ns, read.end_ns) == (1790000000123456789, 1790000001123456789)
    assert read.attributes == {"v": 9007199254740993}


@pytest.mark.parametrize("snake_case", [False, True])
def test_json_from_protobufs_own_printer_is_read_too(snake_case):
    one = span("a", {"n": 1}, error=True, kind="SPAN_KIND_SERVER")
    body = MessageToJson(request(one), preserving_proto_field_name=snake_case)
    assert codec.decode(body.encode(), kind="traces", json=True).records == records(one)


def test_one_bad_value_does_not_sink_the_batch():
    sent = [
        {"stringValue": "cut \ud83d"},
        {"stringValue": "a\0b 😀 \\ud83d"},
        {"doubleValue": "NaN"},
        {"doubleValue": float("inf")},
        {"intValue": str(2**70)},
        {"intValue": "many"},
        {"bytesValue": base64.b64encode(b"\xff\xfe").decode()},
    ]

    batch = decode_json(*(json_span(n, value) for n, value in enumerate(sent, 1)))

    assert batch.rejected == 0
    kept = ["cut \ufffd", "a\0b 😀 \\ud83d", None, None, str(2**70), "many", "//4="]
    assert values_of(batch) == kept


@pytest.mark.parametrize(
    "fault",
    [
        {"traceId": "0" * 32},
        {"traceId": "abcd"},
        {"spanId": "not hex"},
        {"spanId": None},
        {"spanId": 7},
        {"startTimeUnixNano": -1},
        {"attributes": {"key": "value"}},
    ],
)
def test_a_bad_span_is_rejected_alone(fault):
    batch = decode_json(json_span(1), json_span(2) | fault, json_span(3))

    assert [record.id[-1] for record in batch.records] == [1, 3]
    assert batch.rejected == 1
    assert batch.message


def test_invalid_utf8_in_protobuf_costs_one_character():
    body = request(span("a", {"v": "café"}), span("b", {"v": "ok"}), resource={"r": "é"})
    batch = decode_protobuf(body.SerializeToString().replace("é".encode(), b"\xff!"))
    assert (values_of(batch), batch.rejected) == (["caf\ufffd!", "ok"], 0)


def test_a_corrupt_span_in_protobuf_is_rejected_alone():
    body = request(span("abc"), span("b", {"v": "ok"})).SerializeToString()
    batch = decode_protobuf(body.replace(b"\x03abc", b"\x7fabc"))
    assert (values_of(batch), batch.rejected) == (["ok"], 1)


def test_a_value_nested_too_deeply_is_cut_in_both_encodings():
    deep, value = span("deep"), {"stringValue": "core"}
    message = request(deep)
    inner = message.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="v").value
    for _ in range(80):
        inner, value = inner.array_value.values.add(), {"arrayValue": {"values": [value]}}
    inner.string_value = "core"

    for batch in (decode_protobuf(message.SerializeToString()), decode_json(json_span(1, value))):
        assert "[nested too deeply]" in str(values_of(batch))
        (line,) = codec.encode_json(batch.records)
        assert codec.decode(line.encode(), kind="traces", json=True).records == batch.records


@pytest.mark.parametrize(
    ("body", "as_json"),
    [
        (b"{", True),
        (b"[]", True),
        (b'{"resourceSpans": 1}', True),
        (b'{"resourceSpans": {}}', True),
        pytest.param(b"[" * 100_000, True, id="deep"),
        (b"not protobuf", False),
        pytest.param(request(span()).SerializeToString()[:-5], False, id="cut"),
    ],
)
def test_an_undecodable_body_is_an_input_error(body, as_json):
    with pytest.raises(InputError):
        codec.decode(body, kind="traces", json=as_json)


@pytest.mark.parametrize(("body", "as_json"), [(b"", False), (b"{}", True)])
def test_an_empty_request_succeeds(body, as_json):
    assert codec.decode(body, kind="traces", json=as_json) == codec.DecodedRequest()


def test_log_records_outside_a_trace_are_ignored():
    inside, outside = (log("note", "text", parent=span()) for _ in range(2))
    outside.trace_id = b""

    batch = codec.decode(request(inside, outside).SerializeToString(), kind="logs", json=False)

    assert (len(batch.records), batch.rejected) == (1, 0)


def test_feedback_has_signals_of_its_own():
    root = span()
    older = log("", attributes={"event.name": "gen_ai.evaluation.result"}, parent=root)
    found = records(root, span("goldspan.feedback"), log("note", parent=root), older)
    assert [record.signal for record in found] == ["span", "feedback_span", "log", "feedback_log"]


def test_spans_of_this_process_become_records():
    local = TracerProvider().get_tracer("app").start_span("local", attributes={"n": 3})
    local.end()

    (read,) = read_trace(codec.from_sdk([local])).spans

    assert (read.name, read.attributes, read.scope) == ("local", {"n": 3}, "app")


@given(VALUES, st.text(max_size=8))
def test_a_trip_through_json_loses_nothing(value, name):
    links = [{"trace_id": b"t" * 16, "span_id": b"s" * 8}]
    one = span(name, {"v": value}, events=[(name, {"v": value})], links=links, flags=257)
    items, options = (one, log(name, value, parent=one)), {"resource": {"v": value}, "scope": name}

    spans, logs = (line.encode() for line in json_lines(*items, **options).split("\n")[:2])

    again = codec.decode(spans, kind="traces", json=True).records
    again += codec.decode(logs, kind="logs", json=True).records
    assert again == records(*items, **options)


@given(st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 255)), max_size=4), st.booleans())
def test_a_damaged_request_is_refused_or_gives_records_that_can_be_read(damage, as_json):
    one = span("name", {"a": "text", "b": [1, {"c": 2.5}]}, events=[("e", {"k": "v"})])
    body = bytearray(json_lines(one).encode() if as_json else request(one).SerializeToString())
    for place, byte in damage:
        body[place % len(body)] = byte

    with contextlib.suppress(InputError):
        batch = codec.decode(bytes(body), kind="traces", json=as_json)
        assert len(read_trace(batch.records).spans) == len(batch.records) <= 1


def places(value):
    """Every (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


ODD = [None, True, -1, 0.5, 2**64, 10**400, float("nan"), "", "\ud83d", "²", [], {}, [None], [{}]]


@pytest.mark.parametrize("kind", ["traces", "logs"])
def test_any_value_anywhere_in_an_item_costs_that_item_at_most(kind):
    values = {"a": "text", "b": [1, {"c": 2.5}], "d": b"x", "e": True}
    root = span("name", values, events=[("e", {"k": 1})], links=[{"span_id": b"s" * 8}], error=True)
    pair = (root, span()) if kind == "traces" else [log(n, values, parent=root) for n in "ab"]
    document = json.loads(json_lines(*pair))
    resources, scopes, items = codec.LAYOUTS[kind].json_fields

    for holder, key in list(places(document[resources][0][scopes][0][items][0])):
        sound = holder[key]
        for holder[key] in ODD:
            batch = codec.decode(json.dumps(document).encode(), kind=kind, json=True)
            assert batch.records[-1] == records(pair[1])[0]
            read_trace(batch.records)
        holder[key] = sound


@settings(max_examples=25)
@given(VALUES, st.text(max_size=8))
def test_mending_one_span_leaves_every_other_as_it_was(value, name):
    sound = span(name, {"v": value}, events=[(name, {"v": value})])
    body = request(span("mend-this-one"), sound).SerializeToString()

    batch = decode_protobuf(body.replace(b"mend-this", b"\xffend-this"))

    assert (len(batch.records), batch.records[1]) == (2, records(sound)[0])


@pytest.mark.parametrize(("depth", "core"), [(30, "core"), (31, "[nested too deeply]")])
def test_thirty_levels_are_kept(depth, core):
    value, read = {"stringValue": "core"}, core
    for _ in range(depth):
        value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
    for _ in range(30):
        read = {"k": read}
    assert values_of(decode_json(json_span(1, value))) == [read]


def test_json_nested_beyond_any_parser_costs_only_its_depths():
    deep = '{"arrayValue": {"values": [' * 5000 + '{"stringValue": "]}"}' + "]}}" * 5000
    spans = [json_span(1, "DEEP"), json_span(2, {"stringValue": '\\"[{\\'})]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})

    batch = codec.decode(body.replace('"DEEP"', deep).encode(), kind="traces", json=True)

    cut, whole = values_of(batch)
    assert ("[nested too deeply]" in str(cut), whole) == (True, '\\"[{\\')
    with pytest.raises(InputError, match="nested too deeply"):
        codec.decode(body.replace('"DEEP"', deep[:-99]).encode(), kind="traces", json=True)


def test_long_spans_are_written_as_lines_that_a_collector_takes():
    long = records(*(span(attributes={"text": "x" * 400_000}) for _ in range(24)))

    lines = list(codec.encode_json(long))

    assert max(map(len, lines)) < 4 * 2**20
    assert sum(line.count('"spanId"') for line in lines) == 24
