"""Picks out other libraries' model spans, and hands finished spans to a capture or the sender."""

import time
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from goldspan import settings
from goldspan.calls.scope import Scope, state
from goldspan.export.content_filter import copy_of
from goldspan.settings import Settings

SCOPE_NAME = "goldspan"
_ABOUT_MODELS = (
    *("gen_ai.", "llm.", "ai.", "openinference.", "traceloop.", "langfuse.", "langsmith."),
    *("mlflow.", "gcp.vertex.agent.", "goldspan."),
)


class _Note:
    """What was true when another library's span started."""

    def __init__(self, scope: Scope, carried: context.Context) -> None:
        self.scope, self.settings, self.labels = scope, settings.current, scope.labels(carried)
        self.parent = _note_of(trace.get_current_span(carried))
        self.wanted = False


def _note_of(span: trace.Span) -> _Note | None:
    return getattr(span, "_goldspan_note", None)


def want(span: trace.Span) -> None:
    """Asks for a span and its ancestors, without which the collector would see a broken tree."""
    _want(_note_of(span))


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
        note = _Note(scope, context.get_current() if parent_context is None else parent_context)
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
