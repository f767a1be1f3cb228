"""Our copy of a span, with the content that others put on it left out or redacted as asked."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import Event, ReadableSpan

from goldspan.settings import SdkSettings
from goldspan.values import Export, dumps, valid_unicode

# Every library names its content differently, so text counts as content unless it is known not to.
_NOT_CONTENT = (
    r"(gen_ai|llm)\.(system|provider|usage\..*|token_count\..*)|goldspan\.(intent|origin|dimension\..*)"
    r"|(gen_ai\.(operation|provider|agent|tool|workflow|evaluation)|tool|agent|ai\.toolCall"
    r"|traceloop\.(entity|workflow))\.name|(error|exception|llm\.request|langfuse\.observation)\.type"
    r"|(gen_ai\.(conversation|response|tool\.call)|user|session)\.id|.*\.span\.kind|mlflow\.spanType"
    r"|.*[._](model|model_name|model\.name|model\.id|version|(finish|stop)_reasons?|usage_details)"
    r"|ai\.operationId|ai\.model\.provider|mlflow\.chat\.tokenUsage|http\.(route|request\.method)"
    r"|gen_ai\.evaluation\.score\.label|.*\.(role|mime_type|service_tier|speed|inference_geo)"
)


def filter_attributes(attributes: Mapping[str, Any] | None, options: SdkSettings) -> dict[str, Any]:
    """Attributes that we did not write, with their content left out or redacted as asked."""
    filtered = {}
    for key, value in (attributes or {}).items():
        if isinstance(value, bool | int | float):
            filtered[key] = value
        elif (options.content and not options.redact) or re.fullmatch(_NOT_CONTENT, key):
            filtered[key] = Export().of(value)
        elif options.content and not isinstance(value, bytes):
            filtered[key] = _redacted(value, Export(options.redact))
    return filtered


def _redacted(value: Any, export: Export) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return dumps(export.of(json.loads(value)))  # So that it is still JSON afterwards.
        except (ValueError, RecursionError):
            pass
    return export.of(value)


class _SpanCopy(ReadableSpan):
    """It keeps the counts of what the original dropped, by which the collector knows of a loss."""

    dropped_attributes = dropped_events = dropped_links = 0


def filtered_copy(
    span: ReadableSpan,
    options: SdkSettings,
    attributes: Mapping[str, Any],
    events: Sequence[Event] = (),
    status: trace.Status | None = None,
) -> ReadableSpan:
    """Our copy of a span: filtered, with our additions, and under the resource given to `init`."""
    theirs = [
        Event(
            valid_unicode(event.name), filter_attributes(event.attributes, options), event.timestamp
        )
        for event in span.events
        if all(event.name != ours.name for ours in events)
    ]
    status = status or span.status
    if status is span.status and status.description:
        text = filter_attributes({"description": status.description}, options).get("description")
        status = trace.Status(status.status_code, text)
    ids = span.context
    if ids and ids.trace_state and "ot" in ids.trace_state:
        # That entry says how the application samples. We send every run, so it would mislead.
        kept = ids.trace_state.delete("ot")
        ids = trace.SpanContext(ids.trace_id, ids.span_id, False, ids.trace_flags, kept)
    left = {k: v for k, v in (span.attributes or {}).items() if k not in attributes}
    copy = _SpanCopy(
        name=valid_unicode(span.name),
        context=ids,
        parent=span.parent,
        resource=_merged(span.resource, options.resource) if options.resource else span.resource,
        attributes={**filter_attributes(left, options), **attributes},
        events=[*theirs, *events],
        links=[
            trace.Link(link.context, filter_attributes(link.attributes, options))
            for link in span.links
        ],
        kind=span.kind,
        status=status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
    copy.dropped_attributes, copy.dropped_events = span.dropped_attributes, span.dropped_events
    copy.dropped_links = span.dropped_links
    return copy


_last_merge: tuple[Any, Any, Any] = (None, None, None)


def _merged(theirs: Any, ours: Any) -> Any:
    """Remembers the last merge by identity, since hashing a resource costs more than a span."""
    global _last_merge
    last = _last_merge
    if last[0] is not theirs or last[1] is not ours:
        last = _last_merge = (theirs, ours, theirs.merge(ours))
    return last[2]
