"""What surrounds a call: its conversation, its origin, and whoever captures or intercepts it."""

import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from opentelemetry import baggage, context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan

from goldspan import attributes
from goldspan.values import valid

if TYPE_CHECKING:
    from goldspan.calls.active_call import Recording
    from goldspan.calls.intercept import Interceptor

P = ParamSpec("P")
R = TypeVar("R")


class Scope(NamedTuple):
    session: str | None = None
    user: str | None = None
    origin: str | None = None
    allow_side_effects: bool = False
    captured: list[ReadableSpan] | None = None
    interceptor: "Interceptor | None" = None
    outer: "Scope | None" = None

    def origin_in(self, carried: Context) -> str | None:
        origin = self.origin or baggage.get_baggage(attributes.ORIGIN, carried)
        return str(origin) if origin else None

    def labels(self, carried: Context) -> dict[str, str]:
        """The attributes that every span in this scope gets."""
        labels = {
            "gen_ai.conversation.id": self.session,
            "user.id": self.user,
            attributes.ORIGIN: self.origin_in(carried),
        }
        return {key: valid(value) for key, value in labels.items() if value}


# The scope, and the innermost call in progress.
State = tuple[Scope, "Recording | None"]
_outside: Any = [Scope(), None]  # The state of a thread that has none; see `everywhere`.
_extended: dict[object, Scope] = {}
state: contextvars.ContextVar[State] = contextvars.ContextVar("goldspan", default=_outside)


class Place:
    """A position in a trace, to be entered for a call or for each step of a generator.

    Leaving remembers what the code inside made of it, and gives the caller back its own.
    """

    __slots__ = ("_state_token", "_token", "context", "state")

    def __init__(self, at: State, carried: Context) -> None:
        self.state, self.context = at, carried

    @classmethod
    def here(cls) -> "Place":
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
def within(scope: Scope, carried: Context | None = None) -> Iterator[None]:
    # Restores by value and not by token, which fails in a generator that changes threads.
    before, carried_before = state.get(), context.get_current()
    scope = scope._replace(outer=before[0])
    state.set((scope, before[1]))
    if carried is not None:
        context.attach(carried)
    try:
        yield
    finally:
        current: Scope | None = state.get()[0]
        while current and current is not scope:
            current = current.outer
        if current:  # If not, an abandoned generator is being closed elsewhere.
            state.set(before)
            if carried is not None:
                context.attach(carried_before)


@contextmanager
def everywhere() -> Iterator[None]:
    """Extends the current capture and interceptor to threads that they were not carried to.

    For a process that runs one thing at a time, such as a replay: without it, a tool that the
    agent calls from a bare thread pool would run live.
    """
    key = object()  # Two threads may leave in another order than they came.
    _outside[0] = _extended[key] = state.get()[0]
    try:
        yield
    finally:
        del _extended[key]
        _outside[0] = [Scope(), *_extended.values()][-1]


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
    carried = W3CBaggagePropagator().extract(carrier, context.get_current())
    if not trace.get_current_span().get_span_context().is_valid:
        carried = TraceContextTextMapPropagator().extract(carrier, carried)
    with within(state.get()[0], carried):
        yield


def carry(function: Callable[P, R]) -> Callable[P, R]:
    """Binds a function to the current trace and conversation, for use in other threads."""
    origin = contextvars.copy_context()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> R:
        return origin.copy().run(function, *args, **kwargs)  # One thread at a time per context.

    return carried


def trace_id() -> str | None:
    """The current trace's id in hex, as the collector and `feedback` know it."""
    span = trace.get_current_span().get_span_context()
    return trace.format_trace_id(span.trace_id) if span.is_valid else None
