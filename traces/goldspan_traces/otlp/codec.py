"""OTLP requests to records and back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import groupby
from typing import Any, Literal, NamedTuple

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span
from opentelemetry.sdk.trace import ReadableSpan

from goldspan.attributes import FEEDBACK_SPAN
from goldspan_traces.errors import InputError
from goldspan_traces.otlp.exports import exporter_of
from goldspan_traces.otlp.json_encoding import fill, parse, to_json
from goldspan_traces.otlp.record import (
    EVALUATION_EVENT,
    MAX_TIME_NS,
    SCORER_VERSION,
    Record,
    Signal,
)
from goldspan_traces.otlp.repair import ProtobufRepair

Kind = Literal["traces", "logs"]

MAX_ITEM_BYTES = 32 * 2**20  # Of one span or log record. Model providers take no larger prompt.
MAX_REQUEST_ITEMS = 100_000
# Each record is stored with its resource and scope, so a request can grow on the way.
MAX_REQUEST_HEADER_BYTES = 256 * 2**20

_ITEM_TOO_LARGE = f"a span or log record holds at most {MAX_ITEM_BYTES >> 20} MiB"
# What OTLP called these before 0.15. Tempo and Grafana still write them.
_FIRST_NAMES = {
    "scopeSpans": ("instrumentationLibrarySpans",),
    "scopeLogs": ("instrumentationLibraryLogs",),
}
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_BYTES_PER_LINE = 2 * 2**20  # Of protobuf. As JSON, a line is still a request that is taken.


class WrongSignalError(InputError):
    """The body holds logs where traces were expected, or traces where logs were."""


@dataclass(slots=True)
class DecodedRequest:
    """The records of one request. `message` gives the reason for the first rejection."""

    records: list[Record] = field(default_factory=list)
    rejected: int = 0
    message: str = ""
    # By service, the log records that have no trace id, and so can belong to no run.
    untraced: Counter[str] = field(default_factory=Counter)
    untraced_events: int = 0  # Those of them that are named events, and no ordinary log lines.

    def reject(self, why: str, count: int = 1) -> None:
        self.rejected += count
        self.message = self.message or why


class SignalLayout(NamedTuple):
    """The messages that a signal nests, and the fields that lead from each to the next."""

    request: Any
    resource: Any
    scope: Any
    item: Any
    fields: tuple[str, str, str]
    json_fields: tuple[str, str, str]


LAYOUTS: dict[Kind, SignalLayout] = {
    "traces": SignalLayout(
        *(ExportTraceServiceRequest, ResourceSpans, ScopeSpans, Span),
        ("resource_spans", "scope_spans", "spans"),
        ("resourceSpans", "scopeSpans", "spans"),
    ),
    "logs": SignalLayout(
        *(ExportLogsServiceRequest, ResourceLogs, ScopeLogs, LogRecord),
        ("resource_logs", "scope_logs", "log_records"),
        ("resourceLogs", "scopeLogs", "logRecords"),
    ),
}


def kind_of(record: Record) -> Kind:
    return "traces" if record.signal.endswith("span") else "logs"


def decode(body: bytes, *, kind: Kind, json: bool) -> DecodedRequest:
    """The records of one request. A bad span is rejected alone; InputError if nothing reads."""
    if json:
        try:
            document = parse(body) if body else {}
        except ValueError as error:
            raise InputError(f"not valid JSON: {error}") from error
        if exporter := exporter_of(document):
            raise InputError(
                f"this is {exporter}'s JSON, not OTLP; send the file with `goldspan import`"
            )
        return decode_document(document, kind)
    batch, request_type = DecodedRequest(), LAYOUTS[kind].request
    try:
        request = request_type.FromString(body)
    except DecodeError:
        repair = ProtobufRepair(request_type)
        try:
            request = repair.parse(body)
        except DecodeError as error:
            raise InputError(f"not OTLP {kind} in protobuf: {error}") from error
        if repair.dropped:
            batch.reject("corrupt protobuf", repair.dropped)
    _collect(request, kind, batch)
    if body and not batch.records:
        _refuse_other_protobuf(body, request, kind)
    return batch


def _refuse_other_protobuf(body: bytes, request: Any, kind: Kind) -> None:
    """Protobuf skips fields that it does not know, so almost any message parses as a request."""
    other: Kind = "logs" if kind == "traces" else "traces"
    if any(map(_is_plausible, _items(request, kind))):
        return
    with suppress(DecodeError):
        if any(map(_is_plausible, _items(LAYOUTS[other].request.FromString(body), other))):
            raise WrongSignalError(f"the body holds OTLP {other}; send it to /v1/{other}")
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size or size != len(body):
        raise InputError(f"not OTLP {kind} in protobuf: it holds a message of another type")


def _items(request: Any, kind: Kind) -> Iterator[Any]:
    resources, scopes, items = LAYOUTS[kind].fields
    for resource in getattr(request, resources):
        for scope in getattr(resource, scopes):
            yield from getattr(scope, items)


def _is_plausible(item: Span | LogRecord) -> bool:
    if isinstance(item, Span):
        return len(item.trace_id) == 16 or len(item.span_id) == 8
    return bool(item.time_unix_nano or item.observed_time_unix_nano or item.severity_number)


def decode_document(document: Any, kind: Kind) -> DecodedRequest:
    """As `decode`, for JSON that is already parsed."""
    batch, layout = DecodedRequest(), LAYOUTS[kind]
    request, count = layout.request(), 0
    try:
        for resource_source in _split(document, layout, 0)[1]:
            resource = getattr(request, layout.fields[0]).add()
            header, scopes = _split(resource_source, layout, 1)
            fill(resource, header)
            for scope_source in scopes:
                scope = getattr(resource, layout.fields[1]).add()
                header, items = _split(scope_source, layout, 2)
                fill(scope, header)
                _refuse_past_limits(count := count + len(items))  # Before the slow part.
                _fill_items(getattr(scope, layout.fields[2]), items, batch)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"not OTLP {kind} in JSON: {error}") from error
    return _collect(request, kind, batch)


def _split(source: Any, layout: SignalLayout, level: int) -> tuple[dict[str, Any], list[Any]]:
    """An envelope's own fields, and its children."""
    name = layout.json_fields[level]
    if not isinstance(source, dict):
        raise TypeError(f"expected an object with {name}")
    header = dict(source)
    keys = (name, layout.fields[level], *_FIRST_NAMES.get(name, ()))
    # Unknown fields are ignored, as OTLP asks, unless they stand in place of the children.
    strange = [k for k, v in header.items() if not level or (v and isinstance(v, list))]
    if strange and header.keys().isdisjoint(keys):
        raise TypeError(f"expected {name}, but found {', '.join(strange[:3])[:100]}")
    if "instrumentationLibrary" in header:
        header.setdefault("scope", header["instrumentationLibrary"])
    given = [header.pop(key, None) for key in keys]
    children: Any = next((value for value in given if value is not None), [])
    if not isinstance(children, list):
        raise TypeError(f"{name} must be a list")
    return header, children


