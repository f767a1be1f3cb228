"""One traced call, from its start to its end. Nothing here raises into the caller.

The caller's thread only takes snapshots. Content stays off the OpenTelemetry span, which the
application's exporters see too, and goes on our own copy when that is rendered.
"""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan

from goldspan import attributes, settings
from goldspan.call_data import CallData, CallSite
from goldspan.calls import span_attributes
from goldspan.otel import provider, span_processor
from goldspan.otel.content_filter import filtered_copy
from goldspan.scope import TracePosition, run_id_at, state
from goldspan.settings import SdkSettings, log
from goldspan.values import MARK, Omitted, Snapshot, valid_unicode

# By name, so that no framework has to be imported.
_CONTROL_FLOW = {"GraphBubbleUp", "GraphInterrupt", "ApprovalRequired", "CallDeferred"}
_DISCONNECTS = {"ClientDisconnect", "ClientDisconnected", "WebSocketDisconnect"}
_NO_CONTENT = SdkSettings(content=False)
_CLIENT, _INTERNAL = trace.SpanKind.CLIENT, trace.SpanKind.INTERNAL


def is_idle() -> bool:
    """Whether tracing is off: no exporter, capture or interceptor would see a call."""
    scope = state.get()[0]
    if settings.current.sender or scope.captured is not None or scope.interceptor:
        return False
    return provider.tracer_for(ours=False)[0] is None


def _simple_fields(error: BaseException) -> dict[str, Any]:
    """An exception's public text and numbers, such as a status code that the caller checks."""
    return {
        name: value
        for name, value in vars(error).items()
        if not name.startswith("_") and type(value) in (str, int, float, bool, type(None))
    }


class ActiveCall(CallData):
    _app_exports = _ended = _full = False

    def __init__(self, site: CallSite, arguments: Mapping[str, Any]) -> None:
        self.site = site
        self.scope, self.parent = state.get()
        self.otel_context = inside = context.get_current()
        self.settings = given = settings.current
        self.metadata, self.labels = {}, {}
        self._inputs = Snapshot(given.max_characters)
        self._outputs = Snapshot(given.max_characters)
        self._we_export = bool(given.sender) or self.scope.captured is not None
        self._content = given.content or self.scope.captured is not None
        try:
            if self._content or self.scope.interceptor:
                self.arguments = self._inputs.of(arguments)
                if site.input:
                    self.input = self._extract(site.input, arguments)
            tracer, self._app_exports = provider.tracer_for(self._we_export)
            if tracer:
                if inside and self._we_export:
                    span_processor.include_with_ancestors(trace.get_current_span(inside))
                kind = _CLIENT if site.kind == "llm" else _INTERNAL
                metadata = site.metadata if self._app_exports else None
                self.span = tracer.start_span(site.span_name, inside, kind, metadata)
                inside = trace.set_span_in_context(self.span, inside)
                # So that the collector waits for the outer agent, whose span comes later.
                outer = self.outermost_agent() if self.parent and site.kind == "agent" else None
                if outer and outer is not self and (run_id := run_id_at(outer.span)):
                    self.metadata[attributes.RUN_ID] = run_id
        except Exception:
            log.debug("goldspan could not start a span", exc_info=True)
        self.position = TracePosition((self.scope, self), inside)

    def snapshot(self, value: Any) -> Any:
        """Copies a value under its own size limit, apart from the arguments and the result."""
        snapshot = Snapshot(self.settings.max_characters)
        copy = snapshot.of(value)
        self._inputs.remaining -= snapshot.size
        return copy

    def _extract(self, function: Callable[[Any], Any], value: Any) -> Any:
        try:
            return self.snapshot(function(value))
        except Exception as error:
            name = type(error).__name__
            log.warning("The input= or output= function of %s raised %s", self.site.name, name)
            return None

    def _check_failed(self, value: Any) -> None:
        try:
            if self.site.failed and self.site.failed(value):
                self.error_type = attributes.FAILED_RESULT
        except Exception as error:
            log.warning(
                "The failed= function of %s raised %s", self.site.name, type(error).__name__
            )

    def returned(self, value: Any) -> None:
        if self.site.failed:
            self._check_failed(value)
        if self._content:
            self.result = self._outputs.of(value)
            if self.site.output:
                self.output = self._extract(self.site.output, value)

    def streaming(self, how: str) -> None:
        self.metadata[attributes.STREAM] = how
        self.result = []
        self.output = [] if self.site.output else None

    def yielded(self, item: Any) -> None:
        self._check_failed(item)
        if not self._content or self._full:
            return
        if self._outputs.remaining < 0:
            self._full = True
            for items in filter(None, (self.result, self.output)):
                items.append(Omitted(f"{MARK}items]"))
            return
        self.result.append(self._outputs.of(item))
        if self.site.output:
            self.output.append(self._extract(self.site.output, item))

    def end(self, error: BaseException | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        del self.position  # It points back here, and cycles cost the caller a garbage collection.
        span = self.span
        try:
            if error is not None:
                self._raised(error)
            if self._app_exports and span.get_span_context().trace_flags.sampled:
                self._share()
            span.end()
            if self._we_export and isinstance(span, ReadableSpan):
                size = self._inputs.size + self._outputs.size
                span_processor.deliver(self._render, size, self.scope, self.settings)
        except Exception:
            log.debug("goldspan could not end a span", exc_info=True)

    def _raised(self, error: BaseException) -> None:
        kind = type(error)
        names = {base.__name__ for base in kind.__mro__}
        if not isinstance(error, Exception) or names & _DISCONNECTS:
            self.metadata[attributes.CANCELLED] = True
            return
        module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
        self.metadata[attributes.EXCEPTION_TYPE] = name = valid_unicode(module + kind.__qualname__)
        try:
            self.message = self.snapshot(str(error))
            self.exception_fields = self.snapshot(_simple_fields(error))
        except Exception:
            self.message = Omitted(f"<{kind.__name__}>")
        expected = isinstance(error, self.site.not_errors + self.settings.not_errors)
        if expected or names & _CONTROL_FLOW or self.control_flow_id == id(error):
            if self.parent:
                self.parent.control_flow_id = id(error)
        else:
            self.error_type = name
            self.stack = "".join(traceback.format_tb(error.__traceback__, limit=-20))

    def _share(self) -> None:
        """Fills in the span that the application's own exporters get."""
        options = self.settings if self.settings.share_content else _NO_CONTENT
        labels = self.scope.labels(self.otel_context, self.settings.key)
        described, events, status = span_attributes.describe(self, labels, options)
        self.span.set_attributes(described)
        if status:
            self.span.set_status(status)
        for event in events:
            self.span.add_event(event.name, event.attributes)

    def _render(self, options: SdkSettings) -> ReadableSpan:
        span: Any = self.span
        labels = self.scope.labels(self.otel_context, self.settings.key)
        described, events, status = span_attributes.describe(self, labels, options, span.end_time)
        return filtered_copy(span, options, {**self.site.metadata, **described}, events, status)
