"""Collects spans in memory instead of exporting them: how evaluation and replay see a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry import baggage, context
from opentelemetry.sdk.trace import ReadableSpan

from goldspan import attributes
from goldspan.origin import mark
from goldspan.otel import provider
from goldspan.scope import state, within


@dataclass(frozen=True)
class Capture:
    spans: list[ReadableSpan] = field(default_factory=list)  # In the order in which they ended.


@contextmanager
def capture(*, origin: str | None = None, allow_side_effects: bool = False) -> Iterator[Capture]:
    """Keeps what is traced inside, in this thread or task and in those that it is carried to.

    The spans have their full content, since they do not leave the process. An `origin` other than
    "production" marks them as evaluation traffic, here and in the baggage of outgoing requests.
    """
    provider.attach()
    captured = Capture()
    otel_context = context.get_current()
    if origin:
        otel_context = mark(origin, otel_context)
        allowed = str(allow_side_effects).lower()
        otel_context = baggage.set_baggage(attributes.ALLOW_SIDE_EFFECTS, allowed, otel_context)
    scope = state.get()[0]._replace(
        origin=origin, allow_side_effects=allow_side_effects, captured=captured.spans
    )
    with within(scope, otel_context):
        yield captured
