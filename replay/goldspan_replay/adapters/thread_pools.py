"""A task that the agent gives to a thread pool stays in its replay, even one that has ended."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from goldspan.scope import TracePosition
from goldspan_replay.adapters.patching import Function, patch, wrapping
from goldspan_replay.playback.player import is_playing


def install() -> None:
    patch(ThreadPoolExecutor.submit, wrapping(_submit))


def _submit(
    original: Function, pool: Any, task: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    if not is_playing():
        return original(pool, task, *args, **kwargs)
    position = TracePosition.here()

    def carried() -> Any:
        with position:
            return task(*args, **kwargs)

    return original(pool, carried)
