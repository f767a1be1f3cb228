"""What surrounds a call: its conversation, its origin, and whoever captures or intercepts it."""

import contextvars
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, ParamSpec, TypeVar

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan

from goldspan import attributes, origin
from goldspan.call_data import CallData
from goldspan.values import valid_unicode

P = ParamSpec("P")
R = TypeVar("R")

_LANGCHAIN_TRACER = "openinference.instrumentation.langchain"


class CallScope(NamedTuple):
    session: str | None = None
    user: str | None = None
    origin: str | None = None
    allow_side_effects: bool = False
    captured: list[ReadableSpan] | None = None
    interceptor: Callable[[Any], Any] | None = None  # See calls/intercept.py.
    outer: "CallScope | None" = None

    def origin_in(self, otel_context: Context) -> str | None:
        """The origin that is claimed, which needs no proof to refuse a side effect."""
        return self.origin or origin.claimed(otel_context)

    def labels(self, otel_context: Context, key: str | None) -> dict[str, str]:
        """The attributes that every span in this scope gets. `key` is the SDK's own."""
        labels = {}
        if self.session:
            labels["gen_ai.conversation.id"] = valid_unicode(self.session)
        if self.user:
            labels["user.id"] = valid_unicode(self.user)
        if believed := self.origin or (otel_context and origin.believed(otel_context, key)):
            labels[attributes.ORIGIN] = valid_unicode(str(believed))
        return labels


# The scope, and the innermost call in progress.
State = tuple[CallScope, CallData | None]
_default_state: Any = [CallScope(), None]  # The state of a thread that has none; see `everywhere`.
_extended: dict[object, CallScope] = {}
state: contextvars.ContextVar[State] = contextvars.ContextVar("goldspan", default=_default_state)


class TracePosition:
    """A position in a trace, to be entered for a call or for each step of a generator.

    On exit it keeps any change that the code inside made, and restores the caller's context.
    """

    __slots__ = ("_state_token", "_token", "context", "state")

    def __init__(self, at: State, otel_context: Context) -> None:
        self.state, self.context = at, otel_context

    @classmethod
    def here(cls) -> "TracePosition":
        return cls(state.get(), context.get_current())

    def __enter__(self) -> None:
        self._state_token = state.set(self.state)
        self._token = context.attach(self.context)

    def __exit__(self, *_: object) -> None:
        inside = state.get()
        try:
            state.reset(self._state_token)
        except ValueError:  # The garbage collector is closing a coroutine of another task.
            return
        self.state, self.context = inside, context.get_current()
        context.detach(self._token)


@contextmanager
def within(scope: CallScope, otel_context: Context | None = None) -> Iterator[None]:
    # Restores by value and not by token, which fails in a generator that changes threads.
    before, context_before = state.get(), context.get_current()
    scope = scope._replace(outer=before[0])
    state.set((scope, before[1]))
    if otel_context is not None:
        context.attach(otel_context)
    try:
        yield
    finally:
        current: CallScope | None = state.get()[0]
        while current and current is not scope:
            current = current.outer
        if current:  # If not, an abandoned generator is being closed elsewhere.
            state.set(before)
            if otel_context is not None:
                context.attach(context_before)


@contextmanager
def everywhere() -> Iterator[None]:
    """Extends the current capture and interceptor to threads that they were not carried to.

    For a process that runs one thing at a time, such as a replay: without it, a tool that the
    agent calls from a bare thread pool would run live.
    """
    key = object()  # Two threads may leave in another order than they came.
    _default_state[0] = _extended[key] = state.get()[0]
    try:
        yield
    finally:
        del _extended[key]
        _default_state[0] = [CallScope(), *_extended.values()][-1]


@contextmanager
def session(id: object, *, user: object = None) -> Iterator[None]:
    """Marks the runs inside as turns of one conversation, and of one user."""
    scope = state.get()[0]
    conversation = scope.session if id is None else str(id)
    person = scope.user if user is None else str(user)
    with within(scope._replace(session=conversation, user=person)):
        yield


@contextmanager
def from_headers(headers: Mapping[str, str]) -> Iterator[None]:
    """Continues the trace and baggage of an HTTP request, in a server that is not instrumented."""
    from opentelemetry.baggage.propagation import W3CBaggagePropagator
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {name.lower(): value for name, value in headers.items()}
    otel_context = W3CBaggagePropagator().extract(carrier, context.get_current())
    if not trace.get_current_span().get_span_context().is_valid:
        otel_context = TraceContextTextMapPropagator().extract(carrier, otel_context)
    with within(state.get()[0], otel_context):
        yield


def carry(function: Callable[P, R]) -> Callable[P, R]:
    """Binds a function to the current trace and conversation, for use in other threads."""
    caller = contextvars.copy_context()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> R:
        return caller.copy().run(function, *args, **kwargs)  # One thread at a time per context.

    return carried


def trace_id() -> str | None:
    """The current trace's id in hex. If the trace has several runs, it stands for the earliest."""
    span = trace.get_current_span().get_span_context()
    return trace.format_trace_id(span.trace_id) if span.is_valid else None


def run_id() -> str | None:
    """The current run's id, for `feedback` and the collector's API. None outside any span.

    In an agent that another library traces, it names the current span, by which the collector
    finds the run.
    """
    call = state.get()[1]
    agent = call.outermost_agent() if call else None
    return run_id_at(agent.span if agent else _langchain_span() or trace.get_current_span())


def run_id_at(span: trace.Span) -> str | None:
    """The id of a run whose root span this is."""
    ids = span.get_span_context()
    if not ids.is_valid:
        return None
    trace_hex = trace.format_trace_id(ids.trace_id)
    is_trace_root = isinstance(span, ReadableSpan) and span.parent is None
    return trace_hex if is_trace_root else f"{trace.format_span_id(ids.span_id)}-{trace_hex}"


def _langchain_span() -> trace.Span | None:
    """OpenInference's LangChain spans are never OpenTelemetry's current span."""
    try:
        span: trace.Span | None = sys.modules[_LANGCHAIN_TRACER].get_current_span()
    except Exception:
        return None
    return span
