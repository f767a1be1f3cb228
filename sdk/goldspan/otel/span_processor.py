"""Picks out other libraries' model spans, and hands finished spans to a capture or the sender."""

import time
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from goldspan import settings
from goldspan.otel.content_filter import filtered_copy
from goldspan.scope import CallScope, state
from goldspan.settings import SdkSettings

SCOPE_NAME = "goldspan"
_GENAI_PREFIXES = (
    *("gen_ai.", "llm.", "ai.", "openinference.", "traceloop.", "langfuse.", "langsmith."),
    *("mlflow.", "gcp.vertex.agent.", "goldspan."),
)


class _StartInfo:
    """The scope and settings under which another library's span started."""

    def __init__(self, scope: CallScope, otel_context: context.Context) -> None:
        self.scope, self.settings = scope, settings.current
        self.labels = scope.labels(otel_context, self.settings.key)
        self.parent = _start_info_of(trace.get_current_span(otel_context))
        self.wanted = False


def _start_info_of(span: trace.Span) -> _StartInfo | None:
    return getattr(span, "_goldspan_start_info", None)


def include_with_ancestors(span: trace.Span) -> None:
    """Marks a span and its ancestors for export, so that the collector gets a whole tree."""
    _include(_start_info_of(span))


def _include(info: _StartInfo | None) -> None:
    while info and not info.wanted:
        info.wanted = True
        info = info.parent


def _is_genai_span(span: ReadableSpan) -> bool:
    return any(key.startswith(_GENAI_PREFIXES) for key in span.attributes or ())


class GoldspanSpanProcessor(SpanProcessor):
    def __init__(self) -> None:
        # A span holds its own start info, so one that never ends leaves nothing behind.
        self._started: WeakValueDictionary[int, _StartInfo] = WeakValueDictionary()

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        if (library := span.instrumentation_scope) and library.name == SCOPE_NAME:
            return
        scope = state.get()[0]
        if scope.captured is None and not settings.current.sender:
            return
        info = _StartInfo(
            scope, context.get_current() if parent_context is None else parent_context
        )
        self._started[id(span.context)] = span._goldspan_start_info = info  # type: ignore[attr-defined]
        if _is_genai_span(span):
            _include(info)

    def on_end(self, span: ReadableSpan) -> None:
        info = self._started.get(id(span.context)) if self._started else None
        if info and (info.wanted or _is_genai_span(span)):
            _include(info)
            deliver_as_is(span, info.labels, info.scope, info.settings)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        # The application is flushing its own exporters, and must not wait long for ours.
        sender = settings.current.sender
        return not sender or sender.drain(time.monotonic() + min(timeout_millis / 1000, 2.0))


def deliver(
    render: Callable[[SdkSettings], ReadableSpan], size: int, scope: CallScope, given: SdkSettings
) -> None:
    """Renders at once for a capture; otherwise later, in the sender's thread."""
    if scope.captured is not None:
        scope.captured.append(render(SdkSettings(resource=given.resource)))
    elif sender := settings.current.sender:
        sender.put(partial(render, given if given.sender else settings.current), size)


def deliver_as_is(
    span: ReadableSpan, labels: dict[str, str], scope: CallScope, given: SdkSettings
) -> None:
    """Delivers a span whose content is in its attributes and events already."""

    def render(options: SdkSettings) -> ReadableSpan:
        return filtered_copy(span, options, {k: v for k, v in labels.items() if k not in own})

    own = span.attributes or {}
    holders = (span.attributes, *(event.attributes for event in span.events))
    size = sum(len(str(value)) for holder in holders for value in (holder or {}).values())
    deliver(render, size, scope, given)
