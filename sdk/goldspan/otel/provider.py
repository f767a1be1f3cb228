"""Shares the application's tracer provider, whether it is set up before or after `init`.

Our spans start in the application's provider, so its traces stay whole and its sampler keeps
deciding what its exporters get. Spans that it would drop are recorded all the same, for us alone.
"""

import atexit
import functools
import os
import random
import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from goldspan import private_apis, settings
from goldspan.otel.span_processor import SCOPE_NAME, GoldspanSpanProcessor
from goldspan.scope import state

_attached: WeakSet[TracerProvider] = WeakSet()
_lock = threading.RLock()

# The cache of `tracer_for`: the global provider when last seen, then our provider and tracer.
_tracers: dict[bool, tuple[object, object, trace.Tracer | None]] = {}


class _RecordAllSampler(Sampler):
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


class _IdGenerator(IdGenerator):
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


ids = _IdGenerator()


class _DefaultProvider(TracerProvider):
    """The global provider for as long as the application has set none of its own."""

    def __init__(self) -> None:
        # OpenInference writes several attributes for each message, so the usual 128 are too few.
        most = None if os.environ.get("OTEL_ATTRIBUTE_COUNT_LIMIT") else 10_000
        limits = SpanLimits(max_attributes=most)
        super().__init__(shutdown_on_exit=False, id_generator=ids, span_limits=limits)
        private_apis.enable(self)  # `init` obeys OTEL_SDK_DISABLED; `capture` exports nothing.
        self.has_other_exporters = False

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        super().add_span_processor(span_processor)
        if not isinstance(span_processor, GoldspanSpanProcessor):
            atexit.register(span_processor.shutdown)
            self.has_other_exporters = True

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _FollowingTracer(self, args, kwargs)


class _FollowingTracer(trace.Tracer):
    """Moves over to the application's provider once there is one."""

    def __init__(self, provider: _DefaultProvider, args: Any, kwargs: Any) -> None:
        self._args, self._kwargs = args, kwargs
        self._provider: trace.TracerProvider = provider
        self._tracer = TracerProvider.get_tracer(provider, *args, **kwargs)

    def _current(self) -> trace.Tracer:
        if (provider := trace.get_tracer_provider()) is not self._provider:
            attach()
            self._tracer = provider.get_tracer(*self._args, **self._kwargs)
            self._provider = provider
        return self._tracer

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._current().start_span(*args, **kwargs)

    def start_as_current_span(  # type: ignore[override]
        self, *args: Any, **kwargs: Any
    ) -> AbstractContextManager[trace.Span]:
        return self._current().start_as_current_span(*args, **kwargs)


@functools.cache
def _private_provider() -> _DefaultProvider:
    """For an application whose own provider is disabled, or is not OpenTelemetry's SDK."""
    return _DefaultProvider()


def attach() -> TracerProvider:
    """Adds our span processor to the global provider, and returns the provider for our spans."""
    with _lock:
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = _DefaultProvider()
            private_apis.set_replaceable_global_provider(provider)
        elif not isinstance(provider, TracerProvider) or private_apis.is_disabled(provider):
            provider = _private_provider()
        if provider not in _attached:
            _attached.add(provider)
            provider.add_span_processor(GoldspanSpanProcessor())
            provider.sampler = _RecordAllSampler(provider.sampler)
            # Tracers copy the sampler when they are made.
            for tracer in private_apis.existing_tracers(provider):
                tracer.sampler = _RecordAllSampler(tracer.sampler)
        return provider


def tracer_for(ours: bool) -> tuple[trace.Tracer | None, bool]:
    """Returns our tracer (None if nothing exports), and whether the application exports too.

    `ours` says that `init` or `capture` wants the spans.
    """
    current = trace.get_tracer_provider()
    known, provider, tracer = _tracers.get(ours, (None, None, None))
    if known is not current:
        provider = attach() if ours else current
        if isinstance(provider, _DefaultProvider):
            tracer = TracerProvider.get_tracer(provider, SCOPE_NAME)
        elif isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            tracer = None
        else:
            tracer = current.get_tracer(SCOPE_NAME)
        if isinstance(current, trace.ProxyTracerProvider):
            current = provider  # Which `attach` has made the global one.
        _tracers[ours] = (current, provider, tracer)
    shared = type(provider) is not _DefaultProvider or provider.has_other_exporters
    return (tracer if ours or shared else None), shared
