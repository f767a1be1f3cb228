"""One trace's records as plain Python values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

from goldspan_traces.errors import InputError
from goldspan_traces.otlp.attributes import AttributeReader, SharingAttributeReader
from goldspan_traces.otlp.codec import event_name
from goldspan_traces.otlp.record import EVALUATION_EVENT, MAX_TIME_NS, Record

UNSHARED_BYTES = 8 * 2**20  # In a larger trace, what its records repeat is held once.

_READER = AttributeReader()
_ENTRY_KINDS = (trace_pb2.Span.SPAN_KIND_SERVER, trace_pb2.Span.SPAN_KIND_CONSUMER)
_FAILED = trace_pb2.Status.STATUS_CODE_ERROR
_CACHED_BYTES = 8192


@dataclass(slots=True)
class Event:
    """A span's event or a log record."""

    name: str
    time_ns: int
    attributes: dict[str, Any]
    body: Any = None
    span_id: str | None = None
    record_id: str = ""  # Of the log record, or of the span that carries an evaluation result.


@dataclass(slots=True)  # Not frozen: that makes building one several times slower.
class Span:
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    events: tuple[Event, ...]
    resource: Mapping[str, Any]
    scope: str  # The name of the library that made it.
    failed: bool
    status_message: str
    is_entry_point: bool  # It handles a request or a message, so its parent is in another process.
    trace_state: str
    dropped_attributes: int = 0  # How many the sender's limits left out.
    dropped_events: int = 0
    fields: Any = field(default=None, init=False, compare=False)  # Kept by the first `walk`.


@dataclass(frozen=True, slots=True)
class Trace:
    trace_id: str
    spans: tuple[Span, ...]  # By start time, without those that carry feedback.
    logs: tuple[Event, ...] = ()  # By time.
    feedback: tuple[Event, ...] = ()  # The evaluation results, from spans and logs alike.
    # These are set once the trace is split, when it holds the records of one run.
    run_id: str = ""
    caller_id: str | None = None
    above: tuple[Span, ...] = ()  # The run's ancestors that are not its own, the nearest first.


def distinct(records: Iterable[Record]) -> list[Record]:
    """The records of one trace, each once."""
    unique: dict[tuple[str, bytes], Record] = {}
    for record in records:
        known = unique.setdefault((record.signal, record.id), record)
        if record is not known and record.is_fuller_than(known):
            unique[record.signal, record.id] = record
    return list(unique.values())


class TraceTooLargeError(InputError):
    """A trace would take too much memory, even with what it repeats held once."""


def read_trace(records: Iterable[Record], max_bytes: float = math.inf) -> Trace:
    """Reads the records of one trace. One that came twice counts once."""
    trace_id, spans, logs, feedback = "", [], [], []
    unique, sharing = distinct(records), SharingAttributeReader()
    is_large = sum(len(record.payload) for record in unique) > UNSHARED_BYTES
    reader = sharing if is_large else _READER
    for record in unique:
        trace_id = record.trace_id
        if sharing.size > max_bytes:
            raise TraceTooLargeError(f"The trace {trace_id} has too much text to be read.")
        if record.signal == "log":
            logs.append(_log(record, reader))
        elif record.signal == "feedback_log":
            feedback.append(_log(record, reader))
        else:
            span = _span(record, reader)
            rated = span.span_id if record.signal == "span" else span.parent_id
            for event in span.events:
                if event.name == EVALUATION_EVENT:
                    event.span_id, event.record_id = rated, span.span_id
                    feedback.append(event)
            if record.signal == "span":
                spans.append(span)
    spans.sort(key=lambda span: (span.start_ns, span.end_ns, span.span_id))
    logs.sort(key=_time)
    feedback.sort(key=_time)
    return Trace(trace_id, tuple(spans), tuple(logs), tuple(feedback))


def parent_of(record: Record) -> str:
    """The id of a span's parent, or "" if it has none. Its attributes are not read."""
    parent = trace_pb2.Span.FromString(bytes(record.payload)).parent_span_id
    return parent.hex() if any(parent) else ""


def _time(event: Event) -> int:
    return event.time_ns


def _span(record: Record, reader: AttributeReader) -> Span:
    span = trace_pb2.Span.FromString(bytes(record.payload))
    parent, status, start = span.parent_span_id, span.status, record.time_ns
    events = [
        Event(e.name, min(e.time_unix_nano, MAX_TIME_NS) or start, reader.pairs(e.attributes))
        for e in span.events
    ]
    # The cache is for the few resources that come again and again; it must not hold huge ones.
    small = len(record.resource) + len(record.scope) <= _CACHED_BYTES
    resource, scope = (_source if small else _source.__wrapped__)(record.resource, record.scope)
    return Span(
        span_id=record.id.hex(),
        parent_id=parent.hex() if any(parent) else None,
        name=span.name,
        start_ns=start,
        end_ns=min(max(span.end_time_unix_nano, start), MAX_TIME_NS),
        attributes=reader.pairs(span.attributes),
        events=tuple(events),
        resource=resource,
        scope=scope,
        failed=status.code == _FAILED,
        status_message=status.message,
        is_entry_point=span.kind in _ENTRY_KINDS,
        trace_state=span.trace_state,
        dropped_attributes=span.dropped_attributes_count,
        dropped_events=span.dropped_events_count,
    )


def _log(record: Record, reader: AttributeReader) -> Event:
    log = LogRecord.FromString(bytes(record.payload))
    span_id = log.span_id.hex() if any(log.span_id) else None
    attributes, body = reader.pairs(log.attributes), reader.value(log.body)
    return Event(event_name(log), record.time_ns, attributes, body, span_id, record.id.hex())


@lru_cache(maxsize=512)
def _source(resource: bytes, scope: bytes) -> tuple[Mapping[str, Any], str]:
    name = trace_pb2.ScopeSpans.FromString(scope).scope.name
    return MappingProxyType(resource_of(resource)), name


def resource_of(resource: bytes) -> dict[str, Any]:
    """The attributes in a record's `resource`."""
    return _READER.pairs(trace_pb2.ResourceSpans.FromString(resource).resource.attributes)
