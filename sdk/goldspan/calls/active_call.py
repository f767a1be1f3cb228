"""One traced call, from its start to its end. Nothing here raises into the caller.

The caller's thread only takes snapshots. Content stays off the OpenTelemetry span, which the
application's exporters see too, and goes on our own copy when that is rendered.
"""

import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan

from goldspan import attributes, settings
from goldspan.calls import span_attributes
from goldspan.calls.scope import Place, state
from goldspan.export import provider, span_processor
from goldspan.export.content_filter import copy_of
from goldspan.settings import Settings, log
from goldspan.values import MARK, Omitted, Snapshot, valid

# By name, so that no framework has to be imported.
_CONTROL_FLOW = {"GraphBubbleUp", "GraphInterrupt", "ApprovalRequired", "CallDeferred"}
_DISCONNECTS = {"ClientDisconnect", "ClientDisconnected", "WebSocketDisconnect"}


class Site(NamedTuple):
    """What all calls of one function, or of one model, have in common."""

    kind: str
    name: str
    span_name: str
    facts: Mapping[str, Any]
    function: Callable[..., Any] | None = None
    input: Callable[[Mapping[str, Any]], Any] | None = None
    output: Callable[[Any], Any] | None = None
    failed: Callable[[Any], object] | None = None
    not_errors: tuple[type[BaseException], ...] = ()
    side_effects: bool = False


def is_idle() -> bool:
    """True when nobody would hear of a call."""
    scope = state.get()[0]
    if settings.current.sender or scope.captured is not None or scope.interceptor:
        return False
    return provider.route(ours=False)[0] is None


def _simple_fields(error: BaseException) -> dict[str, Any]:
    """Such as a status code, by which the caller may decide what to do."""
    return {
        name: value
        for name, value in vars(error).items()
        if not name.startswith("_") and type(value) in (str, int, float, bool, type(None))
    }


class Recording:
    # Snapshots, which stay at these defaults where there is nothing to record.
    arguments: Any = None
    input: Any = None
    result: Any = span_attributes.NOTHING
    output: Any = None
    reply: Any = None  # A model's answer, as a list of messages.
    message: Any = None
    exception_fields: Any = None
    stack: str | None = None

    span: trace.Span = trace.INVALID_SPAN
    error_type: str | None = None
    _excused: int | None = None  # The id of an exception that an inner call knew as control flow.
    _shared = _ended = _full = False

    def __init__(self, site: Site, arguments: Mapping[str, Any]) -> None:
        self.site = site
        self.scope, self.parent = state.get()
        self.carried = inside = context.get_current()
        self.settings = given = settings.current
        self.facts: dict[str, Any] = {}  # Attributes that are not content.
        self.labels: dict[str, tuple[int, Any]] = {}  # From `record`, by depth of the agent.
        self._taken = Snapshot(given.max_characters)
        self._given = Snapshot(given.max_characters)
        self._ours = bool(given.sender) or self.scope.captured is not None
        self._content = given.content or self.scope.captured is not None
        try:
            if self._content or self.scope.interceptor:
                self.arguments = self._taken.of(arguments)
                if site.input:
                    self.input = self._extract(site.input, arguments)
            tracer, self._shared = provider.route(self._ours)
            if tracer:
                span_processor.want(trace.get_current_span(inside))
                kind = trace.SpanKind.CLIENT if site.kind == "llm" else trace.SpanKind.INTERNAL
                facts = site.facts if self._shared else None
                self.span = tracer.start_span(site.span_name, inside, kind, facts)
                inside = trace.set_span_in_context(self.span, inside)
        except Exception:
            log.debug("goldspan could not start a span", exc_info=True)
        self.place = Place((self.scope, self), inside)

    def snapshot(self, value: Any) -> Any:
        """A snapshot with room of its own, beside those of the arguments and of the result."""
        snapshot = Snapshot(self.settings.max_characters)
        copy = snapshot.of(value)
        self._taken.room -= snapshot.size
        return copy

    def _extract(self, function: Callable[[Any], Any], value: Any) -> Any:
        try:
            return self.snapshot(function(value))
        except Exception as error:
            name = type(error).__name__
            log.warning("The input= or output= function of %s raised %s", self.site.name, name)
            return None

    def _judge(self, value: Any) -> None:
        try:
            if self.site.failed and self.site.failed(value):
                self.error_type = "failed_result"
        except Exception as error:
            log.warning(
                "The failed= function of %s raised %s", self.site.name, type(error).__name__
            )

    def returned(self, value: Any) -> None:
        if self.site.failed:
            self._judge(value)
        if self._content:
            self.result = self._given.of(value)
            if self.site.output:
                self.output = self._extract(self.site.output, value)

    def streaming(self, how: str) -> None:
        self.facts[attributes.STREAM] = how
        self.result = []
        self.output = [] if self.site.output else None

    def yielded(self, item: Any) -> None:
        self._judge(item)
        if not self._content or self._full:
            return
        if self._given.room < 0:
            self._full = True
            for items in filter(None, (self.result, self.output)):
                items.append(Omitted(f"{MARK}items]"))
            return
        self.result.append(self._given.of(item))
        if self.site.output:
            self.output.append(self._extract(self.site.output, item))

    def end(self, error: BaseException | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        del self.place  # It points back here, and cycles cost the caller a garbage collection.
        span = self.span
        try:
            if error is not None:
                self._raised(error)
            if self._shared and span.is_recording() and span.get_span_context().trace_flags.sampled:
                self._share()
            span.end()
            if self._ours and isinstance(span, ReadableSpan):
                size = self._taken.size + self._given.size
                span_processor.deliver(self._render, size, self.scope, self.settings)
        except Exception:
            log.debug("goldspan could not end a span", exc_info=True)

    def _raised(self, error: BaseException) -> None:
        kind = type(error)
        names = {base.__name__ for base in kind.__mro__}
        if not isinstance(error, Exception) or names & _DISCONNECTS:
            self.facts[attributes.CANCELLED] = True
            return
        module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
        self.facts[attributes.EXCEPTION_TYPE] = name = valid(module + kind.__qualname__)
        try:
            self.message = self.snapshot(str(error))
            self.exception_fields = self.snapshot(_simple_fields(error))
        except Exception:
            self.message = Omitted(f"<{kind.__name__}>")
        expected = isinstance(error, self.site.not_errors + self.settings.not_errors)
        if expected or names & _CONTROL_FLOW or self._excused == id(error):
            if self.parent:
                self.parent._excused = id(error)
        else:
            self.error_type = name
            self.stack = "".join(traceback.format_tb(error.__traceback__, limit=-20))

    def _share(self) -> None:
        """Fills in the span that the application's own exporters get."""
        policy = self.settings
        if not policy.share_content:
            policy = policy._replace(content=False)
        described, events, status = span_attributes.describe(self, policy)
        self.span.set_attributes(described)
        self.span.set_status(status)
        for event in events:
            self.span.add_event(event.name, event.attributes)

    def _render(self, policy: Settings) -> ReadableSpan:
        span = self.span
        assert isinstance(span, ReadableSpan)
        described, events, status = span_attributes.describe(self, policy, span.end_time)
        return copy_of(span, policy, described, events, status)
