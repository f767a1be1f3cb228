"""Threads that an agent starts without `goldspan.carry`, which know nothing of its case."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from opentelemetry.sdk.trace import ReadableSpan

from goldspan.calls.capture import capture
from goldspan.calls.intercept import Interceptor, intercept
from goldspan.scope import everywhere
from goldspan_replay.targets.reply import ORIGIN


@contextmanager
def bare_threads(
    allow_side_effects: bool = False, interceptor: Interceptor | None = None
) -> Iterator[list[ReadableSpan]]:
    """Marks the whole process as evaluation traffic, and yields the spans of such threads."""
    with ExitStack() as stack:
        with (
            intercept(interceptor) if interceptor else nullcontext(),
            capture(origin=ORIGIN, allow_side_effects=allow_side_effects) as outside,
        ):
            stack.enter_context(everywhere())
        yield outside.spans
