"""`flush`, and the last one of a process: at an exit, on a signal, or when a worker returns."""

import atexit
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from goldspan import settings
from goldspan.settings import log


def flush(timeout: float = 10.0) -> bool:
    """Waits up to `timeout` seconds for finished spans to be delivered.

    False if some are still waiting, or if any was dropped or refused since the last flush.
    """
    deadline = time.monotonic() + timeout
    delivered = True
    for sender in settings.current.senders:
        delivered &= sender.drain(deadline)
        delivered &= not sender.take_losses()
    return delivered


def _last_flush(warn: Callable[[str], None] = log.warning) -> None:
    senders = settings.current.senders
    if senders and not flush(senders[0].limits.exit_seconds):
        warn("goldspan could not deliver every span before the process ended.")


def _warn_in_time(message: str) -> None:
    """A signal must end the process even if its log is a pipe that nobody reads."""
    thread = threading.Thread(target=log.warning, args=(message,), daemon=True)
    thread.start()
    thread.join(1)


def _has_spans() -> bool:
    return any(sender.has_spans for sender in settings.current.senders)


@functools.cache
def _termination_hook() -> Any:
    try:
        from goldspan.export.termination import TerminationHook  # Slow to import.

        return TerminationHook(_has_spans, functools.partial(_last_flush, _warn_in_time))
    except (ImportError, AttributeError):  # A Python without ctypes, or other than CPython.
        log.warning("goldspan cannot flush on SIGTERM here. Call goldspan.flush() before the end.")
        return None


def update_hooks() -> None:
    """For `init` to call, and for a sender whose queue has ceased to be empty, or has become so."""
    if hook := _termination_hook():
        hook.update()
    if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
        _flush_when_worker_returns(os.getpid())


@functools.cache
def _flush_when_worker_returns(pid: int) -> None:
    """A forked worker of `multiprocessing` leaves by os._exit, which skips atexit."""
    sys.modules["multiprocessing.util"].Finalize(None, _last_flush, exitpriority=0)


def _after_fork() -> None:
    for sender in settings.current.senders:
        sender.reset()


atexit.register(_last_flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
