"""Calling the user's code with a deadline. What cannot be stopped is left behind on a daemon."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from goldspan_user_code import event_loop

_Value = TypeVar("_Value")
_Inbox = queue.SimpleQueue[Callable[[], None]]

# The thread used last is used next, so with one worker the agent stays on the thread that
# imported it, as SQLite connections require.
_idle: queue.LifoQueue[_Inbox] = queue.LifoQueue()
abandoned = threading.Event()  # Set once a call was left running.


class DeadlineError(Exception):
    """The call took too long. Unlike TimeoutError, it cannot be the agent's own."""


class BlockedLoopError(DeadlineError):
    """The call took too long because another one blocks the event loop."""


def call(function: Callable[[], _Value], seconds: float | None) -> _Value:
    """Runs the function on another thread, in a copy of this context."""
    try:
        inbox = _idle.get_nowait()
    except queue.Empty:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="goldspan-agent", daemon=True).start()
    future: Future[_Value] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        try:
            future.set_result(context.run(function))
        except BaseException as error:
            future.set_exception(error)

    inbox.put(work)
    if not wait([future], seconds).done:
        abandoned.set()
        raise DeadlineError
    _idle.put(inbox)
    return future.result()


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()


def finish(pending: Awaitable[_Value], seconds: float) -> _Value:
    """Awaits on the shared loop, in a copy of this context, and cancels at the deadline."""
    loop = event_loop.loop_named("agent")  # Shared, since async clients belong to one loop.
    future: Future[_Value] = Future()
    tasks: list[asyncio.Task[Any] | None] = []

    async def work() -> None:
        tasks.append(asyncio.current_task())
        try:
            future.set_result(await pending)
        except BaseException as error:  # SystemExit would stop the loop for every other case.
            future.set_exception(error)

    running = asyncio.run_coroutine_threadsafe(work(), loop)
    if wait([future], seconds).done:
        return future.result()
    running.cancel()
    abandoned.set()  # Cancelling does not reach a thread that the task has started.
    alive = threading.Event()
    loop.call_soon_threadsafe(alive.set)
    if alive.wait(0.5):
        wait([future], 0.5)  # For its spans to end.
        raise DeadlineError
    event_loop.give_up(loop)
    raise DeadlineError if asyncio.current_task(loop) in tasks else BlockedLoopError
