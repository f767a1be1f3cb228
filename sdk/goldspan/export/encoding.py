"""Spans as an OTLP request.

OpenTelemetry's own encoder takes several times as long: it hashes the resource for each span, and
copies each attribute once for every message that it is nested in.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from goldspan.values import valid_unicode

_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def encode(spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    resources: dict[int, Any] = {}
    scopes: dict[tuple[int, int], Any] = {}
    for span in spans:
        resource, scope = span.resource, span.instrumentation_scope
        if (key := (id(resource), id(scope))) not in scopes:
            if id(resource) not in resources:
                resources[id(resource)] = request.resource_spans.add(schema_url=resource.schema_url)
                _add_attributes(resources[id(resource)].resource.attributes, resource.attributes)
            group = resources[id(resource)].scope_spans.add()
            if scope:
                group.scope.name, group.scope.version = scope.name, scope.version or ""
                group.schema_url = scope.schema_url or ""
                _add_attributes(group.scope.attributes, scope.attributes)
            scopes[key] = group.spans
        _fill_span(scopes[key].add(), span)
    return request


def _fill_span(message: Any, span: ReadableSpan) -> None:
    _fill_ids(message, span.context)
    parent, status = span.parent, span.status
    if parent:
        message.parent_span_id = parent.span_id.to_bytes(8)
    message.flags = _REMOTE if parent and parent.is_remote else _LOCAL
    message.name = span.name
    message.kind = span.kind.value + 1  # In OTLP, 0 means unspecified.
    message.start_time_unix_nano = span.start_time or 0
    message.end_time_unix_nano = span.end_time or 0
    _add_attributes(message.attributes, span.attributes)
    for event in span.events:
        added = message.events.add(name=event.name, time_unix_nano=event.timestamp)
        _add_attributes(added.attributes, event.attributes)
    for link in span.links:
        added = message.links.add(flags=_REMOTE if link.context.is_remote else _LOCAL)
        _fill_ids(added, link.context)
        _add_attributes(added.attributes, link.attributes)
    if span.dropped_attributes or span.dropped_events or span.dropped_links:
        message.dropped_attributes_count = span.dropped_attributes
        message.dropped_events_count = span.dropped_events
        message.dropped_links_count = span.dropped_links
    message.status.code = status.status_code.value
    if status.description:
        message.status.message = status.description


def _fill_ids(message: Any, ids: SpanContext) -> None:
    message.trace_id = ids.trace_id.to_bytes(16)
    message.span_id = ids.span_id.to_bytes(8)
    if ids.trace_state:
        message.trace_state = ids.trace_state.to_header()


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in attributes.items() if attributes else ():
        pair = pairs.add()
        if type(value) is str and value.isascii() and key.isascii():  # The usual case.
            pair.key, pair.value.string_value = key, value
        else:
            pair.key = valid_unicode(key)
            _fill_value(pair.value, value)


def _fill_value(message: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        message.string_value = valid_unicode(value)
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        message.int_value = value
    elif isinstance(value, float):
        message.double_value = value
    elif isinstance(value, bytes):
        message.bytes_value = value
    elif isinstance(value, Mapping):
        message.kvlist_value.SetInParent()
        _add_attributes(message.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        message.array_value.SetInParent()
        for item in value:
            _fill_value(message.array_value.values.add(), item)
    elif value is None:
        message.SetInParent()
    else:
        message.string_value = valid_unicode(str(value))
