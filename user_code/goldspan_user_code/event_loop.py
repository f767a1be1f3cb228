"""Awaiting from threads. Scorers are synchronous; async clients need one loop for their life."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from typing import TypeVar

_Result = TypeVar("_Result")
_loops: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}
_lock = threading.Lock()


def wait_for(work: Awaitable[_Result], *, loop: str) -> _Result:
    """The result of `work`, awaited on the background loop of that name."""

    async def outcome() -> tuple[_Result] | BaseException:
        try:
            return (await work,)
        except BaseException as error:  # SystemExit would stop the loop for every other caller.
            return error

    result = asyncio.run_coroutine_threadsafe(outcome(), loop_named(loop)).result()
    if isinstance(result, BaseException):
        raise result
    return result[0]


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    key = (os.getpid(), name)  # A forked child has the loop but not its thread.
    with _lock:
        if key not in _loops:
            _loops[key] = loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=f"goldspan-{name}", daemon=True).start()
        return _loops[key]


def give_up(loop: asyncio.AbstractEventLoop) -> None:
    """Abandons a loop that a call is blocking. The next call with its name gets a new loop."""
    with _lock:
        for key in [key for key, each in _loops.items() if each is loop]:
            del _loops[key]
