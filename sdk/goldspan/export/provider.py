"""Lives beside the application's own OpenTelemetry set-up, whichever of the two comes first.

Our spans start in the application's provider, so its traces stay whole and its sampler keeps
deciding what its exporters get. Spans that it would drop are recorded all the same, for us alone.
"""

import atexit
import os
import random
import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from goldspan import settings
from goldspan.calls.scope import state
from goldspan.export.span_processor import SCOPE_NAME, Listener

_joined: WeakSet[TracerProvider] = WeakSet()
_lock = threading.RLock()
_own: "_StandIn | None" = None
# By `route`'s argument: the global provider when last seen, and the provider and tracer it led to.
_routes: dict[bool, tuple[object, object, trace.Tracer | None]] = {}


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


class _Ids(IdGenerator):
    """OpenTelemetry's own generator shares `random` with the application, whose seeded runs would
    repeat our ids, and would come out differently with tracing on."""

    def __init__(self) -> None:
        self._random = random.Random()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1

    def is_trace_id_random(self) -> bool:
        return True


ids = _Ids()


class _StandIn(TracerProvider):
    """The global provider for as long as the application has set none of its own."""

    def __init__(self) -> None:
        super().__init__(shutdown_on_exit=False, id_generator=ids)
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
    current = trace.get_tracer_provider()
    known, provider, tracer = _routes.get(ours, (None, None, None))
    if known is not current:
        provider = join() if ours else current
        if isinstance(provider, _StandIn):
            tracer = TracerProvider.get_tracer(provider, SCOPE_NAME)
        elif isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            tracer = None
        else:
            tracer = current.get_tracer(SCOPE_NAME)
        _routes[ours] = (current, provider, tracer)
    shared = provider is not _own or (_own is not None and _own.adopted)
    return (tracer if ours or shared else None), shared