def _fill_items(items: Any, sources: list[Any], batch: DecodedRequest) -> None:
    for source in sources:
        try:
            fill(items.add(), source)
        except (ValueError, TypeError) as error:
            del items[-1]
            batch.reject(str(error))


def _collect(request: Any, kind: Kind, batch: DecodedRequest) -> DecodedRequest:
    layout = LAYOUTS[kind]
    add = _add_spans if kind == "traces" else _add_logs
    count = header_bytes = 0
    for resource in getattr(request, layout.fields[0]):
        resource_bytes = layout.resource(
            resource=resource.resource, schema_url=resource.schema_url
        ).SerializeToString()
        for scope in getattr(resource, layout.fields[1]):
            header = layout.scope(scope=scope.scope, schema_url=scope.schema_url)
            items, scope_bytes = getattr(scope, layout.fields[2]), header.SerializeToString()
            count += len(items)
            header_bytes += len(items) * (len(resource_bytes) + len(scope_bytes))
            _refuse_past_limits(count, header_bytes)
            add(items, resource_bytes, scope_bytes, batch)
    return batch


def _refuse_past_limits(count: int, header_bytes: int = 0) -> None:
    if count > MAX_REQUEST_ITEMS:
        raise InputError(
            f"a request holds at most {MAX_REQUEST_ITEMS:,} spans or log records; "
            "send smaller batches"
        )
    if header_bytes > MAX_REQUEST_HEADER_BYTES:
        raise InputError(
            "the resource and scope, counted once for each span, pass "
            f"{MAX_REQUEST_HEADER_BYTES >> 20} MiB; shorten their attributes"
        )


