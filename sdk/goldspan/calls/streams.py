"""Keeps a span open for as long as a generator runs.

The span is current during each step and never across a `yield`, so the consumer's own spans are
not its children, and any thread or task can take the next step or close the generator.
"""

import sys
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from goldspan.calls.active_call import ActiveCall
from goldspan.calls.intercept import Answer

Steps = Generator[Any, Any, Any]
AsyncSteps = AsyncGenerator[Any, Any]


def follow(start: Callable[[], tuple[ActiveCall, Steps]]) -> Steps:
    active, inner = start()
    active.streaming("sync")
    step: Callable[[Any], Any] = inner.send
    given: Any = None
    try:
        while True:
            try:
                with active.position:
                    item = step(given)
            except StopIteration as stop:
                active.end()
                return stop.value
            active.yielded(item)
            try:
                step, given = inner.send, (yield item)
            except GeneratorExit:
                with active.position:
                    inner.close()
                raise
            except BaseException as thrown:
                step, given = inner.throw, thrown
    except BaseException as error:
        active.end(error)
        raise


async def follow_async(start: Callable[[], tuple[ActiveCall, AsyncSteps]]) -> AsyncSteps:
    active, inner = start()
    active.streaming("async")
    try:
        step = _first_step(inner)
        while True:
            try:
                with active.position:
                    item = await step
            except StopAsyncIteration:
                active.end()
                return
            active.yielded(item)
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                with active.position:
                    await inner.aclose()
                raise
            except BaseException as thrown:
                step = inner.athrow(thrown)
    except BaseException as error:
        active.end(error)
        raise


def _first_step(inner: AsyncSteps) -> Any:
    """Hides `inner` from the event loop, which at shutdown would close it while we do."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def follow_result(active: ActiveCall, result: Any) -> Any:
    """If a function returned a generator, bare or as a web response's body, follows it; or None."""
    kind = type(result)
    if kind is GeneratorType or kind is AsyncGeneratorType:
        follower: Any = follow if kind is GeneratorType else follow_async
        followed = follower(lambda: (active, result))
        # One that is never started runs no `finally`. The others end the span themselves.
        weakref.finalize(followed, _end_unstarted, active)
        return followed
    if kind.__name__.endswith("Response"):
        for name in ("body_iterator", "response"):  # Starlette's and Flask's.
            body = getattr(result, "__dict__", {}).get(name)
            if type(body) in (GeneratorType, AsyncGeneratorType):
                vars(result)[name] = follow_result(active, body)
                return result
    return None


def _end_unstarted(active: ActiveCall) -> None:
    if not isinstance(active.result, list):
        active.end(GeneratorExit())


def play(answer: Answer) -> Steps:
    for item in answer.items or ():  # noqa: UP028 (`yield from` would pass `send` on to a list)
        yield item
    if answer.error:
        raise answer.error


async def play_async(answer: Answer) -> AsyncSteps:
    for item in play(answer):
        yield item
