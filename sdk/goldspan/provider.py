"""Lives beside the application's own OpenTelemetry set-up, whichever of the two comes first.

Our spans start in the application's provider, so its traces stay whole and its sampler keeps
deciding what its exporters get. Spans that it would drop are recorded all the same, for us alone.
"""

import atexit
import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from goldspan import settings
from goldspan.listener import SCOPE_NAME, Listener
from goldspan.scope import state

_joined: WeakSet[TracerProvider] = WeakSet()
_lock = threading.RLock()
_own: "_StandIn | None" = None
_route: tuple[object, bool, trace.Tracer | None, TracerProvider | None] = (None, False, None, None)


class _RecordAll(Sampler):
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> SamplingResult:
        result = self._sampler.should_sample(
            parent_context, trace_id, name, kind, attributes, *args, **kwargs
        )
        captured = state.get()[0].captured is not None
        if captured or (result.decision is Decision.DROP and settings.current.sender):
            # Exporters pass over a span that is recorded but not sampled.
            return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        return result

    def get_description(self) -> str:
        return self._sampler.get_description()


class _StandIn(TracerProvider):
    """The global provider for as long as the application has set none of its own."""

    def __init__(self) -> None:
        super().__init__(shutdown_on_exit=False)
        self._disabled = False  # `init` obeys OTEL_SDK_DISABLED; `capture` exports nothing.
        self.adopted = False

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        super().add_span_processor(span_processor)
        if not isinstance(span_processor, Listener):
            atexit.register(span_processor.shutdown)
            self.adopted = True

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _FollowingTracer(self, args, kwargs)


class _FollowingTracer(trace.Tracer):
    """Moves over to the application's provider once there is one."""

    def __init__(self, provider: _StandIn, args: Any, kwargs: Any) -> None:
        self._args, self._kwargs = args, kwargs
        self._provider: trace.TracerProvider = provider
        self._tracer = TracerProvider.get_tracer(provider, *args, **kwargs)

    def _current(self) -> trace.Tracer:
        if (provider := trace.get_tracer_provider()) is not self._provider:
            join()
            self._tracer = provider.get_tracer(*self._args, **self._kwargs)
            self._provider = provider
        return self._tracer

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._current().start_span(*args, **kwargs)

    def start_as_current_span(  # type: ignore[override]
        self, *args: Any, **kwargs: Any
    ) -> AbstractContextManager[trace.Span]:
        return self._current().start_as_current_span(*args, **kwargs)


def join() -> TracerProvider:
    """Makes sure that we hear the global provider's spans. Gives the provider for our own."""
    global _own
    with _lock:
        provider = trace.get_tracer_provider()
        if not isinstance(provider, TracerProvider) or provider._disabled:
            _own = _own or _StandIn()
            if isinstance(provider, trace.ProxyTracerProvider):
                # set_tracer_provider works once in a process, and that once is the application's.
                trace._TRACER_PROVIDER = _own
            provider = _own
        if provider not in _joined:
            _joined.add(provider)
            provider.add_span_processor(Listener())
            provider.sampler = _RecordAll(provider.sampler)
            # Tracers copy the sampler when they are made.
            for tracer in list(getattr(provider, "_tracers", {}).values()):
                tracer.sampler = _RecordAll(tracer.sampler)
        return provider


def route(ours: bool) -> tuple[trace.Tracer | None, bool]:
    """The tracer for our spans, if anyone listens, and whether the application's exporters do.

    `ours` says that `init` or `capture` wants the spans.
    """
    global _route
    current = trace.get_tracer_provider()
    known, known_ours, tracer, provider = _route
    if known is not current or known_ours is not ours:
        provider = join() if ours else current  # type: ignore[assignment]
        if isinstance(provider, _StandIn):
            tracer = TracerProvider.get_tracer(provider, SCOPE_NAME)
        elif isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            tracer = None
        else:
            tracer = current.get_tracer(SCOPE_NAME)
        _route = (current, ours, tracer, provider)
    shared = provider is not _own or (_own is not None and _own.adopted)
    return (tracer if ours or shared else None), shared