def _add_spans(spans: Iterable[Span], resource: bytes, scope: bytes, batch: DecodedRequest) -> None:
    append = batch.records.append
    for span in spans:
        trace_id, span_id = span.trace_id, span.span_id
        if len(trace_id) != 16 or len(span_id) != 8 or trace_id == _NO_TRACE or span_id == _NO_SPAN:
            batch.reject("a span needs a trace id of 16 bytes and a span id of 8, not all zero")
            continue
        signal: Signal = "feedback_span" if span.name == FEEDBACK_SPAN else "span"
        time_ns = min(span.start_time_unix_nano or span.end_time_unix_nano, MAX_TIME_NS)
        if len(payload := span.SerializeToString()) > MAX_ITEM_BYTES:
            batch.reject(_ITEM_TOO_LARGE)
            continue
        append(Record(trace_id.hex(), span_id, signal, time_ns, resource, scope, payload))


def _add_logs(
    logs: Iterable[LogRecord], resource: bytes, scope: bytes, batch: DecodedRequest
) -> None:
    untraced = 0
    for log in logs:
        trace_id = b"" if log.trace_id == _NO_TRACE else log.trace_id
        signal: Signal = "feedback_log" if event_name(log) == EVALUATION_EVENT else "log"
        if not trace_id and signal == "log":
            untraced += 1
            batch.untraced_events += bool(event_name(log))
            continue
        if signal == "feedback_log":
            keys = {pair.key for pair in log.attributes if pair.value.string_value}
            if SCORER_VERSION in keys:
                continue  # One of our own scores has come back through a shared pipeline.
            if not trace_id and "gen_ai.response.id" not in keys:
                batch.reject("an evaluation event needs a trace id or gen_ai.response.id")
                continue
        if len(trace_id) not in (0, 16):
            batch.reject("a log record's trace id must have 16 bytes")
            continue
        time_ns = min(log.time_unix_nano or log.observed_time_unix_nano, MAX_TIME_NS)
        if len(payload := log.SerializeToString()) > MAX_ITEM_BYTES:
            batch.reject(_ITEM_TOO_LARGE)
            continue
        digest = blake2b(payload, digest_size=8).digest()
        batch.records.append(
            Record(trace_id.hex(), digest, signal, time_ns, resource, scope, payload)
        )
    if untraced:
        pairs = ResourceLogs.FromString(resource).resource.attributes
        names = (pair.value.string_value for pair in pairs if pair.key == "service.name")
        batch.untraced[next(names, "")] += untraced


def event_name(log: LogRecord) -> str:
    """Older senders put the name in an attribute."""
    return log.event_name or next(
        (pair.value.string_value for pair in log.attributes if pair.key == "event.name"), ""
    )


def from_sdk(spans: Sequence[ReadableSpan]) -> list[Record]:
    """Finished spans of this process, as if they had been sent."""
    return _collect(encode_spans(spans), "traces", DecodedRequest()).records


def encode_json(records: Iterable[Record]) -> Iterator[str]:
    """OTLP/JSON requests, one a line and without its line end, that decode to these records."""
    for kind, group in groupby(records, kind_of):
        layout = LAYOUTS[kind]
        resources_key, scopes_key, items_key = layout.json_fields
        for chunk in _chunks(group):
            resources = []
            for resource, of_resource in groupby(chunk, lambda record: record.resource):
                scopes = [
                    to_json(layout.scope.FromString(scope))
                    | {items_key: [to_json(layout.item.FromString(bytes(r.payload))) for r in held]}
                    for scope, held in groupby(of_resource, lambda record: record.scope)
                ]
                header = to_json(layout.resource.FromString(resource))
                resources.append(header | {scopes_key: scopes})
            yield orjson.dumps({resources_key: resources}).decode()


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    size = 0
    for record in records:
        chunk.append(record)
        size += record.size
        if size >= _BYTES_PER_LINE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
