"""Spans as an OTLP request: the one that OpenTelemetry's encoder makes, in a fifth of the time.

That one builds each message apart and then copies it into its parent, so every text is copied
over and over. Here each message is filled in where it belongs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from goldspan.settings import log

_LOCAL: int = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


def encode(spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    resources: dict[int, ResourceSpans] = {}  # By identity: a resource is slow to hash.
    scopes: dict[tuple[int, InstrumentationScope | None], ScopeSpans] = {}
    for span in spans:
        key = resource, scope = id(span.resource), span.instrumentation_scope
        if resource not in resources:
            resources[resource] = added = request.resource_spans.add(resource={})
            added.schema_url = span.resource.schema_url
            _add_attributes(added.resource.attributes, span.resource.attributes)
        if (group := scopes.get(key)) is None:
            group = scopes[key] = _add_scope(resources[resource], scope)
        _add_span(group, span)
    return request


def _add_scope(resource: ResourceSpans, scope: InstrumentationScope | None) -> ScopeSpans:
    group = resource.scope_spans.add()
    if scope:
        group.schema_url = scope.schema_url or ""
        group.scope.name, group.scope.version = scope.name, scope.version or ""
        _add_attributes(group.scope.attributes, scope.attributes)
    return group


def _add_span(group: ScopeSpans, span: ReadableSpan) -> None:
    ids, parent, status = span.context, span.parent, span.status
    encoded = group.spans.add()
    _set_ids(encoded, ids, remote=bool(parent and parent.is_remote))
    if parent:
        encoded.parent_span_id = parent.span_id.to_bytes(8)
    if ids.trace_state:
        encoded.trace_state = ids.trace_state.to_header()
    encoded.name = span.name
    encoded.kind = span.kind.value + 1  # type: ignore[assignment]  # OTLP's 0 is "unspecified".
    encoded.start_time_unix_nano = span.start_time or 0
    encoded.end_time_unix_nano = span.end_time or 0
    encoded.status.code = status.status_code.value  # type: ignore[assignment]
    if status.description:
        encoded.status.message = status.description
    _add_attributes(encoded.attributes, span.attributes)
    for event in span.events:
        added = encoded.events.add(name=event.name, time_unix_nano=event.timestamp)
        _add_attributes(added.attributes, event.attributes)
    for link in span.links:
        linked = encoded.links.add()
        _set_ids(linked, link.context, remote=link.context.is_remote)
        _add_attributes(linked.attributes, link.attributes)


def _set_ids(encoded: Span | Span.Link, ids: SpanContext, *, remote: bool) -> None:
    encoded.trace_id, encoded.span_id = ids.trace_id.to_bytes(16), ids.span_id.to_bytes(8)
    encoded.flags = _REMOTE if remote else _LOCAL


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        pair = pairs.add()
        try:
            pair.key = str(key)
            _set_value(pair.value, value)
        except (TypeError, ValueError):  # Such as an integer beyond 64 bits.
            del pairs[-1]
            log.debug("goldspan could not encode the attribute %r", key, exc_info=True)


def _set_value(encoded: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        encoded.string_value = value
    elif isinstance(value, bool):
        encoded.bool_value = value
    elif isinstance(value, int):
        encoded.int_value = value
    elif isinstance(value, float):
        encoded.double_value = value
    elif isinstance(value, bytes):
        encoded.bytes_value = value
    elif isinstance(value, Sequence):
        encoded.array_value.SetInParent()  # Even if it is empty.
        for item in value:
            _set_value(encoded.array_value.values.add(), item)
    elif isinstance(value, Mapping):
        encoded.kvlist_value.SetInParent()
        _add_attributes(encoded.kvlist_value.values, value)
    elif value is None:
        encoded.SetInParent()
    else:
        raise TypeError(type(value).__name__)
