"""Picks out other libraries' model spans, and hands finished spans to a capture or the sender."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor

from goldspan import settings
from goldspan.scope import Scope, state
from goldspan.settings import Settings
from goldspan.values import Export, dumps, valid

SCOPE_NAME = "goldspan"
_ABOUT_MODELS = (
    *("gen_ai.", "llm.", "ai.", "openinference.", "traceloop.", "langfuse.", "langsmith."),
    *("mlflow.", "gcp.vertex.agent.", "goldspan."),
)
# Every library names its content differently, so text counts as content unless it is known not to.
_NOT_CONTENT = (
    r"(gen_ai|llm)\.(system|provider|usage\..*|token_count\..*)|goldspan\.(intent|origin|dimension\..*)"
    r"|(gen_ai\.(operation|provider|agent|tool|workflow|evaluation)|tool|agent|ai\.toolCall"
    r"|traceloop\.(entity|workflow))\.name|(error|exception|llm\.request|langfuse\.observation)\.type"
    r"|(gen_ai\.(conversation|response|tool\.call)|user|session)\.id|.*\.span\.kind|mlflow\.spanType"
    r"|.*[._](model|model_name|model\.name|model\.id|version|(finish|stop)_reasons?|usage_details)"
    r"|ai\.operationId|ai\.model\.provider|mlflow\.chat\.tokenUsage|http\.(route|request\.method)"
    r"|gen_ai\.evaluation\.score\.label|.*\.(role|mime_type)"
)


@dataclass
class _Note:
    """What was true when another library's span started."""

    scope: Scope
    settings: Settings
    labels: dict[str, str]
    parent: "_Note | None"
    wanted: bool = False


def want(span: trace.Span) -> None:
    """Asks for a span and its ancestors, without which the collector would see a broken tree."""
    _want(getattr(span, "_goldspan_note", None))


def _want(note: _Note | None) -> None:
    while note and not note.wanted:
        note.wanted = True
        note = note.parent


def _about_models(span: ReadableSpan) -> bool:
    return any(key.startswith(_ABOUT_MODELS) for key in span.attributes or ())


class Listener(SpanProcessor):
    def __init__(self) -> None:
        # A span holds its own note, so one that never ends leaves nothing behind.
        self._notes: WeakValueDictionary[int, _Note] = WeakValueDictionary()

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        if span.instrumentation_scope and span.instrumentation_scope.name == SCOPE_NAME:
            return
        scope = state.get()[0]
        if scope.captured is None and not settings.current.sender:
            return
        carried = context.get_current() if parent_context is None else parent_context
        parent = getattr(trace.get_current_span(carried), "_goldspan_note", None)
        note = _Note(scope, settings.current, scope.labels(carried), parent)
        self._notes[id(span.context)] = span._goldspan_note = note  # type: ignore[attr-defined]
        if _about_models(span):
            _want(note)

    def on_end(self, span: ReadableSpan) -> None:
        note = self._notes.get(id(span.context)) if self._notes else None
        if note and (note.wanted or _about_models(span)):
            _want(note)
            deliver_as_is(span, note.labels, note.scope, note.settings)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # The application is flushing its own exporters, and must not wait long for ours.
        sender = settings.current.sender
        return not sender or sender.drain(time.monotonic() + min(timeout_millis / 1000, 2.0))


def deliver(
    render: Callable[[Settings], ReadableSpan], size: int, scope: Scope, given: Settings
) -> None:
    """Renders at once for a capture; otherwise later, in the sender's thread."""
    if scope.captured is not None:
        scope.captured.append(render(Settings(resource=given.resource)))
    elif sender := settings.current.sender:
        sender.put(partial(render, given if given.sender else settings.current), size)


def deliver_as_is(
    span: ReadableSpan, labels: dict[str, str], scope: Scope, given: Settings
) -> None:
    """Delivers a span whose content is in its attributes and events already."""

    def render(policy: Settings) -> ReadableSpan:
        return copy_of(span, policy, {k: v for k, v in labels.items() if k not in own})

    own = span.attributes or {}
    holders = (span.attributes, *(event.attributes for event in span.events))
    size = sum(len(str(value)) for holder in holders for value in (holder or {}).values())
    deliver(render, size, scope, given)


def screen(attributes: Mapping[str, Any] | None, policy: Settings) -> dict[str, Any]:
    """Attributes that we did not write, with their content left out or redacted as asked."""
    screened = {}
    for key, value in (attributes or {}).items():
        if isinstance(value, bool | int | float):
            screened[key] = value
        elif (policy.content and not policy.redact) or re.fullmatch(_NOT_CONTENT, key):
            screened[key] = Export().of(value)
        elif policy.content and not isinstance(value, bytes):
            screened[key] = _redacted(value, Export(policy.redact))
    return screened


def _redacted(value: Any, export: Export) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return dumps(export.of(json.loads(value)))  # So that it is still JSON afterwards.
        except (ValueError, RecursionError):
            pass
    return export.of(value)


def copy_of(
    span: ReadableSpan,
    policy: Settings,
    attributes: Mapping[str, Any],
    events: Sequence[Event] = (),
    status: trace.Status | None = None,
) -> ReadableSpan:
    """Our copy of a span: screened, with our additions, and under the resource given to `init`."""
    ours = {event.name for event in events}
    theirs = [
        Event(valid(event.name), screen(event.attributes, policy), event.timestamp)
        for event in span.events
        if event.name not in ours
    ]
    if status is None or status.is_unset:
        text = screen({"description": span.status.description or ""}, policy).get("description")
        status = trace.Status(span.status.status_code, text if span.status.description else None)
    ids = span.context
    if ids and "ot" in ids.trace_state:
        # That entry says how the application samples. We send every run, so it would mislead.
        kept = ids.trace_state.delete("ot")
        ids = trace.SpanContext(ids.trace_id, ids.span_id, False, ids.trace_flags, kept)
    return ReadableSpan(
        name=valid(span.name),
        context=ids,
        parent=span.parent,
        resource=_merged(span.resource, policy.resource) if policy.resource else span.resource,
        attributes={**screen(span.attributes, policy), **attributes},
        events=[*theirs, *events],
        links=span.links,
        kind=span.kind,
        status=status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


_last_merge: tuple[Any, Any, Any] = (None, None, None)


def _merged(theirs: Any, ours: Any) -> Any:
    """Remembers the last merge by identity, since hashing a resource costs more than a span."""
    global _last_merge
    last = _last_merge
    if last[0] is not theirs or last[1] is not ours:
        last = _last_merge = (theirs, ours, theirs.merge(ours))
    return last[2]
